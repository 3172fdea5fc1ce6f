// offsets.c: keeps addresses symbolic round loops.
#include "plan/steps.h"

static bool is_uniform(const Value *tile) {
  return made_by(tile, OP_CONST) ||
         (made_by(tile, OP_BROADCAST) && !is_tile(operand(tile->node, 0)));
}

static Value *uniform_scalar(Builder *b, const Value *tile) {
  if (made_by(tile, OP_BROADCAST)) return operand(tile->node, 0);
  return build_bits(b, element_type(b->kernel, tile->type),
                    (uint64_t)tile->node->attributes.number);
}

static bool is_advance(const Value *value) {
  return (made_by(value, OP_OFFSET) || made_by(value, OP_ADD) || made_by(value, OP_SUB)) &&
         is_uniform(operand(value->node, 1));
}

static Value *advanced(Builder *b, Value *tile, Value *offset) {
  const Type *type = with_shape(b->kernel, offset->type, &tile->type->shape, NULL);
  return build_binary(b, tile->type->pointer_depth ? OP_OFFSET : OP_ADD, tile,
                      build_unary(b, OP_BROADCAST, type, offset));
}

static void carry_offset(Kernel *kernel, Node *loop, int slot) {
  Region *body = region(loop, 0);
  Value *tile = argument(body, 1 + slot), *initial = operand(loop, 3 + slot);
  if (!is_tile(tile) || is_float(tile->type)) return;
  const Value *start = operand(body->last, slot);
  while (is_advance(start)) start = operand(start->node, 0);
  if (start != tile) return;

  const Type *type = tile->type->pointer_depth ? scalar_type(kernel, SCALAR_I64)
                                               : element_type(kernel, tile->type);
  Builder b = builder_before(kernel, loop);
  Value *offset = add_loop_state(kernel, loop, build_number(&b, type, 0));
  Value *total = offset;
  b = builder_before(kernel, body->last);
  for (const Value *step = operand(body->last, slot); step != tile; step = operand(step->node, 0)) {
    Value *amount = build_unary(&b, OP_CAST, type, uniform_scalar(&b, operand(step->node, 1)));
    total = build_binary(&b, made_by(step, OP_SUB) ? OP_SUB : OP_ADD, total, amount);
  }
  Value *final = set_next_state(offset, total);

  b = builder_before(kernel, body->first);
  replace_value(tile, advanced(&b, initial, offset));
  b = builder_after(kernel, loop);
  replace_value(result(loop, slot), advanced(&b, initial, final));
}

// Inner loops go first: what they add then looks like one more advance to the outer loop.
static void carry_offsets_in(Kernel *kernel, Region *within) {
  EACH_NODE (node, within) {
    for (int i = 0; i < node->regions.count; i++) carry_offsets_in(kernel, region(node, i));
    if (node->op != OP_FOR) continue;
    apply_replacements(region(node, 0));
    for (int slot = node->results.count - 1; slot >= 0; slot--) carry_offset(kernel, node, slot);
  }
}

void carry_offsets(Kernel *kernel) {
  carry_offsets_in(kernel, kernel->body);
  apply_replacements(kernel->body);
}
