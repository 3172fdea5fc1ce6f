// compare.c: comparisons and selection.
#include "sim/isa/number.h"
#include "sim/load/decode.h"

// A comparison is the set of outcomes for which it holds.
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
enum { COMBINE_AND = 1, COMBINE_OR, COMBINE_XOR, COMBINE_MASK = 3, FLUSHES = 4 };

SPECIALIZED uint32_t outcome(PtxType type, uint64_t a, uint64_t b) {
  if (type == PTX_F32) {
    float x = as_float((uint32_t)a), y = as_float((uint32_t)b);
    return (uint32_t)(isless(x, y) * LESS | (x == y) * EQUAL | isgreater(x, y) * GREATER |
                      isunordered(x, y) * UNORDERED);
  }
  if (is_float(type)) {
    double x = float_value(type, a), y = float_value(type, b);
    return x < y ? LESS : x == y ? EQUAL : x > y ? GREATER : UNORDERED;
  }
  uint64_t flip = (uint64_t)is_signed(type) << (bits_of(type) - 1);
  if (bits_of(type) == 64)
    return (uint32_t)(((a ^ flip) < (b ^ flip)) * LESS | (a == b) * EQUAL |
                      ((a ^ flip) > (b ^ flip)) * GREATER);
  uint32_t x = (uint32_t)(a ^ flip), y = (uint32_t)(b ^ flip);
  return (uint32_t)((x < y) * LESS | (x == y) * EQUAL | (x > y) * GREATER);
}

// The lanes in which the comparison holds for the elements at bit `at`.
static uint32_t compare_lanes(const Warp *w, const Instruction *in, int at) {
  PtxType type = element_of(in->source_type);
  uint32_t holds = 0;
  EACH_LANE (lane, w->lanes) {
    uint64_t a = read_lane(w, sources_of(in)[0], lane) >> at & low_bits(bits_of(type));
    uint64_t b = read_lane(w, sources_of(in)[1], lane) >> at & low_bits(bits_of(type));
    if (in->flags & FLUSHES) a = sim_flush(type, a), b = sim_flush(type, b);
    holds |= (uint32_t)((outcome(type, a, b) & in->mode) != 0) << lane;
  }
  return holds;
}

static uint32_t combine(const Warp *w, const Instruction *in, uint32_t holds) {
  unsigned how = in->flags & COMBINE_MASK;
  if (!how) return holds;
  uint32_t other = read_predicate(w, sources_of(in)[2]);
  return how == COMBINE_AND ? holds & other : how == COMBINE_OR ? holds | other : holds ^ other;
}

static void set_predicates(Warp *w, const Instruction *in, uint32_t first, uint32_t second) {
  first = combine(w, in, first);
  second = combine(w, in, second);
  write_predicate(w, in->operands[0], first);
  write_predicate(w, in->operands[1], second);
}

static void run_setp(Warp *w, const Instruction *in) {
  uint32_t holds = compare_lanes(w, in, 0);
  set_predicates(w, in, holds, is_packed(in->source_type) ? compare_lanes(w, in, 16) : ~holds);
}

SPECIALIZED void run_setp_for(Warp *w, const Instruction *in, PtxType type) {
  const Row *a = source_row(w, in, 0), *b = source_row(w, in, 1);
  uint32_t holds = 0, wanted = (uint32_t)in->mode;
  for (int lane = 0; lane < LANES; lane++)
    holds |= (uint32_t)((outcome(type, read_as(a, bits_of(type), lane),
                                 read_as(b, bits_of(type), lane)) &
                         wanted) != 0)
             << lane;
  set_predicates(w, in, holds, ~holds);
}

#define COMMON_TYPES(X) X(S32) X(U32) X(F32) X(S64) X(U64)
#define AS_HANDLER(type)                                                                           \
  VECTORIZED static void run_setp_##type(Warp *w, const Instruction *in) {                         \
    run_setp_for(w, in, PTX_##type);                                                               \
  }
COMMON_TYPES(AS_HANDLER)

static Handler *choose_setp(PtxType type, unsigned flags) {
  if (!is_float(type) && !is_signed(type)) type = bits_of(type) == 64 ? PTX_U64 : PTX_U32;
#define AS_CHOICE(name)                                                                            \
  if (type == PTX_##name && !(flags & FLUSHES)) return run_setp_##name;
  COMMON_TYPES(AS_CHOICE)
  return run_setp;
}

static void run_set(Warp *w, const Instruction *in) {
  bool is_pair = is_packed(in->source_type);
  uint32_t low = combine(w, in, compare_lanes(w, in, 0));
  uint32_t high = is_pair ? combine(w, in, compare_lanes(w, in, 16)) : 0;
  uint64_t truth = is_float(in->type) ? sim_encode(element_of(in->type), 1, ROUND_NEAREST, false)
                                      : low_bits(is_pair ? 16 : 32);
  EACH_LANE (lane, w->lanes)
    write_lane(w, in->operands[0], lane,
               (low >> lane & 1) * truth | (high >> lane & 1) * truth << 16);
}

static void decode_comparison(Decoder *d) {
  static const int outcomes[] = {EQUAL,        LESS | GREATER, LESS,
                                 LESS | EQUAL, GREATER,        GREATER | EQUAL};
  Instruction *in = d->in;
  bool gives_predicates = in->mode;
  int which = sim_take_choice(d, "eq ne lt le gt ge equ neu ltu leu gtu geu lo ls hi hs num nan");
  sim_require(d, which >= 0);
  in->mode = which < 12    ? outcomes[which % 6] | which / 6 * UNORDERED
             : which < 16  ? outcomes[which - 10]
             : which == 16 ? LESS | EQUAL | GREATER
                           : UNORDERED;
  in->flags = (unsigned)(1 + sim_take_choice(d, "and or xor")) | sim_take(d, "ftz") * FLUSHES;
  if (gives_predicates) sim_result_pair(d, PTX_PRED);
  else sim_result(d, in->type = sim_take_type(d));
  PtxType type = in->source_type = sim_take_type(d);
  sim_require(d, bits_of(type) >= 16 && (which < 12 || which >= 16 || !is_signed(type)));
  sim_source(d, type);
  sim_source(d, type);
  if (in->flags & COMBINE_MASK) sim_source(d, PTX_PRED);
  in->run = gives_predicates ? choose_setp(type, in->flags) : run_set;
}

VECTORIZED static void run_selp(Warp *w, const Instruction *in) {
  const Row *a = source_row(w, in, 0), *b = source_row(w, in, 1);
  uint32_t chosen = read_predicate(w, in->operands[3]);
  if (in->operands[0].bits == 64)
    WRITE_EACH_LANE(w, in->operands[0], 64, i, read_as(chosen >> i & 1 ? a : b, 64, i));
  else WRITE_EACH_LANE(w, in->operands[0], 32, i, choose(chosen >> i & 1, a->lane[i], b->lane[i]));
}

static void run_slct(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    uint64_t c = read_lane(w, in->operands[3], lane);
    if (in->flags & FLUSHES) c = sim_flush(PTX_F32, c);
    bool takes_first = outcome(in->source_type, c, 0) & (EQUAL | GREATER);
    write_lane(w, in->operands[0], lane, read_lane(w, in->operands[takes_first ? 1 : 2], lane));
  }
}

static void decode_selection(Decoder *d) {
  Instruction *in = d->in;
  in->type = sim_take_type(d);
  in->source_type = in->mode ? PTX_PRED : sim_take_type(d);
  in->flags = sim_take(d, "ftz") * FLUSHES;
  sim_require(d, bits_of(in->type) >= 16);
  sim_result(d, in->type);
  sim_source(d, in->type);
  sim_source(d, in->type);
  sim_steering_source(d, in->source_type);
  in->spread = SPREAD_MOVE;
  if (in->mode && bits_of(in->type) >= 32) in->exact = EXACT_SELECT;
  in->run = in->mode ? run_selp : run_slct;
}

static void run_testp(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    uint64_t code = read_lane(w, in->operands[1], lane);
    double x = float_value(in->type, code);
    bool is_subnormal = sim_flush(in->type, code) != code;
    bool answers[] = {isfinite(x), isinf(x), !isnan(x), isnan(x), isfinite(x) && !is_subnormal,
                      is_subnormal};
    write_lane(w, in->operands[0], lane, answers[in->mode]);
  }
}

static void decode_testp(Decoder *d) {
  Instruction *in = d->in;
  in->mode = sim_take_choice(d, "finite infinite number notanumber normal subnormal");
  in->type = sim_take_type(d);
  sim_require(d, in->mode >= 0 && (in->type == PTX_F32 || in->type == PTX_F64));
  sim_result(d, PTX_PRED);
  sim_source(d, in->type);
  in->run = run_testp;
}

const Opcode sim_compare_opcodes[] = {
    {"set", decode_comparison, false}, {"setp", decode_comparison, true},
    {"slct", decode_selection, false}, {"selp", decode_selection, true},
    {"testp", decode_testp, 0},        {0},
};
