// math.c: elementwise mathematics. What needs more than an instruction or two is in the library.
#include <math.h>
#include <string.h>

#include "base/bits.h"
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

// A number on its own counts as a float.
static Object *wide_float_argument(Evaluator *ev, const Call *call, int index, bool takes_fp64) {
  if (is_whole_number(call->args[index])) return cast_to(ev, call->args[index], SCALAR_F32);
  Object *x = tensor_argument(ev, call, index);
  if (!has_element(x, SCALAR_F32) && !(takes_fp64 && has_element(x, SCALAR_F64)))
    REJECT(ev, "Expected dtype ['fp32'%s] but got %s in %s\nhint: convert it with .to(tl.float32)",
           takes_fp64 ? ", 'fp64'" : "", dtype_text(ev, x), call->name);
  return x;
}

static Object *from_library(Evaluator *ev, const Call *call) {
  Object *x = wide_float_argument(ev, call, 0, true);
  return call_named(ev, format_string(ev->ctx, "language.extra.libdevice.%s", call->name), 1, &x);
}

static Object *approximate(Evaluator *ev, const Call *call) {
  Object *x = wide_float_argument(ev, call, 0, true);
  if (has_element(x, SCALAR_F64)) return from_library(ev, call);
  return elementwise(ev, (Op)call->variant, &(Attributes){.flags = FLAG_FLUSH}, 1, &x);
}

static Object *exponential(Evaluator *ev, const Call *call) {
  Object *x = wide_float_argument(ev, call, 0, true);
  if (has_element(x, SCALAR_F64)) return from_library(ev, call);
  // The hardware flushes subnormal results. The square root of one is normal, and squaring it takes
  // fewer instructions than the assembler's own repair.
  bool squares = ev->kernel->options.fuse_floats;
  x = tensor_binary(ev, OPERATOR_MUL, x, float_object(ev, squares ? M_LOG2E / 2 : M_LOG2E));
  x = elementwise(ev, OP_EXP2, &(Attributes){.flags = squares ? FLAG_FLUSH : 0}, 1, &x);
  return squares ? tensor_binary(ev, OPERATOR_MUL, x, x) : x;
}

static Object *square_root(Evaluator *ev, const Call *call) {
  Object *x = wide_float_argument(ev, call, 0, !call->variant);
  Attributes fast = {.flags = FLAG_APPROXIMATE | FLAG_FLUSH}, exact = {.rounding = ROUND_NEAREST};
  return elementwise(ev, OP_SQRT, call->variant || has_element(x, SCALAR_F64) ? &exact : &fast, 1,
                     &x);
}

static Object *round_to_whole(Evaluator *ev, const Call *call) {
  Object *x = wide_float_argument(ev, call, 0, true);
  return elementwise(ev, OP_ROUND, &(Attributes){.rounding = (Rounding)call->variant}, 1, &x);
}

// An fp8 format whose NaN has the code of -0 keeps it, as the others keep theirs.
static Object *magnitude_of_fp8(Evaluator *ev, Object *x) {
  Scalar format = x->type->element;
  if (scalar_info[format].specials == SPECIALS_NAN_AT_ZERO)
    return elementwise(ev, OP_ABS, NULL, 1, &x);
  Object *bits = bitcast_to(ev, x, SCALAR_U8);
  return bitcast_to(ev, tensor_binary(ev, OPERATOR_AND, bits, integer_object(ev, 0x7F)), format);
}

static Object *magnitude(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0);
  if (is_pointer(x)) reject_argument(ev, call, 0, "a tensor of numbers");
  if (is_integer(x) && !scalar_is_signed(x->type->element)) return x;
  if (!is_integer(x) && element_bits(x->type) == 8) return magnitude_of_fp8(ev, x);
  return elementwise(ev, OP_ABS, NULL, 1, &x);
}

// The first arguments as tensors of one type and shape. Numbers keep their own type in promotion.
static void promote_arguments(Evaluator *ev, const Call *call, int count, Object **promoted,
                              bool widens_bfloat16) {
  for (int i = 0; i < count; i++) {
    promoted[i] = tensor_argument(ev, call, i);
    if (widens_bfloat16 && has_element(promoted[i], SCALAR_BF16))
      promoted[i] = cast_to(ev, promoted[i], SCALAR_F32);
  }
  for (int i = 1; i < count; i++) promote_pair(ev, &promoted[0], &promoted[i], false);
  for (int i = 1; i < count - 1; i++) promote_pair(ev, &promoted[0], &promoted[i], false);
}

static Attributes nan_attributes(Evaluator *ev, const Call *call, int index, const Object *x) {
  bool keeps = truth_of(ev, call->args[index]) && !is_integer(x);
  return (Attributes){.flags = keeps ? FLAG_KEEPS_NAN : 0};
}

static Object *extreme(Evaluator *ev, const Call *call) {
  Object *x[2];
  promote_arguments(ev, call, 2, x, true);
  Attributes attributes = nan_attributes(ev, call, 2, x[0]);
  return elementwise(ev, (Op)call->variant, &attributes, 2, x);
}

static Object *clamp(Evaluator *ev, const Call *call) {
  Object *x[3];
  promote_arguments(ev, call, 3, x, true);
  Attributes attributes = nan_attributes(ev, call, 3, x[0]);
  x[1] = elementwise(ev, OP_MAX, &attributes, 2, x);
  return elementwise(ev, OP_MIN, &attributes, 2, x + 1);
}

static Object *multiply_add(Evaluator *ev, const Call *call) {
  Object *x[3];
  promote_arguments(ev, call, 3, x, false);
  if (!is_integer(x[0])) return elementwise(ev, OP_FMA, NULL, 3, x);
  return tensor_binary(ev, OPERATOR_ADD, tensor_binary(ev, OPERATOR_MUL, x[0], x[1]), x[2]);
}

static Object *float_divide(Evaluator *ev, const Call *call) {
  Object *x[2];
  for (int i = 0; call->variant && i < 2; i++) wide_float_argument(ev, call, i, false);
  promote_arguments(ev, call, 2, x, false);
  if (is_integer(x[0])) REJECT(ev, "%s needs floats, not %s", call->name, dtype_text(ev, x[0]));
  return divide_floats(ev, x[0], x[1], call->variant || bool_argument(ev, call, 2));
}

static Object *unsigned_high_product(Evaluator *ev, const Call *call) {
  Object *x[2];
  promote_arguments(ev, call, 2, x, false);
  Scalar element = x[0]->type->element;
  if (!is_integer(x[0]) || scalar_bits(element) < 32)
    REJECT(ev, "umulhi needs integers of 32 or 64 bits, not %s", dtype_text(ev, x[0]));
  for (int i = 0; i < 2; i++) x[i] = cast_to(ev, x[i], integer_scalar(scalar_bits(element), false));
  return cast_to(ev, elementwise(ev, OP_MULHI, NULL, 2, x), element);
}

static Object *binary_logarithm(Evaluator *ev, const Call *call) {
  return integer_object(ev, log2_floor((uint64_t)max_int(int_argument(ev, call, 0), 1)));
}

// The IR's own operations, for the library.

// Reads `rounding` at `index`, and the flags after it.
static Attributes primitive_attributes(Evaluator *ev, const Call *call, int index) {
  static const char *const roundings[] = {"", "rn", "rz", "rd", "ru", NULL};
  static const Flag flags[] = {FLAG_FLUSH, FLAG_APPROXIMATE, FLAG_KEEPS_NAN, FLAG_NOT_NEGATIVE};
  Attributes attributes = {.rounding = (Rounding)choice_argument(ev, call, index, roundings, 0)};
  for (int i = 0; index + 1 + i < call->count; i++)
    if (bool_argument(ev, call, index + 1 + i)) attributes.flags |= flags[i];
  return attributes;
}

static Object *primitive(Evaluator *ev, const Call *call) {
  const char *name = string_argument(ev, call, 0);
  const Object *given = call->args[1], *model = NULL;
  Op op = OP_ADD;
  while (op <= OP_BREV && strcmp(op_info[op].name, name) != 0) op++;
  if (op > OP_BREV || op_info[op].arity != given->count)
    REJECT(ev, "there is no primitive '%s' of %d operands", name, given->count);
  for (int i = given->count - 1; i >= 0; i--)
    if (is_tensor(given->items[i])) model = given->items[i];
  Scalar element = (model ? model : to_tensor(ev, given->items[0]))->type->element;
  Object *x[3];
  for (int i = 0; i < given->count; i++) {
    if (is_tensor(given->items[i]) && !has_element(given->items[i], element))
      REJECT(ev, "the operands of '%s' differ in type", name);
    x[i] = cast_to(ev, given->items[i], element);
  }
  broadcast_together(ev, given->count, x);
  Attributes attributes = primitive_attributes(ev, call, 2);
  return elementwise(ev, op, &attributes, given->count, x);
}

static Object *convert(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0), *target = type_argument(ev, call, 1);
  if (!target->type || is_pointer(target) || is_pointer(x) || has_element(target, SCALAR_I1))
    return cast_tensor(ev, x, target);
  const Type *type = with_element(ev->kernel, x->type, target->type->element);
  Attributes attributes = primitive_attributes(ev, call, 2);
  return tensor_object(ev, build_value(ev->b, OP_CAST, type, &attributes, OPERANDS(x->value)), x);
}

static const Builtin builtins[] = {
    {"maximum(x, y, propagate_nan=0)", extreme, OP_MAX},
    {"minimum(x, y, propagate_nan=0)", extreme, OP_MIN},
    {"clamp(x, min, max, propagate_nan=0)", clamp, 0},
    {"abs(x)", magnitude, 0},
    {"fma(x, y, z)", multiply_add, 0},
    {"fdiv(x, y, ieee_rounding=False)", float_divide, false},
    {"div_rn(x, y)", float_divide, true},
    {"umulhi(x, y)", unsigned_high_product, 0},
    {"exp(x)", exponential, 0},
    {"exp2(x)", approximate, OP_EXP2},
    {"rsqrt(x)", approximate, OP_RSQRT},
    {"sqrt(x)", square_root, false},
    {"sqrt_rn(x)", square_root, true},
    {"floor(x)", round_to_whole, ROUND_DOWN},
    {"ceil(x)", round_to_whole, ROUND_UP},
    {"log(x)", from_library, 0},
    {"log2(x)", from_library, 0},
    {"sin(x)", from_library, 0},
    {"cos(x)", from_library, 0},
    {"erf(x)", from_library, 0},
    {"_log2(i)", binary_logarithm, 0},
    {"_primitive(name, *operands, rounding=None, flush=False, approximate=False, keeps_nan=False, "
     "not_negative=False)",
     primitive, 0},
    {"_convert(x, dtype, rounding=None, flush=False)", convert, 0},
};

const BuiltinTable math_table = {"language.tensors", BUILTINS(builtins), NULL};
