// debug.c: prints, assertions, and the author's promises to the compiler.
#include <string.h>

#include "base/bits.h"
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

// Values follow ": ", and a space sets the text off from the program's number before it.
static const char *print_prefix(Evaluator *ev, const char *prefix, bool has_values) {
  Text text = {.ctx = ev->ctx};
  size_t length = strlen(prefix);
  if (has_values && length && prefix[length - 1] == ' ') length--;
  if (has_values && length && prefix[length - 1] == ':') length--;
  if (length && prefix[0] != ' ') text_put(&text, " ");
  text_append(&text, prefix, length);
  text_put(&text, has_values ? ": " : "");
  return text_string(&text);
}

static Object *device_print(Evaluator *ev, const Call *call) {
  const char *prefix = string_argument(ev, call, 0);
  const Object *given = call->args[1];
  Values values = {0};
  for (int i = 0; i < given->count; i++)
    PUSH(ev->ctx, values, to_tensor(ev, given->items[i])->value);
  Node *node = build_node(ev->b, OP_PRINT, values.count, values.items);
  node->attributes.text = print_prefix(ev, prefix, given->count > 0);
  node->attributes.flags = bool_argument(ev, call, 2) ? FLAG_HEX : 0;
  return NULL;
}

void assert_tensor(Evaluator *ev, Object *condition, const char *message) {
  if (!ev->kernel->options.debug) return;
  Value *holds = cast_to(ev, condition, SCALAR_I1)->value;
  int64_t constant;
  if (constant_integer(holds, &constant) && constant) return;
  build_node(ev->b, OP_ASSERT, OPERANDS(holds))->attributes.text = message;
}

static void assert_where(Evaluator *ev, Object *condition, Object *mask, const char *message) {
  if (mask)
    condition = select_tensor(ev, mask, cast_to(ev, condition, SCALAR_I1), bool_object(ev, true));
  assert_tensor(ev, condition, message);
}

static Object *device_assert(Evaluator *ev, const Call *call) {
  Object *condition = tensor_argument(ev, call, 0);
  assert_where(ev, condition, optional_tensor(ev, call, 2), object_str(ev, call->args[1]));
  return NULL;
}

static Object *expect_zero(Evaluator *ev, const Call *call) {
  Object *is_zero = tensor_unary(ev, OPERATOR_NOT, tensor_argument(ev, call, 0));
  assert_where(ev, is_zero, tensor_argument(ev, call, 1),
               "expect_zero found a value that is not 0");
  return call->args[0];
}

static Object *barrier(Evaluator *ev, const Call *call) {
  (void)call;
  build_node(ev->b, OP_BARRIER, 0, NULL);
  return NULL;
}

static Object *assume(Evaluator *ev, const Call *call) {
  Object *condition = cast_to(ev, call->args[0], SCALAR_I1);
  if (!made_by(condition->value, OP_CONST))
    build_node(ev->b, OP_ASSUME, OPERANDS(condition->value));
  return NULL;
}

Object *hint_tensor(Evaluator *ev, Object *x, Hint hint, const int *per_dimension) {
  size_t size = (size_t)max_int(rank_of(x), 1) * sizeof *per_dimension;
  Attributes attributes = {.mode = (int)hint, .list = duplicate(ev->ctx, per_dimension, size)};
  if (made_by(x->value, OP_CONST)) return x;
  return tensor_object(ev, build_value(ev->b, OP_HINT, x->type, &attributes, OPERANDS(x->value)),
                       x);
}

// Programs also write a hint as a statement and go on using its operand. This is the one place
// where an object changes: to an equal value, and only one that is in scope wherever the old is.
static Object *promise(Evaluator *ev, const Call *call) {
  if (is_number(call->args[0])) return call->args[0];
  Object *x = tensor_argument(ev, call, 0);
  int sizes[MAX_RANK], count = ints_argument(ev, call, 1, sizes, MAX_RANK);
  if (count != max_int(rank_of(x), 1))
    reject_argument(ev, call, 1, "one integer for each dimension of the input");
  for (int d = 0; d < count; d++) sizes[d] = sizes[d] > 0 ? sizes[d] & -sizes[d] : 1;
  Object *hinted = hint_tensor(ev, x, (Hint)call->variant, sizes);
  if (defining_region(x->value) == ev->b->region) x->value = hinted->value;
  return hinted;
}

static const Builtin builtins[] = {
    {"multiple_of(input, values)", promise, HINT_MULTIPLE_OF},
    {"max_contiguous(input, values)", promise, HINT_CONTIGUOUS},
    {"max_constancy(input, values)", promise, HINT_CONSTANT},
    {"assume(cond)", assume, 0},
    {"expect_zero(x, mask)", expect_zero, 0},
    {"debug_barrier()", barrier, 0},
    {"device_print(prefix, *args, hex=False)", device_print, 0},
    {"device_assert(cond, msg='', mask=None)", device_assert, 0},
};

const BuiltinTable debug_table = {"language.tensors", BUILTINS(builtins), NULL};
