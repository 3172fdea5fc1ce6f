// flights.c: an accumulator in flight may only go on to another product, or to a wait.
#include "plan/layouts/relations.h"
#include "plan/steps.h"

enum { ACCUMULATOR = 2 }; // among a product's operands

static bool spread(const Node **started, const Value *to, const Node *product) {
  if (!to || started[to->id]) return false;
  started[to->id] = product;
  spread(started, twin_of(to), product);
  return true;
}

static bool follow_operands(Kernel *kernel, const Node **started, const Node *node) {
  bool changed = node->op == OP_GROUP_MMA && spread(started, result(node, 0), node);
  for (int i = 0; i < node->operands.count && node->op != OP_GROUP_WAIT; i++) {
    const Node *product = operand(node, i) ? started[operand(node, i)->id] : NULL;
    if (!product || (node->op == OP_GROUP_MMA && i == ACCUMULATOR)) continue;
    if (!passed_to(node, i))
      fail(kernel->ctx, node->at,
           "this uses the result of the warpgroup_mma on line %d, which may still be in flight\n"
           "hint: use what warpgroup_mma_wait returns for it",
           product->at->line);
    changed |= spread(started, passed_to(node, i), product);
  }
  return changed;
}

void check_flights(Kernel *kernel) {
  const Node **started = NEW_ARRAY(kernel->ctx, const Node *, kernel->value_count);
  for (bool changed = true; changed;) {
    changed = false;
    for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
      changed |= follow_operands(kernel, started, node);
  }
}
