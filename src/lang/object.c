// object.c: makes, compares and flattens objects.
#include <string.h>

#include "base/bits.h"
#include "lang/evaluator.h"

Object *new_object(Evaluator *ev, ObjectKind kind) {
  Object *object = NEW(ev->ctx, Object);
  object->kind = kind;
  return object;
}

static Object *copy_object(Evaluator *ev, const Object *object) {
  return duplicate(ev->ctx, object, sizeof *object);
}

Object *none_object(Evaluator *ev) { return ev->session->none; }
Object *bool_object(Evaluator *ev, bool truth) { return ev->session->truth[truth]; }

Object *integer_object(Evaluator *ev, Wide integer) {
  Object *object = new_object(ev, OBJECT_INTEGER);
  object->integer = integer;
  return object;
}

Object *float_object(Evaluator *ev, double real) {
  Object *object = new_object(ev, OBJECT_FLOAT);
  object->real = real;
  return object;
}

Object *string_object(Evaluator *ev, const char *string) {
  Object *object = new_object(ev, OBJECT_STRING);
  object->string = string;
  return object;
}

Object *text_object(Evaluator *ev, const Text *text) {
  if (text->length > LIMIT_ITEMS) reject_limit(ev, "the length of a string", LIMIT_ITEMS);
  spend_steps(ev, (int)text->length / 64);
  return string_object(ev, text_string(text));
}

Object *function_object(Evaluator *ev, Function *function) {
  Object *object = new_object(ev, OBJECT_FUNCTION);
  object->function = function;
  return object;
}

// The limits checked here let every walk over an object be a plain recursion.
static Object *fill_items(Evaluator *ev, Object *object, int count, Object *const *items) {
  Object **copies = NEW_ARRAY(ev->ctx, Object *, count);
  object->items = copies;
  object->count = object->size = count;
  object->depth = 1;
  object->is_dynamic = false;
  for (int i = 0; i < count; i++) {
    copies[i] = items[i];
    object->is_dynamic |= items[i]->is_dynamic;
    object->depth = max_int(object->depth, items[i]->depth + 1);
    object->size += items[i]->size;
    if (object->size > LIMIT_ITEMS) reject_limit(ev, "the number of items", LIMIT_ITEMS);
  }
  if (object->depth > LIMIT_OBJECT_DEPTH)
    reject_limit(ev, "the nesting of tuples and records", LIMIT_OBJECT_DEPTH);
  spend_steps(ev, count / 8);
  return object;
}

Object *compound_object(Evaluator *ev, ObjectKind kind, const char *const *names, int count,
                        Object *const *items) {
  Object *object = new_object(ev, kind);
  object->names = names;
  return fill_items(ev, object, count, items);
}

Object *tuple_object(Evaluator *ev, int count, Object *const *items) {
  return compound_object(ev, OBJECT_TUPLE, NULL, count, items);
}

Object *list_object(Evaluator *ev, int count, Object *const *items) {
  return compound_object(ev, OBJECT_LIST, NULL, count, items);
}

Object *integers_object(Evaluator *ev, int count, const int *integers) {
  Object **items = NEW_ARRAY(ev->ctx, Object *, count);
  for (int i = 0; i < count; i++) items[i] = integer_object(ev, integers[i]);
  return tuple_object(ev, count, items);
}

Object *slice_object(Evaluator *ev, Object *start, Object *stop, Object *step) {
  static const char *const names[] = {"start", "stop", "step"};
  return compound_object(ev, OBJECT_SLICE, names, OBJECTS(start, stop, step));
}

Object *dict_object(Evaluator *ev, const char *const *names, int count, Object *const *items) {
  return compound_object(ev, OBJECT_DICT, names, count, items);
}

Object *method_object(Evaluator *ev, Object *callable, Object *self) {
  return compound_object(ev, OBJECT_METHOD, NULL, OBJECTS(callable, self));
}

Object *record_object(Evaluator *ev, const RecordClass *record_class, const char *const *names,
                      int count, Object *const *items) {
  Object *object = compound_object(ev, OBJECT_RECORD, names, count, items);
  object->record_class = record_class;
  return object;
}

static Object *typed_object(Evaluator *ev, ObjectKind kind, const Type *type, const Object *like) {
  Object *object = new_object(ev, kind);
  object->type = type;
  if (!type || !like || (like->kind != OBJECT_TENSOR && like->kind != OBJECT_TYPE)) return object;
  object->is_const = like->is_const && type->pointer_depth > 0;
  if (like->type && like->type->layout == type->layout && type->shape.rank > 0)
    object->layout = like->layout;
  return object;
}

Object *dtype_object(Evaluator *ev, Scalar element) {
  return type_object(ev, scalar_type(ev->kernel, element), NULL);
}

Object *type_object(Evaluator *ev, const Type *type, const Object *like) {
  return typed_object(ev, OBJECT_TYPE, type, like);
}

Object *tensor_object(Evaluator *ev, Value *value, const Object *like) {
  Object *object = typed_object(ev, OBJECT_TENSOR, value->type, like);
  object->value = value;
  object->is_dynamic = true;
  return object;
}

Object *with_named_layout(Evaluator *ev, const Object *object, Object *layout) {
  Object *copy = copy_object(ev, object);
  copy->layout = layout;
  return copy;
}

Object *with_const(Evaluator *ev, const Object *object, bool is_const) {
  Object *copy = copy_object(ev, object);
  copy->is_const = is_const;
  return copy;
}

Object *with_items(Evaluator *ev, const Object *object, Object *const *items) {
  return fill_items(ev, copy_object(ev, object), object->count, items);
}

Object *with_item(Evaluator *ev, const Object *object, int index, Object *item) {
  Object **items = duplicate(ev->ctx, object->items, sizeof(Object *) * object->count);
  items[index] = item;
  return with_items(ev, object, items);
}

int field_index(const Object *object, const char *name) {
  for (int i = 0; object->names && i < object->count; i++)
    if (!strcmp(object->names[i], name)) return i;
  return -1;
}

Object *field_of(const Object *object, const char *name) {
  int index = field_index(object, name);
  return index < 0 ? NULL : object->items[index];
}

Object *with_field(Evaluator *ev, const Object *object, const char *name, Object *value) {
  int index = field_index(object, name), count = object->count;
  if (index >= 0) return with_item(ev, object, index, value);
  const char **names = NEW_ARRAY(ev->ctx, const char *, count + 1);
  Object **items = NEW_ARRAY(ev->ctx, Object *, count + 1);
  for (int i = 0; i < count; i++) {
    names[i] = object->names[i];
    items[i] = object->items[i];
  }
  names[count] = name;
  items[count] = value;
  Object *copy = copy_object(ev, object);
  copy->names = names;
  return fill_items(ev, copy, count + 1, items);
}

static bool items_equal(Evaluator *ev, Object *a, Object *b) {
  if (a->count != b->count) return false;
  for (int i = 0; i < a->count; i++) {
    Object *other = a->kind == OBJECT_DICT ? field_of(b, a->names[i]) : b->items[i];
    if (!other || !objects_equal(ev, a->items[i], other)) return false;
  }
  return true;
}

static bool types_equal(Evaluator *ev, Object *a, Object *b) {
  if (a->type != b->type || a->is_const != b->is_const) return false;
  return !a->layout || !b->layout || objects_equal(ev, a->layout, b->layout);
}

static bool records_equal(Evaluator *ev, Object *a, Object *b) {
  if (a->record_class != b->record_class) return false;
  Object *verdict = a->user_class ? NULL : call_special(ev, a, "__eq__", b);
  return verdict ? truth_of(ev, verdict) : items_equal(ev, a, b);
}

bool objects_equal(Evaluator *ev, Object *a, Object *b) {
  spend_steps(ev, 1);
  if (is_number(a) && is_number(b)) return number_binary(ev, OPERATOR_EQ, a, b)->integer;
  if (a == b) return true;
  if (a->is_dynamic != b->is_dynamic) return false;
  if (a->kind == OBJECT_HOST || b->kind == OBJECT_HOST)
    return truth_of(ev, host_operation(ev, "operator.eq", OBJECTS(a, b)));
  // A list in a kernel is a tuple to Triton.
  if (is_sequence(a) && is_sequence(b)) return items_equal(ev, a, b);
  if (a->kind != b->kind) return false;
  switch (a->kind) {
  case OBJECT_STRING: return !strcmp(a->string, b->string);
  case OBJECT_TYPE: return types_equal(ev, a, b);
  case OBJECT_TENSOR: return a->value == b->value;
  case OBJECT_FUNCTION: return a->function == b->function;
  case OBJECT_BUILTIN: return a->builtin == b->builtin;
  case OBJECT_MODULE: return a->module == b->module;
  case OBJECT_RECORD: return records_equal(ev, a, b);
  default: return items_equal(ev, a, b);
  }
}

bool truth_of(Evaluator *ev, Object *object) {
  switch (object->kind) {
  case OBJECT_NONE: return false;
  case OBJECT_BOOL:
  case OBJECT_INTEGER: return object->integer != 0;
  case OBJECT_FLOAT: return object->real != 0;
  case OBJECT_STRING: return object->string[0];
  case OBJECT_TUPLE:
  case OBJECT_LIST:
  case OBJECT_DICT: return object->count > 0;
  case OBJECT_HOST: return host_operation(ev, "builtins.bool", OBJECTS(object))->integer;
  case OBJECT_TENSOR:
    REJECT(ev, "this condition must be known at compile time, but is %s",
           describe_object(ev, object));
  default: return true;
  }
}

void flatten_object(Evaluator *ev, const Object *object, Values *values) {
  if (is_tensor(object)) PUSH(ev->ctx, *values, object->value);
  for (int i = 0; object->is_dynamic && i < object->count; i++)
    flatten_object(ev, object->items[i], values);
}

Object *rebuild_object(Evaluator *ev, Object *pattern, Value *const **values) {
  if (!pattern->is_dynamic) return pattern;
  if (is_tensor(pattern)) {
    Value *value = *(*values)++;
    return value == pattern->value ? pattern : tensor_object(ev, value, pattern);
  }
  Object **items = NEW_ARRAY(ev->ctx, Object *, pattern->count);
  for (int i = 0; i < pattern->count; i++) items[i] = rebuild_object(ev, pattern->items[i], values);
  return with_items(ev, pattern, items);
}
