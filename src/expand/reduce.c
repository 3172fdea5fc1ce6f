// reduce.c: each warp reduces what it holds, the partial results are brought into every warp that
// needs them, and those reduce again. That takes one trip through shared memory.
#include "expand/expansion.h"

// Up to four partial results come with one load, which beats shuffling them.
enum { PARTIAL_REGISTER_BITS = 2 };

// Reduces the bits of the axis that are not in `kept`.
static Values reduce_in_warps(Expansion *e, const Node *model, Values tiles, uint32_t kept) {
  const Type *type = tiles.items[0]->type;
  const Dims *dims = &type->layout->dims;
  int axis = model->attributes.axis;
  uint32_t reduced = dim_mask(dims, axis) & ~kept;
  Shape shape = result(model, 0)->type->shape;
  if (kept) {
    // A partial result is real if the first of its elements is.
    uint32_t gaps = reduced >> dim_shift(dims, axis);
    shape = type->shape;
    shape.extent[axis] = 1;
    while (spread_bits((uint32_t)shape.extent[axis], gaps) < (uint32_t)type->shape.extent[axis])
      shape.extent[axis]++;
  }
  Dims left = dims_of(&shape);
  Layout layout = layout_squeeze(type->layout, reduced, &left);
  return build_like(e, model, tiles, &shape, &layout)->results;
}

Values expand_reduce(Expansion *e, Node *node) {
  Layout layout = plain_layout(operand(node, 0)->type->layout);
  int axis = node->attributes.axis;
  Values tiles = convert_tiles(e, node->operands, &layout);
  uint32_t kept = bits_beyond_warp(&layout, dim_mask(&layout.dims, axis));
  if (kept) {
    tiles = reduce_in_warps(e, node, tiles, kept);
    const Layout *partial = tiles.items[0]->type->layout;
    layout = localize_bits(partial, dim_mask(&partial->dims, axis), PARTIAL_REGISTER_BITS);
    tiles = convert_tiles(e, tiles, &layout);
  }
  tiles = reduce_in_warps(e, node, tiles, 0);
  const Layout *wanted = result(node, 0)->type->layout;
  return wanted ? convert_tiles(e, tiles, wanted) : tiles;
}
