#include "memory/walk.h"

typedef struct LoopSummary {
  Pending head, exit;
} LoopSummary;

static bool is_loop(const Node *node) { return node->op == OP_FOR || node->op == OP_WHILE; }

bool always_entered(const Node *loop) {
  if (loop->op == OP_WHILE) return true;
  int64_t start, stop;
  if (!constant_integer(operand(loop, 0), &start) || !constant_integer(operand(loop, 1), &stop))
    return false;
  if (start < 0 && !scalar_is_signed(operand(loop, 0)->type->element)) return false;
  return loop->attributes.flags & FLAG_DESCENDS ? start > stop && stop >= 0 : start < stop;
}

// Walks round the loop until nothing new comes back to its head.
static void settle_loop(Walk *walk, Step *loop) {
  LoopSummary *summary = loop->summary;
  Pending pending;
  do {
    pending = copy_pending(walk->ctx, &summary->head);
    walk_steps(walk, &loop->regions.items[0], &pending);
    summary->exit = copy_pending(walk->ctx, &pending);
    if (loop->regions.count > 1) walk_steps(walk, &loop->regions.items[1], &pending);
    for (int i = 0; i < pending.count; i++) {
      Slot *slot = &pending.items[i].touch.place.slot;
      *slot = slot_on_next_trip(*slot, loop->node);
    }
  } while (merge_pending(walk->ctx, &summary->head, &pending));
}

static void find_steady_state(Walk *walk, Step *loop, const Pending *before) {
  loop->summary = NEW(walk->ctx, LoopSummary);
  for (int i = 0; i < before->count; i++)
    if (in_flight(&before->items[i])) add_entry(walk->ctx, &loop->summary->head, before->items[i]);
  settle_loop(walk, loop);
}

static void walk_loop(Walk *walk, Step *loop, Pending *pending) {
  if (merge_pending(walk->ctx, &loop->summary->head, pending)) settle_loop(walk, loop);
  if (always_entered(loop->node)) pending->count = 0;
  merge_pending(walk->ctx, pending, &loop->summary->exit);
}

static void walk_branches(Walk *walk, const Step *branch, Pending *pending) {
  Pending other = copy_pending(walk->ctx, pending);
  walk_steps(walk, &branch->regions.items[0], pending);
  walk_steps(walk, &branch->regions.items[1], &other);
  merge_pending(walk->ctx, pending, &other);
}

// Roles start and end with a barrier. What is in flight at the start stays with role 0. They
// cannot hold a cluster barrier, so what they do for other blocks is theirs to order.
static void walk_roles(Walk *walk, const Step *roles, Pending *pending) {
  pass_syncs(pending, SYNC_BARRIER);
  unsigned tracked = walk->tracked;
  walk->tracked &= ~(unsigned)SYNC_CLUSTER;
  for (int role = 0; role < roles->regions.count; role++) {
    walk->foreign = (Touches){0};
    for (int other = 0; other < roles->regions.count; other++)
      if (other != role) collect_touches(walk->ctx, &roles->regions.items[other], &walk->foreign);
    Pending own = {0};
    walk_steps(walk, &roles->regions.items[role], role ? &own : pending);
    for (int i = 0; i < own.count; i++)
      if (in_flight(&own.items[i])) own.items[i].touch.queue = QUEUE_ABANDONED;
    merge_pending(walk->ctx, pending, &own);
  }
  walk->foreign = (Touches){0};
  walk->tracked = tracked;
  pass_syncs(pending, SYNC_BARRIER);
}

void walk_steps(Walk *walk, const Steps *steps, Pending *pending) {
  for (int i = 0; i < steps->count; i++) {
    Step *step = steps->items[i];
    if (is_loop(step->node) && !step->summary) find_steady_state(walk, step, pending);
    pass_syncs(pending, step->inserted);
    walk->visit(walk, step, pending);
    pass_syncs(pending, step->inserted);
    if (is_loop(step->node)) walk_loop(walk, step, pending);
    else if (step->node->op == OP_IF) walk_branches(walk, step, pending);
    else if (step->node->op == OP_ROLES) walk_roles(walk, step, pending);
    else pass_step(walk->ctx, pending, step, walk->tracked);
  }
}
