// wave.c: what AMD's chips have and NVIDIA's lack: moves between 64 lanes, and some functions.
#include "sim/isa/wave.h"

#include "sim/check/order.h"
#include "sim/isa/number.h"

enum { FIRST, LANE, SWIZZLE, PERMUTE, DATA_PATH, BALLOT, SYNC };
enum { ROW = 16, NO_LANE = -1 };

static int quad_source(int lane, unsigned pattern) {
  return (lane & ~3) | (int)(pattern >> lane % 4 * 2 & 3);
}

static int swizzle_source(Warp *w, int lane, unsigned pattern) {
  if (pattern >= 0xC000) sim_fault(w, SIM_UNSUPPORTED, "the simulator lacks rotating swizzles");
  if (pattern & 0x8000) return quad_source(lane, pattern);
  return (lane & 32) | (int)((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
}

static int data_path_source(Warp *w, int lane, unsigned control) {
  int row = lane & -ROW, within = lane % ROW, step = (int)control % ROW;
  if (control < 0x100) return quad_source(lane, control);
  if (control < 0x110) return within + step < ROW ? lane + step : NO_LANE;
  if (control < 0x120) return within >= step ? lane - step : NO_LANE;
  if (control < 0x130) return row + (within + ROW - step) % ROW;
  if (control / ROW == 0x15) return row + step;
  switch (control) {
  case 0x130: return lane + 1 < WAVE_LANES ? lane + 1 : NO_LANE;
  case 0x134: return (lane + 1) % WAVE_LANES;
  case 0x138: return lane - 1;
  case 0x13C: return (lane + WAVE_LANES - 1) % WAVE_LANES;
  case 0x140: return lane ^ 15;
  case 0x141: return lane ^ 7;
  case 0x142: return row - 1;
  case 0x143: return lane >= 32 ? 31 : NO_LANE;
  default: sim_fault(w, SIM_INVALID, "0x%x is no control for the data path", control);
  }
}

static void take_from(Warp *w, unsigned lane, Operand value, int source) {
  const Warp *holder = half_with(w, source);
  Operand result = w->at->operands[0];
  narrow_row(w, result)[lane] = narrow_row(holder, value)[source % LANES];
  if (holder->marks[value.row])
    sim_set_undefined(w, result, lane, undefined_bits(holder, value, source % LANES));
}

// A lane that is not running gives zero, except to one that asks for it by number.
static void run_move(Warp *w, const Instruction *in) {
  uint64_t running = wave_lanes(w);
  const Narrow *steering = source_row(w, in, 1)->lane;
  EACH_LANE (lane, w->lanes) {
    int own = w->index % 2 * LANES + (int)lane;
    int source = in->mode == FIRST     ? trailing_zeros(running)
                 : in->mode == SWIZZLE ? swizzle_source(w, own, steering[lane])
                 : in->mode == PERMUTE ? (int)(steering[lane] / 4 % WAVE_LANES)
                                       : (int)(steering[lane] % WAVE_LANES);
    if (running >> source & 1 || in->mode == LANE) take_from(w, lane, in->operands[1], source);
    else narrow_row(w, in->operands[0])[lane] = 0;
  }
}

// A lane keeps the old value if the masks leave it out, or if it has no source and wants no zero.
static void run_data_path(Warp *w, const Instruction *in) {
  enum { OLD, VALUE, CONTROL, ROWS, BANKS, GIVES_ZERO };
  uint64_t running = wave_lanes(w);
  uint32_t given[GIVES_ZERO + 1];
  for (int i = CONTROL; i <= GIVES_ZERO; i++)
    given[i] = (uint32_t)sim_uniform(w, sources_of(in)[i]);
  EACH_LANE (lane, w->lanes) {
    int own = w->index % 2 * LANES + (int)lane, source = data_path_source(w, own, given[CONTROL]);
    bool is_enabled = given[ROWS] >> own / ROW & given[BANKS] >> own % ROW / 4 & 1;
    if (is_enabled && source >= 0 && running >> source & 1)
      take_from(w, lane, sources_of(in)[VALUE], source);
    else if (is_enabled && given[GIVES_ZERO]) narrow_row(w, in->operands[0])[lane] = 0;
    else take_from(w, lane, sources_of(in)[OLD], own);
  }
}

static void run_ballot(Warp *w, const Instruction *in) {
  uint64_t votes = 0, undefined = 0;
  for (int lane = 0; lane < WAVE_LANES; lane++) {
    votes |= read_lane(half_with(w, lane), in->operands[1], lane % LANES) << lane;
    undefined |= undefined_bits(half_with(w, lane), in->operands[1], lane % LANES) << lane;
  }
  EACH_LANE (lane, w->lanes) {
    write_lane(w, in->operands[0], lane, votes & wave_lanes(w));
    sim_set_undefined(w, in->operands[0], lane, undefined & wave_lanes(w));
  }
}

static void run_sync(Warp *w, const Instruction *in) {
  (void)in;
  Warp *other = half_with(w, w->index % 2 ? 0 : LANES);
  if (!w->clock) return;
  sim_sync_lanes(w);
  sim_release(w, &other->clock);
  if (!other->present) sim_release(other, &w->clock);
}

static void decode_wave(Decoder *d) {
  int mode = d->in->mode = sim_take_choice(d, "first lane swizzle permute dpp ballot sync");
  sim_require(d, mode >= 0);
  decode_for_wave(d, mode == SYNC        ? run_sync
                     : mode == BALLOT    ? run_ballot
                     : mode == DATA_PATH ? run_data_path
                                         : run_move);
  if (mode == SYNC) return;
  sim_result(d, mode == BALLOT ? PTX_B64 : PTX_B32);
  sim_source(d, mode == BALLOT ? PTX_PRED : PTX_B32);
  if (mode == DATA_PATH) sim_source(d, PTX_B32);
  for (int i = mode == DATA_PATH ? 4 : mode != FIRST && mode != BALLOT; i > 0; i--)
    sim_steering_source(d, PTX_B32);
}

enum { EXP, LOG, ROUND, REMAINDER, SCALE, FRACTION, EXPONENT };

static double evaluate(int function, double x, double y) {
  int exponent = 0;
  switch (function) {
  case EXP: return exp(x);
  case LOG: return log(x);
  case ROUND: return round(x);
  case REMAINDER: return fmod(x, y);
  case SCALE: return ldexp(x, (int)fmax(-INT16_MAX, fmin(y, INT16_MAX)));
  case FRACTION: return frexp(x, &exponent);
  default: return isfinite(frexp(x, &exponent)) ? exponent : 0;
  }
}

static void run_math(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    double x = float_value(in->type, read_lane(w, in->operands[1], lane));
    double y = float_value(in->type, read_lane(w, in->operands[2], lane));
    write_lane(w, in->operands[0], lane,
               sim_encode(in->type, evaluate(in->mode, x, y), ROUND_NEAREST, false));
  }
}

static void decode_math(Decoder *d) {
  Instruction *in = d->in;
  in->mode = sim_take_choice(d, "exp log round rem scale fraction exponent");
  in->type = sim_take_type(d);
  sim_require(d, d->module->has_waves && in->mode >= 0 && is_float(in->type));
  sim_result(d, in->type);
  sim_source(d, in->type);
  sim_source(d, in->type);
  in->run = run_math;
}

const Opcode sim_wave_opcodes[] = {
    {"wave", decode_wave, 0}, {"math", decode_math, 0}, {"mfma", sim_decode_mfma, 0}, {0}};
