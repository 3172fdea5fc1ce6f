#include "plan/pipeline/stores.h"

#include "analysis/alias.h"
#include "base/bits.h"
#include "ir/tensor_map.h"
#include "plan/steps.h"

enum { STRIP_BYTES = 16 << 10, STRIP_SLOTS = 2 };

static Node *build_send(Builder *b, const Node *store, Value *buffer, Value *tile) {
  build_node(b, OP_BUFFER_STORE, OPERANDS(buffer, tile));
  Node *copy = build_node(b, OP_TMA_STORE, store->operands.count, store->operands.items);
  copy->attributes.mode = store->attributes.mode;
  copy->operands.items[1] = buffer;
  return copy;
}

// In a loop the copy runs on until its buffer is needed again. Stores of one shape take turns in
// one buffer, which lives round the outermost loop.
static void stage_store(Kernel *kernel, Node *store, const Footprint *whole, Map *buffers) {
  const Type *block = operand(store, 0)->type;
  Node *outer = store;
  for (Node *owner = store->parent->owner; owner; owner = owner->parent->owner)
    if (owner->op == OP_FOR || owner->op == OP_WHILE) outer = owner;
  bool is_observed = may_observe(whole, operand(store, 0));
  if (is_observed) outer = store;
  const void *key[] = {outer, block};
  void **buffer = map_slot(kernel->ctx, buffers, key, sizeof key);
  if (!*buffer) {
    Builder b = builder_before(kernel, outer);
    *buffer = build_allocate(&b, buffer_type(kernel, block->element, &block->shape, block->shared));
    b = builder_after(kernel, outer);
    build_node(&b, OP_TMA_WAIT, 0, NULL)->attributes.flags = is_observed ? FLAG_COMPLETE : 0;
    build_node(&b, OP_DEALLOCATE, OPERANDS(*buffer));
  }
  Builder b = builder_before(kernel, store);
  if (outer != store)
    build_node(&b, OP_TMA_WAIT, 0, NULL)->attributes.flags = store->attributes.flags;
  build_send(&b, store, *buffer, operand(store, 1));
  remove_node(store);
}

void stage_descriptor_stores(Kernel *kernel) {
  Footprint whole = kernel_footprint(kernel);
  Map buffers = {0};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_DESCRIPTOR_STORE) stage_store(kernel, node, &whole, &buffers);
}

void keep_store_buffers(Kernel *kernel, Node *loop) {
  Region *body = region(loop, 0);
  for (Node *end = body->first, *next; end; end = next) {
    next = next_nested(end, body);
    Node *wait = end->previous;
    if (end->op != OP_DEALLOCATE || wait->op != OP_TMA_WAIT || wait->attributes.flags) continue;
    Node *start = operand(end, 0)->node, *first = start->next;
    while (first->op != OP_BUFFER_STORE && !first->regions.count) first = first->next;
    int sends = 0; // several are strips: see send_in_strips
    for (const Node *node = first; !first->regions.count && node != end; node = node->next)
      sends += node->op == OP_TMA_STORE;
    Builder b = builder_before(kernel, sends && sends % STRIP_SLOTS == 0 ? first->next : first);
    build_node(&b, OP_TMA_WAIT, 0, NULL);
    b = builder_before(kernel, loop);
    move_node(&b, start);
    b = builder_after(kernel, loop);
    move_node(&b, wait);
    move_node(&b, end);
  }
}

// Strips.

// The columns of a strip, or 0 if the store is better left whole.
static int strip_width(const Node *copy) {
  const Type *buffer = operand(copy, 1)->type;
  const Node *fill = copy->previous;
  TensorMapForm form;
  if (fill->op != OP_BUFFER_STORE || buffer_bytes(buffer) <= STRIP_SLOTS * STRIP_BYTES ||
      !tensor_map_form(operand(copy, 0)->type, &form))
    return 0;
  const Layout *layout = operand(fill, 1)->type->layout;
  int last = form.rank - 1, columns = 1 << layout->dims.bits[last];
  int width = max_int(form.box[last], columns / (buffer_bytes(buffer) / STRIP_BYTES));
  uint32_t strips = (uint32_t)(columns - width);
  if (!is_power_of_two((uint64_t)width) || columns <= STRIP_SLOTS * width ||
      buffer->shape.extent[last] % width || !layout_is_plain(layout))
    return 0;
  for (int i = 0; i < layout->level[LEVEL_REGISTER].count; i++)
    strips &= ~layout->level[LEVEL_REGISTER].basis[i];
  return strips ? 0 : width;
}

static Value *rearrange(Builder *b, Op op, Value *tile, Shape shape, const int *order) {
  Dims dims = dims_of(&shape);
  const Layout *from = tile->type->layout;
  Layout layout = order ? layout_permute(from, order) : layout_reshape(from, &dims);
  return build_value(b, op, with_shape(b->kernel, tile->type, &shape, &layout),
                     &(Attributes){.list = order}, OPERANDS(tile));
}

// No element leaves its register.
static void add_strips(Builder *b, Values *strips, Value *tile, int width) {
  Shape shape = tile->type->shape;
  int last = shape.rank - 1, half = 1 << tile->type->layout->dims.bits[last] >> 1;
  if (half < width) {
    PUSH(b->kernel->ctx, *strips, tile);
    return;
  }
  shape.extent[last] = 2 * half;
  tile = rearrange(b, OP_RESIZE, tile, shape, NULL);
  Shape pairs = shape;
  pairs.extent[last] = 2;
  pairs.extent[pairs.rank++] = shape.extent[last] = half;
  tile = rearrange(b, OP_RESHAPE, tile, pairs, NULL);
  int *order = NEW_ARRAY(b->kernel->ctx, int, pairs.rank);
  for (int d = 0; d < pairs.rank; d++) order[d] = d < last ? d : 2 * last + 1 - d;
  pairs.extent[last] = half;
  pairs.extent[last + 1] = 2;
  tile = rearrange(b, OP_PERMUTE, tile, pairs, order);
  Dims dims = dims_of(&shape);
  Layout layout = layout_squeeze(tile->type->layout, 1, &dims);
  Node *split = build_node(b, OP_SPLIT, OPERANDS(tile));
  for (int i = 0; i < 2; i++)
    add_strips(b, strips,
               add_result(b->kernel, split, with_shape(b->kernel, tile->type, &shape, &layout)),
               width);
}

// Each strip waits for the one before only after it has filled its own slot. One barrier then tells
// that this slot is full and the other free, to the next tile too if the strips come in pairs.
static void send_in_strips(Kernel *kernel, Node *copy, Value *ring) {
  Node *fill = copy->previous, *wait = fill->previous->op == OP_TMA_WAIT ? fill->previous : NULL;
  const Shape *whole = &operand(fill, 1)->type->shape;
  int width = ring->type->shape.extent[whole->rank], count = whole->extent[whole->rank - 1] / width;
  Builder before = builder_before(kernel, wait ? wait : fill), b = builder_before(kernel, copy);
  bool waits_late = wait && count % STRIP_SLOTS == 0;
  Values strips = {0};
  add_strips(&before, &strips, operand(fill, 1), width);
  for (int i = 0, last = copy->operands.count - 1; i < count; i++) {
    Value *slot = build_slot(&before, ring, build_i32(&before, i % STRIP_SLOTS));
    Value *column = build_with(&before, OP_ADD, operand(copy, last), i * width);
    Node *send = build_send(&b, copy, slot, strips.items[i]);
    send->operands.items[last] = column;
    Builder filled = builder_before(kernel, send);
    if (i) build_node(&filled, OP_TMA_WAIT, 0, NULL);
    else if (waits_late) clone_node(&filled, wait, &(Copies){0});
  }
  if (waits_late) remove_node(wait);
  remove_node(fill);
  remove_node(copy);
}

void cut_stores_into_strips(Kernel *kernel) {
  LIST(Node *) copies = {0};
  int *widths = NEW_ARRAY(kernel->ctx, int, kernel->value_count); // by buffer; -1 if it stays whole
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op != OP_TMA_STORE) continue;
    int *agreed = &widths[operand(node, 1)->id], width = strip_width(node);
    *agreed = width && (!*agreed || *agreed == width) ? width : -1;
    PUSH(kernel->ctx, copies, node);
  }
  Value **rings = NEW_ARRAY(kernel->ctx, Value *, kernel->value_count);
  for (int i = 0; i < copies.count; i++) {
    Value *buffer = operand(copies.items[i], 1);
    if (widths[buffer->id] < 0) continue;
    if (!rings[buffer->id]) {
      Shape shape = buffer->type->shape;
      shape.extent[shape.rank - 1] = widths[buffer->id];
      SharedLayout layout =
          shared_slice(buffer->type->shared, shape.rank - 1, 0, widths[buffer->id]);
      Builder b = builder_before(kernel, buffer->node);
      rings[buffer->id] =
          build_array(&b, buffer_type(kernel, buffer->type->element, &shape, &layout), STRIP_SLOTS);
      replace_value(buffer, rings[buffer->id]);
      remove_node(buffer->node);
    }
    send_in_strips(kernel, copies.items[i], rings[buffer->id]);
  }
  apply_replacements(kernel->body);
}
