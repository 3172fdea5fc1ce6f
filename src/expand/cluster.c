// cluster.c: tiles and buffers that are divided differently among the blocks of a cluster.
//
// A block may read the buffers of the others, but writes only its own unless it scatters.
#include "expand/expansion.h"
#include "layout/transfer.h"

void build_cluster_barrier(Expansion *e) {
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

static void put_between_barriers(Expansion *e, Node *node) {
  build_cluster_barrier(e);
  e->builder.before = node->next;
  build_cluster_barrier(e);
}

Values expand_buffer_load(Expansion *e, Node *node) {
  if (reaches_other_blocks(result(node, 0)->type->layout, operand(node, 0)->type->shared))
    put_between_barriers(e, node);
  return (Values){0};
}

Values expand_indexed_access(Expansion *e, Node *node) {
  if (indexes_other_blocks(operand(node, 1)->type->layout, node->attributes.axis,
                           operand(node, 0)->type->shared)) {
    put_between_barriers(e, node);
    e->builder.before = node;
  }
  return node->op == OP_BUFFER_SCATTER ? expand_atomic(e, node) : (Values){0};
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
  uint32_t all = (uint32_t)low_bits(tile->type->layout->level[LEVEL_BLOCK].count);
  bool fills_each_part =
      (all & ~repeating_bits(tile->type->layout, LEVEL_BLOCK)) == dividing_blocks(shared);
  if (!fills_each_part || reaches_other_blocks(tile->type->layout, shared)) {
    Layout divided = divided_like(tile->type->layout, shared);
    if (layout_covers_tile(&divided))
      node->operands.items[1] = convert_tiles(e, one_value(e, tile), &divided).items[0];
  }
  return (Values){0};
}

static bool initialises_mbarrier(const Node *node) {
  for (int i = 0; i < node->regions.count; i++)
    for (const Node *inner = region(node, i)->first; inner; inner = inner->next)
      if (initialises_mbarrier(inner)) return true;
  return node->op == OP_MBARRIER_INIT;
}

static bool is_cluster_wait(const Node *node) {
  return node && node->op == OP_BARRIER && node->attributes.flags & FLAG_CLUSTER &&
         node->attributes.mode != BARRIER_ARRIVE;
}

// Has every block initialise its mbarriers before `user` signals one in another block.
static void await_initialisation(Expansion *e, Node *user) {
  while (user->parent->owner && !initialises_mbarrier(user->parent->owner))
    user = user->parent->owner;
  const Node *earlier = user->previous;
  while (earlier && !is_cluster_wait(earlier) && !initialises_mbarrier(earlier))
    earlier = earlier->previous;
  if (is_cluster_wait(earlier) || !e->kernel->options.auto_sync) return;
  e->builder.region = user->parent;
  e->builder.before = user;
  build_node(&e->builder, OP_PROXY_FENCE, 0, NULL);
  build_cluster_barrier(e);
  user->previous->attributes.flags |= FLAG_RELAXED;
}

Values expand_tma_load(Expansion *e, Node *node) {
  uint32_t all = (uint32_t)e->kernel->record.cluster_blocks - 1;
  if (node->attributes.axis || (node->attributes.flags & FLAG_CLUSTER &&
                                all & ~dividing_blocks(operand(node, 1)->type->shared)))
    await_initialisation(e, node);
  return (Values){0};
}

Values expand_try_cancel(Expansion *e, Node *node) {
  if (node->attributes.flags & FLAG_CLUSTER) await_initialisation(e, node);
  return (Values){0};
}

// An arrival in another block speaks for all warps, and no block may end while one can still come.
Values expand_mbarrier_arrive(Expansion *e, Node *node) {
  if (!node->attributes.axis) return (Values){0};
  if (e->kernel->options.auto_sync && !(node->attributes.flags & FLAG_EACH_WARP))
    build_node(&e->builder, OP_BARRIER, 0, NULL);
  await_initialisation(e, node);
  Region *body = e->builder.region = e->kernel->body;
  e->builder.before = body->last;
  if (!is_cluster_wait(body->last->previous)) build_cluster_barrier(e);
  return (Values){0};
}
