// pressure.c: each tile is live from the node that makes it to the last one that uses it, or to the
// end of a loop that uses it again and again. Tiles that follow from indices and scalars count for
// nothing, since the assembler works them out where they are needed.
#include "plan/pipeline/pressure.h"

#include "base/bits.h"

// The assembler keeps products out of the first 24 registers, and needs room to align them.
enum { SCALAR_REGISTERS = 32 };
enum { CHEAP_DEPTH = 12 }; // enough for masks and addresses, and not for random numbers

typedef struct {
  int first, last;
} Range;

typedef struct {
  Range *of_node, *of_value;
  int *weight, *depth; // by value; the depth of a cheap one
  int position;
} Ranges;

int tile_registers(const Type *type) {
  int64_t bits = (int64_t)register_count(type->layout) * element_bits(type);
  int64_t padded = INT64_C(1) << index_bits(&type->layout->dims);
  return (int)((bits * shape_elements(&type->shape) / padded + 31) / 32);
}

static bool is_loop(const Node *node) { return node->op == OP_FOR || node->op == OP_WHILE; }

static void number_nodes(Ranges *r, const Region *within) {
  for (const Node *node = within->first; node; node = node->next) {
    r->of_node[node->id].first = r->position++;
    for (int i = 0; i < node->regions.count; i++) number_nodes(r, region(node, i));
    r->of_node[node->id].last = r->position - 1;
  }
}

static bool renames(const Node *node) {
  return node && (node->op == OP_RESHAPE || node->op == OP_PERMUTE || node->op == OP_RESIZE) &&
         is_tile(operand(node, 0));
}

static const Value *original(const Value *tile) {
  return renames(tile->node) ? original(operand(tile->node, 0)) : tile;
}

static bool gives_cheap_tiles(Ranges *r, const Node *node) {
  if (node->op == OP_CONST || node->op == OP_RANGE || node->op == OP_BROADCAST) return true;
  if (!has_trait(node, ELEMENTWISE | REARRANGES) || node->results.count != 1) return false;
  int *depth = &r->depth[result(node, 0)->id];
  for (int i = 0; i < node->operands.count; i++) {
    int id = original(operand(node, i))->id;
    if (r->weight[id]) return false;
    *depth = max_int(*depth, r->depth[id] + 1);
  }
  return *depth <= CHEAP_DEPTH;
}

static void define(Ranges *r, const Values *values, int position) {
  for (int i = 0; i < values->count; i++) {
    const Value *tile = values->items[i];
    if (!is_tile(tile)) continue;
    r->weight[tile->id] = tile_registers(tile->type);
    r->of_value[tile->id] = (Range){position, position};
  }
}

// A branch that passes the tile through unchanged needs no second copy of it, and the assembler can
// do a reduction early.
static void use(Ranges *r, const Value *tile, const Node *user) {
  tile = original(tile);
  const Node *owner = user->parent->owner;
  bool passes = user->op == OP_YIELD && owner && owner->op == OP_IF && !has_effects(owner);
  int until = r->of_node[passes ? owner->id : user->id].first;
  if (user->op == OP_REDUCE) until = r->of_value[tile->id].first + 1;
  for (const Region *at = user->parent; at != defining_region(tile); at = at->owner->parent)
    if (is_loop(at->owner)) until = r->of_node[at->owner->id].last;
  r->of_value[tile->id].last = max_int(r->of_value[tile->id].last, until);
}

static void find_ranges(Ranges *r, const Node *node) {
  if (renames(node)) return;
  for (int i = 0; i < node->operands.count; i++)
    if (is_tile(operand(node, i))) use(r, operand(node, i), node);
  for (int i = 0; i < node->regions.count; i++)
    define(r, &region(node, i)->arguments, r->of_node[region(node, i)->first->id].first);
  if (!gives_cheap_tiles(r, node)) define(r, &node->results, r->of_node[node->id].last);
  const Value *pending =
      node->op == OP_GROUP_WAIT && node->operands.count ? operand(node, 0) : NULL;
  for (; made_by(pending, OP_GROUP_MMA); pending = operand(pending->node, 2))
    if (is_tile(operand(pending->node, 0))) use(r, operand(pending->node, 0), node);
}

// The assembler takes a run of these element by element, so the tiles within it never exist whole.
static bool is_fusible(const Node *node) {
  return node && (node->op == OP_CONST || has_trait(node, ELEMENTWISE | REARRANGES));
}

static int demand_beside(Kernel *kernel, Op product, const Values *elsewhere) {
  Context *ctx = kernel->ctx;
  const Region *body = kernel->body;
  Ranges r = {.of_node = NEW_ARRAY(ctx, Range, kernel->node_count),
              .of_value = NEW_ARRAY(ctx, Range, kernel->value_count),
              .weight = NEW_ARRAY(ctx, int, kernel->value_count),
              .depth = NEW_ARRAY(ctx, int, kernel->value_count)};
  number_nodes(&r, body);
  int *change = NEW_ARRAY(ctx, int, r.position), *loops = NEW_ARRAY(ctx, int, r.position);
  bool *is_fused = NEW_ARRAY(ctx, bool, r.position);
  for (const Node *node = body->first; node; node = next_nested(node, body)) {
    find_ranges(&r, node);
    is_fused[r.of_node[node->id].first] = is_fusible(node) && is_fusible(node->next);
    const Node *loop = node->op == product ? node->parent->owner : NULL;
    while (loop && !is_loop(loop)) loop = loop->parent->owner;
    if (!loop) continue;
    loops[r.of_node[loop->id].first]++;
    loops[r.of_node[loop->id].last]--;
  }
  for (int i = 0; i < elsewhere->count; i++) r.weight[elsewhere->items[i]->id] = 0;
  for (int id = 0; id < kernel->value_count; id++) {
    change[r.of_value[id].first] += r.weight[id];
    change[r.of_value[id].last] -= r.weight[id];
  }
  int peak = 0;
  for (int at = 0, live = SCALAR_REGISTERS, depth = 0; at < r.position; at++) {
    live += change[at];
    depth += loops[at];
    if (depth && !is_fused[at]) peak = max_int(peak, live);
  }
  return peak;
}

int register_demand(Kernel *kernel, const Values *elsewhere) {
  return demand_beside(kernel, OP_GROUP_MMA, elsewhere);
}

int any_product_demand(Kernel *kernel, const Values *elsewhere) {
  return max_int(register_demand(kernel, elsewhere), demand_beside(kernel, OP_WARP_MMA, elsewhere));
}
