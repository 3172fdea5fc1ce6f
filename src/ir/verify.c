// verify.c: checks the invariants that passes rely on.
#include "base/bits.h"
#include "ir/ir.h"

typedef struct {
  Kernel *kernel;
  const char *after_pass;
  bool *in_scope;
} Verifier;

static void check(const Verifier *v, const Node *node, bool holds, const char *rule) {
  if (holds) return;
  fail_as(v->kernel->ctx, FAILURE_INTERNAL, node->at, "internal error after %s: in `%s`, %s",
          v->after_pass, op_info[node->op].name, rule);
}

static void check_layout(const Verifier *v, const Node *node, const Type *type) {
  if (!type->layout) return;
  Dims dims = dims_of(&type->shape);
  Layout fitted = layout_reshape(type->layout, &dims);
  check(v, node, layout_equal(&fitted, type->layout), "a layout does not have its tile's shape");
  check(v, node, layout_covers_tile(type->layout), "a layout leaves elements out");
  check(v, node, !repeating_bits(type->layout, LEVEL_REGISTER), "a layout repeats a register");
  check(v, node, 1 << type->layout->level[LEVEL_LANE].count == v->kernel->chip->warp_size,
        "a layout has the wrong number of lanes");
  check(v, node,
        type->layout->level[LEVEL_WARP].count ==
            log2_ceil((uint64_t)warps_at(v->kernel, node->parent)),
        "a layout has the wrong number of warps");
}

static void check_alike(const Verifier *v, const Node *node, const Values *values,
                        const Type *like) {
  for (int i = 0; i < values->count; i++) {
    if (!values->items[i]) continue;
    const Type *type = values->items[i]->type;
    check(v, node, shape_equal(&type->shape, &like->shape), "the shapes differ");
    check(v, node, !type->layout || !like->layout || type->layout == like->layout,
          "the layouts differ");
  }
}

// An open layout matches any.
static void check_passed(const Verifier *v, const Node *node, const Values *from, int first_from,
                         const Values *to, int first_to) {
  check(v, node, from->count - first_from == to->count - first_to, "the counts of values differ");
  for (int i = 0; first_to + i < to->count; i++) {
    const Type *given = from->items[first_from + i]->type, *taken = to->items[first_to + i]->type;
    if (given->kind == TYPE_TILE && (!given->layout || !taken->layout))
      given = with_layout(v->kernel, given, taken->layout);
    check(v, node, given == taken, "a value changes type on its way");
  }
}

static void check_control_flow(const Verifier *v, const Node *node) {
  const Region *first = region(node, 0), *last = region(node, node->regions.count - 1);
  if (node->op == OP_FOR) {
    check_passed(v, node, &node->operands, 3, &first->arguments, 1);
    check_passed(v, node, &node->results, 0, &first->arguments, 1);
  }
  if (node->op == OP_WHILE) {
    check_passed(v, node, &node->operands, 0, &first->arguments, 0);
    check_passed(v, node, &first->last->operands, 1, &last->arguments, 0);
    check_passed(v, node, &last->last->operands, 0, &first->arguments, 0);
    check_passed(v, node, &node->results, 0, &last->arguments, 0);
  }
  if (node->op == OP_FOR || node->op == OP_IF || node->op == OP_ROLES)
    check_passed(v, node, &first->last->operands, 0, &node->results, 0);
  if (node->op == OP_IF) check_passed(v, node, &last->last->operands, 0, &node->results, 0);
}

static void set_scope(const Verifier *v, const Values *values, bool in_scope) {
  for (int i = 0; i < values->count; i++) v->in_scope[values->items[i]->id] = in_scope;
}

static void verify_region(const Verifier *v, const Region *body);

static void verify_node(const Verifier *v, const Node *node) {
  for (int i = 0; i < node->operands.count; i++)
    check(v, node, !operand(node, i) || v->in_scope[operand(node, i)->id],
          "an operand is not defined before its use");
  for (int i = 0; i < node->results.count; i++) check_layout(v, node, result(node, i)->type);
  bool straddles = node->attributes.flags & FLAG_STRADDLES;
  int more = node->operands.count - 3;
  check(v, node, node->op != OP_LOAD || !more || (straddles && more == 1),
        "a load has the wrong number of operands");
  check(v, node, node->op != OP_COPY_ASYNC || more == (straddles ? 3 : 0),
        "a copy has the wrong number of operands");
  bool is_access = node->op == OP_LOAD || node->op == OP_STORE || node->op == OP_ATOMIC;
  if ((has_trait(node, ELEMENTWISE) || is_access) && node->operands.count) {
    check_alike(v, node, &node->operands, operand(node, 0)->type);
    check_alike(v, node, &node->results, operand(node, 0)->type);
  }
  for (int i = 0; i < node->regions.count; i++) {
    const Region *inner = region(node, i);
    check(v, node, inner->owner == node && inner->last && inner->last->op == OP_YIELD,
          "a region does not end in a yield");
    verify_region(v, inner);
  }
  if (node->regions.count) check_control_flow(v, node);
}

static void verify_region(const Verifier *v, const Region *body) {
  set_scope(v, &body->arguments, true);
  for (const Node *node = body->first; node; node = node->next) {
    check(v, node, node->parent == body, "the node is in the wrong region");
    verify_node(v, node);
    set_scope(v, &node->results, true);
  }
  for (const Node *node = body->first; node; node = node->next) set_scope(v, &node->results, false);
  set_scope(v, &body->arguments, false);
}

void verify_kernel(Kernel *kernel, const char *after_pass) {
  Verifier v = {kernel, after_pass, NEW_ARRAY(kernel->ctx, bool, kernel->value_count)};
  verify_region(&v, kernel->body);
}
