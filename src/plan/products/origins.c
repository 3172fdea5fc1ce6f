// origins.c: where each dot's operands come from.
#include "base/bits.h"
#include "plan/layouts/costs.h"
#include "plan/products/dots.h"

// What a tile's elements come from, through ops that keep or only move them.
typedef enum { FROM_LOAD = 1, FROM_OTHER = 2, WIDENED = 4 } Origin;

static uint8_t *find_chains(Kernel *kernel) {
  uint8_t *chained = NEW_ARRAY(kernel->ctx, uint8_t, kernel->node_count);
  const Node **source = NEW_ARRAY(kernel->ctx, const Node *, kernel->value_count);
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op == OP_DOT) {
      const Node *earlier = source[operand(node, 0)->id];
      if (earlier) chained[node->id] |= FED_BY_DOT;
      for (; earlier; earlier = source[operand(earlier, 2)->id]) chained[earlier->id] |= FEEDS_DOT;
      const Node *summed = source[operand(node, 2)->id];
      if (summed && chained[summed->id]) chained[node->id] |= FEEDS_DOT;
      source[result(node, 0)->id] = node;
    } else if (has_trait(node, ELEMENTWISE) && node->results.count) {
      for (int i = 0; i < node->operands.count; i++)
        if (source[operand(node, i)->id])
          source[result(node, 0)->id] = source[operand(node, i)->id];
    } else if (node->op == OP_YIELD && node->parent->owner && node->parent->owner->op == OP_IF) {
      for (int i = 0; i < node->operands.count; i++)
        if (source[operand(node, i)->id])
          source[result(node->parent->owner, i)->id] = source[operand(node, i)->id];
    }
  }
  return chained;
}

static uint8_t *find_origins(Kernel *kernel) {
  uint8_t *origins = NEW_ARRAY(kernel->ctx, uint8_t, kernel->value_count);
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!node->results.count || !is_tile(result(node, 0))) continue;
    int origin = node->op == OP_LOAD || unloads_buffer(node) ? FROM_LOAD : 0;
    if (node->op == OP_DOT || node->regions.count) origin = FROM_OTHER;
    for (int i = 0; has_trait(node, ELEMENTWISE | REARRANGES) && i < node->operands.count; i++) {
      const Type *from = operand(node, i)->type, *to = result(node, 0)->type;
      int own = origins[operand(node, i)->id];
      bool widens = is_float(to) && (!is_float(from) || element_bits(from) == 8) && from != to &&
                    (node->op == OP_CAST || node->op == OP_BITCAST || node->op == OP_ASM);
      origin |= own | (own && widens ? WIDENED : 0);
    }
    for (int i = 0; i < node->results.count; i++) origins[result(node, i)->id] = (uint8_t)origin;
  }
  return origins;
}

Dots survey_dots(Kernel *kernel) {
  return (Dots){.kernel = kernel,
                .facts = find_facts(kernel),
                .known_values = kernel->value_count,
                .chained = find_chains(kernel),
                .origins = find_origins(kernel)};
}

bool is_unpacked(const Dots *d, const Value *tile) {
  while (tile->id >= d->known_values && (made_by(tile, OP_PERMUTE) || made_by(tile, OP_RESHAPE)))
    tile = operand(tile->node, 0);
  return tile->id < d->known_values && d->origins[tile->id] == (FROM_LOAD | WIDENED);
}

bool is_packed_across_columns(const Dots *d, const Value *tile) {
  Dims dims = dims_of(&tile->type->shape);
  for (; tile->id < d->known_values; tile = operand(tile->node, 0)) {
    uint32_t repeats = constant_bits(&d->facts[tile->id]) & (uint32_t)low_bits(index_bits(&dims));
    if (repeats) return !(repeats & dim_mask(&dims, dims.rank - 2));
    if (!tile->node || !has_trait(tile->node, ELEMENTWISE) || !tile->node->operands.count) break;
  }
  return false;
}

enum { MUCH_WORK = 8 }; // instructions for each element

// Of the ops that lead to the tile, as far as they would take its layout.
static int work_towards(const Value *tile, int depth) {
  const Node *node = tile->node;
  if (!is_tile(tile) || tile->type->layout) return 0;
  if (!node || node->regions.count || depth == MUCH_WORK) return MUCH_WORK;
  if (!has_trait(node, ELEMENTWISE | REARRANGES) || node->op == OP_BROADCAST) return 0;
  bool only_widens = node->op == OP_CAST && staging_load(operand(node, 0));
  int work = has_trait(node, ELEMENTWISE) && !only_widens;
  for (int i = 0; i < node->operands.count && work < MUCH_WORK; i++)
    work += work_towards(operand(node, i), depth + 1);
  return work;
}

Value *convert_operand(const Dots *d, Builder *b, Value *tile, const Layout *layout) {
  int64_t threads = (int64_t)warps_at(b->kernel, b->region) * b->kernel->chip->warp_size;
  int64_t share = ((INT64_C(1) << index_bits(&layout->dims)) + threads - 1) / threads;
  int64_t repeats = register_count(layout) / share - 1;
  Value *converted = build_convert(b, tile, layout);
  if (repeats && converted != tile && !is_unpacked(d, tile) &&
      repeats * work_towards(tile, 0) >= MUCH_WORK)
    converted->node->attributes.flags |= FLAG_PLANNED;
  return converted;
}

Value *before_transposes(Value *tile, bool *is_transposed) {
  for (*is_transposed = false; made_by(tile, OP_PERMUTE); tile = operand(tile->node, 0))
    *is_transposed ^= tile->node->attributes.list[0] != 0;
  return tile;
}

const Node *staging_load(const Value *tile) {
  while (made_by(tile, OP_RESHAPE) || made_by(tile, OP_BITCAST)) tile = operand(tile->node, 0);
  return made_by(tile, OP_BUFFER_LOAD) ? tile->node : NULL;
}

// One of those that control flow passes to the tile, which is no constant if another is; or NULL.
static const Value *passed_tile(const Value *tile) {
  const Node *owner = tile->node ? tile->node : tile->region->owner;
  if (!owner || (owner->op != OP_FOR && owner->op != OP_IF)) return NULL;
  int slot = tile->node ? tile->index : tile->index - 1;
  const Value *first = current(operand(region(owner, 0)->last, slot));
  if (owner->op == OP_FOR || !made_by(first, OP_CONST)) return first;
  return current(operand(region(owner, 1)->last, slot));
}

int likely_fast_dim(const Dots *d, const Value *tile) {
  enum { MOST_STEPS = 16 };
  int flips = 0;
  for (int step = 0; step < MOST_STEPS && tile->type->shape.rank == 2; step++) {
    const Node *node = tile->node;
    if (!node || node->op == OP_FOR || node->op == OP_IF) {
      tile = passed_tile(tile);
      if (!tile) break;
      continue;
    }
    if (node->op == OP_LOAD && operand(node, 0)->id < d->known_values)
      return fastest_dim(operand(node, 0), d->facts) ^ flips;
    if (unloads_buffer(node))
      return (operand(node, 0)->type->shared->offsets.basis[0] == 1) ^ flips;
    if (node->op == OP_PERMUTE) flips ^= node->attributes.list[0];
    else if (!has_trait(node, ELEMENTWISE)) break;
    int next = node->op == OP_SELECT;
    while (next + 1 < node->operands.count &&
           (made_by(operand(node, next), OP_BROADCAST) || made_by(operand(node, next), OP_CONST)))
      next++;
    tile = operand(node, next);
  }
  return 1;
}
