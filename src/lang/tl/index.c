// index.c: subscripts, assignment to them, gathers and concatenation.
//
// A slice that fixes some bits of a coordinate and keeps the others is a chain of splits, which is
// free where those bits number registers. Any other is a gather.
#include "base/bits.h"
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

static int extent_of(const Object *x, int axis) { return shape_of(x)->extent[axis]; }

static int padded_extent(int extent) { return 1 << log2_ceil((uint64_t)extent); }

static Shape with_extent(const Shape *shape, int axis, int extent) {
  Shape changed = *shape;
  changed.extent[axis] = extent;
  return changed;
}

// The shape of `x` with the given extents in place of `axis`.
static Shape divide_axis(Evaluator *ev, const Object *x, int axis, int count, const int *parts) {
  Shape shape = {0};
  if (rank_of(x) + count - 1 > MAX_RANK) REJECT(ev, "the tensor has too many dimensions to index");
  for (int d = 0; d < rank_of(x); d++)
    for (int i = 0; i < (d == axis ? count : 1); i++)
      shape.extent[shape.rank++] = d == axis ? parts[i] : extent_of(x, d);
  return shape;
}

// The extent changes, but not the power of two above it.
static Object *repad(Evaluator *ev, Object *x, int axis, int extent) {
  Shape shape = with_extent(shape_of(x), axis, extent);
  const Type *type = with_shape(ev->kernel, x->type, &shape, x->type->layout);
  return tensor_object(ev, build_unary(ev->b, OP_RESIZE, type, x->value), x);
}

static Object *move_axis(Evaluator *ev, Object *x, int from, int to) {
  int order[MAX_RANK];
  for (int d = 0, next = 0; d < rank_of(x); d++) {
    if (d != to && next == from) next++;
    order[d] = d == to ? from : next++;
  }
  return permute_tensor(ev, x, order);
}

// The half of `x` whose coordinate has `value` in this bit. The extent is a power of two.
static Object *fix_bit(Evaluator *ev, Object *x, int axis, int bit, int value) {
  int extent = extent_of(x, axis);
  Shape half = with_extent(shape_of(x), axis, extent / 2);
  Shape around = divide_axis(ev, x, axis, 3, (int[]){extent >> (bit + 1), 2, 1 << bit});
  Object *pairs = move_axis(ev, reshape_tensor(ev, x, &around), axis + 1, around.rank - 1);
  return reshape_tensor(ev, split_tensor(ev, pairs)->items[value], &half);
}

// Could every thread hold all values of these coordinate bits without repeating another's work?
static bool fits_in_registers(Evaluator *ev, const Object *x, int axis, uint32_t bits) {
  Dims dims = dims_of(shape_of(x));
  if (!x->type->layout) {
    int threads = warps_at(ev->kernel, ev->b->region) * ev->kernel->chip->warp_size;
    int removed = __builtin_popcount(bits);
    return removed <= 1 || index_bits(&dims) - removed >= log2_floor((uint64_t)threads);
  }
  for (int level = LEVEL_LANE; level < LEVEL_COUNT; level++)
    for (int i = 0; i < x->type->layout->level[level].count; i++)
      if (x->type->layout->level[level].basis[i] & bits << dim_shift(&dims, axis)) return false;
  return true;
}

// A block type like `x` but for one extent. Its layout loses the highest bits of that coordinate,
// or gains new ones as registers.
static Object *resized_type(Evaluator *ev, const Object *x, int axis, int extent) {
  Shape shape = with_extent(shape_of(x), axis, extent);
  check_shape(ev, &shape);
  if (!x->type->layout) return type_object(ev, with_shape(ev->kernel, x->type, &shape, NULL), x);
  Dims dims = dims_of(&shape);
  int old_bits = x->type->layout->dims.bits[axis], new_bits = dims.bits[axis];
  uint32_t mask = (uint32_t)(low_bits(old_bits) ^ low_bits(new_bits)) << dim_shift(&dims, axis);
  Layout layout = new_bits < old_bits ? layout_squeeze(x->type->layout, mask, &dims)
                                      : layout_spread(x->type->layout, mask, &dims, false);
  return type_object(ev, with_shape(ev->kernel, x->type, &shape, &layout), x);
}

Object *gather_tensor(Evaluator *ev, Object *source, Object *indices, int axis) {
  indices = cast_to(ev, indices, SCALAR_I32);
  const Type *type = with_shape(ev->kernel, source->type, shape_of(indices), indices->type->layout);
  Value *value = build_value(ev->b, OP_GATHER, type, &(Attributes){.axis = axis},
                             OPERANDS(source->value, indices->value));
  return with_const(ev, tensor_object(ev, value, indices), source->is_const);
}

static Object *offset_by(Evaluator *ev, Object *x, int offset) {
  return tensor_binary(ev, OPERATOR_ADD, x, integer_object(ev, offset));
}

// The coordinate bits that number a slice's elements, or -1 unless all other bits are fixed.
static int slice_bits(int start, int step, int count) {
  if (step < 0 || !is_power_of_two((uint64_t)step)) return -1;
  int varying = (padded_extent(count) - 1) * step;
  return varying & start ? -1 : varying;
}

static Object *slice_axis(Evaluator *ev, Object *x, int axis, int start, int step, int count) {
  int whole = padded_extent(extent_of(x, axis));
  if (count == 1) step = 1;
  int kept = slice_bits(start, step, count);
  uint32_t fixed = (uint32_t)((whole - 1) & ~kept);
  if (kept < 0 || !fits_in_registers(ev, x, axis, fixed)) {
    Object *position = coordinate_tensor(ev, resized_type(ev, x, axis, count), axis);
    position = tensor_binary(ev, OPERATOR_MUL, position, integer_object(ev, step));
    return gather_tensor(ev, x, offset_by(ev, position, start), axis);
  }
  Object *name = x->layout;
  x = repad(ev, x, axis, whole);
  for (int bit = log2_floor((uint64_t)whole) - 1; bit >= 0; bit--)
    if (fixed >> bit & 1) x = fix_bit(ev, x, axis, bit, start >> bit & 1);
  return named_if_it_fits(ev, repad(ev, x, axis, count), name);
}

Object *resize_tensor(Evaluator *ev, Object *x, int axis, int extent) {
  int old = padded_extent(extent_of(x, axis)), copies = padded_extent(extent) / old;
  if (!copies) return slice_axis(ev, x, axis, 0, 1, extent);
  if (copies == 1) return repad(ev, x, axis, extent);
  Shape repeated = divide_axis(ev, x, axis, 2, (int[]){copies, old});
  Shape merged = with_extent(shape_of(x), axis, copies * old);
  check_shape(ev, &merged);
  x = broadcast_to_shape(ev, insert_axis(ev, repad(ev, x, axis, old), axis), &repeated);
  return repad(ev, reshape_tensor(ev, x, &merged), axis, extent);
}

static Object *with_padding_in_line(Evaluator *ev, Object *x) {
  for (int d = 0; d < rank_of(x); d++) x = repad(ev, x, d, padded_extent(extent_of(x, d)));
  return reshape_tensor(ev, x, &(Shape){1, {(int)shape_elements(shape_of(x))}});
}

Object *reshape_by_gather(Evaluator *ev, Object *x, const Shape *shape) {
  check_shape(ev, shape);
  Shape whole = *shape;
  for (int d = 0; d < whole.rank; d++) whole.extent[d] = padded_extent(whole.extent[d]);
  Object *index = broadcast_to_shape(ev, integer_tensor(ev, 0, SCALAR_I32), &whole);
  Object *position = flat_positions(ev, index, shape);
  Dims dims = dims_of(shape_of(x));
  for (int d = rank_of(x) - 1; d >= 0; d--) {
    Object *extent = integer_object(ev, extent_of(x, d));
    Object *at = tensor_binary(ev, OPERATOR_MOD, position, extent);
    at = tensor_binary(ev, OPERATOR_MUL, at, integer_object(ev, 1 << dim_shift(&dims, d)));
    index = tensor_binary(ev, OPERATOR_ADD, index, at);
    position = tensor_binary(ev, OPERATOR_FLOOR_DIV, position, extent);
  }
  x = gather_tensor(ev, with_padding_in_line(ev, x), with_padding_in_line(ev, index), 0);
  x = reshape_tensor(ev, x, &whole);
  for (int d = 0; d < shape->rank; d++) x = repad(ev, x, d, shape->extent[d]);
  return x;
}

// A negative index counts from the end. One out of range must still not lead outside the tile.
static Object *from_start(Evaluator *ev, Object *index, int extent) {
  index = cast_to(ev, index, SCALAR_I32);
  Object *from_end = tensor_binary(ev, OPERATOR_LT, index, integer_object(ev, 0));
  index = cast_to(ev, select_tensor(ev, from_end, offset_by(ev, index, extent), index), SCALAR_U32);
  Object *last = integer_tensor(ev, extent - 1, SCALAR_U32);
  assert_tensor(ev, tensor_binary(ev, OPERATOR_LE, index, last), "the index is out of range");
  return cast_to(ev, elementwise(ev, OP_MIN, NULL, OBJECTS(index, last)), SCALAR_I32);
}

static Object *pick(Evaluator *ev, Object *x, int axis, Object *index) {
  int extent = extent_of(x, axis);
  Shape rest = shape_without(shape_of(x), axis);
  Object *line;
  if (is_whole_number(index)) {
    if (index->integer < -extent || index->integer >= extent)
      REJECT(ev, "the index %s is out of range for an extent of %d", object_str(ev, index), extent);
    line = slice_axis(ev, x, axis, ((int)index->integer + extent) % extent, 1, 1);
  } else {
    index = from_start(ev, index, extent);
    line = gather_tensor(ev, x, broadcast_like(ev, index, resized_type(ev, x, axis, 1)), axis);
  }
  return named_if_it_fits(ev, reshape_tensor(ev, line, &rest), sliced_layout_name(ev, x, axis));
}

static bool takes_all(const Object *part) {
  return part->kind == OBJECT_SLICE && is_none(part->items[0]) && is_none(part->items[1]) &&
         is_none(part->items[2]);
}

Object *tensor_item(Evaluator *ev, Object *x, Object *index) {
  if (index->kind != OBJECT_TUPLE) index = tuple_object(ev, 1, &index);
  for (int i = 0, axis = 0; i < index->count; i++) {
    Object *part = index->items[i];
    if (is_none(part)) {
      x = insert_axis(ev, x, axis++);
    } else if (takes_all(part)) {
      axis += axis < rank_of(x);
    } else if (axis == rank_of(x)) {
      REJECT(ev, "unsupported tensor index %s: the tensor has no dimension left%s",
             object_repr(ev, part),
             is_pointer(x) ? "\nhint: memory is reached with tl.load and tl.store" : "");
    } else if (part->kind == OBJECT_SLICE) {
      int start, step, count = slice_indices(ev, part, extent_of(x, axis), &start, &step);
      if (!count) REJECT(ev, "the slice %s is empty", object_repr(ev, part));
      x = slice_axis(ev, x, axis++, start, step, count);
    } else if (is_whole_number(part) || (is_tensor(part) && is_integer(part) && !rank_of(part))) {
      x = pick(ev, x, axis, part);
    } else {
      REJECT(ev, "unsupported tensor index %s\nhint: tl.gather takes a tensor of indices",
             object_repr(ev, part));
    }
  }
  return x;
}

// Spreads `part` along the axis to `extent`, so that its element i lies at start + i * step.
static Object *spread_axis(Evaluator *ev, Object *part, int axis, int extent, int start, int step) {
  int count = extent_of(part, axis);
  if (slice_bits(start, step, count) >= 0) {
    Shape repeated = divide_axis(ev, part, axis, 2, (int[]){count, step});
    Shape merged = with_extent(shape_of(part), axis, count * step);
    part = broadcast_to_shape(ev, insert_axis(ev, part, axis + 1), &repeated);
    return resize_tensor(ev, reshape_tensor(ev, part, &merged), axis, extent);
  }
  Object *position = coordinate_tensor(ev, resized_type(ev, part, axis, extent), axis);
  position = tensor_binary(ev, OPERATOR_FLOOR_DIV, offset_by(ev, position, -start),
                           integer_object(ev, step));
  position =
      tensor_binary(ev, OPERATOR_AND, position, integer_object(ev, padded_extent(count) - 1));
  return gather_tensor(ev, repad(ev, part, axis, padded_extent(count)), position, axis);
}

static Object *both(Evaluator *ev, Object *a, Object *b) {
  return a ? tensor_binary(ev, OPERATOR_AND, a, b) : b;
}

static Object *lies_in_slice(Evaluator *ev, Object *position, int start, int step, int count) {
  int varying = slice_bits(start, step, count);
  if (varying >= 0 && count == padded_extent(count)) { // a test of bits folds for each register
    Object *fixed = tensor_binary(ev, OPERATOR_AND, position, integer_object(ev, ~varying));
    return tensor_binary(ev, OPERATOR_EQ, fixed, integer_object(ev, start));
  }
  int stride = step < 0 ? -step : step, lowest = min_int(start, start + (count - 1) * step);
  Object *zero = integer_object(ev, 0), *distance = offset_by(ev, position, -lowest);
  Object *inside = tensor_binary(ev, OPERATOR_GE, distance, zero);
  Object *span = integer_object(ev, (count - 1) * stride);
  inside = both(ev, inside, tensor_binary(ev, OPERATOR_LE, distance, span));
  if (stride == 1) return inside;
  Object *rest = tensor_binary(ev, OPERATOR_MOD, position, integer_object(ev, stride));
  return both(ev, inside,
              tensor_binary(ev, OPERATOR_EQ, rest, integer_object(ev, lowest % stride)));
}

// `value` in the type of `x`, with as many dimensions as the part of `x` that it replaces.
static Object *replacement_for(Evaluator *ev, Object *x, Object *index, Object *value) {
  const Object *part = tensor_item(ev, x, index);
  value = cast_tensor(ev, value, element_type_object(ev, x));
  bool fits = rank_of(value) <= rank_of(part);
  for (int d = 1; fits && d <= rank_of(value); d++) {
    int extent = extent_of(value, rank_of(value) - d);
    fits = extent == 1 || extent == extent_of(part, rank_of(part) - d);
  }
  if (!fits)
    REJECT(ev, "cannot assign a tile of shape %s to a slice of shape %s",
           shape_text(ev->ctx, shape_of(value)), shape_text(ev->ctx, shape_of(part)));
  while (rank_of(value) && rank_of(value) < rank_of(part)) value = insert_axis(ev, value, 0);
  return value;
}

Object *tensor_with_item(Evaluator *ev, Object *x, Object *index, Object *value) {
  if (index->kind != OBJECT_TUPLE) index = tuple_object(ev, 1, &index);
  value = replacement_for(ev, x, index, value);
  Object *inside = NULL;
  for (int axis = 0; axis < index->count; axis++) {
    Object *part = index->items[axis];
    if (is_none(part) || axis == rank_of(x))
      REJECT(ev, "a slice that is assigned to cannot have more dimensions than its tile");
    if (takes_all(part)) continue;
    Object *position = coordinate_tensor(ev, x, axis);
    int extent = extent_of(x, axis), start, step;
    if (part->kind == OBJECT_SLICE) {
      int count = slice_indices(ev, part, extent, &start, &step);
      inside = both(ev, inside, lies_in_slice(ev, position, start, step, count));
      if (rank_of(value) && extent_of(value, axis) > 1)
        value = spread_axis(ev, value, axis, extent, start, step);
    } else {
      inside =
          both(ev, inside, tensor_binary(ev, OPERATOR_EQ, position, from_start(ev, part, extent)));
      if (rank_of(value)) value = insert_axis(ev, value, axis);
    }
  }
  value = broadcast_to_shape(ev, value, shape_of(x));
  if (x->type->layout)
    value = tensor_object(ev, build_convert(ev->b, value->value, x->type->layout), x);
  return inside ? select_tensor(ev, inside, value, x) : value;
}

// Builtins.

// Reads `axis`, and checks that the first two arguments have the same extents apart from it.
static int aligned_axis(Evaluator *ev, const Call *call, int index, const Object *a,
                        const Object *b) {
  int axis = wrap_axis(ev, int_argument(ev, call, index), rank_of(a));
  Shape expected = with_extent(shape_of(a), axis, extent_of(b, axis));
  if (!shape_equal(&expected, shape_of(b)))
    REJECT(ev, "%s needs shapes that differ only in dimension %d, not %s and %s", call->name, axis,
           shape_text(ev->ctx, shape_of(a)), shape_text(ev->ctx, shape_of(b)));
  return axis;
}

static Object *gather(Evaluator *ev, const Call *call) {
  Object *source = tensor_argument(ev, call, 0), *indices = tensor_argument(ev, call, 1);
  if (!is_integer(indices)) reject_argument(ev, call, 1, "a tensor of integers");
  return gather_tensor(ev, source, indices, aligned_axis(ev, call, 2, source, indices));
}

// The first extent is a power of two, and the second is no larger.
static Object *stack_halves(Evaluator *ev, Object *a, Object *b, int axis) {
  int half = extent_of(a, axis), total = half + extent_of(b, axis);
  Shape shape = with_extent(shape_of(a), axis, 2 * half);
  Object *pairs = join_tensors(ev, a, resize_tensor(ev, b, axis, half));
  return repad(ev, reshape_tensor(ev, move_axis(ev, pairs, rank_of(a), axis), &shape), axis, total);
}

static Object *concatenate(Evaluator *ev, const Call *call) {
  Object *a = tensor_argument(ev, call, 0), *b = tensor_argument(ev, call, 1);
  int axis = aligned_axis(ev, call, 3, a, b), first = extent_of(a, axis);
  if (element_type(ev->kernel, a->type) != element_type(ev->kernel, b->type))
    REJECT(ev, "cannot concatenate %s and %s", dtype_text(ev, a), dtype_text(ev, b));
  if (is_power_of_two((uint64_t)first) && extent_of(b, axis) <= first)
    return stack_halves(ev, a, b, axis);
  a = resize_tensor(ev, a, axis, first + extent_of(b, axis));
  Object *in_second = offset_by(ev, coordinate_tensor(ev, a, axis), -first);
  Object *zero = integer_object(ev, 0);
  Object *is_first = tensor_binary(ev, OPERATOR_LT, in_second, zero);
  b = gather_tensor(ev, b, select_tensor(ev, is_first, zero, in_second), axis);
  return select_tensor(ev, is_first, a, b);
}

static Object *resize(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0);
  int axis = wrap_axis(ev, int_argument(ev, call, 1), rank_of(x));
  if (int_argument(ev, call, 2) < 1 || int_argument(ev, call, 2) > MAX_TENSOR_ELEMENTS)
    reject_argument(ev, call, 2, "an extent");
  return resize_tensor(ev, x, axis, int_argument(ev, call, 2));
}

static const Builtin builtins[] = {
    {"gather(src, index, axis)", gather, 0},
    {"cat(input, other, can_reorder=False, dim=0)", concatenate, 0},
    {"_resize(input, axis, extent)", resize, 0},
};

const BuiltinTable index_table = {"language.tensors", BUILTINS(builtins), NULL};
