// python_methods.c: the common methods of Python's own types. A host supplies the others.
#include <ctype.h>
#include <string.h>

#include "lang/evaluator.h"

static Object *bit_length(Evaluator *ev, const Call *call) {
  return integer_object(ev, integer_bit_length(call->args[0]));
}

static Object *has_affix(Evaluator *ev, const Call *call) {
  const char *text = call->args[0]->string;
  const Object *affixes = sequence_argument(ev, call, 1);
  for (int i = 0; i < affixes->count; i++) {
    if (affixes->items[i]->kind != OBJECT_STRING) reject_argument(ev, call, 1, "a string");
    const char *affix = affixes->items[i]->string;
    size_t length = strlen(affix), whole = strlen(text);
    if (length <= whole && !strncmp(call->variant ? text + whole - length : text, affix, length))
      return bool_object(ev, true);
  }
  return bool_object(ev, false);
}

static Object *change_case(Evaluator *ev, const Call *call) {
  Text text = {.ctx = ev->ctx};
  text_put(&text, call->args[0]->string);
  for (size_t i = 0; i < text.length; i++) {
    if (text.bytes[i] & 0x80) REJECT(ev, "%s() takes only ASCII text in a kernel", call->name);
    text.bytes[i] = (char)(call->variant ? toupper(text.bytes[i]) : tolower(text.bytes[i]));
  }
  return text_object(ev, &text);
}

static Object *join_strings(Evaluator *ev, const Call *call) {
  const Object *parts = iterate(ev, call->args[1]);
  Text text = {.ctx = ev->ctx};
  for (int i = 0; i < parts->count && text.length <= LIMIT_ITEMS; i++) {
    if (parts->items[i]->kind != OBJECT_STRING) reject_argument(ev, call, 1, "strings");
    text_printf(&text, "%s%s", i ? call->args[0]->string : "", parts->items[i]->string);
  }
  return text_object(ev, &text);
}

static Object *index_of(Evaluator *ev, const Call *call) {
  const Object *items = call->args[0];
  for (int i = 0; i < items->count; i++)
    if (objects_equal(ev, items->items[i], call->args[1])) return integer_object(ev, i);
  REJECT(ev, "%s is not in the %s", describe_object(ev, call->args[1]), class_name_of(items));
}

static Object *count_equal(Evaluator *ev, const Call *call) {
  int count = 0;
  for (int i = 0; i < call->args[0]->count; i++)
    count += objects_equal(ev, call->args[0]->items[i], call->args[1]);
  return integer_object(ev, count);
}

static Object *as_list(Evaluator *ev, const Call *call) {
  return list_object(ev, call->args[0]->count, call->args[0]->items);
}

// Puts `inserted` in the place of `removed` items, and has the caller store the list back.
static void splice(Evaluator *ev, Object *list, int at, int removed, const Object *inserted) {
  Objects items = {0};
  for (int i = 0; i < at; i++) PUSH(ev->ctx, items, list->items[i]);
  for (int i = 0; inserted && i < inserted->count; i++) PUSH(ev->ctx, items, inserted->items[i]);
  for (int i = at + removed; i < list->count; i++) PUSH(ev->ctx, items, list->items[i]);
  change_receiver(ev, list, list_object(ev, items.count, items.items));
}

static Object *extend_list(Evaluator *ev, const Call *call) {
  Object *more = call->variant ? iterate(ev, call->args[1]) : tuple_object(ev, 1, &call->args[1]);
  splice(ev, call->args[0], call->args[0]->count, 0, more);
  return NULL;
}

static Object *insert_item(Evaluator *ev, const Call *call) {
  int start, step;
  Object *before = slice_object(ev, none_object(ev), call->args[1], none_object(ev));
  int at = slice_indices(ev, before, call->args[0]->count, &start, &step);
  splice(ev, call->args[0], at, 0, tuple_object(ev, 1, &call->args[2]));
  return NULL;
}

static Object *pop_item(Evaluator *ev, const Call *call) {
  int at = int_argument(ev, call, 1);
  Object *list = call->args[0], *item = get_item(ev, list, call->args[1]);
  splice(ev, list, at < 0 ? at + list->count : at, 1, NULL);
  return item;
}

static Object *dict_value(Evaluator *ev, const Call *call) {
  Object *value = field_of(call->args[0], string_argument(ev, call, 1));
  return value ? value : call->args[2];
}

static Object *dict_keys(Evaluator *ev, const Call *call) { return iterate(ev, call->args[0]); }

static Object *dict_items(Evaluator *ev, const Call *call) {
  return call_named(ev, "builtins.zip", OBJECTS(call->args[0], as_list(ev, call)));
}

static const Builtin integer_members[] = {{"bit_length(self)", bit_length, 0}};

static const Builtin string_members[] = {
    {"startswith(self, prefix)", has_affix, false},
    {"endswith(self, suffix)", has_affix, true},
    {"lower(self)", change_case, false},
    {"upper(self)", change_case, true},
    {"join(self, iterable)", join_strings, 0},
};

static const Builtin sequence_members[] = {
    {"index(self, value)", index_of, 0},
    {"count(self, value)", count_equal, 0},
    {"values", as_list, 0},
};

static const Builtin list_members[] = {
    {"append(self, item)", extend_list, false},
    {"extend(self, iterable)", extend_list, true},
    {"insert(self, index, item)", insert_item, 0},
    {"pop(self, index=-1)", pop_item, 0},
    {"copy(self)", as_list, 0},
};

static const Builtin dict_members[] = {
    {"get(self, key, default=None)", dict_value, 0},
    {"keys(self)", dict_keys, 0},
    {"values(self)", as_list, 0},
    {"items(self)", dict_items, 0},
};

Object *constant_member(Evaluator *ev, Object *owner, const char *name) {
  if (is_whole_number(owner)) return find_member(ev, owner, BUILTINS(integer_members), name);
  if (owner->kind == OBJECT_STRING) return find_member(ev, owner, BUILTINS(string_members), name);
  if (owner->kind == OBJECT_DICT) return find_member(ev, owner, BUILTINS(dict_members), name);
  if (!is_sequence(owner)) return NULL;
  Object *member = find_member(ev, owner, BUILTINS(sequence_members), name);
  if (member || owner->kind != OBJECT_LIST) return member;
  return find_member(ev, owner, BUILTINS(list_members), name);
}
