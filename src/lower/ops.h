// ops.h: the lowerings that all vendors share, by file. The table is in ops.c.
#ifndef KILN_LOWER_OPS_H
#define KILN_LOWER_OPS_H

#include "lower/lower.h"

extern LowerOp *const common_lowerings[OP_COUNT];

LowerOp lower_arithmetic, lower_select, lower_offset, lower_map, lower_scalar_dot; // arithmetic.c
LowerOp lower_cast;                                                                // cast.c
LowerOp lower_for, lower_while, lower_if;                                          // control.c
LowerOp lower_load, lower_store, lower_atomic;                                     // global.c
LowerOp lower_constant, lower_range, lower_program, lower_same, lower_rearrange;   // values.c
LowerOp lower_allocate, lower_buffer_index, lower_barrier, lower_nothing;          // values.c
LowerOp lower_buffer_load, lower_buffer_store, lower_buffer_gather,
    lower_buffer_scatter;            // buffer.c
LowerOp lower_convert, lower_gather; // shuffle.c
LowerOp lower_reduce;                // reduce.c
LowerOp lower_scan;                  // scan.c

#endif
