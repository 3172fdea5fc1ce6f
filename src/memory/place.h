// place.h: the bytes that a buffer value may stand for, seen through views and control flow.
#ifndef KILN_MEMORY_PLACE_H
#define KILN_MEMORY_PLACE_H

#include "memory/slot.h"

// Addresses count from the start of shared memory, with the offsets that ALLOCATEs have so far.
// Tensor memory follows, far beyond the end.
typedef struct {
  const Node *allocation;
  int begin, end; // whatever the run-time indices are
  bool is_direct; // reached through views alone; else `begin` and `end` are all that is known
  int address;    // of the view, with every run-time index at zero
  // The outermost run-time index: it counts steps of `stride` bytes from `ring`.
  int ring, stride;
  int slot_end; // `end` with that index at zero; or 0, if the view spills into the next slot
  Slot slot;
} Place;

typedef LIST(Place) Places;

Places places_of(Context *ctx, const Value *buffer);
bool places_overlap(const Place *a, const Place *b);

#endif
