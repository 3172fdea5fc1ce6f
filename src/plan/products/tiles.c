// tiles.c: builds ops on tiles that have no layout yet.
#include "plan/products/dots.h"

Value *reshaped(Builder *b, Value *tile, Shape shape) {
  return build_unary(b, OP_RESHAPE, with_shape(b->kernel, tile->type, &shape, NULL), tile);
}

Value *permuted(Builder *b, Value *tile, const int *order) {
  Shape shape = tile->type->shape;
  for (int d = 0; d < shape.rank; d++) shape.extent[d] = tile->type->shape.extent[order[d]];
  return build_value(b, OP_PERMUTE, with_shape(b->kernel, tile->type, &shape, NULL),
                     &(Attributes){.list = order}, OPERANDS(tile));
}

Value *summed(Builder *b, Value *tile, int axis) {
  Shape shape = tile->type->shape;
  shape.rank--;
  for (int d = axis; d < shape.rank; d++) shape.extent[d] = shape.extent[d + 1];
  shape.extent[shape.rank] = 0;
  Node *sum = build_node(b, OP_REDUCE, OPERANDS(tile));
  sum->attributes.axis = axis;
  Builder inside = builder_in(b, add_region(b->kernel, sum));
  Value *x = add_argument(b->kernel, inside.region, element_type(b->kernel, tile->type));
  Value *y = add_argument(b->kernel, inside.region, x->type);
  build_node(&inside, OP_YIELD, OPERANDS(build_binary(&inside, OP_ADD, x, y)));
  return add_result(b->kernel, sum, with_shape(b->kernel, tile->type, &shape, NULL));
}
