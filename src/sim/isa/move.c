// move.c: moves between registers, and conversions of addresses.
#include "sim/load/decode.h"
#include "sim/run/memory.h"

enum { TICKS_PER_STEP = 32 };

VECTORIZED static void run_copy(Warp *w, const Instruction *in) {
  const Row *a = source_row(w, in, 0);
  if (in->type == PTX_PRED) write_predicate(w, in->operands[0], read_predicate(w, in->operands[1]));
  else if (in->operands[0].bits == 64)
    WRITE_EACH_LANE(w, in->operands[0], 64, i, read_as(a, 64, i));
  else WRITE_EACH_LANE(w, in->operands[0], 32, i, a->lane[i]);
}

VECTORIZED static void run_pack(Warp *w, const Instruction *in) {
  const Row *a = source_row(w, in, 0), *b = source_row(w, in, 1);
  int bits = in->operands[1].bits;
  if (in->count == 3 && bits == 16) {
    WRITE_EACH_LANE(w, in->operands[0], 32, i, a->lane[i] | b->lane[i] << 16);
    return;
  }
  if (in->count == 3 && bits == 32) {
    WRITE_EACH_LANE(w, in->operands[0], 64, i, a->lane[i] | (uint64_t)b->lane[i] << 32);
    return;
  }
  EACH_LANE (lane, w->lanes) {
    uint64_t value = 0;
    for (int i = in->count - 1; i > 0; i--)
      value = value << bits | read_lane(w, in->operands[i], lane);
    write_lane(w, in->operands[0], lane, value);
  }
}

VECTORIZED static void run_unpack(Warp *w, const Instruction *in) {
  const Row *whole = source_row(w, in, 0);
  for (int part = 0, bits = in->operands[0].bits; part < in->result_count; part++)
    if (bits_of(in->type) == 64)
      WRITE_EACH_LANE(w, in->operands[part], 32, i,
                      read_as(whole, 64, i) >> part * bits & low_bits(bits));
    else
      WRITE_EACH_LANE(w, in->operands[part], 32, i,
                      whole->lane[i] >> part * bits & (uint32_t)low_bits(bits));
}

static void run_copy_halves(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    uint64_t high = read_lane(w, in->operands[3], lane);
    write_lane(w, in->operands[0], lane, read_lane(w, in->operands[2], lane));
    write_lane(w, in->operands[1], lane, high);
  }
}

// Time is a count of steps, so that a launch gives the same result every time.
static void run_clock(Warp *w, const Instruction *in) {
  uint64_t ticks = ++w->cluster->steps * TICKS_PER_STEP;
  w->cluster->progressed = true;
  EACH_LANE (lane, w->lanes) write_lane(w, in->operands[0], lane, ticks >> in->mode);
}

// The bit at which a name's view of the clock starts, or -1 if it is no clock.
static int clock_shift(Word name) {
  if (sim_word_is(name, "%clock_hi") || sim_word_is(name, "%globaltimer_hi")) return 32;
  return sim_word_is(name, "%clock") || sim_word_is(name, "%clock64") ||
                 sim_word_is(name, "%globaltimer") || sim_word_is(name, "%globaltimer_lo")
             ? 0
             : -1;
}

static int part_count(const Term *term) { return term->kind == TERM_VECTOR ? term->count : 1; }

static PtxType part_type(Decoder *d, int parts) {
  if (parts == 1) return d->in->type;
  sim_require(d, (parts == 2 || parts == 4) && bits_of(d->in->type) / parts >= 8);
  int bits = bits_of(d->in->type) / parts;
  return bits == 8 ? PTX_B8 : bits == 16 ? PTX_B16 : bits == 32 ? PTX_B32 : PTX_B64;
}

static void decode_mov(Decoder *d) {
  Instruction *in = d->in;
  in->type = sim_take_type(d);
  const Term *to = sim_take_term(d), *from = sim_take_term(d);
  if (in->type == PTX_B128) {
    sim_add_halves(d, to, true);
    sim_add_halves(d, from, false);
    in->run = run_copy_halves;
    return;
  }
  int results = sim_add_results(d, to, part_type(d, part_count(to)), FIT_EXACT);
  if ((in->mode = clock_shift(from->name)) >= 0) {
    in->run = run_clock;
    return;
  }
  int sources = sim_add_sources(d, from, part_type(d, part_count(from)), FIT_EXACT);
  sim_require(d, results == 1 || sources == 1);
  in->spread = SPREAD_MOVE;
  in->is_mov = true;
  if (results == sources && bits_of(in->type) >= 32) in->exact = EXACT_COPY;
  in->run = results > 1 ? run_unpack : sources > 1 ? run_pack : run_copy;
}

static void run_cvta(Warp *w, const Instruction *in) {
  uint64_t shift = in->mode ? -window_of(in->space) : window_of(in->space);
  EACH_LANE (lane, w->lanes)
    write_lane(w, in->operands[0], lane, read_lane(w, in->operands[1], lane) + shift);
}

static void decode_cvta(Decoder *d) {
  Instruction *in = d->in;
  in->mode = sim_take(d, "to");
  in->space = sim_take_space(d);
  sim_require(d, sim_take(d, "u64"));
  sim_result(d, PTX_U64);
  sim_source(d, PTX_U64);
  if (in->space == SPACE_GLOBAL) in->exact = EXACT_COPY;
  in->run = in->space == SPACE_GLOBAL ? run_copy : run_cvta;
}

static int rank_in(uint64_t address) { return (uint32_t)address >> RANK_SHIFT; }

static void run_isspacep(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    uint64_t address = read_lane(w, in->operands[1], lane);
    bool is_own = space_of(address) == SPACE_CLUSTER && rank_in(address) == w->block->rank;
    write_lane(w, in->operands[0], lane,
               in->space == SPACE_SHARED ? is_own : space_of(address) == in->space);
  }
}

static void decode_isspacep(Decoder *d) {
  d->in->space = sim_take_space(d);
  sim_result(d, PTX_PRED);
  sim_source(d, PTX_U64);
  d->in->run = run_isspacep;
}

static void run_mapa(Warp *w, const Instruction *in) {
  uint64_t rank_bits = (uint64_t)UINT8_MAX << RANK_SHIFT;
  EACH_LANE (lane, w->lanes) {
    uint64_t rank = read_lane(w, in->operands[2], lane) << RANK_SHIFT & rank_bits;
    write_lane(w, in->operands[0], lane, (read_lane(w, in->operands[1], lane) & ~rank_bits) | rank);
  }
}

static void run_getctarank(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes)
    write_lane(w, in->operands[0], lane, rank_in(read_lane(w, in->operands[1], lane)));
}

static void decode_rank(Decoder *d) {
  bool maps = d->in->mode;
  sim_take(d, "shared::cluster");
  PtxType type = sim_take_type(d);
  sim_result(d, maps ? type : PTX_U32);
  sim_source(d, type);
  if (maps) sim_source(d, PTX_U32);
  d->in->run = maps ? run_mapa : run_getctarank;
}

const Opcode sim_move_opcodes[] = {
    {"mov", decode_mov, 0},
    {"cvta", decode_cvta, 0},
    {"isspacep", decode_isspacep, 0},
    {"mapa", decode_rank, true},
    {"getctarank", decode_rank, false},
    {0},
};
