// slot.h: tells the slots of a ring apart when their indices are known only at run time.
#ifndef KILN_MEMORY_SLOT_H
#define KILN_MEMORY_SLOT_H

#include "ir/ir.h"

// An index that is congruent to `symbol + offset`, modulo `modulus`. Without a symbol nothing is
// known, and all of it is zero.
typedef struct {
  const Value *symbol;
  int offset, modulus;
} Slot;

// `count` is the number of slots in the ring.
Slot slot_of(const Value *index, int count);
bool slots_differ(Slot a, Slot b);
// The same slot, in the terms of the loop's next trip.
Slot slot_on_next_trip(Slot slot, const Node *loop);

#endif
