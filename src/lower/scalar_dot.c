// scalar_dot.c: a matrix product as multiply-adds, for what the matrix units do not take.
#include "lower/ops.h"

// One operand, with the registers that each register bit of the accumulator, and each bit of the
// depth, selects in it.
typedef struct {
  Term **terms;
  Bases by_result, by_depth;
} Factor;

// The operand's index that an index of the accumulator needs at depth 0.
static uint32_t factor_index(const Dims *factor, const Dims *product, int depth_dim,
                             uint32_t index) {
  uint32_t own = 0;
  for (int dim = 0; dim < factor->rank; dim++)
    if (dim != depth_dim)
      own |= (uint32_t)coordinate(product, index, dim) << dim_shift(factor, dim);
  return own;
}

static void add_register_of(Lowering *l, Bases *to, const Span2 *registers, uint32_t index) {
  uint64_t reg = 0;
  REQUIRE(l->ctx, l->thread->at, span_solve(registers, index, &reg));
  add_basis(to, (uint32_t)reg);
}

static Factor prepare_factor(Lowering *l, const Value *x, const Type *product, int depth_dim) {
  const Layout *own = x->type->layout, *layout = product->layout;
  Span2 registers = span_of(&own->level[LEVEL_REGISTER]);
  Factor factor = {.terms = NEW_ARRAY(l->ctx, Term *, register_count(own))};
  for (Level level = 0; level < LEVEL_COUNT; level++)
    for (int i = 0; i < layout->level[level].count; i++) {
      uint32_t index =
          factor_index(&own->dims, &layout->dims, depth_dim, layout->level[level].basis[i]);
      if (level == LEVEL_REGISTER) add_register_of(l, &factor.by_result, &registers, index);
      else REQUIRE(l->ctx, l->thread->at, index == own->level[level].basis[i]);
    }
  for (int bit = 0; bit < own->dims.bits[depth_dim]; bit++)
    add_register_of(l, &factor.by_depth, &registers,
                    UINT32_C(1) << (dim_shift(&own->dims, depth_dim) + bit));
  for (int reg = 0; reg < register_count(own); reg++)
    factor.terms[reg] =
        cast_term(l, terms_of(l, x)[reg], x->type->element, product->element, ROUND_DEFAULT);
  return factor;
}

static Term *factor_at(const Factor *factor, int reg, int depth) {
  return factor->terms[apply_bases(&factor->by_result, (uint32_t)reg) ^
                       apply_bases(&factor->by_depth, (uint32_t)depth)];
}

void lower_scalar_dot(Lowering *l, const Node *node) {
  const Type *type = result(node, 0)->type;
  int rank = type->shape.rank;
  Factor a = prepare_factor(l, operand(node, 0), type, rank - 1);
  Factor b = prepare_factor(l, operand(node, 1), type, rank - 2);
  Term **sums = define_terms(l, result(node, 0));
  EACH_REGISTER (reg, l, type) sums[reg] = terms_of(l, operand(node, 2))[reg];
  for (int depth = 0; depth < operand(node, 0)->type->shape.extent[rank - 1]; depth++)
    EACH_REGISTER (reg, l, type) {
      Term *x = factor_at(&a, reg, depth), *y = factor_at(&b, reg, depth);
      sums[reg] = arithmetic_term(l, OP_FMA, type->element, x, y, sums[reg]);
    }
}
