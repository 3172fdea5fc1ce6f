// placement.c: decides which nodes get a statement, and how long each variable is needed.
//
// A node is written inside its only user if the author gave it no name and no effect lies between.
#include "eject/writer.h"

enum { MAX_EXPRESSION_NODES = 5 };

typedef LIST(const Node *) Nodes;

bool is_signature_hint(const Kernel *kernel, const Node *node) {
  return node->op == OP_HINT && node->at == kernel->at &&
         operand(node, 0)->region == kernel->body &&
         kernel->record.parameters.items[operand(node, 0)->index].kind != PARAMETER_EXTENT;
}

int added_axis(const Node *node) {
  if (node->op != OP_RESHAPE) return -1;
  const Shape *from = &operand(node, 0)->type->shape, *to = &result(node, 0)->type->shape;
  if (!from->rank || to->rank != from->rank + 1) return -1;
  int axis = 0;
  while (axis < from->rank && from->extent[axis] == to->extent[axis]) axis++;
  for (int d = axis; d < from->rank; d++)
    if (from->extent[d] != to->extent[d + 1]) return -1;
  return to->extent[axis] == 1 ? axis : -1;
}

bool is_view(const Kernel *kernel, const Node *node) {
  return node->op == OP_CONST || node->op == OP_BROADCAST || has_trait(node, VIEW) ||
         added_axis(node) >= 0 || is_signature_hint(kernel, node);
}

// Positions go in twos, so that a value can outlast its statement and not reach the next.
static void number_nodes(Writer *w, const Region *body, Nodes *nodes, int *position) {
  for (const Node *node = body->first; node; node = node->next) {
    PUSH(w->ctx, *nodes, node);
    w->nodes[node->id].start = *position += 2;
    for (int i = 0; i < node->regions.count; i++) number_nodes(w, region(node, i), nodes, position);
    w->nodes[node->id].end = *position;
  }
}

static void count_written_uses(Writer *w, const Node *node) {
  const ValueNote *own = is_view(w->kernel, node) ? note_of(w, result(node, 0)) : NULL;
  for (int i = 0; i < node->operands.count; i++) {
    if (!operand(node, i)) continue;
    ValueNote *note = note_of(w, operand(node, i));
    note->uses = min_int(note->uses + (own ? own->uses : 1), 2);
    note->user = own ? own->user : node;
  }
}

static bool can_move_to(const Node *node, const Node *user) {
  if (user->parent != node->parent || has_effects(node) || is_control_flow(node)) return false;
  // The order of a trip's last tiles decides how the assembler interleaves their work.
  bool keeps_order = user->op == OP_YIELD && is_tile(result(node, 0));
  for (const Node *between = node->next; between != user; between = between->next)
    if (has_effects(between) || is_control_flow(between) ||
        (keeps_order && has_trait(between, ELEMENTWISE) && is_tile(result(between, 0))))
      return false;
  return true;
}

// A flag that the writer passed over might be one that changes what the node means.
static void check_flags(Writer *w, const Node *node) {
  unsigned written = FLAG_FLUSH | FLAG_APPROXIMATE | FLAG_KEEPS_NAN | FLAG_NOT_NEGATIVE |
                     FLAG_IMPURE | FLAG_REVERSE | FLAG_PADS_NAN | FLAG_DESCENDS | FLAG_FLATTEN |
                     FLAG_HEX | FLAG_COUNTED | FLAG_EACH_WARP | FLAG_COMPLETE | FLAG_VOLATILE |
                     FLAG_PLANNED | FLAG_UNDEFINED | FLAG_NEAR_BASE | FLAG_SHIFTED | FLAG_STRADDLES;
  if (node->attributes.flags & ~written) cannot_eject(w, node, "its flags");
}

static void choose_inlining(Writer *w, const Node *node, int *sizes) {
  bool is_free = is_view(w->kernel, node);
  int *size = &sizes[node->id];
  *size = node->op == OP_RANGE ? 2 : !is_free;
  for (int i = 0; i < node->operands.count; i++) {
    const Node *source = operand(node, i) ? operand(node, i)->node : NULL;
    if (source && w->nodes[source->id].is_inlined) *size += sizes[source->id];
  }
  if (node->results.count != 1) return;
  const ValueNote *note = note_of(w, result(node, 0));
  w->nodes[node->id].is_inlined =
      is_free ||
      (note->uses == 1 && !result(node, 0)->name && !(node->op == OP_CONVERT && node->reason) &&
       *size < MAX_EXPRESSION_NODES && can_move_to(node, note->user));
}

// A use inside a region counts until that region's node ends.
static void note_use(Writer *w, const Value *value, const Node *statement, int position) {
  if (!value) return;
  if (value->node && w->nodes[value->node->id].is_inlined) {
    for (int i = 0; i < value->node->operands.count; i++)
      note_use(w, operand(value->node, i), statement, position);
    return;
  }
  for (; statement->parent != defining_region(value); statement = statement->parent->owner)
    position = w->nodes[statement->parent->owner->id].end;
  note_of(w, value)->last_use = max_int(note_of(w, value)->last_use, position);
}

void place_nodes(Writer *w) {
  Nodes nodes = {0};
  number_nodes(w, w->kernel->body, &nodes, &(int){0});
  for (int i = nodes.count - 1; i >= 0; i--) count_written_uses(w, nodes.items[i]);
  int *sizes = NEW_ARRAY(w->ctx, int, w->kernel->node_count);
  for (int i = 0; i < nodes.count; i++) choose_inlining(w, nodes.items[i], sizes);
  for (int i = 0; i < nodes.count; i++) {
    const Node *node = nodes.items[i];
    const NodeNote *note = &w->nodes[node->id];
    check_flags(w, node);
    // A loop's bounds are read after its variables are assigned.
    for (int j = 0; j < node->operands.count && !note->is_inlined; j++)
      note_use(w, operand(node, j), node, node->op == OP_FOR && j < 3 ? note->end : note->start);
  }
}
