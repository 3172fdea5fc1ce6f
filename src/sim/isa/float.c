// float.c: floating-point arithmetic, scalar and packed.
//
// Each operation rounds as written, though ptxas may fuse a mul and an add that name no rounding.
// An approximate instruction gives the nearest result, which is within its stated error.
#include <fenv.h>

#include "sim/isa/arithmetic.h"
#include "sim/isa/number.h"

enum {
  FLUSHES = 1,
  SATURATES = 2,
  AT_LEAST_ZERO = 4,
  KEEPS_NAN = 8,
  MAGNITUDES = 16,
  XORS_SIGNS = 32,
  APPROXIMATE = 64,
};

// a * b + c, where the product is exact, with the last bit set if the sum is not.
static double fused_to_odd(double a, double b, double c) {
  double product = a * b, sum = product + c, part = sum - product;
  double error = (product - (sum - part)) + (c - part);
  if (!isfinite(sum) || error == 0) return sum;
  return as_double((double_bits(sum) - ((error < 0) != (sum < 0))) | 1);
}

static double evaluate(const Instruction *in, double a, double b, double c) {
  switch (in->mode) {
  case DO_ADD: return a + b;
  case DO_SUB: return a - b;
  case DO_MUL: return a * b;
  case DO_FMA:
    return in->type == PTX_F64 || in->rounding > ROUND_NEAREST ? fma(a, b, c)
                                                               : fused_to_odd(a, b, c);
  case DO_DIV: return in->flags & APPROXIMATE && fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
  case DO_RCP: return 1 / a;
  case DO_SQRT: return sqrt(a);
  case DO_RSQRT: return 1 / sqrt(a);
  case DO_SIN: return sin(a);
  case DO_COS: return cos(a);
  case DO_LG2: return log2(a);
  case DO_EX2: return exp2(a);
  default: return tanh(a);
  }
}

// Rounding twice in one direction is the same as once, so narrower formats can go through this.
static double evaluate_directed(const Instruction *in, const double x[3]) {
  volatile double a = x[0], b = x[1], c = x[2];
  int saved = fegetround();
  fesetround(in->rounding == ROUND_TO_ZERO ? FE_TOWARDZERO
             : in->rounding == ROUND_DOWN  ? FE_DOWNWARD
                                           : FE_UPWARD);
  volatile double value = evaluate(in, a, b, c);
  fesetround(saved);
  return value;
}

static uint64_t extremum(const Instruction *in, PtxType type, const uint64_t codes[3]) {
  uint64_t sign = UINT64_C(1) << (bits_of(type) - 1);
  uint64_t kept = in->flags & MAGNITUDES ? sign - 1 : UINT64_MAX, best = codes[0] & kept;
  bool any_nan = isnan(float_value(type, best));
  for (int i = 1; i < in->count - 1; i++) {
    double next = float_value(type, codes[i] & kept);
    any_nan |= isnan(next);
    if (second_wins(float_value(type, best), next, in->mode == DO_MAX)) best = codes[i] & kept;
  }
  if (isnan(float_value(type, best)) || (any_nan && in->flags & KEEPS_NAN)) return sign - 1;
  return in->flags & XORS_SIGNS ? best | ((codes[0] ^ codes[1]) & sign) : best;
}

static uint64_t compute(const Instruction *in, PtxType type, uint64_t codes[3]) {
  uint64_t sign = UINT64_C(1) << (bits_of(type) - 1);
  double x[3];
  for (int i = 0; i < 3; i++) {
    if (in->flags & FLUSHES) codes[i] = sim_flush(type, codes[i]);
    x[i] = float_value(type, codes[i]);
  }
  switch (in->mode) {
  case DO_ABS: return codes[0] & ~sign;
  case DO_NEG: return codes[0] ^ sign;
  case DO_COPYSIGN: return (codes[0] & sign) | (codes[1] & ~sign);
  case DO_MIN:
  case DO_MAX: return extremum(in, type, codes);
  default: break;
  }
  double value =
      in->rounding > ROUND_NEAREST ? evaluate_directed(in, x) : evaluate(in, x[0], x[1], x[2]);
  if (in->flags & SATURATES) value = clamp_to_unit(value);
  if (in->flags & AT_LEAST_ZERO && value < 0) value = 0;
  uint64_t code = sim_encode(type, value, in->rounding, false);
  return in->flags & FLUSHES ? sim_flush(type, code) : code;
}

static void run_any(Warp *w, const Instruction *in) {
  PtxType element = element_of(in->type);
  int bits = bits_of(element);
  EACH_LANE (lane, w->lanes) {
    uint64_t value = 0;
    for (int at = 0; at < bits_of(in->type); at += bits) {
      uint64_t codes[3] = {0};
      for (int i = 1; i < in->count; i++)
        codes[i - 1] = read_lane(w, in->operands[i], lane) >> at & low_bits(bits);
      value |= compute(in, element, codes) << at;
    }
    write_lane(w, in->operands[0], lane, value);
  }
}

SPECIALIZED uint32_t flushed(uint32_t code) {
  return choose(code & 0x7F800000, code, code & 0x80000000);
}

// Orders the codes of floats as integers, with -0 below +0.
SPECIALIZED int32_t rank_of(uint32_t code) {
  return (int32_t)(code ^ (uint32_t)((int32_t)code >> 31) >> 1);
}

SPECIALIZED uint32_t pick(uint32_t a, uint32_t b, bool wants_b) {
  bool a_is_nan = (a & NAN_32) > 0x7F800000, b_is_nan = (b & NAN_32) > 0x7F800000;
  return result_bits(as_float(choose(a_is_nan, b, choose(b_is_nan, a, choose(wants_b, b, a)))));
}

// name, operation, type, flags, result from the codes a, b and c
#define COMMON_FORMS(X)                                                                            \
  X(add, ADD, F32, 0, result_bits(as_float(a) + as_float(b)))                                      \
  X(sub, SUB, F32, 0, result_bits(as_float(a) - as_float(b)))                                      \
  X(mul, MUL, F32, 0, result_bits(as_float(a) * as_float(b)))                                      \
  X(div, DIV, F32, 0, result_bits(as_float(a) / as_float(b)))                                      \
  X(fma, FMA, F32, 0, result_bits(fmaf(as_float(a), as_float(b), as_float(c))))                    \
  X(fma_ftz, FMA, F32, FLUSHES,                                                                    \
    flushed(result_bits(fmaf(as_float(flushed(a)), as_float(flushed(b)), as_float(flushed(c))))))  \
  X(min, MIN, F32, 0, pick(a, b, rank_of(b) < rank_of(a)))                                         \
  X(max, MAX, F32, 0, pick(a, b, rank_of(b) > rank_of(a)))                                         \
  X(abs, ABS, F32, 0, a &NAN_32)                                                                   \
  X(neg, NEG, F32, 0, a ^ 0x80000000)                                                              \
  X(ex2, EX2, F32, APPROXIMATE, result_bits(exp2f(as_float(a))))                                   \
  X(ex2_ftz, EX2, F32, APPROXIMATE | FLUSHES, flushed(result_bits(exp2f(as_float(a)))))            \
  X(add_half, ADD, F16, 0, nearest_half(half_value(a) + half_value(b)))                            \
  X(sub_half, SUB, F16, 0, nearest_half(half_value(a) - half_value(b)))                            \
  X(mul_half, MUL, F16, 0, nearest_half(half_value(a) * half_value(b)))

#define AS_HANDLER(name, op, format, flags, value)                                                 \
  SPECIALIZED uint32_t lane_##name(uint32_t a, uint32_t b, uint32_t c) {                           \
    return (void)b, (void)c, value;                                                                \
  }                                                                                                \
  VECTORIZED static void run_##name(Warp *w, const Instruction *in) {                              \
    const Row *a = source_row(w, in, 0), *b = source_row(w, in, 1), *c = source_row(w, in, 2);     \
    if (PTX_##format == PTX_F16 && is_packed(in->type))                                            \
      WRITE_EACH_LANE(w, in->operands[0], 32, i,                                                   \
                      lane_##name(a->lane[i], b->lane[i], 0) |                                     \
                          lane_##name(a->lane[i] >> 16, b->lane[i] >> 16, 0) << 16);               \
    else                                                                                           \
      WRITE_EACH_LANE(w, in->operands[0], 32, i, lane_##name(a->lane[i], b->lane[i], c->lane[i])); \
  }
COMMON_FORMS(AS_HANDLER)

static Handler *choose_handler(const Instruction *in) {
  PtxType type = in->type == PTX_F16X2 ? PTX_F16 : in->type;
  if (in->rounding > ROUND_NEAREST || (in->count == 4 && in->mode != DO_FMA)) return run_any;
#define AS_CHOICE(name, op, format, modifiers, value)                                              \
  if (in->mode == DO_##op && type == PTX_##format && in->flags == (modifiers)) return run_##name;
  COMMON_FORMS(AS_CHOICE)
  return run_any;
}

void sim_decode_float(Decoder *d, int source_count) {
  Instruction *in = d->in;
  in->type = sim_take_type(d);
  sim_require(d, in->mode < DO_REM && element_of(in->type) >= PTX_F16 && in->type != PTX_TF32);
  if (in->mode == DO_MAD) in->mode = DO_FMA;
  in->rounding = sim_take_rounding(d);
  for (int flag; (flag = sim_take_choice(d, "ftz sat relu NaN abs xorsign approx")) >= 0;)
    in->flags |= 1u << flag;
  if (in->mode == DO_DIV) sim_take(d, "full");
  sim_result(d, in->type);
  if ((in->mode == DO_MIN || in->mode == DO_MAX) && sim_terms_left(d) == 3) source_count = 3;
  for (int i = 0; i < source_count; i++) sim_source(d, in->type);
  if (is_packed(in->type)) in->spread = SPREAD_HALVES;
  in->run = choose_handler(in);
}
