// shuffle.h: moving elements between the lanes of a warp.
#ifndef KILN_LAYOUT_SHUFFLE_H
#define KILN_LAYOUT_SHUFFLE_H

#include "layout/layout.h"

// A place in a warp: a register number, with a lane number above it. Places combine by XOR.
enum { PLACE_LANE_SHIFT = MAX_INDEX_BITS };

static inline uint32_t place_register(uint32_t place) {
  return place & ((UINT32_C(1) << PLACE_LANE_SHIFT) - 1);
}
static inline uint32_t place_lane(uint32_t place) { return place >> PLACE_LANE_SHIFT; }

// `wanted` with each basis replaced by the place at which the same warp has it in `held`. False if
// some warp lacks an element that it wants.
bool find_places(const Layout *held, const Layout *wanted, Layout *places);
// Likewise for each index bit of one dimension. False unless every warp holds the whole of it.
bool find_dimension(const Layout *held, int dim, Bases *places);

// A change of layout in three steps. Each thread reorders its registers; in round k it fetches
// one register from one lane; and it reorders what it fetched. The first step lets lanes that
// want different registers of one lane ask in different rounds.
typedef struct {
  // For each bit of a thread's lane, warp and block number: if it is set, register r trades places
  // with register r ^ basis.
  Layout swaps_before, swaps_after;
  Layout sources; // the place to fetch from; its register bases number the rounds
} ShufflePlan;

// False if shuffles cannot do it.
bool plan_shuffles(const Layout *from, const Layout *to, ShufflePlan *plan);
// How many times over the plan selects between registers.
int swap_stages(const ShufflePlan *plan);

#endif
