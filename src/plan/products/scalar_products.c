// scalar_products.c: products that no matrix instruction can do.
#include "base/bits.h"
#include "layout/tiler.h"
#include "plan/products/dots.h"

// Each thread takes a small square of results, which needs the fewest operands.
static Layout square_layout(const Kernel *kernel, const Node *dot, const Dims *dims) {
  int m = dims->rank - 2, n = dims->rank - 1;
  int counts[] = {0, log2_floor((uint64_t)kernel->chip->warp_size),
                  log2_ceil((uint64_t)warps_at(kernel, dot->parent))};
  counts[LEVEL_REGISTER] = index_bits(dims) - counts[LEVEL_LANE] - counts[LEVEL_WARP];
  Tiler tiler = {.layout.dims = *dims};
  for (int level = LEVEL_REGISTER; level <= LEVEL_WARP; level++)
    for (int i = 0; i < counts[level]; i++) {
      int dim = 2 * i < counts[level] ? n : m;
      for (int other = n; other >= 0 && !bits_left(&tiler, dim); other--) dim = other;
      deal_bits(&tiler, (Level)level, dim, 1);
    }
  return tiler.layout;
}

Value *build_scalar_product(const Dots *d, Builder *b, const Node *dot, Value **x) {
  Dims dims = dims_of(&x[2]->type->shape);
  Layout layout = square_layout(b->kernel, dot, &dims);
  for (int side = 0; side < 2; side++) {
    int dim = dims.rank - 1 - side;
    Dims own = dims_of(&x[side]->type->shape);
    Layout line = layout_squeeze(&layout, dim_mask(&dims, dim), &own);
    line = layout_spread(&line, dim_mask(&own, dim), &own, true);
    x[side] = convert_operand(d, b, cast_to(b, x[side], x[2]->type->element), &line);
  }
  x[2] = build_convert(b, x[2], &layout);
  return build_value(b, OP_SCALAR_DOT, x[2]->type, NULL, 3, x);
}
