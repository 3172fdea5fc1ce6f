// divide.c: no chip divides integers, so each division is made as narrow and as rare as it can be.
// A remainder is always derived from its quotient.
//
// Division by a constant is shifts and a high product. With m = ceil(2^k / d), floor(x m / 2^k)
// is floor(x / d) for every x with x (m d - 2^k) < 2^k.
// See Granlund and Montgomery, "Division by Invariant Integers using Multiplication" (1994).
#include "thread/fold.h"

__extension__ typedef unsigned __int128 UnsignedWide;

typedef struct {
  UnsignedWide multiplier; // may be one bit wider than the term
  int shift;               // after the high product
} Magic;

// The smallest that is exact up to `limit`. The divisor is below 2^(bits - 1).
static Magic find_magic(uint64_t divisor, uint64_t limit, int bits) {
  for (int shift = 0;; shift++) {
    UnsignedWide power = (UnsignedWide)1 << (bits + shift);
    UnsignedWide multiplier = (power + divisor - 1) / divisor;
    if ((multiplier * divisor - power) * limit < power) return (Magic){multiplier, shift};
  }
}

static Term *unsigned_quotient(Thread *t, Term *x, uint64_t limit, uint64_t divisor) {
  if (is_power_of_two(divisor)) return term_with(t, T_SHR, x, log2_floor(divisor));
  if (divisor > limit / 2) {
    Term *reaches = term_unsigned(t, T_LE, term_constant(t, x->bits, divisor), x);
    return term_resize(t, reaches, x->bits, false);
  }
  Magic magic = find_magic(divisor, limit, x->bits);
  Term *high = term_with(t, T_MULHI, x, (int64_t)(uint64_t)magic.multiplier);
  if (magic.multiplier >> x->bits) {
    // The multiplier's top bit adds x. Halving first keeps the sum from overflowing.
    high = term_add(t, term_with(t, T_SHR, term_unsigned(t, T_SUB, x, high), 1), high);
    magic.shift--;
  }
  Term *quotient = term_with(t, T_SHR, high, magic.shift);
  narrow_bounds(quotient, (Bounds){UINT64_MAX, limit / divisor});
  return quotient;
}

// By a positive divisor, toward zero.
static Term *signed_quotient(Thread *t, Term *x, uint64_t divisor) {
  int bits = x->bits;
  if (is_power_of_two(divisor)) {
    int shift = log2_floor(divisor);
    if (trailing_zeros(x->possible) < shift) {
      Term *sign = term_signed(t, T_SHR, x, term_i32(t, bits - 1));
      x = term_add(t, x, term_with(t, T_SHR, sign, bits - shift));
    }
    return term_signed(t, T_SHR, x, term_i32(t, shift));
  }
  Magic magic = find_magic(divisor, UINT64_C(1) << (bits - 1), bits);
  Term *high = term_signed(t, T_MULHI, x, term_constant(t, bits, (uint64_t)magic.multiplier));
  if (magic.multiplier >> (bits - 1)) high = term_add(t, high, x);
  Term *floor = term_signed(t, T_SHR, high, term_i32(t, magic.shift));
  return term_add(t, floor, term_with(t, T_SHR, x, bits - 1));
}

static Term *divide_by_constant(Thread *t, TermOp op, bool is_signed, Term *x, uint64_t limit,
                                uint64_t divisor) {
  if (!divisor) return NULL;
  bool negative = is_signed && sign_extend(divisor, x->bits) < 0;
  if (negative) divisor = -divisor & low_bits(x->bits);
  if (op == T_REM && !is_signed && is_power_of_two(divisor))
    return term_with(t, T_AND, x, (int64_t)(divisor - 1));
  Term *quotient =
      is_signed ? signed_quotient(t, x, divisor) : unsigned_quotient(t, x, limit, divisor);
  if (op == T_DIV)
    return negative ? term_unsigned(t, T_SUB, term_constant(t, x->bits, 0), quotient) : quotient;
  Term *rest = term_unsigned(t, T_SUB, x, term_with(t, T_MUL, quotient, (int64_t)divisor));
  if (!is_signed) narrow_bounds(rest, (Bounds){UINT64_MAX, divisor - 1});
  return rest;
}

static Term *low_word(Thread *t, Term *x) { return term_resize(t, x, 32, false); }

// The least integer of 32 bits divided by -1 does not fit.
static Term *divide_words(Thread *t, TermOp op, bool is_signed, Term *x, Term *y) {
  if (x->bits != 64 || !fits_word(x, is_signed) || !fits_word(y, is_signed) ||
      (is_signed && !is_nonnegative(x) && !is_nonnegative(y)))
    return NULL;
  Term *word = term_apply(t, op, integer_mode(is_signed), low_word(t, x), low_word(t, y), NULL);
  return term_resize(t, word, 64, is_signed);
}

static Term *remainder_of(Thread *t, bool is_signed, Term *x, uint64_t limit, Term *y) {
  Term *quotient = term_apply(t, T_DIV, integer_mode(is_signed), x, y, NULL);
  Term *rest = term_unsigned(t, T_SUB, x, term_unsigned(t, T_MUL, quotient, y));
  if (!is_signed || is_nonnegative(x)) narrow_bounds(rest, (Bounds){UINT64_MAX, limit});
  return rest;
}

// Neighbours between two multiples of the divisor share a quotient.
Term *fold_division(Thread *t, TermOp op, bool is_signed, Term *x, uint64_t limit, Term *y) {
  Term *rest;
  uint64_t c;
  if (!is_signed && has_constant(x, T_ADD, &rest, &c)) {
    uint64_t near = c & low_bits(trailing_zeros(rest->possible | y->possible));
    if (near) {
      Term *first = term_with(t, T_ADD, rest, (int64_t)(c - near));
      Term *shared = fold_division(t, op, false, first, limit, y);
      if (!shared) shared = term_unsigned(t, op, first, y);
      return op == T_DIV ? shared : term_with(t, T_ADD, shared, (int64_t)near);
    }
  }
  Term *simpler = divide_words(t, op, is_signed, x, y);
  if (!simpler && is_constant(y))
    simpler = divide_by_constant(t, op, is_signed, x, limit, y->possible);
  return simpler || op == T_DIV ? simpler : remainder_of(t, is_signed, x, limit, y);
}

static Term *magnitude(Thread *t, Term *y) {
  if (is_nonnegative(y)) return y;
  if (y->bits == 64 && fits_word(y, true))
    return term_resize(t, magnitude(t, low_word(t, y)), 64, false);
  return term_signed(t, T_MAX, y, term_unsigned(t, T_SUB, term_constant(t, y->bits, 0), y));
}

Term *term_divide_nonnegative(Thread *t, TermOp op, Term *x, Term *y) {
  if (!x->instr || is_undefined(y)) return term_signed(t, op, x, y);
  if (x->bits == 64 && fits_word(x, true) && fits_word(y, true))
    return term_resize(t, term_divide_nonnegative(t, op, low_word(t, x), low_word(t, y)), 64,
                       op == T_DIV);
  Term *size = magnitude(t, y);
  Term *value =
      fold_division(t, op, false, x, is_nonnegative(x) ? x->limit : low_bits(x->bits - 1), size);
  if (!value) value = term_unsigned(t, op, x, size);
  if (op == T_REM) return value;
  Term *is_negative = term_signed(t, T_LT, y, term_constant(t, y->bits, 0));
  return term_select(t, is_negative, term_unsigned(t, T_SUB, term_constant(t, y->bits, 0), value),
                     value);
}
