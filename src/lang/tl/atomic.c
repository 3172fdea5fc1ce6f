// atomic.c: atomic updates. Only addition exists for floats; the rest work on their bits.
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

static void check_element(Evaluator *ev, Atomic kind, const Object *value) {
  bool takes_16_bits =
      kind == ATOMIC_COMPARE_EXCHANGE || (kind == ATOMIC_ADD && is_float(value->type));
  if (element_bits(value->type) < (takes_16_bits ? 16 : 32) ||
      (is_pointer(value) && kind < ATOMIC_EXCHANGE))
    REJECT(ev, "atomic_%s does not support %s", atomic_names[kind], dtype_text(ev, value));
}

static Object *build_atomic(Evaluator *ev, Atomic kind, PointerAccess access, Object *expected) {
  access.attributes.mode = (int)kind;
  Value *old = build_value(ev->b, OP_ATOMIC, access.value->type, &access.attributes,
                           OPERANDS(access.pointer->value, value_or_null(access.mask),
                                    access.value->value, value_or_null(expected)));
  return tensor_object(ev, old, access.value);
}

static PointerAccess on_bits(Evaluator *ev, PointerAccess access, bool is_signed) {
  Scalar bits = integer_scalar(element_bits(access.value->type), is_signed);
  access.pointer = cast_to_pointer(ev, access.pointer, bits);
  access.value = bitcast_to(ev, access.value, bits);
  return access;
}

static Object *from_bits(Evaluator *ev, Object *bits, const Object *like) {
  if (is_pointer(like)) return cast_tensor(ev, bits, element_type_object(ev, like));
  return bitcast_to(ev, bits, like->type->element);
}

static Object *both(Evaluator *ev, Object *mask, Object *condition) {
  return mask ? tensor_binary(ev, OPERATOR_AND, mask, condition) : condition;
}

// Positive floats are ordered as their bits are, signed; negative ones the other way, unsigned.
static Object *float_extreme(Evaluator *ev, Atomic kind, PointerAccess access) {
  PointerAccess positive = on_bits(ev, access, true), negative = on_bits(ev, access, false);
  Object *is_negative = tensor_binary(ev, OPERATOR_LT, positive.value, integer_object(ev, 0));
  positive.mask = both(ev, access.mask, tensor_unary(ev, OPERATOR_NOT, is_negative));
  negative.mask = both(ev, access.mask, is_negative);
  Object *for_positive = build_atomic(ev, kind, positive, NULL);
  Object *for_negative =
      build_atomic(ev, kind == ATOMIC_MIN ? ATOMIC_MAX : ATOMIC_MIN, negative, NULL);
  return from_bits(ev, select_tensor(ev, is_negative, for_negative, for_positive), access.value);
}

Object *atomic_update(Evaluator *ev, Atomic kind, PointerAccess access) {
  prepare_access(ev, &access, true);
  check_element(ev, kind, access.value);
  if (is_integer(access.value) || kind == ATOMIC_ADD) return build_atomic(ev, kind, access, NULL);
  if (kind == ATOMIC_MIN || kind == ATOMIC_MAX) return float_extreme(ev, kind, access);
  return from_bits(ev, build_atomic(ev, kind, on_bits(ev, access, false), NULL), access.value);
}

Access ordering_arguments(Evaluator *ev, const Call *call) {
  static const char *const orders[] = {"relaxed", "acquire", "release", "acq_rel", NULL};
  static const char *const scopes[] = {"gpu", "cta", "sys", NULL};
  int order = optional_choice(ev, call, call->count - 2, orders);
  int scope = optional_choice(ev, call, call->count - 1, scopes);
  return (Access){.order = order < 0 ? ORDER_ACQUIRE_RELEASE : (MemoryOrder)order,
                  .scope = scope < 0 ? SCOPE_GPU : (MemoryScope)scope};
}

static Object *update(Evaluator *ev, const Call *call) {
  PointerAccess access = {.attributes.access = ordering_arguments(ev, call)};
  access.pointer = tensor_argument(ev, call, 0);
  access.value = tensor_argument(ev, call, 1);
  access.mask = optional_tensor(ev, call, 2);
  return atomic_update(ev, (Atomic)call->variant, access);
}

static Object *compare_exchange(Evaluator *ev, const Call *call) {
  PointerAccess access = {.attributes.access = ordering_arguments(ev, call)}, expected = access;
  access.pointer = tensor_argument(ev, call, 0);
  access.value = tensor_argument(ev, call, 2);
  if (call->variant) access.mask = tensor_argument(ev, call, 3);
  prepare_access(ev, &access, true);
  check_element(ev, ATOMIC_COMPARE_EXCHANGE, access.value);
  expected.pointer = access.pointer;
  expected.value = tensor_argument(ev, call, 1);
  prepare_access(ev, &expected, true);
  PointerAccess bits = on_bits(ev, access, false);
  Object *old = build_atomic(ev, ATOMIC_COMPARE_EXCHANGE, bits, on_bits(ev, expected, false).value);
  return from_bits(ev, old, access.value);
}

#define UPDATE_PARAMETERS "(pointer, val, mask=None, sem=None, scope=None)"

static const Builtin builtins[] = {
    {"atomic_add" UPDATE_PARAMETERS, update, ATOMIC_ADD},
    {"atomic_min" UPDATE_PARAMETERS, update, ATOMIC_MIN},
    {"atomic_max" UPDATE_PARAMETERS, update, ATOMIC_MAX},
    {"atomic_and" UPDATE_PARAMETERS, update, ATOMIC_AND},
    {"atomic_or" UPDATE_PARAMETERS, update, ATOMIC_OR},
    {"atomic_xor" UPDATE_PARAMETERS, update, ATOMIC_XOR},
    {"atomic_xchg" UPDATE_PARAMETERS, update, ATOMIC_EXCHANGE},
    {"atomic_cas(pointer, cmp, val, sem=None, scope=None)", compare_exchange, false},
    {"_masked_atomic_cas(pointer, cmp, val, mask, sem=None, scope=None)", compare_exchange, true},
};

const BuiltinTable atomic_table = {"language.tensors", BUILTINS(builtins), NULL};
