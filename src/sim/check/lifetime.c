// lifetime.c: reports accesses to shared memory that could come before or after its block.
#include "sim/check/lifetime.h"

// An agent's last access.
struct Guest {
  const Instruction *at;
  uint32_t time;
  uint32_t arrivals; // that its warp had made at the cluster's barrier; none suffice for a copy
  bool is_remote;
};

static const char cluster_hint[] = "pass a cluster barrier before either block ends";

void sim_note_guest(const Access *access, Block *block) {
  Warp *w = access->warp;
  Cluster *cluster = w->cluster;
  bool is_remote = block != w->block;
  if (is_remote && !cluster->barrier.round)
    sim_fault(w, SIM_RACE,
              "this reaches the shared memory of the cluster's block %d, which may not have "
              "started\n  hint: pass a cluster barrier first",
              block->rank);
  if (!block->live_warps)
    sim_fault(w, SIM_RACE,
              "this reaches the shared memory of the cluster's block %d, which has ended\n"
              "  hint: %s",
              block->rank, cluster_hint);
  if (!block->guests)
    block->guests =
        sim_allocate(cluster, &cluster->scratch, cluster->launch->max_agents, sizeof(Guest));
  uint32_t arrivals = access->agent == w->agent ? w->cluster_round : UINT32_MAX;
  block->guests[access->agent] = (Guest){w->at, access->time, arrivals, is_remote};
}

// Even a relaxed cluster barrier shows that a warp has gone past its access.
static bool outlives(const Block *block, int agent) {
  const Guest *guest = &block->guests[agent];
  for (int i = 0; i < block->cluster->launch->warp_count; i++) {
    const Warp *w = &block->warps[i];
    if (w->clock[agent].seen >= guest->time || w->cluster_waits > guest->arrivals) return true;
  }
  return false;
}

void sim_check_block_end(Warp *w) {
  const Block *block = w->block;
  bool is_strict = w->cluster->launch->is_strict;
  if (block->tensor_units)
    sim_fault(w, SIM_INVALID, "the block ends with tensor memory still allocated");
  for (int agent = 0; block->guests && agent < w->cluster->agent_count; agent++) {
    const Guest *guest = &block->guests[agent];
    if (!guest->at || !(guest->is_remote || is_strict) || outlives(block, agent)) continue;
    sim_fault_with(w, guest->at, SIM_RACE,
                   "the block ends while %s at %s may still be using its shared memory\n  hint: %s",
                   guest->is_remote ? "another block's access" : "the copy",
                   sim_where(guest->at).text,
                   guest->arrivals == UINT32_MAX ? "wait for its mbarrier first" : cluster_hint);
  }
  for (int i = 0; i < w->cluster->launch->warp_count && is_strict; i++) {
    const AsyncQueue *reads = &block->warps[i].bulk_reads;
    if (reads->last && reads->finished < reads->last_time)
      sim_fault_with(w, reads->last, SIM_RACE,
                     "the block ends while the store at %s may still be reading its shared "
                     "memory\n  hint: wait for the store first",
                     sim_where(reads->last).text);
  }
}
