// formula.h: conditions on a launch's arguments, checked by interval arithmetic.
//
// A kernel may be compiled on the premise that no offset wraps and no index is negative. Each term
// of its formula bounds one of its integers over all programs and all trips of its loops. A launch
// for which some term leaves its limits must run the kernel's fallback, which has no premises.
#ifndef KILN_BASE_FORMULA_H
#define KILN_BASE_FORMULA_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_TERMS = 256 };

typedef struct {
  int64_t low, high;
} Interval;

typedef enum {
  TERM_LIMITS, // anything within the term's limits
  TERM_INPUT,  // inputs[x]: the grid's three sizes, then the parameters' values
  // The rest take two earlier terms.
  TERM_ADD,
  TERM_SUB,
  TERM_MUL,
  TERM_DIV,
  TERM_REM,
  TERM_MIN,
  TERM_MAX,
  TERM_EITHER,
  TERM_FROM_TO, // from the least of x up to, but without, the greatest of y
  TERM_COUNT,
} TermOp;

enum { FIRST_PARAMETER_INPUT = 3 };

typedef struct {
  int32_t op, x, y;
  Interval limits;
} Term;

// False if the result does not fit 64 bits, or the divisor may not be positive.
bool combine_intervals(TermOp op, Interval x, Interval y, Interval *combined);

// Is it safe to evaluate? For formulas that come from a file.
bool formula_is_valid(const Term *terms, int count, int input_count);
// Fills one value for each term, and returns whether all keep their limits.
bool evaluate_formula(const Term *terms, int count, const int64_t *inputs, Interval *values);

#endif
