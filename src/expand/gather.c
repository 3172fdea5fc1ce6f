// gather.c: the ops whose data decide which element goes where.
#include "expand/expansion.h"
#include "layout/shuffle.h"
#include "layout/transfer.h"

// Within a warp, each result is chosen among all the registers that it may be in.
enum { MAX_CANDIDATE_BITS = 1, MAX_CHOICE_BITS = 6 };

static bool gathers_within_warps(const Layout *source, const Layout *indices, int axis) {
  Layout places, wanted = layout_off_axis(indices, axis, &source->dims);
  Bases axis_places;
  if (!find_places(source, &wanted, &places) || !find_dimension(source, axis, &axis_places))
    return false;
  places.level[LEVEL_REGISTER] = axis_places;
  uint32_t varying = 0;
  for (int level = 0; level < LEVEL_COUNT; level++)
    for (int i = 0; i < places.level[level].count; i++)
      varying |= place_register(places.level[level].basis[i]);
  int candidate_bits = __builtin_popcount(varying);
  return candidate_bits <= MAX_CANDIDATE_BITS ||
         candidate_bits + indices->level[LEVEL_REGISTER].count <= MAX_CHOICE_BITS;
}

// Dense, but for the bits that tell the blocks of a cluster apart. The layout is plain.
static SharedLayout block_dense_layout(const Layout *layout) {
  SharedLayout shared = {.dims = layout->dims};
  Span2 blocks = span_of(&layout->level[LEVEL_BLOCK]);
  for (int bit = 0, next = 0; bit < index_bits(&layout->dims); bit++) {
    uint64_t block = 0;
    add_basis(&shared.offsets, span_solve(&blocks, 1u << bit, &block) ? 0 : 1u << next++);
    if (blocks.rank) add_basis(&shared.blocks, (uint32_t)block);
  }
  return shared;
}

// Does each block hold all of the source that its indices can name?
static bool gathers_within_blocks(const Layout *source, const Layout *indices, int axis) {
  Layout wanted = layout_off_axis(indices, axis, &source->dims);
  const Bases *blocks = &source->level[LEVEL_BLOCK];
  uint32_t dividing = 0;
  for (int i = 0; i < blocks->count; i++) dividing |= blocks->basis[i];
  SharedLayout shared = block_dense_layout(source);
  return !dividing || (layout_is_plain(source) && !(dividing & dim_mask(&source->dims, axis)) &&
                       !reaches_other_blocks(&wanted, &shared));
}

Values expand_gather(Expansion *e, Node *node) {
  Value *source = operand(node, 0), *indices = operand(node, 1);
  if (gathers_within_warps(source->type->layout, indices->type->layout, node->attributes.axis))
    return (Values){0};
  if (!gathers_within_blocks(source->type->layout, indices->type->layout, node->attributes.axis)) {
    Layout whole = in_every_block(source->type->layout);
    source = convert_tiles(e, one_value(e, source), &whole).items[0];
  }
  SharedLayout shared = block_dense_layout(source->type->layout);
  Value *buffer = allocate_scratch(e, source->type, &shared);
  build_node(&e->builder, OP_BUFFER_STORE, OPERANDS(buffer, source));
  Value *gathered = build_value(&e->builder, OP_BUFFER_GATHER, result(node, 0)->type,
                                &node->attributes, OPERANDS(buffer, indices));
  build_node(&e->builder, OP_DEALLOCATE, OPERANDS(buffer));
  return one_value(e, gathered);
}

// Values outside the bins are not counted.
static Value *falls_in_bins(Builder *b, Value *values, int bins) {
  Scalar element = values->type->element;
  int bits = max_int(scalar_bits(element), 32);
  const Type *wide = with_element(b->kernel, values->type, integer_scalar(bits, false));
  return build_with(b, OP_LT, build_unary(b, OP_CAST, wide, values), bins);
}

Values expand_histogram(Expansion *e, Node *node) {
  Builder *b = &e->builder;
  const Type *wanted = result(node, 0)->type;
  Layout bin_layout = in_every_block(wanted->layout);
  Layout value_layout = in_every_block(operand(node, 0)->type->layout);
  Values inputs = one_value(e, operand(node, 0));
  if (operand(node, 1)) PUSH(e->ctx, inputs, operand(node, 1));
  inputs = convert_tiles(e, inputs, &value_layout);
  Value *values = inputs.items[0], *counted = falls_in_bins(b, values, wanted->shape.extent[0]);
  if (inputs.count > 1) counted = build_binary(b, OP_AND, counted, inputs.items[1]);

  const Type *bins = with_layout(e->kernel, wanted, &bin_layout);
  SharedLayout shared = dense_shared_layout(&bin_layout.dims, NULL);
  Value *buffer = allocate_scratch(e, bins, &shared);
  Value *zeros = build_number(b, bins, 0);
  Value *ones = build_number(b, with_element(e->kernel, values->type, bins->element), 1);
  build_node(b, OP_BUFFER_STORE, OPERANDS(buffer, zeros));
  build_node(b, OP_BUFFER_SCATTER, OPERANDS(buffer, values, counted, ones))->attributes.mode =
      ATOMIC_ADD;
  Value *counts = build_unary(b, OP_BUFFER_LOAD, wanted, buffer);
  build_node(b, OP_DEALLOCATE, OPERANDS(buffer));
  return one_value(e, counts);
}
