// number.c: rounding to each float format.
#include "sim/isa/number.h"

// For the formats with neither infinity nor NaN.
static uint64_t nearest_tiny(PtxType type, double value) {
  unsigned largest = type == PTX_E2M1 ? 7 : 31, code = 0;
  if (isnan(value)) return largest;
  for (; code < largest; code++) {
    double middle = (single_value(type, code) + single_value(type, code + 1)) / 2;
    if (fabs(value) < middle || (fabs(value) == middle && code % 2 == 0)) break;
  }
  return signbit(value) ? code + largest + 1 : code;
}

static uint64_t encode_exponent(double value, Rounding rounding, bool finite) {
  if (isnan(value)) return 0xFF;
  if (value == 0) return 0;
  int exponent = isinf(value) ? 128 : ilogb(value);
  exponent += rounding == ROUND_UP && fabs(value) > ldexp(1, exponent);
  return (uint64_t)max_int(0, min_int(exponent + 127, finite ? 0xFE : 0xFF));
}

// Rounds to a float whose last bit says whether anything was lost, so it can be rounded again.
static float round_to_odd(double value) {
  float near = (float)value;
  if (near == value || isnan(value)) return near;
  return as_float((float_bits(near) - (fabsf(near) > fabs(value))) | 1);
}

uint64_t sim_encode(PtxType type, double value, Rounding rounding, bool finite) {
  bool is_plain = rounding <= ROUND_NEAREST && !finite;
  switch (type) {
  case PTX_F64: return double_bits(value);
  case PTX_F32:
    return is_plain ? result_bits((float)value) : encode_float(SCALAR_F32, value, rounding, finite);
  case PTX_F16:
    return is_plain ? nearest_half(round_to_odd(value))
                    : encode_float(SCALAR_F16, value, rounding, finite);
  case PTX_BF16:
    return is_plain ? nearest_bfloat(round_to_odd(value))
                    : encode_float(SCALAR_BF16, value, rounding, finite);
  case PTX_E4M3: return encode_float(SCALAR_F8E4M3, value, rounding, finite);
  case PTX_E5M2: return encode_float(SCALAR_F8E5M2, value, rounding, finite);
  case PTX_E4M3FNUZ: return encode_float(SCALAR_F8E4B8, value, rounding, finite);
  case PTX_E5M2FNUZ: return encode_float(SCALAR_F8E5B16, value, rounding, finite);
  case PTX_UE8M0: return encode_exponent(value, rounding, finite);
  default: return nearest_tiny(type, value);
  }
}

uint64_t sim_flush(PtxType type, uint64_t code) {
  uint64_t sign = UINT64_C(1) << (bits_of(type) - 1);
  int fraction_bits = type == PTX_F64 ? 52 : type == PTX_F32 ? 23 : type == PTX_F16 ? 10 : 7;
  return (code & (sign - 1)) >> fraction_bits ? code : code & sign;
}
