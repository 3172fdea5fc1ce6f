// undefined.h: follows undefined bits through registers.
//
// A second register file holds a one for each undefined bit. It is consulted only for rows that are
// marked, so code that has no undefined value pays for little more than a look at the marks.
#ifndef KILN_SIM_CHECK_UNDEFINED_H
#define KILN_SIM_CHECK_UNDEFINED_H

#include "sim/run/machine.h"

// Runs an instruction that names a marked row.
void sim_run_marked(Warp *w, const Instruction *in);

// For handlers with SPREAD_OWN, whose results are defined unless they say otherwise.
void sim_set_undefined(Warp *w, Operand o, unsigned lane, uint64_t bits);

static inline uint64_t undefined_bits(const Warp *w, Operand o, unsigned lane) {
  if (w->marks[o.row] & MARK_UNWRITTEN) return low_bits(o.bits);
  return w->marks[o.row] & MARK_UNDEFINED ? lane_of(w->undefined, o, lane) : 0;
}

uint32_t sim_undefined_lanes(const Warp *w, Operand o);

_Noreturn void sim_report_undefined(Warp *w, unsigned lane, const char *use);

#endif
