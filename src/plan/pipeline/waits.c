// waits.c: lets warpgroup products run beside other work.
#include "plan/pipeline/pressure.h"
#include "plan/pipeline/streams.h"
#include "plan/steps.h"

enum { PLENTY_OF_REGISTERS = 232, MOST_WARPS_WITH_PLENTY = 8 };

typedef struct {
  Kernel *kernel;
  const int *uses;
  int spare_registers;
  int held_bytes; // of the buffers that products have read since none was in flight
  LIST(Node *)
  pending; // the waits for the products in flight, oldest first; NULL for one in a chain
} Schedule;

static bool uses_value(const Node *node, const Value *value) {
  for (int i = 0; i < node->operands.count; i++)
    if (operand(node, i) == value) return true;
  for (int i = 0; i < node->regions.count; i++)
    for (const Node *inner = region(node, i)->first; inner; inner = inner->next)
      if (uses_value(inner, value)) return true;
  return false;
}

// The assembler serialises all products if a call or a trap can happen while one is in flight.
static bool can_pass(const Node *node) {
  if (node->regions.count) return !has_effects(node) && node->op != OP_FOR && node->op != OP_WHILE;
  return node->op != OP_YIELD && node->op != OP_PRINT && node->op != OP_ASSERT &&
         node->op != OP_DEALLOCATE && !(node->attributes.flags & FLAG_IMPURE);
}

// How many of the oldest products must be done before the node.
static int products_needed(const Schedule *s, const Node *node) {
  // Unrolled products would otherwise keep all their operands in shared memory at once.
  if (node->op == OP_ALLOCATE && s->held_bytes > s->kernel->chip->shared_bytes / 3)
    return s->pending.count;
  int held = 0;
  for (int count = s->pending.count; count > 0; count--) {
    const Node *wait = s->pending.items[count - 1];
    if (!wait) continue;
    const Value *left = operand(operand(wait, 0)->node, 0);
    held += is_tile(left) ? tile_registers(left->type) : 0;
    if (!can_pass(node) || uses_value(node, result(wait, 0)) ||
        (node->op == OP_GROUP_MMA && held && held > s->spare_registers))
      return count;
  }
  return 0;
}

// Where a product only adds to one in flight, the hardware orders the two itself.
static void chain_product(Schedule *s, Node *product) {
  EACH_ITEM (wait, s->pending) {
    if (!*wait || operand(product, 2) != result(*wait, 0) || s->uses[result(*wait, 0)->id] != 1)
      continue;
    product->operands.items[2] = operand(*wait, 0);
    remove_node(*wait);
    *wait = NULL;
  }
}

static void place_waits(Schedule *s, Node *before, int count) {
  Builder b = builder_before(s->kernel, before);
  for (int i = 0; i < s->pending.count; i++) {
    Node *wait = s->pending.items[i];
    if (i >= count) s->pending.items[i - count] = wait;
    if (i >= count || !wait) continue;
    wait->attributes.number = s->pending.count - 1 - i;
    move_node(&b, wait);
  }
  s->pending.count -= count;
  if (!s->pending.count) s->held_bytes = 0;
}

static int local_operand_bytes(const Node *product) {
  int bytes = 0;
  for (int side = 0; side < 2; side++) {
    if (!is_buffer(operand(product, side))) continue;
    const Value *buffer = viewed_buffer(operand(product, side));
    if (defining_region(buffer) == product->parent) bytes += buffer_bytes(buffer->type);
  }
  return bytes;
}

static void schedule_region(Schedule s, Region *within) {
  s.pending.items = NULL;
  s.pending.count = s.pending.capacity = 0;
  EACH_NODE (node, within) {
    for (int i = 0; i < node->regions.count; i++) schedule_region(s, region(node, i));
    if (node->op == OP_GROUP_MMA) chain_product(&s, node);
    if (node->op == OP_GROUP_WAIT) PUSH(s.kernel->ctx, s.pending, node);
    else place_waits(&s, node, products_needed(&s, node));
    if (node->op == OP_GROUP_MMA) s.held_bytes += local_operand_bytes(node);
  }
}

void delay_waits(Kernel *kernel) {
  if (!(kernel->chip->features & (FEATURE_WARPGROUP_MMA | FEATURE_TENSOR_MEMORY))) return;
  int limit = kernel->options.warps <= MOST_WARPS_WITH_PLENTY ? PLENTY_OF_REGISTERS : 0;
  Schedule s = {kernel, count_uses(kernel), limit - register_demand(kernel, &(Values){0}), 0, {0}};
  schedule_region(s, kernel->body);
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
    PUSH(kernel->ctx, at_end->operands, hand_on(kernel, result(loop, slot), at_end));
  }
  for (const Node *node = body->first; node; node = node->next)
    each_trip->attributes.number += node->op == OP_GROUP_MMA;
  return each_trip;
}
