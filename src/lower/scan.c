// scan.c: scans an axis that lies within a warp, however its bits fall on registers and lanes.
//
// Neighbours in one thread are scanned in a chain. Above them, each bit of the axis pairs two
// groups: on the way up their totals are combined, and on the way down the later group learns of
// the earlier one's total. That takes one shuffle for each lane bit, and needs no identity. A
// reverse scan is the same with the later group being the one whose bit is clear.
#include "lower/combine.h"
#include "lower/ops.h"

// The combination of all that comes before a group, in the threads where anything does.
typedef struct {
  Term *exists;
  Tuple tuple;
} Carry;

typedef struct {
  Combining c;
  bool is_reverse;
  uint32_t count; // of registers
  bool commutes;
  Term *identity; // NULL if none is known
} Scan;

static Tuple after_carry(const Scan *s, Carry carry, Tuple x) {
  if (term_equals(carry.exists, 0)) return x;
  return select_tuple(&s->c, carry.exists, combine_tuples(&s->c, carry.tuple, x), x);
}

// A group is named by its lowest register: `inner` has the register bits that lie within one.
static Carry *find_carries(const Scan *s, int bit, uint32_t inner, Tuple *totals);

static Carry *carry_over_registers(const Scan *s, int bit, uint32_t inner, Tuple *totals) {
  Lowering *l = s->c.l;
  uint32_t input = s->c.bits[bit].input;
  uint32_t early = s->is_reverse ? input : 0, late = early ^ input;
  Tuple *pairs = NEW_ARRAY(l->ctx, Tuple, s->count);
  for (uint32_t reg = 0; reg < s->count; reg++)
    if (!(reg & (inner | input)))
      pairs[reg] = combine_tuples(&s->c, totals[reg | early], totals[reg | late]);
  Carry *carries = find_carries(s, bit + 1, inner | input, pairs);
  for (uint32_t reg = 0; reg < s->count; reg++) {
    if (reg & (inner | input)) continue;
    Carry outer = carries[reg];
    carries[reg | early] = outer;
    carries[reg | late] =
        (Carry){term_bool(l->thread, true), after_carry(s, outer, totals[reg | early])};
  }
  return carries;
}

static Carry *carry_over_lanes(const Scan *s, int bit, uint32_t inner, Tuple *totals) {
  const Combining *c = &s->c;
  Thread *t = c->l->thread;
  Term *is_set = thread_bit(c->l, LEVEL_LANE, log2_floor(c->bits[bit].input));
  Term *is_late = s->is_reverse ? term_not(t, is_set) : is_set;
  int groups = (int)squeeze_bits(s->count - 1, inner) + 1;
  Tuple *others = NEW_ARRAY(c->l->ctx, Tuple, groups);
  Tuple *pairs = NEW_ARRAY(c->l->ctx, Tuple, s->count);
  for (int k = 0; k < groups; k++) others[k] = totals[spread_bits((uint32_t)k, inner)];
  shuffle_tuples(c, SHUFFLE_XOR, term_i32(t, c->bits[bit].input), groups, others);
  for (int k = 0; k < groups; k++) {
    uint32_t reg = spread_bits((uint32_t)k, inner);
    Term *swaps = s->commutes ? term_bool(t, false) : is_late;
    pairs[reg] = combine_tuples(c, select_tuple(c, swaps, others[k], totals[reg]),
                                select_tuple(c, swaps, totals[reg], others[k]));
  }
  Carry *carries = find_carries(s, bit + 1, inner, pairs);
  for (int k = 0; k < groups; k++) {
    Carry *carry = &carries[spread_bits((uint32_t)k, inner)];
    Tuple extended = after_carry(s, *carry, others[k]);
    carry->tuple = carry->tuple ? select_tuple(c, is_late, extended, carry->tuple) : extended;
    carry->exists = term_unsigned(t, T_OR, carry->exists, is_late);
  }
  return carries;
}

static Carry *find_carries(const Scan *s, int bit, uint32_t inner, Tuple *totals) {
  if (bit < s->c.bit_count)
    return s->c.bits[bit].level == LEVEL_LANE ? carry_over_lanes(s, bit, inner, totals)
                                              : carry_over_registers(s, bit, inner, totals);
  Carry *carries = NEW_ARRAY(s->c.l->ctx, Carry, s->count);
  Tuple nothing =
      s->identity ? duplicate(s->c.l->ctx, (const void *)&s->identity, sizeof(Term *)) : NULL;
  for (uint32_t reg = 0; reg < s->count; reg++)
    carries[reg] = (Carry){term_bool(s->c.l->thread, nothing), nothing};
  return carries;
}

// Scans each run of neighbours in place, and returns the runs' totals.
static Tuple *scan_runs(const Scan *s, const Bases *run, uint32_t inner, Tuple *tuples) {
  uint32_t length = UINT32_C(1) << run->count, flip = s->is_reverse ? inner : 0;
  Tuple *totals = NEW_ARRAY(s->c.l->ctx, Tuple, s->count);
  for (uint32_t first = 0; first < s->count; first++) {
    if (first & inner) continue;
    totals[first] = tuples[first | flip];
    for (uint32_t i = 1; i < length; i++) {
      Tuple *x = &tuples[first | (apply_bases(run, i) ^ flip)];
      totals[first] = *x = combine_tuples(&s->c, totals[first], *x);
    }
  }
  return totals;
}

// With one, every group has a carry, which spares the selections.
static Term *identity_of(Thread *t, const Node *only) {
  if (!only || only->op != OP_ADD || only->attributes.flags || only->attributes.rounding)
    return NULL;
  const Type *type = result(only, 0)->type;
  int bits = element_bits(type);
  if (is_float(type) && bits == 8) return NULL;
  return term_constant(t, bits, is_float(type) ? UINT64_C(1) << (bits - 1) : 0);
}

void lower_scan(Lowering *l, const Node *node) {
  Scan s = {.c = start_combining(l, node), .is_reverse = node->attributes.flags & FLAG_REVERSE};
  REQUIRE(l->ctx, node->at, s.c.bit_count == s.c.layout->dims.bits[node->attributes.axis]);
  s.count = (uint32_t)register_count(s.c.layout);
  s.commutes = commuting_node(&s.c);
  s.identity = identity_of(l->thread, commuting_node(&s.c));
  bool is_exclusive = node->attributes.flags & FLAG_EXCLUSIVE;
  Bases run = {0};
  while (!is_exclusive && run.count < s.c.bit_count && s.c.bits[run.count].level == LEVEL_REGISTER)
    add_basis(&run, s.c.bits[run.count].input);
  uint32_t inner = apply_bases(&run, (uint32_t)low_bits(run.count));
  Tuple *tuples = NEW_ARRAY(l->ctx, Tuple, s.count);
  for (uint32_t reg = 0; reg < s.count; reg++) tuples[reg] = operand_tuple(&s.c, reg);
  Carry *carries = find_carries(&s, run.count, inner, scan_runs(&s, &run, inner, tuples));
  for (int i = 0; i < s.c.width; i++) define_terms(l, result(node, i));
  EACH_REGISTER (reg, l, result(node, 0)->type) {
    Carry carry = carries[(uint32_t)reg & ~inner];
    Tuple x = is_exclusive && carry.tuple ? carry.tuple : after_carry(&s, carry, tuples[reg]);
    for (int i = 0; i < s.c.width; i++) terms_of(l, result(node, i))[reg] = x[i];
  }
}
