// mbarrier.h: barriers in shared memory, as asynchronous work signals them.
#ifndef KILN_SIM_ISA_MBARRIER_H
#define KILN_SIM_ISA_MBARRIER_H

#include "sim/isa/access.h"

typedef struct Mbarrier Mbarrier;

// The end of some asynchronous work: `agent` has reached `time`.
typedef struct {
  uint32_t bytes, arrivals;
  int agent;
  uint32_t time;
} Completion;

// Faults unless an mbarrier has been initialised there.
Mbarrier *sim_find_mbarrier(Warp *w, unsigned lane, uint64_t address, Space space);
// The write of a copy that will signal this barrier.
Access sim_signalling_access(Warp *w, unsigned lane, Mbarrier *barrier);
// The signal lands only when a warp cannot go on without it.
void sim_signal_later(Warp *w, Mbarrier *barrier, Completion completion);
// fence.mbarrier_init
void sim_fence_mbarriers(Warp *w);

void sim_decode_copy_arrive(Decoder *d);

#endif
