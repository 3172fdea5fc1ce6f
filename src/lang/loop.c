// loop.c: `for` and `while`, unrolled or at run time.
//
// A run-time `for` is a FOR node, unless `break` or `return` can end it early: then it is a WHILE.
#include "lang/carry.h"

static void run_body(Evaluator *ev, Asts body) {
  ev->session->frame->loops++;
  run_block(ev, block_of(body, FLOW_CONTINUE));
  ev->session->frame->loops--;
}

typedef struct {
  const Ast *target; // NULL for a `while`
  Object *item;
  Asts body;
} Round;

static void run_round(Evaluator *ev, const void *state) {
  const Round *round = state;
  if (round->target) assign_target(ev, round->target, round->item);
  ev->session->frame->unrolled_loops++;
  run_body(ev, round->body);
  ev->session->frame->unrolled_loops--;
  redirect_flow(ev, FLOW_CONTINUE, FLOW_ON);
}

static bool goes_on(const Evaluator *ev) { return ev->session->frame->state.flows & FLOW_ON; }

static void unroll_for(Evaluator *ev, const Ast *statement, Object *iterable) {
  Object *items = iterate(ev, iterable);
  for (int i = 0; i < items->count && goes_on(ev); i++)
    run_where_live(ev, run_round,
                   &(Round){statement->loop.target, items->items[i], statement->loop.body});
  redirect_flow(ev, FLOW_BREAK, FLOW_ON);
}

// The counter runs from `start` to `stop`. Usually it is the loop's variable too.
typedef struct {
  Value *start, *stop, *step;
  bool descends;
  Value *first, *stride; // of the variable; NULL if it is the counter
} Counting;

// Sums and products are taken not to wrap, as a step that has wrapped means nothing.
static bool is_never_negative(const Value *value, int depth) {
  int64_t number;
  if (!scalar_is_signed(value->type->element)) return true;
  if (constant_integer(value, &number)) return number >= 0;
  if (!value->node || !depth) return false;
  switch (value->node->op) {
  case OP_ABS:
  case OP_PROGRAM_ID:
  case OP_NUM_PROGRAMS: return true;
  case OP_CAST:
    if (is_float(operand(value->node, 0)->type)) return false;
    return element_bits(operand(value->node, 0)->type) < element_bits(value->type) &&
           is_never_negative(operand(value->node, 0), depth - 1);
  case OP_ADD:
  case OP_MUL:
  case OP_DIV:
    return is_never_negative(operand(value->node, 0), depth - 1) &&
           is_never_negative(operand(value->node, 1), depth - 1);
  default: return false;
  }
}

// Complementing reverses the order without overflow, so the counter can always rise.
static Counting count_either_way(Builder *b, Value *start, Value *stop, Value *step) {
  Value *flip = build_with(b, OP_SHR, step, element_bits(step->type) - 1);
  Counting counting = {.first = start, .stride = step};
  counting.start = build_binary(b, OP_XOR, start, flip);
  counting.stop = build_binary(b, OP_XOR, stop, flip);
  counting.step = build_unary(b, OP_ABS, step->type, step);
  return counting;
}

// An unsigned variable could step below zero, so the counter measures the distance covered.
static Counting count_distance(Builder *b, Value *start, Value *stop, Value *step) {
  Counting counting = {.start = build_number(b, step->type, 0), .first = start, .stride = step};
  counting.stop = build_binary(b, OP_SUB, start, build_binary(b, OP_MIN, start, stop));
  counting.step = build_binary(b, OP_SUB, counting.start, step);
  return counting;
}

static Counting plan_counting(Evaluator *ev, const Object *range) {
  enum { SIGN_SEARCH_DEPTH = 6 };
  Object *bounds[3];
  Scalar element = SCALAR_I8;
  for (int i = 0; i < 3; i++) {
    Object *bound = is_number(range->items[i]) ? to_tensor(ev, range->items[i]) : range->items[i];
    if (!is_tensor(bound) || is_float(bound->type) || bound->type->pointer_depth)
      REJECT(ev, "For loop bounds and step must all be ints, but one is %s",
             describe_object(ev, range->items[i]));
    if (bound->type->shape.rank)
      REJECT(ev, "For loop bounds and step must be scalars, but one is %s",
             describe_object(ev, bound));
    element = promote_integers(element, bound->type->element);
    bounds[i] = bound;
  }
  int64_t step = 1;
  bool is_known = constant_integer(bounds[RANGE_STEP]->value, &step);
  if (!step) REJECT(ev, "a loop's step must not be zero");
  bool rises = is_never_negative(bounds[RANGE_STEP]->value, SIGN_SEARCH_DEPTH);
  Value *values[3];
  for (int i = 0; i < 3; i++)
    values[i] = cast_tensor(ev, bounds[i], dtype_object(ev, element))->value;
  if (!rises && is_known && !scalar_is_signed(element))
    return count_distance(ev->b, values[0], values[1], values[2]);
  if (!rises && !is_known && scalar_is_signed(element))
    return count_either_way(ev->b, values[0], values[1], values[2]);
  return (Counting){values[0], values[1], values[2], .descends = !rises && is_known};
}

static void advance(Evaluator *ev, Loop *loop, int index, Value *step) {
  Builder end = builder_in(ev->b, loop->parts[ROUND_BODY]);
  Carry *carry = &loop->carries.items[index];
  carry->next = build_binary(&end, OP_ADD, carry->within[ROUND_BODY], step);
}

static void finish_with_exits(Evaluator *ev, Loop *loop, const Counting *counting, int counter) {
  advance(ev, loop, counter, counting->step);
  Builder outer = enter_region(ev, loop->parts[ROUND_TEST]);
  Value *index = loop->carries.items[counter].within[ROUND_TEST];
  Value *has_more = counting->descends ? build_binary(ev->b, OP_LT, counting->stop, index)
                                       : build_binary(ev->b, OP_LT, index, counting->stop);
  Value *condition = build_binary(ev->b, OP_AND, has_more, loop_goes_on(ev, loop));
  leave_region(ev, outer);
  finish_while(ev, loop, condition);
}

static int loop_option(Evaluator *ev, const Object *range, const char *name) {
  Object *option = field_of(range, name);
  if (!option || is_none(option)) return 0;
  if (!is_whole_number(option) || option->integer < 0 || option->integer > INT16_MAX)
    REJECT(ev, "%s must be a small compile-time integer, got %s", name,
           describe_object(ev, option));
  // Zero in the IR means that nobody asked.
  return option->integer ? (int)option->integer : 1;
}

static Attributes loop_attributes(Evaluator *ev, const Object *range, const Counting *counting) {
  Object *flatten = field_of(range, "flatten");
  return (Attributes){.number = loop_option(ev, range, "num_stages"),
                      .mode = loop_option(ev, range, "loop_unroll_factor"),
                      .flags = (counting->descends ? FLAG_DESCENDS : 0) |
                               (flatten && truth_of(ev, flatten) ? FLAG_FLATTEN : 0)};
}

static void run_counted(Evaluator *ev, const Ast *statement, const Object *range) {
  const Ast *target = statement->loop.target;
  if (target->kind != AST_NAME) REJECT(ev, "the variable of a loop over a range must be a name");
  Counting counting = plan_counting(ev, range);
  Value *first = counting.first ? counting.first : counting.start;
  // The variable outlives the loop, as in Python.
  Frame *frame = ev->session->frame;
  Object *earlier = local_value(frame, target->name);
  if (!earlier || !is_tensor(earlier) || earlier->type != first->type)
    bind_name(ev, target->name, tensor_object(ev, first, NULL));
  Loop loop = plan_loop(ev, statement);
  loop.target_slot = find_slot(frame, target->name);
  int counter, index;
  do {
    begin_attempt(ev, &loop);
    index = counter = add_carry(ev, &loop, counting.start);
    if (counting.first) index = add_carry(ev, &loop, counting.first);
    Builder outer = enter_region(ev, loop.parts[ROUND_BODY]);
    enter_round(ev, &loop, ROUND_BODY);
    bind_name(ev, target->name,
              tensor_object(ev, loop.carries.items[index].within[ROUND_BODY], NULL));
    run_body(ev, statement->loop.body);
    leave_region(ev, outer);
  } while (!settle_carries(ev, &loop));
  if (counting.first) advance(ev, &loop, index, counting.stride);
  if (loop.flow_carry >= 0) {
    finish_with_exits(ev, &loop, &counting, counter);
    return;
  }
  loop.node->attributes = loop_attributes(ev, range, &counting);
  finish_for(ev, &loop, counter, counting.stop, counting.step);
}

static void reject_else(Evaluator *ev, Asts otherwise) {
  if (otherwise.count) REJECT(ev, "'else' after a loop is not supported in a kernel");
}

void run_for(Evaluator *ev, const Ast *statement) {
  reject_else(ev, statement->loop.otherwise);
  Object *iterable = evaluate(ev, statement->loop.iterable);
  if (is_record(iterable, &range_class) && ev->session->frame->function->is_jit)
    run_counted(ev, statement, iterable);
  else unroll_for(ev, statement, iterable);
}

static Value *evaluate_test(Evaluator *ev, const Ast *test) {
  Object *value = evaluate(ev, test);
  if (is_record(value, &condition_class)) value = value->items[0];
  if (is_tensor(value)) return scalar_condition(ev, value);
  return build_bits(ev->b, scalar_type(ev->kernel, SCALAR_I1), truth_of(ev, value));
}

static bool changes_variables(const State *before, const State *after) {
  for (int slot = 0; slot < after->variables.count; slot++)
    if (variable_at(before, slot).value != after->variables.items[slot].value) return true;
  return false;
}

// `if not test: break`, and then the body: for a test that must not run after an early exit, or
// that binds names.
static void run_tested_body(Evaluator *ev, const Ast *statement) {
  Ast stop = {.kind = AST_BREAK, .line = statement->line, .column = statement->column};
  Value *condition = evaluate_test(ev, statement->branch.test);
  ev->session->frame->loops++;
  run_branch(ev, condition, (Block){.ending = FLOW_ON}, (Block){&(Ast *){&stop}, 1, FLOW_ON},
             block_of(statement->branch.body, FLOW_CONTINUE));
  ev->session->frame->loops--;
}

typedef enum { WHILE_BUILT, WHILE_RETRY, WHILE_TESTS_IN_BODY } WhileOutcome;

static WhileOutcome attempt_plain_while(Evaluator *ev, Loop *loop, const Ast *statement) {
  const State *state = &ev->session->frame->state;
  Builder outer = enter_region(ev, loop->parts[ROUND_TEST]);
  enter_round(ev, loop, ROUND_TEST);
  Value *condition = evaluate_test(ev, statement->branch.test);
  leave_region(ev, outer);
  int64_t holds;
  if (changes_variables(&loop->start, state)) return WHILE_TESTS_IN_BODY;
  // Any effects of the test stay, in a loop with no rounds.
  bool never_runs = constant_integer(condition, &holds) && !holds;
  outer = enter_region(ev, loop->parts[ROUND_BODY]);
  enter_round(ev, loop, ROUND_BODY);
  run_body(ev, never_runs ? (Asts){0} : statement->branch.body);
  leave_region(ev, outer);
  if (state->flows != FLOW_CONTINUE) return WHILE_TESTS_IN_BODY;
  if (!settle_carries(ev, loop)) return WHILE_RETRY;
  finish_while(ev, loop, condition);
  return WHILE_BUILT;
}

static WhileOutcome attempt_tested_while(Evaluator *ev, Loop *loop, const Ast *statement) {
  Builder outer = enter_region(ev, loop->parts[ROUND_BODY]);
  enter_round(ev, loop, ROUND_BODY);
  run_tested_body(ev, statement);
  leave_region(ev, outer);
  if (!settle_carries(ev, loop)) return WHILE_RETRY;
  outer = enter_region(ev, loop->parts[ROUND_TEST]);
  Value *condition = loop_goes_on(ev, loop);
  leave_region(ev, outer);
  finish_while(ev, loop, condition);
  return WHILE_BUILT;
}

void run_while(Evaluator *ev, const Ast *statement) {
  reject_else(ev, statement->branch.otherwise);
  if (!ev->session->frame->function->is_jit) {
    while (goes_on(ev) && truth_of(ev, evaluate(ev, statement->branch.test)))
      run_round(ev, &(Round){.body = statement->branch.body});
    redirect_flow(ev, FLOW_BREAK, FLOW_ON);
    return;
  }
  Loop loop = plan_loop(ev, statement);
  // The lesson is kept, or each retry of an outer loop would double the tries of this one.
  Map *learnt = &ev->session->tested_whiles;
  bool tests_in_body = map_get(learnt, (const void *)&statement, sizeof statement);
  for (WhileOutcome outcome = WHILE_RETRY; outcome != WHILE_BUILT;) {
    begin_attempt(ev, &loop);
    outcome = (tests_in_body ? attempt_tested_while : attempt_plain_while)(ev, &loop, statement);
    if (outcome != WHILE_TESTS_IN_BODY) continue;
    remove_node(loop.node);
    tests_in_body = true;
    *map_slot(ev->ctx, learnt, (const void *)&statement, sizeof statement) = learnt;
  }
}
