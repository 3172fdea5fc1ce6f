#include "plan/addresses/odd_rows.h"

#include "analysis/access.h"
#include "base/bits.h"
#include "plan/addresses/columns.h"
#include "plan/addresses/polynomial.h"
#include "plan/layouts/choice.h"
#include "plan/layouts/costs.h"

enum { MOST_STEPS = 64 };

int row_axis(const Shape *shape) {
  int64_t length = shape_elements(shape);
  for (int d = 0; d < shape->rank; d++)
    if (shape->extent[d] == length && is_power_of_two((uint64_t)length)) return d;
  return -1;
}

Rows rows_of(Kernel *kernel, Node *access, const Facts *facts) {
  const Shape *shape = &operand(access, 0)->type->shape;
  int axis = row_axis(shape) >= 0 ? row_axis(shape) : fastest_dim(operand(access, 0), facts);
  return (Rows){builder_before(kernel, access), facts, access, shape->extent[axis], axis, 0};
}

// A value in the formula of an access, with the access's dimension that each of its own runs along.
typedef struct {
  Value *value;
  Axes axes;
} Part;

static Part part_of(const Rows *rows, int operand_index) {
  Part part = {.value = operand(rows->access, operand_index)};
  for (int d = 0; d < MAX_RANK; d++) part.axes.dim[d] = d;
  return part;
}

// Has no value if the op regroups dimensions.
static Part part_before(Part part, int operand_index) {
  const Node *node = part.value->node;
  Part source = {operand(node, operand_index), part.axes};
  if (has_trait(node, REARRANGES) && !operand_axes(node, &part.axes, &source.axes))
    source.value = NULL;
  return source;
}

// The index bits that lead along a row.
static uint32_t column_bits(const Rows *rows, Part part) {
  Dims dims = dims_of(&part.value->type->shape);
  for (int d = 0; d < dims.rank; d++)
    if (part.axes.dim[d] == rows->axis) return dim_mask(&dims, d);
  return 0;
}

// Is each element of a row `step` more than the one before?
static bool counts_up(const Rows *rows, Part part, int step, bool is_certain) {
  const Facts *facts = &rows->facts[part.value->id];
  uint32_t bits = column_bits(rows, part);
  if (is_certain && bits & ~facts->exact) return false;
  for (uint32_t rest = bits; rest; rest &= rest - 1, step *= 2)
    if (facts->step[trailing_zeros(rest)] != step) return false;
  return bits || !step;
}

bool are_consecutive(const Rows *rows, bool is_certain) {
  return !shape_is_padded(&operand(rows->access, 0)->type->shape) &&
         counts_up(rows, part_of(rows, 0), accessed_bytes(rows->access), is_certain);
}

bool assume_consecutive(const Rows *rows, Premises *premises, bool *is_split) {
  const Value *pointers = operand(rows->access, 0);
  if (are_consecutive(rows, true) || is_split[pointers->id]) return true;
  return is_split[pointers->id] = split_off_columns(premises, pointers, rows->facts, rows->axis);
}

static const Type *shaped_like(const Rows *rows, const Type *element, const Type *like) {
  return with_shape(rows->b.kernel, element, &like->shape, like->layout);
}

// The formula once more, with every column taken for the first.
static Value *first_column(Rows *rows, Part part, const Type *like) {
  Builder *b = &rows->b;
  if (!part.value) return NULL;
  const Type *element = element_type(b->kernel, part.value->type);
  const Type *type = shaped_like(rows, element, like);
  const Node *node = part.value->node;
  if (shape_elements(&part.value->type->shape) == 1)
    return build_unary(b, OP_BROADCAST, type, build_unary(b, OP_RESHAPE, element, part.value));
  if (!node || !is_formula(node) || node->op == OP_SPLIT || rows->steps++ > MOST_STEPS) return NULL;
  if (node->op == OP_RANGE) {
    int dim = part.axes.dim[0];
    if (dim == rows->axis) return build_number(b, type, node->attributes.number);
    return build_with(b, OP_ADD, build_coordinate(b, like, dim), node->attributes.number);
  }
  if (node->op == OP_HINT || has_trait(node, REARRANGES))
    return first_column(rows, part_before(part, 0), like);
  Value *operands[3];
  for (int i = 0; i < node->operands.count; i++)
    if (!(operands[i] = first_column(rows, part_before(part, i), like))) return NULL;
  return build_value(b, node->op, type, &node->attributes, node->operands.count, operands);
}

Value *row_starts(Rows *rows, const Type *like) {
  rows->steps = 0;
  return first_column(rows, part_of(rows, 0), like);
}

// Lowers the counts to a bound on an index. One that starts at a multiple of the length does not
// wrap.
static bool apply_bound(Rows *rows, Part bound, Value **counts) {
  Builder *b = &rows->b;
  Part x = part_before(bound, 0), y = part_before(bound, 1);
  int bits = element_bits(x.value->type);
  if (!counts_up(rows, x, 1, true) || !counts_up(rows, y, 0, true) || bits < 32 ||
      zeros_outside(&rows->facts[x.value->id], column_bits(rows, x)) <
          log2_floor((uint64_t)rows->length))
    return false;
  const Type *like = (*counts)->type;
  Value *index = first_column(rows, x, like), *end = first_column(rows, y, like);
  if (!index || !end) return false;
  const Type *distance = with_element(b->kernel, like, integer_scalar(bits, false));
  Value *left = build_unary(b, OP_BITCAST, distance, build_binary(b, OP_SUB, end, index));
  left = build_binary(b, OP_MIN, left, build_unary(b, OP_CAST, distance, *counts));
  *counts = build_unary(b, OP_CAST, like, left);
  return true;
}

static bool apply_mask(Rows *rows, Part mask, Value **counts) {
  const Node *node = mask.value ? mask.value->node : NULL;
  if (!node || rows->steps++ > MOST_STEPS) return false;
  if (!counts_up(rows, mask, 0, true)) {
    if (has_trait(node, REARRANGES)) return apply_mask(rows, part_before(mask, 0), counts);
    if (node->op == OP_AND)
      return apply_mask(rows, part_before(mask, 0), counts) &&
             apply_mask(rows, part_before(mask, 1), counts);
    if (node->op != OP_LT || !apply_bound(rows, mask, counts)) return false;
  }
  Value *holds = first_column(rows, mask, (*counts)->type);
  if (holds)
    *counts = build_select(&rows->b, holds, *counts, build_number(&rows->b, (*counts)->type, 0));
  return holds;
}

Value *row_counts(Rows *rows, const Type *like) {
  const Type *type = shaped_like(rows, scalar_type(rows->b.kernel, SCALAR_I32), like);
  Value *counts = build_number(&rows->b, type, rows->length);
  Part mask = part_of(rows, 1);
  rows->steps = 0;
  return !mask.value || apply_mask(rows, mask, &counts) ? counts : NULL;
}
