// access.c: loads and stores through pointers. A boolean takes a byte in memory.
#include <math.h>

#include "lang/tl/block_pointer.h"
#include "lang/tl/tables.h"

static bool is_empty_string(const Object *x) { return x->kind == OBJECT_STRING && !x->string[0]; }

int optional_choice(Evaluator *ev, const Call *call, int index, const char *const *choices) {
  return is_empty_string(call->args[index]) ? -1 : choice_argument(ev, call, index, choices, -1);
}

Cache cache_argument(Evaluator *ev, const Call *call, int index, bool stores) {
  static const char *const names[2][5] = {{".ca", ".cg", ".cs", ".cv"},
                                          {".wb", ".cg", ".cs", ".wt"}};
  static const Cache caches[2][5] = {{CACHE_DEFAULT, CACHE_CA, CACHE_CG, CACHE_CS, CACHE_CV},
                                     {CACHE_DEFAULT, CACHE_WB, CACHE_CG, CACHE_CS, CACHE_WT}};
  return caches[stores][1 + optional_choice(ev, call, index, names[stores])];
}

Access cache_arguments(Evaluator *ev, const Call *call, int index, bool stores) {
  static const char *const evictions[] = {"evict_first", "evict_last", NULL};
  return (Access){.cache = cache_argument(ev, call, index, stores),
                  .eviction = (Eviction)(1 + optional_choice(ev, call, index + 1, evictions))};
}

static void check_operands(Evaluator *ev, const PointerAccess *access, bool writes) {
  const Object *pointer = access->pointer, *mask = access->mask, *value = access->value;
  if (!is_pointer(pointer)) REJECT(ev, "expected a pointer, not %s", dtype_text(ev, pointer));
  if (writes && pointer->is_const) REJECT(ev, "Cannot store to a constant pointer");
  if (mask && !has_element(mask, SCALAR_I1))
    REJECT(ev, "a mask must be boolean, not %s", dtype_text(ev, mask));
  if (!rank_of(pointer) && ((mask && rank_of(mask)) || (value && rank_of(value))))
    REJECT(ev, "the %s cannot be a block when the pointer is a scalar",
           mask && rank_of(mask) ? "mask" : "value");
}

void prepare_access(Evaluator *ev, PointerAccess *access, bool writes) {
  check_operands(ev, access, writes);
  Object *pointer = access->pointer;
  if (pointer->type->pointer_depth == 1 && pointer->type->element == SCALAR_I1)
    pointer = cast_to_pointer(ev, pointer, SCALAR_I8);
  Object *all[] = {pointer, access->mask, access->value};
  if (all[2])
    all[2] =
        cast_tensor(ev, all[2], type_object(ev, pointee_type(ev->kernel, pointer->type), NULL));
  broadcast_together(ev, 3, all);
  if (writes && shape_elements(shape_of(all[0])) != shape_elements(shape_of(pointer)))
    REJECT(ev, "Expected pointer argument to have shape %s but got %s",
           shape_text(ev->ctx, shape_of(all[0])), shape_text(ev->ctx, shape_of(pointer)));
  int64_t constant;
  bool always = all[1] && constant_integer(all[1]->value, &constant) && constant;
  access->pointer = all[0];
  access->mask = always ? NULL : all[1];
  access->value = all[2];
}

Object *load_tensor(Evaluator *ev, PointerAccess access) {
  bool is_bool =
      access.pointer->type->pointer_depth == 1 && access.pointer->type->element == SCALAR_I1;
  prepare_access(ev, &access, false);
  Value *other = access.mask ? value_or_null(access.value) : NULL;
  if (made_by(other, OP_CONST) && !other->node->attributes.number) other = NULL;
  Value *value = build_value(ev->b, OP_LOAD, pointee_type(ev->kernel, access.pointer->type),
                             &access.attributes,
                             OPERANDS(access.pointer->value, value_or_null(access.mask), other));
  Object *loaded = with_const(ev, tensor_object(ev, value, access.pointer), false);
  return is_bool ? cast_to(ev, loaded, SCALAR_I1) : loaded;
}

void store_tensor(Evaluator *ev, PointerAccess access) {
  prepare_access(ev, &access, true);
  Node *node =
      build_node(ev->b, OP_STORE,
                 OPERANDS(access.pointer->value, value_or_null(access.mask), access.value->value));
  node->attributes = access.attributes;
}

// The pointer is argument 0. A block pointer brings its own mask, from `boundary_check`.
static PointerAccess addressed(Evaluator *ev, const Call *call, int mask_index, int check_index) {
  Object *mask = optional_tensor(ev, call, mask_index);
  if (is_record(call->args[0], &block_pointer_class)) {
    if (mask) REJECT(ev, "a block pointer takes `boundary_check` instead of `mask`");
    return block_pointer_access(ev, call, check_index);
  }
  const Object *checked = call->args[check_index];
  if (!is_none(checked) && (!is_sequence(checked) || checked->count))
    REJECT(ev, "`boundary_check` needs a block pointer\nhint: use `mask`");
  return (PointerAccess){.pointer = tensor_argument(ev, call, 0), .mask = mask};
}

static Object *load(Evaluator *ev, const Call *call) {
  PointerAccess access = addressed(ev, call, 1, 3);
  access.value = optional_tensor(ev, call, 2);
  if (access.value && is_none(call->args[1])) REJECT(ev, "`other` cannot be given without `mask`");
  if (is_record(call->args[0], &block_pointer_class)) {
    if (pads_with_nan(ev, call, 4, access.pointer))
      access.value = to_tensor(ev, float_object(ev, NAN));
  } else if (truth_of(ev, call->args[4])) {
    REJECT(ev, "`padding_option` needs a block pointer\nhint: use `other`");
  }
  access.attributes.access = cache_arguments(ev, call, 5, false);
  access.attributes.flags = bool_argument(ev, call, 7) ? FLAG_VOLATILE : 0;
  return load_tensor(ev, access);
}

static Object *store(Evaluator *ev, const Call *call) {
  PointerAccess access = addressed(ev, call, 2, 3);
  access.value = tensor_argument(ev, call, 1);
  access.attributes.access = cache_arguments(ev, call, 4, true);
  store_tensor(ev, access);
  return NULL;
}

static const Builtin builtins[] = {
    {"load(pointer, mask=None, other=None, boundary_check=(), padding_option='', "
     "cache_modifier='', eviction_policy='', volatile=False)",
     load, 0},
    {"store(pointer, value, mask=None, boundary_check=(), cache_modifier='', eviction_policy='')",
     store, 0},
};

const BuiltinTable access_table = {"language.tensors", BUILTINS(builtins), NULL};
