// members.c: the attributes and methods of tensors.
#include <string.h>

#include "lang/tl/tensor.h"

static Object *shape(Evaluator *ev, const Call *call) {
  return shape_object(ev, shape_of(call->args[0]));
}

static Object *dtype(Evaluator *ev, const Call *call) {
  return element_type_object(ev, call->args[0]);
}

static Object *whole_type(Evaluator *ev, const Call *call) {
  return type_object(ev, call->args[0]->type, call->args[0]);
}

static Object *element_count(Evaluator *ev, const Call *call) {
  return integer_object(ev, shape_elements(shape_of(call->args[0])));
}

static Object *transposed(Evaluator *ev, const Call *call) {
  return call_named(ev, "language.trans", 1, call->args);
}

static Object *logical(Evaluator *ev, const Call *call) {
  Object *x = cast_to(ev, call->args[0], SCALAR_I1);
  return tensor_binary(ev, (Operator)call->variant, x, cast_to(ev, call->args[1], SCALAR_I1));
}

static Object *binary(Evaluator *ev, const Call *call) {
  return tensor_binary(ev, (Operator)call->variant, call->args[0], call->args[1]);
}

static Object *reflected(Evaluator *ev, const Call *call) {
  return tensor_binary(ev, (Operator)call->variant, call->args[1], call->args[0]);
}

static Object *unary(Evaluator *ev, const Call *call) {
  return tensor_unary(ev, (Operator)call->variant, call->args[0]);
}

static Object *subscript(Evaluator *ev, const Call *call) {
  return tensor_item(ev, call->args[0], call->args[1]);
}

// clang-format off
#define BOTH_WAYS(name, id) \
  {"__" name "__(self, other)", binary, OPERATOR_##id}, \
  {"__r" name "__(self, other)", reflected, OPERATOR_##id}

static const Builtin members[] = {
    {"dtype", dtype, 0},
    {"shape", shape, 0},
    {"type", whole_type, 0},
    {"numel", element_count, 0},
    {"T", transposed, 0},
    {"logical_and(self, other)", logical, OPERATOR_AND},
    {"logical_or(self, other)", logical, OPERATOR_OR},
    {"__getitem__(self, slices)", subscript, 0},
    {"__neg__(self)", unary, OPERATOR_NEG},
    {"__invert__(self)", unary, OPERATOR_INVERT},
    {"__not__(self)", unary, OPERATOR_NOT},
    BOTH_WAYS("add", ADD), BOTH_WAYS("sub", SUB), BOTH_WAYS("mul", MUL),
    BOTH_WAYS("truediv", DIV), BOTH_WAYS("floordiv", FLOOR_DIV), BOTH_WAYS("mod", MOD),
    BOTH_WAYS("lshift", SHL), BOTH_WAYS("rshift", SHR),
    BOTH_WAYS("and", AND), BOTH_WAYS("or", OR), BOTH_WAYS("xor", XOR),
    BOTH_WAYS("eq", EQ), BOTH_WAYS("ne", NE), BOTH_WAYS("lt", LT), BOTH_WAYS("le", LE),
    BOTH_WAYS("gt", GT), BOTH_WAYS("ge", GE),
};

// The functions of `language` that are methods too.
static const char *const forwarded[] = {
    "abs", "advance", "argmax", "argmin", "associative_scan", "atomic_add", "atomic_and",
    "atomic_cas", "atomic_max", "atomic_min", "atomic_or", "atomic_xchg", "atomic_xor",
    "broadcast_to", "cast", "cdiv", "ceil", "cos", "cumprod", "cumsum", "erf", "exp", "exp2",
    "expand_dims", "flip", "floor", "gather", "histogram", "item", "log", "log2", "max", "min",
    "permute", "ravel", "reduce", "reduce_or", "reshape", "rsqrt", "sigmoid", "sin", "softmax",
    "sort", "split", "sqrt", "sqrt_rn", "store", "sum", "trans", "view", "xor_sum",
};
// clang-format on

Object *tensor_attribute(Evaluator *ev, Object *x, const char *name) {
  if (!strcmp(name, "to")) name = "cast";
  for (int i = 0; i < COUNT_OF(forwarded); i++)
    if (!strcmp(name, forwarded[i]))
      return method_object(ev, find_named(ev, format_string(ev->ctx, "language.%s", name)), x);
  return find_member(ev, x, BUILTINS(members), name);
}
