// clean_up.c: folds, merges equal nodes, and drops what no effect needs.
#include <string.h>

#include "ir/build.h"

enum { MAX_MERGED_OPERANDS = 3 };

typedef struct {
  const Type *type;
  int64_t number;
  const Node *since; // for a load: where the run of nodes without effects began
  int op, axis, mode, flags, rounding, cache;
  int operands[MAX_MERGED_OPERANDS];
  int list[MAX_RANK];
} NodeKey;

static bool can_merge(const Node *node) {
  return node->results.count == 1 && !node->regions.count && !node->attributes.text &&
         node->operands.count <= MAX_MERGED_OPERANDS && !has_effects(node) &&
         (node->op == OP_LOAD || !has_trait(node, READS_GLOBAL | READS_BUFFER));
}

static void make_key(NodeKey *key, const Node *node) {
  const Attributes *attributes = &node->attributes;
  memset(key, 0, sizeof *key);
  key->type = result(node, 0)->type;
  key->number = attributes->number;
  key->op = (int)node->op;
  key->axis = attributes->axis;
  key->mode = attributes->mode;
  key->flags = (int)attributes->flags;
  key->rounding = (int)attributes->rounding;
  key->cache = (int)attributes->access.cache; // a load that passes a cache by may see newer data
  for (int i = 0; i < node->operands.count; i++)
    key->operands[i] = operand(node, i) ? operand(node, i)->id + 1 : 0;
  for (int d = 0; attributes->list && d < key->type->shape.rank; d++)
    key->list[d] = attributes->list[d];
}

// Values are shared across plain control flow only: not into a role, nor into a combiner.
static bool can_see(const Region *from, const Region *definition) {
  while (from != definition) {
    const Node *owner = from->owner;
    if (!owner || (owner->op != OP_FOR && owner->op != OP_WHILE && owner->op != OP_IF))
      return false;
    from = owner->parent;
  }
  return true;
}

static Value *earlier_twin(Kernel *kernel, Map *seen, const Node *node, const Node *since) {
  if (!can_merge(node)) return NULL;
  NodeKey key;
  make_key(&key, node);
  if (node->op == OP_LOAD) key.since = since;
  void **slot = map_slot(kernel->ctx, seen, &key, sizeof key);
  const Node *twin = *slot;
  if (twin && can_see(node->parent, twin->parent)) return result(twin, 0);
  *slot = (void *)node;
  return NULL;
}

// Puts a region that is known to run just once after its owner.
static void dissolve(Kernel *kernel, Node *owner, Region *inner) {
  Builder b = builder_after(kernel, owner);
  for (int i = 0; i < owner->results.count; i++)
    replace_value(result(owner, i), operand(inner->last, i));
  while (inner->first != inner->last) move_node(&b, inner->first);
}

// Returns whether the node is left with nothing to do.
static bool resolve_control(Kernel *kernel, Node *node) {
  int64_t condition;
  if (node->op == OP_IF && constant_integer(operand(node, 0), &condition)) {
    dissolve(kernel, node, region(node, condition ? 0 : 1));
    return true;
  }
  int trips = node->op == OP_FOR ? most_trips(node) : MANY_TRIPS;
  if (trips > 1) return false;
  Region *body = region(node, 0);
  replace_value(argument(body, 0), operand(node, 0));
  for (int i = 0; i < node->results.count; i++)
    replace_value(trips ? argument(body, 1 + i) : result(node, i), operand(node, 3 + i));
  if (trips) dissolve(kernel, node, body);
  return true;
}

static void forward_unchanged_state(Node *loop) {
  Region *body = region(loop, 0);
  for (int i = 0; i < loop->results.count; i++) {
    Value *initial = operand(loop, 3 + i), *next = current(operand(body->last, i));
    if (next != initial && next != argument(body, 1 + i)) continue;
    replace_value(argument(body, 1 + i), initial);
    replace_value(result(loop, i), initial);
  }
}

static void forward_common_results(Node *branch) {
  for (int i = 0; i < branch->results.count; i++) {
    Value *taken = operand(region(branch, 0)->last, i);
    if (taken == operand(region(branch, 1)->last, i)) replace_value(result(branch, i), taken);
  }
}

static void simplify(Kernel *kernel, Map *seen, Region *within) {
  const Node *since = within->last; // stands for the region's start, as no other region has it
  for (Node *node = within->first; node; node = node->next) {
    for (int i = 0; i < node->operands.count; i++)
      node->operands.items[i] = current(operand(node, i));
    if (has_effects(node)) since = node;
    if (resolve_control(kernel, node)) {
      remove_node(node);
      continue;
    }
    if (node->op == OP_FOR) forward_unchanged_state(node);
    for (int i = 0; i < node->regions.count; i++) simplify(kernel, seen, region(node, i));
    if (node->op == OP_IF) forward_common_results(node);
    Value *simpler = node->regions.count ? NULL : fold_node(kernel, node);
    if (!simpler) simpler = earlier_twin(kernel, seen, node, since);
    if (!simpler) continue;
    replace_value(result(node, 0), simpler);
    remove_node(node);
  }
}

typedef struct {
  Context *ctx;
  bool *live_values, *live_nodes;
  Values pending;
} Liveness;

static void need(Liveness *l, Value *value) {
  if (!value || l->live_values[value->id]) return;
  l->live_values[value->id] = true;
  PUSH(l->ctx, l->pending, value);
}

static void need_operands(Liveness *l, const Node *node, int count) {
  for (int i = 0; i < count; i++) need(l, operand(node, i));
}

// FOR and IF keep each result only if it is needed; other ops keep all that they yield.
static void need_node(Liveness *l, const Node *node) {
  for (; node && !l->live_nodes[node->id]; node = node->parent->owner) {
    l->live_nodes[node->id] = true;
    need_operands(l, node, node->op == OP_FOR ? 3 : node->operands.count);
    if (node->op == OP_FOR || node->op == OP_IF) continue;
    for (int i = 0; i < node->regions.count; i++)
      need_operands(l, region(node, i)->last, region(node, i)->last->operands.count);
  }
}

static void need_sources(Liveness *l, const Value *value) {
  const Node *node = value->node ? value->node : value->region->owner;
  if (!node) return;
  need_node(l, node);
  int slot = value->node ? value->index : value->index - 1;
  if ((node->op != OP_FOR && node->op != OP_IF) || slot < 0) return;
  for (int i = 0; i < node->regions.count; i++) need(l, operand(region(node, i)->last, slot));
  if (node->op != OP_FOR) return;
  need(l, operand(node, 3 + slot));
  need(l, result(node, slot));
}

// Keeps the entries from `first` on whose slot, as told by the node's results, is live.
static void keep_live(const Liveness *l, const Node *node, Values *list, int first) {
  int kept = first;
  for (int slot = 0; slot < node->results.count; slot++)
    if (l->live_values[result(node, slot)->id]) list->items[kept++] = list->items[first + slot];
  list->count = kept;
}

static void renumber(Values *list) {
  for (int i = 0; i < list->count; i++) list->items[i]->index = i;
}

static void drop_dead_results(const Liveness *l, Node *node) {
  for (int i = 0; i < node->regions.count; i++)
    keep_live(l, node, &region(node, i)->last->operands, 0);
  if (node->op == OP_FOR) {
    keep_live(l, node, &node->operands, 3);
    keep_live(l, node, &region(node, 0)->arguments, 1);
    renumber(&region(node, 0)->arguments);
  }
  keep_live(l, node, &node->results, 0);
  renumber(&node->results);
}

static void sweep(const Liveness *l, Region *within) {
  EACH_NODE (node, within) {
    if (node->op != OP_YIELD && !l->live_nodes[node->id]) {
      remove_node(node);
      continue;
    }
    if (node->op == OP_FOR || node->op == OP_IF) drop_dead_results(l, node);
    for (int i = 0; i < node->regions.count; i++) sweep(l, region(node, i));
  }
}

void drop_dead_code(Kernel *kernel) {
  Liveness l = {.ctx = kernel->ctx,
                .live_values = NEW_ARRAY(kernel->ctx, bool, kernel->value_count),
                .live_nodes = NEW_ARRAY(kernel->ctx, bool, kernel->node_count)};
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (has_own_effects(node)) need_node(&l, node);
  while (l.pending.count) need_sources(&l, l.pending.items[--l.pending.count]);
  sweep(&l, kernel->body);
}

void clean_up(Kernel *kernel) {
  Map seen = {0};
  simplify(kernel, &seen, kernel->body);
  drop_dead_code(kernel);
}
