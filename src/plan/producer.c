// producer.c: moves the copy engine's loads in loops to a role of their own.
//
// The producer is a copy of the kernel's control flow with nothing left in it but those loads and
// their coordinates. It runs ahead as far as the rings allow, across the ends of loops too, so one
// tile's epilogue overlaps the next tile's loads. Both roles count their way round each ring in the
// same order, and meet only at its barriers: `full` when a slot has landed, `empty` when it is
// free.
#include "analysis/alias.h"
#include "base/bits.h"
#include "plan/slice.h"
#include "plan/steps.h"
#include "plan/streams.h"

enum { MAX_DEPTH = 8, PRODUCER_REGISTERS = 40 };

// Loops that follow one another share a ring, if their tiles are alike.
typedef struct {
  Streams pattern;
  Values buffers;
  Value *full, *empty;
} Ring;

// Streams of one loop that are finished with at the same point, and so share barriers.
typedef struct {
  Streams streams;
  Node *loop;
  int ring;
  bool overlaps;
} Channel;

typedef struct {
  Value *slot, *phase;
} Position;

typedef struct {
  Kernel *kernel;
  Node *first; // the roles take over the kernel from here on
  LIST(Channel) channels;
  LIST(Ring) rings;
  int depth;
  Map twins; // each consumer node to the producer's copy of it
} Split;

static int channel_bytes(const Streams *streams, bool with_padding) {
  int bytes = 0;
  for (int i = 0; i < streams->count; i++) {
    const Type *type = streams->items[i].buffer->type;
    bytes +=
        with_padding ? buffer_bytes(type) : (int)shape_elements(&type->shape) * element_bytes(type);
  }
  return bytes;
}

static bool can_share(const Split *s, const Channel *channel, int ring) {
  const Streams *pattern = &s->rings.items[ring].pattern;
  if (pattern->count != channel->streams.count) return false;
  for (int i = 0; i < pattern->count; i++)
    if (pattern->items[i].buffer->type != channel->streams.items[i].buffer->type) return false;
  for (const Channel *other = s->channels.items; other < channel; other++)
    if (other->ring == ring && is_inside(region(channel->loop, 0), other->loop)) return false;
  return true;
}

static void add_channels(Split *s, Node *loop) {
  Context *ctx = s->kernel->ctx;
  Streams streams = find_streams(s->kernel, region(loop, 0), OP_TMA_LOAD);
  if (!streams.count) return;
  bool overlaps = can_overlap_trips(s->kernel, loop, &streams);
  int first = s->channels.count;
  for (int i = 0; i < streams.count; i++) {
    Stream stream = streams.items[i];
    bool joins = i && (overlaps || stream.last_reader == streams.items[i - 1].last_reader);
    if (!joins) PUSH(ctx, s->channels, (Channel){.loop = loop, .overlaps = overlaps});
    PUSH(ctx, s->channels.items[s->channels.count - 1].streams, stream);
  }
  for (Channel *c = s->channels.items + first; c < s->channels.items + s->channels.count; c++) {
    while (c->ring < s->rings.count && !can_share(s, c, c->ring)) c->ring++;
    if (c->ring == s->rings.count) PUSH(ctx, s->rings, (Ring){.pattern = c->streams});
  }
}

static bool is_in_while(const Node *node) {
  for (; node; node = node->parent->owner)
    if (node->op == OP_WHILE) return true;
  return false;
}

static Slice producer_slice(const Split *s) {
  Slice slice = slice_from(s->kernel->ctx, s->first);
  for (const Channel *c = s->channels.items; c < s->channels.items + s->channels.count; c++)
    for (int i = 0; i < c->streams.count; i++) {
      const Node *copy = c->streams.items[i].copy;
      add_place_to_slice(&slice, copy);
      for (int j = 0; j < copy->operands.count; j++)
        if (j != 1) add_value_to_slice(&slice, operand(copy, j));
    }
  return slice;
}

static bool is_used_by_consumer(const Split *s, const Value *descriptor) {
  for (const Node *node = s->first; node; node = next_nested(node, s->kernel->body)) {
    bool moves = false;
    for (const Channel *c = s->channels.items; c < s->channels.items + s->channels.count; c++)
      for (int i = 0; i < c->streams.count; i++) moves |= c->streams.items[i].copy == node;
    for (int i = 0; !moves && i < node->operands.count; i++)
      if (operand(node, i) == descriptor) return true;
  }
  return false;
}

static const char *why_not_split(const Split *s, const Slice *slice) {
  if (s->kernel->options.warps > MAX_CONSUMER_WARPS) return "no room is left for more warps";
  Footprint footprint = {0};
  for (const Node *node = s->first; node; node = node->next)
    add_to_footprint(s->kernel->ctx, &footprint, node);
  for (const Channel *c = s->channels.items; c < s->channels.items + s->channels.count; c++)
    for (int i = 0; i < c->streams.count; i++)
      if (may_overwrite(&footprint, operand(c->streams.items[i].copy, 0)))
        return "the kernel may write what the loop reads";
  for (int i = 0; i < slice->nodes.count; i++) {
    const Node *node = slice->nodes.items[i];
    if (node->op == OP_FOR || node->op == OP_IF) continue;
    bool is_own = node->op == OP_MAKE_DESCRIPTOR || node->op == OP_AS_DESCRIPTOR;
    bool is_repeatable = is_own ? !is_used_by_consumer(s, result(node, 0)) : !has_effects(node);
    for (int j = 0; j < node->operands.count; j++) is_repeatable &= !is_tile(operand(node, j));
    if (!is_repeatable || (node->op == OP_LOAD && may_overwrite(&footprint, operand(node, 0))))
      return "its coordinates or trip counts depend on the kernel's own work";
  }
  return NULL;
}

// A block that fills more than half of the shared memory is alone anyway, and may as well fill it.
static int choose_depth(const Split *s) {
  int stage_bytes = 0, wanted = 2;
  for (int i = 0; i < s->rings.count; i++)
    stage_bytes += channel_bytes(&s->rings.items[i].pattern, true);
  for (int i = 0; i < s->channels.count; i++)
    wanted = max_int(wanted, stages_of(s->kernel, s->channels.items[i].loop));
  int left = shared_bytes_left(s->kernel, s->first, s->kernel->body->last);
  bool is_alone = left - wanted * stage_bytes < s->kernel->chip->shared_bytes / 2;
  return min_int(is_alone ? MAX_DEPTH : wanted, left / max_int(stage_bytes, 1));
}

static Position next_position(Builder *b, Position at, int depth) {
  Value *slot = build_next_slot(b, at.slot, depth);
  Value *wraps = build_binary(b, OP_EQ, slot, build_i32(b, 0));
  Value *flip = build_unary(b, OP_CAST, at.phase->type, wraps);
  return (Position){slot, build_binary(b, OP_XOR, at.phase, flip)};
}

static void build_wait(Builder *b, Value *barriers, Position at) {
  build_planned(b, OP_MBARRIER_WAIT, 0, OPERANDS(build_slot(b, barriers, at.slot), NULL, at.phase));
}

static Node *twin(const Split *s, const Node *node) {
  return map_get(&s->twins, &node, sizeof node);
}

static void produce(const Split *s, const Channel *channel, Position at) {
  const Ring *ring = &s->rings.items[channel->ring];
  const Streams *streams = &channel->streams;
  Builder b = builder_after(s->kernel, twin(s, streams->items[streams->count - 1].copy));
  build_wait(&b, ring->empty, at);
  Value *full = build_slot(&b, ring->full, at.slot);
  build_planned(&b, OP_MBARRIER_EXPECT, channel_bytes(streams, false), OPERANDS(full, NULL));
  for (int i = 0; i < streams->count; i++) {
    Node *copy = twin(s, streams->items[i].copy);
    copy->operands.items[1] = build_ring_slot(&b, ring->buffers.items[i], at.slot);
    copy->operands.items[2] = full;
    move_node(&b, copy);
  }
}

static void build_release(Builder *b, const Ring *ring, Value *slot, Value *when) {
  b->reason = "hands the slot back to the producer";
  build_planned(b, OP_MBARRIER_ARRIVE, 1, OPERANDS(build_slot(b, ring->empty, slot), when))
      ->attributes.flags |= FLAG_EACH_WARP;
}

// A trip's products are known to be done only in the next trip, or after the loop.
static void release_late(const Split *s, const Channel *channel, Value *slot) {
  const Ring *ring = &s->rings.items[channel->ring];
  Builder b = builder_before(s->kernel, channel->loop);
  Value *zero = build_i32(&b, 0);
  Value *held[2] = {add_loop_state(s->kernel, channel->loop, build_i32(&b, -1))};
  held[1] = set_next_state(held[0], slot);
  Node *waits[] = {overlap_trips(s->kernel, channel->loop), channel->loop->next};
  for (int i = 0; i < 2; i++) {
    b = builder_after(s->kernel, waits[i]);
    build_release(&b, ring, held[i], build_binary(&b, OP_LE, zero, held[i]));
  }
}

static void consume(const Split *s, const Channel *channel, Position at) {
  const Ring *ring = &s->rings.items[channel->ring];
  const Streams *streams = &channel->streams;
  Node *first = NULL, *last = NULL;
  bool is_read_by_threads = false;
  for (Node *node = streams->items[0].copy; node; node = node->next)
    for (int i = 0; i < streams->count; i++) {
      if (!first && node == streams->items[i].first_reader) first = node;
      if (node == streams->items[i].last_reader) last = node;
      is_read_by_threads |= is_read_by(&streams->items[i], OP_BUFFER_LOAD);
    }
  Builder b = builder_before(s->kernel, first);
  build_wait(&b, ring->full, at);
  b = last->op == OP_YIELD ? builder_before(s->kernel, last) : builder_after(s->kernel, last);
  b.reason = "the copy engine overwrites what these threads have read";
  if (is_read_by_threads) build_planned(&b, OP_PROXY_FENCE, 0, 0, NULL);
  if (channel->overlaps) release_late(s, channel, at.slot);
  else build_release(&b, ring, at.slot, NULL);
  for (int i = 0; i < streams->count; i++)
    read_from_ring(s->kernel, &streams->items[i], ring->buffers.items[i], at.slot);
}

// One role's way round one ring.
typedef struct {
  const Split *split;
  int ring;
  bool is_producer;
} Tour;

static Node *own_node(const Tour *t, Node *node) {
  return t->is_producer ? twin(t->split, node) : node;
}

static Position tour_node(const Tour *t, Node *node, Position at);

// Walks the consumer's region, and acts on it or on the producer's twin of it.
static Position tour_region(const Tour *t, const Region *within, Position at) {
  const Split *s = t->split;
  for (const Channel *c = s->channels.items; c < s->channels.items + s->channels.count; c++) {
    if (c->ring != t->ring || region(c->loop, 0) != within) continue;
    (t->is_producer ? produce : consume)(s, c, at);
    Builder b = builder_before(s->kernel, own_node(t, within->last));
    return next_position(&b, at, s->depth);
  }
  for (Node *node = within->first; node; node = node->next) at = tour_node(t, node, at);
  return at;
}

static Position tour_node(const Tour *t, Node *node, Position at) {
  const Split *s = t->split;
  Kernel *kernel = s->kernel;
  bool uses_ring = false;
  for (const Channel *c = s->channels.items; c < s->channels.items + s->channels.count; c++)
    uses_ring |= node->regions.count && c->ring == t->ring && is_inside(region(c->loop, 0), node);
  if (!uses_ring) return at;
  Node *own = own_node(t, node);
  if (node->op == OP_FOR) {
    Position inside = {add_loop_state(kernel, own, at.slot), NULL};
    inside.phase = add_loop_state(kernel, own, at.phase);
    Position next = tour_region(t, region(node, 0), inside);
    return (Position){set_next_state(inside.slot, next.slot),
                      set_next_state(inside.phase, next.phase)};
  }
  for (int i = 0; i < 2; i++) {
    Position next = tour_region(t, region(node, i), at);
    PUSH(kernel->ctx, region(own, i)->last->operands, next.slot);
    PUSH(kernel->ctx, region(own, i)->last->operands, next.phase);
  }
  Value *slot = add_result(kernel, own, at.slot->type);
  return (Position){slot, add_result(kernel, own, at.phase->type)};
}

// A fresh barrier counts as having finished the phase before its first, so the producer, which
// waits for that one, finds every slot empty.
static void tour_rings(const Split *s, Region *consumer, Region *producer) {
  for (int is_producer = 1; is_producer >= 0; is_producer--)
    for (int ring = 0; ring < s->rings.count; ring++) {
      Builder b = builder_before(s->kernel, (is_producer ? producer : consumer)->first);
      Position start = {build_i32(&b, 0), NULL};
      start.phase = build_i32(&b, is_producer);
      tour_region(&(Tour){s, ring, is_producer}, consumer, start);
    }
}

// Pairs the nodes of the two roles, and leaves each effect to one of them.
static void divide_work(Split *s, const Slice *slice, Region *consumer, Region *producer) {
  Context *ctx = s->kernel->ctx;
  Map copies = {0};
  for (const Channel *c = s->channels.items; c < s->channels.items + s->channels.count; c++)
    for (int i = 0; i < c->streams.count; i++)
      *map_slot(ctx, &copies, &c->streams.items[i].copy, sizeof(Node *)) = s;
  for (Node *node = consumer->first, *copy = producer->first; node;
       node = next_nested(node, consumer), copy = next_nested(copy, producer)) {
    *map_slot(ctx, &s->twins, &node, sizeof node) = copy;
    if (has_own_effects(node) && !map_get(&copies, &node, sizeof node))
      remove_node(slice_has(slice, node) ? node : copy);
  }
}

static void build_roles(Split *s, const Slice *slice) {
  Kernel *kernel = s->kernel;
  Builder b = builder_before(kernel, s->first);
  for (Ring *ring = s->rings.items; ring < s->rings.items + s->rings.count; ring++) {
    for (int i = 0; i < ring->pattern.count; i++)
      PUSH(kernel->ctx, ring->buffers, build_ring(&b, &ring->pattern.items[i], s->depth));
    ring->full = build_barriers(&b, s->depth, 1);
    ring->empty = build_barriers(&b, s->depth, kernel->options.warps);
  }
  Node *roles = build_node(&b, OP_ROLES, 0, NULL);
  Region *consumer = add_region(kernel, roles);
  consumer->warps = kernel->options.warps;
  b = builder_in(&b, consumer);
  while (roles->next && roles->next->op != OP_YIELD) move_node(&b, roles->next);
  build_node(&b, OP_YIELD, 0, NULL);
  Region *producer = clone_region(kernel, consumer, roles, &(Copies){0});
  producer->warps = 1;
  producer->registers = kernel->options.warps >= 8 ? PRODUCER_REGISTERS : 0;
  divide_work(s, slice, consumer, producer);
  tour_rings(s, consumer, producer);
  apply_replacements(kernel->body);
  drop_dead_code(kernel);
}

void split_producer(Kernel *kernel) {
  Split s = {.kernel = kernel};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_FOR && stages_of(kernel, node) > 1 && !is_in_while(node))
      add_channels(&s, node);
  if (!s.channels.count) return;
  const Node *loop = s.first = s.channels.items[0].loop;
  while (s.first->parent->owner) s.first = s.first->parent->owner;
  Slice slice = producer_slice(&s);
  const char *obstacle = why_not_split(&s, &slice);
  s.depth = choose_depth(&s);
  if (!obstacle && s.depth < 2) obstacle = "two stages do not fit in shared memory";
  add_remark(kernel, loop->at,
             obstacle
                 ? format_string(kernel->ctx, "not pipelined: %s", obstacle)
                 : format_string(kernel->ctx, "pipelined: a producer warp fills rings of %d stages",
                                 s.depth));
  if (!obstacle) build_roles(&s, &slice);
}
