// access.h: what loads, stores, atomics and copies have in common.
#ifndef KILN_SIM_ISA_ACCESS_H
#define KILN_SIM_ISA_ACCESS_H

#include "sim/check/order.h"
#include "sim/load/decode.h"

enum { MAX_ACCESS_BYTES = 32 };

// The memory-model part of `Instruction.flags`.
enum { STRONG = 1, ACQUIRES = 2, RELEASES = 4, FIRST_OWN_FLAG = 8 };

// Takes the semantics and the scope.
unsigned sim_take_semantics(Decoder *d);

// Stores bytes and their undefined bits, which may be NULL for none and must not reach global
// memory.
void sim_store(const Access *access, Target target, uint32_t size, const uint8_t *bytes,
               const uint8_t *undefined);

// The same for each lane, whose bytes lie at `lane * print->size`.
void sim_store_lanes(Access *access, const Footprint *print, const uint8_t *bytes,
                     const uint8_t *undefined);
// Checks each lane's read, and returns the lanes that a race has left with undefined values.
uint32_t sim_observe_lanes(Access *access, const Footprint *print);

typedef enum {
  ATOMIC_ADD,
  ATOMIC_MIN,
  ATOMIC_MAX,
  ATOMIC_INC,
  ATOMIC_DEC,
  ATOMIC_AND,
  ATOMIC_OR,
  ATOMIC_XOR,
  ATOMIC_EXCH,
  ATOMIC_CAS,
} AtomicOp;

AtomicOp sim_take_atomic_op(Decoder *d);
// What a reduction leaves in memory that held `old`.
uint64_t sim_reduce(AtomicOp op, PtxType type, uint64_t old, uint64_t value, bool flushes);

void sim_run_nothing(Warp *w, const Instruction *in);
// Accepts the rest of a statement that changes no result.
void sim_decode_hint(Decoder *d);

#endif
