// system.h: calls, and the functions that the driver gives every module.
#ifndef KILN_SIM_ISA_SYSTEM_H
#define KILN_SIM_ISA_SYSTEM_H

#include "sim/load/decode.h"
#include "sim/run/memory.h"

// Bytes that move within a thread's local memory.
typedef struct {
  uint64_t from, to, size;
} SlotCopy;

typedef struct {
  const SlotCopy *arguments, *results;
  int argument_count, result_count;
} Call;

void sim_decode_system_call(Decoder *d, Word name, const Call *call);

#endif
