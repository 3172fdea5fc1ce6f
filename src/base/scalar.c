#include "base/scalar.h"

#include <math.h>
#include <string.h>

#include "base/bits.h"

#define AS_SCALAR_INFO(id, signature, dtype, class, bits, fraction, bias, specials)                \
  {signature, dtype, CLASS_##class, bits, fraction, bias, SPECIALS_##specials},
const ScalarInfo scalar_info[SCALAR_COUNT] = {KILN_SCALARS(AS_SCALAR_INFO)};

Scalar integer_scalar(int bits, bool is_signed) {
  if (bits == 1) return SCALAR_I1;
  return (Scalar)((is_signed ? SCALAR_I8 : SCALAR_U8) + log2_floor((uint64_t)bits / 8));
}

static uint64_t largest_finite(const ScalarInfo *info) {
  uint64_t all_ones = low_bits(info->bits - 1);
  if (info->specials == SPECIALS_IEEE) return all_ones - (UINT64_C(1) << info->fraction_bits);
  return info->specials == SPECIALS_NAN_ON_TOP ? all_ones - 1 : all_ones;
}

double decode_float(Scalar format, uint64_t code) {
  const ScalarInfo *info = &scalar_info[format];
  bool negative = code >> (info->bits - 1) & 1;
  uint64_t magnitude = code & low_bits(info->bits - 1);
  uint64_t fraction = magnitude & low_bits(info->fraction_bits);
  int exponent = (int)(magnitude >> info->fraction_bits);
  double value;
  if (magnitude > largest_finite(info)) value = fraction ? NAN : INFINITY;
  else if (info->specials == SPECIALS_NAN_AT_ZERO && negative && !magnitude) value = NAN;
  else
    value = ldexp((double)(exponent ? fraction | UINT64_C(1) << info->fraction_bits : fraction),
                  max_int(exponent, 1) - info->bias - info->fraction_bits);
  return negative ? -value : value;
}

// The code of a finite, non-negative value as if the exponent had no upper end.
static uint64_t round_magnitude(const ScalarInfo *info, double value, bool nearest, bool away) {
  int exponent = max_int(value == 0 ? INT16_MIN : ilogb(value), 1 - info->bias);
  double units = ldexp(value, info->fraction_bits - exponent);
  uint64_t whole = (uint64_t)units;
  double rest = units - (double)whole;
  if (nearest) whole += rest > 0.5 || (rest == 0.5 && whole % 2);
  else if (away) whole += rest > 0 || (!whole && value > 0);
  return ((uint64_t)(exponent + info->bias - 1) << info->fraction_bits) + whole;
}

uint64_t encode_float(Scalar format, double value, Rounding rounding, bool saturate) {
  const ScalarInfo *info = &scalar_info[format];
  uint64_t code;
  if (format == SCALAR_F64) {
    memcpy(&code, &value, sizeof code);
    return code;
  }
  uint64_t sign = UINT64_C(1) << (info->bits - 1);
  if (isnan(value)) return info->specials == SPECIALS_NAN_AT_ZERO ? sign : sign - 1;
  bool negative = signbit(value);
  bool nearest = rounding == ROUND_DEFAULT || rounding == ROUND_NEAREST;
  bool away = rounding == (negative ? ROUND_DOWN : ROUND_UP);
  uint64_t largest = largest_finite(info);
  code = isinf(value) ? UINT64_MAX : round_magnitude(info, fabs(value), nearest, away);
  if (code > largest)
    code = largest +
           (info->specials == SPECIALS_IEEE && !saturate && (nearest || away || isinf(value)));
  if (info->specials == SPECIALS_NAN_AT_ZERO && !code) return 0;
  return negative ? code | sign : code;
}
