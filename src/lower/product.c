#include "lower/product.h"

Product begin_product(Lowering *l, const Node *node, const char *hint) {
  Product p = {.l = l, .node = node, .hint = hint, .rank = result(node, 0)->type->shape.rank};
  for (int which = PRODUCT_A; which <= PRODUCT_ACC; which++) {
    p.type[which] = operand(node, which)->type;
    p.registers[which] = span_of(&p.type[which]->layout->level[LEVEL_REGISTER]);
  }
  return p;
}

void fail_product(const Product *p) {
  fail(p->l->ctx, p->node->at,
       "the layouts of this product are not those of a warp's matrix instruction\nhint: %s",
       p->hint);
}

static int k_dim(const Product *p, int which) { return p->rank - 1 - which; }

// Coordinates beyond a dimension wrap round, as they do in a layout that is larger than its tile.
static uint32_t index_in(const Product *p, int which, Position at, int k) {
  const Dims *dims = &p->type[which]->layout->dims;
  int coordinates[] = {at.batch, which == PRODUCT_B ? k : at.row,
                       which == PRODUCT_A ? k : at.column};
  uint32_t index = 0;
  for (int d = 0; d < p->rank; d++)
    index |= (uint32_t)coordinates[d + 3 - p->rank] << dim_shift(dims, d) & dim_mask(dims, d);
  return index;
}

static Position position_of(const Product *p, uint32_t index) {
  const Dims *dims = &p->type[PRODUCT_ACC]->layout->dims;
  return (Position){.batch = p->rank == 3 ? coordinate(dims, index, 0) : 0,
                    .row = coordinate(dims, index, p->rank - 2),
                    .column = coordinate(dims, index, p->rank - 1)};
}

static const Bases *bases_of(const Product *p, int which, Level level) {
  return &p->type[which]->layout->level[level];
}

bool product_steps(const Product *p, int which, Level level, int bit, Position step, int k) {
  return bases_of(p, which, level)->basis[bit] == index_in(p, which, step, k);
}

void expect_lane_along_k(Product *p, int bit) {
  uint32_t basis = bases_of(p, PRODUCT_A, LEVEL_LANE)->basis[bit];
  int k = coordinate(&p->type[PRODUCT_A]->layout->dims, basis, k_dim(p, PRODUCT_A));
  if (k & (k - 1) || p->lane_k & (uint32_t)k) fail_product(p);
  p->lane_k |= (uint32_t)k;
  p->repeating_lanes |= (uint32_t)!k << bit;
  for (int which = PRODUCT_A; which <= PRODUCT_B; which++)
    if (!product_steps(p, which, LEVEL_LANE, bit, (Position){0}, k)) fail_product(p);
}

void expect_warps_to_agree(const Product *p) {
  for (Level level = LEVEL_WARP; level < LEVEL_COUNT; level++) {
    const Bases *bases = bases_of(p, PRODUCT_ACC, level);
    for (int bit = 0; bit < bases->count; bit++)
      for (int which = PRODUCT_A; which <= PRODUCT_B; which++)
        if (!product_steps(p, which, level, bit, position_of(p, bases->basis[bit]), 0))
          fail_product(p);
  }
}

Position product_position(const Product *p, int accumulator_register) {
  return position_of(
      p, apply_bases(bases_of(p, PRODUCT_ACC, LEVEL_REGISTER), (uint32_t)accumulator_register));
}

int product_register(const Product *p, int which, Position at, int k) {
  uint64_t reg;
  if (!span_solve(&p->registers[which], index_in(p, which, at, k), &reg)) fail_product(p);
  return (int)reg;
}

// Leaves out the part that the lane adds.
static int product_depth(const Product *p, int serial) {
  return (int)spread_bits((uint32_t)serial, p->lane_k);
}

static int true_depth(const Product *p) { return p->type[PRODUCT_A]->shape.extent[p->rank - 1]; }

bool product_has_depth(const Product *p, int serial) {
  return product_depth(p, serial) < true_depth(p);
}

Term *product_element(const Product *p, int which, Position at, int serial) {
  Lowering *l = p->l;
  Thread *t = l->thread;
  const Type *type = p->type[which];
  int k = product_depth(p, serial);
  if (k >= true_depth(p)) return term_constant(t, element_bits(type), 0);
  int reg = product_register(p, which, at, k);
  Term *element = terms_of(l, operand(p->node, which))[reg], *counts = NULL;
  if (p->repeating_lanes)
    counts = term_with(t, T_EQ, term_with(t, T_AND, lane_number(l), p->repeating_lanes), 0);
  if ((k | (int)p->lane_k) >= true_depth(p)) {
    Term *own_k = coordinate_term(l, type->layout, reg, k_dim(p, which));
    counts = term_and(t, counts, term_with(t, T_LT, own_k, true_depth(p)));
  }
  if (!counts && !is_undefined(element)) return element;
  Term *zero = term_constant(t, element_bits(type), 0);
  return is_undefined(element) ? zero : term_select(t, counts, element, zero);
}
