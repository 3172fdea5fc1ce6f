// odd_stores.c: long rows that may start at any element are stored in wide pieces all the same.
//
// Each passes through a buffer, rotated by its distance from the piece boundary below it, so that
// each thread then holds aligned runs. What is left over lies in the row's first piece there and in
// the one where it ends, and leaves element by element.
#include "analysis/access.h"
#include "base/bits.h"
#include "plan/addresses/odd_rows.h"
#include "plan/layouts/costs.h"
#include "plan/steps.h"

// A piece is a whole sector of the L2 cache.
enum { PIECE_BYTES = 32, LARGE_TILE = 2048, FEWEST_EACH = 16, FEWEST_PIECES = 16 };

// Of each row, in the shape and layout of some tile.
typedef struct {
  Value *start, *count; // in global memory
  Value *shift, *cut;   // in the buffer: where it starts, and where its last whole piece ends
} Rotation;

static int piece_length(const Rows *rows) { return PIECE_BYTES / accessed_bytes(rows->access); }

// Has no shift if the access is no such formula.
static Rotation rotation_for(Rows *rows, const Type *like) {
  Builder *b = &rows->b;
  Rotation r = {.start = row_starts(rows, like), .count = row_counts(rows, like)};
  if (!r.start || !r.count) return r;
  Value *address =
      build_unary(b, OP_BITCAST, with_element(b->kernel, r.count->type, SCALAR_U64), r.start);
  r.shift = build_with(b, OP_SHR, build_unary(b, OP_CAST, r.count->type, address),
                       log2_floor((uint64_t)accessed_bytes(rows->access)));
  r.shift = build_with(b, OP_AND, r.shift, piece_length(rows) - 1);
  r.cut = build_with(b, OP_AND, build_binary(b, OP_ADD, r.count, r.shift), -piece_length(rows));
  return r;
}

static void build_store(Rows *rows, Value *pointers, Value *mask, Value *values, unsigned flags) {
  build_node(&rows->b, OP_STORE, OPERANDS(pointers, mask, values))->attributes =
      (Attributes){.access = rows->access->attributes.access, .flags = flags};
}

// The whole pieces after the first, up to `cut`.
static void store_middle(Rows *rows, Value *buffer) {
  Builder *b = &rows->b;
  Value *values = build_unary(b, OP_BUFFER_LOAD,
                              with_layout(b->kernel, operand(rows->access, 2)->type, NULL), buffer);
  Layout wide = buffer_order_layout(b->kernel, values->node, 0);
  values->type = with_layout(b->kernel, values->type, &wide);
  Rotation r = rotation_for(rows, values->type);
  int *multiples = NEW_ARRAY(b->kernel->ctx, int, MAX_RANK);
  for (int d = 0; d < MAX_RANK; d++) multiples[d] = PIECE_BYTES;
  Value *base = build_binary(b, OP_OFFSET, r.start, build_unary(b, OP_NEG, r.shift->type, r.shift));
  base = build_value(b, OP_HINT, base->type,
                     &(Attributes){.mode = HINT_MULTIPLE_OF, .list = multiples}, OPERANDS(base));
  Value *places = build_coordinate(b, values->type, rows->axis);
  Value *mask = build_binary(
      b, OP_AND, build_binary(b, OP_LE, build_number(b, places->type, piece_length(rows)), places),
      build_binary(b, OP_LT, places, r.cut));
  build_store(rows, build_binary(b, OP_OFFSET, base, places), mask, values, FLAG_SHIFTED);
}

// The first piece, and the one at `cut` unless the rotation makes that the first too.
static void store_ends(Rows *rows, Value *buffer) {
  Builder *b = &rows->b;
  const Type *whole = operand(rows->access, 2)->type;
  int piece = piece_length(rows);
  Shape shape = whole->shape;
  shape.extent[rows->axis] = 2 * piece;
  const Type *type = with_shape(b->kernel, whole, &shape, NULL);
  Layout layout = rows_layout(b->kernel, b->region, type, rows->axis, 1);
  type = with_layout(b->kernel, type, &layout);
  Rotation r = rotation_for(rows, type);
  Value *slots = build_coordinate(b, type, rows->axis);
  Value *is_first = build_with(b, OP_LT, slots, piece);
  Value *last = build_with(b, OP_AND, r.cut, rows->length - 1);
  Value *places = build_binary(b, OP_ADD, build_with(b, OP_SUB, slots, piece), last);
  places = build_select(b, is_first, slots, places);
  Value *values = build_value(b, OP_BUFFER_GATHER, type, &(Attributes){.axis = rows->axis},
                              OPERANDS(buffer, places));
  Value *index = build_with(b, OP_AND, build_binary(b, OP_SUB, places, r.shift), rows->length - 1);
  Value *mask = build_binary(b, OP_OR, is_first, build_with(b, OP_NE, last, 0));
  mask = build_binary(b, OP_AND, mask, build_binary(b, OP_LT, index, r.count));
  build_store(rows, build_binary(b, OP_OFFSET, r.start, index), mask, values, FLAG_PLANNED);
}

static void store_shifted(Rows *rows, Value *shifts) {
  Builder *b = &rows->b;
  Value *values = operand(rows->access, 2);
  const Type *type = values->type;
  SharedLayout dense = dense_layout_along(&type->layout->dims, rows->axis);
  Value *buffer = build_allocate(b, buffer_type(b->kernel, type->element, &type->shape, &dense));
  Value *places = build_binary(b, OP_ADD, build_coordinate(b, type, rows->axis), shifts);
  places = build_with(b, OP_AND, places, rows->length - 1);
  build_node(b, OP_BUFFER_SCATTER, OPERANDS(buffer, places, NULL, values))->attributes.axis =
      rows->axis;
  build_node(b, OP_BARRIER, 0, NULL);
  store_middle(rows, buffer);
  store_ends(rows, buffer);
  build_node(b, OP_DEALLOCATE, OPERANDS(buffer));
}

// Small tiles lose more at the barrier than they gain, and short rows at their ends.
bool is_worth_shifting(const Rows *rows) {
  const Kernel *kernel = rows->b.kernel;
  const Type *type = operand(rows->access, 2)->type;
  int64_t elements = shape_elements(&type->shape), size = element_bytes(type);
  const Facts *pointers = &rows->facts[operand(rows->access, 0)->id];
  Dims dims = dims_of(&type->shape);
  return !type->pointer_depth && type->element != SCALAR_I1 && size <= 4 &&
         elements >= LARGE_TILE && elements >= (int64_t)FEWEST_EACH * kernel->record.threads &&
         elements * size <= kernel->chip->shared_bytes / 3 &&
         rows->length >= FEWEST_PIECES * piece_length(rows) &&
         zeros_outside(pointers, dim_mask(&dims, rows->axis)) <= log2_floor((uint64_t)size);
}

static void realign(Kernel *kernel, Node *store, const Facts *facts) {
  Rows rows = rows_of(kernel, store, facts);
  rows.b.reason = "a row that is not aligned is shifted, to leave in wide pieces";
  if (!are_consecutive(&rows, true)) return;
  Value *shifts = rotation_for(&rows, operand(store, 2)->type).shift;
  if (!shifts) return;
  store_shifted(&rows, shifts);
  add_remark(kernel, store->at, "shifted through shared memory, and stored in wide pieces");
  remove_node(store);
}

// The rings of products and of the copy engine are sized to fill the room.
static bool needs_room(const Node *node) {
  return node->op == OP_GROUP_MMA || node->op == OP_WARP_MMA || node->op == OP_SCALAR_DOT ||
         node->op == OP_TMA_LOAD || node->op == OP_TMA_STORE;
}

void shift_odd_stores(Kernel *kernel) {
  if (kernel->record.cluster_blocks > 1) return;
  LIST(Node *) stores = {0};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (needs_room(node)) return;
    if (node->op == OP_STORE && is_tile_access(node) && !node->attributes.flags &&
        shape_elements(&operand(node, 0)->type->shape) >= LARGE_TILE)
      PUSH(kernel->ctx, stores, node);
  }
  if (!stores.count) return;
  const Facts *facts = find_facts(kernel);
  Premises premises = {.kernel = kernel};
  bool *is_split = NEW_ARRAY(kernel->ctx, bool, kernel->value_count);
  LIST(Node *) chosen = {0};
  EACH_ITEM (store, stores) {
    Rows rows = rows_of(kernel, *store, facts);
    if (is_worth_shifting(&rows) && are_consecutive(&rows, false) &&
        row_counts(&rows, operand(*store, 2)->type) &&
        assume_consecutive(&rows, &premises, is_split))
      PUSH(kernel->ctx, chosen, *store);
  }
  if (chosen.count) facts = find_facts(kernel);
  EACH_ITEM (store, chosen) realign(kernel, *store, facts);
}
