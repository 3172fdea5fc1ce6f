// amd.c: CDNA's matrix product, and accesses at 32-bit offsets from one base.
#include "lang/gl/gluon.h"

static void require_cdna(Evaluator *ev, const Call *call) {
  require_features(ev->kernel, ev->b->at, FEATURE_MFMA, call->name);
}

static Object *mfma(Evaluator *ev, const Call *call) {
  require_cdna(ev, call);
  return register_product(ev, call, OP_WARP_MMA, laid_out_argument(ev, call, 0),
                          laid_out_argument(ev, call, 1));
}

// `ptr` is at `index`, and `offsets` after it.
static PointerAccess near_base(Evaluator *ev, const Call *call, int index, int mask_index) {
  require_cdna(ev, call);
  Object *base = tensor_argument(ev, call, index), *offsets = tensor_argument(ev, call, index + 1);
  if (!is_pointer(base) || rank_of(base)) reject_argument(ev, call, index, "a scalar pointer");
  if (!rank_of(offsets) || !(has_element(offsets, SCALAR_I32) || has_element(offsets, SCALAR_U32)))
    reject_argument(ev, call, index + 1, "a tensor of int32 or uint32");
  return (PointerAccess){.pointer = tensor_binary(ev, OPERATOR_ADD, base, offsets),
                         .mask = optional_tensor(ev, call, mask_index),
                         .attributes.flags = FLAG_NEAR_BASE};
}

// `other` is at `index`, and the cache modifier after it.
static Object *load_with(Evaluator *ev, const Call *call, PointerAccess access, int index) {
  access.value = optional_tensor(ev, call, index);
  if (access.value && !access.mask) REJECT(ev, "`other` cannot be given without `mask`");
  access.attributes.access.cache = cache_argument(ev, call, index + 1, false);
  return load_tensor(ev, access);
}

static Object *buffer_load(Evaluator *ev, const Call *call) {
  return load_with(ev, call, near_base(ev, call, 0, 2), 3);
}

static Object *buffer_store(Evaluator *ev, const Call *call) {
  PointerAccess access = near_base(ev, call, 1, 3);
  access.value = tensor_argument(ev, call, 0);
  access.attributes.access.cache = cache_argument(ev, call, 4, true);
  store_tensor(ev, access);
  return NULL;
}

static Object *buffer_atomic(Evaluator *ev, const Call *call) {
  PointerAccess access = near_base(ev, call, 0, 3);
  access.value = tensor_argument(ev, call, 2);
  access.attributes = (Attributes){.access = ordering_arguments(ev, call)};
  return atomic_update(ev, (Atomic)call->variant, access);
}

#define ATOMIC_PARAMETERS "(ptr, offsets, value, mask=None, sem=None, scope=None)"
static const Builtin cdna_builtins[] = {
    {"mfma(a, b, acc)", mfma, 0},
    {"buffer_load(ptr, offsets, mask=None, other=None, cache=None)", buffer_load, 0},
    {"buffer_store(stored_value, ptr, offsets, mask=None, cache=None)", buffer_store, 0},
    {"buffer_atomic_add" ATOMIC_PARAMETERS, buffer_atomic, ATOMIC_ADD},
    {"buffer_atomic_min" ATOMIC_PARAMETERS, buffer_atomic, ATOMIC_MIN},
    {"buffer_atomic_max" ATOMIC_PARAMETERS, buffer_atomic, ATOMIC_MAX},
    {"buffer_atomic_and" ATOMIC_PARAMETERS, buffer_atomic, ATOMIC_AND},
    {"buffer_atomic_or" ATOMIC_PARAMETERS, buffer_atomic, ATOMIC_OR},
    {"buffer_atomic_xor" ATOMIC_PARAMETERS, buffer_atomic, ATOMIC_XOR},
    {"buffer_atomic_xchg" ATOMIC_PARAMETERS, buffer_atomic, ATOMIC_EXCHANGE},
};

const BuiltinTable cdna_table = {GLUON ".amd.cdna3", BUILTINS(cdna_builtins), NULL};

// Copies to the LDS. CDNA3 can only send single words there in the background, so they pass through
// registers, and have landed before anything waits for them.

static Object *copy_to_shared(Evaluator *ev, const Call *call, Object *tile) {
  return call_object(ev, get_attribute(ev, call->args[0], "store"), OBJECTS(tile));
}

static Object *buffer_load_to_shared(Evaluator *ev, const Call *call) {
  buffer_argument(ev, call, 0);
  return copy_to_shared(ev, call, load_with(ev, call, near_base(ev, call, 1, 3), 4));
}

static Object *global_load_to_shared(Evaluator *ev, const Call *call) {
  require_cdna(ev, call);
  buffer_argument(ev, call, 0);
  PointerAccess access = {.pointer = tensor_argument(ev, call, 1),
                          .mask = optional_tensor(ev, call, 2)};
  return copy_to_shared(ev, call, load_with(ev, call, access, 3));
}

static Object *copy_group(Evaluator *ev, const Call *call) {
  require_cdna(ev, call);
  if (call->count) count_argument(ev, call, 0);
  return NULL;
}

static Object *load_shared_relaxed(Evaluator *ev, const Call *call) {
  require_cdna(ev, call);
  buffer_argument(ev, call, 0);
  return call_object(ev, get_attribute(ev, call->args[0], "load"), 1, call->args + 1);
}

static const Builtin copy_builtins[] = {
    {"buffer_load_to_shared(dest, ptr, offsets, mask=None, other=None, cache_modifier='')",
     buffer_load_to_shared, 0},
    {"global_load_to_shared(dest, ptr, mask=None, other=None, cache_modifier='')",
     global_load_to_shared, 0},
    {"commit_group()", copy_group, 0},
    {"wait_group(num_outstanding=0)", copy_group, 0},
    {"load_shared_relaxed(smem, layout)", load_shared_relaxed, 0},
};

const BuiltinTable cdna_copy_table = {GLUON ".amd.cdna4.async_copy", BUILTINS(copy_builtins), NULL};
