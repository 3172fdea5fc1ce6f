// interval.c: bounds on integers. Whatever may wrap gets its type's whole range.
#include "analysis/facts.h"
#include "base/bits.h"

static const Interval ANYTHING = {INT64_MIN, INT64_MAX};

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

Interval type_interval(const Type *type) {
  int bits = element_bits(type);
  if (bits == 64 || is_float(type)) return ANYTHING;
  if (!scalar_is_signed(type->element)) return (Interval){0, (int64_t)low_bits(bits)};
  return (Interval){-(int64_t)low_bits(bits - 1) - 1, (int64_t)low_bits(bits - 1)};
}

// For operations that are monotonic in each operand.
static Interval from_corners(Op op, Interval x, Interval y) {
  Interval found = {INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 4; corner++) {
    int64_t a = corner & 1 ? x.high : x.low, b = corner & 2 ? y.high : y.low, value = 0;
    bool overflows = false;
    switch (op) {
    case OP_ADD: overflows = __builtin_add_overflow(a, b, &value); break;
    case OP_SUB: overflows = __builtin_sub_overflow(a, b, &value); break;
    case OP_MUL: overflows = __builtin_mul_overflow(a, b, &value); break;
    case OP_SHL: overflows = __builtin_mul_overflow(a, INT64_C(1) << b, &value); break;
    case OP_SHR: value = a >> b; break;
    case OP_DIV: value = a / b; break;
    case OP_MIN: value = smaller(a, b); break;
    default: value = larger(a, b);
    }
    if (overflows) return ANYTHING;
    found = (Interval){smaller(found.low, value), larger(found.high, value)};
  }
  return found;
}

static Interval binary_interval(const Node *node, Interval x, Interval y) {
  const Type *type = result(node, 0)->type;
  // A u64 with its top bit set shows here as negative, and would be ordered wrongly.
  bool is_ordered = scalar_is_signed(type->element) || (x.low >= 0 && y.low >= 0);
  bool shifts_within = y.low >= 0 && y.high < min_int(element_bits(type), 63);
  switch (node->op) {
  case OP_ADD:
  case OP_SUB:
  case OP_MUL: return from_corners(node->op, x, y);
  case OP_MIN:
  case OP_MAX: return is_ordered ? from_corners(node->op, x, y) : ANYTHING;
  case OP_SHL:
  case OP_SHR: return is_ordered && shifts_within ? from_corners(node->op, x, y) : ANYTHING;
  case OP_DIV: return is_ordered && y.low > 0 ? from_corners(OP_DIV, x, y) : ANYTHING;
  case OP_REM:
    if (x.low >= 0) return (Interval){0, y.low > 0 ? smaller(x.high, y.high - 1) : x.high};
    return y.low > 0 ? (Interval){1 - y.high, y.high - 1} : ANYTHING;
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
  int64_t number = node->attributes.number;
  switch (node->op) {
  case OP_CONST:
    return constant_integer(result(node, 0), &number) ? (Interval){number, number} : ANYTHING;
  case OP_RANGE: return (Interval){number, number + result(node, 0)->type->shape.extent[0] - 1};
  case OP_PROGRAM_ID: return (Interval){0, node->attributes.axis ? UINT16_MAX : INT32_MAX - 1};
  case OP_NUM_PROGRAMS: return (Interval){1, node->attributes.axis ? UINT16_MAX + 1 : INT32_MAX};
  case OP_SELECT: return (Interval){smaller(x[1].low, x[2].low), larger(x[1].high, x[2].high)};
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
