// reduce.c: combines the part of an axis that a warp holds: first registers, then lanes.
//
// The first argument of a combination always holds the lower coordinate, so it is real whenever the
// second is. Padding therefore needs no identity: a combination with it just keeps its first.
#include "lower/combine.h"
#include "lower/ops.h"

// Chains let products fuse with sums; a tree of chains keeps several of them in flight.
enum { CHAIN_BITS = 3 };
// Halving takes about two shuffles for each result, in place of one for each lane bit.
enum { MIN_HALVING_LANE_BITS = 3 };

// Scaling an extremum instead of its elements may cost a branch.
enum { MIN_SCALED_BITS = 3 };

// Is the element in this register real, once the coordinate bits in `cleared` are zero and those in
// `set` are one?
static Term *is_real(const Combining *c, uint32_t reg, uint32_t cleared, uint32_t set) {
  Thread *t = c->l->thread;
  int axis = c->node->attributes.axis, extent = operand(c->node, 0)->type->shape.extent[axis];
  if (is_power_of_two((uint64_t)extent)) return term_bool(t, true);
  if (coordinate(&c->layout->dims, apply_bases(&c->layout->level[LEVEL_REGISTER], reg), axis) >=
      extent)
    return term_bool(t, false);
  Term *position = term_with(t, T_AND, coordinate_term(c->l, c->layout, (int)reg, axis), ~cleared);
  return term_with(t, T_LT, term_with(t, T_OR, position, set), extent);
}

static Tuple combine_if(const Combining *c, Term *when, Tuple first, Tuple second) {
  if (term_equals(when, 0)) return first;
  return select_tuple(c, when, combine_tuples(c, first, second), first);
}

// `inputs` are the axis's register bits, of which the lowest `bits` are to be combined.
static Tuple reduce_registers(const Combining *c, const Bases *inputs, int bits, uint32_t first) {
  if (bits > CHAIN_BITS) {
    uint32_t second = first | inputs->basis[bits - 1];
    Tuple low = reduce_registers(c, inputs, bits - 1, first);
    return combine_if(c, is_real(c, second, 0, 0), low,
                      reduce_registers(c, inputs, bits - 1, second));
  }
  Tuple total = operand_tuple(c, first);
  for (uint32_t i = 1; i < UINT32_C(1) << bits; i++) {
    uint32_t reg = first | apply_bases(inputs, i);
    total = combine_if(c, is_real(c, reg, 0, 0), total, operand_tuple(c, reg));
  }
  return total;
}

// Gives a total for each register of the result that exists, and returns how many.
static int reduce_each_result(const Combining *c, const Bases *inputs, Tuple *totals) {
  int count = 0;
  EACH_REGISTER (reg, c->l, result(c->node, 0)->type) {
    totals[count++] =
        reduce_registers(c, inputs, inputs->count, spread_bits((uint32_t)reg, c->registers));
  }
  return count;
}

// The side of the operand that is a factor common to all elements, if an extremum is taken; or -1.
static int common_factor(const Combining *c, const Bases *inputs) {
  const Node *only = commuting_node(c), *product = operand(c->node, 0)->node;
  if (!only || (only->op != OP_MAX && only->op != OP_MIN) || inputs->count < MIN_SCALED_BITS)
    return -1;
  if (!product || product->op != OP_MUL || result(product, 0)->type->element != SCALAR_F32)
    return -1;
  if (product->attributes.flags || only->attributes.flags & FLAG_FLUSH ||
      product->attributes.rounding)
    return -1;
  return is_uniform(operand(product, 1)) ? 1 : is_uniform(operand(product, 0)) ? 0 : -1;
}

// Rounding keeps order, so a positive finite factor can wait until after the extremum. The other
// uses of the products can then fuse them. Any other factor takes a branch that multiplies first.
static int reduce_before_scaling(const Combining *c, const Bases *inputs, int side, Tuple *totals) {
  enum { LARGEST_FP32 = 0x7F7FFFFF };
  Lowering *l = c->l;
  Thread *t = l->thread;
  const Value *scaled = operand(c->node, 0), *plain = operand(scaled->node, 1 - side);
  Term **products = terms_of(l, scaled), *factor = term_of(l, operand(scaled->node, side));
  Term *keeps_order = term_with(t, T_LT, term_with(t, T_ADD, factor, -1), LARGEST_FP32);
  Mode mode = {.scalar = SCALAR_F32, .rounding = ROUND_NEAREST};
  l->terms[scaled->id] = terms_of(l, plain);
  int count = reduce_each_result(c, inputs, totals);
  Term **fast = NEW_ARRAY(l->ctx, Term *, count), **slow = NEW_ARRAY(l->ctx, Term *, count);
  for (int k = 0; k < count; k++) fast[k] = term_apply(t, T_FMUL, mode, totals[k][0], factor, NULL);
  if (!term_equals(keeps_order, 1)) {
    Instr *branch = begin_if(t, keeps_order);
    begin_else(t, branch, count, fast);
    Term **again = define_terms(l, scaled);
    EACH_REGISTER (reg, l, scaled->type)
      again[reg] = term_apply(t, T_FMUL, mode, terms_of(l, plain)[reg], factor, NULL);
    reduce_each_result(c, inputs, totals);
    for (int k = 0; k < count; k++) slow[k] = totals[k][0];
    fast = end_if(t, branch, slow);
  }
  for (int k = 0; k < count; k++) totals[k] = &fast[k];
  l->terms[scaled->id] = products;
  return count;
}

static bool reduce_natively(const Combining *c, const Node *only, int count, Tuple *totals) {
  Lowering *l = c->l;
  if (!l->target->reduce_warp || c->lanes + 1 != (uint32_t)l->chip->warp_size) return false;
  for (int k = 0; k < count; k++) {
    Term *total = l->target->reduce_warp(l, only->op, result(only, 0)->type, totals[k][0]);
    if (!total) return false;
    totals[k][0] = total;
  }
  return true;
}

// With several results, partners divide the work: each keeps half of them and hands over the other
// half. In the end every result is fetched from the lane that finished it. Operands must commute.
static void reduce_lanes_by_halves(const Combining *c, int count, Tuple *totals) {
  Lowering *l = c->l;
  Thread *t = l->thread;
  Tuple *handed = NEW_ARRAY(l->ctx, Tuple, count);
  Bases keepers = {0}; // the lane bit that each bit of a result's number has become
  int left = count;
  for (uint32_t lanes = c->lanes; lanes; lanes &= lanes - 1) {
    int bit = trailing_zeros(lanes);
    handed[0] = totals[0];
    if (left > 1) add_basis(&keepers, UINT32_C(1) << bit);
    for (int k = 0; k < left / 2; k++) {
      Tuple even = totals[2 * k], odd = totals[2 * k + 1];
      handed[k] = select_tuple(c, thread_bit(l, LEVEL_LANE, bit), even, odd);
      totals[k] = select_tuple(c, thread_bit(l, LEVEL_LANE, bit), odd, even);
    }
    left = max_int(left / 2, 1);
    shuffle_tuples(c, SHUFFLE_XOR, term_i32(t, 1 << bit), left, handed);
    for (int k = 0; k < left; k++) totals[k] = combine_tuples(c, totals[k], handed[k]);
  }
  Term *first = term_with(t, T_AND, lane_number(l), ~c->lanes);
  for (int k = count - 1; k >= 0; k--) {
    totals[k] = totals[k >> keepers.count];
    shuffle_tuples(c, SHUFFLE_FROM, term_with(t, T_OR, first, apply_bases(&keepers, (uint32_t)k)),
                   1, &totals[k]);
  }
}

static void reduce_lanes(const Combining *c, int count, Tuple *totals) {
  Lowering *l = c->l;
  int extent = operand(c->node, 0)->type->shape.extent[c->node->attributes.axis];
  const Node *only = is_power_of_two((uint64_t)extent) ? commuting_node(c) : NULL;
  if (!c->lanes || (only && reduce_natively(c, only, count, totals))) return;
  bool fill_words = term_bits(result(c->node, 0)->type) >= 32;
  if (only && fill_words && count > 1 && is_power_of_two((uint64_t)count) &&
      __builtin_popcount(c->lanes) >= MIN_HALVING_LANE_BITS) {
    reduce_lanes_by_halves(c, count, totals);
    return;
  }
  Tuple *others = NEW_ARRAY(l->ctx, Tuple, count);
  uint32_t done = 0;
  for (const AxisBit *bit = c->bits; bit < c->bits + c->bit_count; bit++) {
    if (bit->level != LEVEL_LANE) continue;
    for (int k = 0; k < count; k++) others[k] = totals[k];
    shuffle_tuples(c, SHUFFLE_XOR, term_i32(l->thread, bit->input), count, others);
    Term *when = is_real(c, 0, done, bit->step);
    for (int k = 0; k < count; k++) totals[k] = combine_if(c, when, totals[k], others[k]);
    done |= bit->step;
  }
  // Only the first lane of a group has combined in order, and all must agree to the last bit.
  if (only) return;
  shuffle_tuples(c, SHUFFLE_FROM, term_with(l->thread, T_AND, lane_number(l), ~c->lanes), count,
                 totals);
}

void lower_reduce(Lowering *l, const Node *node) {
  Combining c = start_combining(l, node);
  Bases inputs = {0};
  for (int i = 0; i < c.bit_count; i++)
    if (c.bits[i].level == LEVEL_REGISTER) add_basis(&inputs, c.bits[i].input);
  // The result's layout is the operand's, squeezed: its registers are the others, in order.
  const Type *type = result(node, 0)->type;
  REQUIRE(l->ctx, node->at, term_count(type) << inputs.count == register_count(c.layout));
  Tuple *totals = NEW_ARRAY(l->ctx, Tuple, term_count(type));
  int side = common_factor(&c, &inputs);
  int count = side < 0 ? reduce_each_result(&c, &inputs, totals)
                       : reduce_before_scaling(&c, &inputs, side, totals);
  reduce_lanes(&c, count, totals);
  for (int i = 0; i < c.width; i++) {
    Term **terms = define_terms(l, result(node, i));
    count = 0;
    EACH_REGISTER (reg, l, type) terms[reg] = totals[count++][i];
  }
}
