#include "plan/pipeline/relays.h"

// Does the user make one tile from this one and constants, with nothing leaving its thread?
static bool only_transforms(const Node *user, const Value *tile) {
  if (user->results.count != 1 || user->regions.count || has_effects(user)) return false;
  if (user->op == OP_CONVERT)
    return conversion_level(tile->type->layout, result(user, 0)->type->layout) == LEVEL_REGISTER;
  for (int i = 0; i < user->operands.count; i++)
    if (operand(user, i) != tile && !made_by(operand(user, i), OP_CONST)) return false;
  return user->op != OP_BROADCAST && has_trait(user, ELEMENTWISE | REARRANGES);
}

static Node *next_user(const Node *from, const Value *value) {
  for (Node *node = from->next; node; node = node->next)
    for (int i = 0; i < node->operands.count; i++)
      if (operand(node, i) == value) return node;
  return NULL;
}

// The store that all of the stream goes to, and nothing else.
static Node *sole_destination(const Stream *stream, const int *uses) {
  Node *node = stream->readers.count == 1 ? stream->readers.items[0] : NULL;
  if (!node || node->op != OP_BUFFER_LOAD || node->parent != stream->copy->parent) return NULL;
  for (;;) {
    const Value *tile = result(node, 0);
    node = uses[tile->id] == 1 ? next_user(node, tile) : NULL;
    if (node && node->op == OP_BUFFER_STORE) return node;
    if (!node || !only_transforms(node, tile)) return NULL;
  }
}

void add_relays(Kernel *kernel, Streams *streams, Values *tiles) {
  const int *uses = NULL;
  EACH_ITEM (s, *streams) {
    if (!is_read_by(s, OP_BUFFER_LOAD)) continue;
    if (!uses) uses = count_uses(kernel);
    Node *store = sole_destination(s, uses);
    if (!store || operand(store, 0)->node != store->previous) continue;
    Stream relay = {.copy = store, .buffer = operand(store, 0), .source = s->copy};
    find_readers(kernel, &(Streams){.items = &relay, .count = 1});
    if (!is_read_by(&relay, OP_GROUP_MMA)) continue;
    for (const Node *node = s->readers.items[0]; node != store;
         node = next_user(node, result(node, 0)))
      PUSH(kernel->ctx, *tiles, result(node, 0));
    *s = relay;
  }
  for (int i = 1; i < streams->count; i++) // back into the order of their copies
    for (Stream *s = &streams->items[i]; s > streams->items && precedes(s->copy, s[-1].copy); s--) {
      Stream later = s[-1];
      s[-1] = *s;
      *s = later;
    }
}
