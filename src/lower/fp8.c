// fp8.c: any 8-bit float to and from fp32, by integer arithmetic, for chips that lack the format.
#include <math.h>

#include "lower/ops.h"

enum { FP32_FRACTION = 23, FP32_BIAS = 127, FP32_INFINITY = 0x7F800000, FP32_NAN = 0x7FFFFFFF };

static const Mode exact_fp32 = {.scalar = SCALAR_F32, .rounding = ROUND_NEAREST};

static int64_t fp32_bits(double value) {
  return (int64_t)encode_float(SCALAR_F32, value, ROUND_NEAREST, false);
}

// For the formats that have no infinity. Moved into fp32's fields, the magnitude is wrong only by
// the difference of the biases, whether it is subnormal or not.
Term *decode_fp8(Thread *t, Term *x, Scalar format) {
  const ScalarInfo *info = &scalar_info[format];
  Term *code = term_resize(t, x, 32, false), *size = term_with(t, T_AND, code, 0x7F);
  Term *small =
      term_unsigned(t, T_OR, term_with(t, T_SHL, size, FP32_FRACTION - info->fraction_bits),
                    term_with(t, T_SHL, term_with(t, T_AND, code, 0x80), 24));
  Term *scale = term_i32(t, fp32_bits(ldexp(1, FP32_BIAS - info->bias)));
  Term *value = term_apply(t, T_FMUL, exact_fp32, small, scale, NULL);
  if (info->specials == SPECIALS_NONE) return value;
  Term *is_nan = info->specials == SPECIALS_NAN_AT_ZERO ? term_with(t, T_EQ, code, 0x80)
                                                        : term_with(t, T_EQ, size, 0x7F);
  return term_select(t, is_nan, term_i32(t, FP32_NAN), value);
}

static Term *normal_code(Thread *t, Term *size, const ScalarInfo *info, Rounding rounding) {
  int dropped = FP32_FRACTION - info->fraction_bits;
  int64_t rebias = (int64_t)(FP32_BIAS - info->bias) << FP32_FRACTION;
  if (rounding == ROUND_NEAREST) {
    Term *is_odd = term_with(t, T_AND, term_with(t, T_SHR, size, dropped), 1);
    size = term_with(t, T_ADD, term_add(t, size, is_odd), (int64_t)low_bits(dropped - 1));
  }
  return term_with(t, T_SHR, term_with(t, T_ADD, size, -rebias), dropped);
}

// The number of smallest steps. Adding a float whose last bit is one step rounds to them.
static Term *subnormal_code(Thread *t, Term *size, const ScalarInfo *info, Rounding rounding) {
  int step = 1 - info->bias - info->fraction_bits;
  if (rounding == ROUND_NEAREST) {
    int64_t anchor = fp32_bits(ldexp(1, step + FP32_FRACTION));
    return term_with(t, T_ADD, term_apply(t, T_FADD, exact_fp32, size, term_i32(t, anchor), NULL),
                     -anchor);
  }
  Term *steps =
      term_apply(t, T_FMUL, exact_fp32, size, term_i32(t, fp32_bits(ldexp(1, -step))), NULL);
  Mode truncating = {.scalar = SCALAR_I32, .source = SCALAR_F32, .rounding = ROUND_TO_ZERO};
  return term_apply(t, T_CONVERT, truncating, steps, NULL, NULL);
}

Term *encode_fp8(Thread *t, Term *x, Scalar format, Rounding rounding) {
  const ScalarInfo *info = &scalar_info[format];
  double largest = decode_float(format, encode_float(format, INFINITY, ROUND_NEAREST, true));
  Term *size = term_with(t, T_AND, x, INT32_MAX);
  Term *finite = term_with(t, T_MIN, size, fp32_bits(largest));
  Term *is_subnormal = term_with(t, T_LT, size, fp32_bits(ldexp(1, 1 - info->bias)));
  Term *code = term_select(t, is_subnormal, subnormal_code(t, finite, info, rounding),
                           normal_code(t, finite, info, rounding));
  Term *with_sign =
      term_unsigned(t, T_OR, code, term_with(t, T_AND, term_with(t, T_SHR, x, 24), 0x80));
  if (info->specials == SPECIALS_NAN_AT_ZERO)
    with_sign = term_select(t, term_with(t, T_EQ, code, 0), code, with_sign);
  Term *nan = term_i32(t, (int64_t)encode_float(format, NAN, ROUND_NEAREST, true));
  return term_resize(t, term_select(t, term_with(t, T_LE, size, FP32_INFINITY), with_sign, nan), 8,
                     false);
}
