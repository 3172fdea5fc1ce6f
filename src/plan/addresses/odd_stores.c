// odd_stores.c: a long row that may start at any element is stored in wide pieces all the same.
//
// It passes through a buffer, rotated by its distance from the piece boundary below it, so that
// each thread then holds aligned runs. What is left over lies in the buffer's first piece and in
// the one where the row ends, and leaves element by element.
#include "analysis/access.h"
#include "base/bits.h"
#include "plan/addresses/odd_rows.h"
#include "plan/layouts/costs.h"
#include "plan/steps.h"

// A piece is a whole sector of the L2 cache.
enum { PIECE_BYTES = 32, LONG_ROW = 2048, FEWEST_EACH = 16 };

typedef struct {
  Value *start, *count; // of the row in global memory
  Value *buffer;
  Value *shift, *cut; // in the buffer: where the row starts, and where its last whole piece ends
  int piece;          // in elements
} Rotation;

static Value *with_number(Builder *b, Op op, Value *x, int number) {
  return build_binary(b, op, x, build_number(b, x->type, number));
}

static void build_store(Row *row, Value *pointers, Value *mask, Value *values, unsigned flags) {
  build_node(&row->b, OP_STORE, OPERANDS(pointers, mask, values))->attributes =
      (Attributes){.access = row->access->attributes.access, .flags = flags};
}

// The whole pieces after the first, up to `cut`.
static void store_middle(Row *row, const Rotation *r) {
  Builder *b = &row->b;
  Value *values = build_unary(
      b, OP_BUFFER_LOAD, with_layout(b->kernel, operand(row->access, 2)->type, NULL), r->buffer);
  Layout wide = buffer_order_layout(b->kernel, values->node, 0);
  values->type = with_layout(b->kernel, values->type, &wide);
  static const int multiple = PIECE_BYTES;
  Value *base =
      build_binary(b, OP_OFFSET, r->start, build_unary(b, OP_NEG, r->shift->type, r->shift));
  base = build_value(b, OP_HINT, base->type,
                     &(Attributes){.mode = HINT_MULTIPLE_OF, .list = &multiple}, OPERANDS(base));
  Value *places = build_coordinate(b, values->type, row->axis);
  Value *mask = build_binary(
      b, OP_AND, build_binary(b, OP_LE, build_number(b, places->type, r->piece), places),
      build_binary(b, OP_LT, places, spread_like(b, r->cut, places)));
  build_store(row, build_binary(b, OP_OFFSET, spread_like(b, base, places), places), mask, values,
              FLAG_SHIFTED);
}

// The first piece, and the one at `cut` unless the rotation makes that the first too.
static void store_ends(Row *row, const Rotation *r) {
  Builder *b = &row->b;
  const Type *whole = operand(row->access, 2)->type;
  Shape shape = whole->shape;
  shape.extent[row->axis] = 2 * r->piece;
  const Type *type = with_shape(b->kernel, whole, &shape, NULL);
  Layout layout = row_major_layout(b->kernel, b->region, type, 0);
  type = with_layout(b->kernel, type, &layout);
  Value *slots = build_coordinate(b, type, row->axis);
  Value *is_first = with_number(b, OP_LT, slots, r->piece);
  Value *last = with_number(b, OP_AND, r->cut, row->length - 1);
  Value *places =
      build_binary(b, OP_ADD, with_number(b, OP_SUB, slots, r->piece), spread_like(b, last, slots));
  places = build_select(b, is_first, slots, places);
  Value *values = build_value(b, OP_BUFFER_GATHER, type, &(Attributes){.axis = row->axis},
                              OPERANDS(r->buffer, places));
  Value *index =
      with_number(b, OP_AND, build_binary(b, OP_SUB, places, spread_like(b, r->shift, places)),
                  row->length - 1);
  Value *mask =
      build_binary(b, OP_OR, is_first, spread_like(b, with_number(b, OP_NE, last, 0), slots));
  mask =
      build_binary(b, OP_AND, mask, build_binary(b, OP_LT, index, spread_like(b, r->count, index)));
  build_store(row, build_binary(b, OP_OFFSET, spread_like(b, r->start, index), index), mask, values,
              FLAG_PLANNED);
}

static void store_shifted(Row *row, Value *start, Value *count) {
  Builder *b = &row->b;
  Value *values = operand(row->access, 2);
  const Type *type = values->type;
  int size = element_bytes(type), piece = PIECE_BYTES / size;
  Value *address = build_unary(b, OP_BITCAST, scalar_type(b->kernel, SCALAR_U64), start);
  Value *shift = with_number(b, OP_SHR, build_unary(b, OP_CAST, count->type, address),
                             log2_floor((uint64_t)size));
  shift = with_number(b, OP_AND, shift, piece - 1);
  Value *cut = with_number(b, OP_AND, build_binary(b, OP_ADD, count, shift), -piece);

  SharedLayout dense = dense_shared_layout(&type->layout->dims, NULL);
  Value *buffer = build_allocate(b, buffer_type(b->kernel, type->element, &type->shape, &dense));
  Value *places =
      build_binary(b, OP_ADD, build_coordinate(b, type, row->axis), spread_like(b, shift, values));
  places = with_number(b, OP_AND, places, row->length - 1);
  build_node(b, OP_BUFFER_SCATTER, OPERANDS(buffer, places, NULL, values))->attributes.axis =
      row->axis;
  build_node(b, OP_BARRIER, 0, NULL);
  Rotation rotation = {start, count, buffer, shift, cut, piece};
  store_middle(row, &rotation);
  store_ends(row, &rotation);
  build_node(b, OP_DEALLOCATE, OPERANDS(buffer));
}

// Short rows lose more at the barrier than they gain.
bool is_worth_shifting(const Kernel *kernel, const Node *store, const Facts *facts) {
  const Type *type = operand(store, 2)->type;
  int64_t length = shape_elements(&type->shape), size = element_bytes(type);
  return !type->pointer_depth && type->element != SCALAR_I1 && size <= 4 && length >= LONG_ROW &&
         length >= (int64_t)FEWEST_EACH * kernel->options.warps * kernel->chip->warp_size &&
         length * size <= kernel->chip->shared_bytes / 3 &&
         facts[operand(store, 0)->id].zeros <= log2_floor((uint64_t)size);
}

static void realign(Kernel *kernel, Node *store, const Facts *facts) {
  Row row = row_of(kernel, store, facts);
  row.b.reason = "a row that is not aligned is shifted, to leave in wide pieces";
  if (row.axis < 0 || !counts_up(&row, operand(store, 0), accessed_bytes(store))) return;
  Value *start = first_element(&row, operand(store, 0)), *count = count_elements(&row);
  if (!start || !count) return;
  store_shifted(&row, start, count);
  add_remark(kernel, store->at, "shifted through shared memory, and stored in wide pieces");
  remove_node(store);
}

void shift_odd_stores(Kernel *kernel) {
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
