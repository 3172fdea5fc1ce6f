// shared_memory.c: buffers and their views.
//
// A shared memory descriptor is a record of a buffer and the name of its layout. A view changes the
// buffer's type, and only an index along the slots moves its address.
#include "lang/gl/gluon.h"
#include "layout/transfer.h"

static const char *const descriptor_fields[] = {"handle", "layout"};
static const char *const type_fields[] = {"element_ty", "shape", "layout", "alloc_shape"};
static const RecordClass type_class;

static Object *buffer_object(Evaluator *ev, Value *buffer, Object *named) {
  return record_object(ev, &shared_memory_class, descriptor_fields,
                       OBJECTS(tensor_object(ev, buffer, NULL), named));
}

static Value *buffer_of(const Object *descriptor) { return descriptor->items[0]->value; }
static Object *name_of(const Object *descriptor) { return descriptor->items[1]; }
static int slot_dims(const Type *type) { return type->shape.rank - type->shared->dims.rank; }

Value *buffer_argument(Evaluator *ev, const Call *call, int index) {
  if (!is_record(call->args[index], &shared_memory_class))
    reject_argument(ev, call, index, "a shared memory descriptor");
  return buffer_of(call->args[index]);
}

// The slots do not count against the size of a tensor.
static Shape buffer_shape_argument(Evaluator *ev, const Call *call, int index) {
  Shape shape = {0};
  shape.rank = ints_argument(ev, call, index, shape.extent, MAX_RANK);
  int64_t elements = shape.rank > 0;
  for (int d = 0; d < shape.rank && elements <= INT32_MAX; d++)
    elements *= max_int(shape.extent[d], 0);
  if (!elements || elements > INT32_MAX)
    reject_argument(ev, call, index,
                    "a list of positive extents, of a size that a buffer can have");
  return shape;
}

static const Type *described_type(Evaluator *ev, const Object *dtype, const Shape *shape,
                                  Object *named) {
  if (!dtype->type || dtype->type->shape.rank) REJECT(ev, "a buffer's elements need a dtype");
  Type draft = {.kind = TYPE_BUFFER,
                .element = dtype->type->element,
                .pointer_depth = dtype->type->pointer_depth,
                .shape = *shape};
  draft.shared = resolve_shared_layout(ev, named, shape);
  return intern_type(ev->kernel, draft);
}

static Value *view_as(Evaluator *ev, Value *buffer, const Shape *shape,
                      const SharedLayout *layout) {
  Type draft = *buffer->type;
  draft.shape = *shape;
  draft.shared = layout;
  return build_unary(ev->b, OP_BUFFER_VIEW, intern_type(ev->kernel, draft), buffer);
}

static void require_one_slot(Evaluator *ev, const Type *type, const char *verb) {
  if (slot_dims(type))
    REJECT(ev, "cannot %s a buffer of shape %s whose layout has rank %d\nhint: index it first",
           verb, shape_text(ev->ctx, &type->shape), type->shared->dims.rank);
}

static void store_into(Evaluator *ev, Value *buffer, Object *x) {
  const Type *type = buffer->type;
  if (!is_tensor(x)) REJECT(ev, "only a tensor can be stored, got %s", class_name_of(x));
  if (!shape_equal(shape_of(x), &type->shape))
    REJECT(ev, "source shape %s and destination shape %s must match",
           shape_text(ev->ctx, shape_of(x)), shape_text(ev->ctx, &type->shape));
  if (element_type(ev->kernel, x->type) != element_type(ev->kernel, type))
    REJECT(ev, "source dtype %s and destination dtype %s must match", dtype_text(ev, x),
           scalar_info[type->element].dtype_name);
  require_one_slot(ev, type, "store to");
  build_node(ev->b, OP_BUFFER_STORE, OPERANDS(buffer, x->value));
}

static Object *allocate_shared_memory(Evaluator *ev, const Call *call) {
  Shape shape = buffer_shape_argument(ev, call, 1);
  Object *named = shared_layout_argument(ev, call, 2);
  Value *buffer =
      build_allocate(ev->b, described_type(ev, type_argument(ev, call, 0), &shape, named));
  if (!bool_argument(ev, call, 4)) buffer->node->attributes.flags = FLAG_PLANNED;
  if (!is_none(call->args[3])) store_into(ev, buffer, call->args[3]);
  return buffer_object(ev, buffer, named);
}

static Object *load(Evaluator *ev, const Call *call) {
  Value *buffer = buffer_of(call->args[0]);
  Object *named = distributed_layout_argument(ev, call, 1);
  const Shape *shape = &buffer->type->shape;
  require_one_slot(ev, buffer->type, "load");
  const Type *type = with_shape(ev->kernel, buffer->type, shape, resolve_layout(ev, named, shape));
  return tensor_in_layout(ev, build_unary(ev->b, OP_BUFFER_LOAD, type, buffer), named);
}

static Object *store(Evaluator *ev, const Call *call) {
  store_into(ev, buffer_of(call->args[0]), call->args[1]);
  return NULL;
}

// Checks indices along an axis, whose other extents are the buffer's.
static Attributes indexed_axis(Evaluator *ev, const Call *call, int indices_at,
                               const Object *indices) {
  const Type *type = buffer_of(call->args[0])->type;
  require_one_slot(ev, type, "index");
  int axis = wrap_axis(ev, int_argument(ev, call, indices_at + 1), type->shape.rank);
  bool fits = is_tensor(indices) && is_integer(indices) && rank_of(indices) == type->shape.rank;
  for (int d = 0; fits && d < type->shape.rank; d++)
    fits = d == axis || shape_of(indices)->extent[d] <= type->shape.extent[d];
  if (!fits) reject_argument(ev, call, indices_at, "integers, shaped like the buffer off the axis");
  return (Attributes){.axis = axis};
}

static Object *gather(Evaluator *ev, const Call *call) {
  Attributes attributes = indexed_axis(ev, call, 1, call->args[1]);
  Value *buffer = buffer_of(call->args[0]), *indices = laid_out_argument(ev, call, 1);
  const Type *type =
      with_shape(ev->kernel, buffer->type, &indices->type->shape, indices->type->layout);
  return tensor_object(
      ev, build_value(ev->b, OP_BUFFER_GATHER, type, &attributes, OPERANDS(buffer, indices)),
      call->args[1]);
}

static Object *scatter(Evaluator *ev, const Call *call) {
  Value *buffer = buffer_of(call->args[0]);
  laid_out_argument(ev, call, 2);
  Object *tiles[] = {call->args[2], tensor_argument(ev, call, 1),
                     call->variant ? optional_tensor(ev, call, 4) : NULL};
  broadcast_together(ev, COUNT_OF(tiles), tiles);
  Object *indices = tiles[0], *values = tiles[1], *mask = tiles[2];
  Attributes attributes = indexed_axis(ev, call, 2, indices);
  attributes.mode = call->variant;
  if (element_type(ev->kernel, values->type) != element_type(ev->kernel, buffer->type))
    reject_argument(ev, call, 1, "of the buffer's dtype");
  if (is_float(values->type) && call->variant > ATOMIC_ADD && call->variant != ATOMIC_EXCHANGE)
    reject_argument(ev, call, 1, "integers");
  if (mask) mask = cast_to(ev, mask, SCALAR_I1);
  Node *node = build_node(ev->b, OP_BUFFER_SCATTER,
                          OPERANDS(buffer, indices->value, value_or_null(mask), values->value));
  node->attributes = attributes;
  if (call->variant == ATOMIC_NONE) return NULL;
  return tensor_object(ev, add_result(ev->kernel, node, values->type), indices);
}

static Object *keep_alive(Evaluator *ev, const Call *call) {
  build_node(ev->b, OP_DEALLOCATE, OPERANDS(buffer_of(call->args[0])));
  return NULL;
}

Object *slice_buffer(Evaluator *ev, Object *descriptor, int dim, int start, int length) {
  Value *buffer = buffer_of(descriptor);
  const Type *type = buffer->type;
  Shape shape = type->shape;
  if (start < 0 || length < 1 || length > shape.extent[dim] - start)
    REJECT(ev, "a slice of %d from %d does not lie within the extent %d", length, start,
           shape.extent[dim]);
  shape.extent[dim] = length;
  SharedLayout layout = *type->shared;
  if (dim >= slot_dims(type)) {
    if (start % (1 << log2_ceil((uint64_t)length)))
      REJECT(ev, "a slice of %d must start at a multiple of %d, got %d", length,
             1 << log2_ceil((uint64_t)length), start);
    int shift = dim_shift(&layout.dims, dim - slot_dims(type));
    if (apply_bases(&layout.blocks, (uint32_t)start << shift))
      REJECT(ev, "a slice cannot start in another CTA's part of a buffer");
    layout = shared_slice(&layout, dim - slot_dims(type), start, length);
  } else if (dim == 0) {
    buffer = build_slot(ev->b, buffer, build_i32(ev->b, start));
  }
  if (slot_dims(type) && dim != 0)
    REJECT(ev, "a buffer of several slots can be sliced only along its first dimension\n"
               "hint: index it first");
  return buffer_object(ev, view_as(ev, buffer, &shape, &layout), name_of(descriptor));
}

static Object *slice(Evaluator *ev, const Call *call) {
  int rank = buffer_of(call->args[0])->type->shape.rank;
  return slice_buffer(ev, call->args[0], wrap_axis(ev, int_argument(ev, call, 3), rank),
                      int_argument(ev, call, 1), int_argument(ev, call, 2));
}

// Do the rows along the first dimension lie at even distances, each the same inside?
static bool has_even_rows(const SharedLayout *layout) {
  int first = dim_shift(&layout->dims, 0);
  uint32_t within = layout->origin, step = layout->offsets.basis[first % MAX_INDEX_BITS];
  for (int bit = 0; bit < first; bit++) within |= layout->offsets.basis[bit];
  for (int bit = first; bit < layout->offsets.count; bit++)
    if (layout->offsets.basis[bit] != step << (bit - first) || !is_power_of_two(step) ||
        within & layout->offsets.basis[bit])
      return false;
  for (int i = 0; i < layout->padding_count; i++)
    if (step < (uint32_t)layout->padding[i].interval) return false;
  return true;
}

static Object *index_buffer(Evaluator *ev, const Call *call) {
  Object *descriptor = call->args[0], *index = tensor_argument(ev, call, 1);
  if (rank_of(index) || !is_integer(index)) reject_argument(ev, call, 1, "an integer scalar");
  Value *buffer = buffer_of(descriptor), *slot = cast_to(ev, index, SCALAR_I32)->value;
  const Type *type = buffer->type;
  int64_t known;
  // A known index out of range may be on a path that never runs, unless the author wrote it so.
  bool is_known = constant_integer(slot, &known) && known >= 0 && known < type->shape.extent[0];
  if (!is_known && is_number(call->args[1]))
    REJECT(ev, "index %s is out of range for the extent %d", object_repr(ev, call->args[1]),
           type->shape.extent[0]);
  if (!slot_dims(type) && !has_even_rows(type->shared)) {
    if (!is_known)
      REJECT(ev, "this layout swizzles or pads across its first dimension, so that cannot be "
                 "indexed at run time\nhint: give the layout one dimension fewer than the buffer");
    buffer = buffer_of(slice_buffer(ev, descriptor, 0, (int)known, 1));
    slot = build_i32(ev->b, 0);
  }
  return buffer_object(ev, build_slot(ev->b, buffer, slot), name_of(descriptor));
}

static Object *permuted_name(Evaluator *ev, Object *named, const int *order,
                             const SharedLayout *permuted) {
  enum { TRANSPOSED_FIELD = 3, ORDER_FIELD = 3 };
  int rank = permuted->dims.rank, old_order[MAX_RANK], inverse[MAX_RANK];
  NamedLayout kind = named_layout_kind(named);
  bool is_plain = !permuted->blocks.count && named_layout_rank(ev, named) == rank;
  if (is_plain && kind == NAMED_MMA_SHARED && rank == 2) {
    bool transposed = truth_of(ev, named->items[TRANSPOSED_FIELD]) != (order[0] == 1);
    return with_item(ev, named, TRANSPOSED_FIELD, bool_object(ev, transposed));
  }
  if (!is_plain || kind != NAMED_SWIZZLED) return name_shared_layout(ev, permuted);
  order_field(ev, named, rank, old_order);
  for (int d = 0; d < rank; d++) inverse[order[d]] = d;
  for (int d = 0; d < rank; d++) old_order[d] = inverse[old_order[d]];
  return with_item(ev, named, ORDER_FIELD, integer_list(ev, rank, old_order));
}

static Object *permute(Evaluator *ev, const Call *call) {
  Value *buffer = buffer_of(call->args[0]);
  const Type *type = buffer->type;
  int order[MAX_RANK], slots = slot_dims(type);
  Shape shape = {.rank = ints_argument(ev, call, 1, order, MAX_RANK)};
  unsigned seen = 0;
  for (int d = 0; d < shape.rank; d++)
    if (order[d] >= 0 && order[d] < shape.rank && (d >= slots || order[d] == d))
      seen |= 1u << order[d];
  if (shape.rank != type->shape.rank || seen != low_bits(shape.rank))
    reject_argument(ev, call, 1, "a permutation of the dimensions that leaves the slots first");
  for (int d = 0; d < shape.rank; d++) {
    shape.extent[d] = type->shape.extent[order[d]];
    order[d] -= slots;
  }
  SharedLayout layout = shared_permute(type->shared, order + slots);
  return buffer_object(ev, view_as(ev, buffer, &shape, &layout),
                       permuted_name(ev, name_of(call->args[0]), order + slots, &layout));
}

static Object *reshape(Evaluator *ev, const Call *call) {
  enum { RANK_FIELD = 2, TRANSPOSED_FIELD = 3 };
  Value *buffer = buffer_of(call->args[0]);
  const Shape *old = &buffer->type->shape;
  Shape shape = shape_argument(ev, call, 1);
  require_one_slot(ev, buffer->type, "reshape");
  if (!shape.rank || shape_elements(&shape) != shape_elements(old) ||
      ((shape_is_padded(&shape) || shape_is_padded(old)) && !shape_equal(&shape, old)))
    REJECT(ev, "cannot reshape a buffer of shape %s to %s", shape_text(ev->ctx, old),
           shape_text(ev->ctx, &shape));
  Dims dims = dims_of(&shape);
  SharedLayout layout = shared_reshape(buffer->type->shared, &dims);
  Object *named = name_of(call->args[0]);
  bool keeps_rows = named_layout_kind(named) == NAMED_MMA_SHARED && !layout.blocks.count &&
                    !truth_of(ev, named->items[TRANSPOSED_FIELD]) &&
                    shape.extent[shape.rank - 1] == old->extent[old->rank - 1];
  named = keeps_rows ? with_item(ev, named, RANK_FIELD, integer_object(ev, shape.rank))
                     : name_shared_layout(ev, &layout);
  return buffer_object(ev, view_as(ev, buffer, &shape, &layout), named);
}

// The buffer at the address of its first element, which a slice keeps in its layout.
static Value *at_origin(Evaluator *ev, Value *buffer) {
  const SharedLayout *layout = buffer->type->shared;
  int offset = padded_offset(layout, (int)layout->origin) * element_bytes(buffer->type);
  if (!offset) return buffer;
  Shape shape = {.rank = 2, .extent = {offset + 1, 1}};
  const Type *bytes = buffer_type(ev->kernel, SCALAR_U8, &shape, &(SharedLayout){.dims.rank = 1});
  return build_slot(ev->b, build_unary(ev->b, OP_BUFFER_VIEW, bytes, buffer),
                    build_i32(ev->b, offset));
}

static Object *dtype_property(Evaluator *ev, const Call *call) {
  return type_object(ev, element_type(ev->kernel, buffer_of(call->args[0])->type), NULL);
}

static Object *reinterpret(Evaluator *ev, const Call *call) {
  Value *buffer = buffer_of(call->args[0]), *whole = viewed_buffer(buffer);
  Object *dtype = is_none(call->args[1]) ? dtype_property(ev, call) : type_argument(ev, call, 1);
  Shape shape = is_none(call->args[2]) ? buffer->type->shape : buffer_shape_argument(ev, call, 2);
  Object *named =
      is_none(call->args[3]) ? name_of(call->args[0]) : shared_layout_argument(ev, call, 3);
  const Type *type = described_type(ev, dtype, &shape, named);
  if (made_by(whole, OP_ALLOCATE) && buffer_bytes(type) > buffer_bytes(whole->type))
    REJECT(ev, "cannot reinterpret an allocation of %d bytes as %d bytes",
           buffer_bytes(whole->type), buffer_bytes(type));
  return buffer_object(ev, build_unary(ev->b, OP_BUFFER_VIEW, type, at_origin(ev, buffer)), named);
}

typedef enum { SIZE_SHAPE, SIZE_RANK, SIZE_NUMEL, SIZE_BYTES } Size;

static int64_t bytes_in_block(const Type *type) {
  return shape_elements(&type->shape) * element_bytes(type) >> span_of(&type->shared->blocks).rank;
}

static Object *size_property(Evaluator *ev, const Call *call) {
  const Type *type = buffer_of(call->args[0])->type;
  switch (call->variant) {
  case SIZE_SHAPE: return integer_list(ev, type->shape.rank, type->shape.extent);
  case SIZE_RANK: return integer_object(ev, type->shape.rank);
  case SIZE_NUMEL: return integer_object(ev, shape_elements(&type->shape));
  default: return integer_object(ev, bytes_in_block(type));
  }
}

static Object *type_property(Evaluator *ev, const Call *call) {
  const Shape *shape = &buffer_of(call->args[0])->type->shape;
  Object *extents = integer_list(ev, shape->rank, shape->extent);
  return record_object(ev, &type_class, type_fields,
                       OBJECTS(dtype_property(ev, call), extents, name_of(call->args[0]), extents));
}

static const Builtin members[] = {
    {"dtype", dtype_property, 0},
    {"type", type_property, 0},
    {"shape", size_property, SIZE_SHAPE},
    {"rank", size_property, SIZE_RANK},
    {"numel", size_property, SIZE_NUMEL},
    {"nbytes_per_cta", size_property, SIZE_BYTES},
    {"load(self, layout)", load, 0},
    {"store(self, value)", store, 0},
    {"gather(self, indices, axis)", gather, 0},
    {"scatter(self, values, indices, axis)", scatter, ATOMIC_NONE},
    {"atomic_scatter_add(self, values, indices, axis, mask=None)", scatter, ATOMIC_ADD},
    {"atomic_scatter_min(self, values, indices, axis, mask=None)", scatter, ATOMIC_MIN},
    {"atomic_scatter_max(self, values, indices, axis, mask=None)", scatter, ATOMIC_MAX},
    {"atomic_scatter_and(self, values, indices, axis, mask=None)", scatter, ATOMIC_AND},
    {"atomic_scatter_or(self, values, indices, axis, mask=None)", scatter, ATOMIC_OR},
    {"atomic_scatter_xor(self, values, indices, axis, mask=None)", scatter, ATOMIC_XOR},
    {"atomic_scatter_xchg(self, values, indices, axis, mask=None)", scatter, ATOMIC_EXCHANGE},
    {"slice(self, start, length, dim=0)", slice, 0},
    {"index(self, index)", index_buffer, 0},
    {"permute(self, order)", permute, 0},
    {"reshape(self, shape)", reshape, 0},
    {"_reinterpret(self, dtype=None, shape=None, layout=None)", reinterpret, 0},
    {"_keep_alive(self)", keep_alive, 0},
};

const RecordClass shared_memory_class = {"shared_memory_descriptor", "base_value",
                                         BUILTINS(members)};

static const Type *type_in_record(Evaluator *ev, Object *record) {
  Call fields = {.name = type_class.name,
                 .count = record->count,
                 .args = record->items,
                 .parameter_names = type_fields};
  Shape shape = buffer_shape_argument(ev, &fields, 1);
  return described_type(ev, type_argument(ev, &fields, 0), &shape, record->items[2]);
}

static Object *type_bytes_property(Evaluator *ev, const Call *call) {
  return integer_object(ev, bytes_in_block(type_in_record(ev, call->args[0])));
}

static const Builtin type_members[] = {{"nbytes_per_cta", type_bytes_property, 0}};
static const RecordClass type_class = {"shared_memory_descriptor_type", "base_type",
                                       BUILTINS(type_members)};

static Object *make_type(Evaluator *ev, const Call *call) {
  shared_layout_argument(ev, call, 2);
  return record_object(ev, &type_class, type_fields, call->count, call->args);
}

static Object *make_descriptor_directly(Evaluator *ev, const Call *call) {
  REJECT(ev, "a %s comes from allocate_shared_memory", call->name);
}

// How many passes beyond the first a warp's access takes.
static Object *bank_conflicts(Evaluator *ev, const Call *call) {
  const Type *tile = type_argument(ev, call, 0)->type;
  if (!tile || !tile->layout) reject_argument(ev, call, 0, "a distributed_type");
  if (!is_record(call->args[1], &type_class))
    reject_argument(ev, call, 1, "a shared_memory_descriptor_type");
  const Type *buffer = type_in_record(ev, call->args[1]);
  if (!shape_equal(&tile->shape, &buffer->shape) || tile->element != buffer->element)
    REJECT(ev, "bank_conflicts needs one shape and dtype, got %s and %s", type_text(ev->ctx, tile),
           type_text(ev->ctx, buffer));
  bool has_matrices = chip_has(ev->kernel->chip, FEATURE_LOAD_MATRIX);
  TransferPlan plan =
      plan_transfer(tile->layout, buffer->shared, element_bytes(tile), has_matrices);
  return integer_object(ev, bank_conflict_ways(&plan, element_bytes(tile)) - 1);
}

static const Builtin builtins[] = {
    {"allocate_shared_memory(element_ty, shape, layout, value=None, *, auto_sync=True)",
     allocate_shared_memory, 0},
    {"shared_memory_descriptor(*fields)", make_descriptor_directly, 0},
    {"shared_memory_descriptor_type(element_ty, shape, layout, alloc_shape)", make_type, 0},
    {"bank_conflicts(distr_ty, shared_ty)", bank_conflicts, 0},
};

const BuiltinTable shared_memory_table = {GLUON, BUILTINS(builtins), NULL};
