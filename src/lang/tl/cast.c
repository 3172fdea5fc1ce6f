// cast.c: numbers become tensors, and tensors change their element type.
#include <float.h>
#include <math.h>

#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

Scalar natural_scalar(Evaluator *ev, const Object *number) {
  static const Scalar candidates[] = {SCALAR_I32, SCALAR_U32, SCALAR_I64, SCALAR_U64};
  if (number->kind == OBJECT_BOOL) return SCALAR_I1;
  if (number->kind == OBJECT_FLOAT) {
    double size = fabs(number->real);
    bool fits = size == 0 || !isfinite(size) || (size >= FLT_MIN && size <= FLT_MAX);
    return fits ? SCALAR_F32 : SCALAR_F64;
  }
  for (int i = 0; i < COUNT_OF(candidates); i++)
    if (number->integer >= integer_minimum(candidates[i]) &&
        number->integer <= integer_maximum(candidates[i]))
      return candidates[i];
  REJECT(ev, "the integer %s does not fit in 64 bits", object_str(ev, (Object *)number));
}

// Like the hardware's conversions, floats saturate and NaN gives zero.
static Wide truncate_real(double real, Scalar element) {
  if (isnan(real)) return 0;
  if (real <= (double)integer_minimum(element)) return integer_minimum(element);
  return real >= (double)integer_maximum(element) ? integer_maximum(element) : (Wide)real;
}

static uint64_t encode_number(const Object *number, Scalar element) {
  double real = real_of(number);
  if (element == SCALAR_I1) return real != 0;
  if (scalar_is_float(element))
    return encode_float(element, real, ROUND_NEAREST, scalar_bits(element) == 8 && isfinite(real));
  return (uint64_t)(is_whole_number(number) ? number->integer : truncate_real(real, element));
}

static Object *constant_tensor(Evaluator *ev, const Object *number, Scalar element) {
  const Type *type = scalar_type(ev->kernel, element);
  return tensor_object(ev, build_bits(ev->b, type, encode_number(number, element)), NULL);
}

Object *integer_tensor(Evaluator *ev, Wide integer, Scalar element) {
  return constant_tensor(ev, integer_object(ev, integer), element);
}

Object *to_tensor(Evaluator *ev, Object *x) {
  if (is_tensor(x) && x->type->kind == TYPE_TILE) return x;
  if (!is_number(x))
    REJECT(ev, "cannot convert %s of type %s to tensor", object_repr(ev, x), class_name_of(x));
  return constant_tensor(ev, x, natural_scalar(ev, x));
}

// `target` is a scalar or pointer type.
static Object *retype(Evaluator *ev, Op op, Object *x, const Type *target, Rounding rounding) {
  const Type *type = with_shape(ev->kernel, target, shape_of(x), x->type->layout);
  Attributes attributes = {.rounding = rounding};
  return tensor_object(ev, build_value(ev->b, op, type, &attributes, OPERANDS(x->value)), x);
}

Object *bitcast_to(Evaluator *ev, Object *x, Scalar element) {
  if (element_bits(x->type) != scalar_bits(element))
    REJECT(ev, "cannot bitcast %s to %s: they have %d and %d bits", dtype_text(ev, x),
           scalar_info[element].dtype_name, element_bits(x->type), scalar_bits(element));
  return retype(ev, OP_BITCAST, x, scalar_type(ev->kernel, element), ROUND_DEFAULT);
}

Object *cast_to(Evaluator *ev, Object *x, Scalar element) {
  if (is_number(x)) return constant_tensor(ev, x, element);
  x = to_tensor(ev, x);
  if (has_element(x, element)) return x;
  if (is_pointer(x)) {
    if (scalar_is_float(element) || (scalar_bits(element) != 64 && element != SCALAR_I1))
      REJECT(ev, "cannot cast %s to %s", dtype_text(ev, x), scalar_info[element].dtype_name);
    return cast_to(ev, bitcast_to(ev, x, element == SCALAR_I1 ? SCALAR_U64 : element), element);
  }
  if (element == SCALAR_I1)
    return tensor_binary(ev, OPERATOR_NE, x, integer_tensor(ev, 0, x->type->element));
  return retype(ev, OP_CAST, x, scalar_type(ev->kernel, element), ROUND_DEFAULT);
}

static Object *as_pointer(Evaluator *ev, Object *x, const Type *pointer) {
  if (is_float(x->type)) REJECT(ev, "cannot cast %s to a pointer", dtype_text(ev, x));
  if (!is_pointer(x)) x = cast_to(ev, x, SCALAR_U64);
  return retype(ev, OP_BITCAST, x, pointer, ROUND_DEFAULT);
}

Object *cast_to_pointer(Evaluator *ev, Object *x, Scalar pointee) {
  return as_pointer(ev, x, intern_type(ev->kernel, (Type){.element = pointee, .pointer_depth = 1}));
}

Object *cast_tensor(Evaluator *ev, Object *x, Object *type) {
  if (!type->type) REJECT(ev, "cannot cast to void");
  if (!is_pointer(type)) return cast_to(ev, x, type->type->element);
  return with_const(ev, as_pointer(ev, to_tensor(ev, x), type->type), type->is_const);
}

static Object *cast(Evaluator *ev, const Call *call) {
  static const char *const roundings[] = {"rtne", "rtz", NULL};
  Object *x = tensor_argument(ev, call, 0), *type = type_argument(ev, call, 1);
  if (!type->type || is_pointer(type) || is_pointer(x)) return cast_tensor(ev, x, type);
  Scalar element = type->type->element;
  if (bool_argument(ev, call, 3)) return bitcast_to(ev, x, element);
  int rounding = choice_argument(ev, call, 2, roundings, -1);
  if (rounding < 0 || has_element(x, element)) return cast_to(ev, x, element);
  if (!is_float(x->type) || !scalar_is_float(element) ||
      scalar_bits(element) >= element_bits(x->type))
    REJECT(ev, "fp_downcast_rounding applies only to a cast to a narrower float, not from %s to %s",
           dtype_text(ev, x), dtype_text(ev, type));
  return retype(ev, OP_CAST, x, type->type, rounding ? ROUND_TO_ZERO : ROUND_DEFAULT);
}

static Object *as_tensor(Evaluator *ev, const Call *call) { return to_tensor(ev, call->args[0]); }

static Object *widen_bfloat16(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0);
  return has_element(x, SCALAR_BF16) ? cast_to(ev, x, SCALAR_F32) : x;
}

static const Builtin builtins[] = {
    {"cast(input, dtype, fp_downcast_rounding=None, bitcast=False)", cast, 0},
    {"to_tensor(x)", as_tensor, 0},
    {"_promote_bfloat16_to_float32(t)", widen_bfloat16, 0},
};

const BuiltinTable cast_table = {"language.tensors", BUILTINS(builtins), NULL};
