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
  Value *is_first = build_binary(b, OP_EQ, segment, build_number(b, segment->type, first));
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

// A scan, in no region, with one more operand that tells real elements from the padding before
// them.
static Node *skipping_padding(Expansion *e, const Node *scan) {
  Node *model = build_node(&e->builder, OP_SCAN, 0, NULL);
  remove_node(model);
  model->attributes = scan->attributes;
  Region *body = add_region(e->kernel, model);
  int width = scan->operands.count;
  Values given = {0};
  Value *is_real[2];
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < width; i++)
      PUSH(e->ctx, given, add_argument(e->kernel, body, argument(region(scan, 0), i)->type));
    is_real[side] = add_argument(e->kernel, body, scalar_type(e->kernel, SCALAR_I1));
  }
  Builder b = builder_in(&e->builder, body);
  Values combined = inline_region(&b, region(scan, 0), given.items), yielded = {0};
  for (int i = 0; i < width; i++)
    PUSH(e->ctx, yielded, build_select(&b, is_real[0], combined.items[i], given.items[width + i]));
  PUSH(e->ctx, yielded, is_real[1]);
  build_node(&b, OP_YIELD, yielded.count, yielded.items);
  return model;
}

static Values scan_from_padding(Expansion *e, const Node *scan, Values tiles) {
  const Type *type = tiles.items[0]->type;
  Shape whole = shape_of_dims(&type->layout->dims);
  Values filled = recast_shapes(e, tiles, &whole);
  Builder *b = &e->builder;
  Value *position = build_coordinate(b, filled.items[0]->type, scan->attributes.axis);
  Value *extent = build_number(b, position->type, type->shape.extent[scan->attributes.axis]);
  Value *is_real = build_binary(b, OP_LT, position, extent);
  for (int i = 0; i < filled.count; i++)
    filled.items[i] =
        build_select(b, is_real, filled.items[i], build_bits(b, filled.items[i]->type, 0));
  PUSH(e->ctx, filled, is_real);
  Values scanned = scan_tiles(e, skipping_padding(e, scan), filled);
  scanned.count--;
  return recast_shapes(e, scanned, &type->shape);
}

Values expand_scan(Expansion *e, Node *node) {
  const Type *type = operand(node, 0)->type;
  Layout plain = plain_layout(type->layout);
  Values tiles = convert_tiles(e, node->operands, &plain);
  bool starts_in_padding =
      is_reverse(node) && !is_power_of_two((uint64_t)type->shape.extent[node->attributes.axis]);
  tiles = starts_in_padding ? scan_from_padding(e, node, tiles) : scan_tiles(e, node, tiles);
  return convert_tiles(e, tiles, result(node, 0)->type->layout);
}
