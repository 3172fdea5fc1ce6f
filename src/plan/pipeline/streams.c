#include "plan/pipeline/streams.h"

#include "base/bits.h"
#include "plan/steps.h"

enum {
  SMALL_SCRATCH_BYTES = 2048,     // reductions, barriers and alignment
  ROUND_SCRATCH_BYTES = 16 << 10, // a larger conversion goes in rounds
};

int matrix_swizzle(const Type *tile, int fast_dim) {
  Dims dims = dims_of(&tile->shape);
  if (fast_dim != dims.rank - 1) dims = permute_dims(&dims, (const int[]){1, 0});
  return widest_swizzle(&dims, 8 * element_bytes(tile));
}

const Type *staging_type(Kernel *kernel, const Type *tile, int fast_dim) {
  Dims dims = dims_of(&tile->shape);
  bool is_last = fast_dim == dims.rank - 1;
  int swizzle = is_last || dims.rank == 2 ? matrix_swizzle(tile, fast_dim) : 0;
  SharedLayout layout =
      swizzle ? swizzled_shared_layout(&dims, 8 * element_bytes(tile), swizzle, !is_last)
              : dense_layout_along(&dims, fast_dim);
  return buffer_type(kernel, tile->element, &tile->shape, &layout);
}

Value *destination(const Node *copy) { return operand(copy, copy->op == OP_TMA_LOAD ? 1 : 2); }

static bool is_incomplete(const Node *node) {
  return (node->op == OP_TMA_LOAD || node->op == OP_COPY_ASYNC) &&
         (node->attributes.flags & FLAG_PLANNED) && made_by(destination(node), OP_ALLOCATE);
}

// The wait that ends the product's chain; the end of the region if that is less direct.
static Node *wait_for(Node *product) {
  Node *node = product->next;
  for (; node->next; node = node->next) {
    if (node->op == OP_GROUP_WAIT && operand(node, 0) == result(product, 0)) break;
    if (node->op == OP_GROUP_MMA && operand(node, 2) == result(product, 0)) product = node;
  }
  return node;
}

static void add_reader(Context *ctx, Stream *stream, Node *reader) {
  PUSH(ctx, stream->readers, reader);
  Node *outer = ancestor_in(stream->copy->parent, reader);
  if (!stream->first_reader) stream->first_reader = outer;
  if (outer->op == OP_GROUP_MMA) outer = wait_for(outer);
  for (const Node *node = stream->last_reader; node; node = node->previous)
    if (node == outer) return;
  stream->last_reader = outer;
}

bool precedes(const Node *node, const Node *other) {
  while (node && node != other) node = node->next;
  return node;
}

Streams find_streams(Kernel *kernel, Region *within, unsigned copiers) {
  Streams streams = {0};
  for (Node *node = within->first; node; node = node->next)
    if (is_incomplete(node) && copiers & (node->op == OP_TMA_LOAD ? BY_ENGINE : BY_THREADS))
      PUSH(kernel->ctx, streams, (Stream){.copy = node, .buffer = destination(node)});
  if (streams.count) find_readers(kernel, &streams);
  return streams;
}

void find_readers(Kernel *kernel, Streams *streams) {
  const Region *within = streams->items[0].copy->parent;
  Map by_buffer = {0};
  EACH_ITEM (s, *streams) *map_slot(kernel->ctx, &by_buffer, &s->buffer, sizeof s->buffer) = s;
  for (Node *node = within->first; node; node = next_nested(node, within))
    for (int i = 0; has_trait(node, READS_BUFFER) && i < node->operands.count; i++) {
      const Value *buffer = is_buffer(operand(node, i)) ? viewed_buffer(operand(node, i)) : NULL;
      Stream *stream = map_get(&by_buffer, &buffer, sizeof buffer);
      if (stream) add_reader(kernel->ctx, stream, node);
    }
  EACH_ITEM (s, *streams)
    if (!s->first_reader) s->first_reader = s->last_reader = s->copy->next;
}

bool is_read_by(const Stream *stream, Op op) {
  for (int i = 0; i < stream->readers.count; i++)
    if (stream->readers.items[i]->op == op) return true;
  return false;
}

// Small slots lie apart, since each must be aligned as it would be alone.
static int slot_pitch(const Type *slot) {
  return divide_up(buffer_alignment(slot), buffer_bytes(slot));
}

Value *build_ring(Builder *b, const Stream *stream, int depth) {
  Value *ring = build_array(b, stream->buffer->type, depth * slot_pitch(stream->buffer->type));
  ring->name = stream->buffer->name;
  return ring;
}

Value *build_ring_slot(Builder *b, Value *ring, Value *slot) {
  Value *pitch = build_i32(b, slot_pitch(slot_type(b->kernel, ring->type)));
  return build_slot(b, ring, build_binary(b, OP_MUL, slot, pitch));
}

void read_from_ring(Kernel *kernel, const Stream *stream, Value *ring, Value *slot) {
  Builder b = builder_before(kernel, stream->buffer->node);
  replace_value(stream->buffer, build_ring_slot(&b, ring, slot));
  remove_node(stream->buffer->node);
  remove_node(stream->copy);
  for (int i = 0; i < stream->readers.count; i++)
    stream->readers.items[i]->attributes.flags |= FLAG_PLANNED;
}

Value *build_next_slot(Builder *b, Value *slot, int depth) {
  Value *next = build_with(b, OP_ADD, slot, 1);
  return build_select(b, build_with(b, OP_EQ, next, depth), build_i32(b, 0), next);
}

int engine_bytes(const Streams *streams) {
  int bytes = 0;
  for (int i = 0; i < streams->count; i++) {
    const Type *type = streams->items[i].buffer->type;
    if (streams->items[i].copy->op == OP_TMA_LOAD)
      bytes += (int)shape_elements(&type->shape) * element_bytes(type);
  }
  return bytes;
}

bool has_copy(const Streams *streams, Op op) {
  for (int i = 0; i < streams->count; i++)
    if (streams->items[i].copy->op == op) return true;
  return false;
}

bool joins_ops(const Streams *streams, Op copy, Op reader) {
  for (int i = 0; i < streams->count; i++)
    if (streams->items[i].copy->op == copy && is_read_by(&streams->items[i], reader)) return true;
  return false;
}

Position next_position(Builder *b, Position at, int depth) {
  Value *slot = build_next_slot(b, at.slot, depth);
  Value *wraps = build_with(b, OP_EQ, slot, 0);
  Value *flip = build_unary(b, OP_CAST, at.phase->type, wraps);
  return (Position){slot, build_binary(b, OP_XOR, at.phase, flip)};
}

void build_slot_wait(Builder *b, Value *barriers, Position at) {
  build_planned(b, OP_MBARRIER_WAIT, 0, OPERANDS(build_slot(b, barriers, at.slot), NULL, at.phase));
}

Node *build_planned(Builder *b, Op op, int64_t number, int count, Value *const *operands) {
  Node *node = build_node(b, op, count, operands);
  node->attributes = (Attributes){.number = number, .flags = FLAG_PLANNED};
  return node;
}

bool is_innermost(const Node *loop) {
  const Region *body = region(loop, 0);
  for (const Node *node = body->first; node; node = next_nested(node, body))
    if (node->op == OP_FOR || node->op == OP_WHILE) return false;
  return true;
}

int stages_of(const Kernel *kernel, const Node *loop) {
  return loop->attributes.number ? (int)loop->attributes.number : kernel->options.stages;
}

bool reads_ahead(const Kernel *kernel, const Node *node) {
  return node->op == OP_FOR && stages_of(kernel, node) > 1 && is_innermost(node);
}

typedef struct {
  int64_t held, scratch;
} Demand;

static void add_demand(Demand *demand, const Node *node) {
  if (node->op == OP_ALLOCATE) demand->held += buffer_bytes(result(node, 0)->type);
  if (node->op == OP_CONVERT || node->op == OP_GATHER) {
    const Type *from = operand(node, 0)->type;
    int64_t bytes = (int64_t)element_bytes(from) << index_bits(&from->layout->dims);
    if (node->op == OP_CONVERT && bytes > ROUND_SCRATCH_BYTES) bytes = ROUND_SCRATCH_BYTES;
    bool moves = node->op == OP_GATHER ||
                 conversion_level(from->layout, result(node, 0)->type->layout) > LEVEL_REGISTER;
    if (moves && bytes > demand->scratch) demand->scratch = bytes;
  }
  for (int i = 0; i < node->regions.count; i++)
    for (const Node *inner = region(node, i)->first; inner; inner = inner->next)
      add_demand(demand, inner);
}

int shared_demand(const Node *first, const Node *last) {
  Demand demand = {.held = SMALL_SCRATCH_BYTES};
  for (const Node *node = first; node != last->next; node = node->next) add_demand(&demand, node);
  for (const Node *outer = first; outer; outer = outer->parent->owner)
    for (const Node *node = outer->previous; node; node = node->previous) {
      if (node->op == OP_ALLOCATE) demand.held += buffer_bytes(result(node, 0)->type);
      if (node->op == OP_DEALLOCATE) demand.held -= buffer_bytes(operand(node, 0)->type);
    }
  int64_t bytes = demand.held + demand.scratch;
  return bytes < INT32_MAX / 2 ? (int)bytes : INT32_MAX / 2;
}

static void finish_tma_load(Kernel *kernel, Node *copy) {
  Builder b = builder_before(kernel, copy);
  Value *barriers = build_barriers(&b, 1, 1);
  Value *landed = copy->operands.items[2] = build_slot(&b, barriers, build_i32(&b, 0));
  const Type *type = destination(copy)->type;
  build_node(&b, OP_MBARRIER_EXPECT, OPERANDS(landed, NULL))->attributes.number =
      shape_elements(&type->shape) * element_bytes(type);
  b = builder_after(kernel, copy);
  build_node(&b, OP_MBARRIER_WAIT, OPERANDS(landed, NULL, build_i32(&b, 0)));
  release_barriers(&b, barriers);
}

void finish_streams(Kernel *kernel) {
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!is_incomplete(node)) continue;
    node->attributes.flags &= ~(unsigned)FLAG_PLANNED;
    if (node->op == OP_TMA_LOAD) {
      finish_tma_load(kernel, node);
    } else {
      Builder b = builder_after(kernel, node);
      build_node(&b, OP_COPY_COMMIT, 0, NULL);
      build_node(&b, OP_COPY_WAIT, 0, NULL);
    }
  }
}
