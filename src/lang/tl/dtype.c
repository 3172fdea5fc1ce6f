// dtype.c: dtypes, pointer types and block types as compile-time values.
#include <string.h>

#include "base/bits.h"
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

const char *dtype_text(Evaluator *ev, const Object *x) {
  if (!x->type) return "void";
  const char *text = scalar_info[x->type->element].dtype_name;
  for (int depth = x->type->pointer_depth; depth > 0; depth--)
    text = format_string(ev->ctx, "%spointer<%s>", x->is_const && depth == 1 ? "const_" : "", text);
  return text;
}

Object *element_type_object(Evaluator *ev, const Object *x) {
  return with_const(ev, type_object(ev, element_type(ev->kernel, x->type), NULL), x->is_const);
}

Object *shape_object(Evaluator *ev, const Shape *shape) {
  return integers_object(ev, shape->rank, shape->extent);
}

Wide integer_minimum(Scalar element) {
  return scalar_is_signed(element) ? -integer_maximum(element) - 1 : 0;
}

Wide integer_maximum(Scalar element) {
  return low_bits(scalar_bits(element) - scalar_is_signed(element));
}

// Members.

static bool is_plain(const Object *type) {
  return type->type && !rank_of(type) && !is_pointer(type);
}

static Scalar plain_scalar(Evaluator *ev, const Call *call) {
  if (!is_plain(call->args[0]))
    REJECT(ev, "the type %s has no attribute '%s'", object_str(ev, call->args[0]), call->name);
  return call->args[0]->type->element;
}

static Scalar scalar_of_class(Evaluator *ev, const Call *call, bool wants_float) {
  Scalar element = plain_scalar(ev, call);
  if (scalar_is_float(element) != wants_float)
    REJECT(ev, "the type %s has no attribute '%s'", scalar_info[element].dtype_name, call->name);
  return element;
}

#define ONE(id) (1 << SCALAR_##id)
enum {
  SIGNED_SET = ONE(I8) | ONE(I16) | ONE(I32) | ONE(I64),
  UNSIGNED_SET = ONE(I1) | ONE(U8) | ONE(U16) | ONE(U32) | ONE(U64),
  FP8_SET = ONE(F8E4M3) | ONE(F8E5M2) | ONE(F8E4B15) | ONE(F8E4B8) | ONE(F8E5B16),
  STANDARD_FLOAT_SET = ONE(F16) | ONE(BF16) | ONE(F32) | ONE(F64),
};

static Object *is_in_set(Evaluator *ev, const Call *call) {
  const Object *type = call->args[0];
  return bool_object(ev, is_plain(type) && (call->variant >> type->type->element & 1));
}

typedef enum { IS_VOID, IS_BLOCK, IS_POINTER, IS_CONST } TypeQuestion;

static Object *answer_question(Evaluator *ev, const Call *call) {
  const Object *type = call->args[0];
  if (!type->type || call->variant == IS_VOID)
    return bool_object(ev, !type->type && call->variant == IS_VOID);
  if (rank_of(type) || call->variant == IS_BLOCK)
    return bool_object(ev, rank_of(type) && call->variant == IS_BLOCK);
  return bool_object(ev, call->variant == IS_POINTER ? is_pointer(type) : type->is_const);
}

static Object *type_name(Evaluator *ev, const Call *call) {
  return string_object(ev, object_str(ev, call->args[0]));
}

// The name under which `kiln.language` exports it.
static Object *exported_name(Evaluator *ev, const Call *call) {
  const char *name = object_str(ev, call->args[0]);
  if (!strncmp(name, "fp", 2)) name = format_string(ev->ctx, "float%s", name + 2);
  else if (!strncmp(name, "bf", 2)) name = format_string(ev->ctx, "bfloat%s", name + 2);
  return string_object(ev, name);
}

// The variant is the unit, in bits.
static Object *width(Evaluator *ev, const Call *call) {
  if (!call->args[0]->type) return integer_object(ev, 0);
  return integer_object(ev, scalar_bits(plain_scalar(ev, call)) / call->variant);
}

static Object *integer_width(Evaluator *ev, const Call *call) {
  return integer_object(ev, scalar_bits(scalar_of_class(ev, call, false)));
}

static Object *signedness(Evaluator *ev, const Call *call) {
  return integer_object(ev, !scalar_is_signed(scalar_of_class(ev, call, false)));
}

static Object *integer_limit(Evaluator *ev, const Call *call) {
  Scalar element = scalar_of_class(ev, call, false);
  return integer_object(ev, call->variant ? integer_maximum(element) : integer_minimum(element));
}

static Object *float_field(Evaluator *ev, const Call *call) {
  const ScalarInfo *info = &scalar_info[scalar_of_class(ev, call, true)];
  return integer_object(ev, call->variant ? info->bias : info->fraction_bits);
}

static Object *number_kind(Evaluator *ev, const Call *call) {
  Scalar element = plain_scalar(ev, call);
  return integer_object(ev, scalar_is_float(element) ? 2 : element != SCALAR_I1);
}

static Object *without_shape(Evaluator *ev, const Call *call) {
  return call->args[0]->type ? element_type_object(ev, call->args[0]) : call->args[0];
}

static Object *with_element_type(Evaluator *ev, const Call *call) {
  const Object *type = call->args[0];
  Object *element = type_argument(ev, call, 1);
  if (!type->type || !rank_of(type)) return element;
  if (!element->type) reject_argument(ev, call, 1, "a dtype");
  const Type *block = with_shape(ev->kernel, element->type, shape_of(type), type->type->layout);
  return with_const(ev, type_object(ev, block, type), element->is_const);
}

static const Builtin type_members[] = {
    {"name", type_name, 0},
    {"cache_key_part", type_name, 0},
    {"codegen_name(self)", exported_name, 0},
    {"scalar", without_shape, 0},
    {"with_element_ty(self, element_ty)", with_element_type, 0},
    {"primitive_bitwidth", width, 1},
    {"itemsize", width, 8},
    {"int_bitwidth", integer_width, 0},
    {"int_signedness", signedness, 0},
    {"get_int_min_value(self)", integer_limit, false},
    {"get_int_max_value(self)", integer_limit, true},
    {"fp_mantissa_width", float_field, false},
    {"exponent_bias", float_field, true},
    {"kind(self)", number_kind, 0},
    {"is_void(self)", answer_question, IS_VOID},
    {"is_block(self)", answer_question, IS_BLOCK},
    {"is_ptr(self)", answer_question, IS_POINTER},
    {"is_const(self)", answer_question, IS_CONST},
    {"is_floating(self)", is_in_set, FP8_SET | STANDARD_FLOAT_SET},
    {"is_standard_floating(self)", is_in_set, STANDARD_FLOAT_SET},
    {"is_int(self)", is_in_set, SIGNED_SET | UNSIGNED_SET},
    {"is_int_signed(self)", is_in_set, SIGNED_SET},
    {"is_int_unsigned(self)", is_in_set, UNSIGNED_SET},
    {"is_bool(self)", is_in_set, ONE(I1)},
    {"is_int1(self)", is_in_set, ONE(I1)},
    {"is_int8(self)", is_in_set, ONE(I8)},
    {"is_int16(self)", is_in_set, ONE(I16)},
    {"is_int32(self)", is_in_set, ONE(I32)},
    {"is_int64(self)", is_in_set, ONE(I64)},
    {"is_uint8(self)", is_in_set, ONE(U8)},
    {"is_uint16(self)", is_in_set, ONE(U16)},
    {"is_uint32(self)", is_in_set, ONE(U32)},
    {"is_uint64(self)", is_in_set, ONE(U64)},
    {"is_fp8(self)", is_in_set, FP8_SET},
    {"is_fp8e4nv(self)", is_in_set, ONE(F8E4M3)},
    {"is_fp8e5(self)", is_in_set, ONE(F8E5M2)},
    {"is_fp8e4b15(self)", is_in_set, ONE(F8E4B15)},
    {"is_fp8e4b8(self)", is_in_set, ONE(F8E4B8)},
    {"is_fp8e5b16(self)", is_in_set, ONE(F8E5B16)},
    {"is_fp16(self)", is_in_set, ONE(F16)},
    {"is_bf16(self)", is_in_set, ONE(BF16)},
    {"is_fp32(self)", is_in_set, ONE(F32)},
    {"is_fp64(self)", is_in_set, ONE(F64)},
};

static Object *pointee(Evaluator *ev, const Call *call) {
  return type_object(ev, pointee_type(ev->kernel, call->args[0]->type), NULL);
}

static Object *variant_as_integer(Evaluator *ev, const Call *call) {
  return integer_object(ev, call->variant);
}

static const Builtin pointer_members[] = {
    {"element_ty", pointee, 0},
    {"const", answer_question, IS_CONST},
    {"address_space", variant_as_integer, 1},
};

static Object *block_shape(Evaluator *ev, const Call *call) {
  return shape_object(ev, shape_of(call->args[0]));
}

static Object *block_size(Evaluator *ev, const Call *call) {
  const Type *type = call->args[0]->type;
  return integer_object(ev,
                        shape_elements(&type->shape) * (call->variant ? element_bytes(type) : 1));
}

static Object *block_layout(Evaluator *ev, const Call *call) {
  return layout_attribute(ev, call->args[0]);
}

static const Builtin block_members[] = {
    {"element_ty", without_shape, 0},
    {"shape", block_shape, 0},
    {"get_block_shapes(self)", block_shape, 0},
    {"numel", block_size, false},
    {"nbytes", block_size, true},
    {"layout", block_layout, 0},
};

Object *type_attribute(Evaluator *ev, Object *type, const char *name) {
  Object *found = NULL;
  if (type->type && rank_of(type)) found = find_member(ev, type, BUILTINS(block_members), name);
  else if (type->type && is_pointer(type))
    found = find_member(ev, type, BUILTINS(pointer_members), name);
  return found ? found : find_member(ev, type, BUILTINS(type_members), name);
}

// Constructors.

static Object *named_dtype(Evaluator *ev, const Call *call) {
  return dtype_object(ev, (Scalar)call->variant);
}

static Object *void_type(Evaluator *ev, const Call *call) {
  (void)call;
  return type_object(ev, NULL, NULL);
}

static Scalar find_dtype(const char *name) {
  Scalar s = 0;
  while (s < SCALAR_COUNT && strcmp(scalar_info[s].dtype_name, name) != 0) s++;
  return s;
}

static Object *dtype_by_name(Evaluator *ev, const Call *call) {
  const char *name = string_argument(ev, call, 0);
  if (!strcmp(name, "void")) return void_type(ev, call);
  if (find_dtype(name) == SCALAR_COUNT) REJECT(ev, "there is no dtype named '%s'", name);
  return dtype_object(ev, find_dtype(name));
}

static Object *names_a_dtype(Evaluator *ev, const Call *call) {
  const char *name = string_argument(ev, call, 0);
  return bool_object(ev, !strcmp(name, "void") || find_dtype(name) != SCALAR_COUNT);
}

// A pointer to void counts in bytes.
static Object *pointer_to(Evaluator *ev, const Object *element, bool is_const) {
  Type draft =
      element->type ? *element_type(ev->kernel, element->type) : (Type){.element = SCALAR_I8};
  draft.pointer_depth++;
  return with_const(ev, type_object(ev, intern_type(ev->kernel, draft), NULL), is_const);
}

static Object *make_pointer_type(Evaluator *ev, const Call *call) {
  if (int_argument(ev, call, 1) != 1) reject_argument(ev, call, 1, "1, which is global memory");
  return pointer_to(ev, type_argument(ev, call, 0), bool_argument(ev, call, 2));
}

static Object *pointer_to_int32(Evaluator *ev, const Call *call) {
  (void)call;
  return pointer_to(ev, dtype_object(ev, SCALAR_I32), false);
}

static Object *make_block_type(Evaluator *ev, const Call *call) {
  Object *element = type_argument(ev, call, 0);
  Shape shape = shape_argument(ev, call, 1);
  if (!element->type) reject_argument(ev, call, 0, "a dtype");
  if (!shape.rank) reject_argument(ev, call, 1, "a shape with at least one dimension");
  return type_object(ev, with_shape(ev->kernel, element->type, &shape, NULL), element);
}

static Object *integer_dtype(Evaluator *ev, const Call *call) {
  int bits = int_argument(ev, call, 0);
  if (bits != 1 && bits != 8 && bits != 16 && bits != 32 && bits != 64)
    reject_argument(ev, call, 0, "1, 8, 16, 32 or 64");
  return dtype_object(ev, integer_scalar(bits, bool_argument(ev, call, 1)));
}

static const Builtin builtins[] = {
    {"float32", named_dtype, SCALAR_F32},
    {"float16", named_dtype, SCALAR_F16},
    {"bfloat16", named_dtype, SCALAR_BF16},
    {"float64", named_dtype, SCALAR_F64},
    {"int1", named_dtype, SCALAR_I1},
    {"int8", named_dtype, SCALAR_I8},
    {"int16", named_dtype, SCALAR_I16},
    {"int32", named_dtype, SCALAR_I32},
    {"int64", named_dtype, SCALAR_I64},
    {"uint8", named_dtype, SCALAR_U8},
    {"uint16", named_dtype, SCALAR_U16},
    {"uint32", named_dtype, SCALAR_U32},
    {"uint64", named_dtype, SCALAR_U64},
    {"float8e4nv", named_dtype, SCALAR_F8E4M3},
    {"float8e5", named_dtype, SCALAR_F8E5M2},
    {"float8e4b15", named_dtype, SCALAR_F8E4B15},
    {"float8e4b8", named_dtype, SCALAR_F8E4B8},
    {"float8e5b16", named_dtype, SCALAR_F8E5B16},
    {"void", void_type, 0},
    {"pi32_t", pointer_to_int32, 0},
    {"dtype(name)", dtype_by_name, 0},
    {"dtype.is_dtype(type_str)", names_a_dtype, 0},
    {"dtype.SIGNEDNESS.SIGNED", variant_as_integer, 0},
    {"dtype.SIGNEDNESS.UNSIGNED", variant_as_integer, 1},
    {"dtype.KIND.BOOLEAN", variant_as_integer, 0},
    {"dtype.KIND.INTEGRAL", variant_as_integer, 1},
    {"dtype.KIND.FLOATING", variant_as_integer, 2},
    {"pointer_type(element_ty, address_space=1, const=False)", make_pointer_type, 0},
    {"block_type(element_ty, shape)", make_block_type, 0},
    {"get_int_dtype(bitwidth, signed)", integer_dtype, 0},
    {"PropagateNan.NONE", variant_as_integer, 0},
    {"PropagateNan.ALL", variant_as_integer, 0xFFFF},
    {"TRITON_MAX_TENSOR_NUMEL", variant_as_integer, MAX_TENSOR_ELEMENTS},
    {"CONSTEXPR_0", variant_as_integer, 0},
};

const BuiltinTable dtype_table = {"language.tensors", BUILTINS(builtins), NULL};
