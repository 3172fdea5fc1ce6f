// dots.h: what the files that turn a dot into a product share.
#ifndef KILN_PLAN_PRODUCTS_DOTS_H
#define KILN_PLAN_PRODUCTS_DOTS_H

#include "analysis/facts.h"
#include "ir/build.h"
#include "layout/matrix.h"

enum { FEEDS_DOT = 1, FED_BY_DOT = 2 }; // through a left operand

typedef struct {
  Kernel *kernel;
  const Facts *facts;
  int known_values;       // that have facts
  uint8_t *chained;       // by node
  const uint8_t *origins; // by value
  Map buffers;            // (tile, shared layout) to the buffer that holds it
} Dots;

// tiles.c
Value *reshaped(Builder *b, Value *tile, Shape shape);
// `order` must outlive the compilation.
Value *permuted(Builder *b, Value *tile, const int *order);
Value *summed(Builder *b, Value *tile, int axis);

// origins.c
Dots survey_dots(Kernel *kernel);
// Are these quantised weights, say? They can be unpacked in any layout.
bool is_unpacked(const Dots *d, const Value *tile);
// Of a right operand: do neighbouring columns, and not rows, come from one word?
bool is_packed_across_columns(const Dots *d, const Value *tile);
// Converts a product's operand. Where threads repeat each other's elements in the layout, and much
// work leads to the tile, it is marked FLAG_PLANNED: that work is to be done in another layout.
Value *convert_operand(const Dots *d, Builder *b, Value *tile, const Layout *layout);
// The tile before any transpositions, and whether their number is odd.
Value *before_transposes(Value *tile, bool *is_transposed);
// Along which threads will probably hold a matrix's neighbours: that of the load behind it.
int likely_fast_dim(const Dots *d, const Value *tile);
// The load from a buffer that gives the tile's elements in their order, or NULL.
const Node *staging_load(const Value *tile);

// orientation.c
void orient_product(const Dots *d, Node *dot);

// shares.c
void share_depth(const Dots *d, Node *dot);

// group_operands.c
Value *transposed_view(Builder *b, Value *buffer);
// In registers. A large one that all trips share is read from a buffer in each.
Value *warp_operand(Dots *d, Builder *b, Value *tile, int side, const Layout *layout);
// `direct` is the layout in which the operand may come from registers, or NULL.
Value *group_operand(Dots *d, Builder *b, Value *tile, int side, const Layout *direct);

// wave_operands.c
Value *wave_operand(Dots *d, Builder *b, const Node *dot, Value *tile, const MatrixTiling *tiling,
                    int side);

// scalar_products.c
Value *build_scalar_product(const Dots *d, Builder *b, const Node *dot, Value **x);

static inline bool is_zero(const Value *tile) {
  return made_by(tile, OP_CONST) && tile->node->attributes.number == 0;
}

static inline bool is_fp8(const Type *type) { return is_float(type) && element_bits(type) == 8; }

static inline Value *cast_to(Builder *b, Value *tile, Scalar element) {
  return build_unary(b, OP_CAST, with_element(b->kernel, tile->type, element), tile);
}

#endif
