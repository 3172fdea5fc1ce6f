// operators.c: Python's operators, on objects of any kind.
#include <string.h>

#include "lang/evaluator.h"

static bool is_comparison(Operator op) { return op >= OPERATOR_EQ && op <= OPERATOR_GE; }

static const char *special_name(Evaluator *ev, const char *prefix, Operator op) {
  return format_string(ev->ctx, "__%s%s__", prefix, operator_info[op].method);
}

static Object *ask_host(Evaluator *ev, Operator op, int count, Object *const *values) {
  bool is_keyword = op == OPERATOR_AND || op == OPERATOR_OR;
  const char *name =
      format_string(ev->ctx, "operator.%s%s", operator_info[op].method, is_keyword ? "_" : "");
  return host_operation(ev, name, count, values);
}

static bool is_identical(Evaluator *ev, Object *x, Object *y) {
  if (x == y) return true;
  bool has_identity = x->kind == OBJECT_HOST || x->depth;
  return x->kind == y->kind && !has_identity && objects_equal(ev, x, y);
}

static Object *contains(Evaluator *ev, Object *container, Object *item) {
  if (container->kind == OBJECT_HOST)
    return host_operation(ev, "operator.contains", OBJECTS(container, item));
  if (container->kind == OBJECT_STRING && item->kind == OBJECT_STRING)
    return bool_object(ev, strstr(container->string, item->string));
  Object *candidates = iterate(ev, container), *found = NULL;
  for (int i = 0; i < candidates->count; i++) {
    Object *equal = apply_binary(ev, OPERATOR_EQ, item, candidates->items[i]);
    if (is_tensor(equal)) found = found ? tensor_binary(ev, OPERATOR_OR, found, equal) : equal;
    else if (truth_of(ev, equal)) return equal;
  }
  return found ? found : bool_object(ev, false);
}

static Object *repeated_product(Evaluator *ev, Object *base, Wide exponent) {
  if (exponent == 1) return base;
  Object *root = repeated_product(ev, base, exponent / 2);
  Object *square = tensor_binary(ev, OPERATOR_MUL, root, root);
  return exponent % 2 ? tensor_binary(ev, OPERATOR_MUL, square, base) : square;
}

static Object *tensor_power(Evaluator *ev, Object *x, Object *y) {
  bool is_integer = is_tensor(x) && !is_float(x->type);
  if (is_whole_number(y) && !y->big && y->integer > 0) return repeated_product(ev, x, y->integer);
  if (is_whole_number(y) && !y->big && (!y->integer || !is_integer)) {
    Object *one = cast_tensor(ev, integer_object(ev, 1),
                              type_object(ev, element_type(ev->kernel, x->type), NULL));
    if (y->integer)
      return tensor_binary(ev, OPERATOR_DIV, one, repeated_product(ev, x, -y->integer));
    return call_named(ev, "language.where",
                      OBJECTS(tensor_binary(ev, OPERATOR_EQ, x, x), one, one));
  }
  // The product has the shape and type that the power should have.
  Object *like = tensor_binary(ev, OPERATOR_MUL, x, y);
  if (!is_float(like->type)) {
    if (!is_tensor(y)) REJECT(ev, "an integer tensor needs an exponent that is not negative");
    Object *element = dtype_object(ev, like->type->element);
    Object *base = cast_tensor(ev, x, element);
    return call_named(ev, "language._integer_power", OBJECTS(base, y));
  }
  Object *working = dtype_object(ev, like->type->element == SCALAR_F64 ? SCALAR_F64 : SCALAR_F32);
  Object *base = cast_tensor(ev, x, working), *exponent = cast_tensor(ev, y, working);
  Object *power = call_named(ev, "language.extra.libdevice.pow", OBJECTS(base, exponent));
  return cast_tensor(ev, power, dtype_object(ev, like->type->element));
}

static Object *binary_on_tensors(Evaluator *ev, Operator op, Object *x, Object *y) {
  if (!(is_tensor(x) || is_number(x)) || !(is_tensor(y) || is_number(y))) return NULL;
  if (op == OPERATOR_POW) return tensor_power(ev, x, y);
  if (op == OPERATOR_MATMUL) return call_named(ev, "language.dot", OBJECTS(x, y));
  return tensor_binary(ev, op, x, y);
}

static int repeat_count(Evaluator *ev, const Object *times, size_t size) {
  if (times->integer <= 0 || !size) return 0;
  if (times->integer > (Wide)(LIMIT_ITEMS / size))
    reject_limit(ev, "the number of items", LIMIT_ITEMS);
  spend_steps(ev, (int)times->integer);
  return (int)times->integer;
}

static Object *binary_on_string(Evaluator *ev, Operator op, Object *x, Object *y) {
  Text text = {.ctx = ev->ctx};
  if (op == OPERATOR_MUL && is_whole_number(y)) {
    for (int i = repeat_count(ev, y, strlen(x->string)); i > 0; i--) text_put(&text, x->string);
    return text_object(ev, &text);
  }
  if (op == OPERATOR_MOD && has_host(ev)) return ask_host(ev, op, OBJECTS(x, y));
  if (y->kind != OBJECT_STRING) return NULL;
  if (is_comparison(op))
    return number_binary(ev, op, integer_object(ev, strcmp(x->string, y->string)),
                         integer_object(ev, 0));
  if (op != OPERATOR_ADD) return NULL;
  text_put(&text, x->string);
  text_put(&text, y->string);
  return text_object(ev, &text);
}

static void append_all(Evaluator *ev, Objects *items, const Object *sequence) {
  for (int i = 0; i < sequence->count; i++) PUSH(ev->ctx, *items, sequence->items[i]);
}

static Object *order_sequences(Evaluator *ev, Operator op, Object *x, Object *y) {
  for (int i = 0; i < x->count && i < y->count; i++)
    if (!objects_equal(ev, x->items[i], y->items[i]))
      return apply_binary(ev, op, x->items[i], y->items[i]);
  return number_binary(ev, op, integer_object(ev, x->count), integer_object(ev, y->count));
}

static Object *binary_on_sequence(Evaluator *ev, Operator op, Object *x, Object *y) {
  Objects items = {0};
  if (op == OPERATOR_MUL && is_whole_number(y)) {
    for (int i = repeat_count(ev, y, (size_t)x->count); i > 0; i--) append_all(ev, &items, x);
  } else if (op == OPERATOR_ADD && is_sequence(y)) {
    append_all(ev, &items, x);
    append_all(ev, &items, y);
  } else {
    if (!is_comparison(op) || !is_sequence(y)) return NULL;
    if (x->is_dynamic || y->is_dynamic) REJECT(ev, "tuples of run-time values cannot be compared");
    return order_sequences(ev, op, x, y);
  }
  return compound_object(ev, x->kind, NULL, items.count, items.items);
}

Object *call_special(Evaluator *ev, Object *owner, const char *name, Object *other) {
  Object *method = owner->kind == OBJECT_RECORD ? find_attribute(ev, owner, name) : NULL;
  return method ? call_object(ev, method, other ? 1 : 0, &other) : NULL;
}

static Object *binary_on_records(Evaluator *ev, Operator op, Object *x, Object *y) {
  if (op == OPERATOR_EQ || op == OPERATOR_NE) return NULL;
  Object *value = call_special(ev, x, special_name(ev, "", op), y);
  return value ? value : call_special(ev, y, special_name(ev, "r", op), x);
}

// NULL if the operands' kinds give the operator no meaning of their own.
static Object *binary_by_kind(Evaluator *ev, Operator op, Object *x, Object *y) {
  if (is_number(x) && is_number(y)) return number_binary(ev, op, x, y);
  if (x->kind == OBJECT_RECORD || y->kind == OBJECT_RECORD) return binary_on_records(ev, op, x, y);
  if (is_tensor(x) || is_tensor(y)) return binary_on_tensors(ev, op, x, y);
  if (x->kind == OBJECT_HOST || y->kind == OBJECT_HOST) return ask_host(ev, op, OBJECTS(x, y));
  if (op == OPERATOR_MUL && is_whole_number(x)) return binary_by_kind(ev, op, y, x);
  if (x->kind == OBJECT_STRING) return binary_on_string(ev, op, x, y);
  return is_sequence(x) ? binary_on_sequence(ev, op, x, y) : NULL;
}

Object *apply_binary(Evaluator *ev, Operator op, Object *x, Object *y) {
  if (op == OPERATOR_IS || op == OPERATOR_IS_NOT)
    return bool_object(ev, is_identical(ev, x, y) == (op == OPERATOR_IS));
  if (op == OPERATOR_IN) return contains(ev, y, x);
  if (op == OPERATOR_NOT_IN) return apply_unary(ev, OPERATOR_NOT, contains(ev, y, x));
  Object *value = binary_by_kind(ev, op, x, y);
  if (value) return value;
  if (op == OPERATOR_EQ || op == OPERATOR_NE)
    return bool_object(ev, objects_equal(ev, x, y) == (op == OPERATOR_EQ));
  REJECT(ev, "unsupported operand types for %s: '%s' and '%s'", operator_info[op].spelling,
         class_name_of(x), class_name_of(y));
}

Object *apply_unary(Evaluator *ev, Operator op, Object *x) {
  if (is_tensor(x)) return tensor_unary(ev, op, x);
  if (op == OPERATOR_NOT) return bool_object(ev, !truth_of(ev, x));
  if (x->kind == OBJECT_HOST) return ask_host(ev, op, OBJECTS(x));
  if (x->kind == OBJECT_FLOAT && op != OPERATOR_INVERT)
    return op == OPERATOR_NEG ? float_object(ev, -x->real) : x;
  if (is_whole_number(x))
    return number_binary(ev, op == OPERATOR_POS ? OPERATOR_ADD : OPERATOR_SUB,
                         integer_object(ev, op == OPERATOR_INVERT ? -1 : 0), x);
  Object *value = call_special(ev, x, special_name(ev, "", op), NULL);
  if (value) return value;
  REJECT(ev, "unsupported operand type for unary %s: '%s'", operator_info[op].spelling,
         class_name_of(x));
}
