// formula.h: conditions on a launch's arguments, checked by interval arithmetic.
//
// A kernel may be compiled on the premise that no offset wraps and no index is negative. Each term
// of its formula bounds one of its integers over all programs and all trips of its loops. A launch
// for which some term leaves its limits must run the kernel's fallback, which has fewer premises.
#ifndef KILN_BASE_FORMULA_H
#define KILN_BASE_FORMULA_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_FORMULA_TERMS = 256, MAX_DERIVED_MAPS = 16 };

typedef struct {
  int64_t low, high;
} Interval;

typedef enum {
  FORMULA_LIMITS, // anything within the term's limits
  FORMULA_INPUT,  // inputs[x]: the grid's three sizes, then the parameters' values
  // The rest take two earlier terms.
  FORMULA_ADD,
  FORMULA_SUB,
  FORMULA_MUL,
  FORMULA_DIV,
  FORMULA_REM,
  FORMULA_MIN,
  FORMULA_MAX,
  FORMULA_EITHER,
  FORMULA_FROM_TO, // from the least of x up to, but without, the greatest of y
  FORMULA_COUNT,
} FormulaOp;

enum { FIRST_PARAMETER_INPUT = 3 };

typedef struct {
  int32_t op, x, y;
  Interval limits;
} FormulaTerm;

// False if the result does not fit 64 bits, or the divisor may not be positive.
bool combine_intervals(FormulaOp op, Interval x, Interval y, Interval *combined);

// Is it safe to evaluate? For formulas that come from a file.
bool formula_is_valid(const FormulaTerm *terms, int count, int input_count);
// Fills one value for each term, and returns whether all keep their limits.
bool evaluate_formula(const FormulaTerm *terms, int count, const int64_t *inputs, Interval *values);

#endif
