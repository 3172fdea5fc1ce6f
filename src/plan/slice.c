#include "plan/slice.h"

Slice slice_of_body(Context *ctx, const Node *loop) { return (Slice){.ctx = ctx, .loop = loop}; }

Slice slice_from(Context *ctx, const Node *first) {
  Slice slice = {.ctx = ctx};
  for (const Node *node = first->previous; node; node = node->previous)
    *map_slot(ctx, &slice.outside, &node, sizeof node) = (void *)node;
  return slice;
}

bool slice_has(const Slice *slice, const void *value_or_node) {
  return map_get(&slice->members, &value_or_node, sizeof value_or_node);
}

static bool add_member(Slice *slice, const void *member) {
  if (slice_has(slice, member)) return false;
  *map_slot(slice->ctx, &slice->members, &member, sizeof member) = (void *)member;
  return true;
}

static void add_operands(Slice *slice, const Node *node, int count) {
  for (int i = 0; i < count; i++) add_value_to_slice(slice, operand(node, i));
}

// FOR and IF bring in only the state that is asked for; other ops bring in all that they yield.
static void add_node(Slice *slice, const Node *node) {
  if (!node || node == slice->loop || !add_member(slice, node)) return;
  PUSH(slice->ctx, slice->nodes, node);
  add_place_to_slice(slice, node);
  add_operands(slice, node, node->op == OP_FOR ? 3 : node->operands.count);
  for (int i = 0; node->op != OP_FOR && node->op != OP_IF && i < node->regions.count; i++)
    add_operands(slice, region(node, i)->last, region(node, i)->last->operands.count);
}

void add_place_to_slice(Slice *slice, const Node *node) { add_node(slice, node->parent->owner); }

void add_value_to_slice(Slice *slice, const Value *value) {
  if (!value) return;
  const Node *node = value->node ? value->node : value->region->owner;
  bool is_given = slice->loop ? !is_inside(defining_region(value), slice->loop)
                              : !node || map_get(&slice->outside, &node, sizeof node);
  if (is_given || !add_member(slice, value)) return;
  add_node(slice, node);
  int slot = value->node ? value->index : value->index - 1;
  if ((node->op != OP_FOR && node->op != OP_IF) || slot < 0) return;
  for (int i = 0; i < node->regions.count; i++)
    add_value_to_slice(slice, operand(region(node, i)->last, slot));
  if (node->op == OP_FOR) add_value_to_slice(slice, operand(node, 3 + slot));
}

static void clone_branch(Builder *b, const Slice *slice, const Node *branch, Copies *copies) {
  Node *copy = build_node(b, OP_IF, OPERANDS(copy_of(copies, operand(branch, 0))));
  for (int r = 0; r < 2; r++) {
    Builder arm = builder_in(b, add_region(b->kernel, copy));
    clone_slice(&arm, slice, region(branch, r), copies);
    Node *yield = build_node(&arm, OP_YIELD, 0, NULL);
    for (int i = 0; i < branch->results.count; i++) {
      if (!slice_has(slice, result(branch, i))) continue;
      PUSH(slice->ctx, yield->operands, copy_of(copies, operand(region(branch, r)->last, i)));
      if (r)
        set_copy(b->kernel, copies, result(branch, i),
                 add_result(b->kernel, copy, result(branch, i)->type));
    }
  }
}

void clone_slice(Builder *b, const Slice *slice, const Region *within, Copies *copies) {
  for (const Node *node = within->first; node; node = node->next) {
    if (!slice_has(slice, node)) continue;
    if (node->op == OP_IF) clone_branch(b, slice, node, copies);
    else clone_node(b, node, copies);
  }
}

bool can_run_ahead(const Slice *slice, const Footprint *loop) {
  for (int i = 0; i < slice->nodes.count; i++) {
    const Node *node = slice->nodes.items[i];
    if (node->op == OP_IF) continue; // only the members inside it run
    if (has_effects(node) || has_trait(node, OPEN | READS_BUFFER) ||
        (node->op == OP_LOAD && may_overwrite(loop, operand(node, 0))))
      return false;
  }
  return true;
}
