// fold.c: the simplifications that the tile IR needs to be analysed well. The thread IR does the
// rest. Every rule returns an operand, a constant, or a shorter chain, so folding ends.
#include <math.h>

#include "base/bits.h"
#include "ir/build.h"

static bool is_less(const Type *type, int64_t x, int64_t y) {
  return scalar_is_signed(type->element) ? x < y : (uint64_t)x < (uint64_t)y;
}

// Leaves alone what the language does not define: division by zero and shifts past the width.
static bool evaluate_integers(Op op, const Type *type, int64_t x, int64_t y, uint64_t *out) {
  uint64_t ux = (uint64_t)x, uy = (uint64_t)y;
  bool is_signed = scalar_is_signed(type->element);
  if ((op == OP_DIV || op == OP_REM) && (y == 0 || y == -1)) return false;
  if ((op == OP_SHL || op == OP_SHR) && uy >= (uint64_t)element_bits(type)) return false;
  switch (op) {
  case OP_ADD: *out = ux + uy; return true;
  case OP_SUB: *out = ux - uy; return true;
  case OP_MUL: *out = ux * uy; return true;
  case OP_DIV: *out = is_signed ? (uint64_t)(x / y) : ux / uy; return true;
  case OP_REM: *out = is_signed ? (uint64_t)(x % y) : ux % uy; return true;
  case OP_MIN: *out = is_less(type, x, y) ? ux : uy; return true;
  case OP_MAX: *out = is_less(type, x, y) ? uy : ux; return true;
  case OP_AND: *out = ux & uy; return true;
  case OP_OR: *out = ux | uy; return true;
  case OP_XOR: *out = ux ^ uy; return true;
  case OP_SHL: *out = ux << uy; return true;
  case OP_SHR: *out = is_signed ? (uint64_t)(x >> uy) : ux >> uy; return true;
  case OP_EQ: *out = x == y; return true;
  case OP_NE: *out = x != y; return true;
  case OP_LT: *out = is_less(type, x, y); return true;
  case OP_LE: *out = !is_less(type, y, x); return true;
  default: return false;
  }
}

// `x op constant`, for integers and pointers only: in floats, -0.0 + 0.0 is +0.0.
static Value *fold_identity(Op op, Value *x, Value *constant) {
  int64_t number;
  if (!constant_integer(constant, &number)) return NULL;
  bool all_ones = (~(uint64_t)number & low_bits(element_bits(constant->type))) == 0;
  switch (op) {
  case OP_ADD:
  case OP_SUB:
  case OP_XOR:
  case OP_SHL:
  case OP_SHR:
  case OP_OFFSET: return number == 0 ? x : NULL;
  case OP_MUL: return number == 1 ? x : number == 0 ? constant : NULL;
  case OP_DIV: return number == 1 ? x : NULL;
  case OP_AND: return all_ones ? x : number == 0 ? constant : NULL;
  case OP_OR: return number == 0 ? x : all_ones ? constant : NULL;
  default: return NULL;
  }
}

// x - x / c * c, whose range is plain only as a remainder.
static Value *fold_remainder(Builder *b, Value *x, const Value *multiple) {
  for (int side = 0; side < 2 && made_by(multiple, OP_MUL); side++) {
    const Value *quotient = operand(multiple->node, side);
    int64_t divisor, factor;
    if (made_by(quotient, OP_DIV) && operand(quotient->node, 0) == x &&
        constant_integer(operand(quotient->node, 1), &divisor) && divisor > 0 &&
        constant_integer(operand(multiple->node, !side), &factor) && factor == divisor)
      return build_binary(b, OP_REM, x, operand(quotient->node, 1));
  }
  return NULL;
}

// The value as 32 bits, if it is a constant that fits or was widened from them.
static Value *as_narrow(Builder *b, Value *x) {
  const Type *narrow = with_element(b->kernel, x->type, SCALAR_I32);
  int64_t number;
  if (constant_integer(x, &number))
    return number == (int32_t)number ? build_number(b, narrow, number) : NULL;
  return made_by(x, OP_CAST) && operand(x->node, 0)->type == narrow ? operand(x->node, 0) : NULL;
}

static Value *fold_comparison(Builder *b, const Node *node) {
  Value *x = operand(node, 0), *y = operand(node, 1);
  if (x->type->element != SCALAR_I64 || x->type->pointer_depth ||
      !(made_by(x, OP_CAST) || made_by(y, OP_CAST)))
    return NULL;
  x = as_narrow(b, x), y = as_narrow(b, y);
  return x && y ? build_binary(b, node->op, x, y) : NULL;
}

static Value *fold_binary(Builder *b, const Node *node) {
  Value *x = operand(node, 0), *y = operand(node, 1);
  int64_t left, right;
  uint64_t bits;
  if (constant_integer(x, &left) && constant_integer(y, &right) &&
      evaluate_integers(node->op, x->type, left, right, &bits))
    return build_bits(b, result(node, 0)->type, bits);
  if (node->op == OP_REM && constant_integer(y, &right) && right == 1)
    return build_bits(b, x->type, 0);
  if (node->op == OP_LT || node->op == OP_LE || node->op == OP_EQ || node->op == OP_NE)
    return fold_comparison(b, node);
  Value *simpler = fold_identity(node->op, x, y);
  if (!simpler && node->op == OP_SUB) return fold_remainder(b, x, y);
  return !simpler && has_trait(node, COMMUTES) ? fold_identity(node->op, y, x) : simpler;
}

// Does it widen a float of 16 bits or more, which loses nothing?
static bool widens_float(const Value *x) {
  if (!made_by(x, OP_CAST) || x->node->attributes.flags || !is_float(x->type)) return false;
  const Type *from = operand(x->node, 0)->type;
  return is_float(from) && element_bits(from) >= 16 && element_bits(from) < element_bits(x->type);
}

static Value *fold_cast(Builder *b, const Node *node) {
  const Value *x = operand(node, 0);
  const Type *type = result(node, 0)->type;
  if (widens_float(x) && operand(x->node, 0)->type == type && !node->attributes.flags)
    return operand(x->node, 0);
  int64_t integer;
  double value;
  if (constant_integer(x, &integer)) {
    if (!is_float(type)) return build_bits(b, type, (uint64_t)integer);
    bool is_exact = integer > -(INT64_C(1) << 53) && integer < INT64_C(1) << 53 &&
                    (integer >= 0 || scalar_is_signed(x->type->element));
    if (!is_exact) return NULL;
    value = (double)integer;
  } else if (made_by(x, OP_CONST) && is_float(type)) {
    value = decode_float(x->type->element, (uint64_t)x->node->attributes.number);
  } else {
    return NULL;
  }
  bool saturates = element_bits(type) == 8;
  if (node->attributes.flags || (saturates && !isfinite(value))) return NULL;
  return build_bits(b, type,
                    encode_float(type->element, value, node->attributes.rounding, saturates));
}

static bool keeps_order(const Node *permute) {
  for (int d = 0; d < result(permute, 0)->type->shape.rank; d++)
    if (permute->attributes.list[d] != d) return false;
  return true;
}

static bool undoes(const Node *permute, const Node *earlier) {
  for (int d = 0; d < result(permute, 0)->type->shape.rank; d++)
    if (earlier->attributes.list[permute->attributes.list[d]] != d) return false;
  return true;
}

// Ops that change where elements are, or how their bits are read, but not the bits.
static Value *fold_move(Builder *b, const Node *node) {
  Value *x = operand(node, 0);
  const Type *type = result(node, 0)->type;
  if (made_by(x, OP_CONST)) return build_bits(b, type, (uint64_t)x->node->attributes.number);
  if (x->type == type && (node->op != OP_PERMUTE || keeps_order(node))) return x;
  if (node->op == OP_PERMUTE && made_by(x, OP_PERMUTE) && undoes(node, x->node))
    return operand(x->node, 0);
  bool is_splat = made_by(x, OP_BROADCAST) && !is_tile(operand(x->node, 0));
  if (is_splat && node->op != OP_BITCAST)
    return build_unary(b, OP_BROADCAST, type, operand(x->node, 0));
  bool composes = node->op == OP_RESHAPE || node->op == OP_BROADCAST || node->op == OP_BITCAST;
  if (composes && made_by(x, node->op)) return build_unary(b, node->op, type, operand(x->node, 0));
  return NULL;
}

// A tile joined with itself is a broadcast, which suits any layout.
static Value *fold_join(Builder *b, const Node *node) {
  const Type *type = result(node, 0)->type;
  if (operand(node, 0) != operand(node, 1) || type->layout || !is_tile(operand(node, 0)))
    return NULL;
  Shape single = type->shape;
  single.extent[single.rank - 1] = 1;
  Value *x =
      build_unary(b, OP_RESHAPE, with_shape(b->kernel, type, &single, NULL), operand(node, 0));
  return build_unary(b, OP_BROADCAST, type, x);
}

Value *fold_node(Kernel *kernel, Node *node) {
  if (node->results.count != 1 || !node->operands.count) return NULL;
  Builder b = builder_before(kernel, node);
  Value *first = operand(node, 0);
  const Type *type = result(node, 0)->type;
  Value *simpler = NULL;
  int64_t condition;
  switch (node->op) {
  case OP_BROADCAST:
  case OP_RESHAPE:
  case OP_PERMUTE:
  case OP_RESIZE:
  case OP_CONVERT:
  case OP_BITCAST: simpler = fold_move(&b, node); break;
  case OP_CAST:
    simpler = first->type == type && !node->attributes.flags ? first : fold_cast(&b, node);
    break;
  case OP_JOIN: simpler = fold_join(&b, node); break;
  case OP_SELECT:
    if (constant_integer(first, &condition)) simpler = operand(node, condition ? 1 : 2);
    else if (operand(node, 1) == operand(node, 2)) simpler = operand(node, 1);
    break;
  default:
    if (has_trait(node, ELEMENTWISE) && op_info[node->op].arity == 2)
      simpler = fold_binary(&b, node);
  }
  return simpler && simpler->type == type ? simpler : NULL;
}
