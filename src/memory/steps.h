// steps.h: a kernel cut down to what matters to its buffers: accesses, waits, barriers, and the
// control flow around them.
#ifndef KILN_MEMORY_STEPS_H
#define KILN_MEMORY_STEPS_H

#include "memory/place.h"

typedef enum {
  MODE_READ,
  MODE_WRITE,
  MODE_OBSERVE, // uses an mbarrier's phase, and must do so before the next phase can end
  MODE_SIGNAL,  // helps an mbarrier's phase to its end
} Mode;

// What waits for an access that outlasts its node.
typedef enum {
  QUEUE_NONE,
  QUEUE_COPY,
  QUEUE_TMA_STORE,
  QUEUE_MMA,
  QUEUE_TENSOR_CORE,
  QUEUE_MBARRIER,
  QUEUE_ABANDONED, // its role has ended, so nothing can
} Queue;

// One access to one place.
typedef struct {
  Place place;
  const Node *node;
  Mode mode;
  Queue queue;
  bool by_leader;   // one thread makes it for the role, always the same one
  bool is_async;    // goes through the async proxy
  bool is_remote;   // is also made in other blocks of the cluster, on this one's behalf
  bool is_planned;  // `plan` has ordered it against the like accesses to its allocation
  bool is_authored; // the kernel's author allocated the buffer
  // Accesses with the same owners give each byte to the same one warp. NULL if warps share bytes.
  const void *owners;
} Touch;

typedef LIST(Touch) Touches;

// What can stand between two accesses. A barrier does the narrower ones' work too.
typedef enum { SYNC_WARP = 1, SYNC_BARRIER = 2, SYNC_CLUSTER = 4, SYNC_FENCE = 8 } Sync;

typedef struct Step Step;
typedef LIST(Step *) Steps;

struct Step {
  Node *node;
  Touches touches;
  LIST(Steps) regions;
  unsigned inserted;                   // the Syncs that are to go before it,
  const Node *barrier_for, *fence_for; // and the earlier accesses that they are for
  struct LoopSummary *summary;         // the walk's
};

Steps find_steps(Kernel *kernel);
// Adds every touch in the steps, nested ones included.
void collect_touches(Context *ctx, const Steps *steps, Touches *touches);

#endif
