// carry.c: finds a loop's carried values, and completes its node.
#include "lang/carry.h"

typedef struct {
  Loop *loop;
  const Frame *frame;
} Planner;

static void note_assigned(const char *name, void *state) {
  Planner *planner = state;
  int slot = find_slot(planner->frame, name);
  if (variable_at(&planner->loop->entry, slot).value) planner->loop->is_carried[slot] = true;
}

Loop plan_loop(Evaluator *ev, const Ast *statement) {
  const Frame *frame = ev->session->frame;
  Loop loop = {.entry = copy_state(ev, &frame->state), .target_slot = -1};
  loop.is_carried = NEW_ARRAY(ev->ctx, bool, loop.entry.variables.count);
  spend_steps(ev, (statement->end - statement->start) / 64);
  visit_bound_names(statement, note_assigned, &(Planner){&loop, frame});
  return loop;
}

static Object *carried_object(const Loop *loop, int slot) {
  return loop->is_carried[slot] ? loop->entry.variables.items[slot].value : NULL;
}

int add_carry(Evaluator *ev, Loop *loop, Value *initial) {
  Carry carry = {.initial = initial};
  for (int part = 0; part < 2; part++)
    carry.within[part] = add_argument(ev->kernel, loop->parts[part], initial->type);
  PUSH(ev->ctx, loop->carries, carry);
  return loop->carries.count - 1;
}

void begin_attempt(Evaluator *ev, Loop *loop) {
  loop->node = build_node(ev->b, OP_WHILE, 0, NULL);
  for (int part = 0; part < 2; part++) loop->parts[part] = add_region(ev->kernel, loop->node);
  loop->carries.count = 0;
  loop->flow_carry = -1;
  for (int slot = 0; slot < loop->entry.variables.count; slot++) {
    Values leaves = {0};
    if (carried_object(loop, slot)) flatten_object(ev, carried_object(loop, slot), &leaves);
    for (int i = 0; i < leaves.count; i++) {
      int added = add_carry(ev, loop, leaves.items[i]);
      loop->carries.items[added].within[ROUND_BODY]->name = ev->session->frame->names.items[slot];
    }
  }
}

// The entry state, with these values at the carried variables' leaves.
static State state_from(Evaluator *ev, const Loop *loop, Value *const *values) {
  State state = copy_state(ev, &loop->entry);
  for (int slot = 0; slot < state.variables.count; slot++)
    if (carried_object(loop, slot))
      state.variables.items[slot].value = rebuild_object(ev, carried_object(loop, slot), &values);
  return state;
}

void enter_round(Evaluator *ev, Loop *loop, RoundPart part) {
  loop->start = state_from(ev, loop, loop->parts[part]->arguments.items);
  ev->session->frame->state = copy_state(ev, &loop->start);
}

static int leaf_count(Evaluator *ev, const Object *object) {
  Values leaves = {0};
  flatten_object(ev, object, &leaves);
  return leaves.count;
}

static void lose_variable(Evaluator *ev, Loop *loop, int slot, Object *start, Variable end) {
  const char *name = ev->session->frame->names.items[slot], *before = describe_object(ev, start);
  if (end.value && start->is_dynamic && slot != loop->target_slot)
    REJECT(ev,
           "Loop-carried variable %s has initial type %s but is re-assigned to %s in the loop\n"
           "hint: give it the same type and shape before the loop",
           name, is_tensor(start) ? object_str(ev, start) : before,
           is_tensor(end.value) ? object_str(ev, end.value) : describe_object(ev, end.value));
  if (!end.loss)
    end.loss =
        format_string(ev->ctx, "the loop on line %d changes it from %s to %s", ev->b->at->line,
                      before, end.value ? describe_object(ev, end.value) : "nothing");
  loop->entry.variables.items[slot] = (Variable){.loss = end.loss};
}

// Returns whether the guess held for this variable.
static bool check_variable(Evaluator *ev, Loop *loop, int slot) {
  Object *start = loop->start.variables.items[slot].value;
  Variable end = variable_at(&loop->end, slot);
  if (!start || start == end.value) return true;
  Object *pattern = end.value ? common_pattern(ev, start, end.value) : NULL;
  if (!pattern) {
    lose_variable(ev, loop, slot, start, end);
    return false;
  }
  bool widens = leaf_count(ev, pattern) > leaf_count(ev, start);
  if (!widens && (loop->is_carried[slot] || !start->is_dynamic)) return true;
  Values leaves = {0};
  Object **entry = &loop->entry.variables.items[slot].value;
  flatten_as(ev, *entry, pattern, &leaves);
  Value *const *next = leaves.items;
  *entry = rebuild_object(ev, pattern, &next);
  loop->is_carried[slot] = true;
  return false;
}

static void carry_exits(Evaluator *ev, Loop *loop) {
  Values exits = {0};
  Builder outer = enter_region(ev, loop->parts[ROUND_BODY]);
  PUSH(ev->ctx, exits, flow_value(ev, &loop->end));
  if (loop->end.returned) flatten_object(ev, loop->end.returned, &exits);
  *ev->b = builder_before(ev->kernel, loop->node);
  loop->flow_carry = loop->carries.count;
  for (int i = 0; i < exits.count; i++) {
    Value *initial = i ? placeholder_like(ev, exits.items[i]) : build_i32(ev->b, FLOW_CONTINUE);
    int added = add_carry(ev, loop, initial);
    loop->carries.items[added].next = exits.items[i];
  }
  leave_region(ev, outer);
}

bool settle_carries(Evaluator *ev, Loop *loop) {
  loop->end = ev->session->frame->state;
  if (loop->end.flows == FLOW_RETURN) loop->end.variables = loop->start.variables;
  bool holds = true;
  for (int slot = 0; slot < loop->entry.variables.count; slot++)
    holds &= check_variable(ev, loop, slot);
  if (!holds) {
    remove_node(loop->node);
    return false;
  }
  Values next = {0};
  Builder outer = enter_region(ev, loop->parts[ROUND_BODY]);
  for (int slot = 0; slot < loop->entry.variables.count; slot++)
    if (carried_object(loop, slot))
      flatten_as(ev, variable_at(&loop->end, slot).value, carried_object(loop, slot), &next);
  leave_region(ev, outer);
  for (int i = 0; i < next.count; i++) loop->carries.items[i].next = next.items[i];
  if (loop->end.flows != FLOW_CONTINUE) carry_exits(ev, loop);
  return true;
}

Value *loop_goes_on(Evaluator *ev, const Loop *loop) {
  if (loop->flow_carry < 0) return build_bits(ev->b, scalar_type(ev->kernel, SCALAR_I1), 1);
  Value *flow = loop->carries.items[loop->flow_carry].within[ROUND_TEST];
  return build_with(ev->b, OP_EQ, flow, FLOW_CONTINUE);
}

static void keep_argument(Evaluator *ev, Region *part, Value *kept) {
  kept->index = part->arguments.count;
  PUSH(ev->ctx, part->arguments, kept);
}

// Gives the node operands, arguments and results for the carries that change, but `skipped`, and
// ends the body.
static void keep_changing(Evaluator *ev, Loop *loop, int skipped) {
  Values yielded = {0};
  bool has_replaced = false;
  for (int i = 0; i < loop->carries.count; i++) {
    Carry *carry = &loop->carries.items[i];
    if (i == skipped) continue;
    if (carry->next == carry->within[ROUND_BODY] || carry->next == carry->initial) {
      for (int part = 0; part < 2; part++) replace_value(carry->within[part], carry->initial);
      carry->last = carry->initial;
      has_replaced = true;
      continue;
    }
    for (int part = 0; part < 2; part++) keep_argument(ev, loop->parts[part], carry->within[part]);
    PUSH(ev->ctx, loop->node->operands, carry->initial);
    PUSH(ev->ctx, yielded, carry->next);
    carry->last = add_result(ev->kernel, loop->node, carry->initial->type);
    carry->last->name = carry->within[ROUND_BODY]->name;
  }
  Builder end = builder_in(ev->b, loop->parts[ROUND_BODY]);
  build_node(&end, OP_YIELD, yielded.count, yielded.items);
  for (int part = 0; has_replaced && part < 2; part++) apply_replacements(loop->parts[part]);
}

static void leave_loop(Evaluator *ev, const Loop *loop) {
  Frame *frame = ev->session->frame;
  Value **last = NEW_ARRAY(ev->ctx, Value *, loop->carries.count);
  for (int i = 0; i < loop->carries.count; i++) last[i] = loop->carries.items[i].last;
  frame->state = state_from(ev, loop, last);
  const char *loss =
      format_string(ev->ctx, "it is first assigned inside the loop on line %d", ev->b->at->line);
  for (int slot = 0; slot < loop->end.variables.count; slot++) {
    Variable before = variable_at(&frame->state, slot);
    if (!before.value && !before.loss && loop->end.variables.items[slot].value)
      set_variable(ev, &frame->state, slot, (Variable){.loss = loss});
  }
  if (!(loop->end.flows & FLOW_RETURN)) return;
  Value *const *exits = last + loop->flow_carry;
  frame->state.flow = *exits++;
  frame->state.flows = loop->end.flows | FLOW_CONTINUE;
  frame->state.returned = rebuild_object(ev, loop->end.returned, &exits);
  frame->state.returned_at = loop->end.returned_at;
  redirect_flow(ev, FLOW_CONTINUE, FLOW_ON);
  redirect_flow(ev, FLOW_BREAK, FLOW_ON);
}

void finish_while(Evaluator *ev, Loop *loop, Value *condition) {
  Region *test = loop->parts[ROUND_TEST];
  test->arguments = loop->parts[ROUND_BODY]->arguments = (Values){0};
  keep_changing(ev, loop, -1);
  Builder end = builder_in(ev->b, test);
  Node *yield = build_node(&end, OP_YIELD, OPERANDS(condition));
  for (int i = 0; i < test->arguments.count; i++) PUSH(ev->ctx, yield->operands, argument(test, i));
  leave_loop(ev, loop);
}

void finish_for(Evaluator *ev, Loop *loop, int counter, Value *stop, Value *step) {
  Node *node = loop->node;
  Region *body = loop->parts[ROUND_BODY];
  node->op = OP_FOR;
  node->regions.items[0] = body;
  node->regions.count = 1;
  PUSH(ev->ctx, node->operands, loop->carries.items[counter].initial);
  PUSH(ev->ctx, node->operands, stop);
  PUSH(ev->ctx, node->operands, step);
  body->arguments = (Values){0};
  keep_argument(ev, body, loop->carries.items[counter].within[ROUND_BODY]);
  keep_changing(ev, loop, counter);
  leave_loop(ev, loop);
}
