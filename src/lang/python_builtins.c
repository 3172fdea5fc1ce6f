// python_builtins.c: Python's `builtins` and `operator`, as far as kernels use them.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "lang/evaluator.h"

static Object *to_int(Evaluator *ev, const Call *call) {
  Object *x = call->args[0], *integer = NULL;
  if (x->kind == OBJECT_HOST) return host_operation(ev, "builtins.int", OBJECTS(x));
  if (x->kind == OBJECT_FLOAT) return truncate_real(ev, x->real);
  if (is_whole_number(x)) return apply_unary(ev, OPERATOR_POS, x);
  if (x->kind == OBJECT_STRING) integer = parse_integer(ev, x->string, (int)strlen(x->string));
  if (!integer) reject_argument(ev, call, 0, "a compile-time number (convert a tensor with .to)");
  return integer;
}

static Object *to_float(Evaluator *ev, const Call *call) {
  Object *x = call->args[0];
  if (x->kind == OBJECT_HOST) return host_operation(ev, "builtins.float", OBJECTS(x));
  if (is_number(x)) return number_binary(ev, OPERATOR_MUL, x, float_object(ev, 1));
  char *end = NULL;
  double real = x->kind == OBJECT_STRING ? strtod(x->string, &end) : 0;
  if (!end || end == x->string || end[strspn(end, " ")])
    reject_argument(ev, call, 0, "a compile-time number (convert a tensor with .to)");
  return float_object(ev, real);
}

static Object *to_bool(Evaluator *ev, const Call *call) {
  return bool_object(ev, truth_of(ev, call->args[0]));
}

static Object *to_text(Evaluator *ev, const Call *call) {
  return string_object(ev, (call->variant ? object_repr : object_str)(ev, call->args[0]));
}

static Object *to_sequence(Evaluator *ev, const Call *call) {
  const Object *items = iterate(ev, call->args[0]);
  return compound_object(ev, call->variant, NULL, items->count, items->items);
}

static Object *to_dict(Evaluator *ev, const Call *call) {
  (void)ev;
  return call->args[0];
}

static Object *to_slice(Evaluator *ev, const Call *call) {
  Object *none = none_object(ev), *const *args = call->args[0]->items;
  int count = call->args[0]->count;
  if (count < 1 || count > 3) REJECT(ev, "slice() takes one to three arguments");
  if (count == 1) return slice_object(ev, none, args[0], none);
  return slice_object(ev, args[0], args[1], count == 3 ? args[2] : none);
}

static Object *length_of(Evaluator *ev, const Call *call) {
  Object *x = call->args[0];
  if (x->kind == OBJECT_HOST) return host_operation(ev, "builtins.len", OBJECTS(x));
  if (is_tensor(x) && is_tile(x->value)) return integer_object(ev, x->type->shape.extent[0]);
  Object *own = call_special(ev, x, "__len__", NULL);
  return own ? own : integer_object(ev, iterate(ev, x)->count);
}

static bool has_word(const char *words, const char *word) {
  size_t length = strlen(word);
  for (const char *at = words; at && (at = strstr(at, word)); at += length)
    if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
  return false;
}

static bool has_class_named(const Object *x, const char *name) {
  if (!x->user_class && x->kind != OBJECT_HOST && !strcmp(class_name_of(x), name)) return true;
  if (x->kind == OBJECT_RECORD) return has_word(x->record_class->bases, name);
  if (is_sequence(x)) return !strcmp(name, "tuple"); // a list in a kernel is a tuple to Triton
  if (x->kind == OBJECT_TYPE) return !strcmp(name, "dtype");
  return x->kind == OBJECT_BOOL && !strcmp(name, "int");
}

static bool is_instance(Evaluator *ev, Object *x, Object *kind) {
  for (int i = 0; is_sequence(kind) && i < kind->count; i++)
    if (is_instance(ev, x, kind->items[i])) return true;
  if (is_sequence(kind)) return false;
  if (kind->kind == OBJECT_BUILTIN) return has_class_named(x, builtin_name(ev, kind->builtin));
  if (kind->kind == OBJECT_RECORD) return is_instance_of(x, kind);
  if (kind->kind == OBJECT_HOST)
    return truth_of(ev, host_operation(ev, "builtins.isinstance", OBJECTS(x, kind)));
  REJECT(ev, "isinstance needs a class, got %s", describe_object(ev, kind));
}

static Object *check_instance(Evaluator *ev, const Call *call) {
  return bool_object(ev, is_instance(ev, call->args[0], call->args[1]));
}

static Object *class_of(Evaluator *ev, const Call *call) {
  Object *x = call->args[0], *named = x->user_class;
  if (!named) named = find_named(ev, format_string(ev->ctx, "builtins.%s", class_name_of(x)));
  if (!named) named = find_named(ev, format_string(ev->ctx, "language.%s", class_name_of(x)));
  if (!named && has_host(ev)) return host_operation(ev, "builtins.type", OBJECTS(x));
  if (!named) REJECT(ev, "the type of %s is not a value here", describe_object(ev, x));
  return named;
}

static Object *read_attribute(Evaluator *ev, const Call *call) {
  const char *name = string_argument(ev, call, 1);
  if (!call->args[2]->count) return get_attribute(ev, call->args[0], name);
  Object *found = find_attribute(ev, call->args[0], name);
  return found ? found : call->args[2]->items[0];
}

static Object *has_attribute(Evaluator *ev, const Call *call) {
  return bool_object(ev, find_attribute(ev, call->args[0], string_argument(ev, call, 1)));
}

static Object *extreme_of_two(Evaluator *ev, const Call *call, Object *x, Object *y) {
  bool is_min = call->variant == OPERATOR_LT;
  if (!is_tensor(x) && !is_tensor(y))
    return truth_of(ev, apply_binary(ev, call->variant, y, x)) ? y : x;
  Object *values[] = {x, y, call->args[1]};
  return call_named(ev, is_min ? "language.minimum" : "language.maximum",
                    is_none(values[2]) ? 2 : 3, values);
}

static Object *extreme(Evaluator *ev, const Call *call) {
  const Object *items =
      call->args[0]->count == 1 ? iterate(ev, call->args[0]->items[0]) : call->args[0];
  if (!items->count) REJECT(ev, "%s() needs at least one value", call->name);
  Object *best = items->items[0];
  for (int i = 1; i < items->count; i++) best = extreme_of_two(ev, call, best, items->items[i]);
  return best;
}

static Object *magnitude(Evaluator *ev, const Call *call) {
  Object *x = call->args[0];
  if (x->kind == OBJECT_FLOAT) return float_object(ev, fabs(x->real));
  if (is_whole_number(x)) return apply_unary(ev, x->integer < 0 ? OPERATOR_NEG : OPERATOR_POS, x);
  return call_named(ev, "language.abs", OBJECTS(x));
}

static Object *round_to_even(Evaluator *ev, const Call *call) {
  Object *x = call->args[0];
  if (!is_number(x)) reject_argument(ev, call, 0, "a compile-time number");
  return is_whole_number(x) ? x : truncate_real(ev, rint(x->real));
}

Object *fold_items(Evaluator *ev, const Call *call) {
  const Object *items = iterate(ev, call->args[0]);
  Object *total = call->args[1];
  for (int i = 0; i < items->count; i++)
    total = apply_binary(ev, call->variant, total, items->items[i]);
  return total;
}

static Object *any_or_all(Evaluator *ev, const Call *call) {
  const Object *items = iterate(ev, call->args[0]);
  for (int i = 0; i < items->count; i++)
    if (truth_of(ev, items->items[i]) == call->variant) return bool_object(ev, call->variant);
  return bool_object(ev, !call->variant);
}

static Object *zip_items(Evaluator *ev, const Call *call) {
  int width = call->args[0]->count, length = width ? INT32_MAX : 0;
  Object **columns = NEW_ARRAY(ev->ctx, Object *, width),
         **row = NEW_ARRAY(ev->ctx, Object *, width);
  for (int i = 0; i < width; i++) {
    columns[i] = iterate(ev, call->args[0]->items[i]);
    if (columns[i]->count != columns[0]->count && bool_argument(ev, call, 1))
      REJECT(ev, "zip() was given sequences of different lengths");
    length = min_int(length, columns[i]->count);
  }
  spend_steps(ev, length);
  Object **rows = NEW_ARRAY(ev->ctx, Object *, length);
  for (int j = 0; j < length; j++) {
    for (int i = 0; i < width; i++) row[i] = columns[i]->items[j];
    rows[j] = tuple_object(ev, width, row);
  }
  return tuple_object(ev, length, rows);
}

static Object *enumerate_items(Evaluator *ev, const Call *call) {
  const Object *items = iterate(ev, call->args[0]);
  Wide first = int_argument(ev, call, 1);
  spend_steps(ev, items->count);
  Object **pairs = NEW_ARRAY(ev->ctx, Object *, items->count);
  for (int i = 0; i < items->count; i++)
    pairs[i] = tuple_object(ev, OBJECTS(integer_object(ev, first + i), items->items[i]));
  return tuple_object(ev, items->count, pairs);
}

static Object *reverse_items(Evaluator *ev, const Call *call) {
  Object *none = none_object(ev);
  return get_item(ev, iterate(ev, call->args[0]),
                  slice_object(ev, none, none, integer_object(ev, -1)));
}

static Object *sort_items(Evaluator *ev, const Call *call) {
  const Object *items = iterate(ev, call->args[0]);
  Operator before = bool_argument(ev, call, 1) ? OPERATOR_GT : OPERATOR_LT;
  Object **sorted = NEW_ARRAY(ev->ctx, Object *, items->count);
  for (int i = 0; i < items->count; i++) {
    int at = i;
    for (; at && truth_of(ev, apply_binary(ev, before, items->items[i], sorted[at - 1])); at--)
      sorted[at] = sorted[at - 1];
    spend_steps(ev, i - at);
    sorted[at] = items->items[i];
  }
  return list_object(ev, items->count, sorted);
}

static Object *binary_operation(Evaluator *ev, const Call *call) {
  return apply_binary(ev, call->variant, call->args[0], call->args[1]);
}

static Object *unary_operation(Evaluator *ev, const Call *call) {
  return apply_unary(ev, call->variant, call->args[0]);
}

static Object *quotient_and_remainder(Evaluator *ev, const Call *call) {
  Object *quotient = apply_binary(ev, OPERATOR_FLOOR_DIV, call->args[0], call->args[1]);
  return tuple_object(
      ev, OBJECTS(quotient, apply_binary(ev, OPERATOR_MOD, call->args[0], call->args[1])));
}

static Object *subscript(Evaluator *ev, const Call *call) {
  return get_item(ev, call->args[0], call->args[1]);
}

static Object *print_values(Evaluator *ev, const Call *call) {
  const Frame *frame = ev->session->frame;
  const char *name =
      frame && frame->function->is_jit ? "language.device_print" : "language.static_print";
  const Object *values = call->args[0], *options = call->args[1];
  Objects all = {0};
  for (int i = 0; i < values->count; i++) PUSH(ev->ctx, all, values->items[i]);
  for (int i = 0; i < options->count; i++) PUSH(ev->ctx, all, options->items[i]);
  return call_with_keywords(ev, find_named(ev, name), all.count, all.items, options->count,
                            options->names);
}

static const Builtin python_builtins[] = {
    {"int(x=0)", to_int, 0},
    {"float(x=0)", to_float, 0},
    {"bool(x=False)", to_bool, 0},
    {"str(object='')", to_text, false},
    {"repr(object)", to_text, true},
    {"tuple(iterable=())", to_sequence, OBJECT_TUPLE},
    {"list(iterable=())", to_sequence, OBJECT_LIST},
    {"dict(**items)", to_dict, 0},
    {"slice(*bounds)", to_slice, 0},
    {"range(start, stop=None, step=None)", make_range, false},
    {"len(object)", length_of, 0},
    {"isinstance(object, classes)", check_instance, 0},
    {"type(object)", class_of, 0},
    {"getattr(object, name, *default)", read_attribute, 0},
    {"hasattr(object, name)", has_attribute, 0},
    {"min(*values, propagate_nan=None)", extreme, OPERATOR_LT},
    {"max(*values, propagate_nan=None)", extreme, OPERATOR_GT},
    {"abs(x)", magnitude, 0},
    {"round(number)", round_to_even, 0},
    {"pow(base, exp)", binary_operation, OPERATOR_POW},
    {"divmod(x, y)", quotient_and_remainder, 0},
    {"sum(iterable, start=0)", fold_items, OPERATOR_ADD},
    {"any(iterable)", any_or_all, true},
    {"all(iterable)", any_or_all, false},
    {"zip(*iterables, strict=False)", zip_items, 0},
    {"enumerate(iterable, start=0)", enumerate_items, 0},
    {"reversed(sequence)", reverse_items, 0},
    {"sorted(iterable, *, reverse=False)", sort_items, 0},
    {"print(*values, **options)", print_values, 0},
};

#define BINARY(name, op)                                                                           \
  { name "(a, b)", binary_operation, OPERATOR_##op }
#define UNARY(name, op)                                                                            \
  { name "(a)", unary_operation, OPERATOR_##op }

// clang-format off
static const Builtin operator_builtins[] = {
    BINARY("add", ADD), BINARY("sub", SUB), BINARY("mul", MUL), BINARY("matmul", MATMUL),
    BINARY("truediv", DIV), BINARY("floordiv", FLOOR_DIV), BINARY("mod", MOD), BINARY("pow", POW),
    BINARY("lshift", SHL), BINARY("rshift", SHR),
    BINARY("and_", AND), BINARY("or_", OR), BINARY("xor", XOR),
    BINARY("eq", EQ), BINARY("ne", NE), BINARY("lt", LT), BINARY("le", LE),
    BINARY("gt", GT), BINARY("ge", GE),
    UNARY("neg", NEG), UNARY("pos", POS), UNARY("invert", INVERT), UNARY("not_", NOT),
    {"getitem(a, b)", subscript, 0},
};
// clang-format on

const BuiltinTable python_table = {"builtins", BUILTINS(python_builtins), NULL};
const BuiltinTable python_operator_table = {"operator", BUILTINS(operator_builtins), NULL};
