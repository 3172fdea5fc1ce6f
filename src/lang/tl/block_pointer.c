#include "lang/tl/block_pointer.h"

#include "base/bits.h"
#include "lang/tl/tables.h"

enum { BASE, SHAPE, STRIDES, OFFSETS, BLOCK_SHAPE, ORDER };

static const char *const fields[] = {"base", "shape", "strides", "offsets", "block_shape", "order"};

Object *scalars_argument(Evaluator *ev, const Call *call, int index, int count, Scalar element) {
  const Object *given = sequence_argument(ev, call, index);
  const char *expected =
      format_string(ev->ctx, "%d integer scalars, one for each dimension", count);
  Object *scalars[MAX_RANK];
  if (given->count != count) reject_argument(ev, call, index, expected);
  for (int d = 0; d < count; d++) {
    Object *x = to_tensor(ev, given->items[d]);
    if (!is_integer(x) || shape_elements(shape_of(x)) != 1)
      reject_argument(ev, call, index, expected);
    scalars[d] = cast_to(ev, reshape_tensor(ev, x, &(Shape){0}), element);
  }
  return tuple_object(ev, count, scalars);
}

bool pads_with_nan(Evaluator *ev, const Call *call, int index, const Object *pointer) {
  static const char *const paddings[] = {"zero", "nan", NULL};
  bool is_nan = optional_choice(ev, call, index, paddings) == 1;
  if (is_nan && !scalar_is_float(pointer->type->element))
    REJECT(ev, "Padding option `nan` is not supported for integer blocks");
  return is_nan;
}

Object *coordinates_from(Evaluator *ev, Object *start, int count) {
  Object *range =
      call_named(ev, "language.arange", OBJECTS(integer_object(ev, 0), integer_object(ev, count)));
  return tensor_binary(ev, OPERATOR_ADD, start, range);
}

PointerAccess strided_access(Evaluator *ev, const Object *array, Object *const *lines,
                             uint32_t checked) {
  const Object *shape = field_of(array, "shape"), *strides = field_of(array, "strides");
  PointerAccess access = {.pointer = field_of(array, "base")};
  for (int d = 0; d < shape->count; d++) {
    Shape thin = {.rank = shape->count};
    for (int i = 0; i < thin.rank; i++) thin.extent[i] = i == d ? shape_of(lines[d])->extent[0] : 1;
    Object *at = reshape_tensor(ev, lines[d], &thin);
    Object *distance = tensor_binary(ev, OPERATOR_MUL, at, strides->items[d]);
    access.pointer = tensor_binary(ev, OPERATOR_ADD, access.pointer, distance);
    if (!(checked >> d & 1)) continue;
    Object *inside = tensor_binary(ev, OPERATOR_GE, at, integer_object(ev, 0));
    inside = tensor_binary(ev, OPERATOR_AND, inside,
                           tensor_binary(ev, OPERATOR_LT, at, shape->items[d]));
    access.mask = access.mask ? tensor_binary(ev, OPERATOR_AND, access.mask, inside) : inside;
  }
  return access;
}

// The dimensions that the argument lists, as a bit set.
static uint32_t dimension_set(Evaluator *ev, const Call *call, int index, int rank) {
  int dims[MAX_RANK];
  int count = is_none(call->args[index]) ? 0 : ints_argument(ev, call, index, dims, MAX_RANK);
  uint32_t set = 0;
  for (int i = 0; i < count; i++) {
    if (dims[i] < 0 || dims[i] >= rank || set >> dims[i] & 1)
      reject_argument(ev, call, index,
                      format_string(ev->ctx, "distinct dimensions below %d", rank));
    set |= UINT32_C(1) << dims[i];
  }
  return set;
}

PointerAccess block_pointer_access(Evaluator *ev, const Call *call, int check_index) {
  const Object *pointer = call->args[0], *block = pointer->items[BLOCK_SHAPE];
  Object *lines[MAX_RANK];
  for (int d = 0; d < block->count; d++)
    lines[d] =
        coordinates_from(ev, pointer->items[OFFSETS]->items[d], (int)block->items[d]->integer);
  return strided_access(ev, pointer, lines, dimension_set(ev, call, check_index, block->count));
}

static Object *make_block_pointer(Evaluator *ev, const Call *call) {
  Object *items[COUNT_OF(fields)] = {tensor_argument(ev, call, BASE)};
  Shape block = shape_argument(ev, call, BLOCK_SHAPE);
  if (!is_pointer(items[BASE]) || rank_of(items[BASE]))
    reject_argument(ev, call, BASE, "a scalar pointer");
  if (!block.rank) reject_argument(ev, call, BLOCK_SHAPE, "a shape with at least one dimension");
  if (dimension_set(ev, call, ORDER, block.rank) != low_bits(block.rank))
    reject_argument(ev, call, ORDER, "a permutation of the dimensions");
  for (int i = SHAPE; i <= OFFSETS; i++)
    items[i] = scalars_argument(ev, call, i, block.rank, SCALAR_I64);
  const Object *order = sequence_argument(ev, call, ORDER);
  items[BLOCK_SHAPE] = shape_object(ev, &block);
  items[ORDER] = tuple_object(ev, order->count, order->items);
  return record_object(ev, &block_pointer_class, fields, COUNT_OF(fields), items);
}

static Object *advance(Evaluator *ev, const Call *call) {
  if (!is_record(call->args[0], &block_pointer_class))
    reject_argument(ev, call, 0, "a block pointer");
  const Object *offsets = call->args[0]->items[OFFSETS];
  const Object *steps = scalars_argument(ev, call, 1, offsets->count, SCALAR_I64);
  Object *moved[MAX_RANK];
  for (int d = 0; d < offsets->count; d++)
    moved[d] = tensor_binary(ev, OPERATOR_ADD, offsets->items[d], steps->items[d]);
  return with_item(ev, call->args[0], OFFSETS, with_items(ev, offsets, moved));
}

static Object *pointer_type(Evaluator *ev, const Call *call) {
  return element_type_object(ev, call->args[0]->items[BASE]);
}

static Object *access_method(Evaluator *ev, const Call *call) {
  Object *function = find_named(ev, format_string(ev->ctx, "language.%s", call->name));
  return method_object(ev, function, call->args[0]);
}

static const Builtin members[] = {
    {"dtype", pointer_type, 0},
    {"type", pointer_type, 0},
    {"advance(self, offsets) assign it back to the pointer", advance, 0},
    {"load", access_method, 0},
    {"store", access_method, 0},
};

const RecordClass block_pointer_class = {"block_pointer", NULL, BUILTINS(members)};

static const Builtin builtins[] = {
    {"make_block_ptr(base, shape, strides, offsets, block_shape, order)", make_block_pointer, 0},
    {"advance(base, offsets) assign it back to the pointer", advance, 0},
};

const BuiltinTable block_pointer_table = {"language", BUILTINS(builtins), NULL};
