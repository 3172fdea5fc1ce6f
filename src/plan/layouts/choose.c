// choose.c: picks a layout for every open tile.
//
// Layouts flood along the edges between values and their users, heaviest edge first, so that where
// two floods meet, the conversion falls on a light one. The first floods start at the layouts that
// are fixed already; each later one at the largest tile still open. An access to global memory
// takes the layout that reaches it, unless converting to its own is cheaper.
#include <stdlib.h>

#include "analysis/access.h"
#include "analysis/alias.h"
#include "base/bits.h"
#include "plan/layouts/choice.h"
#include "plan/layouts/costs.h"
#include "plan/layouts/relations.h"
#include "plan/slice.h"

typedef struct {
  Node *node;
  int operand;
} Use;

// Forward, from the tile to one of its uses; or, without a use, back to the tile's definition.
typedef struct {
  int64_t weight;
  int order;
  Value *tile;
  Use use;
  const Layout *layout;
} Proposal;

typedef struct {
  LIST(Use) uses;
  Values sources; // what control flow passes to it
} Edges;

typedef struct {
  Kernel *kernel;
  const Facts *facts;
  Choice choice;
  Edges *edges;
  LIST(Proposal) heap;
  int proposals;
  Map demanded, shape_uses;
  Slice addresses, masks; // of all accesses
  int *depth;             // by value: the longest chain of arithmetic that ends in a free tile
  Footprint footprint;
  // By a tile's number of index bits, and by bit: the reductions that combine that bit alone.
  int exchanges[MAX_INDEX_BITS + 1][MAX_INDEX_BITS];
  const Layout *network[MAX_INDEX_BITS + 1]; // the first that was chosen to suit them
} Chooser;

// Weights are shifted by it.
static int bounded_depth(const Region *where) { return min_int(loop_depth(where), 8); }

static bool goes_first(const Proposal *a, const Proposal *b) {
  if (a->weight != b->weight) return a->weight > b->weight;
  if (!a->use.node != !b->use.node) return a->use.node;
  return a->order < b->order;
}

static void propose(Chooser *c, Value *tile, Use use, const Layout *layout) {
  int64_t bytes = shape_elements(&tile->type->shape) * element_bytes(tile->type);
  Proposal added = {bytes << 3 * bounded_depth(defining_region(tile)), c->proposals++, tile, use,
                    layout};
  PUSH(c->kernel->ctx, c->heap, added);
  int at = c->heap.count - 1;
  for (; at && goes_first(&added, &c->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
    c->heap.items[at] = c->heap.items[(at - 1) / 2];
  c->heap.items[at] = added;
}

static Proposal take_heaviest(Chooser *c) {
  Proposal *items = c->heap.items;
  Proposal top = items[0], last = items[--c->heap.count];
  int at = 0;
  for (int child = 1; child < c->heap.count; at = child, child = 2 * at + 1) {
    child += child + 1 < c->heap.count && goes_first(&items[child + 1], &items[child]);
    if (!goes_first(&items[child], &last)) break;
    items[at] = items[child];
  }
  items[at] = last;
  return top;
}

static void demand_operands(Chooser *c, const Node *node, const Layout *own);

static void demand(Chooser *c, Value *tile, const Layout *layout) {
  if (!layout || c->choice.of_value[tile->id]) return;
  if (!c->choice.is_free[tile->id]) {
    propose(c, tile, (Use){0}, layout);
    return;
  }
  const void *key[] = {tile, layout};
  void **seen = map_slot(c->kernel->ctx, &c->demanded, key, sizeof key);
  if (*seen) return;
  *seen = tile;
  demand_operands(c, tile->node, layout);
}

static void demand_operands(Chooser *c, const Node *node, const Layout *own) {
  for (int i = 0; i < node->operands.count; i++)
    demand(c, operand(node, i), layout_of_operand(c->kernel, node, i, own));
}

static void assign(Chooser *c, Value *tile, const Layout *layout) {
  if (!tile || !layout || c->choice.of_value[tile->id]) return;
  c->choice.of_value[tile->id] = layout;
  const Edges *edges = &c->edges[tile->id];
  for (int i = 0; i < edges->uses.count; i++) propose(c, tile, edges->uses.items[i], layout);
  for (int i = 0; i < edges->sources.count; i++) demand(c, edges->sources.items[i], layout);
  assign(c, twin_of(tile), layout);
}

static void settle(Chooser *c, const Node *node, const Layout *wish) {
  const Layout *own = legal_own_layout(c->kernel, node, wish);
  c->choice.of_node[node->id] = own;
  const Layout *given = layout_of_results(c->kernel, node, own);
  for (int i = 0; i < node->results.count; i++) assign(c, result(node, i), given);
  bool ends_flood = node->op == OP_CONVERT && node->attributes.flags & FLAG_PLANNED &&
                    !c->choice.is_free[operand(node, 0)->id];
  if (!ends_flood) demand_operands(c, node, own);
}

// What the kernel does with the index bits of tiles of one shape.
typedef struct {
  uint32_t combined; // by a reduction or scan
  uint32_t split;
  LIST(const Node *) accesses; // that no fixed layout reaches
} ShapeUses;

static ShapeUses *uses_of(Chooser *c, const Shape *shape) {
  void **slot = map_slot(c->kernel->ctx, &c->shape_uses, shape, sizeof *shape);
  if (!*slot) *slot = NEW(c->kernel->ctx, ShapeUses);
  return *slot;
}

// Follows the bit that is split back through the rearrangements that brought it last.
static void note_split(Chooser *c, const Node *split) {
  uint32_t bit = 1;
  for (const Node *node = split; node; node = operand(node, 0)->node) {
    if (node->op == OP_PERMUTE) {
      Dims dims = dims_of(&operand(node, 0)->type->shape);
      uint32_t moved = bit;
      for (bit = 1; permute_index(&dims, node->attributes.list, bit) != moved;) bit <<= 1;
    } else if (node->op == OP_SPLIT) {
      bit <<= node != split;
    } else if (node->op != OP_RESHAPE && node->op != OP_RESIZE) {
      return;
    }
    uses_of(c, &operand(node, 0)->type->shape)->split |= bit;
  }
}

// A split is free in registers, so its bit trades places with the last register that can go.
static Layout favour_splits(Layout layout, uint32_t split) {
  Bases *registers = &layout.level[LEVEL_REGISTER];
  int spare = registers->count - 1;
  for (Bases *bases = layout.level + LEVEL_WARP; bases > registers; bases--)
    for (int i = bases->count - 1; i >= 0; i--) {
      while (spare >= 0 && registers->basis[spare] & split) spare--;
      if (spare < 0 || !(bases->basis[i] & split)) continue;
      uint32_t bit = bases->basis[i];
      bases->basis[i] = registers->basis[spare];
      registers->basis[spare] = bit;
    }
  return layout;
}

// In a network of exchanges, such as a sort, they cost more than the accesses. So the bits that are
// exchanged most go to registers, and the least to warps. All tiles of that size then share it,
// since no flood passes from a sort's keys to the indices that travel with them.
static void favour_exchanges(Chooser *c, Layout *layout) {
  enum { MANY_EXCHANGES = 3, MAX_BASES = LEVEL_BLOCK * MAX_INDEX_BITS };
  const int *exchanges = c->exchanges[index_bits(&layout->dims)];
  const Layout **network = &c->network[index_bits(&layout->dims)];
  if (*network && (*network)->level[LEVEL_WARP].count == layout->level[LEVEL_WARP].count) {
    *layout = layout_reshape(*network, &layout->dims);
    return;
  }
  uint32_t sorted[MAX_BASES];
  int counts[MAX_BASES], count = 0;
  for (const Bases *bases = layout->level; bases < layout->level + LEVEL_BLOCK; bases++)
    for (int i = 0; i < bases->count; i++) {
      int at = count++, own = bases->basis[i] ? exchanges[log2_floor(bases->basis[i])] : 0;
      for (; at && counts[at - 1] < own; at--)
        counts[at] = counts[at - 1], sorted[at] = sorted[at - 1];
      counts[at] = own, sorted[at] = bases->basis[i];
    }
  if (!count || counts[0] < MANY_EXCHANGES) return;
  for (Bases *bases = layout->level + LEVEL_WARP; count; bases--)
    for (int i = bases->count; i > 0 && count; i--) bases->basis[i - 1] = sorted[--count];
  *network = intern_layout(c->kernel, layout);
}

static const Layout *own_wish(Chooser *c, const Node *node, const Value *tile) {
  const ShapeUses *uses = uses_of(c, &tile->type->shape);
  uint32_t undivided = uses->combined;
  Layout layout;
  if (node && is_tile_access(node)) layout = coalesced_layout(c->kernel, node, c->facts, undivided);
  else if (unloads_buffer(tile->node))
    layout = buffer_order_layout(c->kernel, tile->node, undivided);
  else layout = row_major_layout(c->kernel, defining_region(tile), tile->type, undivided);
  Layout splittable = favour_splits(layout, uses->split);
  if (!node || !is_tile_access(node) ||
      access_cost(node, c->facts, &splittable) <=
          access_cost(node, c->facts, &layout) +
              conversion_cost(&layout, &splittable, accessed_bytes(node)))
    layout = splittable;
  favour_exchanges(c, &layout);
  return intern_layout(c->kernel, &layout);
}

static bool is_open(const Chooser *c, const Node *node) {
  return principal_tile(node) && !c->choice.of_node[node->id] &&
         !(node->results.count && c->choice.is_free[result(node, 0)->id]);
}

typedef struct {
  const Layout *layout;
  int cost;
} Offer;

// The offered layout, the access's own, or one that coalesces too but leaves each warp its
// elements.
static Offer cheapest_for_access(Chooser *c, const Node *node, const Layout *offered) {
  uint32_t within_warps = ~UINT32_C(0);
  for (int i = 0; i < offered->level[LEVEL_WARP].count; i++)
    within_warps &= ~offered->level[LEVEL_WARP].basis[i];
  Layout local = coalesced_layout(c->kernel, node, c->facts, within_warps);
  const Layout *others[] = {own_wish(c, node, operand(node, 0)), intern_layout(c->kernel, &local)};
  Offer best = {offered, access_cost(node, c->facts, offered)};
  for (int i = 0; i < COUNT_OF(others); i++) {
    int cost = access_cost(node, c->facts, others[i]) +
               conversion_cost(offered, others[i], accessed_bytes(node));
    if (cost < best.cost) best = (Offer){others[i], cost};
  }
  return best;
}

static void offer(Chooser *c, const Node *node, const Layout *offered) {
  if (!offered) return;
  bool may_differ = is_tile_access(node) && !c->kernel->is_gluon;
  settle(c, node, may_differ ? cheapest_for_access(c, node, offered).layout : offered);
}

static void consider(Chooser *c, const Proposal *p) {
  const Node *user = p->use.node, *maker = p->tile->node;
  if (user && passed_to(user, p->use.operand)) {
    assign(c, passed_to(user, p->use.operand), p->layout);
  } else if (user) {
    if (is_open(c, user))
      offer(c, user, own_from_operand(c->kernel, user, p->use.operand, p->layout));
  } else if (!maker || !principal_tile(maker) || maker->op == OP_HISTOGRAM) {
    assign(c, p->tile, p->layout);
  } else if (is_open(c, maker)) {
    offer(c, maker, own_from_result(c->kernel, maker, p->layout));
  }
}

static void flood(Chooser *c) {
  while (c->heap.count) {
    Proposal heaviest = take_heaviest(c);
    consider(c, &heaviest);
  }
}

// A few entries of a table, such as page numbers, are read again sooner than they are converted.
static bool looks_up_indices(const Chooser *c, const Node *node) {
  enum { FEW_INDICES = 128 };
  const Type *type = result(node, 0)->type;
  return node->op == OP_LOAD && !c->kernel->is_gluon && !has_effects(node) && !is_float(type) &&
         shape_elements(&type->shape) <= FEW_INDICES && slice_has(&c->addresses, node) &&
         !may_overwrite(&c->footprint, operand(node, 0));
}

static bool gives_free_tile(const Chooser *c, const Node *node) {
  if (node->results.count != 1 || !is_tile(result(node, 0)) || result(node, 0)->type->layout)
    return false;
  if (node->op == OP_BROADCAST) return true;
  if (!is_formula(node) && !looks_up_indices(c, node)) return false;
  for (int i = 0; i < node->operands.count; i++)
    if (is_tile(operand(node, i)) && !c->choice.is_free[operand(node, i)->id]) return false;
  return true;
}

// A long formula, such as that of random numbers, costs more to evaluate twice than to convert.
static bool is_too_long(Chooser *c, const Node *node) {
  enum { LONGEST_CHAIN = 16 };
  int *depth = &c->depth[result(node, 0)->id];
  for (int i = 0; i < node->operands.count && node->op != OP_BROADCAST; i++)
    if (is_tile(operand(node, i))) *depth = max_int(*depth, c->depth[operand(node, i)->id]);
  *depth += has_trait(node, ELEMENTWISE);
  return *depth > LONGEST_CHAIN && !c->kernel->is_gluon && !slice_has(&c->addresses, node) &&
         !slice_has(&c->masks, node);
}

static void survey(Chooser *c, Node *node) {
  Context *ctx = c->kernel->ctx;
  if (gives_free_tile(c, node) && !is_too_long(c, node))
    c->choice.is_free[result(node, 0)->id] = true;
  for (int i = 0; i < node->operands.count; i++) {
    if (!is_tile(operand(node, i))) continue;
    PUSH(ctx, c->edges[operand(node, i)->id].uses, (Use){node, i});
    const Value *target = passed_to(node, i);
    if (target) PUSH(ctx, c->edges[target->id].sources, operand(node, i));
  }
  if (node->op == OP_SPLIT) note_split(c, node);
  if (node->op == OP_REDUCE || node->op == OP_SCAN) {
    const Shape *shape = &operand(node, 0)->type->shape;
    Dims dims = dims_of(shape);
    uint32_t axis = dim_mask(&dims, node->attributes.axis);
    uses_of(c, shape)->combined |= axis;
    if (is_power_of_two(axis)) c->exchanges[index_bits(&dims)][log2_floor(axis)]++;
  }
}

// Calls `act` on the tiles that the node defines, its regions' arguments included.
static void each_defined_tile(Chooser *c, const Node *node, void (*act)(Chooser *, Value *)) {
  for (int r = -1; r < node->regions.count; r++) {
    const Values *values = r < 0 ? &node->results : &region(node, r)->arguments;
    for (int i = 0; i < values->count; i++)
      if (is_tile(values->items[i])) act(c, values->items[i]);
  }
}

static void assign_fixed(Chooser *c, Value *tile) { assign(c, tile, tile->type->layout); }

static void assign_leftover(Chooser *c, Value *tile) {
  if (c->choice.is_free[tile->id] || c->choice.of_value[tile->id]) return;
  assign(c, tile, own_wish(c, NULL, tile));
  flood(c);
}

typedef struct {
  int64_t rank;
  const Node *node;
} Seed;

static bool has_neighbours(const Chooser *c, const Node *access) {
  const Value *pointer = operand(access, 0);
  Dims dims = dims_of(&pointer->type->shape);
  for (int bit = 0; bit < index_bits(&dims); bit++)
    if (abs(c->facts[pointer->id].step[bit]) == accessed_bytes(access)) return true;
  return false;
}

// Larger tiles first, since smaller ones follow from them. Among equals: accesses to neighbours,
// then inner loops, then narrow elements, whose wide vectors suit the other accesses too. A ragged
// row's vectors do not suit one that is not aligned.
static Seed seed_of(const Chooser *c, const Node *node) {
  const Type *type = principal_tile(node)->type;
  Dims dims = dims_of(&type->shape);
  int opinion = is_tile_access(node) ? 2 + has_neighbours(c, node) : unloads_buffer(node);
  int bytes = is_tile_access(node) ? accessed_bytes(node) : element_bytes(type);
  if (opinion == 3 && !has_ragged_end(node, c->facts)) opinion++;
  return (Seed){((index_bits(&dims) * 8 + opinion) * 16 + bounded_depth(node->parent)) * 16 - bytes,
                node};
}

static int compare_seeds(const void *left, const void *right) {
  const Seed *a = left, *b = right;
  return a->rank != b->rank ? (a->rank > b->rank ? -1 : 1) : a->node->id - b->node->id;
}

// What the accesses to tiles of one shape would cost together if this layout reached them all.
static int64_t price_of(Chooser *c, const ShapeUses *uses, const Layout *layout) {
  int64_t price = 0;
  EACH_ITEM (access, uses->accesses)
    price += (int64_t)cheapest_for_access(c, *access, layout).cost
             << 3 * bounded_depth((*access)->parent);
  return price;
}

// Many loads that agree should not each be converted for one store that differs. So the first
// access of a shape gives way to a load whose layout is clearly cheaper for all.
static const Node *best_seed(Chooser *c, const Node *first) {
  enum { MOST_TRIED = 4 };
  ShapeUses *uses = uses_of(c, &principal_tile(first)->type->shape);
  if (!is_tile_access(first) || uses->accesses.count < 2 || c->kernel->is_gluon) return first;
  const Layout *tried[MOST_TRIED] = {own_wish(c, first, principal_tile(first))};
  const Node *best = first;
  int64_t least = price_of(c, uses, tried[0]) * 7 / 8;
  for (int i = 0, count = 1; i < uses->accesses.count && count < MOST_TRIED; i++) {
    const Node *other = uses->accesses.items[i];
    if (other->op != OP_LOAD) continue;
    tried[count] = own_wish(c, other, principal_tile(other));
    int same = 0;
    while (tried[same] != tried[count]) same++;
    if (same < count || !is_open(c, other)) continue;
    int64_t price = price_of(c, uses, tried[count++]);
    if (price < least) best = other, least = price;
  }
  uses->accesses.count = 0;
  return best;
}

static void sow(Chooser *c, const Node *node) {
  if (is_open(c, node)) settle(c, node, own_wish(c, node, principal_tile(node)));
  flood(c);
}

Choice choose_layouts(Kernel *kernel) {
  Context *ctx = kernel->ctx;
  Region *body = kernel->body;
  Chooser c = {.kernel = kernel,
               .facts = find_facts(kernel),
               .choice = {NEW_ARRAY(ctx, bool, kernel->value_count),
                          NEW_ARRAY(ctx, const Layout *, kernel->value_count),
                          NEW_ARRAY(ctx, const Layout *, kernel->node_count)},
               .footprint = kernel_footprint(kernel),
               .depth = NEW_ARRAY(ctx, int, kernel->value_count),
               .edges = NEW_ARRAY(ctx, Edges, kernel->value_count)};
  c.addresses = c.masks = slice_from(ctx, body->first);
  for (const Node *node = body->first; node; node = next_nested(node, body)) {
    if (!is_tile_access(node)) continue;
    add_value_to_slice(&c.addresses, operand(node, 0));
    add_value_to_slice(&c.masks, operand(node, 1));
  }
  for (Node *node = body->first; node; node = next_nested(node, body)) survey(&c, node);

  LIST(Seed) seeds = {0};
  for (const Node *node = body->first; node; node = next_nested(node, body)) {
    each_defined_tile(&c, node, assign_fixed);
    if (!is_open(&c, node)) continue;
    const Layout *fixed = principal_tile(node)->type->layout;
    if (fixed) settle(&c, node, fixed);
    else PUSH(ctx, seeds, seed_of(&c, node));
  }
  flood(&c);

  if (seeds.count) qsort(seeds.items, (size_t)seeds.count, sizeof(Seed), compare_seeds);
  EACH_ITEM (seed, seeds)
    if (is_tile_access(seed->node) && is_open(&c, seed->node) && seed->node->op != OP_COPY_ASYNC)
      PUSH(ctx, uses_of(&c, &principal_tile(seed->node)->type->shape)->accesses, seed->node);
  EACH_ITEM (seed, seeds) {
    if (is_open(&c, seed->node)) sow(&c, best_seed(&c, seed->node));
    sow(&c, seed->node);
  }
  for (const Node *node = body->first; node; node = next_nested(node, body))
    each_defined_tile(&c, node, assign_leftover);
  return c.choice;
}
