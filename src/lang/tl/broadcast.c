// broadcast.c: gives tensors a common shape, and with it a common layout.
#include "base/bits.h"
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

void check_shape(Evaluator *ev, const Shape *shape) {
  int bits = 0;
  for (int d = 0; d < shape->rank; d++) {
    if (shape->extent[d] < 1)
      REJECT(ev, "the shape %s has an extent below 1", shape_text(ev->ctx, shape));
    bits += log2_ceil((uint64_t)shape->extent[d]);
  }
  if (bits > MAX_INDEX_BITS)
    REJECT(ev, "the shape %s exceeds the maximum tensor size of %d elements%s",
           shape_text(ev->ctx, shape), MAX_TENSOR_ELEMENTS,
           shape_is_padded(shape) ? ", with each extent rounded up to a power of two" : "");
}

Shape shape_argument(Evaluator *ev, const Call *call, int index) {
  Shape shape = {0};
  shape.rank = ints_argument(ev, call, index, shape.extent, MAX_RANK);
  check_shape(ev, &shape);
  return shape;
}

int wrap_axis(Evaluator *ev, int axis, int rank) {
  if (axis < -rank || axis >= rank)
    REJECT(ev, "invalid axis %d for a tensor of rank %d", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Object *optional_tensor(Evaluator *ev, const Call *call, int index) {
  return is_none(call->args[index]) ? NULL : tensor_argument(ev, call, index);
}

// The index bits of `wide` that a tile of the shape `narrow`, of the same rank, lacks.
static uint32_t stretched_bits(const Shape *narrow, const Shape *wide) {
  Dims dims = dims_of(wide);
  uint32_t mask = 0;
  for (int d = 0; d < wide->rank; d++)
    if (narrow->extent[d] != wide->extent[d]) mask |= dim_mask(&dims, d);
  return mask;
}

// A conversion that moves data between threads costs time, so the author must ask for it.
static Value *adopt_layout(Evaluator *ev, const Object *x, const Layout *layout) {
  if (x->type->layout && conversion_level(x->type->layout, layout) != LEVEL_REGISTER)
    REJECT(ev, "the operands' layouts differ: %s and %s\nhint: use convert_layout on one of them",
           layout_text(ev->ctx, x->type->layout), layout_text(ev->ctx, layout));
  return build_convert(ev->b, x->value, layout);
}

static Object *raise_rank(Evaluator *ev, Object *x, int rank) {
  while (rank_of(x) && rank_of(x) < rank) x = insert_axis(ev, x, 0);
  return x;
}

static void check_stretches(Evaluator *ev, const Object *x, const Shape *shape) {
  bool fits = rank_of(x) <= shape->rank;
  for (int d = 0; fits && d < rank_of(x); d++) {
    int extent = shape_of(x)->extent[d];
    fits = extent == 1 || extent == shape->extent[d + shape->rank - rank_of(x)];
  }
  if (!fits)
    REJECT(ev, "cannot broadcast the shape %s to %s", shape_text(ev->ctx, shape_of(x)),
           shape_text(ev->ctx, shape));
}

Object *broadcast_like(Evaluator *ev, Object *x, const Object *like) {
  const Shape *shape = shape_of(like);
  const Layout *layout = like->type->layout;
  if (shape_equal(shape_of(x), shape) && x->type->layout == layout) return x;
  check_stretches(ev, x, shape);
  x = raise_rank(ev, x, shape->rank);
  Value *value = x->value;
  if (layout && rank_of(x)) {
    Dims dims = dims_of(shape_of(x));
    Layout source = layout_squeeze(layout, stretched_bits(shape_of(x), shape), &dims);
    value = adopt_layout(ev, x, &source);
  }
  value = build_unary(ev->b, OP_BROADCAST, with_shape(ev->kernel, x->type, shape, layout), value);
  Object *stretched = tensor_object(ev, value, x);
  return like->layout ? with_named_layout(ev, stretched, like->layout) : stretched;
}

// A block type with the layout that `x` would have at this shape.
static Object *stretched_type(Evaluator *ev, Object *x, const Shape *shape) {
  x = raise_rank(ev, x, shape->rank);
  if (shape_equal(shape_of(x), shape)) return x;
  const Layout *layout = NULL;
  Layout spread;
  if (x->layout) {
    layout = resolve_layout(ev, x->layout, shape);
  } else if (x->type->layout) {
    Dims dims = dims_of(shape);
    spread = layout_spread(x->type->layout, stretched_bits(shape_of(x), shape), &dims, false);
    layout = &spread;
  }
  Object *type = type_object(ev, with_shape(ev->kernel, x->type, shape, layout), NULL);
  return x->layout ? with_named_layout(ev, type, x->layout) : type;
}

Object *broadcast_to_shape(Evaluator *ev, Object *x, const Shape *shape) {
  check_stretches(ev, x, shape);
  return broadcast_like(ev, x, stretched_type(ev, x, shape));
}

static Shape common_shape(Evaluator *ev, const Shape *a, const Shape *b) {
  Shape common = a->rank >= b->rank ? *a : *b;
  const Shape *shorter = a->rank >= b->rank ? b : a;
  for (int d = 0; d < shorter->rank; d++) {
    int *extent = &common.extent[d + common.rank - shorter->rank];
    if (*extent == 1) *extent = shorter->extent[d];
    else if (shorter->extent[d] != 1 && shorter->extent[d] != *extent)
      REJECT(ev, "the shapes %s and %s have incompatible dimensions: %d and %d",
             shape_text(ev->ctx, a), shape_text(ev->ctx, b), *extent, shorter->extent[d]);
  }
  return common;
}

// How much a tensor's layout says about that of the result.
static int layout_authority(const Object *x, const Shape *shape) {
  return 8 * (x->type->layout != NULL) + 4 * shape_equal(shape_of(x), shape) +
         2 * (x->layout != NULL) + (rank_of(x) > 0);
}

void broadcast_together(Evaluator *ev, int count, Object **tensors) {
  Shape shape = {0};
  for (int i = 0; i < count; i++)
    if (tensors[i]) shape = common_shape(ev, &shape, shape_of(tensors[i]));
  if (!shape.rank) return;
  check_shape(ev, &shape);
  Object *leader = NULL;
  for (int i = 0; i < count; i++) {
    if (!tensors[i]) continue;
    tensors[i] = raise_rank(ev, tensors[i], shape.rank);
    if (!leader || layout_authority(tensors[i], &shape) > layout_authority(leader, &shape))
      leader = tensors[i];
  }
  const Object *like = stretched_type(ev, leader, &shape);
  for (int i = 0; i < count; i++)
    if (tensors[i]) tensors[i] = broadcast_like(ev, tensors[i], like);
}

static Object *broadcast(Evaluator *ev, const Call *call) {
  Object *pair[] = {tensor_argument(ev, call, 0), tensor_argument(ev, call, 1)};
  broadcast_together(ev, 2, pair);
  return tuple_object(ev, 2, pair);
}

static Object *broadcast_to(Evaluator *ev, const Call *call) {
  Shape shape = shape_argument(ev, call, 1);
  return broadcast_to_shape(ev, tensor_argument(ev, call, 0), &shape);
}

static const Builtin builtins[] = {
    {"broadcast(input, other)", broadcast, 0},
    {"broadcast_to(input, *shape)", broadcast_to, 0},
};

const BuiltinTable broadcast_table = {"language.tensors", BUILTINS(builtins), NULL};
