// role_barriers.c: a cluster barrier inside a role is for that role's warps in all the blocks.
//
// The hardware's needs every warp, so mbarriers stand in. Each block arrives at every block's, and
// waits at its own. Barrier n uses mbarrier n % 2, so that a block which is one barrier ahead does
// not arrive in a phase that another has yet to end.
#include "expand/expansion.h"

static bool is_cluster_barrier(const Node *node) {
  return node->op == OP_BARRIER && node->attributes.flags & FLAG_CLUSTER;
}

static bool has_cluster_barrier(const Region *body) {
  for (const Node *node = body->first; node; node = next_nested(node, body))
    if (is_cluster_barrier(node)) return true;
  return false;
}

static bool holds_cluster_barrier(const Node *node) {
  if (node->op != OP_FOR && node->op != OP_WHILE && node->op != OP_IF) return false;
  for (int i = 0; i < node->regions.count; i++)
    if (has_cluster_barrier(region(node, i))) return true;
  return false;
}

typedef struct {
  Kernel *kernel;
  Value *pair; // of mbarriers
} Meeting;

// Each function below takes the number of barriers that the role has passed, and returns the new.

static Value *replace_barrier(Kernel *kernel, Node *barrier, Value *pair, Value *passed) {
  Builder b = builder_after(kernel, barrier);
  BarrierPart part = (BarrierPart)barrier->attributes.mode;
  Value *one = build_i32(&b, 1), *own = build_slot(&b, pair, build_binary(&b, OP_AND, passed, one));
  Attributes across = {.number = 1, .flags = FLAG_CLUSTER | FLAG_PLANNED};
  barrier->attributes = (Attributes){0};
  if (part == BARRIER_WAIT) remove_node(barrier);
  else build_node(&b, OP_MBARRIER_ARRIVE, OPERANDS(own, NULL))->attributes = across;
  if (part == BARRIER_ARRIVE) return passed;
  Value *phase = build_binary(&b, OP_SHR, passed, one);
  build_node(&b, OP_MBARRIER_WAIT, OPERANDS(own, NULL, phase))->attributes = across;
  return build_binary(&b, OP_ADD, passed, one);
}

static Value *replace_in_region(void *data, Region *body, Value *passed) {
  const Meeting *m = data;
  EACH_NODE (node, body) {
    if (is_cluster_barrier(node)) passed = replace_barrier(m->kernel, node, m->pair, passed);
    else if (holds_cluster_barrier(node))
      passed = carry_through(m->kernel, node, passed, replace_in_region, data);
  }
  return passed;
}

// The mbarriers are ready in all blocks before the roles start, and stay until all have ended.
static void serve_roles(Expansion *e, Node *roles) {
  Builder *b = &e->builder;
  *b = builder_before(e->kernel, roles);
  b->reason = "a role's cluster barriers";
  Values pairs = {0};
  for (int i = 0; i < roles->regions.count; i++) {
    if (!has_cluster_barrier(region(roles, i))) continue;
    PUSH(e->ctx, pairs, build_barriers(b, 2, e->kernel->record.cluster_blocks));
    Meeting meeting = {e->kernel, pairs.items[pairs.count - 1]};
    replace_in_region(&meeting, region(roles, i), build_i32(b, 0));
  }
  if (!pairs.count) return;
  build_cluster_barrier(e);
  b->before = roles->next;
  build_cluster_barrier(e);
  for (int i = 0; i < pairs.count; i++) release_barriers(b, pairs.items[i]);
}

void expand_role_barriers(Expansion *e) {
  Region *body = e->kernel->body;
  if (e->kernel->record.cluster_blocks == 1) return;
  for (Node *node = body->first; node; node = next_nested(node, body))
    if (node->op == OP_ROLES) serve_roles(e, node);
}
