// polynomial.h: an integer tile as a polynomial in scalars and the tile's own coordinates.
//
// It equals the tile wherever nothing wraps.
#ifndef KILN_PLAN_ADDRESSES_POLYNOMIAL_H
#define KILN_PLAN_ADDRESSES_POLYNOMIAL_H

#include "ir/build.h"

enum { MAX_FACTORS = 5, MAX_MONOMIALS = 16, NO_DIM = -1 };

typedef struct {
  int64_t coefficient;
  int dim; // of the coordinate that is a factor too, or NO_DIM
  int count;
  Value *factor[MAX_FACTORS]; // by ascending id
} Monomial;

// A zeroed one is zero.
typedef struct {
  bool failed; // it has no such form, or outgrew the limits; sticky
  int count;
  Monomial term[MAX_MONOMIALS];
} Polynomial;

typedef LIST(Polynomial) Edges;

// Start from `(Expansion){.kernel = kernel}`.
typedef struct {
  Kernel *kernel;
  Map trips;      // each loop's counter; loop state is expanded in terms of it
  Value *base;    // of the pointers expanded last
  Values widened; // integers that were extended or compared: none of them may wrap
  Values natural; // integers that must not be negative
  // If set, an index that is wrapped or clamped counts as itself, which it is where the gap that is
  // listed here is negative.
  Edges *edges;
} Expansion;

// Dimension d of the tile runs along coordinate `dim[d]`.
typedef struct {
  int dim[MAX_RANK];
} Axes;

// For pointers, the count of elements from their base.
Polynomial expand_tile(Expansion *e, Value *tile, const Axes *axes);
// Negative where the first operand of a LT or a REM is the lesser, or that of a LE or a MIN is not
// the greater.
Polynomial expand_gap(Expansion *e, const Node *compare, const Axes *axes);
// For an op that only moves elements, the axes of its operand. False if dimensions are regrouped.
bool operand_axes(const Node *node, const Axes *axes, Axes *moved);

// By how much the first operand of a LT, LE or MIN could grow, and still be the lesser.
Value *build_margin(Kernel *kernel, Node *compare);

void add_monomial(Polynomial *sum, Monomial term);
// sum += sign * x * y
void add_product(Polynomial *sum, int sign, const Polynomial *x, const Monomial *y);
bool divide_monomial(const Monomial *dividend, const Monomial *divisor, Monomial *quotient);
// Leaves the coordinates out.
Value *build_polynomial(Builder *b, const Polynomial *p, const Type *type);

extern const Monomial MONOMIAL_ONE;

#endif
