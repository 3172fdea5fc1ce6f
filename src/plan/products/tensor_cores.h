// tensor_cores.h: products on chips whose tensor cores keep their sums in a memory of their own.
//
// Until the last step of `plan` these are GROUP_MMAs like any other, with tiles for sums, so the
// steps that pipeline and overlap products serve both kinds.
#ifndef KILN_PLAN_PRODUCTS_TENSOR_CORES_H
#define KILN_PLAN_PRODUCTS_TENSOR_CORES_H

#include "ir/ir.h"

typedef enum { HELD_SUM, HELD_FACTOR, HELD_SCALES } Held;

// Does the chip have tensor memory, and is it the place for this sum or left factor?
bool can_hold(const Kernel *kernel, const Type *tile, Held as);
// The layout in which a tile goes to tensor memory and back. With `keeps_rows`, each row stays
// within one warp if it can.
Layout held_layout(Kernel *kernel, const Type *tile, Held as, int warps, bool keeps_rows);

#endif
