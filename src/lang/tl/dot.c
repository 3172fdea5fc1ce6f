// dot.c: matrix products. The IR multiplies fp32 exactly or as tf32; the precisions in between are
// sums of cheaper products.
#include <ctype.h>
#include <string.h>

#include "base/bits.h"
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

typedef struct {
  const char *name;
  Precision precision;
  Scalar part;    // each operand is split into a sum of parts of this type,
  int part_count; // each much smaller than the one before
} DotMethod;

static const DotMethod methods[] = {
    {"tf32", PRECISION_TF32, SCALAR_F32, 1},    {"ieee", PRECISION_IEEE, SCALAR_F32, 1},
    {"tf32x3", PRECISION_TF32, SCALAR_F32, 2},  {"bf16x3", PRECISION_IEEE, SCALAR_BF16, 2},
    {"bf16x6", PRECISION_IEEE, SCALAR_BF16, 3},
};

enum { MAX_PARTS = 3, TF32_DROPPED_BITS = 13, UNLIMITED_DEPTH = 1 << 30 };
enum { A, B, ACC, INPUT_PRECISION, ALLOW_TF32, IMPRECISE_DEPTH, OUT_DTYPE };

static bool equal_ignoring_case(const char *lower, const char *text) {
  while (*lower && *lower == tolower((unsigned char)*text)) lower++, text++;
  return !*lower && !*text;
}

static const DotMethod *method_argument(Evaluator *ev, const Call *call) {
  const char *name = ev->kernel->options.default_precision;
  if (!is_none(call->args[INPUT_PRECISION])) {
    if (!is_none(call->args[ALLOW_TF32]))
      REJECT(ev, "Only one of input_precision and allow_tf32 can be specified");
    name = string_argument(ev, call, INPUT_PRECISION);
  } else if (!name || !*name) {
    name = is_none(call->args[ALLOW_TF32]) || bool_argument(ev, call, ALLOW_TF32) ? "tf32" : "ieee";
  }
  for (int i = 0; i < COUNT_OF(methods); i++)
    if (equal_ignoring_case(methods[i].name, name)) return &methods[i];
  REJECT(ev, "input_precision must be one of tf32, tf32x3, ieee, bf16x3 and bf16x6, not '%s'",
         name);
}

static Object *build_dot(Evaluator *ev, const Attributes *attributes, Object *a, Object *b,
                         Object *acc) {
  Value *product =
      build_value(ev->b, OP_DOT, acc->type, attributes, OPERANDS(a->value, b->value, acc->value));
  return tensor_object(ev, product, acc);
}

static Object *unless_nan(Evaluator *ev, Object *x, Object *usual, Object *otherwise) {
  return select_tensor(ev, tensor_binary(ev, OPERATOR_EQ, x, x), usual, otherwise);
}

static Object *round_to_tf32(Evaluator *ev, Object *x) {
  Object *half = integer_object(ev, 1 << (TF32_DROPPED_BITS - 1));
  Object *bits = call_named(ev, "language.add",
                            OBJECTS(bitcast_to(ev, x, SCALAR_I32), half, bool_object(ev, false)));
  bits = tensor_binary(ev, OPERATOR_AND, bits, integer_object(ev, -(1 << TF32_DROPPED_BITS)));
  return unless_nan(ev, x, bitcast_to(ev, bits, SCALAR_F32), x);
}

static void split_into_parts(Evaluator *ev, const DotMethod *method, Object *x, Object **parts) {
  for (int i = 0; i < method->part_count; i++) {
    if (i) x = tensor_binary(ev, OPERATOR_SUB, x, parts[i - 1]);
    parts[i] =
        method->part == SCALAR_F32 && !i ? round_to_tf32(ev, x) : cast_to(ev, x, method->part);
  }
}

static Object *zero_tile(Evaluator *ev, const Shape *shape, Scalar element) {
  return broadcast_to_shape(ev, integer_tensor(ev, 0, element), shape);
}

// The smallest products are added first. An infinite operand leaves NaN in its small parts, and the
// product of the large parts alone is then the answer.
static Object *dot_by_parts(Evaluator *ev, const DotMethod *method, Object *a, Object *b,
                            Object *acc) {
  Attributes attributes = {.mode = (int)method->precision};
  Object *left[MAX_PARTS], *right[MAX_PARTS], *zero = zero_tile(ev, shape_of(acc), SCALAR_F32),
                                              *sum = zero;
  split_into_parts(ev, method, a, left);
  split_into_parts(ev, method, b, right);
  for (int smallness = method->part_count - 1; smallness >= 0; smallness--) {
    if (!smallness) sum = unless_nan(ev, sum, sum, zero);
    for (int i = 0; i <= smallness; i++)
      sum = build_dot(ev, &attributes, left[i], right[smallness - i], sum);
  }
  return tensor_binary(ev, OPERATOR_ADD, sum, acc);
}

static bool is_fp8(const Object *x) { return is_float(x->type) && element_bits(x->type) == 8; }

static void check_elements(Evaluator *ev, const Object *a, const Object *b) {
  if (is_fp8(a) && is_fp8(b)) return;
  if (is_pointer(a) || !has_element(b, a->type->element))
    REJECT(ev, "Both operands must be same dtype, not %s and %s", dtype_text(ev, a),
           dtype_text(ev, b));
  if (is_integer(a) && !has_element(a, SCALAR_I8))
    REJECT(ev, "dot takes floats or int8, not %s", dtype_text(ev, a));
}

static Shape product_shape(Evaluator *ev, const Shape *a, const Shape *b) {
  int last = a->rank - 1;
  bool fits = a->rank >= 2 && a->rank == b->rank && a->extent[last] == b->extent[last - 1];
  for (int d = 0; fits && d < last - 1; d++) fits = a->extent[d] == b->extent[d];
  if (!fits)
    REJECT(ev, "cannot multiply the shapes %s and %s: dot takes [..., M, K] and [..., K, N]",
           shape_text(ev->ctx, a), shape_text(ev->ctx, b));
  Shape product = *a;
  product.extent[last] = b->extent[last];
  check_shape(ev, &product);
  return product;
}

// Only fp16 and fp8 operands leave a choice.
static Scalar accumulator_scalar(Evaluator *ev, const Call *call, const Object *a,
                                 const Object *acc) {
  const Object *wanted = is_none(call->args[OUT_DTYPE]) ? acc : type_argument(ev, call, OUT_DTYPE);
  if (is_integer(a)) return SCALAR_I32;
  if (wanted && (!wanted->type || has_element(wanted, SCALAR_BF16)))
    REJECT(ev, "out_dtype=%s is unsupported\nhint: accumulate in float32 and cast",
           dtype_text(ev, wanted));
  if (has_element(a, SCALAR_F64)) return SCALAR_F64;
  if (!wanted || has_element(a, SCALAR_F32) || has_element(a, SCALAR_BF16)) return SCALAR_F32;
  if (!has_element(wanted, SCALAR_F16) && !has_element(wanted, SCALAR_F32))
    REJECT(ev, "a product of %s accumulates in fp16 or fp32, not %s", dtype_text(ev, a),
           dtype_text(ev, wanted));
  return wanted->type->element;
}

static Object *accumulator_argument(Evaluator *ev, const Call *call, const Object *a,
                                    const Shape *shape) {
  Object *acc = optional_tensor(ev, call, ACC);
  Scalar element = accumulator_scalar(ev, call, a, acc);
  if (!acc) return zero_tile(ev, shape, element);
  if (!has_element(acc, element) || !shape_equal(shape_of(acc), shape))
    REJECT(ev, "expected an accumulator of %s%s, not %s", scalar_info[element].signature_name,
           shape_text(ev->ctx, shape), type_text(ev->ctx, acc->type));
  return acc;
}

// How far along K the fp8 units may accumulate at their own, lower precision.
static int imprecise_depth(Evaluator *ev, const Call *call, const Object *a) {
  if (!is_fp8(a)) return 0;
  if (is_none(call->args[IMPRECISE_DEPTH]))
    return chip_has(ev->kernel->chip, FEATURE_WARPGROUP_MMA) ? UNLIMITED_DEPTH : 0;
  int depth = int_argument(ev, call, IMPRECISE_DEPTH), k = shape_of(a)->extent[rank_of(a) - 1];
  if (depth < 0 || depth > k) REJECT(ev, "max_num_imprecise_acc (%d) must be <= K (%d)", depth, k);
  return depth;
}

// The IR has at most one batch dimension.
static Object *merge_batches(Evaluator *ev, Object *x) {
  if (rank_of(x) <= 3) return x;
  const int *matrix = shape_of(x)->extent + rank_of(x) - 2;
  int batch = (int)shape_elements(shape_of(x)) / (matrix[0] * matrix[1]);
  return reshape_tensor(ev, x, &(Shape){3, {batch, matrix[0], matrix[1]}});
}

static Object *dot(Evaluator *ev, const Call *call) {
  const DotMethod *method = method_argument(ev, call);
  Object *a = tensor_argument(ev, call, A), *b = tensor_argument(ev, call, B);
  Shape shape = product_shape(ev, shape_of(a), shape_of(b));
  check_elements(ev, a, b);
  Object *acc = merge_batches(ev, accumulator_argument(ev, call, a, &shape));
  Attributes attributes = {.number = imprecise_depth(ev, call, a)};
  if (is_fp8(a) && !(is_native_fp8(ev->kernel, a->type->element) &&
                     is_native_fp8(ev->kernel, b->type->element))) {
    a = cast_to(ev, a, SCALAR_F16);
    b = cast_to(ev, b, SCALAR_F16);
    attributes.number = 0;
  }
  a = merge_batches(ev, a);
  b = merge_batches(ev, b);
  if (has_element(a, SCALAR_F32)) {
    if (method->part_count > 1)
      return reshape_tensor(ev, dot_by_parts(ev, method, a, b, acc), &shape);
    attributes.mode = (int)method->precision;
  }
  return reshape_tensor(ev, build_dot(ev, &attributes, a, b, acc), &shape);
}

// For `dot_scaled`: the product of fp8, or of e2m1 in pairs, if an instruction applies these scales
// itself. Else None.
static Object *dot_with_scales(Evaluator *ev, const Call *call) {
  enum { SCALES = 3, MIN_ROWS = 128, MIN_COLUMNS = 16, MAX_SUMS = 128 * 256 };
  Object *a = tensor_argument(ev, call, A), *b = tensor_argument(ev, call, B), *scales[2];
  if (!chip_has(ev->kernel->chip, FEATURE_TENSOR_MEMORY) || warps_at(ev->kernel, ev->b->region) < 4)
    return NULL;
  Shape shape = product_shape(ev, shape_of(a), shape_of(b));
  int bytes = shape_of(a)->extent[1];
  bool fits = shape.rank == 2 && !shape_is_padded(&shape) && !shape_is_padded(shape_of(a)) &&
              shape.extent[0] >= MIN_ROWS && shape.extent[1] >= MIN_COLUMNS &&
              shape_elements(&shape) <= MAX_SUMS && bytes >= DEPTH_BYTES;
  for (int side = A; fits && side <= B; side++) {
    scales[side] = tensor_argument(ev, call, SCALES + side);
    const Type *first = scales[A]->type, *own = scales[side]->type;
    int count = first->shape.extent[1], per_step = count * DEPTH_BYTES / bytes;
    fits = shape_equal(&own->shape, &(Shape){2, {shape.extent[side], count}}) &&
           is_power_of_two((uint64_t)count) && element_bits(own) == 8 &&
           is_float(own) == is_float(first) &&
           (is_float(own)   ? own->element == SCALAR_F8E4M3 && is_integer(a) && per_step == 4
            : is_integer(a) ? per_step == 2 || per_step == 4
                            : per_step == 1);
  }
  Object *acc = optional_tensor(ev, call, ACC);
  if (!fits || (acc && (!has_element(acc, SCALAR_F32) || !shape_equal(shape_of(acc), &shape))))
    return NULL;
  if (!acc) acc = zero_tile(ev, &shape, SCALAR_F32);
  Value *product =
      build_value(ev->b, OP_DOT, acc->type, NULL,
                  OPERANDS(a->value, b->value, acc->value, scales[A]->value, scales[B]->value));
  return tensor_object(ev, product, acc);
}

static const Builtin builtins[] = {
    {"_dot_with_scales(a, b, acc, a_scales, b_scales)", dot_with_scales, 0},
    {"dot(input, other, acc=None, input_precision=None, allow_tf32=None, "
     "max_num_imprecise_acc=None, out_dtype=None)",
     dot, 0},
};

const BuiltinTable dot_table = {"language", BUILTINS(builtins), NULL};
