#include "base/formula.h"

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

// For operations that are monotonic in each operand.
static bool combine_corners(FormulaOp op, Interval x, Interval y, Interval *combined) {
  *combined = (Interval){INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 4; corner++) {
    int64_t a = corner & 1 ? x.high : x.low, b = corner & 2 ? y.high : y.low, value;
    if (op == FORMULA_DIV) value = a / b;
    else if (__builtin_mul_overflow(a, b, &value)) return false;
    *combined = (Interval){smaller(combined->low, value), larger(combined->high, value)};
  }
  return true;
}

bool combine_intervals(FormulaOp op, Interval x, Interval y, Interval *combined) {
  if (op == FORMULA_DIV || op == FORMULA_REM) {
    if (y.low < 0 || y.high <= 0) return false;
    y.low = larger(y.low, 1); // nobody may rely on what a division by zero gives
  }
  switch (op) {
  case FORMULA_ADD:
    return !__builtin_add_overflow(x.low, y.low, &combined->low) &&
           !__builtin_add_overflow(x.high, y.high, &combined->high);
  case FORMULA_SUB:
    return !__builtin_sub_overflow(x.low, y.high, &combined->low) &&
           !__builtin_sub_overflow(x.high, y.low, &combined->high);
  case FORMULA_REM:
    *combined =
        (Interval){larger(smaller(x.low, 0), 1 - y.high), smaller(larger(x.high, 0), y.high - 1)};
    if (x.low == x.high && y.low == y.high) *combined = (Interval){x.low % y.low, x.low % y.low};
    return true;
  case FORMULA_MIN:
    *combined = (Interval){smaller(x.low, y.low), smaller(x.high, y.high)};
    return true;
  case FORMULA_MAX:
    *combined = (Interval){larger(x.low, y.low), larger(x.high, y.high)};
    return true;
  case FORMULA_EITHER:
    *combined = (Interval){smaller(x.low, y.low), larger(x.high, y.high)};
    return true;
  case FORMULA_FROM_TO:
    *combined = (Interval){x.low, y.high > x.low ? y.high - 1 : x.low};
    return true;
  default: return combine_corners(op, x, y, combined);
  }
}

bool formula_is_valid(const FormulaTerm *terms, int count, int input_count) {
  if (count < 0 || count > MAX_FORMULA_TERMS) return false;
  for (int i = 0; i < count; i++) {
    const FormulaTerm *term = &terms[i];
    int end = term->op == FORMULA_INPUT ? input_count : i;
    if (term->op < 0 || term->op >= FORMULA_COUNT || term->limits.low > term->limits.high)
      return false;
    if (term->op != FORMULA_LIMITS &&
        (term->x < 0 || term->x >= end || term->y < 0 || term->y >= end))
      return false;
  }
  return true;
}

bool evaluate_formula(const FormulaTerm *terms, int count, const int64_t *inputs,
                      Interval *values) {
  for (int i = 0; i < count; i++) {
    const FormulaTerm *term = &terms[i];
    if (term->op == FORMULA_LIMITS) values[i] = term->limits;
    else if (term->op == FORMULA_INPUT) values[i] = (Interval){inputs[term->x], inputs[term->x]};
    else if (!combine_intervals((FormulaOp)term->op, values[term->x], values[term->y], &values[i]))
      return false;
    if (values[i].low < term->limits.low || values[i].high > term->limits.high) return false;
  }
  return true;
}
