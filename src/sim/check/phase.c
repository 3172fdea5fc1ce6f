// phase.c: hands an mbarrier's clocks from phase to phase, and holds its waits to them.
#include "sim/check/phase.h"

void sim_reset_phases(Cluster *cluster, Phases *phases) {
  *phases = (Phases){phases->gathering, phases->finished, .earlier = phases->earlier};
  sim_clear_clock(cluster, phases->gathering);
  sim_clear_clock(cluster, phases->finished);
  sim_clear_clock(cluster, phases->earlier);
}

// A warpgroup's product cannot end before each of its warps has come to it.
static bool has_passed(const Warp *w, const Waiter *waiter, const Stamp *clock) {
  return clock[w->agent].seen >= waiter->time ||
         (w->products.agent && clock[w->products.agent].seen >= waiter->product_time);
}

static _Noreturn void report_overtaken(Warp *late, const Instruction *wait) {
  late->at = wait;
  sim_fault(late, SIM_RACE,
            "nothing keeps the mbarrier from ending its next phase before warp %d comes to this "
            "wait, which would then never pass\n"
            "  hint: let every warp that waits arrive too, or put a barrier before the arrival",
            late->index);
}

void sim_end_phase(Warp *w, const Block *block, Phases *phases) {
  const Launch *launch = w->cluster->launch;
  if (launch->is_strict) sim_join(w->cluster, &phases->earlier, phases->finished);
  sim_join(w->cluster, &phases->finished, phases->gathering);
  if (!launch->is_strict || phases->has_relaxed_arrivals || !phases->finished) return;
  for (int i = 0; i < launch->warp_count; i++) {
    Waiter *waiter = &phases->waiters[i];
    if (waiter->at && !has_passed(&block->warps[i], waiter, phases->finished))
      report_overtaken(&block->warps[i], waiter->at);
    waiter->at = NULL;
  }
}

static bool knows(const Warp *w, const Stamp *clock) {
  for (int agent = 1; agent < w->cluster->agent_count; agent++) {
    uint32_t time = clock[agent].seen;
    if (time > w->clock[agent].seen && agent != w->agent &&
        !(w->observed && time <= w->observed[agent].seen))
      return false;
  }
  return true;
}

void sim_pass_phase(Warp *w, Phases *phases, bool acquires) {
  if (phases->earlier && !knows(w, phases->earlier))
    sim_fault(w, SIM_RACE,
              "nothing keeps warp %d from coming to this wait a phase early, when it would pass at "
              "once\n  hint: wait for each phase of the mbarrier in turn",
              w->index);
  phases->waiters[w->index] = (Waiter){w->at, w->time, w->products.time + 1};
  sim_join(w->cluster, acquires ? &w->clock : &w->observed, phases->finished);
}
