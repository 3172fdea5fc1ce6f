// overflow.h: finds 32-bit sums and products that wrap on their way to an address.
//
// Only arithmetic that is later sign-extended into an address is watched. A row that has wrapped
// carries its exact values beside it, so a wrap that a later step undoes is no fault.
#ifndef KILN_SIM_CHECK_OVERFLOW_H
#define KILN_SIM_CHECK_OVERFLOW_H

#include "sim/run/machine.h"

// Sets `may_wrap`, while operands still hold register numbers.
void sim_find_offsets(Context *ctx, SimModule *module, int register_count);
// Whether an instruction with `may_wrap` is about to.
bool sim_wraps(const Warp *w, const Instruction *in);
// Call before an instruction that wraps, or that names a marked row.
void sim_follow_overflow(Warp *w, const Instruction *in);
// The instruction whose overflow has reached the address of this lane's access, or NULL.
const Instruction *sim_overflow_behind(const Warp *w, unsigned lane);

#endif
