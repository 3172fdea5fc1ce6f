// convert.c: cvt, between every pair of types.
#include "sim/isa/number.h"
#include "sim/load/decode.h"

enum { FLUSHES = 1, SATURATES = 2, AT_LEAST_ZERO = 4, FINITE = 8, TIES_AWAY = 16, WHOLE = 32 };

static uint64_t extended(PtxType type, uint64_t x) {
  return is_signed(type) ? (uint64_t)sign_extend(x, bits_of(type)) : x & low_bits(bits_of(type));
}

static uint64_t clamp_integer(PtxType type, uint64_t x, bool is_negative) {
  uint64_t largest = low_bits(bits_of(type) - is_signed(type));
  if (!is_negative) return x > largest ? largest : x;
  return !is_signed(type) ? 0 : x < ~largest ? ~largest : x;
}

static double round_to_whole(double x, Rounding rounding) {
  return rounding == ROUND_TO_ZERO ? trunc(x)
         : rounding == ROUND_DOWN  ? floor(x)
         : rounding == ROUND_UP    ? ceil(x)
                                   : nearbyint(x);
}

static uint64_t float_to_integer(PtxType to, PtxType from, double x) {
  int bits = bits_of(to);
  if (isnan(x)) return from == PTX_F64 || bits == 64 ? UINT64_C(1) << (bits - 1) : 0;
  if (x >= 0) return clamp_integer(to, x >= 0x1p64 ? UINT64_MAX : (uint64_t)x, false);
  return clamp_integer(to, (uint64_t)(x <= -0x1p63 ? INT64_MIN : (int64_t)x), true);
}

// A double that rounds to `to` as the integer would.
static double integer_to_float(PtxType to, uint64_t magnitude, bool negative, Rounding rounding) {
  int excess = log2_floor(magnitude) - 52;
  if (excess <= 0) return negative ? -(double)magnitude : (double)magnitude;
  uint64_t kept = magnitude >> excess, lost = magnitude & low_bits(excess);
  uint64_t half = UINT64_C(1) << (excess - 1);
  if (to != PTX_F64) kept |= lost != 0;
  else if (rounding <= ROUND_NEAREST) kept += lost > half || (lost == half && kept % 2);
  else kept += lost && rounding == (negative ? ROUND_DOWN : ROUND_UP);
  return ldexp(negative ? -(double)kept : (double)kept, excess);
}

static uint32_t to_tf32(const Instruction *in, float x) {
  uint32_t bits = float_bits(x), lost = 0x1FFF;
  if (isnan(x)) return NAN_32 & ~lost;
  if (in->flags & TIES_AWAY) bits += 0x1000;
  else if (in->rounding == ROUND_NEAREST) bits += 0xFFF + (bits >> 13 & 1);
  if (in->flags & FINITE && (bits & NAN_32) >= 0x7F800000) bits = (bits & ~lost) - 1;
  return bits & ~lost;
}

static uint64_t convert(const Instruction *in, uint64_t code) {
  PtxType to = element_of(in->type), from = element_of(in->source_type);
  double x;
  if (is_float(from)) {
    if (in->flags & FLUSHES && from == PTX_F32) code = sim_flush(from, (uint32_t)code);
    x = float_value(from, code);
    if (in->flags & WHOLE) x = round_to_whole(x, in->rounding);
    if (!is_float(to)) return extended(to, float_to_integer(to, from, x));
  } else {
    code = extended(from, code);
    bool negative = is_signed(from) && code >> 63;
    if (!is_float(to))
      return extended(to, in->flags & SATURATES ? clamp_integer(to, code, negative) : code);
    x = integer_to_float(to, negative ? -code : code, negative, in->rounding);
  }
  if (in->flags & SATURATES) x = clamp_to_unit(x);
  if (in->flags & AT_LEAST_ZERO && x <= 0) x = 0;
  if (to == PTX_TF32) return to_tf32(in, (float)x);
  code = sim_encode(to, x, in->rounding, in->flags & FINITE);
  return in->flags & FLUSHES && to == PTX_F32 ? sim_flush(to, code) : code;
}

// Of two sources, the first gives the upper half.
static void run_any(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    uint64_t low = read_lane(w, in->operands[in->count - 1], lane), value = convert(in, low);
    if (is_packed(in->type)) {
      uint64_t high = in->count == 3 ? read_lane(w, in->operands[1], lane)
                                     : low >> bits_of(element_of(in->source_type));
      value |= convert(in, high) << bits_of(element_of(in->type));
    }
    write_lane(w, in->operands[0], lane, value);
  }
}

// to, from, result from the sources a and b
#define COMMON_FORMS(X)                                                                            \
  X(F32, F16, result_bits(half_value((uint32_t)a)))                                                \
  X(F32, BF16, (uint32_t)a << 16)                                                                  \
  X(F16, F32, nearest_half(as_float((uint32_t)a)))                                                 \
  X(BF16, F32, nearest_bfloat(as_float((uint32_t)a)))                                              \
  X(F16X2, F32, nearest_half(as_float((uint32_t)a)) << 16 | nearest_half(as_float(b)))             \
  X(BF16X2, F32, nearest_bfloat(as_float((uint32_t)a)) << 16 | nearest_bfloat(as_float(b)))        \
  X(F32, S32, float_bits((float)(int32_t)a))                                                       \
  X(F16, S32, nearest_half((float)(int32_t)a))                                                     \
  X(S64, S32, (uint64_t)(int32_t)a)                                                                \
  X(U64, U32, a)                                                                                   \
  X(U32, U64, a)                                                                                   \
  X(U32, U16, a & 0xFFFF)                                                                          \
  X(U16, U32, a)

#define AS_HANDLER(to, from, value)                                                                \
  SPECIALIZED uint64_t lane_##to##_##from(uint64_t a, uint32_t b) { return (void)b, value; }       \
  VECTORIZED static void run_##to##_##from(Warp *w, const Instruction *in) {                       \
    const Row *a = source_row(w, in, 0), *b = source_row(w, in, 1);                                \
    WRITE_EACH_LANE(w, in->operands[0], bits_of(PTX_##to), i,                                      \
                    lane_##to##_##from(read_as(a, bits_of(PTX_##from), i), b->lane[i]));           \
  }
COMMON_FORMS(AS_HANDLER)

static Handler *choose_handler(const Instruction *in, const Operand *operands) {
  if (in->flags || in->rounding > ROUND_NEAREST || operands[0].bits != bits_of(in->type) ||
      operands[1].bits != bits_of(in->source_type) ||
      operands[in->count - 1].bits != operands[1].bits)
    return run_any;
#define AS_CHOICE(to, from, value)                                                                 \
  if (in->type == PTX_##to && in->source_type == PTX_##from) return run_##to##_##from;
  COMMON_FORMS(AS_CHOICE)
  return run_any;
}

static void run_pack(Warp *w, const Instruction *in) {
  int bits = bits_of(in->type);
  EACH_LANE (lane, w->lanes) {
    uint64_t value = in->count == 4 ? read_lane(w, in->operands[3], lane) : 0;
    for (int i = 1; i <= 2; i++) {
      uint64_t x = extended(PTX_S32, read_lane(w, in->operands[i], lane));
      value = value << bits | (clamp_integer(in->type, x, x >> 63) & low_bits(bits));
    }
    write_lane(w, in->operands[0], lane, value);
  }
}

static void decode_pack(Decoder *d) {
  sim_require(d, sim_take(d, "sat") && sim_take(d, "s32") && bits_of(d->in->type) <= 16);
  sim_result(d, PTX_B32);
  for (int i = sim_take(d, "b32") ? 3 : 2; i > 0; i--) sim_source(d, PTX_B32);
  d->in->run = run_pack;
}

static void decode_cvt(Decoder *d) {
  Instruction *in = d->in;
  PtxType to = in->type = sim_take_type(d);
  if (sim_take(d, "pack")) {
    decode_pack(d);
    return;
  }
  PtxType from = in->source_type = sim_take_type(d);
  sim_require(d, bits_of(to) >= 8 && bits_of(from) >= 8);
  in->rounding = (Rounding)(1 + sim_take_choice(d, "rni rzi rmi rpi"));
  if (in->rounding) in->flags = WHOLE;
  else in->rounding = sim_take_rounding(d);
  for (int flag; (flag = sim_take_choice(d, "ftz sat relu satfinite rna")) >= 0;)
    in->flags |= 1u << flag;
  sim_require(d, !is_float(from) || is_float(to) || in->flags & WHOLE);
  sim_require(d, sim_add_results(d, sim_take_term(d), to, FIT_WIDER) == 1);
  for (int i = is_packed(to) && !is_packed(from) ? 2 : 1; i > 0; i--)
    sim_require(d, sim_add_sources(d, sim_take_term(d), from, FIT_WIDER) == 1);
  if (!is_float(to) && !is_float(from) && !in->flags) in->spread = SPREAD_MOVE;
  if (bits_of(to) == 64 && from == PTX_S32 && in->spread == SPREAD_MOVE) in->exact = EXACT_COPY;
  if (is_packed(to)) in->spread = SPREAD_HALVES;
  in->run = choose_handler(in, d->operands);
}

const Opcode sim_convert_opcodes[] = {{"cvt", decode_cvt, 0}, {0}};
