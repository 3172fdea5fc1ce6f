// near_bases.c: some chips take an address as a scalar base and 32 bits for each lane, and mask by
// range. That saves 64-bit arithmetic and branches, on the premise that the offsets fit.
#include "plan/premises.h"
#include "plan/steps.h"

typedef struct {
  Value *base;    // a scalar; NULL if the pointers have no such form
  Value *offsets; // i32, in the shape of the pointers; NULL for none
} Split;

static Split split_pointers(Builder *b, Premises *premises, Value *pointers) {
  const Node *node = pointers->node;
  if (!is_tile(pointers)) return (Split){pointers, NULL};
  if (!node || (node->op != OP_OFFSET && node->op != OP_BROADCAST && node->op != OP_RESHAPE &&
                node->op != OP_PERMUTE))
    return (Split){0};
  Split split = split_pointers(b, premises, operand(node, 0));
  const Type *type = with_element(b->kernel, pointers->type, SCALAR_I32);
  if (!split.base) return split;
  if (node->op != OP_OFFSET) {
    if (split.offsets)
      split.offsets = build_value(b, node->op, type, &node->attributes, OPERANDS(split.offsets));
    return split;
  }
  Value *step = operand(node, 1);
  if (made_by(step, OP_BROADCAST) && !is_tile(operand(step->node, 0)))
    return (Split){build_binary(b, OP_OFFSET, split.base, operand(step->node, 0)), split.offsets};
  if (launch_knowledge(premises, step) == KNOWN_NOT || element_bits(step->type) > 32)
    return (Split){0};
  step = build_unary(b, OP_CAST, type, step);
  split.offsets = split.offsets ? build_binary(b, OP_ADD, split.offsets, step) : step;
  return split;
}

void assume_near_bases(Kernel *kernel) {
  enum { REACH = INT32_MAX - 32 }; // in bytes, with room for one access
  if (!kernel->options.may_assume || !chip_has(kernel->chip, FEATURE_NEAR_ACCESS)) return;
  Premises premises = {.kernel = kernel};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if ((node->op != OP_LOAD && node->op != OP_STORE) || node->attributes.flags) continue;
    Builder b = builder_before(kernel, node);
    const Type *type = operand(node, 0)->type;
    Split split = split_pointers(&b, &premises, operand(node, 0));
    if (!split.base || !split.offsets) continue;
    int terms = kernel->record.premises.count;
    assume_within(&premises, split.offsets,
                  (Interval){0, REACH / element_bytes(pointee_type(kernel, type))});
    if (premises_are_full(&premises)) {
      retract_premises(&premises, terms);
      return;
    }
    node->operands.items[0] =
        build_binary(&b, OP_OFFSET, build_unary(&b, OP_BROADCAST, type, split.base), split.offsets);
    node->attributes.flags = FLAG_NEAR_BASE;
  }
}
