#include "plan/addresses/rows.h"

#include "plan/addresses/polynomial.h"

enum { STORED_VALUE = 2, FIRST_STATE = 3 };

typedef struct {
  Kernel *kernel;
  RowReach *reach;
  int *dims; // by value: one more than the dimension that its rows run along, or 0
  bool has_grown;
} Trace;

static bool mark(Trace *t, const Value *tile, int dim) {
  int *known = &t->dims[tile->id];
  if (dim == NO_DIM || (*known && *known != dim + 1)) return false;
  t->has_grown |= !*known;
  *known = dim + 1;
  return true;
}

static bool mark_results(Trace *t, const Node *node, int dim) {
  for (int i = 0; i < node->results.count; i++)
    if (!mark(t, result(node, i), dim)) return false;
  return true;
}

static bool mark_state(Trace *t, const Node *loop, int slot, int dim) {
  PUSH(t->kernel->ctx, t->reach->loops, loop);
  return mark(t, argument(region(loop, 0), 1 + slot), dim) && mark(t, result(loop, slot), dim);
}

static int moved_dim(const Node *node, int dim) {
  Axes own, moved;
  for (int d = 0; d < MAX_RANK; d++) own.dim[d] = d;
  return operand_axes(node, &own, &moved) ? moved.dim[dim] : NO_DIM;
}

static bool pass_rows(Trace *t, Node *node, int index, int dim) {
  const Node *owner = node->parent->owner;
  int axis = node->attributes.axis;
  switch (node->op) {
  case OP_STORE:
  case OP_ATOMIC:
    PUSH(t->kernel->ctx, t->reach->sinks, (Sink){node, dim});
    return index == STORED_VALUE && mark_results(t, node, dim);
  case OP_DOT:
    return result(node, 0)->type->shape.rank == 2 && (index == dim || index == 2) &&
           mark_results(t, node, dim);
  case OP_REDUCE: return dim != axis && mark_results(t, node, dim - (axis < dim));
  case OP_FOR: return mark_state(t, node, index - FIRST_STATE, dim);
  case OP_YIELD:
    if (owner->op == OP_FOR) return mark_state(t, owner, index, dim);
    return owner->op == OP_IF && mark(t, result(owner, index), dim);
  case OP_ASM:
  case OP_MAP: return false; // they may pack neighbours
  default:
    if (has_trait(node, REARRANGES)) return mark_results(t, node, moved_dim(node, dim));
    return has_trait(node, ELEMENTWISE) && mark_results(t, node, dim);
  }
}

bool follow_rows(Kernel *kernel, const Value *tile, int dim, RowReach *reach) {
  Trace t = {kernel, reach, NEW_ARRAY(kernel->ctx, int, kernel->value_count), false};
  mark(&t, tile, dim);
  while (t.has_grown) {
    t.has_grown = false;
    *reach = (RowReach){0};
    for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
      for (int i = 0; i < node->operands.count; i++) {
        int known = operand(node, i) ? t.dims[operand(node, i)->id] : 0;
        if (known && !pass_rows(&t, node, i, known - 1)) return false;
      }
  }
  return true;
}
