// bounds.c: which bits of an integer result may be set, and how large it may be.
#include "thread/fold.h"

static uint64_t lesser(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t greater(uint64_t a, uint64_t b) { return a > b ? a : b; }

static const Bounds unknown = {UINT64_MAX, UINT64_MAX};

static Bounds at_most(uint64_t limit) { return (Bounds){UINT64_MAX, limit}; }

// Each of the two halves bounds the other.
static Bounds tightened(Bounds b, int bits) {
  b.possible &= low_bits(bits);
  b.possible &= b.limit ? low_bits(log2_floor(b.limit) + 1) : 0;
  b.limit = lesser(b.limit, b.possible) & ~low_bits(trailing_zeros(b.possible));
  return b;
}

void narrow_bounds(Term *x, Bounds bounds) {
  if (x->kind != TERM_COMPUTED) return;
  Bounds both = {x->possible & bounds.possible, lesser(x->limit, bounds.limit)};
  both = tightened(both, x->bits);
  x->possible = both.possible;
  x->limit = both.limit;
}

static Bounds sum_bounds(const Term *x, const Term *y) {
  Bounds b = {(x->possible + y->possible) | x->possible | y->possible, 0};
  if (__builtin_add_overflow(x->limit, y->limit, &b.limit)) b.limit = UINT64_MAX;
  return b;
}

static Bounds product_bounds(const Term *x, const Term *y, bool has_limit) {
  Bounds b = {~low_bits(trailing_zeros(x->possible) + trailing_zeros(y->possible)), 0};
  if (!has_limit || __builtin_mul_overflow(x->limit, y->limit, &b.limit)) b.limit = UINT64_MAX;
  return b;
}

static Bounds shift_bounds(const Draft *d, bool is_signed) {
  const Term *x = d->x;
  int count = is_constant(d->y) ? (int)lesser(d->y->possible, 63) : 0;
  if (d->op == T_SHR) {
    if (is_signed) return unknown;
    return (Bounds){is_constant(d->y) ? x->possible >> count : UINT64_MAX, x->limit >> count};
  }
  if (!is_constant(d->y)) return (Bounds){~low_bits(trailing_zeros(x->possible)), UINT64_MAX};
  bool fits = x->limit <= UINT64_MAX >> count;
  return (Bounds){x->possible << count, fits ? x->limit << count : UINT64_MAX};
}

static Bounds choice_bounds(const Term *x, const Term *y) {
  return (Bounds){x->possible | y->possible, greater(x->limit, y->limit)};
}

static Bounds extremum_bounds(const Draft *d, bool is_signed) {
  Bounds b = choice_bounds(d->x, d->y);
  if (d->op == T_MIN && !is_signed) b.limit = lesser(d->x->limit, d->y->limit);
  if (d->op == T_MAX && is_signed && (is_nonnegative(d->x) || is_nonnegative(d->y)))
    b.limit = lesser(b.limit, low_bits(d->bits - 1));
  return b;
}

// An op on operands that cannot be negative has become unsigned before it gets here.
static Bounds loose_bounds(const Draft *d) {
  const Term *x = d->x, *y = d->y;
  bool is_signed = mode_is_signed(d->mode);
  switch (d->op) {
  case T_ADD: return sum_bounds(x, y);
  case T_SUB: return (Bounds){~low_bits(trailing_zeros(x->possible | y->possible)), UINT64_MAX};
  case T_MUL: return product_bounds(x, y, true);
  case T_MUL_WIDE: return product_bounds(x, y, !is_signed);
  // Division by zero gives anything, but nobody may rely on what.
  case T_DIV: return is_signed ? unknown : at_most(x->limit);
  case T_MIN:
  case T_MAX: return extremum_bounds(d, is_signed);
  case T_AND: return (Bounds){x->possible & y->possible, lesser(x->limit, y->limit)};
  case T_OR:
  case T_XOR: return (Bounds){x->possible | y->possible, UINT64_MAX};
  case T_SHL:
  case T_SHR: return shift_bounds(d, is_signed);
  case T_CLZ:
  case T_POPC: return at_most((uint64_t)x->bits);
  case T_SELECT: return choice_bounds(y, d->z);
  case T_EXTEND:
    return (Bounds){is_signed ? (uint64_t)sign_extend(x->possible, x->bits) : x->possible,
                    is_signed ? UINT64_MAX : x->limit};
  case T_EXTRACT: return (Bounds){x->possible >> d->number, x->limit >> d->number};
  case T_FIELD:
    if (scalar_is_signed((Scalar)d->mode.source)) return unknown;
    return (Bounds){x->possible >> d->number, low_bits(scalar_bits((Scalar)d->mode.source))};
  case T_CONCAT: return (Bounds){x->possible | y->possible << x->bits, UINT64_MAX};
  default: return unknown;
  }
}

Bounds bounds_of(const Draft *draft) { return tightened(loose_bounds(draft), draft->bits); }

bool fits_word(const Term *x, bool is_signed) {
  if (x->limit <= low_bits(32 - is_signed)) return true;
  if (!is_signed) return false;
  if (is_constant(x)) return (int64_t)x->possible == (int32_t)x->possible;
  return computed_by(x, T_EXTEND) && mode_is_signed(x->instr->mode);
}
