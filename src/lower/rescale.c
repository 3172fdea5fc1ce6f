// rescale.c: an online softmax multiplies its sums by exp(old maximum - new maximum), which is 1 on
// most trips. A warp skips that product when it is 1 in every lane.
#include "base/bits.h"
#include "lower/ops.h"

enum { FEWEST_PRODUCTS = 8, MOST_STEPS = 8 }; // for each factor; from the factor to the difference

static bool is_maximum_of(const Value *value, const Value *earlier) {
  if (made_by(value, OP_SELECT))
    return is_maximum_of(operand(value->node, 1), earlier) ||
           is_maximum_of(operand(value->node, 2), earlier);
  return made_by(value, OP_MAX) &&
         (operand(value->node, 0) == earlier || operand(value->node, 1) == earlier);
}

static bool follows_running_maximum(const Value *value, int steps) {
  const Node *node = value->node;
  if (!node || !steps || !(has_trait(node, ELEMENTWISE | REARRANGES) || node->op == OP_CONVERT))
    return false;
  if (node->op == OP_SUB)
    return !operand(node, 0)->node && is_maximum_of(operand(node, 1), operand(node, 0));
  for (int i = 0; i < node->operands.count; i++)
    if (follows_running_maximum(operand(node, i), steps - 1)) return true;
  return false;
}

// Is the factor other than 1 in some register? NULL if there are too many factors to ask.
static Term *changes_anything(Lowering *l, const Value *factor) {
  const int64_t one = 0x3F800000;
  Term **terms = terms_of(l, factor), *changes = term_bool(l->thread, false);
  int count = 0, distinct = 0;
  EACH_REGISTER (reg, l, factor->type) {
    int first = 0;
    while (terms[first] != terms[reg]) first++;
    count++;
    if (first < reg) continue;
    distinct++;
    changes = term_unsigned(l->thread, T_OR, changes, term_with(l->thread, T_NE, terms[reg], one));
  }
  return count >= FEWEST_PRODUCTS * distinct ? changes : NULL;
}

// Beside a warp's own products, ptxas would load their operands ahead of the branch, and spill.
static bool is_beside_group_product(const Node *node) {
  for (const Node *other = node->parent->first; other; other = other->next)
    if (other->op == OP_GROUP_MMA) return true;
  return false;
}

static bool lower_rescaling(Lowering *l, const Node *node) {
  const Type *type = result(node, 0)->type;
  if (!l->target->any_lane || type->element != SCALAR_F32 || !type->layout ||
      node->attributes.flags)
    return false;
  int side = made_by(operand(node, 1), OP_BROADCAST);
  const Value *factor = operand(node, side);
  if (!made_by(factor, OP_BROADCAST) || made_by(operand(node, !side), OP_BROADCAST) ||
      !follows_running_maximum(factor, MOST_STEPS) || !is_beside_group_product(node))
    return false;
  // Rows of padding would vote with what nothing has written.
  if (!is_power_of_two((uint64_t)shape_elements(&operand(factor->node, 0)->type->shape)))
    return false;
  Term *changes = changes_anything(l, factor);
  if (!changes) return false;
  Instr *branch = begin_if(l->thread, l->target->any_lane(l, changes));
  branch->uniform = true;
  lower_arithmetic(l, node);
  Term **out = terms_of(l, result(node, 0));
  begin_else(l->thread, branch, term_count(type), out);
  Term **merged = end_if(l->thread, branch, terms_of(l, operand(node, !side)));
  EACH_REGISTER (reg, l, type) out[reg] = merged[reg];
  return true;
}

void lower_multiply(Lowering *l, const Node *node) {
  if (!lower_rescaling(l, node)) lower_arithmetic(l, node);
}
