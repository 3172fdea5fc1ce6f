#include "analysis/facts.h"

#include <stdlib.h>
#include <string.h>

#include "base/bits.h"

enum { MAX_ZEROS = 30, MAX_STEP = 1 << 30 };

#define EACH_BIT(bit) for (int bit = 0; bit < MAX_INDEX_BITS; bit++)

static const uint32_t ALL_BITS = (UINT32_C(1) << MAX_INDEX_BITS) - 1;

static int zeros_of(int64_t number) { return min_int(trailing_zeros((uint64_t)number), MAX_ZEROS); }

uint32_t constant_bits(const Facts *facts) {
  uint32_t flat = 0;
  EACH_BIT (bit) flat |= (uint32_t)(facts->step[bit] == 0) << bit;
  return flat & facts->exact;
}

int zeros_outside(const Facts *facts, uint32_t run) {
  int zeros = facts->zeros;
  for (uint32_t bits = facts->exact & ~run; bits; bits &= bits - 1)
    zeros = min_int(zeros, zeros_of(facts->step[trailing_zeros(bits)]));
  return zeros;
}

// Moves every bit outside `kept` into the base. Its step stays as a guess.
static Facts keep_exact(Facts facts, uint32_t kept) {
  facts.zeros = zeros_outside(&facts, kept);
  facts.exact &= kept;
  return facts;
}

static Facts constant_along(uint32_t bits, int zeros) {
  Facts facts = {.exact = bits, .zeros = min_int(zeros, MAX_ZEROS)};
  EACH_BIT (bit) facts.step[bit] = bits >> bit & 1 ? 0 : STEP_UNKNOWN;
  return facts;
}

// Bits above the tile's own are never set, so every value is constant along them.
static Facts unknown_facts(const Type *type) {
  Dims dims = dims_of(&type->shape);
  uint32_t own = type->kind == TYPE_TILE ? (uint32_t)low_bits(index_bits(&dims)) : 0;
  Facts facts = constant_along(ALL_BITS & ~own, 0);
  facts.range = type_interval(type);
  return facts;
}

// x + y * factor
static Facts add_multiple(Facts x, Facts y, int64_t factor) {
  int32_t step[MAX_INDEX_BITS];
  uint32_t exact = x.exact & y.exact;
  bool is_small = factor > -MAX_STEP && factor < MAX_STEP;
  EACH_BIT (bit) {
    bool known = x.step[bit] != STEP_UNKNOWN && y.step[bit] != STEP_UNKNOWN;
    int64_t sum = is_small ? x.step[bit] + y.step[bit] * factor : x.step[bit];
    known = known && (is_small || !y.step[bit]) && llabs(sum) < MAX_STEP;
    step[bit] = known ? (int32_t)sum : STEP_UNKNOWN;
    if (!known) exact &= ~(UINT32_C(1) << bit);
  }
  x = keep_exact(x, exact);
  x.zeros = min_int(x.zeros, zeros_outside(&y, exact) + zeros_of(factor));
  memcpy(x.step, step, sizeof step);
  return x;
}

static Facts scaled(Facts x, int64_t factor) {
  return add_multiple(constant_along(ALL_BITS, MAX_ZEROS), x, factor);
}

// What holds of a value that is one or the other, the choice being constant along `steady`.
static Facts either(Facts x, Facts y, uint32_t steady) {
  uint32_t exact = x.exact & y.exact & steady;
  EACH_BIT (bit)
    if (x.step[bit] != y.step[bit]) exact &= ~(UINT32_C(1) << bit);
  Facts both = keep_exact(x, exact);
  both.zeros = min_int(both.zeros, zeros_outside(&y, exact));
  EACH_BIT (bit)
    if (x.step[bit] != y.step[bit] && (x.step[bit] == 0 || x.step[bit] == STEP_UNKNOWN))
      both.step[bit] = y.step[bit] ? y.step[bit] : STEP_UNKNOWN;
  return both;
}

// The bits that only move x within an aligned block of at most 2^limit values, and its constant
// bits. Inside such a block nothing wraps, and no multiple of 2^limit is crossed.
static uint32_t block_bits(const Facts *x, int limit) {
  for (int size = min_int(limit, x->zeros); size > 0; size--) {
    uint32_t inside = 0;
    int64_t reach = 0;
    EACH_BIT (bit) {
      if (!(x->exact >> bit & 1) || x->step[bit] < 0 || x->step[bit] >= 1 << size) continue;
      inside |= UINT32_C(1) << bit;
      reach += x->step[bit];
    }
    if (reach < 1 << size && zeros_outside(x, inside) >= size) return inside;
  }
  return constant_bits(x);
}

// The bits along which x stays between two neighbouring multiples of y's alignment.
static uint32_t bits_between_multiples(const Type *type, const Facts *x, const Facts *y) {
  return block_bits(x, min_int(zeros_outside(y, 0), element_bits(type) - 1)) & constant_bits(y);
}

static bool is_exactly(const Facts *x, int64_t *number) {
  *number = x->range.low;
  return x->range.low == x->range.high;
}

static Facts widened(Facts x, const Type *from) {
  return keep_exact(x, block_bits(&x, element_bits(from) - 1));
}

// Guesses how `along` moves once it is multiplied by a number that is the same everywhere. A stride
// that is not known to be aligned is probably the smaller of two.
static Facts guess_strides(Facts whole, const Facts *along, const Facts *stride) {
  enum { SMALL_STRIDE = 1 << 16, ALIGNED_ZEROS = 4 };
  if (constant_bits(stride) != ALL_BITS) return whole;
  EACH_BIT (bit) {
    int64_t step = (int64_t)along->step[bit] * SMALL_STRIDE;
    if (!step || (stride->zeros < ALIGNED_ZEROS && llabs(step) < MAX_STEP))
      whole.step[bit] = (int32_t)step;
  }
  return whole;
}

static Facts product(Facts x, Facts y) {
  int64_t factor;
  if (is_exactly(&y, &factor)) return scaled(x, factor);
  if (is_exactly(&x, &factor)) return scaled(y, factor);
  Facts whole = constant_along(constant_bits(&x) & constant_bits(&y),
                               zeros_outside(&x, 0) + zeros_outside(&y, 0));
  return guess_strides(guess_strides(whole, &x, &y), &y, &x);
}

// Near neighbours probably share a quotient.
static Facts guess_quotient(Facts quotient, const Facts *x, const Facts *y) {
  enum { USUAL_DIVISOR = 32 };
  int64_t divisor = USUAL_DIVISOR;
  if (y->range.low == y->range.high) divisor = y->range.low;
  EACH_BIT (bit)
    if (!y->step[bit] && llabs(x->step[bit]) < divisor && x->step[bit] != STEP_UNKNOWN)
      quotient.step[bit] = 0;
  return quotient;
}

// Division rounds toward zero, so an aligned block of negative numbers may have two quotients.
static Facts quotient_or_remainder(const Node *node, Facts x, Facts y) {
  const Type *type = operand(node, 0)->type;
  bool rounds_down = x.range.low >= 0 || !scalar_is_signed(type->element) ||
                     (node->attributes.flags & FLAG_NOT_NEGATIVE);
  uint32_t steady =
      rounds_down ? bits_between_multiples(type, &x, &y) : constant_bits(&x) & constant_bits(&y);
  if (node->op == OP_DIV) return guess_quotient(constant_along(steady, 0), &x, &y);
  Facts remainder = keep_exact(x, steady);
  remainder.zeros = min_int(remainder.zeros, zeros_outside(&y, 0));
  return remainder;
}

static Facts masked(Facts x, Facts y, int width) {
  int64_t mask;
  if (is_exactly(&y, &mask) && mask > 0) {
    int kept = min_int(trailing_zeros(~(uint64_t)mask), width - 1);
    if (kept) return keep_exact(x, block_bits(&x, kept));
  }
  uint32_t steady = block_bits(&x, min_int(zeros_outside(&y, 0), width - 1)) & constant_bits(&y);
  return constant_along(steady, max_int(zeros_outside(&x, 0), zeros_outside(&y, 0)));
}

static Facts shifted(const Node *node, Facts x, Facts y) {
  int64_t count;
  int width = element_bits(operand(node, 0)->type);
  if (!is_exactly(&y, &count) || count < 0 || count >= min_int(width, 63))
    return constant_along(constant_bits(&x) & constant_bits(&y), 0);
  if (node->op == OP_SHL) return scaled(x, INT64_C(1) << count);
  return constant_along(block_bits(&x, (int)count), max_int(zeros_outside(&x, 0) - (int)count, 0));
}

// x < y
static Facts comparison(const Type *type, const Facts *x, const Facts *y) {
  bool is_ordered = scalar_is_signed(type->element) || (x->range.low >= 0 && y->range.low >= 0);
  if (is_ordered && (x->range.high < y->range.low || x->range.low >= y->range.high))
    return constant_along(ALL_BITS, 0);
  return constant_along(bits_between_multiples(type, x, y), 0);
}

// The promise is about the first element of each contiguous run along a dimension.
static Facts promise_multiple(Facts x, const Node *hint, int unit) {
  Dims dims = dims_of(&operand(hint, 0)->type->shape);
  const int *multiples = hint->attributes.list;
  int promised = zeros_of(multiples[0]);
  for (int d = 1; d < dims.rank; d++) promised = min_int(promised, zeros_of(multiples[d]));
  for (int d = 0; d < dims.rank; d++)
    if (dims.bits[d] && x.step[dim_shift(&dims, d)] == unit) promised = zeros_of(multiples[d]);
  EACH_BIT (bit)
    if (!(x.exact >> bit & 1) && x.step[bit] != STEP_UNKNOWN)
      promised = min_int(promised, zeros_of(x.step[bit]));
  x.zeros = max_int(x.zeros, promised);
  return x;
}

static Facts promise_runs(Facts x, const Node *hint, int unit) {
  Dims dims = dims_of(&operand(hint, 0)->type->shape);
  for (int d = 0; d < dims.rank; d++)
    for (int i = 0; i < min_int(dims.bits[d], zeros_of(hint->attributes.list[d])); i++) {
      int bit = dim_shift(&dims, d) + i;
      x.exact |= UINT32_C(1) << bit;
      x.step[bit] = unit << i;
    }
  return x;
}

static Facts promised(const Node *hint, const Facts *facts) {
  const Value *value = operand(hint, 0);
  const Type *type = value->type;
  int unit = type->pointer_depth > 1 ? 8 : type->pointer_depth ? scalar_bytes(type->element) : 1;
  if (hint->attributes.mode == HINT_MULTIPLE_OF)
    return promise_multiple(facts[value->id], hint, unit);
  if (hint->attributes.mode == HINT_CONSTANT) return promise_runs(facts[value->id], hint, 0);
  Facts x = promise_runs(facts[value->id], hint, unit);
  bool follows_multiple =
      made_by(value, OP_HINT) && value->node->attributes.mode == HINT_MULTIPLE_OF;
  return follows_multiple ? promise_multiple(x, value->node, unit) : x;
}

static Facts rearranged(const Node *node, Facts x) {
  Dims from = dims_of(&operand(node, 0)->type->shape), to = dims_of(&result(node, 0)->type->shape);
  uint32_t opened = 0;
  for (int d = 0; node->op == OP_BROADCAST && d < from.rank; d++)
    if (from.bits[d] != to.bits[d]) opened |= dim_mask(&to, d);
  Facts moved = constant_along(ALL_BITS, x.zeros);
  for (int bit = 0; bit < index_bits(&from); bit++) {
    uint32_t index = UINT32_C(1) << bit;
    index = node->op == OP_PERMUTE ? permute_index(&from, node->attributes.list, index)
                                   : spread_bits(index, opened);
    moved.step[trailing_zeros(index)] = x.step[bit];
    if (!(x.exact >> bit & 1)) moved.exact &= ~index;
  }
  return moved;
}

static Facts of_range(const Node *node) {
  Facts facts = constant_along(ALL_BITS, zeros_of(node->attributes.number));
  int bits = dims_of(&result(node, 0)->type->shape).bits[0];
  for (int bit = 0; bit < bits; bit++) facts.step[bit] = 1 << bit;
  return facts;
}

// Equal operands give equal results.
static Facts of_any_function(const Node *node, const Facts *facts) {
  bool is_function = (has_trait(node, ELEMENTWISE) || node->op == OP_LOAD) && node->op != OP_ASM &&
                     !has_effects(node);
  if (!is_function) return unknown_facts(result(node, 0)->type);
  uint32_t steady = ALL_BITS;
  for (int i = 0; i < node->operands.count; i++)
    if (operand(node, i)) steady &= constant_bits(&facts[operand(node, i)->id]);
  return constant_along(steady, 0);
}

static Facts of_integer_pair(const Node *node, const Facts *facts) {
  const Type *type = operand(node, 0)->type, *second = operand(node, 1)->type;
  Facts x = facts[operand(node, 0)->id], y = facts[operand(node, 1)->id];
  int64_t mask;
  switch (node->op) {
  case OP_ADD: return add_multiple(x, y, 1);
  case OP_SUB: return add_multiple(x, y, -1);
  case OP_MUL: return product(x, y);
  case OP_DIV:
  case OP_REM: return quotient_or_remainder(node, x, y);
  case OP_SHL:
  case OP_SHR: return shifted(node, x, y);
  case OP_LT: return comparison(type, &x, &y);
  case OP_LE: return comparison(type, &y, &x);
  case OP_AND:
    return is_exactly(&x, &mask) ? masked(y, x, element_bits(type))
                                 : masked(x, y, element_bits(type));
  case OP_OR:
  case OP_XOR:
  case OP_MIN:
  case OP_MAX: return either(x, y, constant_bits(&x) & constant_bits(&y));
  case OP_OFFSET:
    return add_multiple(x, element_bits(second) < 64 ? widened(y, second) : y,
                        type->pointer_depth > 1 ? 8 : scalar_bytes(type->element));
  default: return of_any_function(node, facts);
  }
}

static Facts of_cast(const Node *node, const Facts *facts) {
  const Type *from = operand(node, 0)->type, *to = result(node, 0)->type;
  if (is_float(from) || is_float(to)) return of_any_function(node, facts);
  Facts x = facts[operand(node, 0)->id];
  return element_bits(to) > element_bits(from) ? widened(x, from) : x;
}

static Facts of_node(const Node *node, const Facts *facts) {
  const Value *first = node->operands.count ? operand(node, 0) : NULL;
  switch (node->op) {
  case OP_CONST: return constant_along(ALL_BITS, zeros_of(node->attributes.number));
  case OP_RANGE: return of_range(node);
  case OP_HINT: return promised(node, facts);
  case OP_CAST:
  case OP_BITCAST: return of_cast(node, facts);
  case OP_RESHAPE:
  case OP_CONVERT: return facts[first->id];
  case OP_BROADCAST:
  case OP_PERMUTE: return rearranged(node, facts[first->id]);
  case OP_SELECT:
    return either(facts[operand(node, 1)->id], facts[operand(node, 2)->id],
                  constant_bits(&facts[first->id]));
  default: break;
  }
  bool is_pair = has_trait(node, ELEMENTWISE) && op_info[node->op].arity == 2;
  return is_pair && !is_float(first->type) ? of_integer_pair(node, facts)
                                           : of_any_function(node, facts);
}

// Weakens what is known of `to` until it covers `from`; returns whether anything was lost.
static bool admit(Facts *facts, const Value *to, const Value *from) {
  Facts old = facts[to->id];
  const Facts *incoming = &facts[from->id];
  Facts both = either(old, *incoming, ALL_BITS);
  Interval whole = type_interval(to->type);
  both.range.low = incoming->range.low < old.range.low ? whole.low : old.range.low;
  both.range.high = incoming->range.high > old.range.high ? whole.high : old.range.high;
  facts[to->id] = both;
  return both.exact != old.exact || both.zeros != old.zeros || both.range.low != old.range.low ||
         both.range.high != old.range.high;
}

static Facts of_loop_index(const Node *loop, const Facts *facts) {
  const Facts *start = &facts[operand(loop, 0)->id], *stop = &facts[operand(loop, 1)->id];
  const Type *type = operand(loop, 0)->type;
  Facts index = constant_along(ALL_BITS, min_int(start->zeros, facts[operand(loop, 2)->id].zeros));
  index.range = loop->attributes.flags & FLAG_DESCENDS
                    ? (Interval){stop->range.low, start->range.high}
                    : (Interval){start->range.low, stop->range.high - (stop->range.high > 0)};
  if (index.range.low > index.range.high || type->element == SCALAR_U64)
    index.range = type_interval(type);
  return index;
}

typedef struct {
  Facts *facts;
  bool *is_entered; // by the id of a loop's argument
} Survey;

static void visit(const Survey *s, const Region *body);

// An inner loop resumes from what it had learnt: starting afresh would double the work per level.
static void enter(const Survey *s, const Value *state, const Value *initial) {
  if (s->is_entered[state->id]) admit(s->facts, state, initial);
  else s->facts[state->id] = s->facts[initial->id];
  s->is_entered[state->id] = true;
}

static void visit_for(const Survey *s, const Node *loop) {
  Facts *facts = s->facts;
  const Region *body = region(loop, 0);
  facts[argument(body, 0)->id] = of_loop_index(loop, facts);
  for (int i = 0; i < loop->results.count; i++)
    enter(s, argument(body, 1 + i), operand(loop, 3 + i));
  for (bool changed = true; changed;) {
    visit(s, body);
    changed = false;
    for (int i = 0; i < loop->results.count; i++)
      changed |= admit(facts, argument(body, 1 + i), operand(body->last, i));
  }
  for (int i = 0; i < loop->results.count; i++)
    facts[result(loop, i)->id] = facts[argument(body, 1 + i)->id];
}

static void visit_while(const Survey *s, const Node *loop) {
  Facts *facts = s->facts;
  const Region *test = region(loop, 0), *body = region(loop, 1);
  for (int i = 0; i < loop->operands.count; i++) enter(s, argument(test, i), operand(loop, i));
  for (bool changed = true; changed;) {
    visit(s, test);
    for (int i = 0; i < loop->results.count; i++)
      facts[result(loop, i)->id] = facts[argument(body, i)->id] =
          facts[operand(test->last, 1 + i)->id];
    visit(s, body);
    changed = false;
    for (int i = 0; i < loop->operands.count; i++)
      changed |= admit(facts, argument(test, i), operand(body->last, i));
  }
}

static void assume_nothing(Facts *facts, const Values *values) {
  for (int i = 0; i < values->count; i++)
    facts[values->items[i]->id] = unknown_facts(values->items[i]->type);
}

static void visit_node(const Survey *s, const Node *node) {
  Facts *facts = s->facts;
  if (node->op == OP_FOR) {
    visit_for(s, node);
  } else if (node->op == OP_WHILE) {
    visit_while(s, node);
  } else if (node->results.count == 1 && !node->regions.count) {
    Facts found = of_node(node, facts);
    found.range = result_interval(node, facts);
    facts[result(node, 0)->id] = found;
  } else {
    for (int i = 0; i < node->regions.count; i++) {
      assume_nothing(facts, &region(node, i)->arguments);
      visit(s, region(node, i));
    }
    assume_nothing(facts, &node->results);
    for (int i = 0; node->op == OP_IF && i < node->results.count; i++) {
      facts[result(node, i)->id] = facts[operand(region(node, 0)->last, i)->id];
      admit(facts, result(node, i), operand(region(node, 1)->last, i));
    }
  }
}

static void visit(const Survey *s, const Region *body) {
  for (const Node *node = body->first; node; node = node->next) visit_node(s, node);
}

Facts *find_facts(Kernel *kernel) {
  Facts *facts = NEW_ARRAY(kernel->ctx, Facts, kernel->value_count);
  assume_nothing(facts, &kernel->body->arguments);
  visit(&(Survey){facts, NEW_ARRAY(kernel->ctx, bool, kernel->value_count)}, kernel->body);
  return facts;
}
