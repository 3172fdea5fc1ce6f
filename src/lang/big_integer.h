// big_integer.h: compile-time integers too wide for the machine.
//
// They are in two's complement, wide enough for the product of two that are within the limit, so no
// operation on such operands overflows.
#ifndef KILN_LANG_BIG_INTEGER_H
#define KILN_LANG_BIG_INTEGER_H

#include "lang/object.h"

enum { LIMIT_INTEGER_BITS = 2048, BIG_LIMBS = 2 * LIMIT_INTEGER_BITS / 32 + 2 };

struct BigInteger {
  uint32_t limb[BIG_LIMBS]; // least significant first
};

BigInteger big_from(Wide integer);
Wide big_low_bits(const BigInteger *x);
bool big_is_negative(const BigInteger *x);
int big_bit_length(const BigInteger *x); // of its magnitude
double big_to_real(const BigInteger *x);
BigInteger big_add(const BigInteger *x, const BigInteger *y);
BigInteger big_subtract(const BigInteger *x, const BigInteger *y);
BigInteger big_negate(const BigInteger *x);
BigInteger big_magnitude(const BigInteger *x);
BigInteger big_multiply(const BigInteger *x, const BigInteger *y);
// Left for a positive amount, right for a negative one.
BigInteger big_shift(const BigInteger *x, int amount);
// Rounds down, as Python does.
BigInteger big_divide(const BigInteger *x, const BigInteger *y, BigInteger *remainder);
// These two change a magnitude in place, at its least significant digit.
void big_push_digit(BigInteger *x, uint32_t base, uint32_t digit);
uint32_t big_take_digit(BigInteger *x, uint32_t base);

#endif
