// flags.c: the order that releases and acquires give through memory.
//
// Within a cluster a flag carries a vector clock. Clocks cannot span a whole grid, so between
// clusters there is a single count instead: each release ends its cluster's era and draws the next
// ticket, and whoever acquires a ticket is ordered after every era that ended up to it. That can
// miss a race, as can two flags that share a bucket, but it never reports one that is not there.
#include "sim/check/order.h"

enum { FLAG_BUCKETS = 1021 };

uint32_t sim_current_era(Cluster *cluster) {
  Launch *launch = cluster->launch;
  if (cluster->era) return cluster->era;
  if (launch->era_count + 1 >= launch->era_capacity) {
    launch->era_capacity = 2 * launch->era_capacity + 64;
    Era *eras = sim_allocate(cluster, &launch->storage, launch->era_capacity, sizeof *eras);
    if (launch->eras) memcpy(eras, launch->eras, (launch->era_count + 1) * sizeof *eras);
    launch->eras = eras;
  }
  launch->eras[++launch->era_count].cluster = cluster->index;
  return cluster->era = launch->era_count;
}

void sim_release_to_grid(Warp *w, Stamp **clock) {
  Cluster *cluster = w->cluster;
  Launch *launch = cluster->launch;
  sim_release(w, clock);
  if (!launch->is_strict) return;
  if (cluster->era) cluster->ticket = launch->eras[cluster->era].ticket = ++launch->ticket_count;
  cluster->era = 0;
  Stamp *others = &(*clock)[OTHER_CLUSTERS];
  if (others->seen < cluster->ticket) others->seen = cluster->ticket;
}

static bool is_followed(const Warp *w, Target target) {
  return w->clock && (target.block || w->cluster->launch->is_strict);
}

static size_t bucket_of(Target target) { return (uintptr_t)target.bytes / 4 % FLAG_BUCKETS; }

void sim_publish(Warp *w, Target target, bool releases) {
  Cluster *cluster = w->cluster;
  Launch *launch = cluster->launch;
  if (!is_followed(w, target) || !(releases || w->released)) return;
  if (!cluster->flags)
    cluster->flags = sim_allocate(cluster, &cluster->scratch, FLAG_BUCKETS, sizeof(Stamp *));
  Stamp **clock = &cluster->flags[bucket_of(target)];
  if (releases) sim_release_to_grid(w, clock);
  else sim_join(cluster, clock, w->released);
  if (target.block) return;
  if (!launch->tickets)
    launch->tickets = sim_allocate(cluster, &launch->storage, FLAG_BUCKETS, sizeof(uint32_t));
  uint32_t *ticket = &launch->tickets[bucket_of(target)];
  if (*ticket < (*clock)[OTHER_CLUSTERS].seen) *ticket = (*clock)[OTHER_CLUSTERS].seen;
}

void sim_subscribe(Warp *w, Target target, bool acquires) {
  Cluster *cluster = w->cluster;
  if (!is_followed(w, target)) return;
  Stamp **clock = acquires ? &w->clock : &w->observed;
  if (!*clock) sim_join(cluster, clock, w->clock);
  if (cluster->flags) sim_join(cluster, clock, cluster->flags[bucket_of(target)]);
  uint32_t ticket =
      cluster->launch->tickets && !target.block ? cluster->launch->tickets[bucket_of(target)] : 0;
  if ((*clock)[OTHER_CLUSTERS].seen < ticket) (*clock)[OTHER_CLUSTERS].seen = ticket;
}
