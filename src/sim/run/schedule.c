// schedule.c: decides which cluster and warp run next, and finds deadlock.
//
// Clusters start in order, and each runs to its end unless it keeps polling global memory. It then
// stays resident while later ones start, as many as the chip would hold. A cluster is spinning when
// it polls, changes nothing, and comes back to a state that it has been in.
#include <stdlib.h>
#include <time.h>

#include "base/map.h"
#include "sim/run/machine.h"

enum {
  PATIENT_ROUNDS = 64, // of polling, before a cluster is suspected of spinning
  WATCHED_ROUNDS = 16, // in which its state must then repeat
  SUSPICION_PERIOD = 4096,
  HOPELESS_ROUNDS = 1 << 21, // of polling with no change, for a loop that counts its trips
  ROUNDS_AFTER_FAULT = 64,
  THREADS_PER_MULTIPROCESSOR = 2048,
  BLOCKS_PER_MULTIPROCESSOR = 32,
  SHARED_PER_MULTIPROCESSOR = 228 * 1024,
};

static const double POLL_SECONDS = 0.005;

typedef enum { TURN_ENDED, TURN_YIELDED, TURN_SPINNING } Turn;

double sim_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void stop_if_asked(Cluster *cluster) {
  Worker *worker = cluster->worker;
  const SimLaunch *request = worker->launch->request;
  if (cluster->index >= atomic_load_explicit(&worker->launch->stop_from, memory_order_relaxed))
    longjmp(worker->on_fault, 1);
  if (!worker->is_caller || !request->interrupted || sim_now() < worker->next_poll) return;
  if (request->interrupted(request->user))
    sim_abandon(worker, SIM_INTERRUPTED, "the launch was interrupted");
  worker->next_poll = sim_now() + POLL_SECONDS;
}

static uint64_t hash_state(const Cluster *cluster) {
  const Launch *launch = cluster->launch;
  uint64_t hash = 0;
  for (int b = 0; b < launch->block_count; b++)
    for (int i = 0; i < launch->warp_count; i++) {
      const Warp *w = &cluster->blocks[b].warps[i];
      hash = hash * 31 + hash_bytes(w->strands, w->strand_count * sizeof(Strand));
      hash = hash * 31 + hash_bytes(w->rows, launch->module->first_preset_row * sizeof(Row));
      hash = hash * 31 + hash_bytes(w->local, LANES * launch->module->local_bytes);
    }
  return hash;
}

// Gives every warp a turn. Says whether any polled.
static bool run_round(Cluster *cluster) {
  uint64_t steps = cluster->steps;
  bool polled = false;
  for (int b = 0; b < cluster->launch->block_count; b++)
    for (int i = 0; i < cluster->launch->warp_count; i++) {
      Warp *w = &cluster->blocks[b].warps[i];
      if (!cluster->launch->module->has_waves) sim_run_warp(w);
      else if (i % 2 == 0) sim_run_wave(w);
      polled |= w->polled;
    }
  if (cluster->steps == steps) sim_report_deadlock(cluster);
  return polled;
}

static bool repeats_itself(Cluster *cluster) {
  uint64_t state = hash_state(cluster);
  for (int i = 0; i < WATCHED_ROUNDS && cluster->live_warps && !cluster->progressed; i++) {
    run_round(cluster);
    if (!cluster->progressed && hash_state(cluster) == state) return true;
  }
  return false;
}

static Turn run_cluster(Cluster *cluster) {
  cluster->worker->current = cluster;
  cluster->polled_global = false;
  bool has_progressed = false;
  for (int polls = 0, idle = 0; cluster->live_warps;) {
    stop_if_asked(cluster);
    has_progressed |= cluster->progressed;
    if (cluster->progressed) idle = 0, cluster->idle_rounds = 0;
    cluster->progressed = false;
    if (!run_round(cluster)) continue;
    bool is_spinning = ++cluster->idle_rounds > HOPELESS_ROUNDS ||
                       (++idle % SUSPICION_PERIOD == PATIENT_ROUNDS && repeats_itself(cluster));
    if (is_spinning && !cluster->polled_global) sim_report_deadlock(cluster);
    if (is_spinning) return has_progressed ? TURN_YIELDED : TURN_SPINNING;
    if (cluster->polled_global && ++polls > 2 * PATIENT_ROUNDS && cluster->live_warps)
      return TURN_YIELDED;
  }
  return TURN_ENDED;
}

static bool others_meet_a_fault(Worker *worker) {
  Warp *w = worker->faulty_warp;
  w->strand_count = 0;
  if (worker->launch->module->has_waves) w->block->warps[w->index ^ 1].strand_count = 0;
  if (setjmp(worker->on_fault)) return true;
  for (int i = 0; i < ROUNDS_AFTER_FAULT; i++) run_round(worker->current);
  return false;
}

void sim_look_for_race(Worker *worker) {
  if (worker->fault.kind != SIM_UNINITIALIZED) return;
  SimFault first = worker->fault;
  while (others_meet_a_fault(worker) && worker->fault.kind == SIM_UNINITIALIZED) continue;
  if (worker->fault.kind != SIM_RACE) worker->fault = first;
}

static int resident_limit(const Launch *launch) {
  int blocks = min_int(THREADS_PER_MULTIPROCESSOR / (launch->warp_count * LANES),
                       SHARED_PER_MULTIPROCESSOR / (int)(launch->shared_bytes + SHARED_START));
  blocks = max_int(1, min_int(blocks, BLOCKS_PER_MULTIPROCESSOR));
  return max_int(1, blocks * launch->multiprocessors / launch->block_count);
}

// Puts the next cluster of the grid at the head of the resident ones.
static bool admit(Worker *worker) {
  uint64_t index = atomic_fetch_add(&worker->launch->next_cluster, 1);
  if (index >= worker->launch->cluster_count) return false;
  Cluster *cluster = worker->spare ? worker->spare : calloc(1, sizeof *cluster);
  if (!cluster) sim_abandon(worker, SIM_NO_MEMORY, "the simulator is out of memory");
  worker->spare = cluster->next;
  cluster->worker = worker;
  cluster->next = worker->resident;
  worker->resident = worker->current = cluster;
  sim_start_cluster(cluster, index);
  return true;
}

static void retire(Worker *worker, Cluster **link) {
  Cluster *cluster = *link;
  *link = cluster->next;
  cluster->next = worker->spare;
  worker->spare = cluster;
}

// Gives each resident cluster a turn, and returns how many ended.
static int revisit(Worker *worker) {
  int ended = 0;
  bool all_spin = true;
  for (Cluster **link = &worker->resident; *link;) {
    Turn turn = run_cluster(*link);
    all_spin &= turn == TURN_SPINNING;
    if (turn == TURN_ENDED) retire(worker, link), ended++;
    else link = &(*link)->next;
  }
  if (all_spin) sim_report_deadlock(worker->current);
  return ended;
}

void sim_work(Worker *worker, double until) {
  int limit = resident_limit(worker->launch);
  for (int resident = 0; resident || !until || sim_now() < until;) {
    if (resident < limit && admit(worker)) {
      if (run_cluster(worker->resident) == TURN_ENDED) retire(worker, &worker->resident);
      else resident++;
    } else if (resident) {
      resident -= revisit(worker);
    } else {
      return;
    }
  }
}
