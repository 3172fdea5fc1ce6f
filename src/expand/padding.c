// padding.c: keeps a combiner away from padding, where it could do harm or would come first.
//
// The padding is counted in, and one more operand tells the real elements. The combiner runs where
// both sides are real, and elsewhere the real side passes through.
#include "expand/expansion.h"

bool must_skip_padding(const Node *node) {
  if (node->op != OP_REDUCE && node->op != OP_SCAN) return false;
  const Shape *shape = &operand(node, 0)->type->shape;
  bool starts_in_padding = node->attributes.flags & FLAG_REVERSE &&
                           !is_power_of_two((uint64_t)shape->extent[node->attributes.axis]);
  return starts_in_padding || (shape_is_padded(shape) && needs_real_operands(node));
}

static Value *real_elements(Builder *b, const Type *whole, const Shape *shape) {
  Value *is_real = build_bits(b, with_element(b->kernel, whole, SCALAR_I1), 1);
  for (int d = 0; d < shape->rank; d++) {
    if (shape->extent[d] == whole->shape.extent[d]) continue;
    Value *position = build_coordinate(b, whole, d);
    Value *extent = build_number(b, position->type, shape->extent[d]);
    is_real = build_binary(b, OP_AND, is_real, build_binary(b, OP_LT, position, extent));
  }
  return is_real;
}

// The combiner's results if `when` holds, else `otherwise`.
static Values combine_when(Builder *b, const Node *node, Value *when, Values given,
                           Values otherwise) {
  if (!needs_real_operands(node)) {
    Values combined = inline_region(b, region(node, 0), given.items);
    for (int i = 0; i < otherwise.count; i++)
      otherwise.items[i] = build_select(b, when, combined.items[i], otherwise.items[i]);
    return otherwise;
  }
  Node *branch = build_node(b, OP_IF, OPERANDS(when));
  for (int side = 0; side < 2; side++) {
    Builder arm = builder_in(b, add_region(b->kernel, branch));
    Values yielded = side ? otherwise : inline_region(&arm, region(node, 0), given.items);
    build_node(&arm, OP_YIELD, yielded.count, yielded.items);
  }
  for (int i = 0; i < otherwise.count; i++) add_result(b->kernel, branch, otherwise.items[i]->type);
  return branch->results;
}

static void build_combiner(Expansion *e, const Node *node, Region *body) {
  int width = node->operands.count;
  Values given = {0}, passed = {0};
  Value *is_real[2];
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < width; i++)
      PUSH(e->ctx, given, add_argument(e->kernel, body, argument(region(node, 0), i)->type));
    is_real[side] = add_argument(e->kernel, body, scalar_type(e->kernel, SCALAR_I1));
  }
  Builder b = builder_in(&e->builder, body);
  for (int i = 0; i < width; i++)
    PUSH(e->ctx, passed, build_select(&b, is_real[0], given.items[i], given.items[width + i]));
  Value *both = build_binary(&b, OP_AND, is_real[0], is_real[1]);
  Value *either = build_binary(&b, OP_OR, is_real[0], is_real[1]);
  Values combined = combine_when(&b, node, both, given, passed);
  Node *yield = build_node(&b, OP_YIELD, combined.count, combined.items);
  PUSH(e->ctx, yield->operands, either);
}

Values expand_without_padding(Expansion *e, Node *node, Expander *expand) {
  Builder *b = &e->builder;
  const Type *given = operand(node, 0)->type, *wanted = result(node, 0)->type;
  Shape whole = shape_of_dims(&given->layout->dims);
  Values tiles = recast_shapes(e, node->operands, &whole);
  Value *is_real = real_elements(b, tiles.items[0]->type, &given->shape);
  for (int i = 0; i < tiles.count; i++)
    tiles.items[i] =
        build_select(b, is_real, tiles.items[i], build_bits(b, tiles.items[i]->type, 0));
  PUSH(e->ctx, tiles, is_real);

  Node *filled = build_node(b, node->op, tiles.count, tiles.items);
  remove_node(filled); // it only stands for what `expand` builds
  filled->attributes = node->attributes;
  build_combiner(e, node, add_region(e->kernel, filled));
  Dims dims = dims_of(&wanted->shape);
  Shape left = shape_of_dims(&dims);
  for (int i = 0; i < tiles.count; i++)
    add_result(e->kernel, filled,
               with_shape(e->kernel, tiles.items[i]->type, &left, wanted->layout));
  Values results = expand(e, filled);
  results.count--;
  return recast_shapes(e, results, &wanted->shape);
}
