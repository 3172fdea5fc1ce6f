// blocked.h: a block for each thread, tiled over lanes, then warps, then further registers.
#ifndef KILN_LAYOUT_BLOCKED_H
#define KILN_LAYOUT_BLOCKED_H

#include "layout/layout.h"

typedef struct {
  int bits[LEVEL_BLOCK][MAX_RANK]; // what each level takes of each dimension
  int order[MAX_RANK];             // the fastest dimension first
} BlockedTiling;

// Each thread has all of `whole_dim`, unless that is negative.
Layout blocked_layout(const BlockedTiling *tiling, const Dims *dims, int whole_dim);
// The reverse, with the smallest block that serves. False if the layout is not a blocked one.
bool find_blocked_tiling(const Layout *layout, BlockedTiling *tiling);

#endif
