// number.h: the value of a code in each of PTX's float formats, and back.
//
// The common cases are written without branches, so that loops over lanes vectorise.
#ifndef KILN_SIM_ISA_NUMBER_H
#define KILN_SIM_ISA_NUMBER_H

#include <math.h>

#include "sim/run/machine.h"

enum { NAN_16 = 0x7FFF, NAN_32 = 0x7FFFFFFF, SIGN_16 = 0x8000 };

SPECIALIZED float as_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

SPECIALIZED double as_double(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

SPECIALIZED uint32_t float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

SPECIALIZED uint64_t double_bits(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

SPECIALIZED uint32_t choose(bool condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & -(uint32_t)condition);
}

// Arithmetic gives one NaN, whatever went in.
SPECIALIZED uint32_t result_bits(float value) {
  uint32_t bits = float_bits(value);
  return choose((bits & NAN_32) > 0x7F800000, NAN_32, bits);
}

SPECIALIZED float half_value(uint32_t code) {
  uint32_t magnitude = code & 0x7FFF;
  uint32_t normal = (magnitude << 13) + choose(magnitude >= 0x7C00, 224u << 23, 112u << 23);
  uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-24f);
  return as_float(choose(magnitude < 0x400, subnormal, normal) | (code & SIGN_16) << 16);
}

SPECIALIZED uint32_t nearest_half(float value) {
  uint32_t bits = float_bits(value), magnitude = bits & NAN_32;
  uint32_t normal = (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // Adding a half puts the unit of a subnormal in the last place, where the host rounds it.
  uint32_t subnormal = float_bits(as_float(magnitude) + 0.5f) - float_bits(0.5f);
  uint32_t code =
      choose(magnitude < 113u << 23, subnormal, choose(normal > 0x7C00, 0x7C00, normal));
  return choose(magnitude > 0x7F800000, NAN_16, code | (bits >> 16 & SIGN_16));
}

SPECIALIZED uint32_t nearest_bfloat(float value) {
  uint32_t bits = float_bits(value);
  return choose((bits & NAN_32) > 0x7F800000, NAN_16, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

// A format that is narrower than a half in both its fields, and has no infinity.
SPECIALIZED float tiny_value(uint32_t code, int exponent_bits, int fraction_bits) {
  int sign_at = exponent_bits + fraction_bits;
  uint32_t half = (code >> sign_at & 1) << 15 | (code & ((1u << sign_at) - 1))
                                                    << (10 - fraction_bits);
  return half_value(half) * (float)(1 << (16 - (1 << (exponent_bits - 1))));
}

// For formats of up to 32 bits, of which the last is UE8M0. Bits above the code are ignored.
SPECIALIZED float single_value(PtxType type, uint32_t code) {
  switch (type) {
  case PTX_F32: return as_float(code);
  case PTX_TF32: return as_float(code & 0xFFFFE000);
  case PTX_F16: return half_value(code);
  case PTX_BF16: return as_float(code << 16);
  case PTX_E5M2: return half_value(code << 8);
  case PTX_E4M3:
  case PTX_UE4M3:
    code &= type == PTX_E4M3 ? 0xFF : 0x7F;
    return as_float(choose((code & 0x7F) == 0x7F, NAN_32, float_bits(tiny_value(code, 4, 3))));
  case PTX_E4M3FNUZ: return (uint8_t)code == 0x80 ? NAN : tiny_value(code, 4, 3) / 2;
  case PTX_E5M2FNUZ: return (float)decode_float(SCALAR_F8E5B16, (uint8_t)code);
  case PTX_E3M2: return tiny_value(code, 3, 2);
  case PTX_E2M3: return tiny_value(code, 2, 3);
  case PTX_E2M1: return tiny_value(code, 2, 1);
  default:
    code &= 0xFF;
    return as_float(choose(code == 0xFF, NAN_32, choose(code, code << 23, 1u << 22)));
  }
}

SPECIALIZED double float_value(PtxType type, uint64_t code) {
  return type == PTX_F64 ? as_double(code) : single_value(type, (uint32_t)code);
}

// Rounds once. With `finite`, overflow gives the largest value.
uint64_t sim_encode(PtxType type, double value, Rounding rounding, bool finite);
// A subnormal becomes a zero of the same sign.
uint64_t sim_flush(PtxType type, uint64_t code);

static inline double clamp_to_unit(double value) { return value > 0 ? fmin(value, 1) : 0; }

// The lesser or greater as min and max see them: -0 is below +0, and a NaN loses.
SPECIALIZED bool second_wins(double a, double b, bool wants_max) {
  if (a == b) return !signbit(b) == wants_max;
  return isnan(a) || (wants_max ? b > a : b < a);
}

#endif
