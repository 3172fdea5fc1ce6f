// cluster.c: tiles and buffers that are divided differently among the blocks of a cluster.
//
// A block may read the buffers of the others, but writes only its own.
#include "expand/expansion.h"
#include "layout/transfer.h"

void build_cluster_barrier(Expansion *e) {
  for (const Node *outer = e->builder.region->owner; outer; outer = outer->parent->owner)
    if (outer->op == OP_ROLES)
      fail(e->ctx, e->builder.at,
           "data cannot move between the blocks of a cluster inside warp_specialize");
  build_node(&e->builder, OP_BARRIER, 0, NULL)->attributes.flags = FLAG_CLUSTER;
}

Layout in_every_block(const Layout *layout) {
  Layout whole = plain_layout(layout);
  Bases *blocks = &whole.level[LEVEL_BLOCK];
  for (int i = 0; i < blocks->count; i++) {
    if (blocks->basis[i]) add_basis(&whole.level[LEVEL_REGISTER], blocks->basis[i]);
    blocks->basis[i] = 0;
  }
  return whole;
}

Values expand_buffer_load(Expansion *e, Node *node) {
  if (reaches_other_blocks(result(node, 0)->type->layout, operand(node, 0)->type->shared)) {
    build_cluster_barrier(e);
    e->builder.before = node->next;
    build_cluster_barrier(e);
  }
  return (Values){0};
}

// Much like `layout`, with each block holding what its part of the buffer does.
static Layout divided_like(const Layout *layout, const SharedLayout *shared) {
  Layout divided = in_every_block(layout);
  for (Bases *bases = divided.level; bases < divided.level + LEVEL_BLOCK; bases++) {
    for (int i = 0; i < bases->count; i++) {
      uint32_t block = apply_bases(&shared->blocks, bases->basis[i]);
      if (!block) continue;
      divided.level[LEVEL_BLOCK].basis[log2_floor(block)] = bases->basis[i];
      bases->basis[i] = 0;
    }
  }
  drop_repeated_registers(&divided);
  return divided;
}

Values expand_buffer_store(Expansion *e, Node *node) {
  const SharedLayout *shared = operand(node, 0)->type->shared;
  Value *tile = operand(node, 1);
  if (reaches_other_blocks(tile->type->layout, shared)) {
    Layout divided = divided_like(tile->type->layout, shared);
    if (layout_covers_tile(&divided))
      node->operands.items[1] = convert_tiles(e, one_value(e, tile), &divided).items[0];
  }
  return (Values){0};
}
