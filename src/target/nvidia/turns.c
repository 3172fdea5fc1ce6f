// turns.c: the warpgroups of a role take turns, through one named barrier each.
//
// A warpgroup waits at its own barrier for the one before it to arrive there. The last one opens
// by passing a turn that it never took, and the first one closes by taking one that it never
// passes.
// To open again takes a barrier, or the last warpgroup could arrive twice.
#include "target/nvidia/async.h"

enum { NAMED_BARRIERS = 16 };

static void check_barriers(Lowering *l, const Node *node, int groups) {
  int roles = 0;
  for (const Node *owner = node->parent->owner; owner; owner = owner->parent->owner)
    if (owner->op == OP_ROLES) roles = owner->regions.count;
  if (l->role.first_warp || groups < 2)
    fail(l->ctx, node->at, "only a default partition of 8 warps or more can take turns");
  if (1 + roles + groups > NAMED_BARRIERS)
    fail_resources(l->ctx, node->at, "named barriers", 1 + roles + groups, NAMED_BARRIERS);
}

static void check_turn(Lowering *l, const Node *take) {
  for (const Node *node = take->next; node && node->op != OP_TURN;
       node = next_nested(node, take->parent))
    if (node->op == OP_BARRIER && !(node->attributes.flags & FLAG_EACH_WARP))
      fail(l->ctx, node->at,
           "this needs a barrier, which a warpgroup cannot pass while it holds the turn");
}

void ptx_lower_turn(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  int groups = l->role.warps / WARPGROUP_WARPS, part = node->attributes.mode;
  check_barriers(l, node, groups);
  if (part == TURN_TAKE) check_turn(l, node);
  bool passes = part == TURNS_OPEN || part == TURN_PASS;
  Term *group = term_with(t, T_DIV, warp_number(l), WARPGROUP_WARPS);
  Term *owner = passes ? term_with(t, T_REM, term_with(t, T_ADD, group, 1), groups) : group;
  Term *when = part == TURNS_OPEN || part == TURNS_CLOSE ? term_with(t, T_EQ, owner, 0) : NULL;
  const char *text = format_string(l->ctx, "bar.%s $0, %d", passes ? "arrive" : "sync",
                                   2 * WARPGROUP_WARPS * l->chip->warp_size);
  ptx_effect(l, when, text, TERMS(term_with(t, T_ADD, owner, NAMED_BARRIERS - groups)));
}
