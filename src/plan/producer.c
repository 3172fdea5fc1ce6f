// producer.c: moves the copy engine's loads in loops to a role of their own.
//
// The producer is a copy of the kernel's control flow with nothing left in it but those loads and
// their coordinates. It runs ahead as far as the rings allow, across the ends of loops too, so one
// tile's epilogue overlaps the next tile's loads. Both roles count their way round each ring in the
// same order, and meet only at its barriers: `full` when a slot has landed, `empty` when it is
// free.
#include "analysis/alias.h"
#include "plan/extent.h"
#include "plan/slice.h"
#include "plan/steps.h"

typedef struct {
  Value *slot, *phase;
} Position;

typedef struct {
  Kernel *kernel;
  Supply supply;
  Extent extent;
  Slice slice; // the producer's part of it
  Occupancy occupancy;
  Map copies; // the channels' loads
  Map twins;  // each consumer node to the producer's copy of it
} Split;

#define EACH_CHANNEL(c, s)                                                                         \
  for (const Channel *c = (s)->supply.channels.items;                                              \
       (c) < (s)->supply.channels.items + (s)->supply.channels.count; (c)++)

static bool is_supplied(const Split *s, const Node *node) {
  return map_get(&s->copies, &node, sizeof node);
}

static void find_slice(Split *s) {
  s->slice = slice_from(s->kernel->ctx, s->extent.first);
  EACH_CHANNEL(c, s) {
    for (int i = 0; i < c->streams.count; i++) {
      const Node *copy = c->streams.items[i].copy;
      *map_slot(s->kernel->ctx, &s->copies, &copy, sizeof copy) = s;
      add_place_to_slice(&s->slice, copy);
      for (int j = 0; j < copy->operands.count; j++)
        if (j != 1) add_value_to_slice(&s->slice, operand(copy, j));
    }
  }
}

static bool is_used_by_consumer(const Split *s, const Value *descriptor) {
  for (const Node *node = s->extent.first; node; node = next_nested(node, s->kernel->body))
    for (int i = 0; !is_supplied(s, node) && i < node->operands.count; i++)
      if (operand(node, i) == descriptor) return true;
  return false;
}

static const char *why_not_split(const Split *s) {
  if (s->kernel->options.warps > MAX_CONSUMER_WARPS) return "no room is left for more warps";
  Footprint footprint = {0};
  for (const Node *node = s->extent.first; node != s->extent.last->next; node = node->next)
    add_to_footprint(s->kernel->ctx, &footprint, node);
  EACH_CHANNEL(c, s) {
    for (int i = 0; i < c->streams.count; i++)
      if (may_overwrite(&footprint, operand(c->streams.items[i].copy, 0)))
        return "the kernel may write what the loop reads";
  }
  for (int i = 0; i < s->slice.nodes.count; i++) {
    const Node *node = s->slice.nodes.items[i];
    if (node->op == OP_FOR || node->op == OP_IF) continue;
    bool is_own = node->op == OP_MAKE_DESCRIPTOR || node->op == OP_AS_DESCRIPTOR;
    bool is_repeatable = is_own ? !is_used_by_consumer(s, result(node, 0)) : !has_effects(node);
    for (int j = 0; j < node->operands.count; j++) is_repeatable &= !is_tile(operand(node, j));
    if (!is_repeatable || (node->op == OP_LOAD && may_overwrite(&footprint, operand(node, 0))))
      return "its coordinates or trip counts depend on the kernel's own work";
  }
  return NULL;
}

// Fills in the split, and returns what stands in its way, if anything.
static const char *prepare_split(Split *s, Kernel *kernel, bool loops_only) {
  *s = (Split){.kernel = kernel, .supply = find_supply(kernel, loops_only)};
  if (!s->supply.loop) return NULL;
  s->extent = find_extent(kernel, &s->supply);
  find_slice(s);
  const char *obstacle = why_not_split(s);
  if (obstacle) return obstacle;
  int in_use = shared_demand(s->extent.first, s->extent.last);
  s->occupancy = choose_occupancy(kernel, in_use + wanted_ring_bytes(&s->supply));
  return size_rings(&s->supply, s->occupancy.shared_bytes - in_use)
             ? NULL
             : "two stages do not fit in shared memory";
}

static const char *choose_split(Split *s, Kernel *kernel) {
  return prepare_split(s, kernel, false) ? prepare_split(s, kernel, true) : NULL;
}

// A block that is alone has nothing to hide its start and end behind, except its own next program.
// That leaves less room for the rings, so it is tried on a copy first.
static bool gains_by_staying(const Split *s) {
  enum { DEPTH_FOR_OVERLAP = 3 };
  if (s->occupancy.blocks > 1 || !can_keep_blocks_resident(s->kernel)) return false;
  Kernel *copy = clone_kernel(s->kernel);
  Split trial;
  if (!keep_blocks_resident(copy, 1) || choose_split(&trial, copy)) return false;
  EACH_CHANNEL(c, &trial) {
    if (c->overlaps && trial.supply.rings.items[c->ring].depth < DEPTH_FOR_OVERLAP) return false;
  }
  return true;
}

static int loaded_bytes(const Streams *streams) {
  int bytes = 0;
  for (int i = 0; i < streams->count; i++) {
    const Type *type = streams->items[i].buffer->type;
    bytes += (int)shape_elements(&type->shape) * element_bytes(type);
  }
  return bytes;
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
  const Ring *ring = &s->supply.rings.items[channel->ring];
  const Streams *streams = &channel->streams;
  Builder b = builder_after(s->kernel, twin(s, streams->items[streams->count - 1].copy));
  build_wait(&b, ring->empty, at);
  Value *full = build_slot(&b, ring->full, at.slot);
  build_planned(&b, OP_MBARRIER_EXPECT, loaded_bytes(streams), OPERANDS(full, NULL));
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
  const Ring *ring = &s->supply.rings.items[channel->ring];
  Node *loop = channel_region(channel)->owner;
  Builder b = builder_before(s->kernel, loop);
  Value *zero = build_i32(&b, 0);
  Value *held[2] = {add_loop_state(s->kernel, loop, build_i32(&b, -1))};
  held[1] = set_next_state(held[0], slot);
  Node *waits[] = {overlap_trips(s->kernel, loop), loop->next};
  for (int i = 0; i < 2; i++) {
    b = builder_after(s->kernel, waits[i]);
    build_release(&b, ring, held[i], build_binary(&b, OP_LE, zero, held[i]));
  }
}

static void consume(const Split *s, const Channel *channel, Position at) {
  const Ring *ring = &s->supply.rings.items[channel->ring];
  const Streams *streams = &channel->streams;
  Node *first = NULL, *last = NULL;
  bool is_read_by_threads = false;
  for (Node *node = streams->items[0].copy; node; node = node->next)
    for (int i = 0; i < streams->count; i++) {
      if (!first && node == streams->items[i].first_reader) first = node;
      if (node == streams->items[i].last_reader) last = node;
      is_read_by_threads |= is_read_by(&streams->items[i], OP_BUFFER_LOAD);
    }
  // A loop's products may have been left running, for a wait that follows it.
  while (last->op == OP_FOR && last->next->op == OP_GROUP_WAIT) last = last->next;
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
  EACH_CHANNEL(c, s) {
    if (c->ring != t->ring || channel_region(c) != within) continue;
    (t->is_producer ? produce : consume)(s, c, at);
    Builder b = builder_before(s->kernel, own_node(t, within->last));
    return next_position(&b, at, s->supply.rings.items[t->ring].depth);
  }
  for (Node *node = within->first; node; node = node->next) at = tour_node(t, node, at);
  return at;
}

static Position tour_node(const Tour *t, Node *node, Position at) {
  const Split *s = t->split;
  Kernel *kernel = s->kernel;
  bool uses_ring = false;
  EACH_CHANNEL(c, s) {
    uses_ring |= node->regions.count && c->ring == t->ring && is_inside(channel_region(c), node);
  }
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
    for (int ring = 0; ring < s->supply.rings.count; ring++) {
      Builder b = builder_before(s->kernel, (is_producer ? producer : consumer)->first);
      Position start = {build_i32(&b, 0), NULL};
      start.phase = build_i32(&b, is_producer);
      tour_region(&(Tour){s, ring, is_producer}, consumer, start);
    }
}

// Pairs the nodes of the two roles, and leaves each effect to one of them.
static void divide_work(Split *s, Region *consumer, Region *producer) {
  for (Node *node = consumer->first, *copy = producer->first; node;
       node = next_nested(node, consumer), copy = next_nested(copy, producer)) {
    *map_slot(s->kernel->ctx, &s->twins, &node, sizeof node) = copy;
    if (has_own_effects(node) && !is_supplied(s, node))
      remove_node(slice_has(&s->slice, node) ? node : copy);
  }
}

static Region *build_roles(Split *s) {
  Kernel *kernel = s->kernel;
  Builder b = builder_before(kernel, s->extent.first),
          after = builder_after(kernel, s->extent.last);
  for (int r = 0; r < s->supply.rings.count; r++) {
    Ring *ring = &s->supply.rings.items[r];
    for (int i = 0; i < ring->pattern.count; i++)
      PUSH(kernel->ctx, ring->buffers, build_ring(&b, &ring->pattern.items[i], ring->depth));
    ring->full = build_barriers(&b, ring->depth, 1);
    ring->empty = build_barriers(&b, ring->depth, kernel->options.warps);
  }
  Node *roles = build_node(&b, OP_ROLES, 0, NULL);
  Region *consumer = add_region(kernel, roles);
  consumer->warps = kernel->options.warps;
  b = builder_in(&b, consumer);
  while (roles->next != after.before) move_node(&b, roles->next);
  build_node(&b, OP_YIELD, 0, NULL);
  for (int r = 0; r < s->supply.rings.count; r++)
    for (int i = 0; i < s->supply.rings.items[r].buffers.count; i++)
      build_node(&after, OP_DEALLOCATE, OPERANDS(s->supply.rings.items[r].buffers.items[i]));
  Region *producer = clone_region(kernel, consumer, roles, &(Copies){0});
  producer->warps = 1;
  producer->registers = s->occupancy.producer_registers;
  divide_work(s, consumer, producer);
  tour_rings(s, consumer, producer);
  apply_replacements(kernel->body);
  hand_on_results(kernel, roles, 0);
  return consumer;
}

static const char *describe_split(const Split *s) {
  Text text = {.ctx = s->kernel->ctx};
  text_put(&text, "pipelined: a producer warp fills rings of ");
  for (int r = 0; r < s->supply.rings.count; r++)
    text_printf(&text, "%s%d", r ? ", " : "", s->supply.rings.items[r].depth);
  text_printf(&text, " stages; blocks to a multiprocessor: %d", s->occupancy.blocks);
  return text_string(&text);
}

void split_producer(Kernel *kernel) {
  Split s;
  const char *obstacle = choose_split(&s, kernel);
  if (!s.supply.loop) return;
  if (!obstacle && gains_by_staying(&s)) {
    keep_blocks_resident(kernel, 1);
    obstacle = choose_split(&s, kernel);
    add_remark(kernel, kernel->at, "each block stays, and runs one program after another");
  }
  add_remark(kernel, s.supply.loop->at,
             obstacle ? format_string(kernel->ctx, "not pipelined: %s", obstacle)
                      : describe_split(&s));
  if (obstacle) return;
  if (s.occupancy.launch_registers) kernel->options.max_registers = s.occupancy.launch_registers;
  kernel->shared_budget = s.occupancy.shared_bytes;
  Region *consumer = build_roles(&s);
  drop_dead_code(kernel);
  if (chip_has(kernel->chip, FEATURE_WARPGROUP_MMA)) skew_products(kernel, consumer, &s.occupancy);
}
