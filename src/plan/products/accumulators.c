// accumulators.c: lets a dot add to the sums that its result is added to.
#include "plan/products/dots.h"
#include "plan/steps.h"

void fuse_accumulators(Kernel *kernel) {
  const int *uses = count_uses(kernel);
  for (Node *sum = kernel->body->first; sum; sum = next_nested(sum, kernel->body))
    for (int side = 1; side >= 0 && sum->op == OP_ADD && !sum->attributes.rounding; side--) {
      Value *product = operand(sum, side);
      Node *dot = product->node;
      // The matrix units add fp8 products with few bits, which is why authors add them outside.
      if (!made_by(product, OP_DOT) || uses[product->id] != 1 || !is_zero(operand(dot, 2)) ||
          dot->parent != sum->parent || is_fp8(operand(dot, 0)->type))
        continue;
      Builder b = builder_before(kernel, sum);
      move_node(&b, dot);
      dot->operands.items[2] = operand(sum, 1 - side);
      replace_value(result(sum, 0), product);
      break;
    }
  apply_replacements(kernel->body);
}
