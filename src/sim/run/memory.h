// memory.h: finds the host bytes behind an address, checking bounds and alignment.
#ifndef KILN_SIM_RUN_MEMORY_H
#define KILN_SIM_RUN_MEMORY_H

#include "sim/run/machine.h"

// The other spaces appear among generic addresses where no host pointer can be.
enum { WINDOW_SHIFT = 56, FIRST_WINDOW = 0x70 };

static inline uint64_t window_of(Space space) {
  if (space == SPACE_GLOBAL || space == SPACE_GENERIC) return 0;
  return (uint64_t)(FIRST_WINDOW + (space == SPACE_SHARED ? SPACE_CLUSTER : space)) << WINDOW_SHIFT;
}

static inline Space space_of(uint64_t generic) {
  uint64_t space = (generic >> WINDOW_SHIFT) - FIRST_WINDOW;
  return space >= SPACE_CLUSTER && space <= SPACE_PARAM ? (Space)space : SPACE_GLOBAL;
}

typedef struct {
  uint8_t *bytes;
  uint8_t *undefined; // their undefined bits; NULL where there can be none
  Block *block;       // if they are shared memory
} Target;

typedef struct {
  Space space;
  uint32_t size, alignment;
  bool writes;
} Reach;

Target sim_locate_slowly(Warp *w, unsigned lane, uint64_t address, Reach reach);

static inline Target shared_target(Block *block, size_t index) {
  return (Target){block->shared + index, block->shared_undefined + index, block};
}

static inline Target target_at(Target target, ptrdiff_t offset) {
  return (Target){target.bytes + offset, target.undefined ? target.undefined + offset : NULL,
                  target.block};
}

SPECIALIZED Target locate(Warp *w, unsigned lane, uint64_t address, Reach reach) {
  if (address & (reach.alignment - 1)) return sim_locate_slowly(w, lane, address, reach);
  if (reach.space == SPACE_GLOBAL) {
    const SimRange *range = &w->cluster->worker->last_range;
    uint64_t offset = address - (uintptr_t)range->base;
    if (offset < range->size && reach.size <= range->size - offset &&
        !(reach.writes && range->read_only))
      return (Target){.bytes = (uint8_t *)address};
  } else if (reach.space == SPACE_SHARED) {
    uint64_t index = (uint32_t)(address - ((uint32_t)w->block->rank << RANK_SHIFT | SHARED_START));
    if (index + reach.size <= w->cluster->launch->shared_bytes)
      return shared_target(w->block, index);
  }
  return sim_locate_slowly(w, lane, address, reach);
}

// The value of an instruction's address operand: the `nth` of them, which is source `source`.
static inline uint64_t address_in(const Warp *w, int source, int nth, unsigned lane) {
  Operand base = sources_of(w->at)[source];
  uint64_t address = lane_of(w->rows, base, lane) + (uint64_t)w->at->offsets[nth];
  return base.bits == 64 ? address : (uint32_t)address;
}

// Lanes of one instruction whose bytes lie in one buffer or one block's shared memory.
typedef struct {
  uint32_t lanes, size;
  uint32_t joined; // lanes whose bytes follow those of the lane before
  Target first;
  int64_t offsets[LANES]; // from `first`
} Footprint;

// Locates the first of `lanes`, and as many of the others as lie in the same memory. The address is
// the one that `address_in` gives for `source` and `nth`.
void sim_locate_lanes(Warp *w, uint32_t lanes, int source, int nth, Reach reach, Footprint *print);

static inline Target lane_target(const Footprint *print, unsigned lane) {
  return target_at(print->first, print->offsets[lane]);
}

// Each run of joined lanes, as its first lane and its length.
#define EACH_RUN(first, length, lanes, joined)                                                     \
  EACH_LANE (first, (lanes) & ~(joined))                                                           \
    for (uint32_t length = 1 + trailing_zeros(~((uint64_t)(joined) >> (first + 1))); length;       \
         length = 0)

static inline uint32_t shared_address(Target target) {
  return (uint32_t)(target.bytes - target.block->shared) + SHARED_START;
}

// `size` is 1, 2, 4 or 8.
static inline uint64_t load_bytes(const uint8_t *bytes, int size) {
  uint64_t value = 0;
  if (size == 4) memcpy(&value, bytes, 4);
  else if (size == 2) memcpy(&value, bytes, 2);
  else if (size == 8) memcpy(&value, bytes, 8);
  else value = *bytes;
  return value;
}

static inline bool any_set(const uint8_t *bytes, uint32_t size) {
  uint64_t bits = 0;
  uint32_t at = 0;
  for (; at + 8 <= size; at += 8) bits |= load_bytes(bytes + at, 8);
  for (; at < size; at++) bits |= bytes[at];
  return bits;
}

// memcpy, without a call for the sizes that a lane moves.
SPECIALIZED void copy_bytes(uint8_t *to, const uint8_t *from, uint32_t size) {
  if (size == 16) memcpy(to, from, 16);
  else if (size == 4) memcpy(to, from, 4);
  else if (size == 2) memcpy(to, from, 2);
  else if (size == 8) memcpy(to, from, 8);
  else memcpy(to, from, size);
}

static inline void store_bytes(uint8_t *bytes, int size, uint64_t value) {
  if (size == 4) memcpy(bytes, &value, 4);
  else if (size == 2) memcpy(bytes, &value, 2);
  else if (size == 8) memcpy(bytes, &value, 8);
  else *bytes = (uint8_t)value;
}

#endif
