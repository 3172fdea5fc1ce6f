// ops.h: the lowerings that all vendors share, by file. The table is in ops.c.
#ifndef KILN_LOWER_OPS_H
#define KILN_LOWER_OPS_H

#include "lower/lower.h"

extern LowerOp *const common_lowerings[OP_COUNT];

LowerOp lower_arithmetic;                                                        // arithmetic.c
LowerOp lower_select, lower_offset, lower_map;                                   // elementwise.c
LowerOp lower_scalar_dot;                                                        // scalar_dot.c
LowerOp lower_cast;                                                              // cast.c
LowerOp lower_for, lower_while, lower_if;                                        // control.c
LowerOp lower_load, lower_store, lower_atomic;                                   // global.c
LowerOp lower_constant, lower_range, lower_program, lower_same, lower_rearrange; // values.c
LowerOp lower_allocate, lower_buffer_index, lower_barrier, lower_nothing, lower_hint; // values.c
LowerOp lower_buffer_load, lower_buffer_store, lower_buffer_gather,
    lower_buffer_scatter;                          // buffer.c
LowerOp lower_convert, lower_gather;               // shuffle.c
LowerOp lower_reduce;                              // reduce.c
LowerOp lower_multiply;                            // rescale.c
LowerOp lower_straddling_load, lower_shifted_read; // straddle.c
LowerOp lower_scan;                                // scan.c

// What those files share.

enum { MAX_TRANSFER_BYTES = 16 };

int widest_transfer(int bits); // in elements
// One transfer, whose parts these fill in. A load replaces the elements where `when` holds.
void load_elements(Lowering *l, Transfer transfer, int count, Term **elements);
void store_elements(Lowering *l, Transfer transfer, int count, Term *const *elements);
// What an OFFSET node adds to a pointer for this count.
Term *offset_bytes(Lowering *l, const Node *offset, Term *elements);
// Of words that each hold two halves.
Term *half_pair_difference(Lowering *l, Mode mode, Term *x, Term *y);
// Two integers as such a word, or NULL unless they are known to be small.
Term *small_integers_to_halves(Lowering *l, Term *const x[2], Scalar from, Scalar to);
int trips_side_by_side(const Node *loop);
// Is it a scalar, or a tile that has one value everywhere?
bool is_uniform(const Value *x);
Term *decode_fp8(Thread *t, Term *x, Scalar format); // to fp32
Term *encode_fp8(Thread *t, Term *x, Scalar format, Rounding rounding);

#endif
