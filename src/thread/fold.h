// fold.h: what the files that build terms share.
#ifndef KILN_THREAD_FOLD_H
#define KILN_THREAD_FOLD_H

#include "thread/thread.h"

// A pure op before it exists. Operands that it lacks are NULL.
typedef struct {
  TermOp op;
  Mode mode;
  int bits, number;
  Term *x, *y, *z;
} Draft;

// The draft as it is, or an equal term that is in scope.
Term *place_term(Thread *t, const Draft *draft);
void append_instr(Block *block, Instr *instr);
// Gives a loop that is being built one more term to carry.
Term *add_carried(Thread *t, Instr *loop, Term *initial);
// Just before a loop is closed. Returns `next`, with the terms that it added.
Term *const *carry_addresses(Thread *t, Instr *loop, Term *const *next);
Bounds bounds_of(const Draft *draft);
// Is this 64-bit term the extension of its low half?
bool fits_word(const Term *x, bool is_signed);
// Of integers, with `x` at most `limit`. NULL if nothing is gained.
Term *fold_division(Thread *t, TermOp op, bool is_signed, Term *x, uint64_t limit, Term *y);
// Are `x` and `y` one term plus small amounts, without wrapping? If so, gives the three.
bool differ_slightly(Thread *t, Term *x, Term *y, Term **common, Term *amounts[2]);
Term *build_floats(Thread *t, Draft draft);
// Of two bounds on one term, the one that implies the other; NULL for any other two predicates.
Term *stricter_bound(Term *x, Term *y);
Term *fold_comparison(Thread *t, const Draft *draft);

static inline Mode integer_mode(bool is_signed) {
  return (Mode){.scalar = is_signed ? SCALAR_I32 : SCALAR_U32};
}
static inline bool mode_is_signed(Mode mode) { return scalar_is_signed((Scalar)mode.scalar); }

// Is the sum of `x` and a constant their sum as whole numbers, the constant being positive?
static inline bool adds_exactly(const Term *x, uint64_t constant, bool is_signed) {
  uint64_t largest = low_bits(x->bits - is_signed);
  return constant <= largest && (!(x->possible & constant) || x->limit <= largest - constant);
}

#endif
