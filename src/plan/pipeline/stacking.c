// stacking.c: makes one load of blocks that the kernel loads by a descriptor and then concatenates.
//
// The copy engine then lays them one below the other in one buffer, as the pages of a cache must be
// for a product to read them in place. A concatenation is a join whose new dimension moves to the
// front; longer ones are trees of those, and merge from the leaves.
#include "base/bits.h"
#include "ir/tensor_map.h"
#include "plan/steps.h"

enum { SWIZZLE_ROWS = 8 }; // after which the pattern repeats

// The load that gives the tile's elements in their order, to nothing else.
static Node *sole_load(const Value *tile, const int *uses) {
  while (made_by(tile, OP_RESHAPE) && uses[tile->id] == 1) tile = operand(tile->node, 0);
  return made_by(tile, OP_DESCRIPTOR_LOAD) && uses[tile->id] == 1 ? tile->node : NULL;
}

static bool moves_last_to_front(const Node *permute) {
  int rank = result(permute, 0)->type->shape.rank;
  for (int d = 0; d < rank; d++)
    if (permute->attributes.list[d] != (d + rank - 1) % rank) return false;
  return true;
}

static bool is_stackable(const Type *descriptor) {
  const Shape *block = &descriptor->shape;
  TensorMapForm form;
  if (block->rank < 2 || !tensor_map_form(descriptor, &form) || !form.swizzle_bytes) return false;
  int rows = block->extent[block->rank - 2];
  return rows >= SWIZZLE_ROWS && is_power_of_two((uint64_t)rows) &&
         shape_elements(block) == (int64_t)rows * block->extent[block->rank - 1];
}

static bool can_wait_until(const Node *load, const Node *place) {
  if (load->parent != place->parent) return false;
  while (load != place && !has_effects(load)) load = load->next;
  return load == place;
}

static bool stack_pair(Kernel *kernel, Node *permute, const int *uses) {
  const Value *pair = operand(permute, 0);
  if (!made_by(pair, OP_JOIN) || uses[pair->id] != 1 || !moves_last_to_front(permute)) return false;
  Node *upper = sole_load(operand(pair->node, 0), uses);
  Node *lower = sole_load(operand(pair->node, 1), uses);
  if (!upper || !lower || operand(upper, 0) != operand(lower, 0) ||
      !is_stackable(operand(upper, 0)->type) || !can_wait_until(upper, permute) ||
      !can_wait_until(lower, permute))
    return false;
  Values operands = {0};
  for (int i = 0; i < upper->operands.count; i++) PUSH(kernel->ctx, operands, operand(upper, i));
  for (int i = 1; i < lower->operands.count; i++) PUSH(kernel->ctx, operands, operand(lower, i));
  const Type *half = result(upper, 0)->type;
  Shape shape = half->shape;
  shape.extent[shape.rank - 2] *= 2;
  Builder b = builder_before(kernel, permute);
  b.at = upper->at;
  Value *both = build_value(&b, OP_DESCRIPTOR_LOAD, with_shape(kernel, half, &shape, NULL), NULL,
                            operands.count, operands.items);
  replace_value(result(permute, 0), build_unary(&b, OP_RESHAPE, result(permute, 0)->type, both));
  return true;
}

void stack_loads(Kernel *kernel) {
  for (bool has_merged = true; has_merged;) {
    const int *uses = NULL;
    has_merged = false;
    for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
      if (node->op != OP_PERMUTE) continue;
      if (!uses) uses = count_uses(kernel);
      has_merged |= stack_pair(kernel, node, uses);
    }
    if (has_merged) clean_up(kernel);
  }
}
