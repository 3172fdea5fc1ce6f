// arguments.c: reads a builtin's arguments as C values.
#include <limits.h>
#include <string.h>

#include "lang/evaluator.h"

void reject_argument(Evaluator *ev, const Call *call, int index, const char *expected) {
  Object *given = call->args[index];
  int64_t number;
  bool was_constant =
      is_tensor(given) && !is_tile(given->value) && constant_integer(given->value, &number);
  REJECT(ev, "%s: '%s' must be %s, got %s%s", call->name, call->parameter_names[index], expected,
         describe_object(ev, given),
         was_constant
             ? "\nhint: a plain assignment makes a run-time value; write `name: tl.constexpr = ...`"
             : "");
}

static bool is_int(const Object *object) {
  return is_whole_number(object) && object->integer >= INT_MIN && object->integer <= INT_MAX;
}

int int_argument(Evaluator *ev, const Call *call, int index) {
  const Object *given = call->args[index];
  if (!is_int(given))
    reject_argument(ev, call, index,
                    is_whole_number(given) ? "within 32 bits"
                                           : "a compile-time integer (tl.constexpr)");
  return (int)given->integer;
}

bool bool_argument(Evaluator *ev, const Call *call, int index) {
  Object *given = call->args[index];
  if (!is_none(given) && !is_whole_number(given))
    reject_argument(ev, call, index, "a compile-time bool (tl.constexpr)");
  return truth_of(ev, given);
}

const char *string_argument(Evaluator *ev, const Call *call, int index) {
  if (call->args[index]->kind != OBJECT_STRING) reject_argument(ev, call, index, "a string");
  return call->args[index]->string;
}

int choice_argument(Evaluator *ev, const Call *call, int index, const char *const *choices,
                    int fallback) {
  const Object *given = call->args[index];
  if (is_none(given)) return fallback;
  for (int i = 0; given->kind == OBJECT_STRING && choices[i]; i++)
    if (!strcmp(given->string, choices[i])) return i;
  Text expected = {.ctx = ev->ctx};
  for (int i = 0; choices[i]; i++)
    text_printf(&expected, "%s'%s'", i ? ", " : "one of ", choices[i]);
  reject_argument(ev, call, index, text_string(&expected));
}

Object *tensor_argument(Evaluator *ev, const Call *call, int index) {
  Object *given = call->args[index];
  if (!is_tensor(given) && !is_number(given))
    reject_argument(ev, call, index, "a tensor or a number");
  return to_tensor(ev, given);
}

Object *type_argument(Evaluator *ev, const Call *call, int index) {
  Object *given = call->args[index];
  if (given->kind != OBJECT_TYPE || !given->type)
    reject_argument(ev, call, index, "a dtype, such as tl.float32");
  return given;
}

Object *sequence_argument(Evaluator *ev, const Call *call, int index) {
  Object *given = call->args[index];
  if (!is_sequence(given)) return tuple_object(ev, OBJECTS(given));
  return given->count == 1 && is_sequence(given->items[0]) ? given->items[0] : given;
}

int ints_argument(Evaluator *ev, const Call *call, int index, int *integers, int capacity) {
  const Object *sequence = sequence_argument(ev, call, index);
  if (sequence->count > capacity)
    reject_argument(ev, call, index, format_string(ev->ctx, "at most %d integers", capacity));
  for (int i = 0; i < sequence->count; i++) {
    if (!is_int(sequence->items[i]))
      reject_argument(ev, call, index, "compile-time integers (tl.constexpr) within 32 bits");
    integers[i] = (int)sequence->items[i]->integer;
  }
  return sequence->count;
}
