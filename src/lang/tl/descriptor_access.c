// descriptor_access.c: the methods of descriptors.
#include <math.h>

#include "lang/tl/block_pointer.h"
#include "lang/tl/descriptor.h"

static const Object *block_of(const Object *descriptor) {
  return field_of(descriptor, "block_type");
}

static bool is_mapped(const Object *descriptor) { return !is_none(field_of(descriptor, "handle")); }

static Object *offset_scalar(Evaluator *ev, Object *given) {
  Object *x = to_tensor(ev, given);
  int64_t constant;
  if (!is_integer(x) || shape_elements(shape_of(x)) != 1)
    REJECT(ev, "a descriptor's offsets must be integer scalars, not %s",
           type_text(ev->ctx, x->type));
  if (constant_integer(x->value, &constant) ? constant != (int32_t)constant
                                            : element_bits(x->type) > 32)
    REJECT(ev, "a descriptor's offsets have 32 bits\nhint: add .to(tl.int32)");
  return cast_to(ev, reshape_tensor(ev, x, &(Shape){0}), SCALAR_I32);
}

void push_block_offsets(Evaluator *ev, const Object *descriptor, Object *offsets, Values *to) {
  int rank = rank_of(block_of(descriptor));
  const Object *shape = field_of(descriptor, "shape");
  if (!is_none(shape) && shape->count != rank)
    REJECT(ev, "an im2col descriptor serves only async_load_im2col");
  if (!is_sequence(offsets) || offsets->count != rank)
    REJECT(ev, "expected %d offsets, one for each dimension of the descriptor", rank);
  for (int d = 0; d < rank; d++) PUSH(ev->ctx, *to, offset_scalar(ev, offsets->items[d])->value);
}

static PointerAccess block_access(Evaluator *ev, const Object *descriptor, Object *offsets) {
  const Shape *block = shape_of(block_of(descriptor));
  Values starts = {0};
  push_block_offsets(ev, descriptor, offsets, &starts);
  Object *lines[MAX_MAP_RANK];
  for (int d = 0; d < block->rank; d++)
    lines[d] = coordinates_from(ev, tensor_object(ev, starts.items[d], NULL), block->extent[d]);
  return strided_access(ev, descriptor, lines, UINT32_MAX);
}

static Object *load_padded(Evaluator *ev, const Object *descriptor, PointerAccess access) {
  if (is_float(block_of(descriptor)->type))
    access.value = select_tensor(ev, field_of(descriptor, "pads_nan"), float_object(ev, NAN),
                                 float_object(ev, 0));
  return load_tensor(ev, access);
}

static Object *load(Evaluator *ev, const Call *call) {
  const Object *descriptor = call->args[0];
  if (!is_mapped(descriptor))
    return load_padded(ev, descriptor, block_access(ev, descriptor, call->args[1]));
  Values operands = {0};
  PUSH(ev->ctx, operands, field_of(descriptor, "handle")->value);
  push_block_offsets(ev, descriptor, call->args[1], &operands);
  const Type *type = block_of(descriptor)->type;
  return tensor_object(
      ev, build_value(ev->b, OP_DESCRIPTOR_LOAD, type, NULL, operands.count, operands.items), NULL);
}

void check_descriptor_atomic(Evaluator *ev, Atomic kind, Scalar element) {
  bool is_extreme = kind == ATOMIC_MIN || kind == ATOMIC_MAX;
  bool fits = scalar_bits(element) >= 32 && (kind != ATOMIC_ADD || element != SCALAR_I64);
  if (scalar_is_float(element))
    fits = scalar_bits(element) == 16 ? kind == ATOMIC_ADD || is_extreme
                                      : kind == ATOMIC_ADD && element == SCALAR_F32;
  if (kind != ATOMIC_NONE && !fits)
    REJECT(ev, "Unsupported dtype %s for this atomic operation on a descriptor",
           scalar_info[element].dtype_name);
}

static Object *stored_value(Evaluator *ev, const Call *call, int index, const Shape *shape) {
  Object *value = tensor_argument(ev, call, index);
  if (!shape_equal(shape_of(value), shape))
    REJECT(ev, "expected a value of shape %s, not %s", shape_text(ev->ctx, shape),
           shape_text(ev->ctx, shape_of(value)));
  return cast_to(ev, value, block_of(call->args[0])->type->element);
}

static Object *store(Evaluator *ev, const Call *call) {
  const Object *descriptor = call->args[0];
  Atomic kind = (Atomic)call->variant;
  Object *value = stored_value(ev, call, 2, shape_of(block_of(descriptor)));
  check_descriptor_atomic(ev, kind, value->type->element);
  if (is_mapped(descriptor)) {
    Values operands = {0};
    PUSH(ev->ctx, operands, field_of(descriptor, "handle")->value);
    PUSH(ev->ctx, operands, value->value);
    push_block_offsets(ev, descriptor, call->args[1], &operands);
    build_node(ev->b, OP_DESCRIPTOR_STORE, operands.count, operands.items)->attributes.mode =
        (int)kind;
    return NULL;
  }
  PointerAccess access = block_access(ev, descriptor, call->args[1]);
  access.value = value;
  if (kind == ATOMIC_NONE) store_tensor(ev, access);
  else if (kind != ATOMIC_ADD && is_float(value->type))
    call_named(ev, "language.atomics.update_extreme",
               OBJECTS(access.pointer, value, access.mask, bool_object(ev, kind == ATOMIC_MAX)));
  else atomic_update(ev, kind, access);
  return NULL;
}

// The row numbers are at `index`, and the first column comes after them.
static PointerAccess rows_access(Evaluator *ev, const Call *call, int index) {
  const Object *descriptor = call->args[0];
  const Shape *block = shape_of(block_of(descriptor));
  if (block->rank != 2 || block->extent[0] != 1 || is_mapped(descriptor))
    REJECT(ev, "%s needs a descriptor whose block is one row of a matrix, not %s", call->name,
           shape_text(ev->ctx, block));
  Object *rows = tensor_argument(ev, call, index);
  if (rank_of(rows) != 1 || !is_integer(rows))
    reject_argument(ev, call, index, "a 1-D tensor of integers");
  Object *lines[] = {
      rows, coordinates_from(ev, offset_scalar(ev, call->args[index + 1]), block->extent[1])};
  return strided_access(ev, descriptor, lines, UINT32_MAX);
}

static Object *gather_rows(Evaluator *ev, const Call *call) {
  return load_padded(ev, call->args[0], rows_access(ev, call, 1));
}

static Object *scatter_rows(Evaluator *ev, const Call *call) {
  PointerAccess access = rows_access(ev, call, 2);
  access.value = stored_value(ev, call, 1, shape_of(access.pointer));
  store_tensor(ev, access);
  return NULL;
}

static Object *dtype(Evaluator *ev, const Call *call) {
  return element_type_object(ev, block_of(call->args[0]));
}

static Object *block_shape(Evaluator *ev, const Call *call) {
  return shape_object(ev, shape_of(block_of(call->args[0])));
}

static Object *block_bytes(Evaluator *ev, const Call *call) {
  const Type *block = block_of(call->args[0])->type;
  const Object *handle = field_of(call->args[0], "handle");
  int part_bits = is_tensor(handle) ? span_of(&handle->type->shared->blocks).rank : 0;
  return integer_object(ev, shape_elements(&block->shape) * element_bytes(block) >> part_bits);
}

static Object *descriptor_type(Evaluator *ev, const Call *call) {
  static const RecordClass type_class = {.name = "tensor_descriptor_type"};
  static const char *const fields[] = {"block_type", "layout", "nbytes_per_cta"};
  const Object *descriptor = call->args[0];
  return record_object(ev, &type_class, fields,
                       OBJECTS(field_of(descriptor, fields[0]), field_of(descriptor, fields[1]),
                               block_bytes(ev, call)));
}

static const Builtin members[] = {
    {"dtype", dtype, 0},
    {"block_shape", block_shape, 0},
    {"nbytes_per_cta", block_bytes, 0},
    {"type", descriptor_type, 0},
    {"load(self, offsets)", load, 0},
    {"store(self, offsets, value)", store, ATOMIC_NONE},
    {"atomic_add(self, offsets, value)", store, ATOMIC_ADD},
    {"atomic_min(self, offsets, value)", store, ATOMIC_MIN},
    {"atomic_max(self, offsets, value)", store, ATOMIC_MAX},
    {"atomic_and(self, offsets, value)", store, ATOMIC_AND},
    {"atomic_or(self, offsets, value)", store, ATOMIC_OR},
    {"atomic_xor(self, offsets, value)", store, ATOMIC_XOR},
    {"gather(self, x_offsets, y_offset)", gather_rows, 0},
    {"scatter(self, value, x_offsets, y_offset)", scatter_rows, 0},
};

const RecordClass descriptor_class = {"tensor_descriptor", "tensor_descriptor_base",
                                      BUILTINS(members)};
