// synchronize.c: inserts the barriers and proxy fences that shared memory needs.
//
// Invariant: between two accesses to one byte, one of them a write, there is a barrier if
// different threads make them, and a proxy fence if the first is ordinary and the second goes
// through the async proxy. The barrier is the cluster's if the second is made from another block.
// Each goes as late as it can, so that it serves the most, but what only
// a loop's first trip needs goes before the loop.
//
// Which role waits for which is the author's choice. An arrival speaks for its whole role, though,
// so it counts as every access that the other roles make.
#include "ir/build.h"
#include "memory/memory.h"
#include "memory/walk.h"

typedef struct {
  Walk walk;
  bool orders_authored;
} Synchronizer;

static unsigned syncs_between(const Synchronizer *s, const Touch *first, const Touch *second) {
  if (!places_overlap(&first->place, &second->place)) return 0;
  if (first->is_planned && second->is_planned &&
      first->place.allocation == second->place.allocation)
    return 0;
  if (first->is_authored && second->is_authored && !s->orders_authored) return 0;
  // A phase that ends before every warp has seen the last one leaves the slow warps waiting.
  if (first->mode == MODE_OBSERVE && second->mode == MODE_SIGNAL)
    return second->by_leader ? SYNC_BARRIER : 0;
  if (first->mode != MODE_WRITE && second->mode != MODE_WRITE) return 0;
  unsigned syncs = (second->is_async ? SYNC_FENCE : 0) | (second->is_remote ? SYNC_CLUSTER : 0);
  if (first->by_leader && second->by_leader) return syncs;
  if (!first->owners || first->owners != second->owners) return syncs | SYNC_BARRIER;
  // A warp reaches tensor memory as one.
  return in_tensor_memory(result(first->place.allocation, 0)->type) ? syncs : syncs | SYNC_WARP;
}

// Has those of the `allowed` Syncs that `touch` needs inserted before the step `at`.
static void order_before(const Synchronizer *s, Step *at, const Pending *pending,
                         const Touch *touch, unsigned allowed) {
  for (int i = 0; i < pending->count; i++) {
    const Entry *entry = &pending->items[i];
    unsigned missing = entry->lacks & allowed & s->walk.tracked & ~at->inserted;
    if (missing) missing &= syncs_between(s, &entry->touch, touch);
    // The other block's threads must have made their fence, too.
    if (missing & SYNC_FENCE && touch->is_remote) missing |= s->walk.tracked & SYNC_CLUSTER;
    if (missing & SYNC_FENCE) at->fence_for = entry->touch.node;
    if (missing & ~(unsigned)SYNC_FENCE && !(at->inserted & SYNC_BARRIER))
      at->barrier_for = entry->touch.node;
    at->inserted |= missing;
  }
}

static bool hands_over(const Step *step) {
  Op op = step->node->op;
  return (op == OP_MBARRIER_ARRIVE || op == OP_MBARRIER_EXPECT || op == OP_TENSOR_COMMIT) &&
         !step->touches.items[0].is_planned;
}

static bool releases_slot(const Step *step) {
  return step->node->op == OP_MBARRIER_ARRIVE && step->node->attributes.flags & FLAG_EACH_WARP &&
         step->touches.items[0].is_planned;
}

// One lane hands a ring's slot back for its warp, so the others must have finished with it.
static void order_release(Step *at, const Pending *pending) {
  EACH_ITEM (entry, *pending) {
    const Touch *touch = &entry->touch;
    if (!touch->is_planned || touch->is_async || touch->mode > MODE_WRITE ||
        !(entry->lacks & SYNC_WARP))
      continue;
    if (!(at->inserted & ~(unsigned)SYNC_FENCE)) at->barrier_for = touch->node;
    at->inserted |= SYNC_WARP;
  }
}

static void order_step(const Synchronizer *s, Step *at, const Pending *pending, const Step *step) {
  for (int t = 0; t < step->touches.count; t++)
    order_before(s, at, pending, &step->touches.items[t], ~0u);
  if (releases_slot(step)) order_release(at, pending);
  if (!hands_over(step)) return;
  bool by_each_warp = step->node->attributes.flags & FLAG_EACH_WARP;
  for (int t = 0; t < s->walk.foreign.count; t++) {
    Touch touch = s->walk.foreign.items[t];
    touch.by_leader = true;
    touch.owners = NULL;
    order_before(s, at, pending, &touch, by_each_warp ? SYNC_FENCE : ~0u);
  }
}

// Orders `pending`, which dates from before the step `at`, against the steps that it would reach
// unordered inside it. `pending` is used up.
static void order_ahead(const Synchronizer *s, Step *at, Pending *pending, const Step *inner) {
  Context *ctx = s->walk.ctx;
  Op op = inner->node->op;
  bool may_skip = op == OP_FOR && !always_entered(inner->node);
  Pending after = may_skip ? copy_pending(ctx, pending) : (Pending){0};
  for (int r = 0; r < inner->regions.count; r++) {
    Pending path = copy_pending(ctx, op == OP_WHILE && r ? &after : pending);
    const Steps *steps = &inner->regions.items[r];
    for (int i = 0; i < steps->count && path.count; i++) {
      const Step *step = steps->items[i];
      pass_syncs(&path, step->inserted | syncs_of(step->node));
      order_step(s, at, &path, step);
      if (step->regions.count) order_ahead(s, at, &path, step);
    }
    merge_pending(ctx, &after, &path);
  }
  *pending = after;
}

// Copies that another role makes are ordinary writes, which reach this role with no fence.
static void receive_copies(Walk *walk, Pending *pending) {
  for (int t = 0; t < walk->foreign.count; t++) {
    Entry entry = {.touch = walk->foreign.items[t], .lacks = walk->tracked & SYNC_FENCE};
    if (entry.touch.queue != QUEUE_COPY) continue;
    entry.touch.queue = QUEUE_NONE;
    entry.touch.place.slot = (Slot){0};
    add_entry(walk->ctx, pending, entry);
  }
}

static void visit(Walk *walk, Step *step, Pending *pending) {
  const Synchronizer *s = (Synchronizer *)walk;
  order_step(s, step, pending, step);
  if (step->node->op == OP_MBARRIER_WAIT) receive_copies(walk, pending);
  if (!step->regions.count || step->node->op == OP_IF) return;
  Pending done = {0};
  for (int i = 0; i < pending->count; i++)
    if (!in_flight(&pending->items[i])) PUSH(walk->ctx, done, pending->items[i]);
  pass_syncs(&done, syncs_of(step->node));
  order_ahead(s, step, &done, step);
}

static Node *insert_sync(Kernel *kernel, Node *before, Op op, const Node *earlier) {
  Builder b = builder_before(kernel, before);
  const char *where =
      earlier->at ? format_string(kernel->ctx, " on line %d", earlier->at->line) : "";
  b.reason = format_string(kernel->ctx, "orders the %s%s before this %s", op_info[earlier->op].name,
                           where, op_info[before->op].name);
  return build_node(&b, op, 0, NULL);
}

// The fence goes first, so that each thread fences its own accesses.
static void insert_syncs(Kernel *kernel, const Steps *steps) {
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    if (releases_slot(step)) step->node->attributes.flags |= FLAG_PLANNED;
    if (step->inserted & SYNC_FENCE)
      insert_sync(kernel, step->node, OP_PROXY_FENCE, step->fence_for);
    if (step->inserted & ~(unsigned)SYNC_FENCE) {
      Node *barrier = insert_sync(kernel, step->node, OP_BARRIER, step->barrier_for);
      if (step->inserted & SYNC_CLUSTER) barrier->attributes.flags = FLAG_CLUSTER;
      else if (!(step->inserted & SYNC_BARRIER)) barrier->attributes.flags = FLAG_EACH_WARP;
    }
    for (int r = 0; r < step->regions.count; r++) insert_syncs(kernel, &step->regions.items[r]);
  }
}

// Those that some access of the kernel could need.
static unsigned useful_syncs(Context *ctx, const Steps *steps) {
  Touches all = {0};
  collect_touches(ctx, steps, &all);
  unsigned syncs = SYNC_WARP | SYNC_BARRIER;
  for (int i = 0; i < all.count; i++)
    syncs |= (all.items[i].is_async ? SYNC_FENCE : 0) | (all.items[i].is_remote ? SYNC_CLUSTER : 0);
  return syncs;
}

void synchronize_buffers(Kernel *kernel) {
  Steps steps = find_steps(kernel);
  unsigned tracked = useful_syncs(kernel->ctx, &steps);
  Synchronizer s = {.walk = {.ctx = kernel->ctx, .tracked = tracked, .visit = visit},
                    .orders_authored = kernel->options.auto_sync};
  walk_steps(&s.walk, &steps, &(Pending){0});
  insert_syncs(kernel, &steps);
}
