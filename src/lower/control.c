// control.c: branches and loops. Every loop is tested at its end, behind a guard.
#include "ir/build.h"
#include "lower/ops.h"

typedef LIST(Term *) Terms;

// Values on their way through a branch or round a loop. Narrow elements go as whole words, and
// registers that do not exist not at all.

static int elements_per_term(const Type *type) {
  int bits = term_bits(type);
  return bits == 8 || bits == 16 ? min_int(32 / bits, term_count(type)) : 1;
}

static bool any_exists(Lowering *l, const Type *type, int first, int count) {
  for (int reg = first; reg < first + count; reg++)
    if (register_exists(l, type, reg)) return true;
  return false;
}

static void flatten(Lowering *l, Terms *to, const Value *value) {
  int group = elements_per_term(value->type);
  for (int reg = 0; reg < term_count(value->type); reg += group)
    if (any_exists(l, value->type, reg, group))
      PUSH(l->ctx, *to, term_pack(l->thread, group, terms_of(l, value) + reg));
}

// Returns the terms that are left.
static Term **unflatten(Lowering *l, Term **from, const Value *value) {
  int group = elements_per_term(value->type), bits = term_bits(value->type);
  Term **out = define_terms(l, value);
  for (int reg = 0; reg < term_count(value->type); reg += group) {
    if (!any_exists(l, value->type, reg, group)) continue;
    for (int i = 0; i < group; i++)
      out[reg + i] = group == 1 ? *from : term_extract(l->thread, *from, i * bits, bits);
    from++;
  }
  return from;
}

static Terms flatten_operands(Lowering *l, const Node *node, int first) {
  Terms terms = {0};
  for (int i = first; i < node->operands.count; i++) flatten(l, &terms, operand(node, i));
  return terms;
}

static void unflatten_all(Lowering *l, Term **from, const Values *values) {
  for (int i = 0; i < values->count; i++) from = unflatten(l, from, values->items[i]);
}

// Gives the values the terms of the node's operands.
static void pass_operands(Lowering *l, const Node *node, const Values *to) {
  Term ***passed = NEW_ARRAY(l->ctx, Term **, to->count);
  for (int i = 0; i < to->count; i++) passed[i] = terms_of(l, operand(node, i));
  for (int i = 0; i < to->count; i++) l->terms[to->items[i]->id] = passed[i];
}

void lower_if(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  Term *condition = term_of(l, operand(node, 0));
  if (condition->kind != TERM_COMPUTED) {
    const Region *taken = region(node, term_equals(condition, 1) ? 0 : 1);
    pass_operands(l, lower_region(l, taken), &node->results);
    return;
  }
  Instr *branch = begin_if(t, condition);
  const Value *test = operand(node, 0);
  branch->likely = node->attributes.flags & FLAG_PLANNED ||
                   (made_by(test, OP_HINT) && test->node->attributes.mode == HINT_LIKELY);
  Terms first = flatten_operands(l, lower_region(l, region(node, 0)), 0);
  begin_else(t, branch, first.count, first.items);
  Terms second = flatten_operands(l, lower_region(l, region(node, 1)), 0);
  unflatten_all(l, end_if(t, branch, second.items), &node->results);
}

static Term **close_loop(Lowering *l, Instr *loop, Term *again, const Terms *next) {
  Term **results = end_loop(l->thread, loop, again, next->items);
  if (l->target->after_loop) l->target->after_loop(l, loop);
  return results;
}

// The test is lowered twice: as the guard, and after the body.
void lower_while(Lowering *l, const Node *node) {
  const Region *test = region(node, 0), *body = region(node, 1);
  pass_operands(l, node, &test->arguments);
  const Node *verdict = lower_region(l, test);
  Terms initial = flatten_operands(l, verdict, 1);
  Instr *loop =
      begin_loop(l->thread, term_of(l, operand(verdict, 0)), initial.count, initial.items);
  unflatten_all(l, loop->blocks[0]->carried, &body->arguments);
  pass_operands(l, lower_region(l, body), &test->arguments);
  lower_region(l, test);
  Terms next = flatten_operands(l, verdict, 1);
  unflatten_all(l, close_loop(l, loop, term_of(l, operand(verdict, 0)), &next), &node->results);
}

// Counted loops.

enum { TINY_LOOP = 12 }; // instructions

typedef struct {
  Term *start, *stop, *step;
  Mode mode;
  bool descends;
} Count;

static Count count_of(Lowering *l, const Node *loop) {
  Scalar element = operand(loop, 0)->type->element;
  bool is_signed = scalar_is_signed(element);
  Term *bounds[3];
  for (int i = 0; i < 3; i++)
    bounds[i] = term_resize(l->thread, term_of(l, operand(loop, i)),
                            max_int(scalar_bits(element), 32), is_signed);
  Mode mode = {.scalar = is_signed ? SCALAR_I32 : SCALAR_U32};
  return (Count){bounds[0], bounds[1], bounds[2], mode, loop->attributes.flags & FLAG_DESCENDS};
}

static Term *comes_before(Thread *t, const Count *c, Term *x, Term *y) {
  return term_apply(t, T_LT, c->mode, c->descends ? y : x, c->descends ? x : y, NULL);
}

static bool is_tiny(const Block *body) {
  int count = 0;
  for (const Instr *instr = body->first; instr; instr = instr->next)
    if (instr->blocks[0] || ++count > TINY_LOOP) return false;
  return true;
}

// The loop's bound less a distance, or the other end of the type if that is nearer.
static Term *step_back(Thread *t, const Count *c, Term *distance) {
  uint64_t lowest = c->mode.scalar == SCALAR_I32 ? UINT64_C(1) << (c->stop->bits - 1) : 0;
  Term *nearest = term_with(t, T_ADD, distance, (int64_t)(lowest - c->descends));
  Term *stop = term_apply(t, c->descends ? T_MIN : T_MAX, c->mode, c->stop, nearest, NULL);
  return term_unsigned(t, T_SUB, stop, distance);
}

// A step may carry the index past the end of its type. So the index is compared before the step.
static Term *has_next(Thread *t, const Count *c, Term *index) {
  bool counts_up = !c->descends && term_equals(c->step, 1);
  if (counts_up && is_tiny(t->block)) // ptxas unrolls only a loop of this form
    return comes_before(t, c, term_with(t, T_ADD, index, 1), c->stop);
  if (counts_up) return comes_before(t, c, index, term_with(t, T_ADD, c->stop, -1));
  return comes_before(t, c, index, step_back(t, c, c->step));
}

static void bound_index(const Count *c, Term *index) {
  Bounds bounds = {~low_bits(trailing_zeros(c->start->possible | c->step->possible)), UINT64_MAX};
  uint64_t largest = low_bits(index->bits - (c->mode.scalar == SCALAR_I32));
  if (c->descends && is_nonnegative(c->stop) && c->start->limit <= largest)
    bounds.limit = c->start->limit;
  if (!c->descends && c->start->limit <= largest && c->step->limit <= largest && c->stop->limit)
    bounds.limit = (c->stop->limit < largest ? c->stop->limit : largest) - 1;
  narrow_bounds(index, bounds);
}

// The node that adds one amount to every element of a carried tile of pointers or integers, if that
// is all that happens to it. Such a tile is carried as its distance from where it began.
static const Node *uniform_advance(const Region *body, int carried) {
  const Value *tile = argument(body, 1 + carried), *next = operand(body->last, carried);
  if (!is_tile(tile) || term_count(tile->type) == 1 || term_bits(tile->type) < 32) return NULL;
  if (!made_by(next, OP_OFFSET) && !(made_by(next, OP_ADD) && !is_float(tile->type))) return NULL;
  return operand(next->node, 0) == tile && is_uniform(operand(next->node, 1)) ? next->node : NULL;
}

static Term *advance_of(Lowering *l, const Node *advance) {
  Term *amount = term_of(l, operand(advance, 1));
  return advance->op == OP_OFFSET ? offset_bytes(l, advance, amount) : amount;
}

// The values are the loop's arguments or its results.
static void unflatten_carried(Lowering *l, const Node *loop, Term **from, Value *const *values) {
  for (int i = 0; i < loop->results.count; i++) {
    const Node *advance = uniform_advance(region(loop, 0), i);
    if (!advance) {
      from = unflatten(l, from, values[i]);
      continue;
    }
    Term *distance = *from++, **out = define_terms(l, values[i]);
    const Value *amount = operand(advance, 1);
    if (made_by(amount, OP_CONST)) {
      uint64_t unit = (uint64_t)amount->node->attributes.number;
      narrow_bounds(distance, (Bounds){~low_bits(trailing_zeros(unit)), UINT64_MAX});
    }
    EACH_REGISTER (reg, l, values[i]->type)
      out[reg] = term_add(l->thread, terms_of(l, operand(loop, 3 + i))[reg], distance);
  }
}

static Terms initial_terms(Lowering *l, const Node *loop, Term *index) {
  Terms terms = {0};
  PUSH(l->ctx, terms, index);
  for (int i = 0; i < loop->results.count; i++) {
    const Value *initial = operand(loop, 3 + i);
    if (uniform_advance(region(loop, 0), i))
      PUSH(l->ctx, terms, term_constant(l->thread, term_bits(initial->type), 0));
    else flatten(l, &terms, initial);
  }
  return terms;
}

static Terms next_terms(Lowering *l, const Node *loop, Term *index, Term *const *carried) {
  const Region *body = region(loop, 0);
  Terms terms = {0};
  PUSH(l->ctx, terms, index);
  for (int i = 0; i < loop->results.count; i++) {
    const Node *advance = uniform_advance(body, i);
    if (advance)
      PUSH(l->ctx, terms, term_add(l->thread, carried[terms.count], advance_of(l, advance)));
    else flatten(l, &terms, operand(body->last, i));
  }
  return terms;
}

// What is known of the low bits of carried offsets lets addresses differ by constants.
static void align_carried(Lowering *l, const Region *body) {
  for (int i = 1; i < body->arguments.count; i++) {
    const Value *state = argument(body, i);
    if (is_tile(state) || state->type->kind != TYPE_TILE || is_float(state->type) ||
        term_bits(state->type) < 32)
      continue;
    if (!l->facts) l->facts = find_facts(l->kernel);
    const Facts *facts = &l->facts[state->id];
    narrow_bounds(term_of(l, state), (Bounds){~low_bits(min_int(facts->zeros, 31)), UINT64_MAX});
  }
}

// Lowers the body once. The state is the index and then what is carried, before and after.
static Terms run_trip(Lowering *l, const Node *node, const Count *count, Term **state) {
  const Region *body = region(node, 0);
  Value *index = argument(body, 0);
  define_term(l, index, term_resize(l->thread, state[0], term_bits(index->type), false));
  unflatten_carried(l, node, state + 1, body->arguments.items + 1);
  align_carried(l, body);
  lower_region(l, body);
  return next_terms(l, node, term_add(l->thread, state[0], count->step), state);
}

static void run_single_trips(Lowering *l, const Node *node, const Count *count, Term *enter,
                             Terms *state) {
  Instr *loop = begin_loop(l->thread, enter, state->count, state->items);
  Term **carried = loop->blocks[0]->carried;
  bound_index(count, carried[0]);
  Terms next = run_trip(l, node, count, carried);
  state->items = close_loop(l, loop, has_next(l->thread, count, carried[0]), &next);
}

// Runs as many whole groups of trips as there are. Returns whether a trip is left, which the index
// cannot tell, as it may have wrapped.
static Term *run_groups(Lowering *l, const Node *node, const Count *count, int copies, Term *enter,
                        Terms *state) {
  Thread *t = l->thread;
  Count groups = *count;
  groups.stop = step_back(t, count, term_with(t, T_MUL, count->step, copies - 1));
  groups.step = term_with(t, T_MUL, count->step, copies);
  PUSH(l->ctx, *state, enter);
  Instr *loop =
      begin_loop(t, comes_before(t, count, count->start, groups.stop), state->count, state->items);
  Term **carried = loop->blocks[0]->carried, *last = NULL;
  bound_index(&groups, carried[0]);
  Terms next = {.items = carried};
  for (int i = 0; i < copies; i++) {
    last = next.items[0];
    next = run_trip(l, node, count, next.items);
  }
  PUSH(l->ctx, next, has_next(t, count, last));
  state->items = close_loop(l, loop, has_next(t, &groups, carried[0]), &next);
  return state->items[--state->count];
}

void lower_for(Lowering *l, const Node *node) {
  enum { LONGEST_STEP = 1 << 15 }; // so that no multiple of it wraps
  Thread *t = l->thread;
  Count count = count_of(l, node);
  Term *enter = comes_before(t, &count, count.start, count.stop);
  if (term_equals(enter, 0)) {
    for (int i = 0; i < node->results.count; i++)
      l->terms[result(node, i)->id] = terms_of(l, operand(node, 3 + i));
    return;
  }
  Terms state = initial_terms(l, node, count.start);
  bool may_group = is_constant(count.step) && count.step->possible <= LONGEST_STEP;
  int copies = may_group ? trips_side_by_side(node) : 1, trips = most_trips(node);
  if (copies > 1 && trips <= copies && trips < MANY_TRIPS) {
    for (int i = 0; i < trips; i++) state = run_trip(l, node, &count, state.items);
  } else {
    if (copies > 1) enter = run_groups(l, node, &count, copies, enter, &state);
    if (copies == 1 || trips == MANY_TRIPS || trips % copies)
      run_single_trips(l, node, &count, enter, &state);
  }
  unflatten_carried(l, node, state.items + 1, node->results.items);
}
