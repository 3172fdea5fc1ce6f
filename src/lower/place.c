// place.c: where a thread stands in its role, and which elements of a tile that gives it.
#include "lower/lower.h"

static Term *modulo_power_of_two(Lowering *l, Term *x, int at_least) {
  return term_with(l->thread, T_AND, x, (int64_t)low_bits(log2_ceil((uint64_t)at_least)));
}

Term *lane_number(Lowering *l) {
  return modulo_power_of_two(l, l->target->special(l, SPECIAL_THREAD, 0), l->chip->warp_size);
}

Term *thread_number(Lowering *l) {
  int lanes = l->chip->warp_size;
  Term *thread = l->target->special(l, SPECIAL_THREAD, 0);
  thread = term_with(l->thread, T_ADD, thread, -l->role.first_warp * lanes);
  return modulo_power_of_two(l, thread, l->role.warps * lanes);
}

Term *warp_number(Lowering *l) {
  Term *warp = term_with(l->thread, T_ADD, l->block_warp, -l->role.first_warp);
  return modulo_power_of_two(l, warp, l->role.warps);
}

// Input bits that move the same distance move together, by one mask and one shift.
Term *apply_bases_to(Lowering *l, const Bases *bases, Term *input) {
  enum { FURTHEST = 32 };
  Thread *t = l->thread;
  uint32_t moving[2 * FURTHEST] = {0};
  for (int i = 0; i < bases->count; i++)
    for (uint32_t rest = bases->basis[i]; rest; rest &= rest - 1)
      moving[FURTHEST + trailing_zeros(rest) - i] |= UINT32_C(1) << i;
  Term *sum = term_i32(t, 0);
  for (int distance = -FURTHEST; distance < FURTHEST; distance++) {
    if (!moving[FURTHEST + distance]) continue;
    Term *part = term_with(t, T_AND, input, moving[FURTHEST + distance]);
    part =
        distance < 0 ? term_with(t, T_SHR, part, -distance) : term_with(t, T_SHL, part, distance);
    sum = term_unsigned(t, T_XOR, sum, part);
  }
  return sum;
}

static int lane_bits(const Lowering *l) { return log2_floor((uint64_t)l->chip->warp_size); }

static Term *block_number(Lowering *l, const Layout *layout) {
  if (layout && !layout->level[LEVEL_BLOCK].count) return term_i32(l->thread, 0);
  if (l->kernel->record.cluster_blocks == 1) return term_i32(l->thread, 0);
  return l->target->special(l, SPECIAL_BLOCK, 0);
}

Term *thread_part(Lowering *l, const Layout *layout) {
  Bases bases = layout->level[LEVEL_LANE];
  const Bases *warps = &layout->level[LEVEL_WARP];
  while (bases.count < lane_bits(l)) add_basis(&bases, 0);
  for (int i = 0; i < warps->count; i++) add_basis(&bases, warps->basis[i]);
  Term *within_block = apply_bases_to(l, &bases, thread_number(l));
  Term *of_block = apply_bases_to(l, &layout->level[LEVEL_BLOCK], block_number(l, layout));
  return term_unsigned(l->thread, T_XOR, within_block, of_block);
}

// The layout with each basis reduced to its coordinate along `dim`.
static Layout along(const Layout *layout, int dim) {
  Layout coordinates = *layout;
  for (Level level = 0; level < LEVEL_COUNT; level++) {
    Bases *bases = &coordinates.level[level];
    for (int i = 0; i < bases->count; i++)
      bases->basis[i] = (uint32_t)coordinate(&layout->dims, bases->basis[i], dim);
  }
  return coordinates;
}

Term *coordinate_term(Lowering *l, const Layout *layout, int reg, int dim) {
  Layout coordinates = along(layout, dim);
  uint32_t own = apply_bases(&coordinates.level[LEVEL_REGISTER], (uint32_t)reg);
  return term_with(l->thread, T_XOR, thread_part(l, &coordinates), own);
}

Term *owner_predicate(Lowering *l, const Layout *layout) {
  Thread *t = l->thread;
  uint32_t threads = UINT32_MAX, blocks = UINT32_MAX;
  if (layout) {
    uint32_t warps = repeating_bits(layout, LEVEL_WARP) | UINT32_MAX
                                                              << layout->level[LEVEL_WARP].count;
    threads = repeating_bits(layout, LEVEL_LANE) | warps << lane_bits(l);
    blocks = repeating_bits(layout, LEVEL_BLOCK) | UINT32_MAX << layout->level[LEVEL_BLOCK].count;
  }
  Term *repeats = term_unsigned(t, T_OR, term_with(t, T_AND, thread_number(l), threads),
                                term_with(t, T_AND, block_number(l, NULL), blocks));
  return term_with(t, T_EQ, repeats, 0);
}

// Padding.

typedef enum { ALL_INSIDE, SOME_INSIDE, NONE_INSIDE } Placement;

// The least and greatest coordinate, over all threads, of a register with this part of its own.
static Placement place_along(const Span2 *threads, uint32_t own, int extent) {
  uint32_t least = own, greatest = own;
  for (int bit = MAX_INDEX_BITS - 1; bit >= 0; bit--) {
    if (least >> bit & 1) least ^= threads->vector[bit];
    if (!(greatest >> bit & 1)) greatest ^= threads->vector[bit];
  }
  if (least >= (uint32_t)extent) return NONE_INSIDE;
  return greatest < (uint32_t)extent ? ALL_INSIDE : SOME_INSIDE;
}

static Placement *place_registers(Lowering *l, const Type *type) {
  int count = register_count(type->layout);
  Placement *placements = NEW_ARRAY(l->ctx, Placement, count);
  for (int dim = 0; dim < type->shape.rank; dim++) {
    Layout coordinates = along(type->layout, dim);
    Span2 threads = {0};
    for (Level level = LEVEL_LANE; level < LEVEL_COUNT; level++)
      for (int i = 0; i < coordinates.level[level].count; i++)
        span_add(&threads, coordinates.level[level].basis[i], 0);
    for (int reg = 0; reg < count; reg++) {
      uint32_t own = apply_bases(&coordinates.level[LEVEL_REGISTER], (uint32_t)reg);
      Placement here = place_along(&threads, own, type->shape.extent[dim]);
      if (here > placements[reg]) placements[reg] = here;
    }
  }
  return placements;
}

static Placement placement_of(Lowering *l, const Type *type, int reg) {
  if (type->kind != TYPE_TILE || !shape_is_padded(&type->shape)) return ALL_INSIDE;
  void **known = map_slot(l->ctx, &l->placements, (const void *)&type, sizeof type);
  if (!*known) *known = place_registers(l, type);
  return ((const Placement *)*known)[reg];
}

bool register_exists(Lowering *l, const Type *type, int reg) {
  return placement_of(l, type, reg) != NONE_INSIDE;
}

Term *inside_predicate(Lowering *l, const Type *type, int reg) {
  Thread *t = l->thread;
  Placement placement = placement_of(l, type, reg);
  Term *inside = term_bool(t, placement != NONE_INSIDE);
  for (int dim = 0; placement == SOME_INSIDE && dim < type->shape.rank; dim++) {
    Term *at = coordinate_term(l, type->layout, reg, dim);
    inside = term_and(t, inside, term_with(t, T_LT, at, type->shape.extent[dim]));
  }
  return inside;
}
