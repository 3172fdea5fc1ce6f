// copies.c: asynchronous copies, by threads and by the copy engine.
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

static Object *tma_load(Evaluator *ev, const Call *call) {
  enum { DESCRIPTOR, COORDINATES, MBARRIER, BUFFER, WHEN, MULTICAST };
  Values operands = tma_operands(ev, call, BUFFER);
  PUSH(ev->ctx, operands, own_mbarrier_argument(ev, call, MBARRIER));
  PUSH(ev->ctx, operands, predicate_argument(ev, call, WHEN));
  push_block_offsets(ev, call->args[DESCRIPTOR], call->args[COORDINATES], &operands);
  Node *load = build_node(ev->b, OP_TMA_LOAD, operands.count, operands.items);
  if (bool_argument(ev, call, MULTICAST)) load->attributes.flags = FLAG_CLUSTER;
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
  enum { DESCRIPTOR, COORDINATES, OFFSETS, MBARRIER, BUFFER, WHEN, MULTICAST };
  Values operands = tma_operands(ev, call, BUFFER);
  int rank = field_of(call->args[DESCRIPTOR], "shape")->count;
  if (rank == operands.items[0]->type->shape.rank)
    reject_argument(ev, call, DESCRIPTOR, "an im2col descriptor");
  PUSH(ev->ctx, operands, own_mbarrier_argument(ev, call, MBARRIER));
  PUSH(ev->ctx, operands, predicate_argument(ev, call, WHEN));
  push_scalars(ev, call, COORDINATES, rank, SCALAR_I32, &operands);
  push_scalars(ev, call, OFFSETS, rank - 2, SCALAR_I16, &operands);
  Node *load = build_node(ev->b, OP_TMA_LOAD, operands.count, operands.items);
  load->attributes.mode = rank;
  if (bool_argument(ev, call, MULTICAST)) load->attributes.flags = FLAG_CLUSTER;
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
