// compare.c: folds comparisons of integers, which is what masks are made of.
//
// The elements of a mask differ by a constant. Moving that constant to a side of its own leaves one
// instruction for each element, and one term for those that always agree.
#include "thread/fold.h"

static uint64_t least_value(const Term *x) {
  Term *rest;
  uint64_t c;
  if (is_constant(x)) return x->possible;
  return has_constant(x, T_ADD, &rest, &c) && adds_exactly(rest, c, false) ? c : 0;
}

// `x` as a term plus a constant, or plus a choice among small ones.
static Term *without_amount(Thread *t, Term *x, Term **amount) {
  Term *last = computed_by(x, T_ADD) ? x->instr->operands[1] : NULL;
  bool is_small =
      last && (is_constant(last) || computed_by(last, T_SELECT)) && last->limit <= 1 << 20;
  *amount = is_small ? last : term_constant(t, x->bits, 0);
  return is_small ? x->instr->operands[0] : x;
}

bool differ_slightly(Thread *t, Term *x, Term *y, Term **common, Term *amounts[2]) {
  if (x->bits != 32 || !(computed_by(x, T_ADD) || computed_by(y, T_ADD))) return false;
  *common = without_amount(t, x, &amounts[0]);
  return *common == without_amount(t, y, &amounts[1]) &&
         adds_exactly(*common, amounts[0]->possible | amounts[1]->possible, true);
}

static Term *fold_equality(Thread *t, const Draft *d) {
  Term *x = d->x, *y = d->y, *rest;
  uint64_t c;
  if (x == y) return term_bool(t, d->op == T_EQ);
  if (!is_constant(y)) {
    if (x->bits < 32) return NULL;
    if (has_constant(x, T_ADD, &rest, &c)) x = y;
    else if (!has_constant(y, T_ADD, &rest, &c)) return NULL;
    return term_with(t, d->op, term_unsigned(t, T_SUB, x, rest), (int64_t)c);
  }
  if (x->bits == 64 && computed_by(x, T_SUB) && y->possible < UINT32_MAX) {
    Term *gap = term_resize(t, term_with(t, T_MIN, x, UINT32_MAX), 32, false);
    return term_with(t, d->op, gap, (int64_t)y->possible);
  }
  if (y->possible > x->limit || y->possible & ~x->possible) return term_bool(t, d->op == T_NE);
  if (has_constant(x, T_ADD, &rest, &c))
    return term_with(t, d->op, rest, (int64_t)(y->possible - c));
  if (!computed_by(x, T_SELECT)) return NULL;
  Term *const *choice = x->instr->operands;
  if (!is_constant(choice[1]) || !is_constant(choice[2])) return NULL;
  return term_select(t, choice[0], term_unsigned(t, d->op, choice[1], y),
                     term_unsigned(t, d->op, choice[2], y));
}

// x < y, for a constant y.
static Term *fold_upper_bound(Thread *t, Mode mode, Term *x, uint64_t bound) {
  Term *rest;
  uint64_t c, largest = low_bits(x->bits - mode_is_signed(mode));
  if (bound > largest) return NULL;
  if (has_constant(x, T_ADD, &rest, &c) && adds_exactly(rest, c, mode_is_signed(mode)))
    return term_apply(t, T_LT, mode, rest, term_constant(t, x->bits, bound - c), NULL);
  uint64_t slack = low_bits(trailing_zeros(x->possible));
  if (!(bound & slack) || slack > largest - bound) return NULL;
  return term_apply(t, T_LT, mode, x, term_constant(t, x->bits, (bound + slack) & ~slack), NULL);
}

// How far `y` is above `x`, if at all, as far as 32 unsigned bits can tell.
static Term *room_between(Thread *t, Mode mode, Term *x, Term *y) {
  if (x->bits == 64 && x->limit < UINT64_C(1) << 62 && mode_is_signed(mode) && fits_word(y, true)) {
    Term *gap = term_unsigned(t, T_SUB, y, x), *zero = term_i32(t, 0);
    return term_select(t, term_signed(t, T_LT, term_extract(t, gap, 32, 32), zero), zero,
                       term_extract(t, gap, 0, 32));
  }
  Term *room = term_unsigned(t, T_SUB, term_apply(t, T_MAX, mode, y, x, NULL), x);
  return x->bits == 64 ? term_extract(t, term_with(t, T_MIN, room, UINT32_MAX), 0, 32) : room;
}

static Term *fold_order(Thread *t, const Draft *d) {
  Term *x = d->x, *y = d->y, *rest;
  uint64_t c;
  bool is_signed = mode_is_signed(d->mode), strict = d->op == T_LT;
  if (x == y) return term_bool(t, !strict);
  if (!is_signed) {
    if (strict ? x->limit < least_value(y) : x->limit <= least_value(y)) return term_bool(t, true);
    if (strict ? y->limit <= least_value(x) : y->limit < least_value(x)) return term_bool(t, false);
  }
  if (is_constant(y)) {
    if (strict) return fold_upper_bound(t, d->mode, x, y->possible);
    if (y->possible == low_bits(x->bits - is_signed)) return term_bool(t, true);
    return term_apply(t, T_LT, d->mode, x, term_with(t, T_ADD, y, 1), NULL);
  }
  Term *amounts[2];
  if (differ_slightly(t, x, y, &rest, amounts))
    return term_unsigned(t, d->op, amounts[0], amounts[1]);
  if (!has_constant(x, T_ADD, &rest, &c) || c > INT32_MAX || !adds_exactly(rest, c, is_signed))
    return NULL;
  // Neighbours below one multiple of what divides both sides always agree.
  uint64_t near = strict ? c & low_bits(trailing_zeros(rest->possible | y->possible)) : 0;
  if (near)
    return term_apply(t, T_LT, d->mode, term_with(t, T_ADD, rest, (int64_t)(c - near)), y, NULL);
  Term *room = room_between(t, d->mode, rest, y);
  return term_unsigned(t, T_LT, term_constant(t, 32, c - !strict), room);
}

Term *stricter_bound(Term *x, Term *y) {
  if (!computed_by(x, T_LT) || !computed_by(y, T_LT) ||
      x->instr->mode.scalar != y->instr->mode.scalar ||
      scalar_is_float((Scalar)x->instr->mode.scalar))
    return NULL;
  for (int side = 0; side < 2; side++) {
    const Term *a = x->instr->operands[side], *b = y->instr->operands[side];
    if (x->instr->operands[!side] == y->instr->operands[!side] && is_constant(a) &&
        is_constant(b) && is_nonnegative(a) && is_nonnegative(b))
      return (a->possible < b->possible) == side ? x : y;
  }
  return NULL;
}

Term *fold_comparison(Thread *t, const Draft *draft) {
  return draft->op == T_EQ || draft->op == T_NE ? fold_equality(t, draft) : fold_order(t, draft);
}
