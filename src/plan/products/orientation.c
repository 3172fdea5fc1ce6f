// orientation.c: computes a product as the transpose of its transpose, where that is faster.
#include "plan/products/dots.h"

static Value *transposed(Builder *b, Value *tile) {
  static const int swapped[] = {1, 0};
  return permuted(b, tile, swapped);
}

// Only a warpgroup's left operand can stay in registers, so unpacked weights change sides. So does
// a staged operand where the other has too few rows for a warpgroup, which then reads both in
// place.
static bool is_better_transposed(const Dots *d, const Node *dot) {
  const Shape *shape = &result(dot, 0)->type->shape;
  Value *right = operand(dot, 1);
  int warps = warps_at(d->kernel, dot->parent);
  if (!chip_has(d->kernel->chip, FEATURE_WARPGROUP_MMA) || shape->rank != 2 || warps < 4 ||
      shape->extent[1] < 16 * warps || defining_region(right) != dot->parent)
    return false;
  if (shape->extent[0] >= 64)
    return !d->chained[dot->id] && !is_unpacked(d, operand(dot, 0)) && is_unpacked(d, right);
  bool is_transposed;
  return shape->extent[0] >= 8 && shape->extent[0] <= 32 && element_bits(right->type) == 16 &&
         d->chained[dot->id] && staging_load(before_transposes(right, &is_transposed));
}

void orient_product(const Dots *d, Node *dot) {
  if (!is_better_transposed(d, dot)) return;
  Builder b = builder_before(d->kernel, dot);
  Value *left = transposed(&b, operand(dot, 1));
  dot->operands.items[1] = transposed(&b, operand(dot, 0));
  dot->operands.items[0] = left;
  dot->operands.items[2] = transposed(&b, operand(dot, 2));
  Value *product = result(dot, 0);
  dot->results.count = 0;
  b = builder_after(d->kernel, dot);
  replace_value(product, transposed(&b, add_result(d->kernel, dot, operand(dot, 2)->type)));
}
