// warp.c: steps one warp through the code.
//
// Lanes that diverge form strands. The strand at the lowest address runs first, and strands that
// meet are merged, so lanes come together again as early as they can. A strand that stalls or spins
// lets the others run, as independent thread scheduling promises. The lanes of a wave have no such
// freedom: when its lowest strand rests, all do.
#include <limits.h>

#include "sim/check/overflow.h"
#include "sim/check/undefined.h"

enum { LOOPS_PER_TURN = 256 };

void sim_add_strand(Warp *w, int pc, uint32_t lanes) {
  if (!lanes) return;
  int i = 0;
  while (i < w->strand_count && w->strands[i].pc != pc) i++;
  if (i == w->strand_count) w->strands[w->strand_count++] = (Strand){pc, 0};
  w->strands[i].lanes |= lanes;
}

bool sim_converge(Warp *w, uint32_t lanes) {
  if (lanes & w->live & ~w->present) w->flow = FLOW_STALL;
  return w->flow != FLOW_STALL;
}

bool sim_whole_warp(Warp *w) {
  if (!sim_converge(w, ALL_LANES)) return false;
  if (w->lanes != ALL_LANES)
    sim_fault(w, SIM_INVALID, "only lanes 0x%08x execute an instruction that needs the whole warp",
              w->lanes);
  return true;
}

void sim_poll(Warp *w) {
  w->polled = true;
  w->waiter = w->at;
}

uint64_t sim_uniform(Warp *w, Operand o) {
  uint64_t value = read_lane(w, o, first_lane(w));
  if (o.row >= w->cluster->launch->module->first_preset_row) return value;
  EACH_LANE (lane, w->lanes)
    if (read_lane(w, o, lane) != value)
      sim_fault(w, SIM_INVALID, "lanes %d and %u differ in an operand that must be uniform",
                first_lane(w), lane);
  return value;
}

static inline bool is_marked(const Warp *w, const Instruction *in) {
  unsigned marks = w->marks[in->guard.row];
  for (int i = 0; i < in->count; i++) marks |= w->marks[in->operands[i].row];
  return marks;
}

// Runs up to `meeting`, where other lanes wait. Returns the lanes whose turn is over.
static uint32_t run_strand(Warp *w, Strand strand, int meeting, int *loops_left) {
  const Instruction *code = w->cluster->launch->module->code.items;
  bool is_checked = w->cluster->launch->is_checked;
  w->present = strand.lanes;
  for (int pc = strand.pc;;) {
    const Instruction *in = w->at = &code[pc];
    w->lanes = in->guard.bits ? strand.lanes & read_predicate(w, in->guard) : strand.lanes;
    w->flow = FLOW_ON;
    if (is_checked && (is_marked(w, in) || (in->may_wrap && sim_wraps(w, in))))
      sim_run_marked(w, in);
    else if (w->lanes) in->run(w, in);
    if (w->flow == FLOW_ON) {
      if (++pc != meeting) continue;
      w->cluster->steps++;
      sim_add_strand(w, pc, strand.lanes);
      return 0;
    }
    if (w->flow == FLOW_STALL) {
      w->cluster->steps += pc != strand.pc;
      sim_add_strand(w, pc, strand.lanes);
      return strand.lanes;
    }
    w->cluster->steps++;
    sim_add_strand(w, pc + 1, strand.lanes & ~w->lanes);
    if (w->flow == FLOW_MOVED) return 0;
    sim_add_strand(w, w->target, w->lanes);
    return w->target <= pc && (w->polled || --*loops_left < 0) ? w->lanes : 0;
  }
}

static Strand take_strand(Warp *w, int index) {
  Strand strand = w->strands[index];
  w->strands[index] = w->strands[--w->strand_count];
  return strand;
}

// The lowest address above `pc` at which any lanes are, or `limit` if that is lower.
static int next_strand(const Warp *w, int pc, int limit) {
  for (int i = 0; i < w->strand_count; i++)
    if (w->strands[i].pc > pc) limit = min_int(limit, w->strands[i].pc);
  return limit;
}

void sim_run_wave(Warp halves[2]) {
  const Instruction *code = halves->cluster->launch->module->code.items;
  int loops_left = LOOPS_PER_TURN;
  halves[0].polled = halves[1].polled = false;
  for (uint32_t resting = 0; !resting && halves[0].strand_count + halves[1].strand_count;) {
    int pc = next_strand(halves, -1, next_strand(halves + 1, -1, INT_MAX));
    int meeting = next_strand(halves, pc, next_strand(halves + 1, pc, code[pc].next_joint));
    for (Warp *w = halves; w < halves + 2; w++) {
      w->present = 0;
      for (int i = 0; i < w->strand_count; i++)
        if (w->strands[i].pc == pc) w->present = take_strand(w, i).lanes;
    }
    for (Warp *w = halves; w < halves + 2; w++)
      if (w->present) resting |= run_strand(w, (Strand){pc, w->present}, meeting, &loops_left);
  }
}

void sim_run_warp(Warp *w) {
  int loops_left = LOOPS_PER_TURN;
  w->polled = false;
  for (uint32_t resting = 0;;) {
    int next = -1;
    for (int i = 0; i < w->strand_count; i++)
      if (w->strands[i].lanes & ~resting && (next < 0 || w->strands[i].pc < w->strands[next].pc))
        next = i;
    if (next < 0) return;
    Strand strand = take_strand(w, next);
    int meeting = next_strand(w, strand.pc, INT_MAX);
    resting = (resting & ~strand.lanes) | run_strand(w, strand, meeting, &loops_left);
    // Lanes that loop for long keep the others waiting for them. Only spinning lets them pass.
    if (loops_left < 0 && !w->polled) return;
  }
}
