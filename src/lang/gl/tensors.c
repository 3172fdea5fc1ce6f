// tensors.c: the builtins that give a tensor its layout. The others are plain Triton's.
#include <string.h>

#include "lang/gl/gluon.h"

Value *laid_out_argument(Evaluator *ev, const Call *call, int index) {
  Object *x = call->args[index];
  if (!is_tensor(x) || !x->type->layout)
    reject_argument(ev, call, index, "a tensor with an explicit layout");
  return x->value;
}

Object *tensor_in_layout(Evaluator *ev, Value *value, Object *named) {
  return with_named_layout(ev, tensor_object(ev, value, NULL), named);
}

static Object *optional_layout(Evaluator *ev, const Call *call, int index) {
  return is_none(call->args[index]) ? make_named_layout(ev, NAMED_AUTO, 0, NULL)
                                    : distributed_layout_argument(ev, call, index);
}

static const Type *tile_type(Evaluator *ev, const Type *element, const Shape *shape,
                             Object *named) {
  check_shape(ev, shape);
  return with_shape(ev->kernel, element, shape, resolve_layout(ev, named, shape));
}

static Object *arange(Evaluator *ev, const Call *call) {
  int start = int_argument(ev, call, 0), end = int_argument(ev, call, 1);
  if (end <= start || (int64_t)end - start > MAX_TENSOR_ELEMENTS)
    REJECT(ev, "arange needs from 1 to %d elements, got the range from %d to %d",
           MAX_TENSOR_ELEMENTS, start, end);
  Object *named = optional_layout(ev, call, 2);
  Shape shape = {.rank = 1, .extent = {end - start}};
  const Type *type = tile_type(ev, scalar_type(ev->kernel, SCALAR_I32), &shape, named);
  Value *range = build_value(ev->b, OP_RANGE, type, &(Attributes){.number = start}, 0, NULL);
  return tensor_in_layout(ev, range, named);
}

static Object *full(Evaluator *ev, const Call *call) {
  Shape shape = shape_argument(ev, call, 0);
  Object *scalar = cast_tensor(ev, call->args[1], type_argument(ev, call, 2));
  if (shape_elements(shape_of(scalar)) != 1) reject_argument(ev, call, 1, "a scalar");
  if (rank_of(scalar)) scalar = reshape_tensor(ev, scalar, &(Shape){0});
  if (!shape.rank) return scalar;
  Object *named = optional_layout(ev, call, 3);
  const Type *type = tile_type(ev, scalar->type, &shape, named);
  return tensor_in_layout(ev, build_unary(ev->b, OP_BROADCAST, type, scalar->value), named);
}

// For an accumulator that a product with `use_acc=False` sets before anything reads it.
static Object *undefined(Evaluator *ev, const Call *call) {
  Shape shape = shape_argument(ev, call, 0);
  Object *dtype = type_argument(ev, call, 1), *named = distributed_layout_argument(ev, call, 2);
  if (!dtype->type) reject_argument(ev, call, 1, "a dtype");
  const Type *type = tile_type(ev, dtype->type, &shape, named);
  return tensor_in_layout(
      ev, build_value(ev->b, OP_CONST, type, &(Attributes){.flags = FLAG_UNDEFINED}, 0, NULL),
      named);
}

enum { CONVERTS, SETS_AUTO };

static Object *convert_layout(Evaluator *ev, const Call *call) {
  Object *x = call->args[0], *named = distributed_layout_argument(ev, call, 1);
  if (!is_tensor(x) || !rank_of(x)) reject_argument(ev, call, 0, "a tensor that is no scalar");
  const Type *type = with_layout(ev->kernel, x->type, resolve_layout(ev, named, shape_of(x)));
  bool is_trivial = call->variant == CONVERTS && bool_argument(ev, call, 2);
  const Layout *from = x->type->layout, *to = type->layout;
  if (is_trivial && from && to && conversion_level(from, to) != LEVEL_REGISTER)
    REJECT(ev, "layout conversion from %s to %s is not trivial.\nThe linear layouts are:\n%s\n%s",
           object_repr(ev, layout_attribute(ev, x)), object_repr(ev, named),
           layout_text(ev->ctx, from), layout_text(ev->ctx, to));
  Attributes attributes = {.flags = is_trivial ? FLAG_TRIVIAL : 0};
  Value *converted = build_value(ev->b, OP_CONVERT, type, &attributes, OPERANDS(x->value));
  return with_named_layout(ev, tensor_object(ev, converted, x), named);
}

// New elements hold anything.
static Object *resize(Evaluator *ev, const Call *call) {
  Value *x = laid_out_argument(ev, call, 0);
  Shape shape = shape_argument(ev, call, 1);
  Dims dims = dims_of(&shape);
  if (memcmp(dims.bits, x->type->layout->dims.bits, sizeof dims.bits) != 0 ||
      dims.rank != x->type->shape.rank)
    reject_argument(ev, call, 1, "a shape that rounds up to the same powers of two");
  const Type *type = with_shape(ev->kernel, x->type, &shape, x->type->layout);
  return tensor_object(ev, build_unary(ev->b, OP_RESIZE, type, x), call->args[0]);
}

static Object *likely(Evaluator *ev, const Call *call) {
  Object *holds = cast_to(ev, call->args[0], SCALAR_I1);
  if (rank_of(holds)) reject_argument(ev, call, 0, "a scalar condition");
  return hint_tensor(ev, holds, HINT_LIKELY, &(int){1});
}

static Object *distributed_type(Evaluator *ev, const Call *call) {
  Object *element = type_argument(ev, call, 0), *named = distributed_layout_argument(ev, call, 2);
  Shape shape = shape_argument(ev, call, 1);
  if (!element->type) reject_argument(ev, call, 0, "a dtype");
  return with_named_layout(
      ev, type_object(ev, tile_type(ev, element->type, &shape, named), element), named);
}

static Object *num_ctas(Evaluator *ev, const Call *call) {
  (void)call;
  return integer_object(ev, ev->kernel->record.cluster_blocks);
}

static const Builtin builtins[] = {
    {"arange(start, end, layout=None)", arange, 0},
    {"full(shape, value, dtype, layout=None)", full, 0},
    {"convert_layout(value, layout, assert_trivial=False)", convert_layout, CONVERTS},
    {"set_auto_layout(value, layout)", convert_layout, SETS_AUTO},
    {"distributed_type(element_ty, shape, layout)", distributed_type, 0},
    {"likely(condition)", likely, 0},
    {"_undefined(shape, dtype, layout)", undefined, 0},
    {"_resize(value, shape)", resize, 0},
    {"num_ctas()", num_ctas, 0},
};

const BuiltinTable gluon_tensor_table = {GLUON, BUILTINS(builtins), NULL};
