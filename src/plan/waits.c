// waits.c: lets warpgroup products run beside other work.
#include "plan/steps.h"
#include "plan/streams.h"

static bool uses_value(const Node *node, const Value *value) {
  for (int i = 0; i < node->operands.count; i++)
    if (operand(node, i) == value) return true;
  return false;
}

static bool can_pass(const Node *node) {
  if (node->op == OP_ALLOCATE || (node->attributes.flags & FLAG_PLANNED)) return true;
  bool is_control_flow = node->regions.count && node->op != OP_REDUCE && node->op != OP_SCAN;
  // A conversion may go through shared memory, and reuse the bytes that the product still reads.
  return !has_effects(node) && !is_control_flow && !has_trait(node, TERMINATOR) &&
         node->op != OP_CONVERT;
}

// Where the next product only adds to this one, the hardware orders the two itself.
static void delay_wait(Kernel *kernel, Node *wait, const int *uses) {
  Value *sum = result(wait, 0);
  Node *stop = wait->next;
  while (can_pass(stop) && !uses_value(stop, sum)) stop = stop->next;
  if (stop->op == OP_GROUP_MMA && operand(stop, 2) == sum && uses[sum->id] == 1) {
    stop->operands.items[2] = operand(wait, 0);
    remove_node(wait);
    return;
  }
  Builder b = builder_before(kernel, stop);
  move_node(&b, wait);
}

void delay_waits(Kernel *kernel) {
  const int *uses = count_uses(kernel);
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_GROUP_MMA) delay_wait(kernel, node->next, uses);
}

static bool outlives_trip(const Node *loop, const Streams *streams, Value *matrix) {
  if (!is_buffer(matrix)) return false;
  const Value *buffer = viewed_buffer(matrix);
  for (int i = 0; i < streams->count; i++)
    if (streams->items[i].buffer == buffer) return true;
  return !is_inside(defining_region(buffer), loop);
}

// The loop's slot that is fed by nothing but the products that end in this wait, or -1.
static int accumulated_slot(const Node *loop, const Node *wait, const int *uses) {
  const Value *start = operand(wait, 0);
  while (made_by(start, OP_GROUP_MMA)) start = operand(start->node, 2);
  const Region *body = region(loop, 0);
  bool only_accumulates = start->region == body && uses[start->id] == 1 &&
                          uses[result(wait, 0)->id] == 1 &&
                          operand(body->last, start->index - 1) == result(wait, 0);
  return only_accumulates ? start->index - 1 : -1;
}

bool can_overlap_trips(Kernel *kernel, const Node *loop, const Streams *streams) {
  if (loop->op != OP_FOR) return false;
  const int *uses = count_uses(kernel);
  const Region *body = region(loop, 0);
  bool has_product = false;
  for (const Node *node = body->first; node; node = next_nested(node, body)) {
    if (node->op == OP_GROUP_WAIT &&
        (node->parent != body || accumulated_slot(loop, node, uses) < 0))
      return false;
    // An arrival hands back a slot, on the strength of a wait that would move past it.
    if (node->op == OP_PRINT || node->op == OP_ASSERT || node->op == OP_MBARRIER_ARRIVE)
      return false;
    if (node->op != OP_GROUP_MMA) continue;
    has_product = true;
    for (int side = 0; side < 2; side++)
      if (!outlives_trip(loop, streams, operand(node, side))) return false;
  }
  return has_product;
}

Node *overlap_trips(Kernel *kernel, Node *loop) {
  Region *body = region(loop, 0);
  Builder b = builder_before(kernel, body->last);
  Node *each_trip = build_node(&b, OP_GROUP_WAIT, 0, NULL);
  b = builder_after(kernel, loop);
  Node *at_end = build_node(&b, OP_GROUP_WAIT, 0, NULL);
  for (int slot = 0; slot < loop->results.count; slot++) {
    Value **yielded = &body->last->operands.items[slot];
    if (!made_by(*yielded, OP_GROUP_WAIT) || (*yielded)->node->parent != body) continue;
    Node *wait = (*yielded)->node;
    PUSH(kernel->ctx, each_trip->operands, operand(wait, 0));
    *yielded = add_result(kernel, each_trip, result(wait, 0)->type);
    remove_node(wait);
    // The loop's old result becomes the final wait's, so that its users need not change.
    Value *sum = result(loop, slot), *pending = add_result(kernel, at_end, sum->type);
    at_end->results.items[pending->index] = sum;
    sum->node = at_end;
    sum->index = pending->index;
    loop->results.items[slot] = pending;
    pending->node = loop;
    pending->index = slot;
    PUSH(kernel->ctx, at_end->operands, pending);
  }
  for (const Node *node = body->first; node; node = node->next)
    each_trip->attributes.number += node->op == OP_GROUP_MMA;
  return each_trip;
}
