#include "ir/build.h"

#include "base/bits.h"

Builder builder_before(Kernel *kernel, Node *node) {
  return (Builder){.kernel = kernel, .region = node->parent, .before = node, .at = node->at};
}

Builder builder_after(Kernel *kernel, Node *node) {
  return (Builder){.kernel = kernel, .region = node->parent, .before = node->next, .at = node->at};
}

Builder builder_in(const Builder *outer, Region *inner) {
  Builder b = *outer;
  b.region = inner;
  b.before = NULL;
  return b;
}

static void insert(Builder *b, Node *node) {
  node->parent = b->region;
  node->next = b->before;
  node->previous = b->before ? b->before->previous : b->region->last;
  *(node->previous ? &node->previous->next : &b->region->first) = node;
  *(node->next ? &node->next->previous : &b->region->last) = node;
}

void move_node(Builder *b, Node *node) {
  if (b->before == node) b->before = node->next;
  remove_node(node);
  insert(b, node);
}

Node *build_node(Builder *b, Op op, int count, Value *const *operands) {
  Context *ctx = b->kernel->ctx;
  REQUIRE(ctx, b->at, op_info[op].arity == VARIADIC || op_info[op].arity == count);
  Node *node = NEW(ctx, Node);
  *node = (Node){.op = op, .id = b->kernel->node_count++, .at = b->at, .reason = b->reason};
  if (count) node->operands = (Values){NEW_ARRAY(ctx, Value *, count), count, count};
  for (int i = 0; i < count; i++) node->operands.items[i] = current(operands[i]);
  insert(b, node);
  return node;
}

Value *build_value(Builder *b, Op op, const Type *type, const Attributes *attributes, int count,
                   Value *const *operands) {
  Node *node = build_node(b, op, count, operands);
  if (attributes) node->attributes = *attributes;
  Value *value = add_result(b->kernel, node, type);
  Value *simpler = fold_node(b->kernel, node);
  if (!simpler) return value;
  remove_node(node);
  return simpler;
}

Value *build_bits(Builder *b, const Type *type, uint64_t bits) {
  Attributes attributes = {.number = (int64_t)(bits & low_bits(element_bits(type)))};
  return build_value(b, OP_CONST, type, &attributes, 0, NULL);
}

Value *build_number(Builder *b, const Type *type, int64_t number) {
  if (!is_float(type)) return build_bits(b, type, (uint64_t)number);
  return build_bits(b, type, encode_float(type->element, (double)number, ROUND_NEAREST, false));
}

Value *build_i32(Builder *b, int number) {
  return build_number(b, scalar_type(b->kernel, SCALAR_I32), number);
}

Value *build_unary(Builder *b, Op op, const Type *type, Value *x) {
  return build_value(b, op, type, NULL, OPERANDS(x));
}

Value *build_binary(Builder *b, Op op, Value *x, Value *y) {
  bool compares = op == OP_EQ || op == OP_NE || op == OP_LT || op == OP_LE;
  const Type *type = current(x)->type;
  return build_value(b, op, compares ? with_element(b->kernel, type, SCALAR_I1) : type, NULL,
                     OPERANDS(x, y));
}

Value *build_with(Builder *b, Op op, Value *x, int64_t y) {
  return build_binary(b, op, x, build_number(b, x->type, y));
}

Value *build_select(Builder *b, Value *condition, Value *x, Value *y) {
  return build_value(b, OP_SELECT, current(x)->type, NULL, OPERANDS(condition, x, y));
}

Value *build_convert(Builder *b, Value *x, const Layout *layout) {
  return build_unary(b, OP_CONVERT, with_layout(b->kernel, x->type, layout), x);
}

Value *build_allocate(Builder *b, const Type *buffer) {
  return build_value(b, OP_ALLOCATE, buffer, NULL, 0, NULL);
}

Value *build_slot(Builder *b, Value *buffer, Value *index) {
  return build_value(b, OP_BUFFER_INDEX, slot_type(b->kernel, buffer->type), NULL,
                     OPERANDS(buffer, index));
}

// The type of `like` with only the dimension `dim` left, in the given shape.
static const Type *line_type(Kernel *kernel, const Type *like, int dim, const Shape *shape) {
  const Type *i32 = scalar_type(kernel, SCALAR_I32);
  if (!like->layout) return with_shape(kernel, i32, shape, NULL);
  const Dims *all = &like->layout->dims;
  Dims dims = dims_of(shape);
  uint32_t others = (uint32_t)low_bits(index_bits(all)) & ~dim_mask(all, dim);
  Layout layout = layout_squeeze(like->layout, others, &dims);
  return with_shape(kernel, i32, shape, &layout);
}

Value *build_array(Builder *b, const Type *slot, int count) {
  Shape shape = {.rank = slot->shape.rank + 1, .extent = {count}};
  for (int d = 0; d < slot->shape.rank; d++) shape.extent[d + 1] = slot->shape.extent[d];
  return build_allocate(b, buffer_type(b->kernel, slot->element, &shape, slot->shared));
}

Value *build_barriers(Builder *b, int count, int arrivals) {
  Shape one = {1, {1}};
  Dims dims = dims_of(&one);
  SharedLayout layout = dense_shared_layout(&dims, NULL);
  Value *barriers = build_array(b, buffer_type(b->kernel, SCALAR_I64, &one, &layout), count);
  for (int i = 0; i < count; i++)
    build_node(b, OP_MBARRIER_INIT, OPERANDS(build_slot(b, barriers, build_i32(b, i))))
        ->attributes.number = arrivals;
  return barriers;
}

void release_barriers(Builder *b, Value *barriers) {
  for (int i = 0; i < barriers->type->shape.extent[0]; i++)
    build_node(b, OP_MBARRIER_INVALIDATE, OPERANDS(build_slot(b, barriers, build_i32(b, i))));
  build_node(b, OP_DEALLOCATE, OPERANDS(barriers));
}

Value *build_coordinate(Builder *b, const Type *like, int dim) {
  Kernel *kernel = b->kernel;
  Shape line = {.rank = 1, .extent = {like->shape.extent[dim]}};
  Shape thin = like->shape;
  for (int d = 0; d < thin.rank; d++)
    if (d != dim) thin.extent[d] = 1;
  Value *range = build_value(b, OP_RANGE, line_type(kernel, like, dim, &line), NULL, 0, NULL);
  range = build_unary(b, OP_RESHAPE, line_type(kernel, like, dim, &thin), range);
  return build_unary(b, OP_BROADCAST, with_shape(kernel, range->type, &like->shape, like->layout),
                     range);
}

Value *hand_on(Kernel *kernel, Value *value, Node *to) {
  Value *earlier = add_result(kernel, to, value->type), old = *value;
  Values *home = old.node ? &old.node->results : &old.region->arguments;
  home->items[old.index] = earlier;
  to->results.items[earlier->index] = value;
  value->node = to;
  value->region = NULL;
  value->index = earlier->index;
  earlier->node = old.node;
  earlier->region = old.region;
  earlier->index = old.index;
  earlier->name = old.name;
  return earlier;
}

bool lacks_depth(const Type *matrix, int dim) {
  int bytes = matrix->shape.extent[dim] * element_bytes(matrix);
  return bytes % DEPTH_BYTES && 2 * bytes > DEPTH_BYTES;
}

Value *build_whole_depth(Builder *b, Value *tile, int dim) {
  Shape shape = tile->type->shape;
  int depth = shape.extent[dim];
  if (!lacks_depth(tile->type, dim)) return tile;
  shape.extent[dim] = round_up(depth, DEPTH_BYTES / element_bytes(tile->type));
  const Type *type = with_shape(b->kernel, tile->type, &shape, tile->type->layout);
  Value *k = build_coordinate(b, type, dim);
  Value *is_real = build_with(b, OP_LT, k, depth);
  Value *resized = build_unary(b, OP_RESIZE, type, tile);
  return build_select(b, is_real, resized, build_bits(b, type, 0));
}

Value *add_loop_state(Kernel *kernel, Node *loop, Value *initial) {
  Region *body = region(loop, 0);
  Value *state = add_argument(kernel, body, initial->type);
  PUSH(kernel->ctx, loop->operands, initial);
  PUSH(kernel->ctx, body->last->operands, state);
  add_result(kernel, loop, initial->type);
  return state;
}

Value *set_next_state(const Value *state, Value *next) {
  state->region->last->operands.items[state->index - 1] = next;
  return result(state->region->owner, state->index - 1);
}

Value *carry_through(Kernel *kernel, Node *node, Value *state, Carrier *carry, void *data) {
  if (node->op == OP_FOR) {
    Value *inside = add_loop_state(kernel, node, state);
    return set_next_state(inside, carry(data, region(node, 0), inside));
  }
  if (node->op == OP_WHILE) PUSH(kernel->ctx, node->operands, state);
  for (int i = 0; i < node->regions.count; i++) {
    Region *inner = region(node, i);
    Value *inside = node->op == OP_WHILE ? add_argument(kernel, inner, state->type) : state;
    Value *after = carry(data, inner, inside);
    PUSH(kernel->ctx, inner->last->operands, after);
  }
  return add_result(kernel, node, state->type);
}

int most_trips(const Node *loop) {
  int64_t bounds[3];
  for (int i = 0; i < COUNT_OF(bounds); i++)
    if (!constant_integer(operand(loop, i), &bounds[i]) || bounds[i] != (int32_t)bounds[i] ||
        (bounds[i] < 0 && !scalar_is_signed(operand(loop, i)->type->element)))
      return MANY_TRIPS;
  int64_t sign = loop->attributes.flags & FLAG_DESCENDS ? -1 : 1;
  int64_t length = sign * (bounds[1] - bounds[0]), step = sign * bounds[2];
  if (length <= 0) return 0;
  return step > 0 && length / step < MANY_TRIPS ? (int)((length + step - 1) / step) : MANY_TRIPS;
}

Value *build_first_trip(Builder *b, const Node *loop) {
  Value *index = operand(loop, 0), *stop = operand(loop, 1);
  return loop->attributes.flags & FLAG_DESCENDS ? build_binary(b, OP_LT, stop, index)
                                                : build_binary(b, OP_LT, index, stop);
}

// The unsigned distance cannot wrap as the next index can.
Value *build_next_trip(Builder *b, const Node *loop, Value *index) {
  Value *stop = operand(loop, 1), *step = operand(loop, 2);
  bool descends = loop->attributes.flags & FLAG_DESCENDS;
  if (descends) step = build_binary(b, OP_SUB, build_number(b, step->type, 0), step);
  Value *distance = build_binary(b, OP_SUB, descends ? index : stop, descends ? stop : index);
  const Type *plain = scalar_type(b->kernel, integer_scalar(element_bits(index->type), false));
  return build_binary(b, OP_LT, build_unary(b, OP_CAST, plain, step),
                      build_unary(b, OP_CAST, plain, distance));
}
