// phase.h: whether a wait at an mbarrier is sure to see the phase that it means.
//
// A wait knows only a parity. So the phase before must be over when it starts, or it passes at
// once; and it must be over before the phase after is, or it never passes. The simulator runs one
// schedule, so the strict check asks the clocks about the others.
#ifndef KILN_SIM_CHECK_PHASE_H
#define KILN_SIM_CHECK_PHASE_H

#include "sim/check/order.h"

typedef struct {
  const Instruction *at; // NULL: the warp has not waited for the last phase
  uint32_t time, product_time;
} Waiter;

typedef struct {
  Stamp *gathering, *finished, *earlier; // of the open phase, up to the last, and before the last
  Waiter waiters[MAX_BLOCK_WARPS];
  bool has_relaxed_arrivals; // so the clocks know less than the program does
} Phases;

void sim_reset_phases(Cluster *cluster, Phases *phases);
// `block` holds the barrier, and `w` happens to be running.
void sim_end_phase(Warp *w, const Block *block, Phases *phases);
// The warp has seen the last phase end.
void sim_pass_phase(Warp *w, Phases *phases, bool acquires);

#endif
