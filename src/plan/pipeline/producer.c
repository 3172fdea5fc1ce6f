// producer.c: moves the loads that fill rings to a role of their own.
//
// The producer is a copy of the kernel's control flow with nothing left in it but those loads and
// their coordinates. It runs ahead as far as the rings allow, across the ends of loops too, so one
// tile's epilogue overlaps the next tile's loads. Both roles count their way round each ring in the
// same order, and meet only at its barriers: `full` when a slot has landed, `empty` when it is
// free.
#include "plan/pipeline/skew.h"
#include "plan/pipeline/split.h"
#include "plan/pipeline/stores.h"
#include "plan/steps.h"

typedef struct {
  Split split;
  Kernel *kernel;
  int warps; // of the producer
  Map twins; // each consumer node to the producer's copy of it
} Roles;

static Node *twin(const Roles *s, const Node *node) {
  return map_get(&s->twins, &node, sizeof node);
}

// Even a warp that copies nothing does, or it could fall a phase behind.
static bool each_warp_arrives(const Roles *s, const Streams *streams) {
  return s->warps > 1 && (has_copy(streams, OP_BUFFER_STORE) || !has_copy(streams, OP_COPY_ASYNC));
}

static int arrivals_to_fill(const Roles *s, const Ring *ring) {
  int by_threads = has_copy(&ring->pattern, OP_COPY_ASYNC) ? s->kernel->chip->warp_size : 0;
  return has_copy(&ring->pattern, OP_TMA_LOAD) +
         s->warps * (by_threads + each_warp_arrives(s, &ring->pattern));
}

static bool is_refilled(const Roles *s, const Channel *channel) {
  EACH_ITEM (c, s->split.supply.channels) {
    if (c != channel && c->ring == channel->ring) return true;
  }
  return s->split.supply.rings.items[channel->ring].repeats;
}

// The source stays a stream of the producer's own, for prefetch.c to read ahead.
static void relay(Builder *b, Node *store, Value *slot) {
  store->parent->owner->attributes.number = SOURCE_DEPTH;
  store->operands.items[0] = slot;
  store->attributes.flags |= FLAG_PLANNED;
  move_node(b, store);
  Builder after = *b;
  after.reason = "the matrix units read what these threads have written";
  build_planned(&after, OP_PROXY_FENCE, 0, 0, NULL);
}

static void produce(const Roles *s, const Channel *channel, Position at) {
  const Ring *ring = &s->split.supply.rings.items[channel->ring];
  const Streams *streams = &channel->streams;
  Builder b = builder_after(s->kernel, twin(s, streams->items[streams->count - 1].copy));
  if (is_refilled(s, channel)) build_slot_wait(&b, ring->empty, at);
  Value *full = build_slot(&b, ring->full, at.slot);
  if (has_copy(streams, OP_TMA_LOAD))
    build_planned(&b, OP_MBARRIER_EXPECT, engine_bytes(streams), OPERANDS(full, NULL));
  for (int i = 0; i < streams->count; i++) {
    Node *copy = twin(s, streams->items[i].copy);
    Value *slot = build_ring_slot(&b, ring->buffers.items[i], at.slot);
    if (streams->items[i].source) {
      relay(&b, copy, slot);
      continue;
    }
    if (copy->op == OP_TMA_LOAD) copy->operands.items[1] = slot;
    // Addresses that are worked out ahead of the wait would all need registers at once.
    const Node *address = operand(copy, 0)->node;
    if (address && address->op == OP_OFFSET && address->parent == copy->parent)
      copy->operands.items[0] = result(clone_node(&b, address, &(Copies){0}), 0);
    copy->operands.items[2] = copy->op == OP_TMA_LOAD ? full : slot;
    move_node(&b, copy);
  }
  if (has_copy(streams, OP_COPY_ASYNC))
    build_planned(&b, OP_COPY_ARRIVE, 0, OPERANDS(full))->attributes.flags |= FLAG_COUNTED;
  if (each_warp_arrives(s, streams))
    build_planned(&b, OP_MBARRIER_ARRIVE, 1, OPERANDS(full, NULL))->attributes.flags |=
        FLAG_EACH_WARP;
}

static void build_release(Builder *b, const Ring *ring, Value *slot, Value *when) {
  b->reason = "hands the slot back to the producer";
  build_planned(b, OP_MBARRIER_ARRIVE, 1, OPERANDS(build_slot(b, ring->empty, slot), when))
      ->attributes.flags |= FLAG_EACH_WARP;
}

// A trip's products are known to be done only in the next trip, or after the loop.
static void release_late(const Roles *s, const Channel *channel, Value *slot) {
  const Ring *ring = &s->split.supply.rings.items[channel->ring];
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

static void consume(const Roles *s, const Channel *channel, Position at) {
  const Ring *ring = &s->split.supply.rings.items[channel->ring];
  const Streams *streams = &channel->streams;
  Node *first = NULL, *last = NULL;
  for (Node *node = streams->items[0].copy; node; node = node->next)
    for (int i = 0; i < streams->count; i++) {
      if (!first && node == streams->items[i].first_reader) first = node;
      if (node == streams->items[i].last_reader) last = node;
    }
  // A loop's products may have been left running, for a wait that follows it.
  while (last->op == OP_FOR && last->next->op == OP_GROUP_WAIT) last = last->next;
  Builder b = builder_before(s->kernel, first);
  build_slot_wait(&b, ring->full, at);
  b.reason = "the matrix units read what the producer's threads have written";
  if (joins_ops(streams, OP_COPY_ASYNC, OP_GROUP_MMA))
    build_planned(&b, OP_PROXY_FENCE, 0, 0, NULL);
  b = last->op == OP_YIELD ? builder_before(s->kernel, last) : builder_after(s->kernel, last);
  b.reason = "the copy engine overwrites what these threads have read";
  if (is_refilled(s, channel) && joins_ops(streams, OP_TMA_LOAD, OP_BUFFER_LOAD))
    build_planned(&b, OP_PROXY_FENCE, 0, 0, NULL);
  if (channel->overlaps) release_late(s, channel, at.slot);
  else if (is_refilled(s, channel)) build_release(&b, ring, at.slot, NULL);
  for (int i = 0; i < streams->count; i++)
    read_from_ring(s->kernel, &streams->items[i], ring->buffers.items[i], at.slot);
}

// One role's way round one ring.
typedef struct {
  const Roles *roles;
  int ring;
  bool is_producer;
} Tour;

static Node *own_node(const Tour *t, Node *node) {
  return t->is_producer ? twin(t->roles, node) : node;
}

static Position tour_node(const Tour *t, Node *node, Position at);

// Walks the consumer's region, and acts on it or on the producer's twin of it.
static Position tour_region(const Tour *t, const Region *within, Position at) {
  const Roles *s = t->roles;
  EACH_ITEM (c, s->split.supply.channels) {
    if (c->ring != t->ring || channel_region(c) != within) continue;
    (t->is_producer ? produce : consume)(s, c, at);
    Builder b = builder_before(s->kernel, own_node(t, within->last));
    return next_position(&b, at, s->split.supply.rings.items[t->ring].depth);
  }
  for (Node *node = within->first; node; node = node->next) at = tour_node(t, node, at);
  return at;
}

static void pass_position(Kernel *kernel, Node *to, Position at) {
  PUSH(kernel->ctx, to->operands, at.slot);
  PUSH(kernel->ctx, to->operands, at.phase);
}

static Position tour_node(const Tour *t, Node *node, Position at) {
  const Roles *s = t->roles;
  Kernel *kernel = s->kernel;
  bool uses_ring = false;
  EACH_ITEM (c, s->split.supply.channels) {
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
  if (node->op == OP_WHILE) pass_position(kernel, own, at);
  for (int i = 0; i < 2; i++) {
    Position start = at;
    if (node->op == OP_WHILE) {
      start.slot = add_argument(kernel, region(own, i), at.slot->type);
      start.phase = add_argument(kernel, region(own, i), at.phase->type);
    }
    pass_position(kernel, region(own, i)->last, tour_region(t, region(node, i), start));
  }
  Value *slot = add_result(kernel, own, at.slot->type);
  return (Position){slot, add_result(kernel, own, at.phase->type)};
}

// A fresh barrier counts as having finished the phase before its first, so the producer, which
// waits for that one, finds every slot empty.
static void tour_rings(const Roles *s, Region *consumer, Region *producer) {
  for (int is_producer = 1; is_producer >= 0; is_producer--)
    for (int ring = 0; ring < s->split.supply.rings.count; ring++) {
      Builder b = builder_before(s->kernel, (is_producer ? producer : consumer)->first);
      Position start = {build_i32(&b, 0), NULL};
      start.phase = build_i32(&b, is_producer);
      tour_region(&(Tour){s, ring, is_producer}, consumer, start);
    }
}

// Pairs the nodes of the two roles, and leaves each effect to one of them.
static void divide_work(Roles *s, Region *consumer, Region *producer) {
  for (Node *node = consumer->first, *copy = producer->first; node;
       node = next_nested(node, consumer), copy = next_nested(copy, producer)) {
    *map_slot(s->kernel->ctx, &s->twins, &node, sizeof node) = copy;
    if (has_own_effects(node) && !is_supplied(&s->split, node))
      remove_node(is_producers_own(&s->split, node) ? node : copy);
  }
}

static Node *build_roles(Roles *s) {
  Kernel *kernel = s->kernel;
  Builder b = builder_before(kernel, s->split.extent.first),
          after = builder_after(kernel, s->split.extent.last);
  for (int r = 0; r < s->split.supply.rings.count; r++) {
    Ring *ring = &s->split.supply.rings.items[r];
    for (int i = 0; i < ring->pattern.count; i++)
      PUSH(kernel->ctx, ring->buffers, build_ring(&b, &ring->pattern.items[i], ring->depth));
    ring->full = build_barriers(&b, ring->depth, arrivals_to_fill(s, ring));
    ring->empty = build_barriers(&b, ring->depth, kernel->options.warps);
  }
  Node *roles = build_node(&b, OP_ROLES, 0, NULL);
  Region *consumer = add_region(kernel, roles);
  consumer->warps = kernel->options.warps;
  b = builder_in(&b, consumer);
  while (roles->next != after.before) move_node(&b, roles->next);
  build_node(&b, OP_YIELD, 0, NULL);
  for (int r = 0; r < s->split.supply.rings.count; r++)
    for (int i = 0; i < s->split.supply.rings.items[r].buffers.count; i++)
      build_node(&after, OP_DEALLOCATE, OPERANDS(s->split.supply.rings.items[r].buffers.items[i]));
  Region *producer = clone_region(kernel, consumer, roles, &(Copies){0});
  producer->warps = s->warps;
  producer->registers = s->split.occupancy.producer_registers;
  divide_work(s, consumer, producer);
  tour_rings(s, consumer, producer);
  apply_replacements(kernel->body);
  hand_on_results(kernel, roles, 0);
  return roles;
}

// What the missing warps would have held goes to further registers.
static void fit_to_warps(Kernel *kernel, const Values *values, int warps) {
  for (int i = 0; i < values->count; i++) {
    Value *tile = values->items[i];
    if (!is_tile(tile)) continue;
    Layout layout = *tile->type->layout;
    Bases *across = &layout.level[LEVEL_WARP];
    while (1 << across->count > warps) {
      add_basis(&layout.level[LEVEL_REGISTER], across->basis[--across->count]);
      across->basis[across->count] = 0;
    }
    drop_repeated_registers(&layout);
    tile->type = with_layout(kernel, tile->type, &layout);
  }
}

void split_producer(Kernel *kernel) {
  Roles s = {.kernel = kernel};
  if (!choose_split(kernel, &s.split)) return;
  const Occupancy *occupancy = &s.split.occupancy;
  if (occupancy->launch_registers) kernel->options.max_registers = occupancy->launch_registers;
  kernel->shared_budget = occupancy->shared_bytes;
  s.warps = s.split.supply.warps;
  const Node *roles = build_roles(&s);
  drop_dead_code(kernel);
  const Region *producer = region(roles, 1);
  for (const Node *node = producer->first; node; node = next_nested(node, producer)) {
    fit_to_warps(kernel, &node->results, s.warps);
    for (int i = 0; i < node->regions.count; i++)
      fit_to_warps(kernel, &region(node, i)->arguments, s.warps);
  }
  if (!chip_has(kernel->chip, FEATURE_WARPGROUP_MMA)) return;
  if (occupancy->blocks == 1) defer_sends(kernel, region(roles, 0), occupancy->spare_registers);
  skew_products(kernel, region(roles, 0), occupancy);
}
