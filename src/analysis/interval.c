// interval.c: bounds on integers. Whatever may wrap gets its type's whole range.
#include "analysis/facts.h"
#include "base/bits.h"

static const Interval ANYTHING = {INT64_MIN, INT64_MAX};

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

Interval type_interval(const Type *type) {
  int bits = element_bits(type);
  if (bits == 64 || is_float(type)) return ANYTHING;
  if (!scalar_is_signed(type->element)) return (Interval){0, (int64_t)low_bits(bits)};
  return (Interval){-(int64_t)low_bits(bits - 1) - 1, (int64_t)low_bits(bits - 1)};
}

static Interval combined(FormulaOp op, Interval x, Interval y) {
  Interval found;
  return combine_intervals(op, x, y, &found) ? found : ANYTHING;
}

static Interval powers_of_two(Interval exponents) {
  return (Interval){INT64_C(1) << exponents.low, INT64_C(1) << exponents.high};
}

static Interval binary_interval(const Node *node, Interval x, Interval y) {
  const Type *type = result(node, 0)->type;
  // A u64 with its top bit set shows here as negative, and would be ordered wrongly.
  bool is_ordered = scalar_is_signed(type->element) || (x.low >= 0 && y.low >= 0);
  bool shifts_within = y.low >= 0 && y.high < min_int(element_bits(type), 63);
  switch (node->op) {
  case OP_ADD: return combined(FORMULA_ADD, x, y);
  case OP_SUB: return combined(FORMULA_SUB, x, y);
  case OP_MUL: return combined(FORMULA_MUL, x, y);
  case OP_MIN: return is_ordered ? combined(FORMULA_MIN, x, y) : ANYTHING;
  case OP_MAX: return is_ordered ? combined(FORMULA_MAX, x, y) : ANYTHING;
  case OP_SHL: return shifts_within ? combined(FORMULA_MUL, x, powers_of_two(y)) : ANYTHING;
  case OP_SHR:
    return x.low >= 0 && shifts_within ? combined(FORMULA_DIV, x, powers_of_two(y)) : ANYTHING;
  case OP_DIV: return is_ordered ? combined(FORMULA_DIV, x, y) : ANYTHING;
  case OP_REM:
    if (x.low >= 0 && y.low <= 0) return (Interval){0, x.high};
    return combined(FORMULA_REM, x, y);
  case OP_AND:
    if (x.low < 0 && y.low < 0) return ANYTHING;
    return (Interval){0, smaller(x.low < 0 ? INT64_MAX : x.high, y.low < 0 ? INT64_MAX : y.high)};
  case OP_OR:
  case OP_XOR:
    if (x.low < 0 || y.low < 0) return ANYTHING;
    return (Interval){0, (int64_t)low_bits(log2_floor((uint64_t)(x.high | y.high)) + 1)};
  default: return ANYTHING;
  }
}

static Interval unclamped_interval(const Node *node, const Facts *facts) {
  Interval x[3] = {ANYTHING, ANYTHING, ANYTHING};
  for (int i = 0; i < min_int(node->operands.count, 3); i++)
    if (operand(node, i)) x[i] = facts[operand(node, i)->id].range;
  if ((node->attributes.flags & FLAG_NOT_NEGATIVE) && x[0].low < 0 && x[0].high >= 0) x[0].low = 0;
  int64_t number = node->attributes.number;
  switch (node->op) {
  case OP_CONST:
    return constant_integer(result(node, 0), &number) ? (Interval){number, number} : ANYTHING;
  case OP_RANGE: return (Interval){number, number + result(node, 0)->type->shape.extent[0] - 1};
  case OP_PROGRAM_ID: return (Interval){0, node->attributes.axis ? UINT16_MAX : INT32_MAX - 1};
  case OP_NUM_PROGRAMS: return (Interval){1, node->attributes.axis ? UINT16_MAX + 1 : INT32_MAX};
  case OP_SELECT: return combined(FORMULA_EITHER, x[1], x[2]);
  case OP_CAST:
  case OP_HINT:
  case OP_BROADCAST:
  case OP_RESHAPE:
  case OP_PERMUTE:
  case OP_CONVERT: return x[0];
  default: return node->operands.count == 2 ? binary_interval(node, x[0], x[1]) : ANYTHING;
  }
}

Interval result_interval(const Node *node, const Facts *facts) {
  const Type *type = result(node, 0)->type;
  Interval whole = type_interval(type);
  if (is_float(type) || type->pointer_depth) return whole;
  Interval found = unclamped_interval(node, facts);
  return found.low >= whole.low && found.high <= whole.high ? found : whole;
}
