// syntax_builtins.c: the names of `language` that the evaluator itself gives meaning to.
#include "lang/evaluator.h"

const RecordClass range_class = {.name = "range"};
const RecordClass static_range_class = {.name = "static_range"};
const RecordClass condition_class = {.name = "condition"};
const RecordClass ellipsis_class = {.name = "ellipsis"};

Object *make_range(Evaluator *ev, const Call *call) {
  Object **fields = duplicate(ev->ctx, call->args, sizeof(Object *) * call->count);
  const char **names = duplicate(ev->ctx, call->parameter_names, sizeof(char *) * call->count);
  names[RANGE_START] = "start";
  names[RANGE_STOP] = "end";
  if (is_none(fields[RANGE_STOP])) {
    fields[RANGE_STOP] = fields[RANGE_START];
    fields[RANGE_START] = integer_object(ev, 0);
  }
  if (is_none(fields[RANGE_STEP])) fields[RANGE_STEP] = integer_object(ev, 1);
  return record_object(ev, call->variant ? &static_range_class : &range_class, names, call->count,
                       fields);
}

static Object *make_condition(Evaluator *ev, const Call *call) {
  static const char *const names[] = {"condition", "disable_licm"};
  return record_object(ev, &condition_class, names, call->count, call->args);
}

static Object *make_slice(Evaluator *ev, const Call *call) {
  return slice_object(ev, call->args[0], call->args[1], call->args[2]);
}

static Object *make_tuple(Evaluator *ev, const Call *call) {
  const Object *items = iterate(ev, call->args[0]);
  return tuple_object(ev, items->count, items->items);
}

static Object *same_value(Evaluator *ev, const Call *call) {
  (void)ev;
  return call->args[0];
}

// `tensor(x.handle, type)` sees the same bits as another type.
static Object *retype_tensor(Evaluator *ev, const Call *call) {
  Object *x = tensor_argument(ev, call, 0), *type = type_argument(ev, call, 1);
  if (x->type == type->type) return with_const(ev, x, type->is_const);
  Object *element = type_object(ev, element_type(ev->kernel, type->type), type);
  return call_with_keywords(ev, find_named(ev, "language.cast"),
                            OBJECTS(x, element, bool_object(ev, true)), 1,
                            (const char *[]){"bitcast"});
}

static Object *assert_statically(Evaluator *ev, const Call *call) {
  if (is_tensor(call->args[0]))
    REJECT(ev, "Assertion condition could not be determined at compile-time. Make sure that it "
               "depends only on `constexpr` values");
  if (truth_of(ev, call->args[0])) return NULL;
  const char *message = object_str(ev, call->args[1]);
  fail_as(ev->ctx, FAILURE_ASSERTION, ev->b->at, "%s", *message ? message : "static_assert failed");
}

bool is_static_assert(const Object *callee) {
  return callee->kind == OBJECT_BUILTIN && callee->builtin->run == assert_statically;
}

static Object *print_statically(Evaluator *ev, const Call *call) {
  const Object *values = call->args[0];
  Text line = {.ctx = ev->ctx};
  for (int i = 0; i < values->count; i++) {
    if (i) text_put(&line, string_argument(ev, call, 1));
    text_put(&line, object_str(ev, values->items[i]));
  }
  print_line(ev, text_object(ev, &line)->string);
  return NULL;
}

static const Builtin syntax_builtins[] = {
    {"range(arg1, arg2=None, step=None, num_stages=None, loop_unroll_factor=None, "
     "disallow_acc_multi_buffer=False, flatten=False, warp_specialize=False, disable_licm=False)",
     make_range, false},
    {"static_range(arg1, arg2=None, step=None)", make_range, true},
    {"condition(arg1, disable_licm=False)", make_condition, 0},
    {"slice(start, stop, step)", make_slice, 0},
    {"tuple(args, type=None)", make_tuple, 0},
    {"tensor(handle, type)", retype_tensor, 0},
    {"constexpr(value)", same_value, 0},
    {"_unwrap_if_constexpr(o)", same_value, 0},
    {"const()", NULL, 0},
    {"static_assert(cond, msg='')", assert_statically, 0},
    {"static_print(*values, sep=' ', end=None, file=None, flush=False)", print_statically, 0},
};

const BuiltinTable syntax_table = {"language.syntax", BUILTINS(syntax_builtins), NULL};
