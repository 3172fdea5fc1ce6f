// pressure.h: an estimate of the registers that a thread needs where the matrix units work.
#ifndef KILN_PLAN_PIPELINE_PRESSURE_H
#define KILN_PLAN_PIPELINE_PRESSURE_H

#include "ir/ir.h"

// The 32-bit registers that hold a tile.
int tile_registers(const Type *type);
// The most that are live at once in any loop with a warpgroup product; 0 if there is none. The
// tiles in `elsewhere` do not count.
int register_demand(Kernel *kernel, const Values *elsewhere);
// Likewise for loops with a product of either kind.
int any_product_demand(Kernel *kernel, const Values *elsewhere);

#endif
