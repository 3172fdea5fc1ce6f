// cast.c: conversions between element types, two neighbours at a time.
//
// Every conversion rounds once. Where it takes two steps, the first is exact or rounds to odd.
#include "lower/ops.h"

// Elements of one type. The second is undefined where there is only one.
typedef struct {
  Term *at[2];
  Scalar type;
} Pair;

static Term *convert_as_is(Thread *t, Term *x, Scalar from, Scalar to, Rounding rounding) {
  Mode mode = {.scalar = (uint8_t)to, .source = (uint8_t)from, .rounding = (uint8_t)rounding};
  return term_apply(t, T_CONVERT, mode, x, NULL, NULL);
}

static bool lacks_rounding(const Lowering *l, Scalar to, Rounding rounding) {
  return rounding > ROUND_NEAREST && scalar_is_float(to) &&
         !chip_has(l->chip, FEATURE_DIRECTED_ROUNDING);
}

// An integer as an fp64, rounded to odd if it is too large for one.
static Term *integer_to_odd_double(Thread *t, Term *x, Scalar from) {
  if (x->bits == 64) {
    enum { SPARE = (1 << 11) - 1 };
    Term *sticky = term_with(t, T_ADD, term_with(t, T_AND, x, SPARE), SPARE);
    Term *odd = term_with(t, T_AND, term_unsigned(t, T_OR, x, sticky), ~SPARE);
    int64_t exact = INT64_C(1) << 53, below_zero = scalar_is_signed(from) ? exact : 0;
    x = term_select(t, term_with(t, T_LT, term_with(t, T_ADD, x, below_zero), exact + below_zero),
                    x, odd);
  }
  return convert_as_is(t, x, from, SCALAR_F64, ROUND_NEAREST);
}

// Takes the nearest value, and its neighbour instead where that lies on the wrong side.
static Term *convert_by_stepping(Lowering *l, Term *x, Scalar from, Scalar to, Rounding rounding) {
  Thread *t = l->thread;
  if (to == SCALAR_F64 && x->bits == 64)
    fail(l->ctx, t->at, "%s rounds 64-bit integers to fp64 only to nearest", l->chip->name);
  if (!scalar_is_float(from)) {
    x = integer_to_odd_double(t, x, from);
    from = SCALAR_F64;
  }
  if (from == to) return x;
  Term *nearest = convert_as_is(t, x, from, to, ROUND_NEAREST);
  Term *back = cast_term(l, nearest, to, from, ROUND_DEFAULT);
  Mode mode = {.scalar = (uint8_t)from};
  Term *is_above = term_apply(t, T_LT, mode, x, back, NULL),
       *is_below = term_apply(t, T_LT, mode, back, x, NULL);
  Term *negative = term_apply(t, T_LT, mode, x, term_constant(t, x->bits, 0), NULL);
  Term *too_large = term_select(t, negative, is_below, is_above);
  Term *wrong = rounding == ROUND_DOWN ? is_above : rounding == ROUND_UP ? is_below : too_large;
  Term *code = term_resize(t, nearest, 32, false);
  Term *neighbour = term_add(t, code, term_select(t, too_large, term_i32(t, -1), term_i32(t, 1)));
  return term_resize(t, term_select(t, wrong, neighbour, code), nearest->bits, false);
}

static Term *convert(Lowering *l, Term *x, Scalar from, Scalar to, Rounding rounding) {
  if (lacks_rounding(l, to, rounding)) return convert_by_stepping(l, x, from, to, rounding);
  return convert_as_is(l->thread, x, from, to, rounding);
}

static Pair convert_each(Lowering *l, Pair x, Scalar to, Rounding rounding) {
  Term *low = convert(l, x.at[0], x.type, to, rounding);
  return (Pair){{low, convert(l, x.at[1], x.type, to, rounding)}, to};
}

// The halves of `both`, for the elements that `x` has.
static Pair unpack_pair(Thread *t, Term *both, Scalar type, Pair x) {
  int bits = both->bits / 2;
  Pair parts = {.type = type};
  for (int i = 0; i < 2; i++)
    parts.at[i] =
        is_undefined(x.at[i]) ? term_undefined(t, bits) : term_extract(t, both, i * bits, bits);
  return parts;
}

static Pair convert_both(Thread *t, Pair x, Scalar to, Rounding rounding) {
  Mode mode = {.scalar = (uint8_t)to,
               .source = (uint8_t)x.type,
               .rounding = (uint8_t)rounding,
               .paired = true};
  Term *both = x.type == SCALAR_F32
                   ? term_apply(t, T_CONVERT, mode, x.at[0], x.at[1], NULL)
                   : term_apply(t, T_CONVERT, mode, term_pack(t, 2, x.at), NULL, NULL);
  return unpack_pair(t, both, to, x);
}

static Pair resize_each(Thread *t, Pair x, Scalar to) {
  for (int i = 0; i < 2; i++)
    x.at[i] = term_resize(t, x.at[i], scalar_bits(to), scalar_is_signed(x.type));
  x.type = to;
  return x;
}

// Two bytes at the top of the halves of a word.
static Term *spread_bytes(Thread *t, Pair x) {
  Term *zero = term_constant(t, 8, 0);
  return term_pack(t, TERMS(zero, x.at[0], zero, x.at[1]));
}

// AMD's formats go to and from fp32 alone, and do not saturate by themselves.
static bool converts_by_fp32(const Lowering *l, Scalar fp8) {
  return is_native_fp8(l->kernel, fp8) && scalar_info[fp8].specials == SPECIALS_NAN_AT_ZERO;
}

static Pair saturate_for(Thread *t, Pair x, Scalar fp8) {
  Mode mode = {.scalar = SCALAR_F32};
  double largest = decode_float(fp8, low_bits(7));
  Term *high = term_constant(t, 32, encode_float(SCALAR_F32, largest, ROUND_NEAREST, false));
  Term *low = term_with(t, T_XOR, high, INT32_MIN);
  for (int i = 0; i < 2; i++) {
    Term *inside =
        term_apply(t, T_FMIN, mode, term_apply(t, T_FMAX, mode, x.at[i], low, NULL), high, NULL);
    x.at[i] = term_select(t, term_apply(t, T_NE, mode, x.at[i], x.at[i], NULL), x.at[i], inside);
  }
  return x;
}

static bool converts_natively(const Lowering *l, Scalar fp8) {
  return is_native_fp8(l->kernel, fp8) && !converts_by_fp32(l, fp8);
}

// Floats, widening.

// An e4m3 magnitude, one bit down, is an fp16 that is 256 times too small. All ones carry into the
// bit above, which then completes a NaN.
static Term *e4m3_to_halves(Thread *t, Pair x) {
  Term *word = spread_bytes(t, x);
  Term *size = term_with(t, T_AND, term_with(t, T_SHR, word, 1), 0x3F803F80);
  Term *carry = term_with(t, T_AND, term_with(t, T_ADD, size, 0x00800080), 0x40004000);
  Term *small = term_unsigned(t, T_OR, size, term_with(t, T_AND, word, 0x80008000));
  Mode mode = {.scalar = SCALAR_F16, .rounding = ROUND_NEAREST, .paired = true};
  return term_apply(t, T_FMUL, mode, term_unsigned(t, T_OR, small, carry), term_i32(t, 0x5C005C00),
                    NULL);
}

static Pair widen_fp8(Lowering *l, Pair x) {
  Thread *t = l->thread;
  if (x.type == SCALAR_F8E5M2) return unpack_pair(t, spread_bytes(t, x), SCALAR_F16, x);
  if (converts_natively(l, x.type)) return convert_both(t, x, SCALAR_F16, ROUND_DEFAULT);
  if (converts_by_fp32(l, x.type)) return convert_each(l, x, SCALAR_F32, ROUND_DEFAULT);
  if (x.type == SCALAR_F8E4M3) return unpack_pair(t, e4m3_to_halves(t, x), SCALAR_F16, x);
  return (Pair){{decode_fp8(t, x.at[0], x.type), decode_fp8(t, x.at[1], x.type)}, SCALAR_F32};
}

// Exact, from a half.
static Pair to_fp32(Lowering *l, Pair x) {
  Thread *t = l->thread;
  if (x.type == SCALAR_F32) return x;
  if (x.type == SCALAR_F16) return convert_each(l, x, SCALAR_F32, ROUND_DEFAULT);
  for (int i = 0; i < 2; i++) x.at[i] = term_with(t, T_SHL, term_resize(t, x.at[i], 32, false), 16);
  x.type = SCALAR_F32;
  return x;
}

// Floats, narrowing.

// Truncates, and sets the last bit if that lost anything: a later rounding then comes out as if it
// were the only one. From fp64, or integers of 32 or 64 bits.
static Term *round_to_odd(Lowering *l, Term *x, Scalar from) {
  Thread *t = l->thread;
  if (!scalar_is_float(from) && x->limit <= 1 << 24)
    return convert(l, x, from, SCALAR_F32, ROUND_NEAREST);
  Term *inexact = term_unsigned(t, T_NE, convert(l, x, from, SCALAR_F32, ROUND_DOWN),
                                convert(l, x, from, SCALAR_F32, ROUND_UP));
  return term_unsigned(t, T_OR, convert(l, x, from, SCALAR_F32, ROUND_TO_ZERO),
                       term_resize(t, inexact, 32, false));
}

static Pair narrow_fp32(Lowering *l, Pair x, Scalar to, Rounding rounding) {
  Thread *t = l->thread;
  if (rounding > ROUND_TO_ZERO && to != SCALAR_F16)
    fail(l->ctx, t->at, "a cast to %s rounds to nearest or toward zero",
         scalar_info[to].dtype_name);
  if (scalar_bits(to) == 16) {
    bool alone = is_undefined(x.at[1]) || x.at[0] == x.at[1] || rounding > ROUND_TO_ZERO ||
                 lacks_rounding(l, to, rounding);
    return alone ? convert_each(l, x, to, rounding) : convert_both(t, x, to, rounding);
  }
  if (converts_natively(l, to) && rounding == ROUND_NEAREST)
    return convert_both(t, x, to, rounding);
  if (converts_by_fp32(l, to) && rounding == ROUND_NEAREST)
    return convert_both(t, saturate_for(t, x, to), to, rounding);
  return (Pair){{encode_fp8(t, x.at[0], to, rounding), encode_fp8(t, x.at[1], to, rounding)}, to};
}

// From fp64, or integers of 32 or 64 bits.
static Pair narrow_wide(Lowering *l, Pair x, Scalar to, Rounding rounding) {
  if (scalar_bits(to) >= 32) return convert_each(l, x, to, rounding);
  Pair odd = {{round_to_odd(l, x.at[0], x.type), round_to_odd(l, x.at[1], x.type)}, SCALAR_F32};
  return narrow_fp32(l, odd, to, rounding);
}

static Pair float_to_float(Lowering *l, Pair x, Scalar to, Rounding rounding) {
  Thread *t = l->thread;
  if (scalar_bits(x.type) == 8) x = widen_fp8(l, x);
  if (x.type == to) return x;
  if (x.type == SCALAR_F64) return narrow_wide(l, x, to, rounding);
  if (x.type == SCALAR_F16 && converts_natively(l, to) && rounding == ROUND_NEAREST)
    return convert_both(t, x, to, rounding);
  x = to_fp32(l, x);
  if (to == SCALAR_F64) return convert_each(l, x, to, ROUND_DEFAULT);
  return to == SCALAR_F32 ? x : narrow_fp32(l, x, to, rounding);
}

// Integers.

static Pair integer_to_float(Lowering *l, Pair x, Scalar to, Rounding rounding) {
  Thread *t = l->thread;
  if (x.type == SCALAR_I1) {
    Term *one = term_constant(t, scalar_bits(to), encode_float(to, 1, ROUND_NEAREST, false));
    for (int i = 0; i < 2; i++)
      x.at[i] = term_select(t, x.at[i], one, term_constant(t, one->bits, 0));
    return (Pair){{x.at[0], x.at[1]}, to};
  }
  Term *halves = scalar_bits(to) == 16 ? small_integers_to_halves(l, x.at, x.type, to) : NULL;
  if (halves) return unpack_pair(t, halves, to, x);
  // Narrow integers are exact in fp32, and so is every integer that fp16 can hold.
  bool is_exact = scalar_bits(x.type) < 32 || to == SCALAR_F16;
  if (scalar_bits(x.type) < 32) x = resize_each(t, x, SCALAR_I32);
  if (!is_exact || scalar_bits(to) >= 32) return narrow_wide(l, x, to, rounding);
  return narrow_fp32(l, convert_each(l, x, SCALAR_F32, ROUND_NEAREST), to, rounding);
}

static Pair float_to_integer(Lowering *l, Pair x, Scalar to, Rounding rounding) {
  if (x.type != SCALAR_F64) x = float_to_float(l, x, SCALAR_F32, ROUND_NEAREST);
  Scalar whole = scalar_bits(to) < 32 ? SCALAR_I32 : to;
  return resize_each(l->thread, convert_each(l, x, whole, rounding), to);
}

static Pair cast_pair(Lowering *l, Pair x, Scalar to, Rounding rounding) {
  if (x.type == to) return x;
  if (!scalar_is_float(to)) {
    if (!scalar_is_float(x.type)) return resize_each(l->thread, x, to);
    return float_to_integer(l, x, to, rounding ? rounding : ROUND_TO_ZERO);
  }
  if (!rounding) rounding = ROUND_NEAREST;
  return scalar_is_float(x.type) ? float_to_float(l, x, to, rounding)
                                 : integer_to_float(l, x, to, rounding);
}

Term *cast_term(Lowering *l, Term *x, Scalar from, Scalar to, Rounding rounding) {
  return cast_pair(l, (Pair){{x, term_undefined(l->thread, x->bits)}, from}, to, rounding).at[0];
}

void lower_cast(Lowering *l, const Node *node) {
  const Type *from = operand(node, 0)->type, *to = result(node, 0)->type;
  REQUIRE(l->ctx, node->at, !from->pointer_depth && !to->pointer_depth && to->element != SCALAR_I1);
  Term **in = terms_of(l, operand(node, 0)), **out = define_terms(l, result(node, 0));
  Rounding rounding = node->attributes.rounding;
  if (term_count(to) == 1) out[0] = cast_term(l, in[0], from->element, to->element, rounding);
  for (int reg = 0; reg + 1 < term_count(to); reg += 2) {
    Pair cast = cast_pair(l, (Pair){{in[reg], in[reg + 1]}, from->element}, to->element, rounding);
    out[reg] = cast.at[0];
    out[reg + 1] = cast.at[1];
  }
}
