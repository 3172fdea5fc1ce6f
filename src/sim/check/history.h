// history.h: what the race check remembers of each 16 units of memory, and how it judges an access.
#ifndef KILN_SIM_CHECK_HISTORY_H
#define KILN_SIM_CHECK_HISTORY_H

#include "sim/check/order.h"

enum { CELL_UNITS = 16 };

typedef enum { IN_SHARED, IN_TENSOR_MEMORY, IN_GLOBAL } Memory;

typedef struct {
  uint32_t time;
  uint32_t lanes; // that each made the whole access; none if that is not followed
  uint32_t pc;
  uint32_t era; // in global memory
  uint16_t agent, units;
  uint8_t kind, agent_kind, warp, rank;
} Record;

// One access, at one of its cells.
typedef struct {
  const Access *access;
  Memory memory;
  uint64_t position; // of the cell's first unit
  unsigned units;
  const uint8_t *held, *stored; // for the first of the units; NULL if it stores no bytes
  bool is_doomed;               // it read what a race left
} Visit;

// Reports a race with one of a cell's records, or else adds the visit to them, for which there must
// be room. Returns whether it was ordered after all that it conflicts with, whatever the values.
bool sim_judge_visit(Visit *visit, Record *records, uint32_t *count);

#endif
