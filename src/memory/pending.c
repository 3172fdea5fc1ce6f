#include "memory/pending.h"

#include "base/bits.h"

static const uint64_t OLDEST = UINT64_C(1) << 63; // that many commits, or more

static bool same_place(const Place *a, const Place *b) {
  return a->begin == b->begin && a->end == b->end && a->ring == b->ring && a->stride == b->stride &&
         a->slot_end == b->slot_end && a->slot.symbol == b->slot.symbol &&
         a->slot.offset == b->slot.offset && a->slot.modulus == b->slot.modulus;
}

static bool same_access(const Entry *a, const Entry *b) {
  const Touch *x = &a->touch, *y = &b->touch;
  if (!same_place(&x->place, &y->place) || in_flight(a) != in_flight(b)) return false;
  if ((in_flight(a) || x->is_planned) && x->place.allocation != y->place.allocation) return false;
  return x->mode == y->mode && x->queue == y->queue && x->by_leader == y->by_leader &&
         x->is_async == y->is_async && x->is_planned == y->is_planned &&
         x->is_authored == y->is_authored && x->owners == y->owners && a->mbarrier == b->mbarrier;
}

bool add_entry(Context *ctx, Pending *pending, Entry entry) {
  if (!entry.lacks && !entry.ages) return false;
  for (int i = 0; i < pending->count; i++) {
    Entry *known = &pending->items[i];
    if (!same_access(known, &entry)) continue;
    bool grows = (entry.lacks & ~known->lacks) || (entry.ages & ~known->ages);
    if (grows) known->touch.node = entry.touch.node;
    known->lacks |= entry.lacks;
    known->ages |= entry.ages;
    return grows;
  }
  PUSH(ctx, *pending, entry);
  return true;
}

bool merge_pending(Context *ctx, Pending *into, const Pending *from) {
  bool grew = false;
  for (int i = 0; i < from->count; i++) grew |= add_entry(ctx, into, from->items[i]);
  return grew;
}

Pending copy_pending(Context *ctx, const Pending *pending) {
  if (!pending->count) return (Pending){0};
  return (Pending){.items = duplicate(ctx, pending->items, pending->count * sizeof(Entry)),
                   .count = pending->count,
                   .capacity = pending->count};
}

static void drop_settled(Pending *pending) {
  int kept = 0;
  for (int i = 0; i < pending->count; i++)
    if (pending->items[i].lacks || pending->items[i].ages)
      pending->items[kept++] = pending->items[i];
  pending->count = kept;
}

unsigned syncs_of(const Node *node) {
  if (node->op == OP_PROXY_FENCE) return SYNC_FENCE;
  if (node->op == OP_BARRIER && (node->attributes.mode || node->attributes.flags & FLAG_RELAXED))
    return 0;
  if (node->op == OP_BARRIER && node->attributes.flags & FLAG_EACH_WARP) return SYNC_WARP;
  if (node->op == OP_BARRIER && node->attributes.flags & FLAG_CLUSTER) return SYNC_CLUSTER;
  return node->op == OP_BARRIER || node->op == OP_ROLES ? SYNC_BARRIER : 0;
}

void pass_syncs(Pending *pending, unsigned syncs) {
  if (!syncs) return;
  if (syncs & SYNC_CLUSTER) syncs |= SYNC_BARRIER;
  if (syncs & SYNC_BARRIER) syncs |= SYNC_WARP;
  for (int i = 0; i < pending->count; i++) pending->items[i].lacks &= ~syncs;
  drop_settled(pending);
}

static void add_done(Context *ctx, Pending *pending, Touch touch, unsigned lacks) {
  touch.queue = QUEUE_NONE;
  if (touch.is_async) lacks &= ~(unsigned)SYNC_FENCE;
  add_entry(ctx, pending, (Entry){.touch = touch, .lacks = lacks});
}

static void commit_group(Pending *pending, Queue queue) {
  for (int i = 0; i < pending->count; i++) {
    Entry *entry = &pending->items[i];
    if (entry->touch.queue == queue) entry->ages = entry->ages << 1 | (entry->ages & OLDEST);
  }
}

static void wait_for_groups(Context *ctx, Pending *pending, Queue queue, int64_t may_stay,
                            unsigned tracked) {
  bool is_counted = may_stay < 63;
  uint64_t staying = low_bits(is_counted ? (int)may_stay + 1 : 63);
  for (int i = 0, count = pending->count; i < count; i++) {
    Entry entry = pending->items[i];
    if (entry.touch.queue != queue || !(entry.ages & ~staying)) continue;
    if (is_counted) pending->items[i].ages &= staying;
    add_done(ctx, pending, entry.touch, tracked);
  }
  drop_settled(pending);
}

// Every thread waits for itself, so what lands this way lacks no barrier within the block. Which
// phase a wait on a ring is for is not known, so there the accesses also stay in flight.
static void wait_for_mbarrier(Context *ctx, Pending *pending, const Step *wait, unsigned tracked) {
  for (int t = 0; t < wait->touches.count; t++) {
    const Node *mbarrier = wait->touches.items[t].place.allocation;
    bool is_sure = wait->touches.count == 1 && !operand(wait->node, 1) &&
                   shape_elements(&result(mbarrier, 0)->type->shape) == 1;
    for (int i = 0, count = pending->count; i < count; i++) {
      Entry entry = pending->items[i];
      if (entry.mbarrier != mbarrier) continue;
      if (is_sure || wait->node->attributes.flags & FLAG_COMPLETE) pending->items[i].ages = 0;
      bool covers_others = wait->node->attributes.axis || entry.touch.queue == QUEUE_TENSOR_CORE;
      add_done(ctx, pending, entry.touch,
               tracked & (SYNC_FENCE | (covers_others ? 0 : SYNC_CLUSTER)));
    }
  }
  drop_settled(pending);
}

static void tie_to_mbarriers(Context *ctx, Pending *pending, Entry entry, const Step *step) {
  for (int t = 0; t < step->touches.count; t++) {
    const Touch *touch = &step->touches.items[t];
    if (touch->mode != MODE_SIGNAL && touch->mode != MODE_OBSERVE) continue;
    entry.mbarrier = touch->place.allocation;
    add_entry(ctx, pending, entry);
  }
}

// The first mbarrier serves copies. Products are often committed to several, each for a reader.
static void arrive_after(Context *ctx, Pending *pending, Queue queue, const Step *arrive) {
  for (int i = 0, count = pending->count; i < count; i++) {
    Entry entry = pending->items[i];
    if (entry.touch.queue != queue || (entry.mbarrier && queue == QUEUE_COPY)) continue;
    if (!entry.mbarrier) pending->items[i].ages = 0;
    tie_to_mbarriers(ctx, pending, entry, arrive);
  }
  drop_settled(pending);
}

// The end of a buffer's life is a promise that its mbarriers have been waited for, and the end of
// what `plan` has ordered.
static void end_life(Pending *pending, const Node *allocation) {
  for (int i = 0; i < pending->count; i++) {
    Entry *entry = &pending->items[i];
    if (entry->touch.place.allocation != allocation) continue;
    entry->touch.is_planned = false;
    if (entry->mbarrier) entry->ages = 0;
  }
  drop_settled(pending);
}

// Even a relaxed cluster barrier shows the other blocks the mbarriers that this one has set up.
static void publish_mbarriers(Pending *pending) {
  EACH_ITEM (entry, *pending)
    if (entry->touch.node->op == OP_MBARRIER_INIT) entry->lacks &= ~(unsigned)SYNC_CLUSTER;
}

static void start_accesses(Context *ctx, Pending *pending, const Step *step, unsigned tracked) {
  for (int t = 0; t < step->touches.count; t++) {
    Entry entry = {.touch = step->touches.items[t], .ages = 1};
    if (entry.touch.queue == QUEUE_NONE) add_done(ctx, pending, entry.touch, tracked);
    else if (entry.touch.queue == QUEUE_MBARRIER) tie_to_mbarriers(ctx, pending, entry, step);
    else add_entry(ctx, pending, entry);
  }
}

void pass_step(Context *ctx, Pending *pending, const Step *step, unsigned tracked) {
  const Node *node = step->node;
  int64_t number = node->attributes.number;
  start_accesses(ctx, pending, step, tracked);
  if (node->attributes.flags & FLAG_RELAXED && node->attributes.mode == BARRIER_WHOLE)
    publish_mbarriers(pending);
  switch (node->op) {
  case OP_COPY_COMMIT: commit_group(pending, QUEUE_COPY); break;
  case OP_TMA_STORE: commit_group(pending, QUEUE_TMA_STORE); break;
  case OP_GROUP_MMA: commit_group(pending, QUEUE_MMA); break;
  case OP_COPY_WAIT: wait_for_groups(ctx, pending, QUEUE_COPY, number, tracked); break;
  case OP_TMA_WAIT: wait_for_groups(ctx, pending, QUEUE_TMA_STORE, number, tracked); break;
  case OP_GROUP_WAIT: wait_for_groups(ctx, pending, QUEUE_MMA, number, tracked); break;
  case OP_COPY_ARRIVE: arrive_after(ctx, pending, QUEUE_COPY, step); break;
  case OP_TENSOR_COMMIT: arrive_after(ctx, pending, QUEUE_TENSOR_CORE, step); break;
  case OP_MBARRIER_WAIT: wait_for_mbarrier(ctx, pending, step, tracked); break;
  case OP_DEALLOCATE: end_life(pending, viewed_buffer(operand(node, 0))->node); break;
  default: pass_syncs(pending, syncs_of(node));
  }
}
