// scalar_products.c: products that no matrix instruction can do.
#include "base/bits.h"
#include "layout/tiler.h"
#include "plan/pipeline/streams.h"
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

// Operands that fill many registers are all stored before any is read, so that no barrier keeps the
// assembler from reading them piece by piece among the multiplications.
static bool is_worth_storing(const Kernel *kernel, Value *tile, const Layout *line) {
  enum { MANY_REGISTERS = 64, SHARE_OF_MEMORY = 4 };
  bool is_transposed;
  int64_t bytes = (int64_t)element_bytes(tile->type) << index_bits(&line->dims);
  return register_count(line) >= MANY_REGISTERS &&
         !staging_load(before_transposes(tile, &is_transposed)) &&
         bytes <= kernel->chip->shared_bytes / SHARE_OF_MEMORY;
}

Value *build_scalar_product(const Dots *d, Builder *b, const Node *dot, Value **x) {
  Dims dims = dims_of(&x[2]->type->shape);
  Layout layout = square_layout(b->kernel, dot, &dims), lines[2];
  Value *buffers[2] = {NULL, NULL};
  for (int side = 0; side < 2; side++) {
    int dim = dims.rank - 1 - side;
    Dims own = dims_of(&x[side]->type->shape);
    Layout line = layout_squeeze(&layout, dim_mask(&dims, dim), &own);
    lines[side] = layout_spread(&line, dim_mask(&own, dim), &own, true);
    bool is_stored = dims.rank == 2 && is_worth_storing(b->kernel, x[side], &lines[side]);
    x[side] = cast_to(b, x[side], x[2]->type->element);
    if (!is_stored) continue;
    Builder storing = *b;
    storing.reason = "every thread reads many elements of this operand";
    int fast_dim = likely_fast_dim(d, x[side]);
    buffers[side] = build_allocate(&storing, staging_type(b->kernel, x[side]->type, fast_dim));
    build_node(&storing, OP_BUFFER_STORE, OPERANDS(buffers[side], x[side]));
  }
  x[2] = build_convert(b, x[2], &layout);
  for (int side = 0; side < 2; side++) {
    if (buffers[side]) x[side] = build_unary(b, OP_BUFFER_LOAD, x[side]->type, buffers[side]);
    x[side] = convert_operand(d, b, x[side], &lines[side]);
  }
  return build_value(b, OP_SCALAR_DOT, x[2]->type, NULL, 3, x);
}
