#include "plan/premises.h"

#include <string.h>

#include "analysis/facts.h"

const Value *first_state(const Value *state) {
  return operand(state->region->owner, state->index ? state->index + 2 : 0);
}

static bool is_invariant(const Value *value, const Node *loop) {
  if (!is_inside(defining_region(value), loop)) return true;
  const Node *node = value->node;
  if (!node || has_effects(node) || !(node->op == OP_CONST || has_trait(node, ELEMENTWISE)))
    return false;
  for (int i = 0; i < node->operands.count; i++)
    if (!is_invariant(operand(node, i), loop)) return false;
  return true;
}

const Value *advance_per_trip(const Value *state) {
  const Node *loop = state->region ? state->region->owner : NULL;
  if (!loop || loop->op != OP_FOR || (loop->attributes.flags & FLAG_DESCENDS) || is_tile(state))
    return NULL;
  if (state->index == 0) return operand(loop, 2);
  const Value *next = operand(state->region->last, state->index - 1);
  bool advances = made_by(next, OP_ADD) && operand(next->node, 0) == state &&
                  is_invariant(operand(next->node, 1), loop);
  return advances ? operand(next->node, 1) : NULL;
}

static FormulaOp binary_term(Op op) {
  switch (op) {
  case OP_ADD: return FORMULA_ADD;
  case OP_SUB: return FORMULA_SUB;
  case OP_MUL: return FORMULA_MUL;
  case OP_DIV: return FORMULA_DIV;
  case OP_REM: return FORMULA_REM;
  case OP_MIN: return FORMULA_MIN;
  case OP_MAX: return FORMULA_MAX;
  default: return FORMULA_COUNT;
  }
}

static bool keeps_values(Op op) {
  return op == OP_CAST || op == OP_HINT || op == OP_BROADCAST || op == OP_RESHAPE ||
         op == OP_PERMUTE;
}

static Knowledge least_of(Premises *p, Knowledge best, const Value *x, const Value *y) {
  Knowledge of_x = launch_knowledge(p, x), of_y = launch_knowledge(p, y);
  Knowledge least = of_x > of_y ? of_x : of_y;
  return least > best ? least : best;
}

static Knowledge knowledge_of_state(Premises *p, const Value *state) {
  const Node *loop = state->region->owner;
  if (!loop) {
    const Parameter *parameter = &p->kernel->record.parameters.items[state->index];
    return parameter->kind == PARAMETER_SCALAR ? KNOWN_EXACTLY : KNOWN_NOT;
  }
  const Value *advance = advance_per_trip(state);
  if (!advance) return KNOWN_NOT;
  Knowledge trips = least_of(p, KNOWN_BY_BOUNDS, operand(loop, 1), operand(loop, 2));
  return least_of(p, least_of(p, trips, operand(loop, 0), advance), first_state(state), advance);
}

static Knowledge find_knowledge(Premises *p, const Value *value) {
  const Type *type = value->type;
  if (type->kind != TYPE_TILE || is_float(type) || type->pointer_depth ||
      type->element == SCALAR_I1 || type->element == SCALAR_U64)
    return KNOWN_NOT;
  const Node *node = value->node;
  if (!node) return knowledge_of_state(p, value);
  if (node->op == OP_CONST || node->op == OP_NUM_PROGRAMS) return KNOWN_EXACTLY;
  if (node->op == OP_RANGE || node->op == OP_PROGRAM_ID) return KNOWN_BY_BOUNDS;
  if (node->op == OP_SELECT)
    return least_of(p, KNOWN_BY_BOUNDS, operand(node, 1), operand(node, 2));
  if (keeps_values(node->op)) return launch_knowledge(p, operand(node, 0));
  if (binary_term(node->op) == FORMULA_COUNT) return KNOWN_NOT;
  return least_of(p, KNOWN_EXACTLY, operand(node, 0), operand(node, 1));
}

Knowledge launch_knowledge(Premises *premises, const Value *value) {
  uintptr_t found = (uintptr_t)map_get(&premises->knowledge, &value->id, sizeof value->id);
  if (!found) {
    found = find_knowledge(premises, value);
    *map_slot(premises->kernel->ctx, &premises->knowledge, &value->id, sizeof value->id) =
        (void *)found;
  }
  return (Knowledge)found;
}

static const Interval ANY_NUMBER = {INT64_MIN, INT64_MAX};

static int add_term(Premises *p, FormulaOp op, int x, int y, Interval limits) {
  KernelRecord *record = &p->kernel->record;
  for (int i = 0; i < record->premises.count && i < MAX_FORMULA_TERMS; i++) {
    const FormulaTerm *old = &record->premises.items[i];
    if (old->op == (int)op && old->x == x && old->y == y &&
        memcmp(&old->limits, &limits, sizeof limits) == 0)
      return i;
  }
  PUSH(p->kernel->ctx, record->premises, (FormulaTerm){(int)op, x, y, limits});
  return record->premises.count - 1;
}

static int between(Premises *p, int64_t low, int64_t high) {
  return add_term(p, FORMULA_LIMITS, 0, 0, (Interval){low, high});
}

static int limited(Premises *p, int term, Interval limits) {
  const Interval *own = &p->kernel->record.premises.items[term].limits;
  if (own->low >= limits.low && own->high <= limits.high) return term;
  return add_term(p, FORMULA_EITHER, term, term, limits);
}

static int term_of(Premises *p, const Value *value);

static int term_of_state(Premises *p, const Value *state, Interval limits) {
  const Node *loop = state->region->owner;
  if (!loop) return add_term(p, FORMULA_INPUT, FIRST_PARAMETER_INPUT + state->index, 0, limits);
  int start = term_of(p, operand(loop, 0)), stop = term_of(p, operand(loop, 1));
  int step = assume_at_least(p, operand(loop, 2), 1);
  if (state->index == 0) return add_term(p, FORMULA_FROM_TO, start, stop, limits);
  int length = add_term(p, FORMULA_SUB, stop, start, ANY_NUMBER);
  int covered = add_term(p, FORMULA_FROM_TO, between(p, 0, 0), length, ANY_NUMBER);
  int trip = add_term(p, FORMULA_DIV, covered, step, ANY_NUMBER);
  int advanced = add_term(p, FORMULA_MUL, trip, term_of(p, advance_per_trip(state)), ANY_NUMBER);
  return add_term(p, FORMULA_ADD, advanced, term_of(p, first_state(state)), limits);
}

static int make_term(Premises *p, const Value *value) {
  Interval limits = type_interval(value->type);
  const Node *node = value->node;
  if (!node) return term_of_state(p, value, limits);
  int64_t number = node->attributes.number;
  if (constant_integer(value, &number)) return between(p, number, number);
  if (node->op == OP_RANGE) return between(p, number, number + value->type->shape.extent[0] - 1);
  if (node->op == OP_NUM_PROGRAMS || node->op == OP_PROGRAM_ID) {
    int programs = add_term(p, FORMULA_INPUT, node->attributes.axis, 0, limits);
    if (node->op == OP_NUM_PROGRAMS) return programs;
    return add_term(p, FORMULA_FROM_TO, between(p, 0, 0), programs, limits);
  }
  int first = node->op == OP_SELECT;
  int x = term_of(p, operand(node, first));
  if (keeps_values(node->op)) return limited(p, x, limits);
  int y = term_of(p, operand(node, first + 1));
  return add_term(p, first ? FORMULA_EITHER : binary_term(node->op), x, y, limits);
}

static int term_of(Premises *p, const Value *value) {
  uintptr_t found = (uintptr_t)map_get(&p->terms, &value->id, sizeof value->id);
  if (!found) {
    found = (uintptr_t)make_term(p, value) + 1;
    *map_slot(p->kernel->ctx, &p->terms, &value->id, sizeof value->id) = (void *)found;
  }
  return (int)found - 1;
}

int assume_at_least(Premises *premises, const Value *value, int64_t least) {
  return limited(premises, term_of(premises, value), (Interval){least, INT64_MAX});
}

void assume_within(Premises *premises, const Value *value, Interval limits) {
  limited(premises, term_of(premises, value), limits);
}

void assume_multiple(Premises *premises, int parameter, int unit) {
  int x = add_term(premises, FORMULA_INPUT, FIRST_PARAMETER_INPUT + parameter, 0, ANY_NUMBER);
  int divisor = between(premises, unit, unit);
  int units = add_term(premises, FORMULA_DIV, x, divisor, ANY_NUMBER);
  add_term(premises, FORMULA_SUB, x, add_term(premises, FORMULA_MUL, units, divisor, ANY_NUMBER),
           (Interval){0, 0});
}

Node *hint_multiple(Kernel *kernel, int parameter, const int *unit) {
  Value *plain = argument(kernel->body, parameter);
  Builder b = builder_before(kernel, kernel->body->first);
  Node *hint = build_node(&b, OP_HINT, OPERANDS(plain));
  hint->attributes = (Attributes){.mode = HINT_MULTIPLE_OF, .list = unit};
  replace_value(plain, add_result(kernel, hint, plain->type));
  apply_replacements(kernel->body);
  hint->operands.items[0] = plain;
  plain->replacement = NULL;
  return hint;
}

bool premises_are_full(const Premises *premises) {
  return premises->kernel->record.premises.count > MAX_FORMULA_TERMS;
}

void retract_premises(Premises *premises, int terms) {
  premises->kernel->record.premises.count = terms;
  premises->terms = (Map){0};
}

bool try_assuming_at_least(Premises *premises, const Value *value, int64_t least) {
  int terms = premises->kernel->record.premises.count;
  assume_at_least(premises, value, least);
  if (!premises_are_full(premises)) return true;
  retract_premises(premises, terms);
  return false;
}
