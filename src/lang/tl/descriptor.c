// descriptor.c: makes descriptors, on the host's behalf or in the kernel.
#include "lang/tl/descriptor.h"

#include "base/bits.h"
#include "ir/tensor_map.h"
#include "lang/tl/block_pointer.h"
#include "lang/tl/tables.h"

enum { ALIGNMENT_BYTES = 16 };

static void check_block(Evaluator *ev, Scalar element, const Shape *block) {
  if (block->rank < 1 || block->rank > MAX_MAP_RANK)
    REJECT(ev, "a descriptor has 1 to %d dimensions, not %d", MAX_MAP_RANK, block->rank);
  int row_bytes = block->extent[block->rank - 1] * scalar_bytes(element);
  if (row_bytes < ALIGNMENT_BYTES)
    REJECT(ev, "Descriptor block shape must have at least %d bytes in the last dimension, not %d",
           ALIGNMENT_BYTES, row_bytes);
}

static const Type *named_map_type(Evaluator *ev, Scalar element, const Shape *block,
                                  Object *layout) {
  require_features(ev->kernel, ev->b->at, FEATURE_TMA, "a tensor descriptor with a layout");
  Type draft = {.kind = TYPE_DESCRIPTOR, .element = element, .shape = *block};
  draft.shared = resolve_shared_layout(ev, layout, block);
  // One row says nothing of a swizzle, which a gather into many needs.
  const Object *swizzle = field_of(layout, "swizzle_byte_width");
  if (chip_has(ev->kernel->chip, FEATURE_TMA_GATHER) && block->rank == 2 && block->extent[0] == 1 &&
      swizzle && swizzle->integer) {
    Dims dims = dims_of(&(Shape){2, {8, block->extent[1]}});
    SharedLayout rows =
        swizzled_shared_layout(&dims, scalar_bits(element), (int)swizzle->integer, false);
    draft.shared = intern_shared(ev->kernel, &rows);
  }
  TensorMapForm form;
  if (!tensor_map_form(&draft, &form))
    REJECT(ev, "the copy engine cannot write a block of %s in the layout %s",
           shape_text(ev->ctx, block), object_repr(ev, layout));
  if (form.has_gaps) require_features(ev->kernel, ev->b->at, FEATURE_TENSOR_MEMORY, "fp4_padded");
  return intern_type(ev->kernel, draft);
}

// Blocks of one row are for gathers and scatters, which go through pointers.
static const Type *map_type(Evaluator *ev, Scalar element, const Shape *block, Object *layout) {
  check_block(ev, element, block);
  if (layout) return named_map_type(ev, element, block, layout);
  return block->rank == 2 && block->extent[0] == 1 ? NULL
                                                   : choose_map_type(ev->kernel, element, block);
}

typedef struct {
  Object *handle, *base, *shape, *strides, *pads_nan, *layout;
} DescriptorParts;

static Object *assemble(Evaluator *ev, DescriptorParts parts, Scalar element, const Shape *block) {
  static const char *const fields[] = {"handle",   "base",   "shape",     "strides",
                                       "pads_nan", "layout", "block_type"};
  Object *block_type =
      type_object(ev, intern_type(ev->kernel, (Type){.element = element, .shape = *block}), NULL);
  Object *items[] = {parts.handle,   parts.base,   parts.shape, parts.strides,
                     parts.pads_nan, parts.layout, block_type};
  for (int i = 0; i < COUNT_OF(items); i++)
    if (!items[i]) items[i] = none_object(ev);
  return record_object(ev, &descriptor_class, fields, COUNT_OF(items), items);
}

// Every descriptor promises aligned rows of consecutive elements.
static void promise_alignment(Evaluator *ev, DescriptorParts *parts) {
  Object *strides[MAX_MAP_RANK];
  int last = parts->strides->count - 1;
  int unit = ALIGNMENT_BYTES / scalar_bytes(parts->base->type->element);
  for (int d = 0; d < last; d++)
    strides[d] = hint_tensor(ev, parts->strides->items[d], HINT_MULTIPLE_OF, &unit);
  strides[last] = integer_tensor(ev, 1, SCALAR_I64);
  parts->strides = with_items(ev, parts->strides, strides);
  parts->base = hint_tensor(ev, parts->base, HINT_MULTIPLE_OF, &(int){ALIGNMENT_BYTES});
}

static Object *bind_dimensions(Evaluator *ev, const KernelArgument *described, ParameterKind kind) {
  const Type *type = scalar_type(ev->kernel, kind == PARAMETER_EXTENT ? SCALAR_I32 : SCALAR_I64);
  Object *items[MAX_MAP_RANK];
  int rank = described->image_rank ? described->image_rank : rank_of(described->type);
  for (int d = 0; d < rank; d++)
    items[d] = add_kernel_parameter(ev, described, (Parameter){.kind = kind, .dim = d}, type);
  return tuple_object(ev, rank, items);
}

static TensorMapForm image_map_form(Evaluator *ev, const Type *type, int rank) {
  TensorMapForm form;
  if (!type || !im2col_form(type, rank, &form))
    REJECT(ev, "an im2col descriptor needs the copy engine, and a block of up to 1024 pixels by up "
               "to 256 channels that no cluster divides");
  return form;
}

Object *bind_descriptor(Evaluator *ev, const KernelArgument *described) {
  Scalar element = described->type->type->element;
  const Shape *block = shape_of(described->type);
  const Type *type = map_type(ev, element, block, described->layout);
  DescriptorParts parts = {.layout = described->layout};
  if (type || described->image_rank) {
    Parameter parameter = {.kind = PARAMETER_TENSOR_MAP};
    if (described->image_rank) parameter.map = image_map_form(ev, type, described->image_rank);
    else tensor_map_form(type, &parameter.map);
    parts.handle = add_kernel_parameter(ev, described, parameter, type);
  } else {
    type = intern_type(ev->kernel, (Type){.element = element, .pointer_depth = 1});
    parts.base = add_kernel_parameter(ev, described, (Parameter){.kind = PARAMETER_POINTER}, type);
    parts.pads_nan = add_kernel_parameter(ev, described, (Parameter){.kind = PARAMETER_PADS_NAN},
                                          scalar_type(ev->kernel, SCALAR_I1));
  }
  parts.shape = bind_dimensions(ev, described, PARAMETER_EXTENT);
  parts.strides = bind_dimensions(ev, described, PARAMETER_STRIDE);
  if (parts.base) promise_alignment(ev, &parts);
  return assemble(ev, parts, element, block);
}

// Returns the offset of room for one more tensor map in each block's global scratch memory.
// Allocators expect a request for each of `num_ctas` blocks, even where one block does their work.
static int reserve_scratch(Evaluator *ev) {
  KernelRecord *record = &ev->kernel->record;
  if (!record->scratch_bytes) {
    const Type *bytes = intern_type(ev->kernel, (Type){.element = SCALAR_U8, .pointer_depth = 1});
    add_kernel_parameter(ev, &(KernelArgument){.name = "scratch", .index = -1},
                         (Parameter){.kind = PARAMETER_SCRATCH}, bytes);
  }
  record->scratch_alignment = TENSOR_MAP_BYTES;
  int offset = record->scratch_bytes;
  record->scratch_bytes +=
      TENSOR_MAP_BYTES * ev->kernel->options.cluster_blocks / record->cluster_blocks;
  return offset;
}

Object *make_descriptor(Evaluator *ev, const DescriptorRequest *request) {
  Scalar element = request->base->type->element;
  const Type *type = map_type(ev, element, &request->block, request->layout);
  DescriptorParts parts = {
      .shape = request->shape, .strides = request->strides, .layout = request->layout};
  if (type) {
    Values operands = {0};
    flatten_object(ev, tuple_object(ev, OBJECTS(request->base, parts.shape, parts.strides)),
                   &operands);
    Attributes attributes = {.number = reserve_scratch(ev),
                             .flags = request->pads_nan ? FLAG_PADS_NAN : 0};
    parts.handle = tensor_object(
        ev,
        build_value(ev->b, OP_MAKE_DESCRIPTOR, type, &attributes, operands.count, operands.items),
        NULL);
  } else {
    parts.base = request->base;
    parts.pads_nan = integer_tensor(ev, request->pads_nan, SCALAR_I1);
    promise_alignment(ev, &parts);
  }
  return assemble(ev, parts, element, &request->block);
}

DescriptorRequest descriptor_request(Evaluator *ev, const Call *call) {
  DescriptorRequest request = {.base = tensor_argument(ev, call, 0),
                               .block = shape_argument(ev, call, 3)};
  if (request.base->type->pointer_depth != 1 || rank_of(request.base))
    reject_argument(ev, call, 0, "a scalar pointer");
  check_block(ev, request.base->type->element, &request.block);
  request.shape = scalars_argument(ev, call, 1, request.block.rank, SCALAR_I32);
  request.strides = scalars_argument(ev, call, 2, request.block.rank, SCALAR_I64);
  request.pads_nan = pads_with_nan(ev, call, call->count - 1, request.base);
  int64_t last;
  if (!constant_integer(request.strides->items[request.block.rank - 1]->value, &last) || last != 1)
    REJECT(ev, "the last stride of a tensor descriptor must be the constant 1");
  return request;
}

static Object *make_in_kernel(Evaluator *ev, const Call *call) {
  DescriptorRequest request = descriptor_request(ev, call);
  return make_descriptor(ev, &request);
}

static Object *call_method(Evaluator *ev, const Call *call) {
  Object *method = get_attribute(ev, call->args[0], call->variant ? "store" : "load");
  return call_object(ev, method, call->count - 1, call->args + 1);
}

// Tensor maps in global memory. Whoever encodes one must use the form that its block has here.

static const Type *stored_map_type(Evaluator *ev, const Call *call, int block_index) {
  require_features(ev->kernel, ev->b->at, FEATURE_TMA, "a tensor map in memory");
  Shape block = shape_argument(ev, call, block_index);
  const Object *dtype = type_argument(ev, call, block_index + 1);
  if (!dtype->type || is_pointer(dtype)) reject_argument(ev, call, block_index + 1, "a dtype");
  check_block(ev, dtype->type->element, &block);
  const Type *type = choose_map_type(ev->kernel, dtype->type->element, &block);
  if (!type) REJECT(ev, "no tensor map has the block %s", shape_text(ev->ctx, &block));
  return type;
}

static Object *reinterpret(Evaluator *ev, const Call *call) {
  const Type *type = stored_map_type(ev, call, 1);
  const Object *address = tensor_argument(ev, call, 0);
  if (!is_pointer(address) || rank_of(address)) reject_argument(ev, call, 0, "a scalar pointer");
  Value *handle = build_unary(ev->b, OP_AS_DESCRIPTOR, type, address->value);
  DescriptorParts parts = {.handle = tensor_object(ev, handle, NULL)};
  return assemble(ev, parts, type->element, &type->shape);
}

// The box, and the bytes of the swizzle.
static Object *stored_map_form(Evaluator *ev, const Call *call) {
  TensorMapForm form;
  tensor_map_form(stored_map_type(ev, call, 0), &form);
  return tuple_object(ev, OBJECTS(integers_object(ev, form.rank, form.box),
                                  integer_object(ev, form.swizzle_bytes)));
}

static const Builtin builtins[] = {
    {"make_tensor_descriptor(base, shape, strides, block_shape, padding_option='zero')",
     make_in_kernel, 0},
    {"load_tensor_descriptor(desc, offsets)", call_method, false},
    {"store_tensor_descriptor(desc, offsets, value)", call_method, true},
    {"_experimental_reinterpret_tensor_descriptor(desc_ptr, block_shape, dtype)", reinterpret, 0},
    {"_tensor_map_form(block_shape, dtype)", stored_map_form, 0},
};

const BuiltinTable descriptor_table = {"language", BUILTINS(builtins), NULL};
