#include "analysis/alias.h"

// Follows a pointer back to where it was made, stopping at loop state.
static Value *local_origin(Value *pointer) {
  for (; pointer->node; pointer = operand(pointer->node, 0)) {
    const Node *node = pointer->node;
    bool derives = node->op == OP_OFFSET || node->op == OP_HINT || node->op == OP_CONVERT ||
                   node->op == OP_MAKE_DESCRIPTOR || node->op == OP_AS_DESCRIPTOR ||
                   (has_trait(node, REARRANGES) && node->op != OP_JOIN) ||
                   (node->op == OP_BITCAST && operand(node, 0)->type->pointer_depth);
    if (!derives) break;
  }
  return pointer;
}

Value *pointer_origin(Value *pointer) {
  pointer = local_origin(pointer);
  const Node *maker = pointer->node ? pointer->node : pointer->region->owner;
  if (!maker || maker->op == OP_BITCAST || maker->op == OP_LOAD) return pointer;
  if (maker->op != OP_FOR) return NULL;
  int slot = pointer->node ? pointer->index : pointer->index - 1;
  const Region *body = region(maker, 0);
  bool only_advances = local_origin(operand(body->last, slot)) == argument(body, 1 + slot);
  return only_advances ? pointer_origin(operand(maker, 3 + slot)) : NULL;
}

static void add_origin(Context *ctx, Values *origins, Value *pointer) {
  Value *found = pointer_origin(pointer);
  for (int i = 0; i < origins->count; i++)
    if (origins->items[i] == found) return;
  PUSH(ctx, *origins, found);
}

// Atomics are ordered unless the author says otherwise, but tiles of floats are only ever sums.
static bool may_be_signal(const Node *node) {
  return node->op == OP_ATOMIC && node->attributes.access.order != ORDER_RELAXED &&
         !(is_tile(operand(node, 2)) && is_float(operand(node, 2)->type) &&
           node->attributes.mode == ATOMIC_ADD);
}

void add_to_footprint(Context *ctx, Footprint *footprint, const Node *node) {
  if ((node->op == OP_BARRIER && !node->reason) || (node->attributes.flags & FLAG_IMPURE) ||
      may_be_signal(node))
    footprint->synchronizes = true;
  if (has_trait(node, READS_GLOBAL)) add_origin(ctx, &footprint->read, operand(node, 0));
  if (has_trait(node, WRITES_GLOBAL) && node->op != OP_MAKE_DESCRIPTOR)
    add_origin(ctx, &footprint->written, operand(node, 0));
  for (int i = 0; i < node->regions.count; i++)
    for (const Node *inner = region(node, i)->first; inner; inner = inner->next)
      add_to_footprint(ctx, footprint, inner);
}

Footprint kernel_footprint(const Kernel *kernel) {
  Footprint footprint = {0};
  for (const Node *node = kernel->body->first; node; node = node->next)
    add_to_footprint(kernel->ctx, &footprint, node);
  return footprint;
}

static bool may_meet(const Values *origins, Value *pointer) {
  const Value *own = pointer_origin(pointer);
  for (int i = 0; i < origins->count; i++)
    if (!own || !origins->items[i] || origins->items[i] == own) return true;
  return false;
}

bool may_overwrite(const Footprint *footprint, Value *pointer) {
  return footprint->synchronizes || may_meet(&footprint->written, pointer);
}

bool may_observe(const Footprint *footprint, Value *pointer) {
  return footprint->synchronizes || may_meet(&footprint->read, pointer);
}
