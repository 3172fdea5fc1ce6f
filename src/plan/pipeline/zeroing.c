// zeroing.c: the matrix units would stand idle while the sums of a loop are set to zero.
#include "plan/steps.h"

enum { SUMS = 2, USES_SUMS = 3 };

static Node *product_that_adds_to(const Value *state) {
  for (Node *node = state->region->first; node; node = node->next)
    if (node->op == OP_GROUP_MMA && operand(node, SUMS) == state && !operand(node, USES_SUMS))
      return node;
  return NULL;
}

// The first trip's product overwrites the sums that the outer loop's last trip left, so only a loop
// without trips needs the zeros. From undefined sums, ptxas 12 would serialise the products.
static void overwrite_first(Kernel *kernel, Node *loop, Value *sums, int slot) {
  Value *zeros = operand(loop, 3 + slot);
  Node *product = product_that_adds_to(argument(region(loop, 0), 1 + slot));
  if (!product || !made_by(zeros, OP_CONST) || zeros->node->attributes.number) return;
  Node *outer = loop->parent->owner;
  Builder b = builder_before(kernel, outer);
  Value *stale = add_loop_state(kernel, outer, build_bits(&b, zeros->type, 0));
  loop->operands.items[3 + slot] = stale;
  const Type *flag = scalar_type(kernel, SCALAR_I1);
  Value *has_begun = add_loop_state(kernel, loop, build_bits(&b, flag, 0));
  Value *has_run = set_next_state(has_begun, build_bits(&b, flag, 1));
  product->operands.items[USES_SUMS] = has_begun;
  b = builder_after(kernel, sums->node);
  Node *branch = build_node(&b, OP_IF, OPERANDS(has_run));
  Value *outcomes[] = {hand_on(kernel, sums, branch), zeros};
  for (int i = 0; i < COUNT_OF(outcomes); i++) {
    Builder arm = builder_in(&b, add_region(kernel, branch));
    build_node(&arm, OP_YIELD, OPERANDS(outcomes[i]));
  }
  set_next_state(stale, sums);
}

// The stale sums hold their registers all round the outer loop, so nothing there may want as many.
static bool is_only_large_work(const Node *loop) {
  const Node *outer = loop->parent->owner;
  if (!outer || outer->op != OP_FOR) return false;
  for (const Node *node = loop->parent->first; node; node = next_nested(node, loop->parent))
    if ((node->op == OP_GROUP_MMA || node->op == OP_WARP_MMA || node->op == OP_REDUCE ||
         node->op == OP_SCAN) &&
        !is_inside(node->parent, loop))
      return false;
  return true;
}

void skip_zeroing(Kernel *kernel) {
  if (!chip_has(kernel->chip, FEATURE_WARPGROUP_MMA)) return;
  for (Node *loop = kernel->body->first; loop; loop = next_nested(loop, kernel->body)) {
    const Node *wait = loop->next;
    if (loop->op != OP_FOR || wait->op != OP_GROUP_WAIT || !is_only_large_work(loop)) continue;
    for (int i = 0; i < wait->operands.count; i++)
      if (operand(wait, i)->node == loop)
        overwrite_first(kernel, loop, result(wait, i), operand(wait, i)->index);
  }
}
