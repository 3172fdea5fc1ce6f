// big_integer.c: schoolbook arithmetic on wide integers.
#include "lang/big_integer.h"

#include <math.h>

#include "base/bits.h"

static uint32_t sign_limb(const BigInteger *x) { return big_is_negative(x) ? UINT32_MAX : 0; }

static uint32_t limb_at(const BigInteger *x, int index) {
  return index < 0 ? 0 : index < BIG_LIMBS ? x->limb[index] : sign_limb(x);
}

BigInteger big_from(Wide integer) {
  BigInteger x;
  for (int i = 0; i < BIG_LIMBS; i++, integer >>= 32) x.limb[i] = (uint32_t)integer;
  return x;
}

Wide big_low_bits(const BigInteger *x) {
  unsigned __int128 bits = 0;
  for (int i = 3; i >= 0; i--) bits = bits << 32 | x->limb[i];
  return (Wide)bits;
}

bool big_is_negative(const BigInteger *x) { return x->limb[BIG_LIMBS - 1] >> 31; }

int big_bit_length(const BigInteger *x) {
  BigInteger magnitude = big_magnitude(x);
  for (int i = BIG_LIMBS - 1; i >= 0; i--)
    if (magnitude.limb[i]) return 32 * i + log2_floor(magnitude.limb[i]) + 1;
  return 0;
}

double big_to_real(const BigInteger *x) {
  BigInteger magnitude = big_magnitude(x);
  int dropped = max_int(big_bit_length(x) - 64, 0);
  BigInteger top = big_shift(&magnitude, -dropped), kept = big_shift(&top, dropped);
  BigInteger lost = big_subtract(&magnitude, &kept);
  // A sticky lowest bit makes the conversion round once.
  double real = ldexp((double)((uint64_t)big_low_bits(&top) | !!big_bit_length(&lost)), dropped);
  return big_is_negative(x) ? -real : real;
}

static BigInteger add_limbs(const BigInteger *x, const BigInteger *y, uint32_t flip) {
  BigInteger sum;
  uint64_t carry = flip & 1;
  for (int i = 0; i < BIG_LIMBS; i++, carry >>= 32) {
    carry += (uint64_t)x->limb[i] + (y->limb[i] ^ flip);
    sum.limb[i] = (uint32_t)carry;
  }
  return sum;
}

BigInteger big_add(const BigInteger *x, const BigInteger *y) { return add_limbs(x, y, 0); }

BigInteger big_subtract(const BigInteger *x, const BigInteger *y) {
  return add_limbs(x, y, UINT32_MAX);
}

BigInteger big_negate(const BigInteger *x) { return big_subtract(&(BigInteger){{0}}, x); }

BigInteger big_magnitude(const BigInteger *x) { return big_is_negative(x) ? big_negate(x) : *x; }

BigInteger big_multiply(const BigInteger *x, const BigInteger *y) {
  BigInteger product = {{0}};
  for (int i = 0; i < BIG_LIMBS; i++) {
    uint64_t carry = 0;
    for (int j = 0; x->limb[i] && i + j < BIG_LIMBS; j++, carry >>= 32) {
      carry += (uint64_t)x->limb[i] * y->limb[j] + product.limb[i + j];
      product.limb[i + j] = (uint32_t)carry;
    }
  }
  return product;
}

BigInteger big_shift(const BigInteger *x, int amount) {
  int bits = amount & 31, limbs = (amount - bits) / 32;
  BigInteger shifted;
  for (int i = 0; i < BIG_LIMBS; i++) {
    uint64_t pair = (uint64_t)limb_at(x, i - limbs) << 32 | limb_at(x, i - limbs - 1);
    shifted.limb[i] = (uint32_t)(pair >> (32 - bits));
  }
  return shifted;
}

BigInteger big_divide(const BigInteger *x, const BigInteger *y, BigInteger *remainder) {
  BigInteger rest = big_magnitude(x), divisor = big_magnitude(y), quotient = {{0}};
  for (int bit = big_bit_length(x) - big_bit_length(y); bit >= 0; bit--) {
    BigInteger part = big_shift(&divisor, bit), less = big_subtract(&rest, &part);
    if (big_is_negative(&less)) continue;
    rest = less;
    quotient.limb[bit / 32] |= UINT32_C(1) << bit % 32;
  }
  *remainder = big_is_negative(x) ? big_negate(&rest) : rest;
  if (big_is_negative(x) == big_is_negative(y)) return quotient;
  if (!big_bit_length(&rest)) return big_negate(&quotient);
  *remainder = big_add(remainder, y);
  BigInteger minus_one = big_from(-1);
  return big_subtract(&minus_one, &quotient);
}

void big_push_digit(BigInteger *x, uint32_t base, uint32_t digit) {
  uint64_t carry = digit;
  for (int i = 0; i < BIG_LIMBS; i++, carry >>= 32) {
    carry += (uint64_t)x->limb[i] * base;
    x->limb[i] = (uint32_t)carry;
  }
}

uint32_t big_take_digit(BigInteger *x, uint32_t base) {
  uint64_t rest = 0;
  for (int i = BIG_LIMBS - 1; i >= 0; i--) {
    rest = rest << 32 | x->limb[i];
    if (!rest) continue;
    x->limb[i] = (uint32_t)(rest / base);
    rest %= base;
  }
  return (uint32_t)rest;
}
