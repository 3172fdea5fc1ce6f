// copies.c: asynchronous copies, by threads and by the copy engine.
#include <string.h>

#include "lang/gl/gluon.h"
#include "lang/tl/descriptor.h"

static Object *copy_async(Evaluator *ev, const Call *call) {
  enum { BUFFER, POINTER, MASK, CACHE };
  require_features(ev->kernel, ev->b->at, FEATURE_ASYNC_COPY, "an asynchronous copy");
  Value *buffer = buffer_argument(ev, call, BUFFER);
  Object *tiles[] = {tensor_argument(ev, call, POINTER), optional_tensor(ev, call, MASK)};
  if (!is_pointer(tiles[0])) reject_argument(ev, call, POINTER, "a tensor of pointers");
  if (tiles[1] && !has_element(tiles[1], SCALAR_I1)) reject_argument(ev, call, MASK, "boolean");
  broadcast_together(ev, 2, tiles);
  const Type *source = pointee_type(ev->kernel, tiles[0]->type), *type = buffer->type;
  if (!shape_equal(&source->shape, &type->shape) || type->shared->dims.rank != type->shape.rank ||
      element_type(ev->kernel, source) != element_type(ev->kernel, type))
    REJECT(ev, "cannot copy %s into %s", type_text(ev->ctx, source), type_text(ev->ctx, type));
  Access access = cache_arguments(ev, call, CACHE, false);
  build_node(ev->b, OP_COPY_ASYNC, OPERANDS(tiles[0]->value, value_or_null(tiles[1]), buffer))
      ->attributes.access = access;
  return NULL;
}

static Object *copy_group(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_ASYNC_COPY, "an asynchronous copy");
  Node *node = build_node(ev->b, (Op)call->variant, 0, NULL);
  if (call->count) node->attributes.number = count_argument(ev, call, 0);
  return NULL;
}

static Object *copy_arrive(Evaluator *ev, const Call *call) {
  Value *mbarrier = own_mbarrier_argument(ev, call, 0);
  Node *arrive = build_node(ev->b, OP_COPY_ARRIVE, OPERANDS(mbarrier));
  if (!bool_argument(ev, call, 1)) arrive->attributes.flags = FLAG_COUNTED;
  return NULL;
}

#define COPY_PARAMETERS                                                                            \
  "(smem, pointer, mask=None, cache_modifier='', eviction_policy='', volatile=False)"

static const Builtin async_copy_builtins[] = {
    {"async_load" COPY_PARAMETERS, copy_async, 0},
    {"async_copy_global_to_shared" COPY_PARAMETERS, copy_async, 0},
    {"mbarrier_arrive(mbarrier, increment_count=True)", copy_arrive, 0},
    {"commit_group()", copy_group, OP_COPY_COMMIT},
    {"wait_group(num_outstanding=0)", copy_group, OP_COPY_WAIT},
};

const BuiltinTable async_copy_table = {GLUON ".nvidia.ampere.async_copy",
                                       BUILTINS(async_copy_builtins), NULL};

static Value *tensor_map_argument(Evaluator *ev, const Call *call, int index) {
  require_features(ev->kernel, ev->b->at, FEATURE_TMA, "a TMA copy");
  Object *descriptor = call->args[index];
  Object *handle = is_record(descriptor, &descriptor_class) ? field_of(descriptor, "handle") : NULL;
  if (!handle || !is_tensor(handle)) reject_argument(ev, call, index, "a tensor descriptor");
  return handle->value;
}

// The first two operands of a TMA copy.
static Values tma_operands(Evaluator *ev, const Call *call, int buffer_index) {
  Values operands = {0};
  PUSH(ev->ctx, operands, tensor_map_argument(ev, call, 0));
  PUSH(ev->ctx, operands, buffer_argument(ev, call, buffer_index));
  return operands;
}

// The mbarrier, the buffer, the condition and `multicast` are a load's last four arguments.
static Values load_operands(Evaluator *ev, const Call *call) {
  Values operands = tma_operands(ev, call, call->count - 3);
  PUSH(ev->ctx, operands, mbarrier_argument(ev, call, call->count - 4));
  PUSH(ev->ctx, operands, predicate_argument(ev, call, call->count - 2));
  return operands;
}

static Node *build_load(Evaluator *ev, const Call *call, const Values *operands) {
  Node *load = build_node(ev->b, OP_TMA_LOAD, operands->count, operands->items);
  if (bool_argument(ev, call, call->count - 1)) load->attributes.flags = FLAG_CLUSTER;
  load->attributes.axis = sharing_blocks(ev, call, call->count - 4);
  bool may_pair = chip_has(ev->kernel->chip, FEATURE_TENSOR_MEMORY);
  if (load->attributes.axis > may_pair)
    reject_argument(ev, call, call->count - 4,
                    may_pair ? "an mbarrier that each CTA, or each pair, has for itself"
                             : "an mbarrier that each CTA has for itself");
  return load;
}

static Object *tma_load(Evaluator *ev, const Call *call) {
  Values operands = load_operands(ev, call);
  Object *offsets = call->args[1];
  bool is_stack = is_sequence(offsets) && offsets->count && is_sequence(offsets->items[0]);
  for (int i = 0; i < (is_stack ? offsets->count : 1); i++)
    push_block_offsets(ev, call->args[0], is_stack ? offsets->items[i] : offsets, &operands);
  build_load(ev, call, &operands);
  return NULL;
}

static void push_scalars(Evaluator *ev, const Call *call, int index, int count, Scalar element,
                         Values *to) {
  const Object *given = sequence_argument(ev, call, index);
  for (int i = 0; i < count; i++) {
    Object *x = given->count == count ? to_tensor(ev, given->items[i]) : NULL;
    if (!x || rank_of(x) || !is_integer(x))
      reject_argument(ev, call, index, format_string(ev->ctx, "%d integer scalars", count));
    PUSH(ev->ctx, *to, cast_to(ev, x, element)->value);
  }
}

static Object *tma_load_im2col(Evaluator *ev, const Call *call) {
  enum { DESCRIPTOR, COORDINATES, OFFSETS };
  Values operands = load_operands(ev, call);
  int rank = field_of(call->args[DESCRIPTOR], "shape")->count;
  if (rank == operands.items[0]->type->shape.rank)
    reject_argument(ev, call, DESCRIPTOR, "an im2col descriptor");
  push_scalars(ev, call, COORDINATES, rank, SCALAR_I32, &operands);
  push_scalars(ev, call, OFFSETS, rank - 2, SCALAR_I16, &operands);
  build_load(ev, call, &operands)->attributes.mode = rank;
  return NULL;
}

static Object *tma_store(Evaluator *ev, const Call *call) {
  Values operands = tma_operands(ev, call, 2);
  if (call->variant != ATOMIC_NONE)
    check_descriptor_atomic(ev, (Atomic)call->variant, operands.items[0]->type->element);
  push_block_offsets(ev, call->args[0], call->args[1], &operands);
  build_node(ev->b, OP_TMA_STORE, operands.count, operands.items)->attributes.mode = call->variant;
  return NULL;
}

static Object *tma_wait(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_TMA, "a TMA copy");
  Node *wait = build_node(ev->b, OP_TMA_WAIT, 0, NULL);
  wait->attributes.number = count_argument(ev, call, 0);
  if (!bool_argument(ev, call, 1)) wait->attributes.flags = FLAG_COMPLETE;
  return NULL;
}

static Object *make_tensor_descriptor(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_TMA, "a tensor descriptor in Gluon");
  DescriptorRequest request = descriptor_request(ev, call);
  request.layout = shared_layout_argument(ev, call, 4);
  return make_descriptor(ev, &request);
}

#define LOAD_PARAMETERS "(tensor_desc, coord, barrier, result, pred=True, multicast=False)"
#define IM2COL_PARAMETERS                                                                          \
  "(tensor_desc, coord, offsets, barrier, result, pred=True, multicast=False)"
#define STORE_PARAMETERS "(tensor_desc, coord, src)"

static const Builtin tma_builtins[] = {
    {"async_load" LOAD_PARAMETERS, tma_load, 0},
    {"async_copy_global_to_shared" LOAD_PARAMETERS, tma_load, 0},
    {"async_load_im2col" IM2COL_PARAMETERS, tma_load_im2col, 0},
    {"async_copy_global_to_shared_im2col" IM2COL_PARAMETERS, tma_load_im2col, 0},
    {"async_store" STORE_PARAMETERS, tma_store, ATOMIC_NONE},
    {"async_copy_shared_to_global" STORE_PARAMETERS, tma_store, ATOMIC_NONE},
    {"async_atomic_add" STORE_PARAMETERS, tma_store, ATOMIC_ADD},
    {"async_atomic_min" STORE_PARAMETERS, tma_store, ATOMIC_MIN},
    {"async_atomic_max" STORE_PARAMETERS, tma_store, ATOMIC_MAX},
    {"async_atomic_and" STORE_PARAMETERS, tma_store, ATOMIC_AND},
    {"async_atomic_or" STORE_PARAMETERS, tma_store, ATOMIC_OR},
    {"async_atomic_xor" STORE_PARAMETERS, tma_store, ATOMIC_XOR},
    {"store_wait(pendings, read_only=True)", tma_wait, 0},
    {"make_tensor_descriptor(base, shape, strides, block_shape, layout, padding_option='zero')",
     make_tensor_descriptor, 0},
};

const BuiltinTable tma_table = {GLUON ".nvidia.hopper.tma", BUILTINS(tma_builtins), NULL};

// Rows by number.

// Each warp has whole groups of four rows, and each block those of its part of the buffer.
static Layout rows_layout(Evaluator *ev, const Layout *given, const SharedLayout *buffer) {
  Layout layout = {.dims = {1, {buffer->dims.bits[0]}}};
  Bases *level = layout.level;
  level[LEVEL_LANE].count = log2_floor((uint64_t)ev->kernel->chip->warp_size);
  level[LEVEL_WARP].count = log2_floor((uint64_t)warps_at(ev->kernel, ev->b->region));
  level[LEVEL_BLOCK].count = log2_floor((uint64_t)ev->kernel->record.cluster_blocks);
  for (int bit = 0, dealt = 0; bit < layout.dims.bits[0]; bit++) {
    uint32_t row = UINT32_C(1) << bit;
    uint32_t block = apply_bases(&buffer->blocks, row << dim_shift(&buffer->dims, 0));
    if (block) level[LEVEL_BLOCK].basis[log2_floor(block)] = row;
    else if (bit >= 2 && dealt < level[LEVEL_WARP].count) level[LEVEL_WARP].basis[dealt++] = row;
    else add_basis(&level[LEVEL_REGISTER], row);
  }
  bool serves = given && layout_is_plain(given) && given->level[LEVEL_REGISTER].basis[0] == 1 &&
                given->level[LEVEL_REGISTER].basis[1] == 2 &&
                !memcmp(&given->level[LEVEL_LANE], &level[LEVEL_LANE], sizeof *level) &&
                !memcmp(&given->level[LEVEL_BLOCK], &level[LEVEL_BLOCK], sizeof *level);
  return serves ? *given : layout;
}

static Object *copy_rows(Evaluator *ev, const Call *call) {
  enum { DESCRIPTOR, ROWS, COLUMN, SOURCE, MIN_ROWS = 4 };
  require_features(ev->kernel, ev->b->at, FEATURE_TMA_GATHER, call->name);
  bool gathers = call->variant == OP_TMA_LOAD;
  Values operands = gathers ? load_operands(ev, call) : tma_operands(ev, call, SOURCE);
  const Type *block = operands.items[0]->type, *buffer = operands.items[1]->type;
  if (block->shape.rank != 2 || block->shape.extent[0] != 1)
    reject_argument(ev, call, DESCRIPTOR, "a descriptor whose block is one row of a matrix");
  Object *rows = tensor_argument(ev, call, ROWS);
  if (rank_of(rows) != 1 || !is_integer(rows) || shape_is_padded(shape_of(rows)))
    reject_argument(ev, call, ROWS, "a 1-D tensor of a power of two of integers");
  if (buffer->shape.rank != 2 || buffer->shared->dims.rank != 2 ||
      buffer->shape.extent[0] != shape_of(rows)->extent[0] ||
      element_bytes(buffer) != element_bytes(block) ||
      (block->shape.extent[1] != buffer->shape.extent[1] &&
       block->shape.extent[1] != 1 << shared_block_part(buffer->shared).dims.bits[1]))
    REJECT(ev, "%d rows of %s do not make %s", shape_of(rows)->extent[0], type_text(ev->ctx, block),
           type_text(ev->ctx, buffer));
  Layout layout = rows_layout(ev, rows->type->layout, buffer->shared);
  if (register_count(&layout) < MIN_ROWS) reject_argument(ev, call, ROWS, "4 or more for each CTA");
  PUSH(ev->ctx, operands, build_convert(ev->b, cast_to(ev, rows, SCALAR_I32)->value, &layout));
  push_scalars(ev, call, COLUMN, 1, SCALAR_I32, &operands);
  if (gathers) build_load(ev, call, &operands);
  else build_node(ev->b, OP_TMA_STORE, operands.count, operands.items);
  return NULL;
}

static const Builtin rows_builtins[] = {
    {"async_gather(tensor_desc, x_offsets, y_offset, barrier, result, pred=True, multicast=False)",
     copy_rows, OP_TMA_LOAD},
    {"async_scatter(tensor_desc, x_offsets, y_offset, src)", copy_rows, OP_TMA_STORE},
};

const BuiltinTable tma_rows_table = {BLACKWELL ".tma", BUILTINS(rows_builtins),
                                     GLUON ".nvidia.hopper.tma"};
