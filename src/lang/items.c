// items.c: subscripts and iteration.
#include <string.h>

#include "base/bits.h"
#include "lang/evaluator.h"

// A variable that was assigned a number is a tensor, yet still a constant.
static bool known_integer(const Object *object, Wide *integer) {
  int64_t number;
  if (is_whole_number(object)) *integer = object->integer;
  else if (is_tensor(object) && !is_tile(object->value) && constant_integer(object->value, &number))
    *integer = number;
  else return false;
  return true;
}

static Wide index_value(Evaluator *ev, Object *index) {
  Wide integer;
  if (known_integer(index, &integer)) return integer;
  REJECT(ev, "this index must be a compile-time integer, got %s%s", describe_object(ev, index),
         is_tensor(index) ? "\nhint: loop with tl.static_range" : "");
}

static int clamped(Wide x, int low, int high) { return x < low ? low : x > high ? high : (int)x; }

static int slice_bound(Evaluator *ev, Object *bound, int length, int low, int fallback) {
  if (is_none(bound)) return fallback;
  Wide position = index_value(ev, bound);
  return clamped(position < 0 ? position + length : position, low, length + low);
}

int slice_indices(Evaluator *ev, const Object *slice, int length, int *start, int *step) {
  Object *stride = slice->items[2];
  *step = is_none(stride) ? 1 : clamped(index_value(ev, stride), -length - 1, length + 1);
  if (!*step) REJECT(ev, "a slice's step cannot be zero");
  bool descends = *step < 0;
  *start = slice_bound(ev, slice->items[0], length, -descends, descends ? length - 1 : 0);
  int stop = slice_bound(ev, slice->items[1], length, -descends, descends ? -1 : length);
  int distance = max_int(descends ? *start - stop : stop - *start, 0);
  return divide_up(distance, descends ? -*step : *step);
}

static int position_in(Evaluator *ev, const Object *sequence, Object *index) {
  Wide position = index_value(ev, index);
  if (position < -sequence->count || position >= sequence->count)
    REJECT(ev, "index %s is out of range for a %s of length %d",
           object_str(ev, integer_object(ev, position)), class_name_of(sequence), sequence->count);
  return (int)(position < 0 ? position + sequence->count : position);
}

static Object *sequence_item(Evaluator *ev, Object *sequence, Object *index) {
  if (index->kind != OBJECT_SLICE) return sequence->items[position_in(ev, sequence, index)];
  int start, step, count = slice_indices(ev, index, sequence->count, &start, &step);
  Object **items = NEW_ARRAY(ev->ctx, Object *, count);
  for (int i = 0; i < count; i++) items[i] = sequence->items[start + i * step];
  return compound_object(ev, sequence->kind, NULL, count, items);
}

static Object *string_item(Evaluator *ev, Object *string, Object *index) {
  Object *part = sequence_item(ev, iterate(ev, string), index);
  Text text = {.ctx = ev->ctx};
  for (int i = 0; i < part->count; i++) text_put(&text, part->items[i]->string);
  return is_sequence(part) ? text_object(ev, &text) : part;
}

static const char *key_text(Evaluator *ev, Object *key) {
  if (key->kind != OBJECT_STRING)
    REJECT(ev, "the keys of a dict must be strings here, got %s", describe_object(ev, key));
  return key->string;
}

// A tensor's index with `...` spelled out as whole slices.
static Object *without_ellipsis(Evaluator *ev, const Object *tensor, Object *index) {
  if (index->kind != OBJECT_TUPLE) index = tuple_object(ev, 1, &index);
  int unnamed = tensor->type->shape.rank, ellipses = 0;
  for (int i = 0; i < index->count; i++) {
    if (is_record(index->items[i], &ellipsis_class)) ellipses++;
    else unnamed -= !is_none(index->items[i]);
  }
  if (!ellipses) return index;
  if (ellipses > 1) REJECT(ev, "an index can have only one ellipsis");
  Object *none = none_object(ev);
  Objects parts = {0};
  for (int i = 0; i < index->count; i++) {
    if (!is_record(index->items[i], &ellipsis_class)) PUSH(ev->ctx, parts, index->items[i]);
    else
      for (int d = 0; d < unnamed; d++) PUSH(ev->ctx, parts, slice_object(ev, none, none, none));
  }
  return tuple_object(ev, parts.count, parts.items);
}

Object *get_item(Evaluator *ev, Object *owner, Object *index) {
  Object *item = NULL;
  switch (owner->kind) {
  case OBJECT_TENSOR: return tensor_item(ev, owner, without_ellipsis(ev, owner, index));
  case OBJECT_TUPLE:
  case OBJECT_LIST: return sequence_item(ev, owner, index);
  case OBJECT_STRING: return string_item(ev, owner, index);
  case OBJECT_HOST: return host_operation(ev, "operator.getitem", OBJECTS(owner, index));
  case OBJECT_DICT:
    item = field_of(owner, key_text(ev, index));
    if (!item) REJECT(ev, "the dict has no key '%s'", index->string);
    break;
  default: item = call_special(ev, owner, "__getitem__", index);
  }
  if (!item) REJECT(ev, "%s is not subscriptable", describe_object(ev, owner));
  return item;
}

Object *set_item(Evaluator *ev, Object *owner, Object *index, Object *value) {
  if (is_tensor(owner))
    return tensor_with_item(ev, owner, without_ellipsis(ev, owner, index), value);
  if (owner->kind == OBJECT_DICT) return with_field(ev, owner, key_text(ev, index), value);
  if (owner->kind != OBJECT_LIST)
    REJECT(ev, "cannot assign to an item of %s", describe_object(ev, owner));
  return with_item(ev, owner, position_in(ev, owner, index), assigned_value(ev, value));
}

static Object *range_items(Evaluator *ev, Object *range) {
  Object *bounds[3];
  for (int i = 0; i < 3; i++) {
    bounds[i] = range->items[i];
    if (!is_whole_number(bounds[i]))
      REJECT(ev, "a range that is unrolled needs compile-time integers (tl.constexpr), got %s",
             describe_object(ev, bounds[i]));
  }
  if (!bounds[RANGE_STEP]->integer) REJECT(ev, "a range's step must not be zero");
  Operator within = bounds[RANGE_STEP]->integer > 0 ? OPERATOR_LT : OPERATOR_GT;
  Objects items = {0};
  for (Object *next = apply_unary(ev, OPERATOR_POS, bounds[RANGE_START]);
       number_binary(ev, within, next, bounds[RANGE_STOP])->integer;
       next = number_binary(ev, OPERATOR_ADD, next, bounds[RANGE_STEP])) {
    if (items.count == LIMIT_ITEMS)
      reject_limit(ev, "the length of an unrolled range", LIMIT_ITEMS);
    spend_steps(ev, 1);
    PUSH(ev->ctx, items, next);
  }
  return tuple_object(ev, items.count, items.items);
}

static Object *characters(Evaluator *ev, const char *text) {
  Objects items = {0};
  for (size_t length; *text; text += length) {
    for (length = 1; (text[length] & 0xC0) == 0x80;) length++;
    spend_steps(ev, 1);
    PUSH(ev->ctx, items, string_object(ev, copy_string(ev->ctx, text, length)));
  }
  return tuple_object(ev, items.count, items.items);
}

static Object *keys_of(Evaluator *ev, const Object *dict) {
  Object **keys = NEW_ARRAY(ev->ctx, Object *, dict->count);
  for (int i = 0; i < dict->count; i++) keys[i] = string_object(ev, dict->names[i]);
  return tuple_object(ev, dict->count, keys);
}

Object *iterate(Evaluator *ev, Object *iterable) {
  if (is_sequence(iterable)) return iterable;
  if (is_record(iterable, &range_class) || is_record(iterable, &static_range_class))
    return range_items(ev, iterable);
  if (iterable->kind == OBJECT_STRING) return characters(ev, iterable->string);
  if (iterable->kind == OBJECT_DICT) return keys_of(ev, iterable);
  if (iterable->kind == OBJECT_HOST) return host_operation(ev, "builtins.tuple", OBJECTS(iterable));
  bool has_rows = is_tensor(iterable) && is_tile(iterable->value);
  REJECT(ev, "%s is not iterable%s", describe_object(ev, iterable),
         has_rows ? "\nhint: index it in a loop over tl.static_range(len(...))" : "");
}
