// operators.c: type promotion, and Python's operators on tensors.
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

Scalar promote_integers(Scalar a, Scalar b) {
  if (scalar_bits(a) != scalar_bits(b)) return scalar_bits(a) > scalar_bits(b) ? a : b;
  return scalar_is_signed(a) ? b : a;
}

static Scalar promote_tensors(Scalar a, Scalar b) {
  if (a == b) return a;
  if (!scalar_is_float(a) && !scalar_is_float(b)) return promote_integers(a, b);
  if (a == SCALAR_F64 || b == SCALAR_F64) return SCALAR_F64;
  if (a == SCALAR_F32 || b == SCALAR_F32) return SCALAR_F32;
  if (a == SCALAR_F16 || b == SCALAR_F16) return SCALAR_F16;
  bool both_fp8 = scalar_is_float(a) && scalar_is_float(b) && scalar_bits(a) + scalar_bits(b) == 16;
  return both_fp8 ? SCALAR_F16 : SCALAR_F32;
}

// Booleans, then integers, then floats.
static int kind_rank(Scalar s) { return scalar_is_float(s) ? 2 : s != SCALAR_I1; }

static Scalar scalar_of(Evaluator *ev, Object *x) {
  return is_number(x) ? natural_scalar(ev, x) : to_tensor(ev, x)->type->element;
}

// A number takes the tensor's type, unless its own is of a higher kind.
static Scalar common_scalar(Evaluator *ev, Object *x, Object *y, bool divides) {
  Scalar a = scalar_of(ev, x), b = scalar_of(ev, y);
  if (is_number(x) && !is_number(y) && kind_rank(a) <= kind_rank(b)) a = b;
  if (is_number(y) && !is_number(x) && kind_rank(b) <= kind_rank(a)) b = a;
  Scalar common = promote_tensors(a, b);
  if (!divides) return common;
  if (scalar_is_float(common)) return scalar_bits(common) == 16 ? SCALAR_F32 : common;
  if (scalar_is_signed(a) != scalar_is_signed(b))
    REJECT(ev,
           "Cannot use /, // or %% with %s and %s because they have different signedness\n"
           "hint: cast one of them",
           scalar_info[a].dtype_name, scalar_info[b].dtype_name);
  return common;
}

static Object *promote_operand(Evaluator *ev, Object *x, Scalar common) {
  if (is_whole_number(x) && !scalar_is_float(common)) {
    if (x->integer < 0 && !scalar_is_signed(common))
      REJECT(ev, "cannot combine an unsigned tensor and a negative scalar\nhint: cast one of them");
    if (x->integer < integer_minimum(common) || x->integer > integer_maximum(common))
      REJECT(ev, "Scalar %s is out of range for type %s", object_str(ev, x),
             scalar_info[common].dtype_name);
  }
  return cast_to(ev, x, common);
}

static bool holds_pointers(const Object *x) { return is_tensor(x) && is_pointer(x); }

static _Noreturn void reject_operands(Evaluator *ev, Object *x, Object *y) {
  REJECT(ev, "invalid operands of type %s and %s", dtype_text(ev, to_tensor(ev, x)),
         dtype_text(ev, to_tensor(ev, y)));
}

void promote_pair(Evaluator *ev, Object **x, Object **y, bool divides) {
  if (holds_pointers(*x) || holds_pointers(*y)) reject_operands(ev, *x, *y);
  Scalar common = common_scalar(ev, *x, *y, divides);
  Object *pair[2];
  pair[0] = promote_operand(ev, *x, common);
  pair[1] = promote_operand(ev, *y, common);
  broadcast_together(ev, 2, pair);
  *x = pair[0];
  *y = pair[1];
}

static bool is_comparison(Op op) {
  return op == OP_EQ || op == OP_NE || op == OP_LT || op == OP_LE;
}

// The IR has only logic on booleans, no arithmetic on fp8, and no division of halves.
static Scalar working_scalar(Op op, Scalar element) {
  if (element == SCALAR_I1)
    return op == OP_AND || op == OP_OR || op == OP_XOR ? element : SCALAR_U32;
  bool is_narrow = scalar_bits(element) <= (op == OP_DIV ? 16 : 8);
  return scalar_is_float(element) && is_narrow ? SCALAR_F32 : element;
}

Object *elementwise(Evaluator *ev, Op op, const Attributes *attributes, int count,
                    Object *const *operands) {
  Scalar element = operands[0]->type->element, working = working_scalar(op, element);
  Value *values[3];
  REQUIRE(ev->ctx, ev->b->at, count <= COUNT_OF(values));
  for (int i = 0; i < count; i++) values[i] = cast_to(ev, operands[i], working)->value;
  const Type *type =
      with_element(ev->kernel, operands[0]->type, is_comparison(op) ? SCALAR_I1 : working);
  Object *out =
      tensor_object(ev, build_value(ev->b, op, type, attributes, count, values), operands[0]);
  if (is_comparison(op) || working == element) return out;
  if (element == SCALAR_I1) out = tensor_binary(ev, OPERATOR_AND, out, integer_object(ev, 1));
  return cast_to(ev, out, element);
}

Object *select_tensor(Evaluator *ev, Object *condition, Object *x, Object *y) {
  if (!holds_pointers(x) || !holds_pointers(y)) promote_pair(ev, &x, &y, false);
  else if (element_type(ev->kernel, x->type) != element_type(ev->kernel, y->type))
    reject_operands(ev, x, y);
  Object *all[] = {x, y, cast_to(ev, condition, SCALAR_I1)};
  broadcast_together(ev, 3, all);
  Value *chosen = build_select(ev->b, all[2]->value, all[0]->value, all[1]->value);
  return with_const(ev, tensor_object(ev, chosen, all[0]), x->is_const || y->is_const);
}

static Object *offset_pointer(Evaluator *ev, Object *pointer, Object *count, bool backward) {
  count = to_tensor(ev, count);
  if (!is_integer(count)) reject_operands(ev, pointer, count);
  if (has_element(count, SCALAR_I1)) count = cast_to(ev, count, SCALAR_I32);
  if (backward && (!scalar_is_signed(count->type->element) || element_bits(count->type) < 32))
    count = cast_to(ev, count, SCALAR_I64);
  if (backward) count = tensor_unary(ev, OPERATOR_NEG, count);
  Object *pair[] = {pointer, count};
  broadcast_together(ev, 2, pair);
  return tensor_object(ev, build_binary(ev->b, OP_OFFSET, pair[0]->value, pair[1]->value), pair[0]);
}

static void assert_no_overflow(Evaluator *ev, Op op, Object *x, Object *y, Object *wrapped) {
  x = cast_to(ev, x, SCALAR_I64);
  y = cast_to(ev, y, SCALAR_I64);
  Object *exact = elementwise(ev, op, NULL, OBJECTS(x, y));
  assert_tensor(ev, tensor_binary(ev, OPERATOR_EQ, exact, wrapped),
                format_string(ev->ctx, "int%d overflow detected for operation %s",
                              element_bits(wrapped->type), op_info[op].name));
}

static Object *arithmetic(Evaluator *ev, Op op, Object *x, Object *y, bool may_overflow) {
  if (op != OP_MUL && holds_pointers(x)) return offset_pointer(ev, x, y, op == OP_SUB);
  if (op == OP_ADD && holds_pointers(y)) return offset_pointer(ev, y, x, false);
  promote_pair(ev, &x, &y, false);
  Object *out = elementwise(ev, op, NULL, OBJECTS(x, y));
  const Options *options = &ev->kernel->options;
  if (options->debug && options->sanitize_overflow && !may_overflow && is_integer(x) &&
      element_bits(x->type) < 64)
    assert_no_overflow(ev, op, x, y, out);
  return out;
}

Object *divide_floats(Evaluator *ev, Object *x, Object *y, bool exactly) {
  bool rounds = exactly || has_element(x, SCALAR_F64);
  Attributes attributes = {.rounding = rounds ? ROUND_NEAREST : ROUND_DEFAULT};
  return elementwise(ev, OP_DIV, &attributes, OBJECTS(x, y));
}

static Object *divide(Evaluator *ev, Operator op, Object *x, Object *y) {
  promote_pair(ev, &x, &y, true);
  if (is_integer(x) && op != OPERATOR_DIV)
    return elementwise(ev, op == OPERATOR_MOD ? OP_REM : OP_DIV, NULL, OBJECTS(x, y));
  if (op == OPERATOR_FLOOR_DIV)
    REJECT(ev, "// needs integers, not %s\nhint: use tl.floor(x / y)", dtype_text(ev, x));
  Scalar element = is_integer(x) ? SCALAR_F32 : x->type->element;
  Scalar working = element == SCALAR_F64 ? SCALAR_F64 : SCALAR_F32;
  x = cast_to(ev, x, working);
  y = cast_to(ev, y, working);
  if (op == OPERATOR_DIV) return cast_to(ev, divide_floats(ev, x, y, false), element);
  return cast_to(ev, call_named(ev, "language.extra.libdevice.fmod", OBJECTS(x, y)), element);
}

// A right shift follows the signedness that its left operand had before promotion.
static Object *bitwise(Evaluator *ev, Op op, Object *x, Object *y) {
  Object *left = x, *right = y;
  promote_pair(ev, &x, &y, false);
  if (!is_integer(x)) reject_operands(ev, left, right);
  Scalar common = x->type->element, working = common;
  if (op == OP_SHR && is_tensor(left))
    working = integer_scalar(scalar_bits(common), scalar_is_signed(left->type->element));
  x = cast_to(ev, x, working);
  y = cast_to(ev, y, working);
  return cast_to(ev, elementwise(ev, op, NULL, OBJECTS(x, y)), common);
}

// Numbers keep their own type here, so that a comparison never rounds them.
static Object *compare(Evaluator *ev, Op op, Object *x, Object *y) {
  x = to_tensor(ev, x);
  y = to_tensor(ev, y);
  promote_pair(ev, &x, &y, false);
  return elementwise(ev, op, NULL, OBJECTS(x, y));
}

Object *tensor_binary(Evaluator *ev, Operator op, Object *x, Object *y) {
  switch (op) {
  case OPERATOR_ADD: return arithmetic(ev, OP_ADD, x, y, false);
  case OPERATOR_SUB: return arithmetic(ev, OP_SUB, x, y, false);
  case OPERATOR_MUL: return arithmetic(ev, OP_MUL, x, y, false);
  case OPERATOR_DIV:
  case OPERATOR_FLOOR_DIV:
  case OPERATOR_MOD: return divide(ev, op, x, y);
  case OPERATOR_SHL: return bitwise(ev, OP_SHL, x, y);
  case OPERATOR_SHR: return bitwise(ev, OP_SHR, x, y);
  case OPERATOR_AND: return bitwise(ev, OP_AND, x, y);
  case OPERATOR_OR: return bitwise(ev, OP_OR, x, y);
  case OPERATOR_XOR: return bitwise(ev, OP_XOR, x, y);
  case OPERATOR_EQ: return compare(ev, OP_EQ, x, y);
  case OPERATOR_NE: return compare(ev, OP_NE, x, y);
  case OPERATOR_LT: return compare(ev, OP_LT, x, y);
  case OPERATOR_LE: return compare(ev, OP_LE, x, y);
  case OPERATOR_GT: return compare(ev, OP_LT, y, x);
  case OPERATOR_GE: return compare(ev, OP_LE, y, x);
  default: REJECT(ev, "tensors have no operator `%s`", operator_info[op].spelling);
  }
}

Object *tensor_unary(Evaluator *ev, Operator op, Object *x) {
  if (op == OPERATOR_POS) return x;
  if (op == OPERATOR_NOT) return tensor_unary(ev, OPERATOR_INVERT, cast_to(ev, x, SCALAR_I1));
  if (is_pointer(x) || (op == OPERATOR_INVERT && !is_integer(x)))
    REJECT(ev, "wrong type for unary %s: %s", operator_info[op].spelling, dtype_text(ev, x));
  Scalar element = x->type->element;
  if (op == OPERATOR_INVERT) return bitwise(ev, OP_XOR, x, integer_tensor(ev, -1, element));
  if (!is_integer(x)) return elementwise(ev, OP_NEG, NULL, OBJECTS(x));
  return arithmetic(ev, OP_SUB, integer_tensor(ev, 0, element), x, !scalar_is_signed(element));
}

static Object *named_arithmetic(Evaluator *ev, const Call *call) {
  return arithmetic(ev, (Op)call->variant, call->args[0], call->args[1],
                    !bool_argument(ev, call, 2));
}

static Object *where(Evaluator *ev, const Call *call) {
  return select_tensor(ev, tensor_argument(ev, call, 0), call->args[1], call->args[2]);
}

static const Builtin builtins[] = {
    {"where(condition, x, y)", where, 0},
    {"add(x, y, sanitize_overflow=True)", named_arithmetic, OP_ADD},
    {"sub(x, y, sanitize_overflow=True)", named_arithmetic, OP_SUB},
    {"mul(x, y, sanitize_overflow=True)", named_arithmetic, OP_MUL},
};

const BuiltinTable operator_table = {"language.tensors", BUILTINS(builtins), NULL};
