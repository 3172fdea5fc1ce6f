// convert.c: a change of layout goes by renaming, by shuffles, or through a scratch buffer.
#include "expand/expansion.h"
#include "layout/shuffle.h"
#include "layout/transfer.h"

// Shuffles win while they need few selects for each register, or few in all. A lone warp waits at
// no barrier, so it turns to a buffer sooner.
enum { MAX_SWAP_STAGES = 4, MAX_SWAPS = 64, LONE_WARP_SHARE = 2 };

static bool suits_shuffles(const Layout *from, const Layout *to) {
  ShufflePlan plan;
  if (!plan_shuffles(from, to, &plan)) return false;
  bool is_alone = !from->level[LEVEL_WARP].count;
  int stages = swap_stages(&plan) * (is_alone ? LONE_WARP_SHARE : 1);
  return stages <= MAX_SWAP_STAGES || (!is_alone && stages * register_count(to) <= MAX_SWAPS);
}

Value *allocate_scratch(Expansion *e, const Type *tile, const SharedLayout *shared) {
  Type buffer = *tile;
  buffer.kind = TYPE_BUFFER;
  buffer.layout = NULL;
  buffer.shared = shared;
  return build_allocate(&e->builder, intern_type(e->kernel, buffer));
}

// With `from_owners`, only the first of the blocks that repeat an element has its value.
static Values pass_through_scratch(Expansion *e, Values tiles, const Layout *layout,
                                   bool from_owners) {
  const Chip *chip = e->kernel->chip;
  Values buffers = {0}, loaded = {0};
  bool crosses_blocks = from_owners;
  for (int i = 0; i < tiles.count; i++) {
    const Type *type = tiles.items[i]->type;
    bool stores_matrices =
        chip_has(chip, FEATURE_STORE_MATRIX) && !repeating_bits(type->layout, LEVEL_LANE);
    SharedLayout shared = scratch_layout(type->layout, layout, element_bytes(type), stores_matrices,
                                         chip_has(chip, FEATURE_LOAD_MATRIX));
    crosses_blocks |= reaches_other_blocks(layout, &shared);
    PUSH(e->ctx, buffers, allocate_scratch(e, type, &shared));
    build_node(&e->builder, OP_BUFFER_STORE, OPERANDS(buffers.items[i], tiles.items[i]));
  }
  if (crosses_blocks) build_cluster_barrier(e);
  for (int i = 0; i < tiles.count; i++)
    PUSH(e->ctx, loaded,
         build_value(
             &e->builder, OP_BUFFER_LOAD, with_layout(e->kernel, tiles.items[i]->type, layout),
             &(Attributes){.flags = from_owners ? FLAG_CLUSTER : 0}, OPERANDS(buffers.items[i])));
  if (crosses_blocks) build_cluster_barrier(e);
  for (int i = 0; i < tiles.count; i++)
    build_node(&e->builder, OP_DEALLOCATE, OPERANDS(buffers.items[i]));
  return loaded;
}

// The index bits that a thread's number has no part in.
static uint32_t register_only_bits(const Layout *layout) {
  uint32_t bits = (uint32_t)low_bits(index_bits(&layout->dims));
  for (int level = LEVEL_LANE; level < LEVEL_COUNT; level++)
    for (int i = 0; i < layout->level[level].count; i++) bits &= ~layout->level[level].basis[i];
  return bits;
}

// The types through which a tile is halved at one index bit, or put together again.
typedef struct {
  const Type *opened; // [above the bit, the bit, below it]
  const Type *paired; // [above, below, the bit]
  const Type *half;   // [above, below]
} Halving;

static const int bit_last[] = {0, 2, 1};

static Halving plan_halving(Expansion *e, const Type *tile, const Layout *layout, int bit) {
  uint8_t above = (uint8_t)(index_bits(&layout->dims) - bit - 1);
  Layout opened = layout_reshape(layout, &(Dims){3, {above, 1, (uint8_t)bit}});
  Layout paired = layout_permute(&opened, bit_last);
  Layout half = layout_squeeze(&paired, 1, &(Dims){2, {above, (uint8_t)bit}});
  const Layout *layouts[] = {&opened, &paired, &half};
  const Type *types[COUNT_OF(layouts)];
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    Shape shape = shape_of_dims(&layouts[i]->dims);
    types[i] = with_shape(e->kernel, tile, &shape, layouts[i]);
  }
  return (Halving){types[0], types[1], types[2]};
}

static Value *swap_last_dims(Expansion *e, Value *tile, const Type *type) {
  return build_value(&e->builder, OP_PERMUTE, type, &(Attributes){.list = bit_last},
                     OPERANDS(tile));
}

static Value *convert_in_halves(Expansion *e, Value *tile, const Layout *layout, int bit) {
  Halving from = plan_halving(e, tile->type, tile->type->layout, bit);
  Halving to = plan_halving(e, tile->type, layout, bit);
  Value *paired = swap_last_dims(e, recast_shape(e, tile, &from.opened->shape), from.paired);
  Node *split = build_node(&e->builder, OP_SPLIT, OPERANDS(paired));
  Value *halves[2];
  for (int i = 0; i < 2; i++) {
    Values half = one_value(e, add_result(e->kernel, split, from.half));
    halves[i] = convert_tiles(e, half, to.half->layout).items[0];
  }
  Value *joined = build_value(&e->builder, OP_JOIN, to.paired, NULL, 2, halves);
  Value *whole = recast_shape(e, swap_last_dims(e, joined, to.opened), &tile->type->shape);
  return build_convert(&e->builder, whole, layout);
}

Values convert_tiles(Expansion *e, Values tiles, const Layout *layout) {
  const Layout *from = tiles.items[0]->type->layout;
  bool shuffles = suits_shuffles(from, layout);
  uint32_t halving_bits = register_only_bits(from) & register_only_bits(layout);
  int block_bits = index_bits(&from->dims) - span_of(&from->level[LEVEL_BLOCK]).rank;
  int64_t bytes = 0;
  for (int i = 0; i < tiles.count; i++)
    bytes += (int64_t)element_bytes(tiles.items[i]->type) << block_bits;
  if (!shuffles && (bytes <= e->scratch_budget || (!halving_bits && tiles.count == 1)))
    return pass_through_scratch(e, tiles, layout, false);
  Values converted = {0};
  for (int i = 0; i < tiles.count; i++) {
    Value *tile = tiles.items[i];
    if (shuffles) tile = build_convert(&e->builder, tile, layout);
    else if (tiles.count > 1) tile = convert_tiles(e, one_value(e, tile), layout).items[0];
    else tile = convert_in_halves(e, tile, layout, log2_floor(halving_bits));
    PUSH(e->ctx, converted, tile);
  }
  return converted;
}

Values expand_convert(Expansion *e, Node *node) {
  const Layout *layout = result(node, 0)->type->layout;
  if (!layout) return (Values){0};
  const Layout *from = operand(node, 0)->type->layout;
  if ((node->attributes.flags & FLAG_TRIVIAL) && conversion_level(from, layout) != LEVEL_REGISTER)
    fail(e->ctx, node->at, "the layout conversion from %s to %s is not trivial",
         layout_text(e->ctx, from), layout_text(e->ctx, layout));
  return suits_shuffles(from, layout) ? (Values){0} : convert_tiles(e, node->operands, layout);
}

// A scalar, seen as a tile of one element.
static Layout repeating_layout(const Expansion *e) {
  const Kernel *kernel = e->kernel;
  Layout layout = {.dims.rank = 1};
  layout.level[LEVEL_LANE].count = log2_ceil((uint64_t)kernel->chip->warp_size);
  layout.level[LEVEL_WARP].count = log2_ceil((uint64_t)warps_at(kernel, e->builder.region));
  layout.level[LEVEL_BLOCK].count = log2_ceil((uint64_t)kernel->record.cluster_blocks);
  return layout;
}

// Only an element's owner has its old value, and only the owner stores it.
Values expand_atomic(Expansion *e, Node *node) {
  if (!node->results.count || !e->uses[result(node, 0)->id]) return (Values){0};
  const Type *type = result(node, 0)->type;
  Layout layout = type->layout ? *type->layout : repeating_layout(e);
  // Blocks that repeat an element each update a buffer of their own.
  bool blocks_repeat = node->op == OP_ATOMIC && repeating_bits(&layout, LEVEL_BLOCK);
  if (!repeating_bits(&layout, LEVEL_LANE) && !repeating_bits(&layout, LEVEL_WARP) &&
      !blocks_repeat)
    return (Values){0};
  Value *old = result(clone_node(&e->builder, node, &(Copies){0}), 0);
  if (!type->layout)
    old = build_unary(&e->builder, OP_RESHAPE,
                      with_shape(e->kernel, type, &(Shape){1, {1}}, &layout), old);
  old = pass_through_scratch(e, one_value(e, old), &layout, blocks_repeat).items[0];
  return one_value(e, build_unary(&e->builder, OP_RESHAPE, type, old));
}
