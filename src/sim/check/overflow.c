// overflow.c: keeps the exact value of offsets that have wrapped.
#include "sim/check/overflow.h"

struct Wrap {
  uint64_t exact[LANES];
  uint32_t lanes; // in which it differs from the register
  const Instruction *origin;
};

static bool is_access(const Instruction *in) {
  return in->addresses_memory && in->space <= SPACE_GLOBAL;
}

static bool want_sources(const Instruction *in, bool *wanted) {
  bool grew = false;
  for (int i = 0; i < in->count - in->result_count; i++) {
    Operand source = sources_of(in)[i];
    if (source.row < FIRST_FREE_ROW || wanted[source.row]) continue;
    if (in->exact || (source.bits == 64 && i < 32 && in->steering >> i & 1))
      grew = wanted[source.row] = true;
  }
  return grew;
}

void sim_find_offsets(Context *ctx, SimModule *module, int register_count) {
  bool *wanted = NEW_ARRAY(ctx, bool, FIRST_FREE_ROW + register_count);
  for (bool grew = true; grew;) {
    grew = false;
    for (int at = module->code.count - 1; at >= 0; at--) {
      Instruction *in = &module->code.items[at];
      bool feeds_address = in->exact && wanted[in->operands[0].row];
      if (feeds_address || is_access(in)) grew |= want_sources(in, wanted);
      in->may_wrap = feeds_address && in->exact >= EXACT_ADD && in->operands[0].bits == 32;
    }
  }
}

SPECIALIZED uint64_t compute(Exact op, uint64_t a, uint64_t b, uint64_t c) {
  switch (op) {
  case EXACT_ADD: return a + b;
  case EXACT_SUB: return a - b;
  case EXACT_MUL: return a * b;
  case EXACT_MAD: return a * b + c;
  case EXACT_SHL: return a << (b & 63);
  case EXACT_OR: return a | b;
  case EXACT_XOR: return a ^ b;
  case EXACT_MIN: return (int64_t)a < (int64_t)b ? a : b;
  case EXACT_MAX: return (int64_t)a > (int64_t)b ? a : b;
  case EXACT_SELECT: return c ? a : b;
  default: return a;
  }
}

SPECIALIZED bool wraps_for(const Warp *w, const Instruction *in, Exact op) {
  const Row *a = source_row(w, in, 0), *b = source_row(w, in, 1), *c = source_row(w, in, 2);
  uint64_t excess = 0;
  for (int i = 0; i < LANES; i++)
    excess |=
        compute(op, (int32_t)a->lane[i], (int32_t)b->lane[i], (int32_t)c->lane[i]) + 0x80000000;
  return excess >> 32;
}

VECTORIZED static bool wraps(const Warp *w, const Instruction *in) {
  switch (in->exact) {
  case EXACT_ADD: return wraps_for(w, in, EXACT_ADD);
  case EXACT_SUB: return wraps_for(w, in, EXACT_SUB);
  case EXACT_MUL: return wraps_for(w, in, EXACT_MUL);
  case EXACT_MAD: return wraps_for(w, in, EXACT_MAD);
  default: return wraps_for(w, in, EXACT_SHL);
  }
}

bool sim_wraps(const Warp *w, const Instruction *in) { return wraps(w, in); }

static const Wrap *wrap_in(const Warp *w, Operand o, unsigned lane) {
  return w->marks[o.row] & MARK_WRAPPED && w->wraps[o.row]->lanes >> lane & 1 ? w->wraps[o.row]
                                                                              : NULL;
}

static void set_wrap(Warp *w, Operand o, const Wrap *new) {
  Cluster *cluster = w->cluster;
  bool is_marked = w->marks[o.row] & MARK_WRAPPED;
  if (o.row == SINK_ROW || (!new->lanes && !is_marked)) return;
  if (!w->wraps)
    w->wraps = sim_allocate(cluster, &cluster->scratch, cluster->launch->module->row_count,
                            sizeof(Wrap *));
  if (!w->wraps[o.row]) w->wraps[o.row] = sim_allocate(cluster, &cluster->scratch, 1, sizeof(Wrap));
  Wrap *wrap = w->wraps[o.row];
  wrap->lanes = (is_marked ? wrap->lanes & ~w->lanes : 0) | new->lanes;
  EACH_LANE (lane, new->lanes) wrap->exact[lane] = new->exact[lane];
  if (new->lanes) wrap->origin = new->origin;
  w->marks[o.row] = (w->marks[o.row] & ~MARK_WRAPPED) | (wrap->lanes ? MARK_WRAPPED : 0);
}

static void find_exact_result(const Warp *w, const Instruction *in, unsigned lane, Wrap *result) {
  uint64_t exact[3] = {0}, held[3] = {0};
  const Instruction *origin = NULL;
  for (int i = 0; i < in->count - 1; i++) {
    Operand source = sources_of(in)[i];
    const Wrap *wrap = wrap_in(w, source, lane);
    held[i] = (uint64_t)sign_extend(read_lane(w, source, lane), source.bits);
    exact[i] = wrap ? wrap->exact[lane] : held[i];
    if (wrap) origin = wrap->origin;
  }
  if (!origin && !in->may_wrap) return;
  result->exact[lane] = compute(in->exact, exact[0], exact[1], exact[2]);
  uint64_t value = compute(in->exact, held[0], held[1], held[2]);
  if (result->exact[lane] == (uint64_t)sign_extend(value, in->operands[0].bits)) return;
  result->lanes |= 1u << lane;
  result->origin = origin ? origin : in;
}

const Instruction *sim_overflow_behind(const Warp *w, unsigned lane) {
  return w->wrapped_access == w->at && w->wrapped_lanes >> lane & 1 ? w->wrapped_origin : NULL;
}

static void check_addresses(Warp *w, const Instruction *in) {
  w->wrapped_access = in;
  w->wrapped_lanes = 0;
  for (int i = 0; i < min_int(in->count - in->result_count, 32); i++) {
    Operand source = sources_of(in)[i];
    if (source.bits != 64 || !(in->steering >> i & 1) || !(w->marks[source.row] & MARK_WRAPPED))
      continue;
    w->wrapped_lanes |= w->wraps[source.row]->lanes & w->lanes;
    w->wrapped_origin = w->wraps[source.row]->origin;
  }
  if (w->wrapped_lanes && w->cluster->launch->is_strict)
    sim_fault_with(w, w->wrapped_origin, SIM_OVERFLOW,
                   "in lane %d, the address comes from a signed 32-bit offset that overflows at "
                   "%s\n  hint: make the offset in 64 bits",
                   trailing_zeros(w->wrapped_lanes), sim_where(w->wrapped_origin).text);
}

void sim_follow_overflow(Warp *w, const Instruction *in) {
  if (!w->wraps && !(in->may_wrap && wraps(w, in))) return;
  if (in->addresses_memory) check_addresses(w, in);
  Wrap result = {0};
  if (in->exact)
    EACH_LANE (lane, w->lanes) find_exact_result(w, in, lane, &result);
  for (int i = 0; i < in->result_count; i++) set_wrap(w, in->operands[i], &result);
}
