#include "layout/shuffle.h"

// What a warp holds, tagged with places. `repeats` gets the moves that lead to the same element.
static Span2 warp_span(const Layout *layout, Bases *repeats) {
  Span2 span = span_of(&layout->level[LEVEL_REGISTER]);
  for (int i = 0; i < layout->level[LEVEL_LANE].count; i++) {
    uint32_t index = layout->level[LEVEL_LANE].basis[i];
    uint64_t place = UINT64_C(1) << (PLACE_LANE_SHIFT + i), twin;
    if (!span_solve(&span, index, &twin)) span_add(&span, index, place);
    else if (repeats) add_basis(repeats, (uint32_t)(place ^ twin));
  }
  return span;
}

bool find_places(const Layout *held, const Layout *wanted, Layout *places) {
  Span2 span = warp_span(held, NULL);
  *places = *wanted;
  for (int level = 0; level < LEVEL_COUNT; level++) {
    for (int i = 0; i < wanted->level[level].count; i++) {
      uint32_t start = level >= LEVEL_WARP ? held->level[level].basis[i] : 0;
      uint64_t place;
      if (!span_solve(&span, wanted->level[level].basis[i] ^ start, &place)) return false;
      places->level[level].basis[i] = (uint32_t)place;
    }
  }
  return true;
}

bool find_dimension(const Layout *held, int dim, Bases *places) {
  Span2 span = warp_span(held, NULL);
  *places = (Bases){0};
  for (uint32_t mask = dim_mask(&held->dims, dim); mask; mask &= mask - 1) {
    uint64_t place;
    if (!span_solve(&span, mask & -mask, &place)) return false;
    add_basis(places, (uint32_t)place);
  }
  return true;
}

// `offers` maps a source lane to the register that it offers. A place fits if it agrees with that.
static bool offer(Span2 *offers, uint32_t place) {
  uint64_t offered;
  if (span_solve(offers, place_lane(place), &offered)) return offered == place_register(place);
  return span_add(offers, place_lane(place), place_register(place));
}

// Lets a lane bit fetch from another lane: one that repeats the element, or else the one that has
// another of its registers.
static bool redirect(ShufflePlan *plan, Span2 *offers, const Bases *repeats, int lane_bit) {
  const Bases *rounds = &plan->sources.level[LEVEL_REGISTER];
  uint32_t *place = &plan->sources.level[LEVEL_LANE].basis[lane_bit];
  for (int i = 0; i < repeats->count + rounds->count; i++) {
    int round = i - repeats->count;
    uint32_t other = *place ^ (round < 0 ? repeats->basis[i] : rounds->basis[round]);
    if (!offer(offers, other)) continue;
    *place = other;
    if (round >= 0) plan->swaps_after.level[LEVEL_LANE].basis[lane_bit] = UINT32_C(1) << round;
    return true;
  }
  return false;
}

// Moves the choice of a register from those who fetch to those who offer.
static void swap_at_source(ShufflePlan *plan, Span2 *offers) {
  Bases *lane_swaps = &plan->swaps_before.level[LEVEL_LANE];
  for (int i = 0; i < lane_swaps->count; i++) span_add(offers, UINT32_C(1) << i, 0);
  for (int i = 0; i < lane_swaps->count; i++) {
    uint64_t offered = 0;
    span_solve(offers, UINT32_C(1) << i, &offered);
    lane_swaps->basis[i] = (uint32_t)offered;
  }
  for (int level = 0; level < LEVEL_COUNT; level++) {
    Bases *sources = &plan->sources.level[level];
    for (int i = 0; i < sources->count; i++) {
      sources->basis[i] ^= apply_bases(lane_swaps, place_lane(sources->basis[i]));
      if (level < LEVEL_WARP) continue;
      plan->swaps_before.level[level].basis[i] = place_register(sources->basis[i]);
      sources->basis[i] ^= place_register(sources->basis[i]);
    }
  }
}

bool plan_shuffles(const Layout *from, const Layout *to, ShufflePlan *plan) {
  *plan = (ShufflePlan){0};
  if (!find_places(from, to, &plan->sources)) return false;
  for (int level = LEVEL_LANE; level < LEVEL_COUNT; level++)
    plan->swaps_before.level[level].count = plan->swaps_after.level[level].count =
        to->level[level].count;
  Bases repeats = {0};
  warp_span(from, &repeats);
  Bases *lanes = &plan->sources.level[LEVEL_LANE];
  // A lane whose element any lane of a repeating group could give takes it from itself.
  for (int i = 0; i < lanes->count; i++)
    if (from->level[LEVEL_LANE].basis[i] == to->level[LEVEL_LANE].basis[i])
      lanes->basis[i] = UINT32_C(1) << (PLACE_LANE_SHIFT + i);
  Span2 offers = {0};
  uint32_t clashing = 0;
  for (int i = 0; i < lanes->count; i++)
    clashing |= (uint32_t)!offer(&offers, lanes->basis[i]) << i;
  for (int i = 0; i < lanes->count; i++)
    if ((clashing >> i & 1) && !redirect(plan, &offers, &repeats, i)) return false;
  swap_at_source(plan, &offers);
  return true;
}

int swap_stages(const ShufflePlan *plan) {
  int stages = 0;
  for (int level = LEVEL_LANE; level < LEVEL_COUNT; level++)
    for (int i = 0; i < plan->swaps_before.level[level].count; i++)
      stages +=
          !!plan->swaps_before.level[level].basis[i] + !!plan->swaps_after.level[level].basis[i];
  return stages;
}
