// rings.h: groups loads for a producer, and gives each group a ring of buffers.
#ifndef KILN_PLAN_PIPELINE_RINGS_H
#define KILN_PLAN_PIPELINE_RINGS_H

#include "plan/pipeline/streams.h"

enum { MAX_RING_DEPTH = 8 };

// Code that never runs at the same time shares a ring, if its tiles are alike.
typedef struct {
  Streams pattern;
  int depth;
  int wanted_depth; // 1 unless it serves an innermost loop
  int least_depth;  // at which a load is always under way
  int fills;        // at most, in all; see `most_trips`
  bool repeats;     // it serves some loop
  Values buffers;
  Value *full, *empty;
} Ring;

// Streams of one region that share barriers, since they are finished with at about the same point.
typedef struct {
  Streams streams;
  int ring;
  bool overlaps; // see `can_overlap_trips`
} Channel;

typedef struct {
  LIST(Channel) channels; // a region's come before those of the regions inside it
  LIST(Ring) rings;
  Ring beside;          // stands for the rings that the consumers' own copies will need
  int warps;            // of the producer
  Node *loop;           // the first that has a channel of its own; NULL if none has
  int thread_registers; // the most that its threads need to copy one trip's tiles; 0 if they do not
  int source_bytes;     // that its relays need beyond one buffer each
  Values relayed;       // the tiles on their way
} Supply;

// Which loads a producer takes, from the most to the fewest.
typedef enum {
  REACH_RELAYS,
  REACH_THREAD_COPIES,
  REACH_SMALL_COPIES, // of the threads' copies, those that the engine's one warp can make
  REACH_ENGINE_COPIES,
  REACH_ENGINE_LOOPS,
} Reach;

enum { COPYING_WARPS = 4 }; // of a producer whose threads copy much
enum { SOURCE_DEPTH = 2 };  // of the ring from which it relays

static inline Region *channel_region(const Channel *channel) {
  return channel->streams.items[0].copy->parent;
}

Supply find_supply(Kernel *kernel, Reach reach);
// What the rings need at their wanted or least depths, beyond the streams' own buffers that they
// replace.
int ring_bytes(const Supply *supply, bool as_wanted);
// Deepens the rings as far as so many more bytes allow. False if a loop would not get two stages.
bool size_rings(Supply *supply, int bytes);

#endif
