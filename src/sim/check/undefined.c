// undefined.c: spreads undefined bits from an instruction's sources to its results.
#include "sim/check/undefined.h"

#include "sim/check/flight.h"
#include "sim/check/overflow.h"

enum { MAX_MOVE_OPERANDS = 8 };

static size_t bytes_of(Operand o) { return (o.bits == 64 ? 2 : 1) * sizeof(Row); }

void sim_report_undefined(Warp *w, unsigned lane, const char *use) {
  if (w->race && w->undefined_origin == w->race->at) {
    w->at = w->race->at;
    sim_fault_with(w, w->race->other, SIM_RACE, "%s", w->race->text);
  }
  if (!w->undefined_origin)
    sim_fault(w, SIM_UNINITIALIZED, "in lane %u, a value that nothing has written reaches %s", lane,
              use);
  sim_fault_with(w, w->undefined_origin, SIM_UNINITIALIZED,
                 "in lane %u, a value that nothing has written reaches %s; the warp last read "
                 "such memory at %s",
                 lane, use, sim_where(w->undefined_origin).text);
}

// Makes the row's undefined bits explicit.
static void spell_out(Warp *w, Operand o) {
  uint8_t *mark = &w->marks[o.row];
  if (*mark & MARK_UNDEFINED) return;
  if (!w->undefined)
    w->undefined = sim_allocate(w->cluster, &w->cluster->storage,
                                w->cluster->launch->module->row_count, sizeof(Row));
  memset(w->undefined + o.row, 0, bytes_of(o));
  if (*mark & MARK_UNWRITTEN)
    EACH_LANE (lane, ALL_LANES) set_lane_of(w->undefined, o, lane, -1);
  *mark = (*mark & ~MARK_UNWRITTEN) | MARK_UNDEFINED;
}

void sim_set_undefined(Warp *w, Operand o, unsigned lane, uint64_t bits) {
  if (o.row == SINK_ROW || (!bits && !(w->marks[o.row] & ANY_UNDEFINED))) return;
  spell_out(w, o);
  set_lane_of(w->undefined, o, lane, bits);
}

uint32_t sim_undefined_lanes(const Warp *w, Operand o) {
  if (!(w->marks[o.row] & MARK_UNDEFINED)) return w->marks[o.row] & MARK_UNWRITTEN ? ALL_LANES : 0;
  if (o.bits == 1) return w->undefined[o.row].lane[0];
  uint32_t lanes = 0;
  for (int lane = 0; lane < LANES; lane++)
    lanes |= (uint32_t)(lane_of(w->undefined, o, lane) != 0) << lane;
  return lanes;
}

static void tidy(Warp *w, Operand o) {
  if (!(sim_undefined_lanes(w, o) & w->live)) w->marks[o.row] &= ~ANY_UNDEFINED;
}

// Gives the results their state in the `lanes` that are written.
static void set_results(Warp *w, const Instruction *in, uint32_t lanes, uint32_t undefined) {
  for (int i = 0; i < in->result_count; i++) {
    Operand o = in->operands[i];
    if (lanes == w->live && !(undefined & lanes)) {
      w->marks[o.row] &= ~ANY_UNDEFINED;
      continue;
    }
    EACH_LANE (lane, lanes) sim_set_undefined(w, o, lane, -(uint64_t)(undefined >> lane & 1));
    tidy(w, o);
  }
}

static uint32_t undefined_sources(const Warp *w, const Instruction *in, bool only_steering) {
  uint32_t lanes = 0;
  for (int i = 0; i < in->count - in->result_count; i++)
    if (!only_steering || (i < 32 && in->steering >> i & 1))
      lanes |= sim_undefined_lanes(w, sources_of(in)[i]);
  return lanes;
}

// Runs the instruction on the undefined bits of its data, steered by the real values.
static void move_undefined_bits(Warp *w, const Instruction *in) {
  Row file[2 * MAX_MOVE_OPERANDS] = {0}, *rows = w->rows;
  Operand operands[MAX_MOVE_OPERANDS];
  for (int i = 0; i < in->count; i++) {
    Operand o = in->operands[i];
    bool steers = i >= in->result_count && in->steering >> (i - in->result_count) & 1;
    operands[i] = (Operand){2 * i, o.bits, steers && o.negated};
    if (steers) memcpy(file + 2 * i, rows + o.row, bytes_of(o));
    else if (i >= in->result_count && w->marks[o.row] & ANY_UNDEFINED)
      EACH_LANE (lane, ALL_LANES) set_lane_of(file, operands[i], lane, undefined_bits(w, o, lane));
  }
  uint32_t lost = undefined_sources(w, in, true);
  Instruction copy = *in;
  copy.operands = operands;
  w->rows = file;
  in->run(w, &copy);
  w->rows = rows;
  if (w->flow == FLOW_STALL) return;
  for (int i = 0; i < in->result_count; i++) {
    bool is_data = !i || operands[i].bits > 1;
    EACH_LANE (lane, w->lanes)
      sim_set_undefined(w, in->operands[i], lane,
                        lost >> lane & 1 ? UINT64_MAX : is_data * lane_of(file, operands[i], lane));
    tidy(w, in->operands[i]);
  }
}

// A bit is undefined if its undefined inputs can make it both zero and one.
static void spread_by_bits(Warp *w, const Instruction *in) {
  enum { INPUTS = 3 };
  const Operand *sources = sources_of(in);
  int count = in->count - in->result_count;
  EACH_LANE (lane, w->lanes) {
    uint64_t table = count > INPUTS ? read_lane(w, sources[INPUTS], lane) : (uint64_t)in->target;
    uint64_t input_may_be[INPUTS][2], may_be[2] = {0, 0};
    for (int i = 0; i < INPUTS; i++) {
      uint64_t value = i < count ? read_lane(w, sources[i], lane) : 0;
      uint64_t undefined = i < count ? undefined_bits(w, sources[i], lane) : 0;
      input_may_be[i][0] = ~value | undefined;
      input_may_be[i][1] = value | undefined;
    }
    for (int row = 0; row < 1 << INPUTS; row++)
      may_be[table >> row & 1] |=
          input_may_be[0][row >> 2] & input_may_be[1][row >> 1 & 1] & input_may_be[2][row & 1];
    sim_set_undefined(w, in->operands[0], lane, may_be[0] & may_be[1]);
  }
  tidy(w, in->operands[0]);
}

// A conversion takes its halves from two scalars, the upper one first.
static void spread_by_halves(Warp *w, const Instruction *in) {
  PtxType source = in->source_type ? in->source_type : in->type;
  int source_half = bits_of(element_of(source));
  uint64_t low_half = low_bits(bits_of(element_of(in->type)));
  EACH_LANE (lane, w->lanes) {
    uint64_t low = 0, high = 0;
    for (int i = 1; i < in->count; i++) {
      uint64_t bits = undefined_bits(w, in->operands[i], lane);
      if (is_packed(source)) low |= bits & low_bits(source_half), high |= bits >> source_half;
      else *(i == 1 ? &high : &low) = bits;
    }
    sim_set_undefined(w, in->operands[0], lane, (low ? low_half : 0) | (high ? ~low_half : 0));
  }
  tidy(w, in->operands[0]);
}

// A computation under an undefined guard only gives an undefined result.
static void check_guard(Warp *w, const Instruction *in, uint32_t doubtful) {
  if (in->spread >= SPREAD_OWN)
    sim_report_undefined(w, trailing_zeros(doubtful), "a branch or a mask");
}

static void spread(Warp *w, const Instruction *in) {
  uint32_t undefined =
      undefined_sources(w, in, in->spread == SPREAD_OWN || in->spread == SPREAD_MATRIX);
  if (in->spread == SPREAD_MATRIX && !undefined) return;
  switch (undefined ? in->spread : SPREAD_LANE) {
  case SPREAD_LANE: set_results(w, in, w->lanes, undefined); break;
  case SPREAD_WARP: set_results(w, in, w->lanes, undefined & w->lanes ? ALL_LANES : 0); break;
  case SPREAD_HALVES: spread_by_halves(w, in); break;
  case SPREAD_MOVE: move_undefined_bits(w, in); break;
  case SPREAD_BITS: spread_by_bits(w, in); break;
  default:
    if (undefined & w->lanes)
      sim_report_undefined(w, trailing_zeros(undefined & w->lanes),
                           "an address or a control operand");
    set_results(w, in, w->lanes, 0);
  }
}

// The commonest reason for a mark, and one that needs no more than its removal.
static bool only_first_writes(const Warp *w, const Instruction *in) {
  unsigned marks = w->marks[in->guard.row];
  for (int i = 0; i < in->count; i++)
    marks |= w->marks[in->operands[i].row] & (i < in->result_count ? ~MARK_UNWRITTEN : ~0);
  return !marks && w->lanes == w->live && !(in->may_wrap && sim_wraps(w, in)) && !w->wraps;
}

void sim_run_marked(Warp *w, const Instruction *in) {
  if (only_first_writes(w, in)) {
    for (int i = 0; i < in->result_count; i++) w->marks[in->operands[i].row] = 0;
    in->run(w, in);
    return;
  }
  uint32_t doubtful = sim_undefined_lanes(w, in->guard) & w->present;
  if (doubtful) check_guard(w, in, doubtful);
  if (w->lanes) {
    if (!in->is_wgmma) sim_check_flights(w, in);
    sim_follow_overflow(w, in);
    spread(w, in);
    if (w->flow != FLOW_STALL) in->run(w, in);
  }
  if (doubtful) set_results(w, in, doubtful, doubtful);
}
