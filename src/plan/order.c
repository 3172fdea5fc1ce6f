// order.c: keeps a program's global accesses in order across a reduction.
//
// Authors count on a reduction or scan to synchronise the warps: they read a row, reduce it and
// overwrite it. A layout that keeps the axis within each warp needs no barrier of its own, so one
// is added where different warps may touch the same element on either side.
#include "analysis/alias.h"
#include "plan/steps.h"

typedef struct {
  Op op;
  const Value *origin; // NULL may be any
  const Type *pointers;
  bool is_separated; // from what comes next, by a reduction
} Earlier;

typedef struct {
  Kernel *kernel;
  LIST(Earlier) accesses; // since the last barrier, without repeats
  const Node *reduction;  // the latest
} Order;

static bool is_read_by_several_warps(const Earlier *access) {
  const Layout *layout = access->pointers->layout;
  return access->op == OP_LOAD && (!layout || repeating_bits(layout, LEVEL_WARP));
}

// Two arguments may be one array that is updated in place, a tile at a time.
static bool may_collide(const Earlier *first, const Earlier *second) {
  if (first->op == second->op && first->op != OP_STORE) return false;
  const Type *a = first->pointers, *b = second->pointers;
  if (first->origin && second->origin && first->origin != second->origin)
    return is_read_by_several_warps(first) && a->shape.rank && a->element == b->element &&
           shape_equal(&a->shape, &b->shape);
  return a->layout != b->layout || is_read_by_several_warps(first) ||
         is_read_by_several_warps(second);
}

static void add_barrier(Order *order, Node *before) {
  while (before->parent->owner && !is_inside(order->reduction->parent, before->parent->owner))
    before = before->parent->owner;
  Builder b = builder_before(order->kernel, before);
  b.reason = "other warps touched this memory before a reduction, which orders them";
  build_node(&b, OP_BARRIER, 0, NULL);
  order->accesses.count = 0;
}

static void note_access(Order *order, Node *node) {
  Earlier access = {node->op, pointer_origin(operand(node, 0)), operand(node, 0)->type, false};
  for (int i = 0; i < order->accesses.count; i++) {
    const Earlier *earlier = &order->accesses.items[i];
    if (earlier->is_separated && may_collide(earlier, &access)) add_barrier(order, node);
  }
  for (int i = 0; i < order->accesses.count; i++) {
    const Earlier *it = &order->accesses.items[i];
    if (it->op == access.op && it->origin == access.origin && it->pointers == access.pointers)
      return;
  }
  PUSH(order->kernel->ctx, order->accesses, access);
}

static void note_reduction(Order *order, const Node *node) {
  const Layout *layout = operand(node, 0)->type->layout;
  const Bases *warps = &layout->level[LEVEL_WARP];
  for (int i = 0; i < warps->count; i++)
    if (warps->basis[i] & dim_mask(&layout->dims, node->attributes.axis)) order->accesses.count = 0;
  for (int i = 0; i < order->accesses.count; i++) order->accesses.items[i].is_separated = true;
  order->reduction = node;
}

static void visit(Order *order, Node *node, bool is_repeated) {
  bool loops = node->op == OP_FOR || node->op == OP_WHILE;
  if (node->op == OP_BARRIER) order->accesses.count = 0;
  if (node->op == OP_REDUCE || node->op == OP_SCAN) note_reduction(order, node);
  if (node->op == OP_LOAD || node->op == OP_STORE || node->op == OP_ATOMIC)
    note_access(order, node);
  if (!loops && node->op != OP_IF) return;
  // A second trip of the outermost loop stands for the next trip of all those in it.
  for (int trip = 0; trip < (loops && !is_repeated ? 2 : 1); trip++)
    for (int i = 0; i < node->regions.count; i++)
      EACH_NODE (inner, region(node, i)) visit(order, inner, is_repeated || loops);
}

void order_across_reductions(Kernel *kernel) {
  if (kernel->options.warps == 1) return;
  Order order = {.kernel = kernel};
  EACH_NODE (node, kernel->body) visit(&order, node, false);
}
