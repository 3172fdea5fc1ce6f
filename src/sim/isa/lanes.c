// lanes.c: instructions by which the lanes of a warp exchange values. None orders memory.
#include "sim/check/undefined.h"
#include "sim/isa/number.h"
#include "sim/load/decode.h"

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };
enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT };
enum { REDUCE_ADD, REDUCE_MIN, REDUCE_MAX, REDUCE_AND, REDUCE_OR, REDUCE_XOR };
enum { MAGNITUDES = 1, KEEPS_NAN = 2 };

// The last operand is each lane's mask of members.
static uint32_t members_of(const Warp *w, const Instruction *in, unsigned lane) {
  return narrow_row(w, in->operands[in->count - 1])[lane] & w->lanes;
}

static bool gather_members(Warp *w, const Instruction *in) {
  const Narrow *masks = narrow_row(w, in->operands[in->count - 1]);
  uint32_t needed = 0, included = 0;
  for (int lane = 0; lane < LANES; lane++) {
    needed |= masks[lane] & -(w->lanes >> lane & 1);
    included |= masks[lane] & 1u << lane;
  }
  if (w->lanes & ~included)
    sim_fault(w, SIM_INVALID, "lane %d is not in its own mask of members",
              trailing_zeros(w->lanes & ~included));
  return sim_converge(w, needed);
}

VECTORIZED static void run_shuffle(Warp *w, const Instruction *in) {
  if (!gather_members(w, in)) return;
  const Row *a = source_row(w, in, 0), *b = source_row(w, in, 1), *c = source_row(w, in, 2);
  uint32_t from[LANES], valid = 0, absent = 0;
  int mode = in->mode;
  for (int lane = 0; lane < LANES; lane++) {
    int step = (int)(b->lane[lane] & 31), segment = (int)(c->lane[lane] >> 8 & 31);
    int limit = (lane & segment) | ((int)(c->lane[lane] & 31) & ~segment);
    int source = mode == SHUFFLE_UP          ? lane - step
                 : mode == SHUFFLE_DOWN      ? lane + step
                 : mode == SHUFFLE_BUTTERFLY ? lane ^ step
                                             : (lane & segment) | (step & ~segment);
    bool is_valid = mode == SHUFFLE_UP ? source >= limit : source <= limit;
    from[lane] = (uint32_t)(is_valid ? source : lane);
    valid |= (uint32_t)is_valid << lane;
    absent |= (~w->lanes >> from[lane] & 1) << lane;
  }
  WRITE_EACH_LANE(w, in->operands[0], 32, lane, a->lane[from[lane]]);
  write_predicate(w, in->operands[1], valid);
  if (in == w->at && w->cluster->launch->is_checked)
    EACH_LANE (lane, absent & w->lanes) sim_set_undefined(w, in->operands[0], lane, UINT32_MAX);
}

static void decode_members(Decoder *d, Handler *run) {
  sim_require(d, sim_take(d, "sync") && d->in->mode >= 0);
  sim_steering_source(d, PTX_B32);
  d->in->run = run;
  d->in->spread = run == run_shuffle ? SPREAD_MOVE : SPREAD_WARP;
}

static void decode_shuffle(Decoder *d) {
  d->in->mode = sim_take_choice(d, "up down bfly idx");
  sim_take(d, "b32");
  sim_result_pair(d, PTX_B32);
  sim_source(d, PTX_B32);
  sim_steering_source(d, PTX_B32);
  sim_steering_source(d, PTX_B32);
  decode_members(d, run_shuffle);
}

static void run_vote(Warp *w, const Instruction *in) {
  if (!gather_members(w, in)) return;
  uint32_t ayes = read_predicate(w, in->operands[1]);
  EACH_LANE (lane, w->lanes) {
    uint32_t members = members_of(w, in, lane), ballot = ayes & members;
    uint32_t answers[] = {ballot == members, ballot != 0, !ballot || ballot == members, ballot};
    write_lane(w, in->operands[0], lane, answers[in->mode]);
  }
}

static void decode_vote(Decoder *d) {
  d->in->mode = sim_take_choice(d, "all any uni ballot");
  sim_result(d, sim_take_type(d));
  sim_source(d, PTX_PRED);
  decode_members(d, run_vote);
}

static void run_match(Warp *w, const Instruction *in) {
  if (!gather_members(w, in)) return;
  uint32_t matches[LANES] = {0}, unanimous = 0;
  Operand value = sources_of(in)[0];
  EACH_LANE (lane, w->lanes) {
    uint32_t members = members_of(w, in, lane);
    EACH_LANE (other, members)
      matches[lane] |= (uint32_t)(read_lane(w, value, other) == read_lane(w, value, lane)) << other;
    if (matches[lane] == members) unanimous |= 1u << lane;
    else if (in->mode == VOTE_ALL) matches[lane] = 0;
  }
  write_narrow(w, in->operands[0], matches);
  write_predicate(w, in->operands[1], unanimous);
}

static void decode_match(Decoder *d) {
  d->in->mode = sim_take_choice(d, "all any");
  sim_result_pair(d, PTX_B32);
  sim_source(d, sim_take_type(d));
  decode_members(d, run_match);
}

static uint32_t reduce_pair(const Instruction *in, uint32_t a, uint32_t b) {
  uint32_t flip = (uint32_t)is_signed(in->type) << 31;
  switch (in->mode) {
  case REDUCE_ADD: return a + b;
  case REDUCE_AND: return a & b;
  case REDUCE_OR: return a | b;
  case REDUCE_XOR: return a ^ b;
  default: break;
  }
  if (in->type != PTX_F32) return ((b ^ flip) > (a ^ flip)) == (in->mode == REDUCE_MAX) ? b : a;
  float x = as_float(a), y = as_float(b);
  if (in->flags & KEEPS_NAN && isunordered(x, y)) return NAN_32;
  return result_bits(second_wins(x, y, in->mode == REDUCE_MAX) ? y : x);
}

static void run_reduce(Warp *w, const Instruction *in) {
  if (!gather_members(w, in)) return;
  const Narrow *values = narrow_row(w, in->operands[1]);
  uint32_t totals[LANES] = {0}, known = 0, total = 0;
  uint32_t kept = in->flags & MAGNITUDES ? NAN_32 : UINT32_MAX;
  EACH_LANE (lane, w->lanes) {
    uint32_t members = members_of(w, in, lane);
    if (members != known) {
      total = values[trailing_zeros(members)] & kept;
      EACH_LANE (other, members & (members - 1))
        total = reduce_pair(in, total, values[other] & kept);
    }
    known = members;
    totals[lane] = total;
  }
  write_narrow(w, in->operands[0], totals);
}

static void decode_reduce(Decoder *d) {
  Instruction *in = d->in;
  in->mode = sim_take_choice(d, "add min max and or xor");
  in->flags = sim_take(d, "abs") * MAGNITUDES | sim_take(d, "NaN") * KEEPS_NAN;
  in->type = sim_take_type(d);
  sim_require(d, bits_of(in->type) == 32);
  sim_require(d, in->type != PTX_F32 || in->mode == REDUCE_MIN || in->mode == REDUCE_MAX);
  sim_result(d, in->type);
  sim_source(d, in->type);
  decode_members(d, run_reduce);
}

static void run_elect(Warp *w, const Instruction *in) {
  if (!gather_members(w, in)) return;
  uint32_t leaders = 0;
  EACH_LANE (lane, w->lanes) {
    unsigned leader = (unsigned)trailing_zeros(members_of(w, in, lane));
    leaders |= 1u << leader;
    write_lane(w, in->operands[0], lane, leader);
  }
  write_predicate(w, in->operands[1], leaders);
}

static void decode_elect(Decoder *d) {
  sim_result_pair(d, PTX_B32);
  decode_members(d, run_elect);
}

static void run_activemask(Warp *w, const Instruction *in) {
  WRITE_EACH_LANE(w, in->operands[0], 32, lane, w->lanes);
}

static void decode_activemask(Decoder *d) {
  sim_take(d, "b32");
  sim_result(d, PTX_B32);
  d->in->run = run_activemask;
}

const Opcode sim_warp_opcodes[] = {
    {"shfl", decode_shuffle, 0},
    {"vote", decode_vote, 0},
    {"match", decode_match, 0},
    {"redux", decode_reduce, 0},
    {"elect", decode_elect, 0},
    {"activemask", decode_activemask, 0},
    {0},
};
