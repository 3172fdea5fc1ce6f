// floats.c: the algebra of floats. Each rule keeps every result's bits, apart from fusing, which
// the default rounding allows.
#include <math.h>

#include "thread/fold.h"

static int element_width(Mode mode) { return scalar_bits((Scalar)mode.scalar); }

static uint64_t sign_bits(Mode mode) {
  uint64_t sign = UINT64_C(1) << (element_width(mode) - 1);
  return mode.paired ? sign | sign << element_width(mode) : sign;
}

// Dividing by a power of two is multiplying by another, unless that one is subnormal.
static Term *exact_reciprocal(Thread *t, Mode mode, const Term *y) {
  if (!is_constant(y)) return NULL;
  Scalar format = (Scalar)mode.scalar;
  int exponent;
  double divisor = decode_float(format, y->possible);
  if (fabs(frexp(divisor, &exponent)) != 0.5) return NULL;
  if (exponent < 3 - scalar_info[format].bias || exponent > scalar_info[format].bias) return NULL;
  return term_constant(t, y->bits, encode_float(format, 1 / divisor, ROUND_NEAREST, false));
}

static Term *negated(Thread *t, Mode mode, Term *x) {
  if (is_constant(x)) return term_constant(t, x->bits, x->possible ^ sign_bits(mode));
  return term_apply(t, T_FNEG, (Mode){.scalar = mode.scalar, .paired = mode.paired}, x, NULL, NULL);
}

static bool in_same_format(const Term *x, TermOp op, Mode mode) {
  return computed_by(x, op) && x->instr->mode.scalar == mode.scalar &&
         x->instr->mode.paired == mode.paired && x->instr->mode.flush == mode.flush;
}

// A product from outside the block stays as it is, since it holds one register and its factors two.
static bool can_fuse(const Thread *t, const Term *x, Mode mode) {
  return in_same_format(x, T_FMUL, mode) && !x->instr->mode.rounding && x->block == t->block;
}

// Assemblers fuse only a product that has no other use.
static Term *fuse_sum(Thread *t, const Draft *d) {
  bool takes_y = can_fuse(t, d->y, d->mode), takes_x = can_fuse(t, d->x, d->mode);
  if (d->mode.rounding || !(takes_x || takes_y)) return NULL;
  if (takes_x && takes_y) takes_y = d->y->id > d->x->id;
  Term *const *factors = (takes_y ? d->y : d->x)->instr->operands;
  Term *a = factors[0], *b = factors[1], *addend = takes_y ? d->x : d->y;
  if (d->op == T_FSUB && takes_y) b = negated(t, d->mode, b);
  if (d->op == T_FSUB && !takes_y) addend = negated(t, d->mode, addend);
  return term_apply(t, T_FMA, d->mode, a, b, addend);
}

// (x - a) - b is x - (a + b), if the first difference and the sum of the constants are exact.
static Term *merge_offsets(Thread *t, const Draft *d) {
  const Instr *first = d->x->instr;
  if (!is_constant(d->y) || !in_same_format(d->x, T_FSUB, d->mode) || !first->mode.exact ||
      !is_constant(first->operands[1]))
    return NULL;
  Scalar format = (Scalar)d->mode.scalar;
  uint64_t merged = 0, element = low_bits(element_width(d->mode));
  for (int at = 0; at < d->bits; at += element_width(d->mode)) {
    double a = decode_float(format, first->operands[1]->possible >> at & element);
    double b = decode_float(format, d->y->possible >> at & element) * (d->op == T_FSUB ? 1 : -1);
    uint64_t code = encode_float(format, a + b, ROUND_NEAREST, false);
    if (decode_float(format, code) - a != b) return NULL;
    merged |= code << at;
  }
  return term_apply(t, T_FSUB, d->mode, first->operands[0], term_constant(t, d->bits, merged),
                    NULL);
}

// Only -0.0 adds nothing to both zeros.
static Term *fold_sum(Thread *t, const Draft *d) {
  if (d->mode.rounding > ROUND_NEAREST) return NULL;
  if (d->op == T_FADD && !d->mode.flush) {
    if (term_equals(d->x, sign_bits(d->mode))) return d->y;
    if (term_equals(d->y, sign_bits(d->mode))) return d->x;
  }
  Term *merged = merge_offsets(t, d);
  return merged ? merged : fuse_sum(t, d);
}

Term *build_floats(Thread *t, Draft d) {
  bool lacks_x = is_undefined(d.x), lacks_y = d.y && is_undefined(d.y);
  // The halves of a pair do not depend on each other.
  if (d.op == T_CONVERT && d.y ? lacks_x && lacks_y
                               : lacks_x || lacks_y || (d.z && is_undefined(d.z)))
    return term_undefined(t, d.bits);
  Term *reciprocal = d.op == T_FDIV && d.y ? exact_reciprocal(t, d.mode, d.y) : NULL;
  if (reciprocal) {
    d.op = T_FMUL;
    d.y = reciprocal;
    d.mode.approximate = false;
  }
  Term *simpler = (d.op == T_FADD || d.op == T_FSUB) && d.y ? fold_sum(t, &d) : NULL;
  return simpler ? simpler : place_term(t, &d);
}
