// shuffle.c: conversions and gathers that stay within a warp.
#include "layout/shuffle.h"

#include "lower/ops.h"

enum { WORD_BITS = 32, MAX_WORD_ELEMENTS = 4 };

Term *thread_bit(Lowering *l, Level level, int bit) {
  Layout probe = {0};
  probe.level[level].count = bit + 1;
  probe.level[level].basis[bit] = UINT32_C(1) << bit;
  return term_with(l->thread, T_NE, thread_part(l, &probe), 0);
}

// One of the two parts of a layout of places.
static Layout part_of_places(const Layout *places, uint32_t (*part)(uint32_t)) {
  Layout parts = *places;
  for (Bases *bases = parts.level; bases < parts.level + LEVEL_COUNT; bases++)
    for (int i = 0; i < bases->count; i++) bases->basis[i] = part(bases->basis[i]);
  return parts;
}

static uint32_t used_bits(const Layout *layout) {
  uint32_t used = 0;
  for (int level = LEVEL_LANE; level < LEVEL_COUNT; level++)
    for (int i = 0; i < layout->level[level].count; i++) used |= layout->level[level].basis[i];
  return used;
}

static bool names_own_lane(const Layout *lanes) {
  for (int level = LEVEL_LANE; level < LEVEL_COUNT; level++)
    for (int i = 0; i < lanes->level[level].count; i++)
      if (lanes->level[level].basis[i] != (level == LEVEL_LANE ? UINT32_C(1) << i : 0))
        return false;
  return true;
}

static Term *select_defined(Thread *t, Term *condition, Term *x, Term *y) {
  return is_undefined(x) ? y : is_undefined(y) ? x : term_select(t, condition, x, y);
}

// Words are indexed by register; those that travel inside another register's word are NULL.
static void swap_words(Lowering *l, const Layout *swaps, Term **words, uint32_t count) {
  Thread *t = l->thread;
  for (int level = LEVEL_LANE; level < LEVEL_COUNT; level++) {
    for (int i = 0; i < swaps->level[level].count; i++) {
      uint32_t distance = swaps->level[level].basis[i];
      if (!distance) continue;
      Term *is_set = thread_bit(l, level, i);
      for (uint32_t reg = 0; reg < count; reg++) {
        if (!words[reg] || reg > (reg ^ distance)) continue;
        Term *low = words[reg], *high = words[reg ^ distance];
        words[reg] = select_defined(t, is_set, high, low);
        words[reg ^ distance] = select_defined(t, is_set, low, high);
      }
    }
  }
}

// Narrow elements that stay together in one thread, and so share a word, on either side.
typedef struct {
  Bases from, to;
  uint32_t from_mask, to_mask;
} Packing;

static Packing choose_packing(const ShufflePlan *plan, int bits) {
  const Bases *rounds = &plan->sources.level[LEVEL_REGISTER];
  Packing packing = {0};
  for (int i = 0; i < rounds->count && max_int(bits, 8) << packing.to.count < WORD_BITS; i++) {
    uint32_t place = rounds->basis[i], others = used_bits(&plan->swaps_before);
    for (int j = 0; j < rounds->count; j++) others |= j == i ? 0 : rounds->basis[j];
    bool is_swapped = used_bits(&plan->swaps_after) >> i & 1;
    if (place_lane(place) || !is_power_of_two(place) || (place & others) || is_swapped) continue;
    add_basis(&packing.from, place);
    add_basis(&packing.to, UINT32_C(1) << i);
    packing.from_mask |= place;
    packing.to_mask |= UINT32_C(1) << i;
  }
  return packing;
}

static Term **pack_registers(Lowering *l, const Value *value, const Packing *packing) {
  int count = term_count(value->type), packed = 1 << packing->from.count;
  Term **words = NEW_ARRAY(l->ctx, Term *, count);
  for (uint32_t reg = 0; reg < (uint32_t)count; reg++) {
    if (reg & packing->from_mask) continue;
    Term *elements[MAX_WORD_ELEMENTS];
    for (int j = 0; j < packed; j++)
      elements[j] = terms_of(l, value)[reg ^ apply_bases(&packing->from, (uint32_t)j)];
    if (packed == 1) words[reg] = elements[0];
    else pack_words(l->thread, packed, elements, &words[reg]);
  }
  return words;
}

static void unpack_registers(Lowering *l, const Value *value, const Packing *packing,
                             Term *const *words) {
  Term **terms = define_terms(l, value);
  int packed = 1 << packing->to.count;
  for (uint32_t first = 0; first < (uint32_t)term_count(value->type); first++) {
    if (!words[first]) continue;
    Term *elements[MAX_WORD_ELEMENTS] = {words[first]};
    if (packed > 1)
      unpack_words(l->thread, &words[first], term_bits(value->type), packed, elements);
    for (int j = 0; j < packed; j++) {
      int reg = (int)(first ^ apply_bases(&packing->to, (uint32_t)j));
      if (register_exists(l, value->type, reg)) terms[reg] = elements[j];
    }
  }
}

static Term *fetch(Lowering *l, const Layout *lanes, Term *word, uint32_t lane_offset) {
  Thread *t = l->thread;
  if (is_undefined(word) || is_constant(word)) return word;
  if (!names_own_lane(lanes))
    return shuffle_term(l, SHUFFLE_FROM, word,
                        term_with(t, T_XOR, thread_part(l, lanes), lane_offset));
  return lane_offset ? shuffle_term(l, SHUFFLE_XOR, word, term_i32(t, lane_offset)) : word;
}

void lower_convert(Lowering *l, const Node *node) {
  const Value *from = operand(node, 0), *to = result(node, 0);
  if (!is_tile(to)) {
    define_term(l, to, term_of(l, from));
    return;
  }
  ShufflePlan plan;
  REQUIRE(l->ctx, node->at, plan_shuffles(from->type->layout, to->type->layout, &plan));
  Layout lanes = part_of_places(&plan.sources, place_lane);
  bool renames = conversion_level(from->type->layout, to->type->layout) == LEVEL_REGISTER;
  Packing packing = renames ? (Packing){0} : choose_packing(&plan, term_bits(to->type));
  Term **offered = pack_registers(l, from, &packing);
  swap_words(l, &plan.swaps_before, offered, (uint32_t)term_count(from->type));
  uint32_t rounds = (uint32_t)term_count(to->type);
  Term **fetched = NEW_ARRAY(l->ctx, Term *, rounds);
  for (uint32_t round = 0; round < rounds; round++) {
    if (round & packing.to_mask) continue;
    uint32_t place = apply_bases(&plan.sources.level[LEVEL_REGISTER], round);
    fetched[round] = fetch(l, &lanes, offered[place_register(place)], place_lane(place));
  }
  swap_words(l, &plan.swaps_after, fetched, rounds);
  unpack_registers(l, to, &packing, fetched);
}

// Where the source of a gather has the element for each register of the result.
typedef struct {
  Term **source;
  Layout lanes, registers;          // by the coordinates off the axis
  Bases axis_lanes, axis_registers; // by the index
  uint32_t varying;                 // the register bits that are known only at run time
  bool stays_in_lane;
} Gathering;

// Fetches every register that the element may be in, and keeps the right one.
static Term *gather_among(Lowering *l, const Gathering *g, Term *lane, Term *reg, uint32_t known,
                          uint32_t open) {
  Thread *t = l->thread;
  if (!open) {
    Term *x = g->source[known];
    return g->stays_in_lane || is_undefined(x) ? x : shuffle_term(l, SHUFFLE_FROM, x, lane);
  }
  uint32_t bit = open & -open;
  Term *is_set = term_with(t, T_NE, term_with(t, T_AND, reg, bit), 0);
  if (is_constant(is_set))
    return gather_among(l, g, lane, reg, is_set->possible ? known | bit : known, open ^ bit);
  Term *low = gather_among(l, g, lane, reg, known, open ^ bit);
  return select_defined(t, is_set, gather_among(l, g, lane, reg, known | bit, open ^ bit), low);
}

static Gathering start_gathering(Lowering *l, const Node *node) {
  const Layout *held = operand(node, 0)->type->layout;
  Layout places,
      wanted = layout_off_axis(operand(node, 1)->type->layout, node->attributes.axis, &held->dims);
  Bases axis;
  REQUIRE(l->ctx, node->at,
          find_places(held, &wanted, &places) &&
              find_dimension(held, node->attributes.axis, &axis));
  Gathering g = {.source = terms_of(l, operand(node, 0)),
                 .lanes = part_of_places(&places, place_lane),
                 .registers = part_of_places(&places, place_register)};
  g.varying = used_bits(&g.registers);
  g.stays_in_lane = conversion_level(held, &wanted) == LEVEL_REGISTER;
  for (int i = 0; i < axis.count; i++) {
    add_basis(&g.axis_lanes, place_lane(axis.basis[i]));
    add_basis(&g.axis_registers, place_register(axis.basis[i]));
    g.varying |= place_register(axis.basis[i]);
    g.stays_in_lane &= !place_lane(axis.basis[i]);
  }
  return g;
}

static Term *place_term(Lowering *l, const Layout *others, const Bases *axis, int reg,
                        Term *index) {
  Term *fixed = term_with(l->thread, T_XOR, thread_part(l, others),
                          apply_bases(&others->level[LEVEL_REGISTER], (uint32_t)reg));
  return term_unsigned(l->thread, T_XOR, fixed, apply_bases_to(l, axis, index));
}

void lower_gather(Lowering *l, const Node *node) {
  Gathering g = start_gathering(l, node);
  Term **terms = define_terms(l, result(node, 0));
  EACH_REGISTER (reg, l, result(node, 0)->type) {
    Term *index = term_resize(l->thread, terms_of(l, operand(node, 1))[reg], 32, false);
    uint32_t known = apply_bases(&g.registers.level[LEVEL_REGISTER], (uint32_t)reg) & ~g.varying;
    terms[reg] =
        gather_among(l, &g, place_term(l, &g.lanes, &g.axis_lanes, reg, index),
                     place_term(l, &g.registers, &g.axis_registers, reg, index), known, g.varying);
  }
}
