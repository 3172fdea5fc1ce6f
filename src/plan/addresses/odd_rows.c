// odd_rows.c: a long row that may start at any element is stored in wide pieces all the same.
//
// It passes through a buffer, rotated by its distance from the piece boundary below it, so that
// each thread then holds aligned runs. What is left over lies in the buffer's first piece and in
// the one where the row ends, and leaves element by element. Loads stay narrow: the cache merges
// them.
#include "analysis/access.h"
#include "base/bits.h"
#include "plan/layouts/choice.h"
#include "plan/layouts/costs.h"
#include "plan/steps.h"

// A piece is a whole sector of the L2 cache.
enum { PIECE_BYTES = 32, LONG_ROW = 2048, FEWEST_EACH = 16, MOST_STEPS = 64 };

typedef struct {
  Builder b;
  const Facts *facts;
  const Node *store;
  int length, axis;
  int steps;    // taken in its formulas
  Value *start; // the first pointer
  Value *count; // of the elements that the mask lets through, from the first on
} Row;

static bool counts_up(const Row *row, const Value *tile, int step) {
  const Facts *facts = &row->facts[tile->id];
  for (int bit = 0; 1 << bit < row->length; bit++)
    if (!(facts->exact >> bit & 1) || facts->step[bit] != step << bit) return false;
  return true;
}

// NULL unless the tile follows from a formula.
static Value *first_element(Row *row, Value *tile) {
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

// Lowers the row's count to what the mask allows, if that is a number of elements from the first
// on.
static bool apply_mask(Row *row, Value *mask) {
  Builder *b = &row->b;
  const Node *node = mask->node;
  if (!node || row->steps++ > MOST_STEPS) return false;
  if (!counts_up(row, mask, 0)) {
    if (node->op == OP_RESHAPE) return apply_mask(row, operand(node, 0));
    if (node->op == OP_AND)
      return apply_mask(row, operand(node, 0)) && apply_mask(row, operand(node, 1));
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
    left = build_binary(b, OP_MIN, left, build_unary(b, OP_CAST, distance, row->count));
    row->count = build_unary(b, OP_CAST, row->count->type, left);
  }
  Value *holds = first_element(row, mask);
  if (holds) row->count = build_select(b, holds, row->count, build_i32(b, 0));
  return holds;
}

static Value *spread(Builder *b, Value *scalar, const Value *like) {
  const Type *type = with_shape(b->kernel, scalar->type, &like->type->shape, like->type->layout);
  return build_unary(b, OP_BROADCAST, type, scalar);
}

static Value *with_number(Builder *b, Op op, Value *x, int number) {
  return build_binary(b, op, x, build_number(b, x->type, number));
}

static void build_store(Row *row, Value *pointers, Value *mask, Value *values, unsigned flags) {
  build_node(&row->b, OP_STORE, OPERANDS(pointers, mask, values))->attributes =
      (Attributes){.access = row->store->attributes.access, .flags = flags};
}

// The whole pieces after the first, up to `cut`.
static void store_middle(Row *row, Value *buffer, Value *shift, Value *cut, int piece) {
  Builder *b = &row->b;
  Value *values = build_unary(b, OP_BUFFER_LOAD,
                              with_layout(b->kernel, operand(row->store, 2)->type, NULL), buffer);
  Layout wide = buffer_order_layout(b->kernel, values->node, 0);
  values->type = with_layout(b->kernel, values->type, &wide);
  static const int multiple = PIECE_BYTES;
  Value *base = build_binary(b, OP_OFFSET, row->start, build_unary(b, OP_NEG, shift->type, shift));
  base = build_value(b, OP_HINT, base->type,
                     &(Attributes){.mode = HINT_MULTIPLE_OF, .list = &multiple}, OPERANDS(base));
  Value *places = build_coordinate(b, values->type, row->axis);
  Value *mask =
      build_binary(b, OP_AND, build_binary(b, OP_LE, build_number(b, places->type, piece), places),
                   build_binary(b, OP_LT, places, spread(b, cut, places)));
  build_store(row, build_binary(b, OP_OFFSET, spread(b, base, places), places), mask, values,
              FLAG_SHIFTED);
}

// The first piece, and the one at `cut` unless the rotation makes that the first too.
static void store_ends(Row *row, Value *buffer, Value *shift, Value *cut, int piece) {
  Builder *b = &row->b;
  const Type *whole = operand(row->store, 2)->type;
  Shape shape = whole->shape;
  shape.extent[row->axis] = 2 * piece;
  const Type *type = with_shape(b->kernel, whole, &shape, NULL);
  Layout layout = row_major_layout(b->kernel, b->region, type, 0);
  type = with_layout(b->kernel, type, &layout);
  Value *slots = build_coordinate(b, type, row->axis);
  Value *is_first = with_number(b, OP_LT, slots, piece);
  Value *last = with_number(b, OP_AND, cut, row->length - 1);
  Value *places =
      build_binary(b, OP_ADD, with_number(b, OP_SUB, slots, piece), spread(b, last, slots));
  places = build_select(b, is_first, slots, places);
  Value *values = build_value(b, OP_BUFFER_GATHER, type, &(Attributes){.axis = row->axis},
                              OPERANDS(buffer, places));
  Value *index = with_number(b, OP_AND, build_binary(b, OP_SUB, places, spread(b, shift, places)),
                             row->length - 1);
  Value *mask = build_binary(b, OP_OR, is_first, spread(b, with_number(b, OP_NE, last, 0), slots));
  mask = build_binary(b, OP_AND, mask, build_binary(b, OP_LT, index, spread(b, row->count, index)));
  build_store(row, build_binary(b, OP_OFFSET, spread(b, row->start, index), index), mask, values,
              FLAG_PLANNED);
}

static void store_shifted(Row *row) {
  Builder *b = &row->b;
  Value *values = operand(row->store, 2);
  const Type *type = values->type;
  int size = element_bytes(type), piece = PIECE_BYTES / size;
  Value *address = build_unary(b, OP_BITCAST, scalar_type(b->kernel, SCALAR_U64), row->start);
  Value *shift = with_number(b, OP_SHR, build_unary(b, OP_CAST, row->count->type, address),
                             log2_floor((uint64_t)size));
  shift = with_number(b, OP_AND, shift, piece - 1);
  Value *cut = with_number(b, OP_AND, build_binary(b, OP_ADD, row->count, shift), -piece);

  SharedLayout dense = dense_shared_layout(&type->layout->dims, NULL);
  Value *buffer = build_allocate(b, buffer_type(b->kernel, type->element, &type->shape, &dense));
  Value *places =
      build_binary(b, OP_ADD, build_coordinate(b, type, row->axis), spread(b, shift, values));
  places = with_number(b, OP_AND, places, row->length - 1);
  build_node(b, OP_BUFFER_SCATTER, OPERANDS(buffer, places, NULL, values))->attributes.axis =
      row->axis;
  build_node(b, OP_BARRIER, 0, NULL);
  store_middle(row, buffer, shift, cut, piece);
  store_ends(row, buffer, shift, cut, piece);
  build_node(b, OP_DEALLOCATE, OPERANDS(buffer));
}

// Short rows lose more at the barrier than they gain.
static bool is_worth_shifting(const Kernel *kernel, const Node *store, const Facts *facts) {
  const Type *type = operand(store, 2)->type;
  int64_t length = shape_elements(&type->shape), size = element_bytes(type);
  return !type->pointer_depth && type->element != SCALAR_I1 && size <= 4 && length >= LONG_ROW &&
         length >= (int64_t)FEWEST_EACH * kernel->options.warps * kernel->chip->warp_size &&
         is_power_of_two((uint64_t)length) && length * size <= kernel->chip->shared_bytes / 3 &&
         facts[operand(store, 0)->id].zeros <= log2_floor((uint64_t)size);
}

static void realign(Kernel *kernel, Node *store, const Facts *facts) {
  const Shape *shape = &operand(store, 0)->type->shape;
  Row row = {builder_before(kernel, store), facts, store, .length = (int)shape_elements(shape)};
  row.b.reason = "a row that is not aligned is shifted, to leave in wide pieces";
  while (shape->extent[row.axis] == 1) row.axis++;
  if (shape->extent[row.axis] != row.length ||
      !counts_up(&row, operand(store, 0), accessed_bytes(store)))
    return;
  row.start = first_element(&row, operand(store, 0));
  row.count = build_i32(&row.b, row.length);
  if (!row.start || (operand(store, 1) && !apply_mask(&row, operand(store, 1)))) return;
  store_shifted(&row);
  add_remark(kernel, store->at, "shifted through shared memory, and stored in wide pieces");
  remove_node(store);
}

void realign_odd_rows(Kernel *kernel) {
  if (kernel->record.cluster_blocks > 1) return;
  LIST(Node *) stores = {0};
  const Facts *facts = find_facts(kernel);
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op == OP_ALLOCATE) return; // rings are sized to fill the room
    if (node->op == OP_STORE && !node->attributes.flags && is_worth_shifting(kernel, node, facts))
      PUSH(kernel->ctx, stores, node);
  }
  EACH_ITEM (store, stores) realign(kernel, *store, facts);
}
