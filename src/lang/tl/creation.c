// creation.c: new tiles, whose layout is left to the planner.
#include "lang/tl/tables.h"
#include "lang/tl/tensor.h"

static Object *arange(Evaluator *ev, const Call *call) {
  for (int i = 0; i < 2; i++)
    if (!is_whole_number(call->args[i]))
      REJECT(ev,
             "arange's arguments must be of type tl.constexpr, but `%s` is a %s\n"
             "hint: annotate it, or write start + tl.arange(0, N)",
             call->parameter_names[i], class_name_of(call->args[i]));
  int64_t start = int_argument(ev, call, 0), count = int_argument(ev, call, 1) - start;
  if (count < 1) REJECT(ev, "arange's end must be greater than its start");
  if (count > MAX_TENSOR_ELEMENTS)
    REJECT(ev, "arange's range exceeds the maximum tensor size of %d elements",
           MAX_TENSOR_ELEMENTS);
  Type line = {.element = SCALAR_I32, .shape = {.rank = 1, .extent = {(int)count}}};
  Value *range = build_value(ev->b, OP_RANGE, intern_type(ev->kernel, line),
                             &(Attributes){.number = start}, 0, NULL);
  return tensor_object(ev, range, NULL);
}

static Object *full(Evaluator *ev, const Call *call) {
  Shape shape = shape_argument(ev, call, 0);
  Object *value = cast_tensor(ev, call->args[1], type_argument(ev, call, 2));
  if (shape_elements(shape_of(value)) != 1) reject_argument(ev, call, 1, "a scalar");
  return broadcast_to_shape(ev, reshape_tensor(ev, value, &(Shape){0}), &shape);
}

static const Builtin builtins[] = {
    {"arange(start, end)", arange, 0},
    {"full(shape, value, dtype)", full, 0},
};

const BuiltinTable creation_table = {"language", BUILTINS(builtins), NULL};
