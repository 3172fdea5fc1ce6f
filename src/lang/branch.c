// branch.c: run-time `if`.
//
// Each arm runs on its own copy of the state. Whatever the two leave different becomes a result of
// the IF node. A variable on which they cannot agree is lost: an error, but only if it is read.
#include "base/bits.h"
#include "lang/evaluator.h"

typedef struct {
  Region *region;
  State state;
  Values yielded;
} Arm;

typedef struct {
  Node *node;
  Arm arms[2];
  Builder outer; // while an arm is entered
} Branch;

Value *scalar_condition(Evaluator *ev, Object *condition) {
  if (shape_elements(&condition->type->shape) != 1)
    REJECT(ev, "Boolean value of Tensor with more than one value is ambiguous\n"
               "hint: choose element by element with tl.where, or reduce the tile first");
  Value *value = cast_tensor(ev, condition, dtype_object(ev, SCALAR_I1))->value;
  if (!is_tile(value)) return value;
  return build_unary(ev->b, OP_RESHAPE, scalar_type(ev->kernel, SCALAR_I1), value);
}

static Branch begin_branch(Evaluator *ev, Value *condition) {
  Branch branch = {.node = build_node(ev->b, OP_IF, OPERANDS(condition))};
  for (int i = 0; i < 2; i++) {
    branch.arms[i].region = add_region(ev->kernel, branch.node);
    branch.arms[i].state = copy_state(ev, &ev->session->frame->state);
  }
  return branch;
}

static void enter_arm(Evaluator *ev, Branch *branch, int side) {
  branch->outer = enter_region(ev, branch->arms[side].region);
  ev->session->frame->state = branch->arms[side].state;
}

static void leave_arm(Evaluator *ev, Branch *branch, int side) {
  branch->arms[side].state = ev->session->frame->state;
  leave_region(ev, branch->outer);
}

static Value *merge_values(Evaluator *ev, Branch *branch, Value *then, Value *otherwise) {
  Value *values[2] = {then, otherwise}, *known = then ? then : otherwise;
  if (then == otherwise) return known;
  if ((!then || !otherwise) && !is_inside(defining_region(known), branch->node)) return known;
  for (int side = 0; side < 2; side++) {
    Builder outer = enter_region(ev, branch->arms[side].region);
    PUSH(ev->ctx, branch->arms[side].yielded,
         values[side] ? values[side] : placeholder_like(ev, known));
    leave_region(ev, outer);
  }
  Value *merged = add_result(ev->kernel, branch->node, known->type);
  merged->name = known->name;
  return merged;
}

// Either object may be NULL, for an arm after which nothing uses it. NULL if they do not match.
static Object *merge_objects(Evaluator *ev, Branch *branch, Object *then, Object *otherwise) {
  if (then == otherwise) return then;
  Object *objects[2] = {then, otherwise};
  Object *pattern = then && otherwise ? common_pattern(ev, then, otherwise) : objects[!then];
  if (!pattern || !pattern->is_dynamic) return pattern;
  Values leaves[2] = {0}, merged = {0};
  for (int side = 0; side < 2; side++) {
    Builder outer = enter_region(ev, branch->arms[side].region);
    if (objects[side]) flatten_as(ev, objects[side], pattern, &leaves[side]);
    leave_region(ev, outer);
  }
  for (int i = 0; i < leaves[!then].count; i++)
    PUSH(ev->ctx, merged,
         merge_values(ev, branch, then ? leaves[0].items[i] : NULL,
                      otherwise ? leaves[1].items[i] : NULL));
  Value *const *next = merged.items;
  return rebuild_object(ev, pattern, &next);
}

static Variable merge_both(Evaluator *ev, Branch *branch, int slot, Object *then,
                           Object *otherwise) {
  Object *merged = merge_objects(ev, branch, then, otherwise);
  if (merged) return (Variable){.value = merged};
  const char *first = describe_object(ev, then), *second = describe_object(ev, otherwise);
  bool both_go_on = branch->arms[0].state.flows & branch->arms[1].state.flows & FLOW_ON;
  if (both_go_on && then->is_dynamic && otherwise->is_dynamic)
    REJECT(ev, "Mismatched type for %s between then block (%s) and else block (%s)",
           ev->session->frame->names.items[slot], first, second);
  return (Variable){.loss = format_string(ev->ctx, "the branch on line %d makes it either %s or %s",
                                          ev->b->at->line, first, second)};
}

static Variable merge_variable(Evaluator *ev, Branch *branch, int slot) {
  Variable sides[2];
  bool is_unused[2];
  for (int side = 0; side < 2; side++) {
    const State *state = &branch->arms[side].state;
    sides[side] = variable_at(state, slot);
    is_unused[side] = state->flows == FLOW_RETURN ||
                      (!(state->flows & FLOW_ON) && !sides[side].value && !sides[side].loss);
  }
  if (is_unused[0] && is_unused[1]) return (Variable){0};
  if (sides[0].value == sides[1].value) return sides[!sides[0].loss];
  for (int side = 0; side < 2; side++) {
    Object *value = sides[side].value;
    if (!is_unused[!side]) continue;
    if (!value) return sides[side];
    if (has_placeholders(value))
      return (Variable){.value =
                            merge_objects(ev, branch, side ? NULL : value, side ? value : NULL)};
  }
  if (sides[0].value && sides[1].value)
    return merge_both(ev, branch, slot, sides[0].value, sides[1].value);
  if (sides[0].loss || sides[1].loss) return sides[!sides[0].loss];
  return (Variable){.loss =
                        format_string(ev->ctx, "only one arm of the branch on line %d assigns it",
                                      ev->b->at->line)};
}

static void merge_flows(Evaluator *ev, Branch *branch, State *merged) {
  const State *then = &branch->arms[0].state, *otherwise = &branch->arms[1].state;
  merged->flows = then->flows | otherwise->flows;
  if (!is_power_of_two(merged->flows)) {
    Builder outer = *ev->b;
    *ev->b = builder_before(ev->kernel, branch->node);
    Value *flows[] = {flow_value(ev, then), flow_value(ev, otherwise)};
    *ev->b = outer;
    merged->flow = merge_values(ev, branch, flows[0], flows[1]);
  }
  merged->returned = merge_objects(ev, branch, then->returned, otherwise->returned);
  Span first = then->returned_at, second = otherwise->returned_at;
  merged->returned_at = !first || (second && second->line > first->line) ? second : first;
  if (!merged->returned && then->returned)
    fail(ev->ctx, merged->returned_at,
         "Return type mismatch: one path returns %s and another %s\nhint: Inconsistent return "
         "types are allowed only under a compile-time condition",
         describe_object(ev, then->returned), describe_object(ev, otherwise->returned));
}

static void end_branch(Evaluator *ev, Branch *branch) {
  Frame *frame = ev->session->frame;
  State merged = {0};
  merge_flows(ev, branch, &merged);
  for (int slot = 0; slot < frame->names.count; slot++)
    set_variable(ev, &merged, slot, merge_variable(ev, branch, slot));
  frame->state = merged;
  for (int side = 0; side < 2; side++) {
    const Arm *arm = &branch->arms[side];
    Builder end = builder_in(ev->b, arm->region);
    build_node(&end, OP_YIELD, arm->yielded.count, arm->yielded.items);
  }
}

static void run_in_arm(Evaluator *ev, Branch *branch, int side, Block block) {
  enter_arm(ev, branch, side);
  run_block(ev, block);
  leave_arm(ev, branch, side);
}

bool run_branch(Evaluator *ev, Value *condition, Block then, Block otherwise, Block rest) {
  Branch branch = begin_branch(ev, condition);
  run_in_arm(ev, &branch, 0, then);
  run_in_arm(ev, &branch, 1, otherwise);
  bool goes_on[2] = {branch.arms[0].state.flows & FLOW_ON, branch.arms[1].state.flows & FLOW_ON};
  bool takes_rest = goes_on[0] != goes_on[1];
  if (takes_rest) run_in_arm(ev, &branch, goes_on[1], rest);
  end_branch(ev, &branch);
  return takes_rest;
}

Object *choose_at_run_time(Evaluator *ev, Value *condition, const Ast *then, const Ast *otherwise) {
  Branch branch = begin_branch(ev, condition);
  Object *values[2];
  for (int side = 0; side < 2; side++) {
    enter_arm(ev, &branch, side);
    values[side] = evaluate(ev, side ? otherwise : then);
    if (is_number(values[side])) values[side] = to_tensor(ev, values[side]);
    leave_arm(ev, &branch, side);
  }
  Object *chosen = merge_objects(ev, &branch, values[0], values[1]);
  if (!chosen)
    REJECT(ev, "Ternary expression with dynamic condition has inconsistent types: %s and %s",
           describe_object(ev, values[0]), describe_object(ev, values[1]));
  end_branch(ev, &branch);
  return chosen;
}

void run_where_live(Evaluator *ev, void (*work)(Evaluator *ev, const void *state),
                    const void *state) {
  unsigned flows = ev->session->frame->state.flows;
  if (flows == FLOW_ON) work(ev, state);
  if (flows == FLOW_ON || !(flows & FLOW_ON)) return;
  Branch branch = begin_branch(ev, flow_is(ev, FLOW_ON));
  branch.arms[0].state.flows = FLOW_ON;
  branch.arms[0].state.returned = NULL;
  branch.arms[1].state.flows = flows & ~FLOW_ON;
  enter_arm(ev, &branch, 0);
  work(ev, state);
  leave_arm(ev, &branch, 0);
  end_branch(ev, &branch);
}
