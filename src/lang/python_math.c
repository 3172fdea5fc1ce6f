// python_math.c: Python's `math`, on compile-time numbers.
#include <math.h>

#include "lang/evaluator.h"

static double real_argument(Evaluator *ev, const Call *call, int index) {
  if (!is_number(call->args[index])) reject_argument(ev, call, index, "a compile-time number");
  return real_of(call->args[index]);
}

static const double constants[] = {M_PI, M_E, 2 * M_PI, INFINITY, NAN};

static Object *math_constant(Evaluator *ev, const Call *call) {
  return float_object(ev, constants[call->variant]);
}

#define REAL_FUNCTIONS(X)                                                                          \
  X(sqrt)                                                                                          \
  X(exp)                                                                                           \
  X(exp2) X(expm1) X(log2) X(log10) X(log1p) X(sin) X(cos) X(tan) X(tanh) X(atan) X(erf) X(fabs)
#define AS_INDEX(name) INDEX_OF_##name,
#define AS_POINTER(name) name,
#define AS_ROW(name) {#name "(x)", real_function, INDEX_OF_##name},

enum { REAL_FUNCTIONS(AS_INDEX) };
static double (*const real_functions[])(double) = {REAL_FUNCTIONS(AS_POINTER)};

static Object *checked_real(Evaluator *ev, const Call *call, double value) {
  double x = real_of(call->args[0]);
  if (isfinite(x) && !isfinite(value))
    REJECT(ev, "math.%s has no finite value at %g", call->name, x);
  return float_object(ev, value);
}

static Object *real_function(Evaluator *ev, const Call *call) {
  return checked_real(ev, call, real_functions[call->variant](real_argument(ev, call, 0)));
}

static Object *logarithm(Evaluator *ev, const Call *call) {
  double value = log(real_argument(ev, call, 0));
  return checked_real(ev, call,
                      is_none(call->args[1]) ? value : value / log(real_argument(ev, call, 1)));
}

static Object *real_power(Evaluator *ev, const Call *call) {
  double x = real_argument(ev, call, 0);
  return checked_real(ev, call, pow(x, real_argument(ev, call, 1)));
}

static Object *to_whole(Evaluator *ev, const Call *call) {
  double x = real_argument(ev, call, 0);
  if (is_whole_number(call->args[0])) return call->args[0];
  return truncate_real(ev, call->variant == ROUND_UP     ? ceil(x)
                           : call->variant == ROUND_DOWN ? floor(x)
                                                         : x);
}

static Object *has_float_class(Evaluator *ev, const Call *call) {
  return bool_object(ev, fpclassify(real_argument(ev, call, 0)) == call->variant);
}

static Object *greatest_divisor(Evaluator *ev, const Call *call) {
  for (int i = 0; i < 2; i++)
    if (!is_whole_number(call->args[i])) reject_argument(ev, call, i, "a compile-time integer");
  Object *a = call->args[0], *b = call->args[1];
  while (b->integer) {
    Object *rest = number_binary(ev, OPERATOR_MOD, a, b);
    a = b;
    b = rest;
  }
  return a->integer < 0 ? apply_unary(ev, OPERATOR_NEG, a) : a;
}

static const Builtin math_builtins[] = {{"pi", math_constant, 0},
                                        {"e", math_constant, 1},
                                        {"tau", math_constant, 2},
                                        {"inf", math_constant, 3},
                                        {"nan", math_constant, 4},
                                        {"log(x, base=None)", logarithm, 0},
                                        {"pow(x, y)", real_power, 0},
                                        {"ceil(x)", to_whole, ROUND_UP},
                                        {"floor(x)", to_whole, ROUND_DOWN},
                                        {"trunc(x)", to_whole, ROUND_TO_ZERO},
                                        {"isinf(x)", has_float_class, FP_INFINITE},
                                        {"isnan(x)", has_float_class, FP_NAN},
                                        {"gcd(a, b)", greatest_divisor, 0},
                                        {"prod(iterable, *, start=1)", fold_items, OPERATOR_MUL},
                                        REAL_FUNCTIONS(AS_ROW)};

const BuiltinTable python_math_table = {"math", BUILTINS(math_builtins), NULL};
