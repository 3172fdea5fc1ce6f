// shape.c: operations that rearrange a tensor without moving an element to another thread.
#include "base/bits.h"
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

static Object *rearrange(Evaluator *ev, Op op, const Attributes *attributes, Object *x,
                         const Shape *shape, const Layout *layout) {
  const Type *type = with_shape(ev->kernel, x->type, shape, layout);
  return tensor_object(ev, build_value(ev->b, op, type, attributes, OPERANDS(x->value)), x);
}

// Merges each dimension into the next wherever that one has no padding. Two shapes put their
// elements at the same indices exactly if they merge to the same.
static Shape merge_dense_dimensions(const Shape *shape) {
  Shape merged = {.rank = 1, .extent = {1}};
  for (int d = shape->rank - 1; d >= 0; d--) {
    int *last = &merged.extent[merged.rank - 1];
    if (shape->extent[d] == 1 || is_power_of_two((uint64_t)*last)) *last *= shape->extent[d];
    else merged.extent[merged.rank++] = shape->extent[d];
  }
  return merged;
}

static bool keeps_indices(const Shape *from, const Shape *to) {
  Shape before = merge_dense_dimensions(from), after = merge_dense_dimensions(to);
  return shape_equal(&before, &after);
}

Object *reshape_tensor(Evaluator *ev, Object *x, const Shape *shape) {
  if (shape_equal(shape_of(x), shape)) return x;
  if (shape_elements(shape_of(x)) != shape_elements(shape))
    REJECT(ev, "cannot reshape %s to %s: the total number of elements differs",
           shape_text(ev->ctx, shape_of(x)), shape_text(ev->ctx, shape));
  if (!keeps_indices(shape_of(x), shape)) {
    if (!ev->kernel->is_gluon) return reshape_by_gather(ev, x, shape);
    REJECT(ev,
           "cannot reshape %s to %s without moving elements\nhint: where dimensions split or "
           "merge, all but the first must be powers of two",
           shape_text(ev->ctx, shape_of(x)), shape_text(ev->ctx, shape));
  }
  if (!rank_of(x)) return rearrange(ev, OP_BROADCAST, NULL, x, shape, NULL);
  if (!x->type->layout) return rearrange(ev, OP_RESHAPE, NULL, x, shape, NULL);
  Dims dims = dims_of(shape);
  Layout layout = layout_reshape(x->type->layout, &dims);
  return rearrange(ev, OP_RESHAPE, NULL, x, shape, &layout);
}

static void check_room_for_axis(Evaluator *ev, const Object *x) {
  if (rank_of(x) == MAX_RANK) REJECT(ev, "a tensor has at most %d dimensions", MAX_RANK);
}

// The layout of which that of `x` is the slice along `axis`, or NULL.
static Object *parent_layout_name(const Object *x, int axis) {
  if (!x->layout || x->layout->kind != OBJECT_RECORD) return NULL;
  Object *dim = field_of(x->layout, "dim");
  return dim && dim->integer == axis ? field_of(x->layout, "parent") : NULL;
}

Object *named_if_it_fits(Evaluator *ev, Object *x, Object *name) {
  if (!name || !rank_of(x)) return x;
  bool fits = intern_layout(ev->kernel, resolve_layout(ev, name, shape_of(x))) == x->type->layout;
  return fits ? with_named_layout(ev, x, name) : x;
}

Object *sliced_layout_name(Evaluator *ev, const Object *x, int axis) {
  if (!x->layout || rank_of(x) < 2) return NULL;
  if (!x->type->layout) return x->layout;
  return call_named(ev, "experimental.gluon.language.SliceLayout",
                    OBJECTS(integer_object(ev, axis), x->layout));
}

Object *insert_axis(Evaluator *ev, Object *x, int axis) {
  check_room_for_axis(ev, x);
  Shape shape = {.rank = rank_of(x) + 1};
  for (int d = 0; d < shape.rank; d++)
    shape.extent[d] = d == axis ? 1 : shape_of(x)->extent[d - (d > axis)];
  return named_if_it_fits(ev, reshape_tensor(ev, x, &shape), parent_layout_name(x, axis));
}

Shape shape_without(const Shape *shape, int axis) {
  Shape rest = {.rank = shape->rank - 1};
  for (int d = 0; d < rest.rank; d++) rest.extent[d] = shape->extent[d + (d >= axis)];
  return rest;
}

const Type *type_without(Evaluator *ev, const Type *type, int axis) {
  Shape shape = shape_without(&type->shape, axis);
  if (!type->layout) return with_shape(ev->kernel, type, &shape, NULL);
  Dims dims = dims_of(&shape);
  Layout layout = layout_squeeze(type->layout, dim_mask(&type->layout->dims, axis), &dims);
  return with_shape(ev->kernel, type, &shape, &layout);
}

Object *permute_tensor(Evaluator *ev, Object *x, const int *order) {
  Shape shape = {.rank = rank_of(x)};
  if (shape.rank < 2) return x;
  for (int d = 0; d < shape.rank; d++) shape.extent[d] = shape_of(x)->extent[order[d]];
  Attributes attributes = {.list = duplicate(ev->ctx, order, (size_t)shape.rank * sizeof *order)};
  if (!x->type->layout) return rearrange(ev, OP_PERMUTE, &attributes, x, &shape, NULL);
  Layout layout = layout_permute(x->type->layout, order);
  return rearrange(ev, OP_PERMUTE, &attributes, x, &shape, &layout);
}

// With a last dimension of 2, which each thread holds in neighbouring registers.
static const Type *paired_type(Evaluator *ev, const Type *type) {
  Shape shape = type->shape;
  shape.extent[shape.rank++] = 2;
  check_shape(ev, &shape);
  if (!type->layout) return with_shape(ev->kernel, type, &shape, NULL);
  Dims dims = dims_of(&shape);
  Layout layout = layout_spread(type->layout, 1, &dims, true);
  return with_shape(ev->kernel, type, &shape, &layout);
}

Object *join_tensors(Evaluator *ev, Object *a, Object *b) {
  if (element_type(ev->kernel, a->type) != element_type(ev->kernel, b->type))
    REJECT(ev, "cannot join %s and %s", dtype_text(ev, a), dtype_text(ev, b));
  if (!rank_of(a) && !rank_of(b))
    return reshape_tensor(ev, join_tensors(ev, insert_axis(ev, a, 0), b), &(Shape){1, {2}});
  Object *pair[] = {a, b};
  broadcast_together(ev, 2, pair);
  check_room_for_axis(ev, pair[0]);
  Value *joined = build_value(ev->b, OP_JOIN, paired_type(ev, pair[0]->type), NULL,
                              OPERANDS(pair[0]->value, pair[1]->value));
  return tensor_object(ev, joined, pair[0]);
}

bool splits_in_registers(Evaluator *ev, const Object *x) {
  if (!x->type->layout || rank_of(x) == 1) return true;
  const Type *paired = paired_type(ev, type_without(ev, x->type, rank_of(x) - 1));
  return conversion_level(x->type->layout, paired->layout) == LEVEL_REGISTER;
}

Object *split_tensor(Evaluator *ev, Object *x) {
  bool gives_scalars = rank_of(x) == 1;
  if (gives_scalars) x = insert_axis(ev, x, 0);
  int last = rank_of(x) - 1;
  const Type *half = type_without(ev, x->type, last);
  Value *pairs = x->value;
  if (half->layout) pairs = build_convert(ev->b, pairs, paired_type(ev, half)->layout);
  Node *node = build_node(ev->b, OP_SPLIT, OPERANDS(pairs));
  Object *halves[2], *name = sliced_layout_name(ev, x, last);
  for (int i = 0; i < 2; i++)
    halves[i] =
        named_if_it_fits(ev, tensor_object(ev, add_result(ev->kernel, node, half), x), name);
  for (int i = 0; gives_scalars && i < 2; i++)
    halves[i] = reshape_tensor(ev, halves[i], &(Shape){0});
  return tuple_object(ev, 2, halves);
}

Object *coordinate_tensor(Evaluator *ev, const Object *like, int axis) {
  return tensor_object(ev, build_coordinate(ev->b, like->type, axis), like);
}

Object *flat_positions(Evaluator *ev, const Object *like, const Shape *shape) {
  Object *position = broadcast_like(ev, integer_tensor(ev, 0, SCALAR_I32), like);
  for (int d = 0; d < shape->rank; d++) {
    position = tensor_binary(ev, OPERATOR_MUL, position, integer_object(ev, shape->extent[d]));
    position = tensor_binary(ev, OPERATOR_ADD, position, coordinate_tensor(ev, like, d));
  }
  return position;
}

// Builtins.

static Object *reshape(Evaluator *ev, const Call *call) {
  Shape shape = shape_argument(ev, call, 1);
  Object *x = tensor_argument(ev, call, 0);
  return blocked_like(ev, reshape_tensor(ev, x, &shape), x, NULL);
}

static Object *item(Evaluator *ev, const Call *call) {
  return reshape_tensor(ev, tensor_argument(ev, call, 0), &(Shape){0});
}

static Object *expand_dims(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0);
  int axes[MAX_RANK], count = ints_argument(ev, call, 1, axes, MAX_RANK);
  int rank = rank_of(x) + count;
  uint64_t chosen = 0;
  bool repeats = false;
  Text listed = {.ctx = ev->ctx};
  for (int i = 0; i < count; i++) {
    int axis = wrap_axis(ev, axes[i], rank);
    repeats |= chosen >> axis & 1;
    chosen |= UINT64_C(1) << axis;
    text_printf(&listed, "%s%d", i ? ", " : "", axis);
  }
  if (repeats)
    REJECT(ev, "expand_dims received duplicate axes, normalized axes = [%s]", text_string(&listed));
  for (; chosen; chosen &= chosen - 1) x = insert_axis(ev, x, trailing_zeros(chosen));
  return x;
}

// As `trans`, it swaps the last two dimensions if none are given.
static Object *permute(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0);
  int rank = rank_of(x), order[MAX_RANK], count = ints_argument(ev, call, 1, order, MAX_RANK);
  if (!count && call->variant) {
    if (rank < 2) REJECT(ev, "tl.trans invoked with a 0- or 1-dimensional tensor");
    for (; count < rank; count++) order[count] = count < rank - 2 ? count : 2 * rank - 3 - count;
  }
  uint64_t seen = 0;
  for (int d = 0; d < count; d++) {
    order[d] = wrap_axis(ev, order[d], rank);
    seen |= UINT64_C(1) << order[d];
  }
  if (count != rank || seen != low_bits(rank))
    reject_argument(ev, call, 1, format_string(ev->ctx, "a permutation of %d dimensions", rank));
  return blocked_like(ev, permute_tensor(ev, x, order), x, order);
}

static Object *join(Evaluator *ev, const Call *call) {
  Object *a = tensor_argument(ev, call, 0);
  return blocked_like(ev, join_tensors(ev, a, tensor_argument(ev, call, 1)), a, NULL);
}

static Object *split(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0);
  if (!rank_of(x) || shape_of(x)->extent[rank_of(x) - 1] != 2)
    REJECT(ev, "split needs a last dimension of 2, not the shape %s",
           shape_text(ev->ctx, shape_of(x)));
  if (!splits_in_registers(ev, x))
    REJECT(ev, "split needs a layout in which one thread holds both elements of a pair, not %s",
           layout_text(ev->ctx, x->type->layout));
  return split_tensor(ev, x);
}

static Object *coordinates(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0);
  return coordinate_tensor(ev, x, wrap_axis(ev, int_argument(ev, call, 1), rank_of(x)));
}

static const Builtin builtins[] = {
    {"reshape(input, *shape, can_reorder=False)", reshape, 0},
    {"view(input, *shape)", reshape, 0},
    {"item(input)", item, 0},
    {"expand_dims(input, axis)", expand_dims, 0},
    {"permute(input, *dims)", permute, false},
    {"trans(input, *dims)", permute, true},
    {"join(a, b)", join, 0},
    {"split(a)", split, 0},
    {"_coordinate(like, axis)", coordinates, 0},
};

const BuiltinTable shape_table = {"language.tensors", BUILTINS(builtins), NULL};
