// mbarrier.c: phases, arrivals and transaction counts.
//
// The state lives beside shared memory. The eight bytes themselves hold a digest of it, which shows
// when something else has written over a barrier.
#include "sim/isa/mbarrier.h"

#include "sim/check/phase.h"

enum { MAX_COUNT = (1 << 20) - 1 };
enum { EXPECTS_BYTES = FIRST_OWN_FLAG, DROPS = 2 * FIRST_OWN_FLAG };

typedef struct Signal {
  Completion completion;
  Stamp *clock;
  struct Signal *next;
} Signal;

struct Mbarrier {
  Target target;
  int expected, pending; // arrivals; none expected: not valid
  int64_t bytes;
  uint32_t phase;
  Phases phases;
  Signal *first, *last, *spare;
  int agent; // of the copies that signal it
  uint32_t copies;
  const Instruction *init;
  int init_agent;
  uint32_t init_time;
  bool is_init_fenced;
  Mbarrier *next;
};

static uint64_t digest(const Mbarrier *m) {
  return (uint64_t)m->phase << 44 | (uint64_t)0xA << 40 | (uint64_t)m->expected << 20 | m->pending;
}

static Target locate_barrier(Warp *w, unsigned lane, uint64_t address, Space space) {
  Target target = locate(w, lane, address, (Reach){space, 8, 8, true});
  if (!target.block) sim_fault(w, SIM_OUT_OF_BOUNDS, "an mbarrier must be in shared memory");
  return target;
}

static Mbarrier *look_up(Target target) {
  Mbarrier *m = target.block->mbarriers;
  while (m && m->target.bytes != target.bytes) m = m->next;
  return m;
}

Mbarrier *sim_find_mbarrier(Warp *w, unsigned lane, uint64_t address, Space space) {
  Target target = locate_barrier(w, lane, address, space);
  Access access = ordinary_access(w, ACCESS_ATOMIC_READ);
  access.lanes = 1u << lane;
  observe(&access, target, 8, NULL);
  Mbarrier *m = look_up(target);
  if (m && m->expected && load_bytes(target.bytes, 8) == digest(m)) return m;
  sim_fault(w, SIM_UNINITIALIZED, "the mbarrier at offset %u of shared memory %s",
            shared_address(target) - SHARED_START,
            !m            ? "has not been initialised\n  hint: put a barrier after mbarrier.init"
            : m->expected ? "has been written over"
                          : "has been invalidated");
}

static void settle(Warp *w, Mbarrier *m) {
  if (!m->pending && !m->bytes) {
    m->phase++;
    m->pending = m->expected;
    sim_end_phase(w, m->target.block, &m->phases);
  }
  store_bytes(m->target.bytes, 8, digest(m));
  w->cluster->progressed = true;
}

static void count_arrivals(Warp *w, Mbarrier *m, uint64_t count) {
  if (count > (uint64_t)m->pending)
    sim_fault_with(w, m->init, SIM_RACE,
                   "%u arrivals at an mbarrier whose phase has room for %d of the %d given at %s",
                   (unsigned)count, m->pending, m->expected, sim_where(m->init).text);
  m->pending -= (int)count;
}

static void land_signal(Warp *w, Mbarrier *m) {
  Signal *signal = m->first;
  m->first = signal->next;
  signal->next = m->spare;
  m->spare = signal;
  sim_join(w->cluster, &m->phases.gathering, signal->clock);
  m->bytes -= signal->completion.bytes;
  count_arrivals(w, m, signal->completion.arrivals);
  settle(w, m);
}

void sim_signal_later(Warp *w, Mbarrier *m, Completion completion) {
  Signal *signal = m->spare;
  if (signal) m->spare = signal->next;
  else signal = sim_allocate(w->cluster, &w->cluster->scratch, 1, sizeof *signal);
  *signal = (Signal){completion, signal->clock, NULL};
  sim_clear_clock(w->cluster, signal->clock);
  sim_release(w, &signal->clock);
  if (completion.agent) signal->clock[completion.agent].seen = completion.time;
  *(m->first ? &m->last->next : &m->first) = signal;
  m->last = signal;
  w->cluster->progressed = true;
}

Access sim_signalling_access(Warp *w, unsigned lane, Mbarrier *m) {
  if (w->cluster->launch->is_strict && !m->is_init_fenced &&
      w->clock[m->init_agent].fenced < m->init_time)
    sim_fault_with(w, m->init, SIM_MISSING_FENCE,
                   "this copy signals an mbarrier whose initialisation at %s is not fenced\n"
                   "  hint: put fence.mbarrier_init or fence.proxy.async after it",
                   sim_where(m->init).text);
  if (!m->agent) m->agent = sim_new_agent(w, AGENT_MBARRIER);
  Access access = new_access(w, m->agent, ++m->copies, ACCESS_WRITE);
  access.lanes = 1u << lane;
  return access;
}

void sim_fence_mbarriers(Warp *w) {
  for (Mbarrier *m = w->block->mbarriers; m; m = m->next)
    m->is_init_fenced |= m->init_agent == w->agent;
}

static void write_barrier(Warp *w, unsigned lane, const Mbarrier *m) {
  uint64_t word = digest(m);
  Access access = ordinary_access(w, ACCESS_WRITE);
  access.lanes = 1u << lane;
  sim_store(&access, m->target, sizeof word, (const uint8_t *)&word, NULL);
}

static void run_init(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    Target target = locate_barrier(w, lane, address_in(w, 0, 0, lane), in->space);
    uint64_t count = read_lane(w, in->operands[1], lane);
    if (!count || count > MAX_COUNT)
      sim_fault(w, SIM_INVALID, "an mbarrier cannot expect %u arrivals", (unsigned)count);
    Mbarrier *m = look_up(target);
    if (!m) {
      m = sim_allocate(w->cluster, &w->cluster->scratch, 1, sizeof *m);
      *m = (Mbarrier){.target = target, .next = target.block->mbarriers};
      target.block->mbarriers = m;
    }
    m->expected = m->pending = (int)count;
    m->bytes = m->phase = 0;
    m->first = NULL;
    m->init = in;
    m->init_agent = w->agent;
    m->init_time = w->time;
    m->is_init_fenced = false;
    sim_reset_phases(w->cluster, &m->phases);
    write_barrier(w, lane, m);
  }
}

static void run_invalidate(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    Mbarrier *m = look_up(locate_barrier(w, lane, address_in(w, 0, 0, lane), in->space));
    if (!m) continue;
    m->expected = m->pending = 0;
    write_barrier(w, lane, m);
  }
}

// Finds the barrier of each lane in `lanes` that has the first one's, and takes those lanes out.
static Mbarrier *next_barrier(Warp *w, uint32_t *lanes, uint32_t *sharing) {
  unsigned first = (unsigned)trailing_zeros(*lanes);
  uint64_t address = address_in(w, 0, 0, first);
  *sharing = 0;
  EACH_LANE (lane, *lanes) *sharing |= (uint32_t)(address_in(w, 0, 0, lane) == address) << lane;
  *lanes &= ~*sharing;
  return sim_find_mbarrier(w, first, address, w->at->space);
}

static void run_arrive(Warp *w, const Instruction *in) {
  for (uint32_t lanes = w->lanes, sharing; lanes;) {
    Mbarrier *m = next_barrier(w, &lanes, &sharing);
    while (!m->pending && m->first) land_signal(w, m);
    if (in->flags & RELEASES) sim_release(w, &m->phases.gathering);
    else sim_join(w->cluster, &m->phases.gathering, w->released);
    m->phases.has_relaxed_arrivals |= !(in->flags & RELEASES);
    EACH_LANE (lane, sharing) {
      uint64_t amount = read_lane(w, sources_of(in)[1], lane);
      uint64_t count = in->flags & EXPECTS_BYTES ? 1 : amount;
      write_lane(w, in->operands[0], lane, m->phase);
      if (in->flags & EXPECTS_BYTES) m->bytes += (int64_t)amount;
      count_arrivals(w, m, count);
      if (in->flags & DROPS) m->expected -= (int)count;
      settle(w, m);
    }
  }
}

// `mode` is 1 to expect bytes, and -1 to complete them.
static void run_count_bytes(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    Mbarrier *m = sim_find_mbarrier(w, lane, address_in(w, 0, 0, lane), in->space);
    m->phases.has_relaxed_arrivals |= in->mode < 0;
    m->bytes += in->mode * (int64_t)read_lane(w, in->operands[1], lane);
    settle(w, m);
  }
}

static void run_wait(Warp *w, const Instruction *in) {
  uint32_t passed = 0;
  for (uint32_t lanes = w->lanes, sharing; lanes;) {
    Mbarrier *m = next_barrier(w, &lanes, &sharing);
    EACH_LANE (lane, sharing) {
      uint64_t awaited = read_lane(w, sources_of(in)[1], lane);
      while (!((awaited ^ m->phase) & 1) && m->first) land_signal(w, m);
      passed |= (uint32_t)((awaited ^ m->phase) & 1) << lane;
    }
    if (passed & sharing) sim_pass_phase(w, &m->phases, in->flags & ACQUIRES);
  }
  if (passed != w->lanes) sim_poll(w);
  write_predicate(w, in->operands[0], passed);
}

// `mode` says whether the barrier expects these arrivals already.
static void run_copy_arrive(Warp *w, const Instruction *in) {
  uint32_t time = ++w->copies.time;
  for (uint32_t lanes = w->lanes, sharing; lanes;) {
    Mbarrier *m = next_barrier(w, &lanes, &sharing);
    uint32_t count = (uint32_t)__builtin_popcount(sharing);
    if (!in->mode) m->pending += (int)count;
    settle(w, m);
    sim_signal_later(w, m, (Completion){0, count, w->copies.agent, time});
  }
}

void sim_decode_copy_arrive(Decoder *d) {
  sim_require(d, sim_take(d, "arrive") && sim_take(d, "b64"));
  d->in->mode = sim_take(d, "noinc");
  d->in->space = sim_take_space(d);
  sim_address(d);
  d->in->run = run_copy_arrive;
}

static void decode_arrive(Decoder *d, bool drops) {
  Instruction *in = d->in;
  if (!in->flags) in->flags = RELEASES;
  in->flags |= sim_take(d, "expect_tx") * EXPECTS_BYTES | drops * DROPS;
  sim_take(d, "noComplete");
  sim_result(d, PTX_B64);
  sim_address(d);
  if (sim_terms_left(d)) sim_source(d, PTX_U32);
  else sim_add_literal(d, 1, 32);
  in->run = run_arrive;
}

static void decode_wait(Decoder *d) {
  if (!d->in->flags) d->in->flags = ACQUIRES;
  sim_result(d, PTX_PRED);
  sim_address(d);
  sim_source(d, sim_take(d, "parity") ? PTX_B32 : PTX_B64);
  if (sim_terms_left(d)) sim_source(d, PTX_U32);
  d->in->run = run_wait;
}

static void decode_mbarrier(Decoder *d) {
  enum { ARRIVE, ARRIVE_DROP, TEST_WAIT, TRY_WAIT, INIT, INVALIDATE, EXPECT, COMPLETE };
  Instruction *in = d->in;
  int action =
      sim_take_choice(d, "arrive arrive_drop test_wait try_wait init inval expect_tx complete_tx");
  sim_require(d, action >= 0 && sim_take(d, "b64"));
  in->space = sim_take_space(d);
  in->flags = sim_take_semantics(d);
  in->spread = SPREAD_NEVER;
  in->is_self_fenced = true;
  if (action <= ARRIVE_DROP) {
    decode_arrive(d, action == ARRIVE_DROP);
  } else if (action <= TRY_WAIT) {
    decode_wait(d);
  } else {
    sim_address(d);
    if (action != INVALIDATE) sim_source(d, PTX_U32);
    in->mode = action == EXPECT ? 1 : -1;
    in->run = action == INIT ? run_init : action == INVALIDATE ? run_invalidate : run_count_bytes;
  }
}

const Opcode sim_mbarrier_opcodes[] = {{"mbarrier", decode_mbarrier, 0}, {0}};
