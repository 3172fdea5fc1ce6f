#include "memory/lifetime.h"

#include "base/bits.h"
#include "memory/walk.h"

typedef struct {
  int first, last; // the positions of the node and of the last node in it
  int lifetime;    // of an ALLOCATE, as an index
  bool is_initialized, is_invalidated;
} NodeFacts;

typedef struct {
  Walk walk;
  NodeFacts *facts; // by id
  Lifetimes lifetimes;
  int position;
} Liveness;

static void number_nodes(Liveness *l, const Region *within, const Region *role) {
  for (Node *node = within->first; node; node = node->next) {
    NodeFacts *facts = &l->facts[node->id];
    facts->first = l->position++;
    if (node->op == OP_ALLOCATE) {
      facts->lifetime = l->lifetimes.count;
      PUSH(l->walk.ctx, l->lifetimes,
           (Lifetime){
               .allocation = node, .first = facts->first, .last = facts->first, .role = role});
    }
    for (int i = 0; i < node->regions.count; i++)
      number_nodes(l, region(node, i), node->op == OP_ROLES ? region(node, i) : role);
    facts->last = l->position - 1;
  }
}

static void cover(Liveness *l, const Node *allocation, const Node *node) {
  Lifetime *lifetime = &l->lifetimes.items[l->facts[allocation->id].lifetime];
  lifetime->first = min_int(lifetime->first, l->facts[node->id].first);
  lifetime->last = max_int(lifetime->last, l->facts[node->id].last);
}

static bool contains(const Liveness *l, const Node *outer, const Node *inner) {
  const NodeFacts *facts = &l->facts[outer->id];
  return facts->first <= l->facts[inner->id].first && l->facts[inner->id].first <= facts->last;
}

// A use keeps the buffer through every loop and set of roles that it lies in and the allocation
// does not. One that may see the allocation of an earlier trip keeps it through all of them.
static void use_at(Liveness *l, const Node *allocation, const Node *user, bool is_this_trip) {
  cover(l, allocation, user);
  for (const Node *outer = user->parent->owner; outer; outer = outer->parent->owner) {
    if (is_this_trip && contains(l, outer, allocation)) break;
    if (outer->op != OP_IF) cover(l, allocation, outer);
  }
}

static void cover_uses(Liveness *l, const Node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    if (!is_buffer(operand(node, i))) continue;
    Places places = places_of(l->walk.ctx, operand(node, i));
    for (int p = 0; p < places.count; p++) {
      const Place *place = &places.items[p];
      use_at(l, place->allocation, node, place->is_direct);
      l->facts[place->allocation->id].is_initialized |= node->op == OP_MBARRIER_INIT;
      l->facts[place->allocation->id].is_invalidated |= node->op == OP_MBARRIER_INVALIDATE;
    }
  }
}

static bool waits_on(const Step *step, const Node *mbarrier) {
  for (int t = 0; t < step->touches.count; t++)
    if (step->touches.items[t].place.allocation == mbarrier)
      return step->node->op == OP_MBARRIER_WAIT;
  return false;
}

// Whatever is in flight when another buffer begins is live with it.
static void cover_flights(Walk *walk, Step *step, Pending *pending) {
  Liveness *l = (Liveness *)walk;
  const Node *node = step->node;
  for (int i = 0; i < pending->count; i++) {
    const Entry *entry = &pending->items[i];
    const Node *allocation = entry->touch.place.allocation;
    if (entry->mbarrier && waits_on(step, entry->mbarrier))
      use_at(l, allocation, node, l->facts[allocation->id].first < l->facts[node->id].first);
    else if (node->op == OP_ROLES || (node->op == OP_ALLOCATE && !entry->mbarrier))
      cover(l, allocation, node);
  }
}

Lifetimes find_lifetimes(Kernel *kernel) {
  Liveness l = {.walk = {.ctx = kernel->ctx, .visit = cover_flights},
                .facts = NEW_ARRAY(kernel->ctx, NodeFacts, kernel->node_count)};
  number_nodes(&l, kernel->body, NULL);
  if (!l.lifetimes.count) return l.lifetimes;
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    cover_uses(&l, node);
  Steps steps = find_steps(kernel);
  walk_steps(&l.walk, &steps, &(Pending){0});
  for (int i = 0; i < l.lifetimes.count; i++) {
    Lifetime *lifetime = &l.lifetimes.items[i];
    const NodeFacts *facts = &l.facts[lifetime->allocation->id];
    if (facts->is_initialized && !facts->is_invalidated) {
      use_at(&l, lifetime->allocation, lifetime->allocation, false);
      lifetime->last = l.position;
    }
    lifetime->horizon = lifetime->last;
    if (!lifetime->role) continue;
    lifetime->horizon = max_int(lifetime->last, l.facts[lifetime->role->owner->id].last);
  }
  return l.lifetimes;
}

bool lifetimes_meet(const Lifetime *a, const Lifetime *b) {
  if (a->role && b->role && a->role != b->role && a->role->owner == b->role->owner) return true;
  return a->first <= b->last && b->first <= a->last;
}
