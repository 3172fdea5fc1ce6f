// tiles.c: shapes and layouts for the steps of an expansion.
#include "expand/expansion.h"

// The register bits up to which warps rather repeat each other's work than divide it.
enum { MAX_REPEATED_REGISTER_BITS = 5 };

Values one_value(Expansion *e, Value *value) {
  Values values = {0};
  PUSH(e->ctx, values, value);
  return values;
}

Shape shape_of_dims(const Dims *dims) {
  Shape shape = {.rank = dims->rank};
  for (int d = 0; d < dims->rank; d++) shape.extent[d] = 1 << dims->bits[d];
  return shape;
}

static Value *reinterpret(Expansion *e, Op op, Value *tile, Shape shape) {
  Dims dims = dims_of(&shape);
  Layout layout = layout_reshape(tile->type->layout, &dims);
  return build_unary(&e->builder, op, with_shape(e->kernel, tile->type, &shape, &layout), tile);
}

Value *recast_shape(Expansion *e, Value *tile, const Shape *shape) {
  if (shape_equal(&tile->type->shape, shape)) return tile;
  Dims dims = dims_of(shape);
  tile = reinterpret(e, OP_RESIZE, tile, shape_of_dims(&tile->type->layout->dims));
  tile = reinterpret(e, OP_RESHAPE, tile, shape_of_dims(&dims));
  return reinterpret(e, OP_RESIZE, tile, *shape);
}

Values recast_shapes(Expansion *e, Values tiles, const Shape *shape) {
  Values recast = {0};
  for (int i = 0; i < tiles.count; i++)
    PUSH(e->ctx, recast, recast_shape(e, tiles.items[i], shape));
  return recast;
}

Node *build_like(Expansion *e, const Node *model, Values operands, const Shape *shape,
                 const Layout *layout) {
  Node *node = build_node(&e->builder, model->op, operands.count, operands.items);
  node->attributes = model->attributes;
  clone_region(e->kernel, region(model, 0), node, &(Copies){0});
  for (int i = 0; i < operands.count; i++)
    add_result(e->kernel, node, with_shape(e->kernel, operands.items[i]->type, shape, layout));
  return node;
}

// Each basis keeps the bit that it adds to the span of those before it.
Layout plain_layout(const Layout *layout) {
  if (layout_is_plain(layout)) return *layout;
  Layout plain = *layout;
  Span2 span = {0};
  uint32_t taken = 0;
  for (Bases *bases = plain.level; bases < plain.level + LEVEL_COUNT; bases++) {
    for (int i = 0; i < bases->count; i++) {
      span_add(&span, bases->basis[i], 0);
      bases->basis[i] = 0;
      for (int bit = 0; bit < MAX_INDEX_BITS; bit++)
        if (span.vector[bit] && !(taken >> bit & 1)) bases->basis[i] = UINT32_C(1) << bit;
      taken |= bases->basis[i];
    }
  }
  return plain;
}

uint32_t bits_beyond_warp(const Layout *layout, uint32_t mask) {
  uint32_t bits = 0;
  for (int level = LEVEL_WARP; level < LEVEL_COUNT; level++)
    for (int i = 0; i < layout->level[level].count; i++) bits |= layout->level[level].basis[i];
  return bits & mask;
}

static uint32_t *find_free(Bases *bases) {
  for (int i = 0; i < bases->count; i++)
    if (!bases->basis[i]) return &bases->basis[i];
  return NULL;
}

static uint32_t *find_outside(Bases *bases, uint32_t mask) {
  for (int i = bases->count - 1; i >= 0; i--)
    if (bases->basis[i] & ~mask) return &bases->basis[i];
  return NULL;
}

static void localize_bit(Layout *layout, uint32_t *holder, uint32_t mask, bool prefers_register) {
  Bases *registers = &layout->level[LEVEL_REGISTER], *lanes = &layout->level[LEVEL_LANE];
  bool has_room = registers->count < MAX_REPEATED_REGISTER_BITS;
  uint32_t *place = prefers_register && has_room ? NULL : find_free(lanes);
  if (!place && !has_room) place = find_outside(registers, mask);
  if (!place && !has_room) place = find_outside(lanes, mask);
  if (!place) place = &registers->basis[registers->count++];
  uint32_t displaced = *place;
  *place = *holder;
  *holder = displaced;
}

Layout localize_bits(const Layout *layout, uint32_t mask, int register_bits) {
  Layout local = *layout;
  for (Bases *bases = local.level + LEVEL_WARP; bases < local.level + LEVEL_COUNT; bases++)
    for (int i = 0; i < bases->count; i++)
      if (bases->basis[i] & mask) localize_bit(&local, &bases->basis[i], mask, register_bits-- > 0);
  return local;
}
