#include "plan/addresses/odd_rows.h"

#include "base/bits.h"
#include "plan/layouts/choice.h"

enum { MOST_STEPS = 64 };

int row_axis(const Shape *shape) {
  int64_t length = shape_elements(shape);
  for (int d = 0; d < shape->rank; d++)
    if (shape->extent[d] == length && is_power_of_two((uint64_t)length)) return d;
  return -1;
}

Row row_of(Kernel *kernel, Node *access, const Facts *facts) {
  const Shape *shape = &operand(access, 0)->type->shape;
  return (Row){builder_before(kernel, access), facts, access, .length = (int)shape_elements(shape),
               .axis = row_axis(shape)};
}

bool counts_up(const Row *row, const Value *tile, int step) {
  const Facts *facts = &row->facts[tile->id];
  for (int bit = 0; 1 << bit < row->length; bit++)
    if (!(facts->exact >> bit & 1) || facts->step[bit] != step << bit) return false;
  return true;
}

Value *first_element(Row *row, Value *tile) {
  const Type *element = element_type(row->b.kernel, tile->type);
  const Node *node = tile->node;
  if (shape_elements(&tile->type->shape) == 1)
    return build_unary(&row->b, OP_RESHAPE, element, tile);
  if (!node || !is_formula(node) || node->op == OP_SPLIT || row->steps++ > MOST_STEPS) return NULL;
  if (node->op == OP_RANGE) return build_number(&row->b, element, node->attributes.number);
  if (node->op == OP_HINT || has_trait(node, REARRANGES))
    return first_element(row, operand(node, 0));
  Value *operands[3];
  for (int i = 0; i < node->operands.count; i++)
    if (!(operands[i] = first_element(row, operand(node, i)))) return NULL;
  return build_value(&row->b, node->op, element, &node->attributes, node->operands.count, operands);
}

// Lowers the count to what the mask allows.
static bool apply_mask(Row *row, Value *mask, Value **count) {
  Builder *b = &row->b;
  const Node *node = mask->node;
  if (!node || row->steps++ > MOST_STEPS) return false;
  if (!counts_up(row, mask, 0)) {
    if (node->op == OP_RESHAPE) return apply_mask(row, operand(node, 0), count);
    if (node->op == OP_AND)
      return apply_mask(row, operand(node, 0), count) && apply_mask(row, operand(node, 1), count);
    // An index that starts at a multiple of the length does not wrap.
    if (node->op != OP_LT || !counts_up(row, operand(node, 0), 1) ||
        !counts_up(row, operand(node, 1), 0) || element_bits(operand(node, 0)->type) < 32 ||
        row->facts[operand(node, 0)->id].zeros < log2_floor((uint64_t)row->length))
      return false;
    Value *index = first_element(row, operand(node, 0)),
          *end = first_element(row, operand(node, 1));
    if (!index || !end) return false;
    const Type *distance = scalar_type(b->kernel, integer_scalar(element_bits(end->type), false));
    Value *left = build_unary(b, OP_BITCAST, distance, build_binary(b, OP_SUB, end, index));
    left = build_binary(b, OP_MIN, left, build_unary(b, OP_CAST, distance, *count));
    *count = build_unary(b, OP_CAST, (*count)->type, left);
  }
  Value *holds = first_element(row, mask);
  if (holds) *count = build_select(b, holds, *count, build_i32(b, 0));
  return holds;
}

Value *count_elements(Row *row) {
  Value *count = build_i32(&row->b, row->length), *mask = operand(row->access, 1);
  return !mask || apply_mask(row, mask, &count) ? count : NULL;
}

Value *spread_like(Builder *b, Value *scalar, const Value *like) {
  const Type *type = with_shape(b->kernel, scalar->type, &like->type->shape, like->type->layout);
  return build_unary(b, OP_BROADCAST, type, scalar);
}
