// order.c: vector clocks, and the edges that synchronisation adds to them.
#include "sim/check/order.h"

enum { AGENTS_PER_WARP = 8, MBARRIER_AGENTS_PER_BLOCK = 256 };

int sim_agent_limit(const Launch *launch) {
  return 1 +
         launch->block_count * (launch->warp_count * AGENTS_PER_WARP + MBARRIER_AGENTS_PER_BLOCK);
}

Stamp *sim_new_clock(Cluster *cluster) {
  return sim_allocate(cluster, &cluster->scratch, cluster->launch->max_agents, sizeof(Stamp));
}

int sim_new_agent(Warp *w, AgentKind kind) {
  Cluster *cluster = w->cluster;
  if (!cluster->agent_kinds) return 0;
  if (cluster->agent_count == cluster->launch->max_agents)
    sim_fault(w, SIM_UNSUPPORTED, "the checker follows copies to at most %d mbarriers in a block",
              MBARRIER_AGENTS_PER_BLOCK);
  cluster->agent_kinds[cluster->agent_count] = kind;
  return cluster->agent_count++;
}

void sim_start_clocks(Cluster *cluster) {
  const Launch *launch = cluster->launch;
  cluster->agent_kinds = sim_allocate(cluster, &cluster->scratch, launch->max_agents, 1);
  cluster->agent_count = 1;
  for (int b = 0; b < launch->block_count; b++)
    for (int i = 0; i < launch->warp_count; i++) {
      Warp *w = &cluster->blocks[b].warps[i];
      w->agent = sim_new_agent(w, AGENT_WARP);
      w->time = 1;
      w->clock = sim_new_clock(cluster);
    }
}

static uint32_t later(uint32_t a, uint32_t b) { return a > b ? a : b; }

void sim_join(Cluster *cluster, Stamp **into, const Stamp *from) {
  if (!from) return;
  if (!*into) *into = sim_new_clock(cluster);
  Stamp *clock = *into;
  for (int agent = 0, count = cluster->agent_count; agent < count; agent++) {
    clock[agent].seen = later(clock[agent].seen, from[agent].seen);
    clock[agent].fenced = later(clock[agent].fenced, from[agent].fenced);
  }
}

void sim_meet(Cluster *cluster, Stamp *clock, const Stamp *other) {
  for (int agent = 0; agent < cluster->agent_count; agent++) {
    if (other[agent].seen < clock[agent].seen) clock[agent].seen = other[agent].seen;
    if (other[agent].fenced < clock[agent].fenced) clock[agent].fenced = other[agent].fenced;
  }
}

void sim_clear_clock(Cluster *cluster, Stamp *clock) {
  if (clock) memset(clock, 0, cluster->agent_count * sizeof *clock);
}

void sim_release(Warp *w, Stamp **clock) {
  if (!w->clock) return;
  sim_join(w->cluster, clock, w->clock);
  (*clock)[w->agent].seen = w->time++;
}

void sim_acquire(Warp *w, const Stamp *clock) { sim_join(w->cluster, &w->clock, clock); }

void sim_sync_lanes(Warp *w) {
  if (w->clock) w->clock[w->agent].seen = w->time++;
}

void sim_fence_proxy(Warp *w) {
  if (!w->clock) return;
  for (int agent = 0; agent < w->cluster->agent_count; agent++)
    w->clock[agent].fenced = w->clock[agent].seen;
  w->clock[w->agent].fenced = w->time++;
}

Access sim_queued_access(Warp *w, AsyncQueue *queue, AgentKind agent, AccessKind kind) {
  if (!queue->agent) queue->agent = sim_new_agent(w, agent);
  queue->lanes |= w->lanes;
  queue->last = w->at;
  queue->last_time = queue->time + 1;
  return new_access(w, queue->agent, queue->time + 1, kind);
}

void sim_commit_group(AsyncQueue *queue) {
  queue->committed[queue->commits++ % MAX_OPEN_GROUPS] = ++queue->time;
}

void sim_wait_groups(Warp *w, AsyncQueue *queue, uint64_t pending) {
  if (pending >= queue->commits || pending >= MAX_OPEN_GROUPS || !(w->lanes & queue->lanes)) return;
  queue->finished =
      later(queue->finished, queue->committed[(queue->commits - 1 - pending) % MAX_OPEN_GROUPS]);
  if (queue->agent)
    w->clock[queue->agent].seen = later(w->clock[queue->agent].seen, queue->finished);
}
