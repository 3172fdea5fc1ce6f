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

static void run_load(Warp *w, const Instruction *in) {
  int size = bits_of(in->type) / 8, count = in->result_count;
  Reach reach = {in->space, size * count, size * count, false};
  Access access = ordinary_access(w, in->flags & STRONG ? ACCESS_ATOMIC_READ : ACCESS_READ);
  access.may_be_unused = true;
  EACH_LANE (lane, w->lanes) {
    Target target = locate(w, lane, address_in(w, 0, 0, lane), reach);
    access.lanes = 1u << lane;
    if (in->flags & STRONG) note_strong_load(w, target);
    bool is_sound = observe(&access, target, reach.size, NULL);
    for (int i = 0; i < count; i++)
      write_lane(w, in->operands[i], lane, loaded(in, target.bytes + i * size, size));
    if (is_sound && !(access.clock && target.undefined && any_set(target.undefined, reach.size)))
      continue;
    w->undefined_origin = in;
    for (int i = 0; i < count; i++)
      sim_set_undefined(w, in->operands[i], lane,
                        is_sound ? loaded(in, target.undefined + i * size, size) : UINT64_MAX);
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

void sim_store(const Access *access, Target target, uint32_t size, const uint8_t *bytes,
               const uint8_t *undefined) {
  observe(access, target, size, bytes);
  if (target.undefined && undefined) memcpy(target.undefined, undefined, size);
  else if (target.undefined) memset(target.undefined, 0, size);
  else if (undefined && access->clock)
    for (uint32_t i = 0; i < size; i++)
      if (undefined[i])
        sim_report_undefined(access->warp, trailing_zeros(access->lanes), "global memory");
  if (!target.undefined) access->warp->cluster->progressed = true;
  memcpy(target.bytes, bytes, size);
}

static void run_store(Warp *w, const Instruction *in) {
  int size = bits_of(in->type) / 8, count = in->count - 1;
  const Operand *values = in->operands + 1;
  Reach reach = {in->space, size * count, size * count, true};
  Access access = ordinary_access(w, in->flags & STRONG ? ACCESS_ATOMIC : ACCESS_WRITE);
  bool is_marked = false;
  for (int i = 0; i < count; i++) is_marked |= w->marks[values[i].row];
  EACH_LANE (lane, w->lanes) {
    Target target = locate(w, lane, address_in(w, 0, 0, lane), reach);
    uint8_t bytes[MAX_ACCESS_BYTES], undefined[MAX_ACCESS_BYTES];
    for (int i = 0; i < count; i++)
      store_bytes(bytes + i * size, size, lane_of(w->rows, values[i], lane));
    for (int i = 0; i < count && is_marked; i++)
      store_bytes(undefined + i * size, size, undefined_bits(w, values[i], lane));
    access.lanes = 1u << lane;
    sim_store(&access, target, reach.size, bytes, is_marked ? undefined : NULL);
    if (in->flags & STRONG) sim_publish(w, target, in->flags & RELEASES);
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
