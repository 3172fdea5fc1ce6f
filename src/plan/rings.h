// rings.h: groups the copy engine's loads for a producer, and gives each group a ring of buffers.
#ifndef KILN_PLAN_RINGS_H
#define KILN_PLAN_RINGS_H

#include "plan/streams.h"

enum { MAX_RING_DEPTH = 8 };

// Code that never runs at the same time shares a ring, if its tiles are alike.
typedef struct {
  Streams pattern;
  int depth;
  int wanted_depth; // 1 unless it serves an innermost loop
  bool repeats;     // it serves some loop
  Values buffers;
  Value *full, *empty;
} Ring;

// Streams of one region that are finished with at the same point, and so share barriers.
typedef struct {
  Streams streams;
  int ring;
  bool overlaps; // see `can_overlap_trips`
} Channel;

typedef struct {
  LIST(Channel) channels; // a region's come before those of the regions inside it
  LIST(Ring) rings;
  Node *loop; // the first that has a channel of its own; NULL if none has
} Supply;

static inline Region *channel_region(const Channel *channel) {
  return channel->streams.items[0].copy->parent;
}

// The loads in the bodies of loops, or all that a producer could make.
Supply find_supply(Kernel *kernel, bool loops_only);
// What the rings need at their wanted depths, beyond the streams' own buffers that they replace.
int wanted_ring_bytes(const Supply *supply);
// Deepens the rings as far as so many more bytes allow. False if a loop would not get two stages.
bool size_rings(Supply *supply, int bytes);

#endif
