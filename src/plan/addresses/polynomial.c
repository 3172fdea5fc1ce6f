#include "plan/addresses/polynomial.h"

#include <string.h>

#include "plan/premises.h"

enum { MAX_DEPTH = 48, MAX_STEPS = 2000 };

const Monomial MONOMIAL_ONE = {.coefficient = 1, .dim = NO_DIM};

static const Polynomial FAILED = {.failed = true};

static bool are_alike(const Monomial *a, const Monomial *b) {
  return a->dim == b->dim && a->count == b->count &&
         memcmp(a->factor, b->factor, (size_t)a->count * sizeof *a->factor) == 0;
}

void add_monomial(Polynomial *sum, Monomial term) {
  int at = 0;
  while (at < sum->count && !are_alike(&sum->term[at], &term)) at++;
  if (at == MAX_MONOMIALS) {
    sum->failed = true;
    return;
  }
  if (at == sum->count) sum->count++;
  else
    sum->failed |=
        __builtin_add_overflow(term.coefficient, sum->term[at].coefficient, &term.coefficient);
  sum->term[at] = term;
  if (!term.coefficient) sum->term[at] = sum->term[--sum->count];
}

static bool multiply(Monomial *x, const Monomial *y) {
  if ((x->dim != NO_DIM && y->dim != NO_DIM) || x->count + y->count > MAX_FACTORS) return false;
  if (y->dim != NO_DIM) x->dim = y->dim;
  for (int i = 0; i < y->count; i++) {
    int at = x->count++;
    for (; at && x->factor[at - 1]->id > y->factor[i]->id; at--) x->factor[at] = x->factor[at - 1];
    x->factor[at] = y->factor[i];
  }
  return !__builtin_mul_overflow(x->coefficient, y->coefficient, &x->coefficient) &&
         x->coefficient != INT64_MIN;
}

void add_product(Polynomial *sum, int sign, const Polynomial *x, const Monomial *y) {
  sum->failed |= x->failed;
  for (int i = 0; i < x->count && !sum->failed; i++) {
    Monomial term = x->term[i];
    sum->failed = !multiply(&term, y);
    if (sum->failed) return;
    term.coefficient *= sign;
    add_monomial(sum, term);
  }
}

bool divide_monomial(const Monomial *dividend, const Monomial *divisor, Monomial *quotient) {
  if (dividend->coefficient % divisor->coefficient) return false;
  *quotient = (Monomial){dividend->coefficient / divisor->coefficient, dividend->dim, 0, {0}};
  int cancelled = 0;
  for (int i = 0; i < dividend->count; i++) {
    if (cancelled < divisor->count && dividend->factor[i] == divisor->factor[cancelled])
      cancelled++;
    else quotient->factor[quotient->count++] = dividend->factor[i];
  }
  return cancelled == divisor->count;
}

Value *build_polynomial(Builder *b, const Polynomial *p, const Type *type) {
  Value *sum = build_number(b, type, 0);
  for (const Monomial *term = p->term; term < p->term + p->count; term++) {
    Value *product = build_number(b, type, term->coefficient);
    for (int i = 0; i < term->count; i++)
      product = build_binary(b, OP_MUL, build_unary(b, OP_CAST, type, term->factor[i]), product);
    sum = build_binary(b, OP_ADD, sum, product);
  }
  return sum;
}

static bool regroup(const Shape *from, const Shape *to, const Axes *axes, Axes *moved) {
  int next = 0;
  for (int d = 0; d < from->rank; d++) {
    if (from->extent[d] == 1) continue;
    while (next < to->rank && to->extent[next] == 1) next++;
    if (next == to->rank || to->extent[next] != from->extent[d]) return false;
    moved->dim[d] = axes->dim[next++];
  }
  return true;
}

bool operand_axes(const Node *node, const Axes *axes, Axes *moved) {
  const Shape *from = &operand(node, 0)->type->shape;
  for (int d = 0; d < from->rank; d++) moved->dim[d] = NO_DIM;
  if (node->op == OP_RESHAPE) return regroup(from, &result(node, 0)->type->shape, axes, moved);
  for (int d = 0; d < from->rank; d++) {
    int source = node->op == OP_PERMUTE ? node->attributes.list[d] : d;
    if (from->extent[source] > 1) moved->dim[source] = axes->dim[d];
  }
  return node->op == OP_PERMUTE || node->op == OP_BROADCAST;
}

typedef struct {
  Expansion *expansion;
  int depth, steps;
} Walk;

static Polynomial single(int64_t coefficient, int dim, Value *factor) {
  Polynomial p = {0};
  add_monomial(&p, (Monomial){coefficient, dim, factor != NULL, {factor}});
  return p;
}

static Polynomial expand(Walk *w, Value *value, const Axes *axes);

static Value *trip_counter(Expansion *e, Node *loop) {
  void **counter = map_slot(e->kernel->ctx, &e->trips, &loop, sizeof loop);
  if (*counter) return *counter;
  Builder b = builder_before(e->kernel, loop);
  Value *one = build_i32(&b, 1), *trip = add_loop_state(e->kernel, loop, build_i32(&b, 0));
  b = builder_before(e->kernel, region(loop, 0)->last);
  set_next_state(trip, build_binary(&b, OP_ADD, trip, one));
  return *counter = trip;
}

static Polynomial expand_state(Walk *w, Value *state, const Axes *axes) {
  Polynomial sum = expand(w, (Value *)first_state(state), axes);
  Polynomial advance = expand(w, (Value *)advance_per_trip(state), axes);
  Value *trip = trip_counter(w->expansion, state->region->owner);
  add_product(&sum, 1, &advance, &(Monomial){1, NO_DIM, 1, {trip}});
  return sum;
}

static Polynomial expand_arithmetic(Walk *w, const Node *node, const Axes *axes) {
  Polynomial x = expand(w, operand(node, 0), axes), y = expand(w, operand(node, 1), axes);
  if (node->op == OP_OFFSET)
    PUSH(w->expansion->kernel->ctx, w->expansion->widened, operand(node, 1));
  if (node->op != OP_MUL) {
    add_product(&x, node->op == OP_SUB ? -1 : 1, &y, &MONOMIAL_ONE);
    return x;
  }
  Polynomial product = {.failed = x.failed || y.failed};
  for (int i = 0; i < y.count; i++) add_product(&product, 1, &x, &y.term[i]);
  return product;
}

static Polynomial gap_of(Walk *w, const Node *compare, const Axes *axes) {
  Polynomial gap = expand(w, operand(compare, 0), axes);
  Polynomial limit = expand(w, operand(compare, 1), axes);
  add_product(&gap, -1, &limit, &MONOMIAL_ONE);
  if (compare->op == OP_LE || compare->op == OP_MIN)
    add_monomial(&gap, (Monomial){.coefficient = -1, .dim = NO_DIM});
  for (int i = 0; i < 2; i++)
    PUSH(w->expansion->kernel->ctx, w->expansion->widened, operand(compare, i));
  return gap;
}

static Polynomial expand_to_edge(Walk *w, const Node *compare, Value *inside, const Axes *axes) {
  Expansion *e = w->expansion;
  Polynomial gap = gap_of(w, compare, axes);
  PUSH(e->kernel->ctx, *e->edges, gap);
  PUSH(e->kernel->ctx, e->natural, operand(compare, 0));
  return expand(w, inside, axes);
}

// (start + i) % n is start % n + i, if the tile's extent divides both scalars.
static Polynomial expand_remainder(Walk *w, Node *node, const Axes *axes) {
  Expansion *e = w->expansion;
  if (e->edges) return expand_to_edge(w, node, operand(node, 0), axes);
  const Type *tile = result(node, 0)->type, *type = element_type(e->kernel, tile);
  int64_t extent = shape_elements(&tile->shape);
  Polynomial sum = expand(w, operand(node, 0), axes), divisor = expand(w, operand(node, 1), axes);
  Polynomial start = {0}, coordinates = {0};
  for (const Monomial *term = sum.term; term < sum.term + sum.count; term++) {
    add_monomial(term->dim == NO_DIM ? &start : &coordinates, *term);
    sum.failed |= term->dim == NO_DIM ? term->coefficient % extent != 0
                                      : term->count || term->coefficient != 1;
  }
  for (int i = 0; i < divisor.count; i++) divisor.failed |= divisor.term[i].dim != NO_DIM;
  if (sum.failed || divisor.failed || coordinates.count != 1 || !scalar_is_signed(type->element))
    return FAILED;
  Builder b = builder_before(e->kernel, node);
  Value *first = build_polynomial(&b, &start, type), *n = build_polynomial(&b, &divisor, type);
  Value *excess = build_binary(&b, OP_REM, n, build_number(&b, type, extent));
  PUSH(e->kernel->ctx, e->widened, operand(node, 0));
  PUSH(e->kernel->ctx, e->natural, first);
  PUSH(e->kernel->ctx, e->natural, build_binary(&b, OP_SUB, build_number(&b, type, 0), excess));
  Value *wrapped = build_binary(&b, OP_REM, first, n);
  Value *tiles = build_binary(&b, OP_DIV, wrapped, build_number(&b, type, extent));
  add_monomial(&coordinates, (Monomial){extent, NO_DIM, 1, {tiles}});
  return coordinates;
}

Value *build_margin(Kernel *kernel, Node *compare) {
  Builder b = builder_before(kernel, compare);
  Value *margin = build_binary(&b, OP_SUB, operand(compare, 1), operand(compare, 0));
  return build_with(&b, OP_SUB, margin, compare->op == OP_LT);
}

// An index that is clamped at the end of a tensor is the index itself, if it never gets there.
static Polynomial expand_clamp(Walk *w, Node *node, const Axes *axes) {
  Expansion *e = w->expansion;
  Node *compare = node->op == OP_MIN ? node : operand(node, 0)->node;
  if (!compare || (compare != node && compare->op != OP_LT && compare->op != OP_LE)) return FAILED;
  Value *index = operand(compare, 0), *limit = operand(compare, 1);
  bool is_uniform = made_by(limit, OP_CONST) ||
                    (made_by(limit, OP_BROADCAST) && !is_tile(operand(limit->node, 0)));
  if (!is_uniform || is_float(index->type)) return FAILED;
  Value *inside = operand(node, node->op == OP_SELECT);
  if (e->edges) return expand_to_edge(w, compare, inside, axes);
  PUSH(e->kernel->ctx, e->natural, build_margin(e->kernel, compare));
  return expand(w, inside, axes);
}

static Polynomial expand_node(Walk *w, Value *value, const Axes *axes) {
  const Node *node = value->node;
  Axes moved;
  int64_t number;
  if (constant_integer(value, &number)) return single(number, NO_DIM, NULL);
  switch (node ? node->op : OP_COUNT) {
  case OP_RANGE: {
    Polynomial p = single(node->attributes.number, NO_DIM, NULL);
    if (axes->dim[0] != NO_DIM) add_monomial(&p, (Monomial){.coefficient = 1, .dim = axes->dim[0]});
    return p;
  }
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_OFFSET: return expand_arithmetic(w, node, axes);
  case OP_SELECT:
  case OP_MIN:
    if (is_tile(value)) return expand_clamp(w, value->node, axes);
    break;
  case OP_REM:
    if (is_tile(value)) return expand_remainder(w, value->node, axes);
    break;
  case OP_BROADCAST:
  case OP_RESHAPE:
  case OP_PERMUTE:
    return operand_axes(node, axes, &moved) ? expand(w, operand(node, 0), &moved) : FAILED;
  case OP_CAST:
    PUSH(w->expansion->kernel->ctx, w->expansion->widened, value);
    return expand(w, operand(node, 0), axes);
  case OP_HINT:
    // A promise about an argument stays with it, as part of the factor.
    if (!is_tile(value) && !value->type->pointer_depth && !operand(node, 0)->node &&
        !operand(node, 0)->region->owner)
      break;
    return expand(w, operand(node, 0), axes);
  default: break;
  }
  if (is_tile(value)) return FAILED;
  if (value->type->pointer_depth) {
    w->expansion->base = value;
    return (Polynomial){0};
  }
  return advance_per_trip(value) ? expand_state(w, value, axes) : single(1, NO_DIM, value);
}

static Polynomial expand(Walk *w, Value *value, const Axes *axes) {
  if (is_float(value->type) || w->depth == MAX_DEPTH || ++w->steps > MAX_STEPS) return FAILED;
  w->depth++;
  Polynomial p = expand_node(w, value, axes);
  w->depth--;
  return p;
}

Polynomial expand_tile(Expansion *e, Value *tile, const Axes *axes) {
  return expand(&(Walk){.expansion = e}, tile, axes);
}

Polynomial expand_gap(Expansion *e, const Node *compare, const Axes *axes) {
  return gap_of(&(Walk){.expansion = e}, compare, axes);
}
