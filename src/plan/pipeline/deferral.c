// deferral.c: hides a tile's stores behind the products of the next tile.
//
//   for tile:                       for tile:
//     for k: product                  for k: product; the next send of the tile before
//     send; send; ...                 the sends that are still due
//                                   the last tile's sends
#include "plan/pipeline/lag.h"
#include "plan/pipeline/pressure.h"
#include "plan/pipeline/stores.h"

typedef struct {
  Kernel *kernel;
  Node *outer, *inner;
  LIST(Node *) copies; // each ends a send
} Deferral;

static bool products_run_on(const Node *loop) {
  const Node *wait = loop->next;
  return loop->op == OP_FOR && wait->op == OP_GROUP_WAIT && wait->operands.count &&
         operand(wait, 0)->node == loop;
}

static Node *start_of(const Node *copy) { return copy->previous->previous; }

// The send's wait or its BUFFER_STORE, if it has one.
static Node *part_of(const Node *copy, Op op) {
  if (copy->previous->op == op) return copy->previous;
  return start_of(copy) && start_of(copy)->op == op ? start_of(copy) : NULL;
}

static Value *tile_of(const Node *copy) { return operand(part_of(copy, OP_BUFFER_STORE), 1); }

static bool is_outside(const Deferral *d, const Value *value) {
  return !is_inside(defining_region(value), d->outer);
}

// All of the loop's sends go, so that they stay in order.
static bool find_sends(Deferral *d, int spare_registers) {
  Region *body = region(d->outer, 0);
  for (Node *node = body->first; node; node = next_nested(node, body)) {
    if (node->parent == body && products_run_on(node) && !d->copies.count) d->inner = node;
    if (node->op != OP_TMA_STORE) continue;
    if (!d->inner || node->parent != body || !part_of(node, OP_TMA_WAIT) ||
        !is_outside(d, operand(node, 0)) || !is_outside(d, viewed_buffer(operand(node, 1))))
      return false;
    spare_registers -= tile_registers(tile_of(node)->type);
    PUSH(d->kernel->ctx, d->copies, node);
  }
  return d->copies.count && spare_registers >= 0;
}

static Builder build_when(Builder *b, Op comparison, Value *sent, int number) {
  Value *holds = build_with(b, comparison, sent, number);
  Node *branch = build_node(b, OP_IF, OPERANDS(holds));
  for (int r = 0; r < 2; r++) {
    Builder arm = builder_in(b, add_region(b->kernel, branch));
    build_node(&arm, OP_YIELD, 0, NULL);
  }
  Builder arm = builder_in(b, region(branch, 0));
  arm.before = arm.region->last;
  return arm;
}

// Send i runs if the comparison holds of `sent` and i.
static void build_sends(const Deferral *d, Builder b, Op comparison, Value *sent, Copies *copies) {
  b.reason = "sends the tile before, while the matrix units work on this one";
  b = build_when(&b, OP_LT, sent, d->copies.count);
  for (int i = 0; i < d->copies.count; i++) {
    Builder arm = build_when(&b, comparison, sent, i);
    for (Node *node = start_of(d->copies.items[i]); node != d->copies.items[i]->next;
         node = node->next)
      clone_node(&arm, node, copies);
  }
}

static void defer(const Deferral *d) {
  Kernel *kernel = d->kernel;
  Lag lag = {.kernel = kernel,
             .loop = d->outer,
             .next_trip = builder_before(kernel, region(d->outer, 0)->first),
             .beyond = builder_after(kernel, d->outer)};
  for (int i = 0; i < d->copies.count; i++) {
    const Node *copy = d->copies.items[i];
    carry_over(&lag, tile_of(copy));
    for (int o = 1; o < copy->operands.count; o++) carry_over(&lag, operand(copy, o));
  }
  Builder b = builder_before(kernel, d->outer);
  Value *all = build_i32(&b, d->copies.count);
  Value *at_start = add_loop_state(kernel, d->outer, all);
  Value *at_end = set_next_state(at_start, build_i32(&b, 0));
  Value *sent = add_loop_state(kernel, d->inner, at_start);
  b = builder_before(kernel, region(d->inner, 0)->last);
  Value *more = build_binary(&b, OP_MIN, build_with(&b, OP_ADD, sent, 1), all);
  build_sends(d, b, OP_EQ, sent, &lag.inside);
  build_sends(d, builder_after(kernel, d->inner->next), OP_LE, set_next_state(sent, more),
              &lag.inside);
  build_sends(d, lag.beyond, OP_LE, at_end, &lag.after);
  for (int i = 0; i < d->copies.count; i++) {
    Node *copy = d->copies.items[i];
    remove_node(start_of(copy));
    remove_node(copy->previous);
    remove_node(copy);
  }
  add_remark(kernel, d->copies.items[0]->at, "leaves while the next tile's products run");
}

void defer_sends(Kernel *kernel, Region *within, int spare_registers) {
  for (Node *node = within->first; node; node = node->next) {
    Deferral d = {.kernel = kernel, .outer = node};
    if (node->op == OP_FOR && find_sends(&d, spare_registers)) defer(&d);
  }
}
