// synchronization.c: roles, and the barriers and fences that an author writes.
#include "lang/gl/gluon.h"

Value *predicate_argument(Evaluator *ev, const Call *call, int index) {
  Object *when = tensor_argument(ev, call, index);
  if (rank_of(when) || !is_integer(when)) reject_argument(ev, call, index, "a scalar condition");
  Value *holds = cast_to(ev, when, SCALAR_I1)->value;
  int64_t known;
  return constant_integer(holds, &known) && known ? NULL : holds;
}

Value *mbarrier_argument(Evaluator *ev, const Call *call, int index) {
  require_features(ev->kernel, ev->b->at, FEATURE_MBARRIER, "an mbarrier");
  Value *buffer = buffer_argument(ev, call, index);
  const Type *type = buffer->type;
  if (element_bits(type) != 64 ||
      shape_elements(&type->shape) != 1 << span_of(&type->shared->blocks).rank ||
      type->shared->origin)
    reject_argument(ev, call, index, "an mbarrier: one int64 in shared memory, got by index()");
  return buffer;
}

int count_argument(Evaluator *ev, const Call *call, int index) {
  int count = int_argument(ev, call, index);
  if (count < 0) reject_argument(ev, call, index, "a count, not below 0");
  return count;
}

// Roles.

enum { MAX_REGISTERS = 256, MAX_RESIDENT_BLOCKS = 32 };

static void check_partition(Evaluator *ev, const Call *call, const Object *partition) {
  if (!is_sequence(partition) || partition->count != 2 || !is_sequence(partition->items[1]))
    reject_argument(ev, call, 0, "a list of pairs of a function and a tuple of its arguments");
}

static void size_workers(Evaluator *ev, const Call *call, Node *roles) {
  enum { MAX_PARTITIONS = 32 };
  int warps[MAX_PARTITIONS], registers[MAX_PARTITIONS] = {0}, count = roles->regions.count - 1;
  if (ints_argument(ev, call, 1, warps, MAX_PARTITIONS) != count)
    reject_argument(ev, call, 1, "one count for each worker partition");
  if (!is_none(call->args[2]) && ints_argument(ev, call, 2, registers, MAX_PARTITIONS) != count)
    reject_argument(ev, call, 2, "one count for each worker partition");
  for (int i = 0; i < count; i++) {
    if (warps[i] < 1 || warps[i] > 32 || !is_power_of_two((uint64_t)warps[i]))
      reject_argument(ev, call, 1, "powers of two, up to 32");
    if (registers[i] < 0 || registers[i] > MAX_REGISTERS)
      reject_argument(ev, call, 2, "counts up to 256");
    region(roles, i + 1)->warps = warps[i];
    region(roles, i + 1)->registers = registers[i];
  }
}

static Object *warp_specialize(Evaluator *ev, const Call *call) {
  Object *partitions = call->args[0];
  if (!is_sequence(partitions) || !partitions->count) check_partition(ev, call, none_object(ev));
  if (ev->kernel->chip->vendor != VENDOR_NVIDIA)
    REJECT(ev, "warp_specialize is not available on %s", ev->kernel->chip->name);
  for (const Region *outer = ev->b->region; outer->owner; outer = outer->owner->parent)
    if (outer->owner->op == OP_ROLES) REJECT(ev, "warp_specialize cannot be nested");
  Node *roles = build_node(ev->b, OP_ROLES, 0, NULL);
  for (int i = 0; i < partitions->count; i++) {
    check_partition(ev, call, partitions->items[i]);
    add_region(ev->kernel, roles);
  }
  size_workers(ev, call, roles);
  Object *returned = NULL;
  for (int i = 0; i < partitions->count; i++) {
    Object *function = partitions->items[i]->items[0], *arguments = partitions->items[i]->items[1];
    Object *own =
        call_in_region(ev, region(roles, i), function, arguments->count, arguments->items);
    Values yielded = {0};
    if (i == 0) flatten_object(ev, returned = own, &yielded);
    Builder inside = builder_in(ev->b, region(roles, i));
    build_node(&inside, OP_YIELD, yielded.count, yielded.items);
    for (int v = 0; v < yielded.count; v++) add_result(ev->kernel, roles, yielded.items[v]->type);
  }
  Value *const *results = roles->results.items;
  return rebuild_object(ev, returned, &results);
}

static Object *num_warps(Evaluator *ev, const Call *call) {
  (void)call;
  return integer_object(ev, warps_at(ev->kernel, ev->b->region));
}

// Nothing that depends on the number of warps may have been built yet.
static Object *set_options(Evaluator *ev, const Call *call) {
  Kernel *kernel = ev->kernel;
  bool is_first = ev->b->region == kernel->body;
  for (const Node *node = kernel->body->first; node; node = node->next)
    is_first &= node->op == OP_HINT || node->op == OP_CONST ? !is_tile(result(node, 0)) : false;
  if (!is_first) REJECT(ev, "set_options must come before all else that the kernel does");
  int warps = is_none(call->args[0]) ? kernel->options.warps : count_argument(ev, call, 0);
  if (!is_power_of_two((uint64_t)warps) ||
      warps > kernel->chip->max_threads / kernel->chip->warp_size)
    reject_argument(ev, call, 0, "a power of two, of no more threads than a block can have");
  kernel->options.warps = warps;
  kernel->record.threads = warps * kernel->chip->warp_size;
  if (!is_none(call->args[3])) kernel->options.resident_blocks = count_argument(ev, call, 3);
  if (kernel->options.resident_blocks > MAX_RESIDENT_BLOCKS)
    reject_argument(ev, call, 3, "at most 32");
  if (!is_none(call->args[2]))
    kernel->shared_budget = min_int(count_argument(ev, call, 2), kernel->chip->shared_bytes);
  if (!is_none(call->args[1])) kernel->options.max_registers = count_argument(ev, call, 1);
  if (kernel->options.max_registers > MAX_REGISTERS) reject_argument(ev, call, 1, "at most 256");
  return NULL;
}

static Object *share(Evaluator *ev, const Call *call) {
  if (!ev->kernel->options.resident_blocks)
    REJECT(ev, "%s needs set_options(resident_blocks=...)", call->name);
  const Type *type = scalar_type(ev->kernel, SCALAR_I32);
  return tensor_object(
      ev, build_value(ev->b, OP_SHARE, type, &(Attributes){.mode = call->variant}, 0, NULL), NULL);
}

static Object *barrier(Evaluator *ev, const Call *call) {
  Node *node = build_node(ev->b, OP_BARRIER, 0, NULL);
  if (call->count && bool_argument(ev, call, 0)) node->attributes.flags = FLAG_CLUSTER;
  return NULL;
}

static const Builtin role_builtins[] = {
    {"warp_specialize(functions_and_args, worker_num_warps, worker_num_regs=None)", warp_specialize,
     0},
    {"num_warps()", num_warps, 0},
    {"first_program()", share, false},
    {"program_step()", share, true},
    {"set_options(*, num_warps=None, maxnreg=None, shared_budget=None, resident_blocks=None)",
     set_options, 0},
    {"thread_barrier()", barrier, 0},
    {"barrier(*, cluster=False)", barrier, 0},
};

const BuiltinTable role_table = {GLUON, BUILTINS(role_builtins), NULL};

// Mbarriers.

static Object *mbarrier_layout(Evaluator *ev, const Call *call) {
  Object *one = integer_object(ev, 1);
  return make_named_layout(ev, NAMED_SWIZZLED,
                           OBJECTS(one, one, one, integer_list(ev, 1, (int[]){0}), call->args[0]));
}

static Object *cluster_mbarrier_layout(Evaluator *ev, const Call *call) {
  int bits = log2_floor((uint64_t)count_argument(ev, call, 0)), paired = bool_argument(ev, call, 1);
  Objects bases = {0};
  for (int bit = 0; bit < bits; bit++)
    PUSH(ev->ctx, bases, integer_list(ev, 1, (int[]){1 << bit >> paired}));
  return call_named(ev, GLUON ".nvidia.ampere.mbarrier.MBarrierLayout",
                    OBJECTS(list_object(ev, bases.count, bases.items)));
}

// A layout for a larger cluster than the kernel's says nothing of it.
int sharing_blocks(Evaluator *ev, const Call *call, int index) {
  Object *named = field_of(call->args[index], "layout");
  const Object *bases = field_of(named, "cga_layout");
  if (!bases) bases = field_of(named, "block_bases");
  uint32_t described = is_sequence(bases) ? (uint32_t)low_bits(min_int(bases->count, 32)) : 0;
  if (described >= (uint32_t)ev->kernel->record.cluster_blocks) return 0;
  return (int)(described & ~dividing_blocks(buffer_argument(ev, call, index)->type->shared));
}

Value *own_mbarrier_argument(Evaluator *ev, const Call *call, int index) {
  Value *mbarrier = mbarrier_argument(ev, call, index);
  if (sharing_blocks(ev, call, index))
    reject_argument(ev, call, index, "an mbarrier that each CTA has for itself");
  return mbarrier;
}

static Object *allocate_mbarrier(Evaluator *ev, const Call *call) {
  int blocks = ev->kernel->record.cluster_blocks, paired = bool_argument(ev, call, 1);
  if (paired && blocks == 1) REJECT(ev, "an mbarrier for two CTAs needs num_ctas of 2 or more");
  bool is_batch = !is_none(call->args[0]);
  int shape[] = {is_batch ? count_argument(ev, call, 0) : 1, blocks >> paired};
  Object *layout = call_named(ev, GLUON ".nvidia.ampere.mbarrier.MBarrierLayout.multicta",
                              OBJECTS(integer_object(ev, blocks), call->args[1]));
  return call_named(ev, GLUON ".allocate_shared_memory",
                    OBJECTS(type_object(ev, scalar_type(ev->kernel, SCALAR_I64), NULL),
                            integer_list(ev, 1 + is_batch, shape + !is_batch), layout));
}

static Object *mbarrier_init(Evaluator *ev, const Call *call) {
  Node *init = build_node(ev->b, OP_MBARRIER_INIT, OPERANDS(mbarrier_argument(ev, call, 0)));
  init->attributes.number = count_argument(ev, call, 1);
  init->attributes.axis = sharing_blocks(ev, call, 0);
  return NULL;
}

static Object *mbarrier_invalidate(Evaluator *ev, const Call *call) {
  Value *mbarrier = mbarrier_argument(ev, call, 0);
  build_node(ev->b, OP_MBARRIER_INVALIDATE, OPERANDS(mbarrier));
  return NULL;
}

// Buffers stay live while copies into them are in flight, so `deps` has nothing left to say.
static Object *mbarrier_wait(Evaluator *ev, const Call *call) {
  Value *mbarrier = mbarrier_argument(ev, call, 0);
  Object *phase = tensor_argument(ev, call, 1);
  if (rank_of(phase) || !is_integer(phase)) reject_argument(ev, call, 1, "an integer scalar");
  Value *parity = cast_to(ev, phase, SCALAR_I32)->value, *when = predicate_argument(ev, call, 2);
  build_node(ev->b, OP_MBARRIER_WAIT, OPERANDS(mbarrier, when, parity))->attributes = (Attributes){
      .axis = sharing_blocks(ev, call, 0), .flags = bool_argument(ev, call, 4) ? FLAG_COMPLETE : 0};
  return NULL;
}

static Object *mbarrier_arrive(Evaluator *ev, const Call *call) {
  Value *mbarrier = mbarrier_argument(ev, call, 0), *when = predicate_argument(ev, call, 2);
  Node *arrive = build_node(ev->b, OP_MBARRIER_ARRIVE, OPERANDS(mbarrier, when));
  arrive->attributes.number = count_argument(ev, call, 1);
  arrive->attributes.axis = sharing_blocks(ev, call, 0);
  if (int_argument(ev, call, 4))
    REJECT(ev, "no chip that Kiln compiles for has a multicast arrive");
  if (bool_argument(ev, call, 3)) arrive->attributes.flags = FLAG_EACH_WARP;
  return NULL;
}

static Object *mbarrier_expect(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_TMA, "mbarrier.expect");
  Value *mbarrier = mbarrier_argument(ev, call, 0), *when = predicate_argument(ev, call, 2);
  Node *expect = build_node(ev->b, OP_MBARRIER_EXPECT, OPERANDS(mbarrier, when));
  expect->attributes.axis = sharing_blocks(ev, call, 0);
  expect->attributes.number = count_argument(ev, call, is_none(call->args[3]) ? 1 : 3);
  return NULL;
}

// An ordinary store, whose bytes then count on the mbarrier.
static Object *async_store(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_CLUSTERS, call->name);
  buffer_argument(ev, call, 0);
  call_object(ev, get_attribute(ev, call->args[0], "store"), OBJECTS(call->args[1]));
  Value *mbarrier = own_mbarrier_argument(ev, call, 2);
  Node *done = build_node(ev->b, OP_MBARRIER_EXPECT, OPERANDS(mbarrier, NULL));
  done->attributes.flags = FLAG_COMPLETE;
  done->attributes.number = (int64_t)get_attribute(ev, call->args[0], "nbytes_per_cta")->integer;
  return NULL;
}

static Object *proxy_fence(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_TMA, call->name);
  Node *fence = build_node(ev->b, OP_PROXY_FENCE, 0, NULL);
  if (!call->count || bool_argument(ev, call, 0)) fence->attributes.flags = FLAG_CLUSTER;
  return NULL;
}

static const Builtin ampere_mbarrier_builtins[] = {
    {"MBarrierLayout(cga_layout=None)", mbarrier_layout, 0},
    {"MBarrierLayout.multicta(num_ctas, two_cta=False)", cluster_mbarrier_layout, 0},
    {"allocate_mbarrier(batch=None, two_ctas=False)", allocate_mbarrier, 0},
    {"init(mbarrier, count)", mbarrier_init, 0},
    {"invalidate(mbarrier)", mbarrier_invalidate, 0},
    {"wait(mbarrier, phase, pred=True, deps=(), *, is_last=False)", mbarrier_wait, 0},
    {"arrive(mbarrier, *, count=1, pred=True, each_warp=False, cta_mask=0)", mbarrier_arrive, 0},
};
static const Builtin hopper_mbarrier_builtins[] = {
    {"expect(mbarrier, bytes=None, pred=True, *, bytes_per_cta=None)", mbarrier_expect, 0},
    {"fence_init_release_cluster()", proxy_fence, 0},
};
static const Builtin fence_builtins[] = {
    {"fence_async_shared(cluster=False)", proxy_fence, 0},
    {"async_store(dst, value, mbarrier)", async_store, 0},
};

const BuiltinTable ampere_mbarrier_table = {GLUON ".nvidia.ampere.mbarrier",
                                            BUILTINS(ampere_mbarrier_builtins), NULL};
const BuiltinTable hopper_mbarrier_table = {GLUON ".nvidia.hopper.mbarrier",
                                            BUILTINS(hopper_mbarrier_builtins),
                                            GLUON ".nvidia.ampere.mbarrier"};
const BuiltinTable hopper_fence_table = {GLUON ".nvidia.hopper", BUILTINS(fence_builtins), NULL};
const BuiltinTable blackwell_fence_table = {GLUON ".nvidia.blackwell", BUILTINS(fence_builtins),
                                            NULL};

// Clusters.

static Object *cluster_barrier(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_CLUSTERS, "a cluster barrier");
  bool is_relaxed = call->count && bool_argument(ev, call, 0);
  Node *node = build_node(ev->b, OP_BARRIER, 0, NULL);
  node->attributes.flags = FLAG_CLUSTER | (is_relaxed ? FLAG_RELAXED : 0);
  node->attributes.mode = call->variant;
  return NULL;
}

static const Builtin cluster_builtins[] = {
    {"arrive(relaxed=False)", cluster_barrier, BARRIER_ARRIVE},
    {"wait()", cluster_barrier, BARRIER_WAIT},
    {"barrier(relaxed=False)", cluster_barrier, BARRIER_WHOLE},
};

const BuiltinTable cluster_table = {GLUON ".nvidia.hopper.cluster", BUILTINS(cluster_builtins),
                                    NULL};

// Cluster launch control.

static Object *try_cancel(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_TENSOR_MEMORY, call->name);
  Value *response = buffer_argument(ev, call, 0);
  const Type *type = response->type;
  if (element_bits(type) != 64 || shape_elements(&type->shape) != 2 || type->shared->origin ||
      type->shared->padding_count || dividing_blocks(type->shared))
    reject_argument(ev, call, 0, "two int64 in shared memory, both in every CTA");
  build_node(ev->b, OP_TRY_CANCEL, OPERANDS(response, own_mbarrier_argument(ev, call, 1)))
      ->attributes.flags = ev->kernel->record.cluster_blocks > 1 ? FLAG_CLUSTER : 0;
  return NULL;
}

static const Builtin launch_control[] = {{"try_cancel(result, barrier)", try_cancel, 0}};

const BuiltinTable launch_control_table = {BLACKWELL ".clc", BUILTINS(launch_control),
                                           BLACKWELL "._response"};
