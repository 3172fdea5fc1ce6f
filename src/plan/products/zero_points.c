// zero_points.c: `(weight - zero_point).to(half)` subtracts after the conversion, where that is
// exact. The weights are then plain fields of their words, which become halves two at a time.
#include "base/bits.h"
#include "plan/products/dots.h"
#include "plan/steps.h"

static bool converts_difference(const Node *node) {
  if (node->op != OP_CAST || node->attributes.flags || !made_by(operand(node, 0), OP_SUB))
    return false;
  const Type *from = operand(node, 0)->type, *to = result(node, 0)->type;
  return !is_float(from) && scalar_is_signed(from->element) && element_bits(from) > 8 &&
         is_float(to) && element_bits(to) == 16;
}

static bool is_exact_in(const Type *half, Interval range) {
  return range.low >= 0 && range.high <= INT64_C(1) << scalar_info[half->element].fraction_bits;
}

static bool repeats(const Value *tile, const Facts *facts) {
  Dims dims = dims_of(&tile->type->shape);
  return constant_bits(&facts[tile->id]) & low_bits(index_bits(&dims));
}

void subtract_zero_points_late(Kernel *kernel) {
  const Facts *facts = NULL;
  int known_values = kernel->value_count;
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!converts_difference(node) || operand(node, 0)->id >= known_values) continue;
    if (!facts) facts = find_facts(kernel);
    const Type *half = result(node, 0)->type;
    Value *weights = operand(operand(node, 0)->node, 0);
    Value *points = operand(operand(node, 0)->node, 1);
    if (made_by(points, OP_CONST) || !repeats(points, facts) ||
        !is_exact_in(half, facts[weights->id].range) || !is_exact_in(half, facts[points->id].range))
      continue;
    Builder b = builder_before(kernel, node);
    points = cast_to(&b, points, half->element);
    replace_value(result(node, 0),
                  build_binary(&b, OP_SUB, cast_to(&b, weights, half->element), points));
  }
  apply_replacements(kernel->body);
}
