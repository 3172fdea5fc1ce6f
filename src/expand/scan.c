// scan.c: an axis that crosses warps is cut into segments, each within a warp. The segments are
// scanned, their totals are scanned in turn, and each element takes in what comes before its
// segment.
#include "expand/expansion.h"

// A tile is seen as [what precedes the axis, segments, elements of a segment, what follows].
enum { DIM_SEGMENT = 1, DIM_ELEMENT = 2, SEGMENTED_RANK = 4 };

static bool is_reverse(const Node *scan) { return scan->attributes.flags & FLAG_REVERSE; }

static Values scan_along(Expansion *e, const Node *model, Values tiles, int axis, unsigned flags) {
  const Type *type = tiles.items[0]->type;
  Node *scan = build_like(e, model, tiles, &type->shape, type->layout);
  scan->attributes.axis = axis;
  scan->attributes.flags |= flags;
  return scan->results;
}

static Values segment_totals(Expansion *e, const Node *model, Values scanned) {
  const Type *type = scanned.items[0]->type;
  Shape shape = type->shape;
  int last = is_reverse(model) ? 0 : shape.extent[DIM_ELEMENT] - 1;
  shape.extent[DIM_ELEMENT] = 1;
  Dims dims = dims_of(&shape);
  Layout layout = layout_squeeze(type->layout, dim_mask(&type->layout->dims, DIM_ELEMENT), &dims);
  const Type *i32 = with_shape(e->kernel, scalar_type(e->kernel, SCALAR_I32), &shape, &layout);
  Value *index = build_number(&e->builder, i32, last);
  Values totals = {0};
  for (int i = 0; i < scanned.count; i++) {
    Value *x = scanned.items[i];
    PUSH(e->ctx, totals,
         build_value(&e->builder, OP_GATHER, with_shape(e->kernel, x->type, &shape, &layout),
                     &(Attributes){.axis = DIM_ELEMENT}, OPERANDS(x, index)));
  }
  return totals;
}

static Values add_carries(Expansion *e, const Node *model, Values carries, Values scanned) {
  Builder *b = &e->builder;
  Values both = {0}, sums = {0};
  for (int i = 0; i < scanned.count; i++)
    PUSH(e->ctx, both, build_unary(b, OP_BROADCAST, scanned.items[i]->type, carries.items[i]));
  for (int i = 0; i < scanned.count; i++) PUSH(e->ctx, both, scanned.items[i]);
  Node *map = build_node(b, OP_MAP, both.count, both.items);
  map->attributes.number = 1;
  clone_region(e->kernel, region(model, 0), map, &(Copies){0});
  const Type *type = scanned.items[0]->type;
  Value *segment = build_coordinate(b, type, DIM_SEGMENT);
  int first = is_reverse(model) ? type->shape.extent[DIM_SEGMENT] - 1 : 0;
  Value *is_first = build_with(b, OP_EQ, segment, first);
  for (int i = 0; i < scanned.count; i++) {
    Value *x = scanned.items[i];
    PUSH(e->ctx, sums, build_select(b, is_first, x, add_result(e->kernel, map, x->type)));
  }
  return sums;
}

// The tiles have a plain layout, and no padding comes before a real element.
static Values scan_tiles(Expansion *e, const Node *model, Values tiles) {
  const Type *type = tiles.items[0]->type;
  const Dims *dims = &type->layout->dims;
  int axis = model->attributes.axis;
  uint32_t beyond = bits_beyond_warp(type->layout, dim_mask(dims, axis));
  if (!beyond) return scan_along(e, model, tiles, axis, 0);
  int start = dim_shift(dims, axis), cut = trailing_zeros(beyond), end = start + dims->bits[axis];
  Shape segmented = {
      SEGMENTED_RANK,
      {1 << (index_bits(dims) - end), 1 << (end - cut), 1 << (cut - start), 1 << start}};
  Values scanned = scan_along(e, model, recast_shapes(e, tiles, &segmented), DIM_ELEMENT, 0);
  Values totals = segment_totals(e, model, scanned);
  const Layout *spread = totals.items[0]->type->layout;
  Layout local = localize_bits(spread, dim_mask(&spread->dims, DIM_SEGMENT), 0);
  Values carries =
      scan_along(e, model, convert_tiles(e, totals, &local), DIM_SEGMENT, FLAG_EXCLUSIVE);
  carries = convert_tiles(e, carries, spread);
  return recast_shapes(e, add_carries(e, model, carries, scanned), &type->shape);
}

// Each run of neighbours in a thread takes its own shuffles. So where runs are short and many, the
// tiles are worth converting to a layout that gives each thread one long run.
static void lengthen_runs(const Node *scan, Layout *layout) {
  enum { BARRIER_COST = 80, MOVE_COST = 6 };
  uint32_t axis = dim_mask(&layout->dims, scan->attributes.axis);
  Layout dealt = *layout;
  uint32_t left = axis, in_lanes = 0, in_registers = 0;
  for (int level = LEVEL_REGISTER; level < LEVEL_COUNT; level++)
    for (int i = 0; i < layout->level[level].count; i++) {
      uint32_t bit = layout->level[level].basis[i] & axis;
      if (!bit) continue;
      if (level == LEVEL_BLOCK) return;
      if (level == LEVEL_REGISTER) in_registers |= bit;
      if (level == LEVEL_LANE) in_lanes |= bit;
      dealt.level[level].basis[i] = left & -left;
      left &= left - 1;
    }
  if (!in_lanes) return;
  int runs = 1 << __builtin_popcount(in_registers & ~(uint32_t)low_bits(trailing_zeros(in_lanes)));
  int others = register_count(layout) >> __builtin_popcount(in_registers),
      width = scan->operands.count;
  int step = 0;
  for (const Node *node = region(scan, 0)->first; node->next; node = node->next) step++;
  int saved = (runs - 1) * others * __builtin_popcount(in_lanes) * 2 * (width + step);
  if (saved > 2 * width * (MOVE_COST * register_count(layout) + BARRIER_COST)) *layout = dealt;
}

Values expand_scan(Expansion *e, Node *node) {
  const Type *type = operand(node, 0)->type;
  Layout plain = plain_layout(type->layout);
  lengthen_runs(node, &plain);
  Values tiles = convert_tiles(e, node->operands, &plain);
  tiles = scan_tiles(e, node, tiles);
  return convert_tiles(e, tiles, result(node, 0)->type->layout);
}
