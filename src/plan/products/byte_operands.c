#include "plan/products/byte_operands.h"

#include "base/bits.h"
#include "layout/tiler.h"
#include "plan/products/dots.h"

Value *in_chain_order(Builder *b, Value *matrix, int depth_dim) {
  static const int orders[2][5] = {{0, 2, 1, 3, 4}, {0, 1, 3, 2, 4}};
  const Type *type = matrix->type;
  int blocks = type->shape.extent[depth_dim] / BYTE_BLOCK, other = type->shape.extent[!depth_dim];
  Shape split =
      depth_dim ? (Shape){5, {other, blocks, 2, 4, 2}} : (Shape){5, {blocks, 2, 4, 2, other}};
  matrix = permuted(b, reshaped(b, matrix, split), orders[depth_dim]);
  return build_unary(b, OP_RESHAPE, type, matrix);
}

// The load transposes pairs of columns, and each thread then parts the pairs.
Layout transposing_layout(const Builder *b, const Type *tile) {
  enum { K, N };
  Tiler tiler = {.layout.dims = dims_of(&tile->shape)};
  deal_bits(&tiler, LEVEL_REGISTER, N, 1);
  deal_bits(&tiler, LEVEL_REGISTER, K, 2);
  deal_bits(&tiler, LEVEL_LANE, K, 2);
  deal_bits(&tiler, LEVEL_LANE, N, 3);
  for (int left = log2_ceil((uint64_t)warps_at(b->kernel, b->region)); left > 0; left--)
    deal_bits(&tiler, LEVEL_WARP, bits_left(&tiler, N) ? N : K, 1);
  deal_rest(&tiler, K);
  deal_rest(&tiler, N);
  return tiler.layout;
}
