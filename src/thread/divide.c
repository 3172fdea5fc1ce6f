// divide.c: division by a constant as shifts and a high product.
//
// With m = ceil(2^k / d), floor(x m / 2^k) is floor(x / d) for every x with x (m d - 2^k) < 2^k.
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

static Term *unsigned_quotient(Thread *t, Term *x, uint64_t divisor) {
  if (is_power_of_two(divisor)) return term_with(t, T_SHR, x, log2_floor(divisor));
  if (divisor > x->limit / 2) {
    Term *reaches = term_unsigned(t, T_LE, term_constant(t, x->bits, divisor), x);
    return term_resize(t, reaches, x->bits, false);
  }
  Magic magic = find_magic(divisor, x->limit, x->bits);
  Term *high = term_with(t, T_MULHI, x, (int64_t)(uint64_t)magic.multiplier);
  if (magic.multiplier >> x->bits) {
    // The multiplier's top bit adds x. Halving first keeps the sum from overflowing.
    high = term_add(t, term_with(t, T_SHR, term_unsigned(t, T_SUB, x, high), 1), high);
    magic.shift--;
  }
  Term *quotient = term_with(t, T_SHR, high, magic.shift);
  narrow_bounds(quotient, (Bounds){UINT64_MAX, x->limit / divisor});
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

Term *divide_by_constant(Thread *t, TermOp op, bool is_signed, Term *x, uint64_t divisor) {
  if (!divisor) return NULL;
  bool negative = is_signed && sign_extend(divisor, x->bits) < 0;
  if (negative) divisor = -divisor & low_bits(x->bits);
  if (op == T_REM && !is_signed && is_power_of_two(divisor))
    return term_with(t, T_AND, x, (int64_t)(divisor - 1));
  Term *quotient = is_signed ? signed_quotient(t, x, divisor) : unsigned_quotient(t, x, divisor);
  if (op == T_DIV)
    return negative ? term_unsigned(t, T_SUB, term_constant(t, x->bits, 0), quotient) : quotient;
  Term *rest = term_unsigned(t, T_SUB, x, term_with(t, T_MUL, quotient, (int64_t)divisor));
  if (!is_signed) narrow_bounds(rest, (Bounds){UINT64_MAX, divisor - 1});
  return rest;
}
