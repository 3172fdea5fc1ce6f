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
  AGENT_TENSOR_LOAD,
  AGENT_TENSOR_STORE,
} AgentKind;

// The first entry of a clock is no agent's: see flags.c.
enum { OTHER_CLUSTERS = 0 };

int sim_agent_limit(const Launch *launch);
void sim_start_clocks(Cluster *cluster);
int sim_new_agent(Warp *w, AgentKind kind);

Stamp *sim_new_clock(Cluster *cluster);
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
  bool may_be_unused; // a load, which can leave a race to be reported when its value is used
} Access;

static inline Access ordinary_access(Warp *w, AccessKind kind) {
  return (Access){w, w->clock, w->agent, w->time, w->lanes, kind, false};
}

// An access that finishes with the queue's open group.
Access sim_queued_access(Warp *w, AsyncQueue *queue, AgentKind agent, AccessKind kind);
void sim_commit_group(AsyncQueue *queue);
// Waits for all but the latest `pending` groups.
void sim_wait_groups(Warp *w, AsyncQueue *queue, uint64_t pending);

// flags.c
// The edges that a strong access makes with others to the same bytes.
void sim_publish(Warp *w, Target target, bool releases);
void sim_subscribe(Warp *w, Target target, bool acquires);
// A release that other clusters can acquire.
void sim_release_to_grid(Warp *w, Stamp **clock);
uint32_t sim_current_era(Cluster *cluster);

// history.c
// Checks an access against earlier ones and records it. Call it before storing `stored`, which is
// NULL for a read. Returns false if what it reads is undefined.
bool sim_check_access(const Access *access, Target target, uint32_t size, const uint8_t *stored);
// The same for a band of tensor memory.
void sim_check_tensor_access(const Access *access, Block *block, int lane, int column, int columns);

static inline bool observe(const Access *access, Target target, uint32_t size,
                           const uint8_t *stored) {
  bool is_followed =
      target.block || (access->warp->cluster->launch->is_strict && !target.undefined);
  return !access->clock || !is_followed || sim_check_access(access, target, size, stored);
}

#endif
