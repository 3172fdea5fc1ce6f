// load_store.c: ld and st in every state space, and the hints that change nothing.
#include "sim/check/undefined.h"
#include "sim/isa/access.h"

static uint64_t loaded(const Instruction *in, const uint8_t *bytes, int size) {
  uint64_t value = load_bytes(bytes, size);
  return is_signed(in->type) ? (uint64_t)sign_extend(value, 8 * size) : value;
}

static void note_strong_load(Warp *w, Target target) {
  sim_subscribe(w, target, w->at->flags & ACQUIRES);
  sim_poll(w);
  w->cluster->polled_global |= !target.block;
}

static uint32_t joined_for(const Access *access, const Footprint *print) {
  return access->is_strict && print->first.block ? 0 : print->joined;
}

uint32_t sim_observe_lanes(Access *access, const Footprint *print) {
  if (!is_observed(access, print->first)) return 0;
  uint32_t doomed = 0, joined = joined_for(access, print);
  EACH_RUN (first, length, print->lanes, joined) {
    access->lanes = 1u << first;
    if (observe(access, lane_target(print, first), length * print->size, NULL)) continue;
    for (uint32_t lane = first; lane < first + length; lane++)
      doomed |= (uint32_t)!observe(access, lane_target(print, lane), print->size, NULL) << lane;
  }
  return doomed;
}

// For registers of one row each, which need no sign.
SPECIALIZED void load_rows(Warp *w, const Instruction *in, const Footprint *print, int size) {
  for (int i = 0; i < in->result_count; i++) {
    Narrow *row = narrow_row(w, in->operands[i]);
    const uint8_t *bytes = print->first.bytes + i * size;
    if (print->lanes == ALL_LANES)
#pragma GCC unroll 8
      for (int lane = 0; lane < LANES; lane++)
        row[lane] = (uint32_t)load_bytes(bytes + print->offsets[lane], size);
    else
      EACH_LANE (lane, print->lanes)
        row[lane] = (uint32_t)load_bytes(bytes + print->offsets[lane], size);
  }
}

static void load_values(Warp *w, const Instruction *in, const Footprint *print, int size) {
  bool is_plain = size == 4 || !is_signed(in->type);
  for (int i = 0; i < in->result_count; i++) is_plain &= in->operands[i].bits <= 32;
  if (is_plain && size == 4) load_rows(w, in, print, 4);
  else if (is_plain && size == 2) load_rows(w, in, print, 2);
  else if (is_plain) load_rows(w, in, print, 1);
  else
    EACH_LANE (lane, print->lanes)
      for (int i = 0; i < in->result_count; i++)
        write_lane(w, in->operands[i], lane,
                   loaded(in, lane_target(print, lane).bytes + i * size, size));
}

static void load_undefined_bits(Warp *w, const Instruction *in, const Footprint *print, int size,
                                uint32_t doomed) {
  EACH_LANE (lane, print->first.undefined ? print->lanes : doomed) {
    const uint8_t *undefined = lane_target(print, lane).undefined;
    if (undefined && !any_set(undefined, print->size)) continue;
    w->undefined_origin = in;
    for (int i = 0; i < in->result_count; i++)
      sim_set_undefined(w, in->operands[i], lane,
                        undefined ? loaded(in, undefined + i * size, size) : UINT64_MAX);
  }
}

// Strong accesses synchronise, so their lanes go one by one.
static uint32_t next_lanes(const Instruction *in, uint32_t left) {
  return in->flags & STRONG ? left & -left : left;
}

static void run_load(Warp *w, const Instruction *in) {
  int size = bits_of(in->type) / 8, count = in->result_count;
  Reach reach = {in->space, size * count, in->target, false};
  Footprint print;
  for (uint32_t left = w->lanes; left; left &= ~print.lanes) {
    sim_locate_lanes(w, next_lanes(in, left), 0, 0, reach, &print);
    if (in->flags & STRONG) note_strong_load(w, print.first);
    Access access = ordinary_access(w, in->flags & STRONG ? ACCESS_ATOMIC_READ : ACCESS_READ);
    access.may_be_unused = true;
    uint32_t doomed = sim_observe_lanes(&access, &print);
    load_values(w, in, &print, size);
    if (access.clock) load_undefined_bits(w, in, &print, size, doomed);
  }
}

// A kernel's parameter, named directly: the same for every lane.
static void run_load_parameter(Warp *w, const Instruction *in) {
  int size = bits_of(in->type) / 8, count = in->result_count, first = first_lane(w);
  Reach reach = {SPACE_PARAM, size * count, size * count, false};
  Target target = sim_locate_slowly(w, first, address_in(w, 0, 0, first), reach);
  for (int i = 0; i < count; i++) {
    uint64_t value = loaded(in, target.bytes + i * size, size);
    WRITE_EACH_LANE(w, in->operands[i], in->operands[i].bits, lane, value);
  }
}

SPECIALIZED void store(const Access *access, Target target, uint32_t size, const uint8_t *bytes,
                       const uint8_t *undefined) {
  static const uint8_t zeros[MAX_ACCESS_BYTES];
  observe(access, target, size, bytes);
  if (!target.undefined) {
    if (undefined && access->clock && any_set(undefined, size))
      sim_report_undefined(access->warp, trailing_zeros(access->lanes), "global memory");
    access->warp->cluster->progressed = true;
  } else if (undefined || size <= sizeof zeros) {
    copy_bytes(target.undefined, undefined ? undefined : zeros, size);
  } else {
    memset(target.undefined, 0, size);
  }
  copy_bytes(target.bytes, bytes, size);
}

void sim_store(const Access *access, Target target, uint32_t size, const uint8_t *bytes,
               const uint8_t *undefined) {
  store(access, target, size, bytes, undefined);
}

void sim_store_lanes(Access *access, const Footprint *print, const uint8_t *bytes,
                     const uint8_t *undefined) {
  uint32_t joined = undefined ? 0 : joined_for(access, print), size = print->size;
  EACH_RUN (first, length, print->lanes, joined) {
    access->lanes = 1u << first;
    store(access, lane_target(print, first), length * size, bytes + first * size,
          undefined ? undefined + first * size : NULL);
  }
}

SPECIALIZED void interleave(const Row *row, int bits, int size, int stride, uint8_t *bytes) {
#pragma GCC unroll 8
  for (int lane = 0; lane < LANES; lane++)
    store_bytes(bytes + lane * stride, size, read_as(row, bits, lane));
}

static void run_store(Warp *w, const Instruction *in) {
  int size = bits_of(in->type) / 8, count = in->count - 1, stride = size * count;
  const Operand *values = in->operands + 1;
  uint8_t bytes[LANES * MAX_ACCESS_BYTES], undefined[LANES * MAX_ACCESS_BYTES];
  bool is_marked = false;
  for (int i = 0; i < count; i++) {
    const Row *row = w->rows + values[i].row;
    if (values[i].bits == 64) interleave(row, 64, size, stride, bytes + i * size);
    else if (size == 4) interleave(row, 32, 4, stride, bytes + i * size);
    else if (size == 2) interleave(row, 32, 2, stride, bytes + i * size);
    else interleave(row, 32, 1, stride, bytes + i * size);
    is_marked |= w->marks[values[i].row] & ANY_UNDEFINED;
  }
  for (int i = 0; i < count && is_marked; i++)
    EACH_LANE (lane, w->lanes)
      store_bytes(undefined + lane * stride + i * size, size, undefined_bits(w, values[i], lane));
  Reach reach = {in->space, stride, in->target, true};
  Footprint print;
  for (uint32_t left = w->lanes; left; left &= ~print.lanes) {
    sim_locate_lanes(w, next_lanes(in, left), 0, 0, reach, &print);
    Access access = ordinary_access(w, in->flags & STRONG ? ACCESS_ATOMIC : ACCESS_WRITE);
    sim_store_lanes(&access, &print, bytes, is_marked ? undefined : NULL);
    if (in->flags & STRONG) sim_publish(w, print.first, in->flags & RELEASES);
  }
}

unsigned sim_take_semantics(Decoder *d) {
  static const unsigned flags[] = {0,
                                   0,
                                   STRONG,
                                   STRONG,
                                   STRONG | ACQUIRES,
                                   STRONG | RELEASES,
                                   STRONG | ACQUIRES | RELEASES,
                                   STRONG | ACQUIRES | RELEASES};
  sim_take_choice(d, "cta cluster gpu sys");
  return flags[1 + sim_take_choice(d, "weak volatile relaxed acquire release acq_rel sc")];
}

// `target` is the alignment.
static void decode_access(Decoder *d) {
  Instruction *in = d->in;
  bool stores = in->mode;
  in->type = sim_take_type(d);
  in->space = sim_take_space(d);
  int count = sim_take_number(d, "v", 1);
  in->flags = sim_take_semantics(d);
  bool has_policy = sim_take_cache_hints(d);
  sim_require(d, bits_of(in->type) >= 8 && is_power_of_two(count) &&
                     count * bits_of(in->type) <= 8 * MAX_ACCESS_BYTES);
  in->target = count * bits_of(in->type) / 8;
  if (d->module->has_waves) in->target = sim_take_number(d, "align", in->target);
  if (!stores) sim_require(d, sim_add_results(d, sim_take_term(d), in->type, FIT_WIDER) == count);
  sim_address(d);
  if (stores) sim_require(d, sim_add_sources(d, sim_take_term(d), in->type, FIT_WIDER) == count);
  if (has_policy) sim_take_term(d);
  if (in->flags & STRONG && in->space <= SPACE_GLOBAL) d->module->runs_in_order = true;
  in->spread = SPREAD_OWN;
  bool is_parameter = in->space == SPACE_PARAM && d->operands[in->result_count].row < 0;
  in->run = stores ? run_store : is_parameter ? run_load_parameter : run_load;
}

void sim_run_nothing(Warp *w, const Instruction *in) { (void)w, (void)in; }

void sim_decode_hint(Decoder *d) {
  d->modifier_count = 0;
  d->next_term = d->statement->term_count;
  d->in->run = sim_run_nothing;
}

static void run_createpolicy(Warp *w, const Instruction *in) {
  WRITE_EACH_LANE(w, in->operands[0], 64, lane, 0);
}

static void decode_createpolicy(Decoder *d) {
  sim_result(d, PTX_B64);
  sim_decode_hint(d);
  d->in->run = run_createpolicy;
}

const Opcode sim_memory_opcodes[] = {
    {"ld", decode_access, false},
    {"ldu", decode_access, false},
    {"st", decode_access, true},
    {"prefetch", sim_decode_hint, 0},
    {"prefetchu", sim_decode_hint, 0},
    {"applypriority", sim_decode_hint, 0},
    {"griddepcontrol", sim_decode_hint, 0},
    {"nanosleep", sim_decode_hint, 0},
    {"pmevent", sim_decode_hint, 0},
    {"createpolicy", decode_createpolicy, 0},
    {0},
};
