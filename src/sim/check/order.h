// order.h: which accesses happen before which, by vector clocks.
//
// An agent is anything whose steps finish in order: a warp, a warp's cp.async or bulk copies, a
// warpgroup's wgmmas, the copies that signal one mbarrier. Each access is stamped with its agent
// and that agent's time. It happens before whatever runs with a clock that has seen that time.
// Asynchronous work enters a clock only through its wait, so it is as late as the ISA allows,
// whenever its bytes really moved. A warp's own entry lags behind its time: it says what all of its
// lanes have seen of each other.
//
// With checks off there are no clocks, and these functions do nothing.
#ifndef KILN_SIM_CHECK_ORDER_H
#define KILN_SIM_CHECK_ORDER_H

#include "sim/run/memory.h"

typedef enum {
  AGENT_WARP,
  AGENT_CP_ASYNC,
  // Those from here on work through the async proxy.
  AGENT_BULK_READ,
  AGENT_BULK_WRITE,
  AGENT_MBARRIER,
  AGENT_WGMMA,
  AGENT_TENSOR_CORE,
} AgentKind;

typedef struct Agent {
  AgentKind kind;
} Agent;

int sim_agent_limit(const Launch *launch);
void sim_start_clocks(Cluster *cluster);
int sim_new_agent(Warp *w, AgentKind kind);

// Merges `from` into `*into`, which is made if need be.
void sim_join(Cluster *cluster, Stamp **into, const Stamp *from);
// Keeps in `clock` only what `other` knows too.
void sim_meet(Cluster *cluster, Stamp *clock, const Stamp *other);
void sim_clear_clock(Cluster *cluster, Stamp *clock);
// Hands all that the warp has done and seen to a synchronisation object's clock.
void sim_release(Warp *w, Stamp **clock);
void sim_acquire(Warp *w, const Stamp *clock);
void sim_sync_lanes(Warp *w);
void sim_fence_proxy(Warp *w);

typedef enum { ACCESS_READ, ACCESS_WRITE, ACCESS_ATOMIC, ACCESS_ATOMIC_READ } AccessKind;

typedef struct {
  Warp *warp; // that issues it
  const Stamp *clock;
  int agent;
  uint32_t time;
  uint32_t lanes;
  AccessKind kind;
} Access;

static inline Access ordinary_access(Warp *w, AccessKind kind) {
  return (Access){w, w->clock, w->agent, w->time, w->lanes, kind};
}

// An access that finishes with the queue's open group.
Access sim_queued_access(Warp *w, AsyncQueue *queue, AgentKind agent, AccessKind kind);
void sim_commit_group(AsyncQueue *queue);
// Waits for all but the latest `pending` groups.
void sim_wait_groups(Warp *w, AsyncQueue *queue, uint64_t pending);

// history.c
// Checks an access against earlier ones and records it. Call it before storing `stored`, which is
// NULL for a read.
void sim_check_access(const Access *access, Target target, uint32_t size, const uint8_t *stored);

static inline void observe(const Access *access, Target target, uint32_t size,
                           const uint8_t *stored) {
  if (access->clock && target.block) sim_check_access(access, target, size, stored);
}

#endif
