// number.c: arithmetic on compile-time numbers, which follows Python.
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "lang/big_integer.h"
#include "lang/evaluator.h"

enum { STEPS_FOR_BIG_OPERATION = 40 };

static const Wide wide_max = (Wide)(~(unsigned __int128)0 >> 1);

static BigInteger big_of(const Object *x) { return x->big ? *x->big : big_from(x->integer); }

static _Noreturn void reject_size(Evaluator *ev) {
  reject_limit(ev, "the number of bits in a compile-time integer", LIMIT_INTEGER_BITS);
}

static Object *big_object(Evaluator *ev, BigInteger x) {
  int bits = big_bit_length(&x);
  if (bits > LIMIT_INTEGER_BITS) reject_size(ev);
  spend_steps(ev, STEPS_FOR_BIG_OPERATION);
  if (bits < 128) return integer_object(ev, big_low_bits(&x));
  Object *object = integer_object(ev, big_is_negative(&x) ? -wide_max : wide_max);
  object->big = duplicate(ev->ctx, &x, sizeof x);
  return object;
}

double real_of(const Object *number) {
  if (number->kind == OBJECT_FLOAT) return number->real;
  return number->big ? big_to_real(number->big) : (double)number->integer;
}

int integer_bit_length(const Object *integer) {
  BigInteger x = big_of(integer);
  return big_bit_length(&x);
}

Object *truncate_real(Evaluator *ev, double real) {
  if (!isfinite(real))
    REJECT(ev, "cannot convert %s to an integer", isnan(real) ? "NaN" : "infinity");
  if (fabs(real) < 0x1p126) return integer_object(ev, (Wide)real);
  int exponent;
  BigInteger fraction = big_from((Wide)ldexp(frexp(real, &exponent), 53));
  return big_object(ev, big_shift(&fraction, exponent - 53));
}

Object *parse_integer(Evaluator *ev, const char *text, int length) {
  static const char digits[] = "0123456789abcdef";
  const char *end = text + length;
  bool is_negative = length > 0 && *text == '-';
  if (length > 0 && (*text == '-' || *text == '+')) text++;
  int mark = end - text > 2 && *text == '0' ? tolower((unsigned char)text[1]) : 0;
  int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
  if (base != 10) text += 2;
  if (text == end) return NULL;
  BigInteger number = {{0}};
  for (; text < end; text++) {
    if (*text == '_') continue;
    const char *digit = memchr(digits, tolower((unsigned char)*text), (size_t)base);
    if (!digit) return NULL;
    big_push_digit(&number, (uint32_t)base, (uint32_t)(digit - digits));
    if (number.limb[LIMIT_INTEGER_BITS / 32]) reject_size(ev);
    spend_steps(ev, 1);
  }
  return big_object(ev, is_negative ? big_negate(&number) : number);
}

const char *integer_text(Evaluator *ev, const Object *integer, int base) {
  if (base == 10 && integer->integer == (long long)integer->integer)
    return format_string(ev->ctx, "%lld", (long long)integer->integer);
  BigInteger x = big_of(integer), rest = big_magnitude(&x);
  int size = big_bit_length(&x) + 3;
  spend_steps(ev, size);
  char *first = NEW_ARRAY(ev->ctx, char, size) + size - 1;
  do *--first = "0123456789abcdef"[big_take_digit(&rest, (uint32_t)base)];
  while (big_bit_length(&rest));
  if (big_is_negative(&x)) *--first = '-';
  return first;
}

// `order` is negative, zero or positive, or NaN if there is none.
static Object *comparison(Evaluator *ev, Operator op, double order) {
  switch (op) {
  case OPERATOR_EQ: return bool_object(ev, order == 0);
  case OPERATOR_NE: return bool_object(ev, order != 0);
  case OPERATOR_LT: return bool_object(ev, order < 0);
  case OPERATOR_LE: return bool_object(ev, order <= 0);
  case OPERATOR_GT: return bool_object(ev, order > 0);
  case OPERATOR_GE: return bool_object(ev, order >= 0);
  default: return NULL;
  }
}

static double real_modulo(double x, double y) {
  double rest = fmod(x, y);
  if (rest == 0) return copysign(0, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

static double real_floor_quotient(double x, double y) {
  double rest = fmod(x, y), quotient = (x - rest) / y;
  if (rest != 0 && (rest < 0) != (y < 0)) quotient -= 1;
  return quotient == 0 ? copysign(0, x / y) : round(quotient);
}

static Object *real_power(Evaluator *ev, double x, double y) {
  if (x == 0 && y < 0) REJECT(ev, "zero cannot be raised to a negative power");
  double power = pow(x, y);
  if (isfinite(x) && isfinite(y) && !isfinite(power))
    REJECT(ev, "%g ** %g is %s", x, y,
           isnan(power) ? "not a real number" : "too large for a float");
  return float_object(ev, power);
}

static Object *real_binary(Evaluator *ev, Operator op, double x, double y) {
  switch (op) {
  case OPERATOR_ADD: return float_object(ev, x + y);
  case OPERATOR_SUB: return float_object(ev, x - y);
  case OPERATOR_MUL: return float_object(ev, x * y);
  case OPERATOR_DIV: return float_object(ev, x / y);
  case OPERATOR_FLOOR_DIV: return float_object(ev, real_floor_quotient(x, y));
  case OPERATOR_MOD: return float_object(ev, real_modulo(x, y));
  case OPERATOR_POW: return real_power(ev, x, y);
  default: return comparison(ev, op, x == y ? 0 : x < y ? -1 : x > y ? 1 : NAN);
  }
}

static Object *big_binary(Evaluator *ev, Operator op, Object *left, Object *right) {
  BigInteger x = big_of(left), y = big_of(right), other;
  switch (op) {
  case OPERATOR_ADD: return big_object(ev, big_add(&x, &y));
  case OPERATOR_SUB: return big_object(ev, big_subtract(&x, &y));
  case OPERATOR_MUL: return big_object(ev, big_multiply(&x, &y));
  case OPERATOR_FLOOR_DIV:
  case OPERATOR_MOD:
    spend_steps(ev, 2 * big_bit_length(&x));
    x = big_divide(&x, &y, &other);
    return big_object(ev, op == OPERATOR_MOD ? other : x);
  case OPERATOR_SHL:
    if (!left->integer) return integer_object(ev, 0);
    if (right->integer > LIMIT_INTEGER_BITS) reject_size(ev);
    return big_object(ev, big_shift(&x, (int)right->integer));
  case OPERATOR_SHR:
    if (right->integer > LIMIT_INTEGER_BITS) return integer_object(ev, -(left->integer < 0));
    return big_object(ev, big_shift(&x, -(int)right->integer));
  case OPERATOR_AND:
  case OPERATOR_OR:
  case OPERATOR_XOR:
    for (int i = 0; i < BIG_LIMBS; i++) {
      uint32_t a = x.limb[i], b = y.limb[i];
      x.limb[i] = op == OPERATOR_AND ? a & b : op == OPERATOR_OR ? a | b : a ^ b;
    }
    return big_object(ev, x);
  default:
    spend_steps(ev, STEPS_FOR_BIG_OPERATION);
    other = big_subtract(&x, &y);
    return comparison(ev, op, big_is_negative(&other) ? -1 : big_bit_length(&other));
  }
}

static Object *integer_power(Evaluator *ev, Object *base, Object *exponent) {
  if (exponent->big) reject_size(ev);
  Object *power = integer_object(ev, 1);
  for (Wide rest = exponent->integer; rest; rest >>= 1) {
    if (rest & 1) power = number_binary(ev, OPERATOR_MUL, power, base);
    if (rest > 1) base = number_binary(ev, OPERATOR_MUL, base, base);
  }
  return power;
}

static bool is_small(Wide x) { return x == (int64_t)x; }

static Object *integer_binary(Evaluator *ev, Operator op, Object *left, Object *right) {
  Wide x = left->integer, y = right->integer;
  bool shifts = op == OPERATOR_SHL || op == OPERATOR_SHR;
  if (shifts && y < 0) REJECT(ev, "negative shift count");
  if (op == OPERATOR_POW) return integer_power(ev, left, right);
  if (!is_small(x) || !is_small(y) || (shifts && y > 63)) return big_binary(ev, op, left, right);
  switch (op) {
  case OPERATOR_ADD: return integer_object(ev, x + y);
  case OPERATOR_SUB: return integer_object(ev, x - y);
  case OPERATOR_MUL: return integer_object(ev, x * y);
  case OPERATOR_FLOOR_DIV: return integer_object(ev, x / y - (x % y && (x < 0) != (y < 0)));
  case OPERATOR_MOD: return integer_object(ev, (x % y + y) % y);
  case OPERATOR_SHL: return integer_object(ev, x * ((Wide)1 << y));
  case OPERATOR_SHR: return integer_object(ev, x >> y);
  case OPERATOR_AND: return integer_object(ev, x & y);
  case OPERATOR_OR: return integer_object(ev, x | y);
  case OPERATOR_XOR: return integer_object(ev, x ^ y);
  default: return comparison(ev, op, (x > y) - (x < y));
  }
}

// An integer that rounds to a float need not equal it.
static Object *exactly_comparable(Evaluator *ev, Object *x) {
  return x->kind == OBJECT_FLOAT ? truncate_real(ev, x->real) : x;
}

Object *number_binary(Evaluator *ev, Operator op, Object *x, Object *y) {
  bool divides = op == OPERATOR_DIV || op == OPERATOR_FLOOR_DIV || op == OPERATOR_MOD;
  if (divides && !truth_of(ev, y)) REJECT(ev, "division by zero");
  bool gives_float = op == OPERATOR_DIV || (op == OPERATOR_POW && real_of(y) < 0);
  if (is_whole_number(x) && is_whole_number(y) && !gives_float) {
    Object *number = integer_binary(ev, op, x, y);
    bool is_bitwise = op == OPERATOR_AND || op == OPERATOR_OR || op == OPERATOR_XOR;
    if (!is_bitwise || x->kind != OBJECT_BOOL || y->kind != OBJECT_BOOL) return number;
    return bool_object(ev, number->integer);
  }
  double a = real_of(x), b = real_of(y);
  if (x->kind != y->kind && a == b && isfinite(a) && comparison(ev, op, 0))
    return integer_binary(ev, op, exactly_comparable(ev, x), exactly_comparable(ev, y));
  if (!comparison(ev, op, 0) &&
      ((is_whole_number(x) && isinf(a)) || (is_whole_number(y) && isinf(b))))
    REJECT(ev, "the integer is too large for a float");
  return real_binary(ev, op, a, b);
}
