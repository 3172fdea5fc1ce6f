// tiler.h: builds a layout by dealing out the bits of each dimension, lowest first.
#ifndef KILN_LAYOUT_TILER_H
#define KILN_LAYOUT_TILER_H

#include "layout/layout.h"

// Start from `(Tiler){.layout.dims = dims}`.
typedef struct {
  Layout layout;
  int dealt[MAX_RANK];
} Tiler;

// Gives `level` the next `count` bits of `dim`. Where the dimension has run out, lanes and warps
// repeat elements, and registers are left out.
void deal_bits(Tiler *tiler, Level level, int dim, int count);
// Gives `level` bits that only repeat elements.
void deal_repeats(Tiler *tiler, Level level, int count);
int bits_left(const Tiler *tiler, int dim);
// Gives the registers what is left of `dim`.
void deal_rest(Tiler *tiler, int dim);

#endif
