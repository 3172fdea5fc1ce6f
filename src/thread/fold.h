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
Bounds bounds_of(const Draft *draft);
// Of integers. NULL if a constant divisor does not help.
Term *divide_by_constant(Thread *t, TermOp op, bool is_signed, Term *x, uint64_t divisor);
Term *fold_comparison(Thread *t, const Draft *draft);

static inline Mode integer_mode(bool is_signed) {
  return (Mode){.scalar = is_signed ? SCALAR_I32 : SCALAR_U32};
}
static inline bool mode_is_signed(Mode mode) { return scalar_is_signed((Scalar)mode.scalar); }

// Is `x` the op of some term and a constant? If so, gives the two.
static inline bool has_constant(const Term *x, TermOp op, Term **rest, uint64_t *constant) {
  if (!computed_by(x, op) || !is_constant(x->instr->operands[1])) return false;
  *rest = x->instr->operands[0];
  *constant = x->instr->operands[1]->possible;
  return true;
}

// Is the sum of `x` and a constant their sum as whole numbers, the constant being positive?
static inline bool adds_exactly(const Term *x, uint64_t constant, bool is_signed) {
  uint64_t largest = low_bits(x->bits - is_signed);
  return constant <= largest && (!(x->possible & constant) || x->limit <= largest - constant);
}

#endif
