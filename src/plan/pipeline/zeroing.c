// zeroing.c: the matrix units would stand idle while the sums of a loop are set to zero.
#include "plan/steps.h"

enum { SUMS = 2, USES_SUMS = 3 };

static Node *product_that_adds_to(const Value *state) {
  for (Node *node = state->region->first; node; node = node->next)
    if (node->op == OP_GROUP_MMA && operand(node, SUMS) == state && !operand(node, USES_SUMS))
      return node;
  return NULL;
}

// The first trip's product overwrites the sums, so only a loop without trips needs the zeros.
static void overwrite_first(Kernel *kernel, Node *loop, Value *sums, int slot) {
  Value *zeros = operand(loop, 3 + slot);
  Node *product = product_that_adds_to(argument(region(loop, 0), 1 + slot));
  if (!product || !made_by(zeros, OP_CONST) || zeros->node->attributes.number) return;
  Builder b = builder_before(kernel, loop);
  loop->operands.items[3 + slot] =
      build_value(&b, OP_CONST, zeros->type, &(Attributes){.flags = FLAG_UNDEFINED}, 0, NULL);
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
}

void skip_zeroing(Kernel *kernel) {
  if (!chip_has(kernel->chip, FEATURE_WARPGROUP_MMA)) return;
  for (Node *loop = kernel->body->first; loop; loop = next_nested(loop, kernel->body)) {
    const Node *wait = loop->next;
    if (loop->op != OP_FOR || wait->op != OP_GROUP_WAIT) continue;
    for (int i = 0; i < wait->operands.count; i++)
      if (operand(wait, i)->node == loop)
        overwrite_first(kernel, loop, result(wait, i), operand(wait, i)->index);
  }
}
