// issuers.c: a warp that issues every box of a store starts its next products late, and holds up
// its warpgroup. So the warps of a Gluon kernel take a box each, where its author cannot tell.
#include "plan/steps.h"

static bool is_under_branch(const Node *node) {
  for (node = node->parent->owner; node; node = node->parent->owner)
    if (node->op == OP_IF) return true;
  return false;
}

// Might the author count on the one thread that issues a store being the one that waits for it?
static bool relies_on_leader(const Node *node) {
  if (node->op == OP_ALLOCATE) return node->attributes.flags & FLAG_PLANNED;
  if (node->op == OP_TMA_WAIT)
    return node->attributes.flags & FLAG_COMPLETE || is_under_branch(node);
  return node->op == OP_ROLES;
}

// Only the first warp acquires a tensor map that the kernel makes.
static bool may_spread(const Kernel *kernel, const Node *store) {
  const Value *descriptor = operand(store, 0);
  return !descriptor->node && descriptor->region == kernel->body && loop_around(store) &&
         !is_under_branch(store);
}

void spread_stores(Kernel *kernel) {
  if (!kernel->options.auto_sync || kernel->record.cluster_blocks > 1) return;
  bool multiplies = false;
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (relies_on_leader(node)) return;
    multiplies |= node->op == OP_GROUP_MMA;
  }
  if (!multiplies) return;
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_TMA_STORE && may_spread(kernel, node))
      node->attributes.flags |= FLAG_EACH_WARP;
}
