// flight.h: registers that a wgmma may still be reading or writing.
//
// A mov of such a register is no access: compilers write these for values that loops carry, and
// ptxas gives both names one register. The copy is then in flight as well.
#ifndef KILN_SIM_CHECK_FLIGHT_H
#define KILN_SIM_CHECK_FLIGHT_H

#include "sim/run/machine.h"

// The warp's wgmma reads its operands from `first_read` on, and writes those from `first_written`
// on, until its queue has finished `time`.
void sim_start_flight(Warp *w, int first_read, int first_written, uint32_t time);
// Checks any other instruction that names a marked row.
void sim_check_flights(Warp *w, const Instruction *in);

#endif
