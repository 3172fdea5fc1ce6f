// atomic.c: atom and red, and fences.
//
// A module with atomics runs on one host thread, so they need no help from the host, and sums of
// floats come out the same every time.
#include "sim/check/undefined.h"
#include "sim/isa/mbarrier.h"
#include "sim/isa/number.h"

static uint64_t reduce_float(AtomicOp op, PtxType type, uint64_t old, uint64_t value,
                             bool flushes) {
  if (flushes) old = sim_flush(type, old), value = sim_flush(type, value);
  double a = float_value(type, old), b = float_value(type, value);
  double result = op == ATOMIC_ADD ? a + b : second_wins(a, b, op == ATOMIC_MAX) ? b : a;
  uint64_t code = sim_encode(type, result, ROUND_NEAREST, false);
  return flushes ? sim_flush(type, code) : code;
}

uint64_t sim_reduce(AtomicOp op, PtxType type, uint64_t old, uint64_t value, bool flushes) {
  if (is_packed(type))
    return sim_reduce(op, element_of(type), old >> 16, value >> 16, flushes) << 16 |
           sim_reduce(op, element_of(type), (uint16_t)old, (uint16_t)value, flushes);
  if (is_float(type) && op <= ATOMIC_MAX) return reduce_float(op, type, old, value, flushes);
  uint64_t flip = (uint64_t)is_signed(type) << (bits_of(type) - 1);
  switch (op) {
  case ATOMIC_ADD: return (old + value) & low_bits(bits_of(type));
  case ATOMIC_MIN: return (value ^ flip) < (old ^ flip) ? value : old;
  case ATOMIC_MAX: return (value ^ flip) > (old ^ flip) ? value : old;
  case ATOMIC_INC: return old >= value ? 0 : old + 1;
  case ATOMIC_DEC: return !old || old > value ? value : old - 1;
  case ATOMIC_AND: return old & value;
  case ATOMIC_OR: return old | value;
  case ATOMIC_XOR: return old ^ value;
  default: return value;
  }
}

// Updates one element, and says whether that changed it.
static bool update(Warp *w, const Instruction *in, unsigned lane, Target target, int index) {
  int size = bits_of(in->type) / 8, at = index * size;
  const Operand *values = sources_of(in) + 1 + index;
  uint64_t old = load_bytes(target.bytes + at, size), value = read_lane(w, values[0], lane);
  bool is_undefined = undefined_bits(w, values[0], lane);
  if (in->mode == ATOMIC_CAS) {
    is_undefined |= undefined_bits(w, values[1], lane) != 0;
    value = old == value ? read_lane(w, values[1], lane) : old;
  } else {
    value = sim_reduce(in->mode, in->type, old, value, in->type == PTX_F32 && !target.block);
  }
  if (is_undefined && !target.undefined) sim_report_undefined(w, lane, "global memory");
  bool was_undefined = w->clock && target.undefined && load_bytes(target.undefined + at, size);
  if (target.undefined)
    store_bytes(target.undefined + at, size,
                -(uint64_t)(is_undefined || (was_undefined && in->mode != ATOMIC_EXCH)));
  store_bytes(target.bytes + at, size, value);
  if (in->result_count) {
    write_lane(w, in->operands[index], lane, old);
    sim_set_undefined(w, in->operands[index], lane, -(uint64_t)was_undefined);
  }
  return value != old;
}

static void run_atomic(Warp *w, const Instruction *in) {
  int count = in->mode == ATOMIC_CAS ? 1 : in->count - in->result_count - 1;
  uint32_t size = count * bits_of(in->type) / 8;
  EACH_LANE (lane, w->lanes) {
    Target target =
        locate(w, lane, address_in(w, 0, 0, lane), (Reach){in->space, size, size, true});
    if (in->result_count) sim_subscribe(w, target, in->flags & ACQUIRES);
    Access access = ordinary_access(w, ACCESS_ATOMIC);
    access.lanes = 1u << lane;
    observe(&access, target, size, NULL);
    bool has_changed = false;
    for (int i = 0; i < count; i++) has_changed |= update(w, in, lane, target, i);
    sim_publish(w, target, in->flags & RELEASES);
    if (has_changed) {
      w->cluster->progressed = true;
    } else if (in->result_count) {
      sim_poll(w);
      w->cluster->polled_global |= !target.block;
    }
  }
}

AtomicOp sim_take_atomic_op(Decoder *d) {
  int op = sim_take_choice(d, "add min max inc dec and or xor exch cas");
  sim_require(d, op >= 0);
  return (AtomicOp)op;
}

static void decode_atomic(Decoder *d) {
  Instruction *in = d->in;
  bool returns = in->mode;
  in->mode = sim_take_atomic_op(d);
  in->type = sim_take_type(d);
  in->space = sim_take_space(d);
  in->flags = sim_take_semantics(d);
  int count = sim_take_number(d, "v", 1);
  bool has_policy = sim_take_cache_hints(d);
  sim_take(d, "noftz");
  sim_require(d, bits_of(in->type) >= 16 && is_power_of_two(count) && in->type != PTX_F32X2);
  if (returns) sim_require(d, sim_add_results(d, sim_take_term(d), in->type, FIT_EXACT) == count);
  sim_address(d);
  sim_require(d, sim_add_sources(d, sim_take_term(d), in->type, FIT_EXACT) == count);
  if (in->mode == ATOMIC_CAS) sim_source(d, in->type);
  if (has_policy) sim_take_term(d);
  if (in->space <= SPACE_GLOBAL) d->module->runs_in_order = true;
  in->spread = SPREAD_OWN;
  in->run = run_atomic;
}

// A fence makes the strong reads before it acquire, and the strong writes after it release.
static void run_fence(Warp *w, const Instruction *in) {
  if (in->mode) sim_fence_mbarriers(w);
  if (in->flags & ACQUIRES) sim_acquire(w, w->observed);
  if (in->flags & RELEASES) sim_release_to_grid(w, &w->released);
}

static void run_proxy_fence(Warp *w, const Instruction *in) {
  if (in->space != SPACE_GLOBAL) sim_fence_proxy(w);
}

static void decode_fence(Decoder *d) {
  Instruction *in = d->in;
  in->flags = sim_take_semantics(d);
  if (!in->flags) in->flags = ACQUIRES | RELEASES;
  in->mode = sim_take(d, "mbarrier_init");
  sim_take_choice(d, "gl sync_restrict::shared::cta sync_restrict::shared::cluster");
  in->run = run_fence;
  if (!sim_take(d, "proxy")) return;
  int proxy = sim_take_choice(d, "async async::generic alias tensormap::generic");
  sim_require(d, proxy >= 0);
  in->space = sim_take_space(d);
  in->run = proxy <= 1 ? run_proxy_fence : sim_run_nothing;
  d->next_term = d->statement->term_count;
}

const Opcode sim_atomic_opcodes[] = {
    {"atom", decode_atomic, true},
    {"red", decode_atomic, false},
    {"fence", decode_fence, 0},
    {"membar", decode_fence, 0},
    {0},
};
