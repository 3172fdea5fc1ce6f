// fold.c: the algebra that terms go through as they are built.
//
// Normal form: a constant is the second operand, and a sum's constant is its outermost part, where
// an address can take it as an immediate. Every rule drops an op, or moves a constant outwards or
// into another one, so rewriting ends.
#include "thread/fold.h"

__extension__ typedef __int128 Wide;
__extension__ typedef unsigned __int128 UnsignedWide;

static bool commutes(TermOp op) {
  switch (op) {
  case T_ADD:
  case T_MUL:
  case T_MULHI:
  case T_MUL_WIDE:
  case T_MIN:
  case T_MAX:
  case T_AND:
  case T_OR:
  case T_XOR:
  case T_EQ:
  case T_NE: return true;
  default: return false;
  }
}

static bool minds_sign(TermOp op) {
  return op == T_MULHI || op == T_MUL_WIDE || op == T_DIV || op == T_REM || op == T_MIN ||
         op == T_MAX || op == T_SHR || op == T_LT || op == T_LE;
}

static Wide value_of(const Term *x, bool is_signed) {
  return is_signed ? (Wide)sign_extend(x->possible, x->bits) : (Wide)x->possible;
}

// Returns false for what has no value.
static bool evaluate(const Draft *d, uint64_t *out) {
  bool is_signed = mode_is_signed(d->mode);
  if (!is_constant(d->x) || !d->y || !is_constant(d->y)) return false;
  Wide x = value_of(d->x, is_signed), y = value_of(d->y, is_signed);
  int count = d->y->possible < 64 ? (int)d->y->possible : 64;
  UnsignedWide product = (UnsignedWide)x * (UnsignedWide)y;
  if ((d->op == T_DIV || d->op == T_REM) && !y) return false;
  switch (d->op) {
  case T_ADD: *out = (uint64_t)(x + y); break;
  case T_SUB: *out = (uint64_t)(x - y); break;
  case T_MUL:
  case T_MUL_WIDE: *out = (uint64_t)product; break;
  case T_MULHI: *out = (uint64_t)(product >> d->bits); break;
  case T_DIV: *out = (uint64_t)(x / y); break;
  case T_REM: *out = (uint64_t)(x % y); break;
  case T_MIN: *out = (uint64_t)(x < y ? x : y); break;
  case T_MAX: *out = (uint64_t)(x > y ? x : y); break;
  case T_AND: *out = (uint64_t)(x & y); break;
  case T_OR: *out = (uint64_t)(x | y); break;
  case T_XOR: *out = (uint64_t)(x ^ y); break;
  case T_SHL: *out = (uint64_t)((UnsignedWide)x << count); break;
  case T_SHR: *out = (uint64_t)(x >> count); break;
  case T_EQ: *out = x == y; break;
  case T_NE: *out = x != y; break;
  case T_LT: *out = x < y; break;
  case T_LE: *out = x <= y; break;
  default: return false;
  }
  return true;
}

static Term *with_bits(Thread *t, TermOp op, Term *x, uint64_t y) {
  return term_with(t, op, x, (int64_t)y);
}

// Is `x` a term plus a constant that has no bit in common with it?
static bool has_separate_constant(const Term *x, Term **rest, uint64_t *constant) {
  return has_constant(x, T_ADD, rest, constant) && !((*rest)->possible & *constant);
}

static Term *fold_add(Thread *t, Term *x, Term *y) {
  Term *rest;
  uint64_t c;
  if (term_equals(y, 0)) return x;
  if (has_constant(x, T_ADD, &rest, &c))
    return is_constant(y) ? with_bits(t, T_ADD, rest, c + y->possible)
                          : with_bits(t, T_ADD, term_add(t, rest, y), c);
  if (has_constant(y, T_ADD, &rest, &c)) return with_bits(t, T_ADD, term_add(t, x, rest), c);
  if (computed_by(y, T_SUB) && y->instr->operands[1] == x) return y->instr->operands[0];
  return NULL;
}

static Term *fold_subtract(Thread *t, Term *x, Term *y) {
  Term *rest;
  uint64_t c;
  if (x == y) return term_constant(t, x->bits, 0);
  if (is_constant(y)) return with_bits(t, T_ADD, x, -y->possible);
  if (has_constant(x, T_ADD, &rest, &c))
    return with_bits(t, T_ADD, term_unsigned(t, T_SUB, rest, y), c);
  if (has_constant(y, T_ADD, &rest, &c))
    return term_unsigned(t, T_SUB, with_bits(t, T_ADD, x, -c), rest);
  for (int i = 0; i < 2 && computed_by(x, T_ADD); i++)
    if (x->instr->operands[i] == y) return x->instr->operands[1 - i];
  return NULL;
}

// The 32 bits of which `x` is the extension of this kind, or NULL.
static Term *narrow_factor(Thread *t, const Term *x, bool is_signed) {
  if (is_constant(x)) {
    bool fits = is_signed ? (int64_t)x->possible == (int32_t)x->possible : !(x->possible >> 32);
    return fits ? term_constant(t, 32, x->possible) : NULL;
  }
  if (!computed_by(x, T_EXTEND) || x->instr->operands[0]->bits != 32) return NULL;
  Term *narrow = x->instr->operands[0];
  return mode_is_signed(x->instr->mode) == is_signed || is_nonnegative(narrow) ? narrow : NULL;
}

static Term *widening_product(Thread *t, const Term *x, const Term *y) {
  for (int is_signed = 0; is_signed < 2 && x->bits == 64; is_signed++) {
    Term *a = narrow_factor(t, x, is_signed), *b = a ? narrow_factor(t, y, is_signed) : NULL;
    if (b) return term_apply(t, T_MUL_WIDE, integer_mode(is_signed), a, b, NULL);
  }
  return NULL;
}

static Term *fold_multiply(Thread *t, Term *x, Term *y) {
  Term *rest;
  uint64_t c, factor = y->possible;
  if (!is_constant(y)) return widening_product(t, x, y);
  if (is_power_of_two(factor)) return term_with(t, T_SHL, x, log2_floor(factor));
  if (has_constant(x, T_ADD, &rest, &c))
    return with_bits(t, T_ADD, term_unsigned(t, T_MUL, rest, y), c * factor);
  if (has_constant(x, T_MUL, &rest, &c)) return with_bits(t, T_MUL, rest, c * factor);
  if (has_constant(x, T_SHL, &rest, &c)) return with_bits(t, T_MUL, rest, factor << c);
  return widening_product(t, x, y);
}

static Term *fold_shift_left(Thread *t, Term *x, int count) {
  Term *rest;
  uint64_t c, kept = low_bits(x->bits - count);
  if (has_constant(x, T_ADD, &rest, &c))
    return with_bits(t, T_ADD, term_with(t, T_SHL, rest, count), c << count);
  if (has_constant(x, T_SHL, &rest, &c)) return term_with(t, T_SHL, rest, (int)c + count);
  if (has_constant(x, T_MUL, &rest, &c)) return with_bits(t, T_MUL, rest, c << count);
  if (has_constant(x, T_AND, &rest, &c) && !(kept & ~c)) return term_with(t, T_SHL, rest, count);
  if (has_constant(x, T_SHR, &rest, &c) && c == (uint64_t)count)
    return with_bits(t, T_AND, rest, ~low_bits(count));
  return widening_product(t, x, term_constant(t, x->bits, UINT64_C(1) << count));
}

static Term *fold_shift_right(Thread *t, Term *x, int count) {
  Term *rest;
  uint64_t c;
  if (has_constant(x, T_ADD, &rest, &c) &&
      (!(rest->possible & c) || (adds_exactly(rest, c, false) && !(c & low_bits(count)))))
    return with_bits(t, T_ADD, term_with(t, T_SHR, rest, count), c >> count);
  if (has_constant(x, T_SHR, &rest, &c) && !mode_is_signed(x->instr->mode))
    return term_with(t, T_SHR, rest, (int)c + count);
  if (has_constant(x, T_SHL, &rest, &c) && rest->limit <= low_bits(x->bits - (int)c))
    return (int)c < count ? term_with(t, T_SHR, rest, count - (int)c)
                          : term_with(t, T_SHL, rest, (int)c - count);
  return NULL;
}

static Term *fold_shift(Thread *t, const Draft *d) {
  Term *x = d->x;
  if (!is_constant(d->y)) return NULL;
  uint64_t count = d->y->possible;
  if (!count) return x;
  if (mode_is_signed(d->mode))
    return count < (uint64_t)x->bits ? NULL : term_signed(t, T_SHR, x, term_i32(t, x->bits - 1));
  if (count >= (uint64_t)x->bits) return term_constant(t, x->bits, 0);
  return d->op == T_SHL ? fold_shift_left(t, x, (int)count) : fold_shift_right(t, x, (int)count);
}

static Term *fold_and(Thread *t, Term *x, Term *y) {
  Term *rest;
  uint64_t c, mask = y->possible;
  if (x == y) return x;
  if (!is_constant(y)) return stricter_bound(x, y);
  if (!(x->possible & ~mask)) return x;
  if (has_constant(x, T_AND, &rest, &c)) return with_bits(t, T_AND, rest, c & mask);
  if (has_separate_constant(x, &rest, &c))
    return with_bits(t, T_ADD, term_unsigned(t, T_AND, rest, y), c & mask);
  if (has_constant(x, T_ADD, &rest, &c) && mask <= low_bits(trailing_zeros(c)))
    return term_unsigned(t, T_AND, rest, y);
  return NULL;
}

static Term *negate_predicate(Thread *t, const Term *x) {
  const Instr *instr = x->instr;
  if (instr->op != T_EQ && instr->op != T_NE && instr->op != T_LT && instr->op != T_LE) return NULL;
  Term *a = instr->operands[0], *b = instr->operands[1];
  if (instr->op == T_EQ || instr->op == T_NE)
    return term_apply(t, instr->op == T_EQ ? T_NE : T_EQ, instr->mode, a, b, NULL);
  if (scalar_is_float((Scalar)instr->mode.scalar)) return NULL;
  return term_apply(t, instr->op == T_LT ? T_LE : T_LT, instr->mode, b, a, NULL);
}

// a < b or a == b.
static Term *less_or_equal(Thread *t, const Term *less, const Term *equal) {
  if (!computed_by(less, T_LT) || !computed_by(equal, T_EQ)) return NULL;
  Mode mode = less->instr->mode;
  Term *const *a = less->instr->operands, *const *b = equal->instr->operands;
  bool same = (a[0] == b[0] && a[1] == b[1]) || (a[0] == b[1] && a[1] == b[0]);
  if (!same || mode.scalar != equal->instr->mode.scalar || mode.flush != equal->instr->mode.flush)
    return NULL;
  return term_apply(t, T_LE, mode, a[0], a[1], NULL);
}

// x ^ (x ^ z) is z. The XOR is the later term, so it is the second operand.
static Term *cancel_xor(const Term *x, const Term *y) {
  for (int i = 0; i < 2 && computed_by(y, T_XOR); i++)
    if (y->instr->operands[i] == x) return y->instr->operands[1 - i];
  return NULL;
}

// OR and XOR. The bits of a constant that the term cannot have are added instead.
static Term *fold_merge(Thread *t, TermOp op, Term *x, Term *y) {
  Term *rest;
  uint64_t c;
  if (x == y) return op == T_OR ? x : term_constant(t, x->bits, 0);
  if (term_equals(y, 0)) return x;
  if (is_constant(y) && op == T_OR && !(x->possible & ~y->possible)) return y;
  if (is_constant(y) && has_constant(x, op, &rest, &c))
    return with_bits(t, op, rest, op == T_OR ? c | y->possible : c ^ y->possible);
  Term *other = op == T_XOR ? cancel_xor(x, y) : NULL;
  if (other) return other;
  Term *stricter = op == T_OR ? stricter_bound(x, y) : NULL;
  if (stricter) return stricter == x ? y : x;
  if (x->bits == 1 && op == T_OR)
    return computed_by(x, T_EQ) ? less_or_equal(t, y, x) : less_or_equal(t, x, y);
  if (x->bits == 1) return is_constant(y) ? negate_predicate(t, x) : NULL;
  if (!is_constant(y)) {
    if (has_separate_constant(x, &rest, &c))
      return with_bits(t, op, term_unsigned(t, op, rest, y), c);
    if (has_separate_constant(y, &rest, &c))
      return with_bits(t, op, term_unsigned(t, op, x, rest), c);
    return NULL;
  }
  if (has_separate_constant(x, &rest, &c))
    return with_bits(t, op, rest, op == T_OR ? c | y->possible : c ^ y->possible);
  uint64_t apart = y->possible & ~x->possible;
  if (!apart || y->possible == low_bits(x->bits)) return NULL;
  return with_bits(t, T_ADD, with_bits(t, op, x, y->possible & ~apart), apart);
}

static Term *fold_extremum(const Draft *d) {
  if (d->x == d->y) return d->x;
  if (mode_is_signed(d->mode) || !is_constant(d->y)) return NULL;
  if (!d->y->possible) return d->op == T_MIN ? d->y : d->x;
  if (d->x->limit <= d->y->possible) return d->op == T_MIN ? d->x : d->y;
  return NULL;
}

static Term *fold_integers(Thread *t, const Draft *d) {
  switch (d->op) {
  case T_ADD: return fold_add(t, d->x, d->y);
  case T_SUB: return fold_subtract(t, d->x, d->y);
  case T_MUL: return fold_multiply(t, d->x, d->y);
  case T_DIV:
  case T_REM: return fold_division(t, d->op, mode_is_signed(d->mode), d->x, d->x->limit, d->y);
  case T_MIN:
  case T_MAX: return fold_extremum(d);
  case T_AND: return fold_and(t, d->x, d->y);
  case T_OR:
  case T_XOR: return fold_merge(t, d->op, d->x, d->y);
  case T_SHL:
  case T_SHR: return fold_shift(t, d);
  case T_EQ:
  case T_NE:
  case T_LT:
  case T_LE: return fold_comparison(t, d);
  default: return NULL;
  }
}

static Term *build_integers(Thread *t, Draft d) {
  bool is_shift = d.op == T_SHL || d.op == T_SHR;
  REQUIRE(t->ctx, t->at, !d.y || d.y->bits == (is_shift ? 32 : d.x->bits));
  REQUIRE(t->ctx, t->at, d.x->bits >= 32 || (d.x->bits == 1 && d.op >= T_AND && d.op <= T_XOR));
  if (d.y && commutes(d.op) && !is_constant(d.y) && (is_constant(d.x) || d.x->id > d.y->id)) {
    Term *first = d.y;
    d.y = d.x;
    d.x = first;
  }
  bool may_be_negative = !is_nonnegative(d.x) || (d.y && !is_shift && !is_nonnegative(d.y));
  d.mode = integer_mode(minds_sign(d.op) && mode_is_signed(d.mode) && may_be_negative);
  if ((d.op == T_AND || d.op == T_MUL) && d.y && term_equals(d.y, 0)) return d.y;
  if (is_undefined(d.x) || (d.y && is_undefined(d.y))) return term_undefined(t, d.bits);
  uint64_t value;
  if (evaluate(&d, &value)) return term_constant(t, d.bits, value);
  Term *simpler = d.y ? fold_integers(t, &d) : NULL;
  return simpler ? simpler : place_term(t, &d);
}

Term *term_apply(Thread *t, TermOp op, Mode mode, Term *x, Term *y, Term *z) {
  if (op == T_SELECT) return term_select(t, x, y, z);
  Draft d = {.op = op, .mode = mode, .bits = x->bits, .x = x, .y = y, .z = z};
  if (op >= T_EQ && op <= T_LE) d.bits = 1;
  if (op == T_MUL_WIDE) d.bits = 64;
  if (op == T_CONVERT) d.bits = scalar_bits((Scalar)mode.scalar) << mode.paired;
  bool on_floats = op >= T_FADD || scalar_is_float((Scalar)mode.scalar);
  return on_floats ? build_floats(t, d) : build_integers(t, d);
}

Term *term_unsigned(Thread *t, TermOp op, Term *x, Term *y) {
  return term_apply(t, op, integer_mode(false), x, y, NULL);
}

Term *term_signed(Thread *t, TermOp op, Term *x, Term *y) {
  return term_apply(t, op, integer_mode(true), x, y, NULL);
}

Term *term_with(Thread *t, TermOp op, Term *x, int64_t y) {
  int bits = op == T_SHL || op == T_SHR ? 32 : x->bits;
  return term_unsigned(t, op, x, term_constant(t, bits, (uint64_t)y));
}

Term *term_add(Thread *t, Term *x, Term *y) { return term_unsigned(t, T_ADD, x, y); }

Term *term_and(Thread *t, Term *x, Term *y) {
  return x && y ? term_unsigned(t, T_AND, x, y) : x ? x : y;
}

Term *term_not(Thread *t, Term *x) { return term_with(t, T_XOR, x, -1); }

Term *term_select(Thread *t, Term *condition, Term *x, Term *y) {
  REQUIRE(t->ctx, t->at, condition->bits == 1 && x->bits == y->bits);
  Term *positive;
  uint64_t c;
  if (is_constant(condition)) return condition->possible ? x : y;
  if (is_undefined(condition)) return term_undefined(t, x->bits);
  if (x == y || is_undefined(y)) return x;
  if (is_undefined(x)) return y;
  if (x->bits == 1) {
    if (term_equals(x, 1)) return term_unsigned(t, T_OR, condition, y);
    return term_unsigned(t, T_OR, term_and(t, condition, x),
                         term_and(t, term_not(t, condition), y));
  }
  // A choice among indices stays an index plus a little, so that its comparisons still fold.
  Term *common, *amounts[2];
  if (differ_slightly(t, x, y, &common, amounts))
    return term_add(t, common, term_select(t, condition, amounts[0], amounts[1]));
  Draft d = {.op = T_SELECT, .bits = x->bits, .x = condition, .y = x, .z = y};
  if (has_constant(condition, T_XOR, &positive, &c))
    d = (Draft){.op = T_SELECT, .bits = x->bits, .x = positive, .y = y, .z = x};
  return place_term(t, &d);
}

Term *split_constant(Thread *t, Term *x, int64_t *constant) {
  Term *rest = x;
  uint64_t c = 0;
  if (is_constant(x)) {
    c = x->possible;
    rest = term_constant(t, x->bits, 0);
  } else {
    has_constant(x, T_ADD, &rest, &c);
  }
  *constant = sign_extend(c, x->bits);
  return rest;
}
