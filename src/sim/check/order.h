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

// What one instruction does to memory, once. Its lanes and its kind may change as it goes.
typedef struct {
  Warp *warp; // that issues it
  const Stamp *clock;
  uint64_t number;
  int agent;
  uint32_t time;
  uint32_t lanes;
  AccessKind kind;
  bool is_strict;
  bool may_be_unused; // a load, which can leave a race to be reported when its value is used
} Access;

static inline Access new_access(Warp *w, int agent, uint32_t time, AccessKind kind) {
  Cluster *cluster = w->cluster;
  return (Access){w,        w->clock, ++cluster->worker->access_count, agent, time,
                  w->lanes, kind,     cluster->launch->is_strict,      false};
}

static inline Access ordinary_access(Warp *w, AccessKind kind) {
  return new_access(w, w->agent, w->time, kind);
}

// Only the strict check tells a warp's lanes apart, and only in shared memory.
static inline uint32_t followed_lane(const Access *access) {
  return access->is_strict && is_power_of_two(access->lanes) ? access->lanes : 0;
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
// Each checks an access against earlier ones and records it.
bool sim_check_global(const Access *access, Target target, uint32_t size, const uint8_t *stored);
void sim_check_shared(const Access *access, Block *block, uint32_t offset, uint32_t size,
                      const uint8_t *stored);
// Reads of 16 aligned bytes of shared memory at each offset.
void sim_check_chunks(const Access *access, Block *block, const uint32_t *offsets, int count);
// A band of lanes.
void sim_check_tensor_memory(const Access *access, Block *block, int lane, int column, int columns);

static inline bool is_observed(const Access *access, Target target) {
  return access->clock && (target.block || (access->is_strict && !target.undefined));
}

// Call it before storing `stored`, which is NULL for a read. Returns false if what it reads is
// undefined.
static inline bool observe(const Access *access, Target target, uint32_t size,
                           const uint8_t *stored) {
  if (!is_observed(access, target)) return true;
  if (!target.block) return sim_check_global(access, target, size, stored);
  sim_check_shared(access, target.block, (uint32_t)(target.bytes - target.block->shared), size,
                   stored);
  return true;
}

#endif
