// barrier.c: the barriers of a warp, of a block and of a cluster.
//
// Barriers count whole warps, and one that waits for everybody does not wait for warps that ended.
#include "sim/check/order.h"
#include "sim/load/decode.h"

enum { SYNC, ARRIVE, REDUCE };
enum { COUNT_VOTES, ALL_VOTES, ANY_VOTE };

static void open_barrier(Block *block, Barrier *barrier) {
  for (int i = 0; i < block->cluster->launch->warp_count; i++)
    if (barrier->sleepers >> i & 1) {
      Warp *w = &block->warps[i];
      sim_acquire(w, barrier->clock);
      w->barrier_state = BARRIER_OPENED;
      w->votes = barrier->votes;
      w->voters = barrier->voters;
    }
  sim_clear_clock(block->cluster, barrier->clock);
  *barrier = (Barrier){.clock = barrier->clock};
}

static void open_if_full(Block *block, Barrier *barrier) {
  if (barrier->arrived &&
      barrier->arrived >= (barrier->expected ? barrier->expected : block->live_warps))
    open_barrier(block, barrier);
}

static void arrive(Warp *w, const Instruction *in) {
  const Operand *sources = sources_of(in);
  uint64_t id = sim_uniform(w, sources[0]), threads = sim_uniform(w, sources[1]);
  if (id >= NAMED_BARRIERS || threads % LANES)
    sim_fault(w, SIM_INVALID, "there is no barrier %u for %u threads", (unsigned)id,
              (unsigned)threads);
  Barrier *barrier = &w->block->barriers[id];
  int expected = (int)(threads / LANES), everybody = w->cluster->launch->warp_count;
  if (barrier->arrived &&
      (expected ? expected : everybody) != (barrier->expected ? barrier->expected : everybody))
    sim_fault_with(w, barrier->first, SIM_RACE,
                   "barrier %u is in use at %s with another number of threads", (unsigned)id,
                   sim_where(barrier->first).text);
  if (!barrier->arrived++) barrier->first = in;
  barrier->expected = expected;
  if (in->mode == REDUCE) {
    barrier->votes += __builtin_popcount(read_predicate(w, sources[2]) & w->lanes);
    barrier->voters += __builtin_popcount(w->lanes);
  }
  if (in->mode != ARRIVE) {
    barrier->sleepers |= 1u << w->index;
    w->barrier_state = BARRIER_WAITING;
  }
  w->cluster->steps++;
  sim_release(w, &barrier->clock);
  open_if_full(w->block, barrier);
}

static void run_barrier(Warp *w, const Instruction *in) {
  if (!sim_converge(w, ALL_LANES)) return;
  if (w->barrier_state == BARRIER_AWAY) arrive(w, in);
  if (w->barrier_state == BARRIER_WAITING) {
    w->flow = FLOW_STALL;
    return;
  }
  w->barrier_state = BARRIER_AWAY;
  if (in->mode != REDUCE) return;
  int answers[] = {w->votes, w->votes == w->voters, w->votes != 0};
  EACH_LANE (lane, w->lanes) write_lane(w, in->operands[0], lane, answers[in->flags]);
}

static void run_warp_sync(Warp *w, const Instruction *in) {
  uint32_t members = 0;
  EACH_LANE (lane, w->lanes) members |= narrow_row(w, in->operands[0])[lane];
  if (sim_converge(w, members)) sim_sync_lanes(w);
}

static void open_cluster_if_full(Cluster *cluster) {
  ClusterBarrier *barrier = &cluster->barrier;
  if (!barrier->arrived || barrier->arrived < cluster->live_warps) return;
  barrier->arrived = 0;
  barrier->round++;
  sim_join(cluster, &barrier->finished, barrier->pending);
}

// A relaxed arrival releases only what a fence before it did.
static void run_cluster_arrive(Warp *w, const Instruction *in) {
  ClusterBarrier *barrier = &w->cluster->barrier;
  if (!sim_converge(w, ALL_LANES)) return;
  if (w->cluster_round > barrier->round)
    sim_fault(w, SIM_INVALID, "the warp arrives at the cluster's barrier twice without waiting");
  w->cluster_round = barrier->round + 1;
  if (in->flags) sim_join(w->cluster, &barrier->pending, w->released);
  else sim_release(w, &barrier->pending);
  barrier->arrived++;
  w->cluster->progressed = true;
  open_cluster_if_full(w->cluster);
}

static void run_cluster_wait(Warp *w, const Instruction *in) {
  (void)in;
  if (!sim_converge(w, ALL_LANES)) return;
  if (w->cluster_round <= w->cluster_waits || w->cluster_round > w->cluster->barrier.round) {
    w->flow = FLOW_STALL;
    return;
  }
  w->cluster_waits = w->cluster_round;
  sim_acquire(w, w->cluster->barrier.finished);
}

void sim_leave_barriers(Warp *w) {
  for (int id = 0; id < NAMED_BARRIERS; id++) {
    Barrier *barrier = &w->block->barriers[id];
    open_if_full(w->block, barrier);
  }
  if (w->cluster_round > w->cluster->barrier.round) w->cluster->barrier.arrived--;
  open_cluster_if_full(w->cluster);
}

static void decode_cluster_barrier(Decoder *d) {
  int action = sim_take_choice(d, "arrive wait");
  sim_require(d, action >= 0);
  d->in->flags = sim_take_choice(d, "relaxed release acquire") == 0;
  d->in->run = action ? run_cluster_wait : run_cluster_arrive;
}

static void decode_block_barrier(Decoder *d) {
  Instruction *in = d->in;
  sim_take(d, "cta");
  in->mode = sim_take_choice(d, "sync arrive red");
  sim_require(d, in->mode >= 0);
  if (in->mode == REDUCE) {
    in->flags = (unsigned)sim_take_choice(d, "popc and or");
    sim_require(d, in->flags <= ANY_VOTE);
    sim_result(d, sim_take_type(d));
  }
  sim_source(d, PTX_U32);
  if (sim_terms_left(d) > (in->mode == REDUCE)) sim_source(d, PTX_U32);
  else sim_add_literal(d, 0, 32);
  if (in->mode == REDUCE) sim_source(d, PTX_PRED);
  in->spans_wave = true;
  in->run = run_barrier;
}

static void decode_barrier(Decoder *d) {
  d->in->spread = SPREAD_NEVER;
  sim_take(d, "aligned");
  if (sim_take(d, "cluster")) {
    decode_cluster_barrier(d);
  } else if (sim_take(d, "warp")) {
    sim_take(d, "sync");
    sim_source(d, PTX_B32);
    d->in->run = run_warp_sync;
  } else {
    decode_block_barrier(d);
  }
}

const Opcode sim_barrier_opcodes[] = {
    {"bar", decode_barrier, 0}, {"barrier", decode_barrier, 0}, {0}};
