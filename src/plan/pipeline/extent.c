#include "plan/pipeline/extent.h"

static void cover(Extent *e, Node *node) {
  if (!node) return;
  if (!e->first || precedes(node, e->first)) e->first = node;
  if (!e->last || precedes(e->last, node)) e->last = node;
}

static bool is_in_flight(const Node *user, const Value *used) {
  return user->op == OP_GROUP_WAIT || made_by(used, OP_GROUP_MMA);
}

// Only tiles and scalars that are not in flight can be handed on.
static bool must_stay(const Extent *e, const Node *user, const Value *used) {
  return used && used->node && (used->type->kind != TYPE_TILE || is_in_flight(user, used)) &&
         used->node->parent == e->first->parent && precedes(e->first, used->node) &&
         precedes(used->node, e->last);
}

static void cover_users(Extent *e) {
  const Region *within = e->first->parent;
  for (Node *node = e->last->next; node; node = next_nested(node, within))
    for (int i = 0; i < node->operands.count; i++)
      if (must_stay(e, node, operand(node, i))) cover(e, ancestor_in(within, node));
}

// A role waits only for its own products. Returns whether the extent grew.
static bool cover_products(Extent *e) {
  const Node *first = e->first;
  for (const Node *node = e->last; node != e->first->previous; node = node->previous)
    EACH_ITEM (used, node->operands)
      if (*used && is_in_flight(node, *used) && defining_region(*used) == first->parent)
        cover(e, (*used)->node);
  return e->first != first;
}

static Extent extent_in(const Region *within, const Supply *supply, bool from_start) {
  Extent e = {0};
  EACH_ITEM (c, supply->channels)
    EACH_ITEM (s, c->streams) {
      cover(&e, ancestor_in(within, s->buffer->node));
      cover(&e, ancestor_in(within, s->last_reader->op == OP_YIELD ? s->copy : s->last_reader));
    }
  if (!e.first) return e;
  if (from_start) e.first = within->first;
  do cover_users(&e);
  while (cover_products(&e));
  return e;
}

typedef struct {
  Node *owner;
  Region *source;
  Builder after;
  Copies outside;
} Handover;

// Indices are worked out again, which keeps what is known of them and frees their registers.
static Value *outside(Handover *h, Value *value) {
  Kernel *kernel = h->after.kernel;
  if (!value || defining_region(value) != h->source || copy_of(&h->outside, value) != value)
    return copy_of(&h->outside, value);
  const Node *maker = value->node;
  bool is_index = !is_float(value->type) && has_trait(maker, ELEMENTWISE | REARRANGES);
  if (!maker->regions.count && !has_effects(maker) && (is_index || !maker->operands.count)) {
    for (int i = 0; i < maker->operands.count; i++) outside(h, operand(maker, i));
    clone_node(&h->after, maker, &h->outside);
    return copy_of(&h->outside, value);
  }
  for (int r = 0; r < (h->owner->op == OP_IF ? 2 : 1); r++) {
    Node *yield = region(h->owner, r)->last;
    Builder b = builder_before(kernel, yield);
    PUSH(kernel->ctx, yield->operands,
         yield->parent == h->source ? value
                                    : build_value(&b, OP_CONST, value->type,
                                                  &(Attributes){.flags = FLAG_UNDEFINED}, 0, NULL));
  }
  Value *handed = add_result(kernel, h->owner, value->type);
  handed->name = value->name;
  set_copy(kernel, &h->outside, value, handed);
  return handed;
}

void hand_on_results(Kernel *kernel, Node *owner, int arm) {
  Handover h = {
      .owner = owner, .source = region(owner, arm), .after = builder_after(kernel, owner)};
  for (Node *node = owner->next; node; node = next_nested(node, owner->parent))
    for (int i = 0; i < node->operands.count; i++)
      node->operands.items[i] = outside(&h, operand(node, i));
}

static bool has_work_after(const Node *node) {
  while (node->next && !has_effects(node->next)) node = node->next;
  return node->next;
}

// `if c: head; tail` becomes `if c: head` and `if c: tail`.
static void split_off_tail(Kernel *kernel, const Supply *supply, Node *branch) {
  if (branch->op != OP_IF) return;
  int arm = !extent_in(region(branch, 0), supply, true).first;
  if (extent_in(region(branch, !arm), supply, true).first) return;
  split_off_tail(kernel, supply, extent_in(region(branch, arm), supply, true).last);
  Extent head = extent_in(region(branch, arm), supply, true);
  if (!has_work_after(head.last)) return;
  Builder b = builder_before(kernel, branch);
  Node *early = build_node(&b, OP_IF, OPERANDS(operand(branch, 0)));
  const Node *tail = head.last->next;
  for (int r = 0; r < 2; r++) {
    Builder inside = builder_in(&b, add_region(kernel, early));
    while (r == arm && region(branch, arm)->first != tail)
      move_node(&inside, region(branch, arm)->first);
    build_node(&inside, OP_YIELD, 0, NULL);
  }
  hand_on_results(kernel, early, arm);
}

Extent find_extent(Kernel *kernel, const Supply *supply) {
  split_off_tail(kernel, supply, extent_in(kernel->body, supply, false).last);
  return extent_in(kernel->body, supply, false);
}
