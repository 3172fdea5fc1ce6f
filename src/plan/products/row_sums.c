// row_sums.c: in `total = total * decay + sum(weights, 1)`, each lane keeps a total of its own.
//
// A product deals a row's pairs of columns round four lanes. They then need not meet until the loop
// has ended.
#include "plan/products/dots.h"
#include "plan/steps.h"

enum { LANES = 4, PAIR = 2, FEWEST_ROWS = 64, FIRST_STATE = 3, MOST_STEPS = 16 };

typedef struct {
  Node *loop;
  int slot;
  Value *decay, *weights;
} RowSum;

static bool follows_product(const Value *tile, int steps) {
  const Node *node = tile->node;
  if (made_by(tile, OP_DOT)) return true;
  if (!node || !steps) return false;
  if (node->op == OP_IF)
    return follows_product(operand(region(node, 1)->last, tile->index), steps - 1);
  for (int i = 0; has_trait(node, ELEMENTWISE) && i < node->operands.count; i++)
    if (follows_product(operand(node, i), steps - 1 - i)) return true;
  return false;
}

static bool is_plain(const Value *value, Op op, const int *uses) {
  return made_by(value, op) && uses[value->id] == 1 && !value->node->attributes.rounding;
}

static bool sums_rows(const Value *value, const int *uses) {
  if (!is_plain(value, OP_REDUCE, uses) || value->node->operands.count != 1) return false;
  const Node *reduce = value->node, *combiner = region(reduce, 0)->first;
  const Shape *shape = &operand(reduce, 0)->type->shape;
  return shape->rank == 2 && reduce->attributes.axis == 1 && shape->extent[0] >= FEWEST_ROWS &&
         shape->extent[1] % (LANES * PAIR) == 0 && combiner->op == OP_ADD &&
         !combiner->attributes.rounding && operand(combiner, 0) != operand(combiner, 1) &&
         combiner->next->op == OP_YIELD && operand(combiner->next, 0) == result(combiner, 0) &&
         !operand(combiner, 0)->node && !operand(combiner, 1)->node &&
         operand(combiner, 0)->region == operand(combiner, 1)->region &&
         follows_product(operand(reduce, 0), MOST_STEPS);
}

static bool find_row_sum(RowSum *s, const int *uses) {
  const Region *body = region(s->loop, 0);
  const Value *state = argument(body, 1 + s->slot), *next = operand(body->last, s->slot);
  if (state->type->element != SCALAR_F32 || uses[state->id] != 1 || !is_plain(next, OP_ADD, uses))
    return false;
  int side = made_by(operand(next->node, 0), OP_REDUCE);
  const Value *scaled = operand(next->node, side), *sum = operand(next->node, !side);
  if (!is_plain(scaled, OP_MUL, uses) || !sums_rows(sum, uses)) return false;
  side = operand(scaled->node, 1) == state;
  s->decay = operand(scaled->node, !side);
  s->weights = operand(sum->node, 0);
  return operand(scaled->node, side) == state && made_by(s->decay, OP_EXP2);
}

static Value *spread(Builder *b, Value *rows, const Type *type) {
  return build_unary(b, OP_BROADCAST, type,
                     reshaped(b, rows, (Shape){2, {type->shape.extent[0], 1}}));
}

static void keep_in_lanes(Kernel *kernel, const RowSum *s) {
  static const int lanes_first[] = {0, 2, 1, 3};
  Region *body = region(s->loop, 0);
  int rows = s->weights->type->shape.extent[0], columns = s->weights->type->shape.extent[1];
  Builder b = builder_before(kernel, operand(body->last, s->slot)->node);
  Value *pairs =
      reshaped(&b, s->weights, (Shape){4, {rows, columns / (LANES * PAIR), LANES, PAIR}});
  pairs =
      reshaped(&b, permuted(&b, pairs, lanes_first), (Shape){3, {rows, LANES, columns / LANES}});
  Value *own = summed(&b, pairs, 2), *decay = spread(&b, s->decay, own->type);

  Builder outside = builder_before(kernel, s->loop);
  Value *lane = build_coordinate(&outside, own->type, 1);
  Value *is_first = build_binary(&outside, OP_EQ, lane, build_bits(&outside, lane->type, 0));
  Value *start = spread(&outside, operand(s->loop, FIRST_STATE + s->slot), own->type);
  start = build_select(&outside, is_first, start, build_bits(&outside, own->type, 0));
  Value *totals = add_loop_state(kernel, s->loop, start);
  Value *next = build_binary(&b, OP_ADD, build_binary(&b, OP_MUL, totals, decay), own);
  outside = builder_after(kernel, s->loop);
  replace_value(result(s->loop, s->slot), summed(&outside, set_next_state(totals, next), 1));
}

void defer_row_sums(Kernel *kernel) {
  if (!chip_has(kernel->chip, FEATURE_WARPGROUP_MMA)) return;
  const int *uses = count_uses(kernel);
  LIST(RowSum) sums = {0};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    for (RowSum s = {.loop = node}; node->op == OP_FOR && s.slot < node->results.count; s.slot++)
      if (find_row_sum(&s, uses)) PUSH(kernel->ctx, sums, s);
  for (int i = 0; i < sums.count; i++) keep_in_lanes(kernel, &sums.items[i]);
  if (!sums.count) return;
  apply_replacements(kernel->body);
  drop_dead_code(kernel);
}
