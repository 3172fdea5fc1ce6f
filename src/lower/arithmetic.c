// arithmetic.c: elementwise arithmetic, brought to the widths and formats that chips compute in.
#include "lower/ops.h"

static const TermOp integer_ops[OP_COUNT] = {
    [OP_ADD] = T_ADD, [OP_SUB] = T_SUB, [OP_MUL] = T_MUL,   [OP_MULHI] = T_MULHI,
    [OP_DIV] = T_DIV, [OP_REM] = T_REM, [OP_MIN] = T_MIN,   [OP_MAX] = T_MAX,
    [OP_AND] = T_AND, [OP_OR] = T_OR,   [OP_XOR] = T_XOR,   [OP_SHL] = T_SHL,
    [OP_SHR] = T_SHR, [OP_CLZ] = T_CLZ, [OP_POPC] = T_POPC, [OP_BREV] = T_BREV,
    [OP_EQ] = T_EQ,   [OP_NE] = T_NE,   [OP_LT] = T_LT,     [OP_LE] = T_LE,
};

static const TermOp float_ops[OP_COUNT] = {
    [OP_ADD] = T_FADD,    [OP_SUB] = T_FSUB,    [OP_MUL] = T_FMUL,  [OP_DIV] = T_FDIV,
    [OP_MIN] = T_FMIN,    [OP_MAX] = T_FMAX,    [OP_FMA] = T_FMA,   [OP_NEG] = T_FNEG,
    [OP_ABS] = T_FABS,    [OP_ROUND] = T_ROUND, [OP_SQRT] = T_SQRT, [OP_RCP] = T_RCP,
    [OP_RSQRT] = T_RSQRT, [OP_EXP2] = T_EXP2,   [OP_LOG2] = T_LOG2, [OP_SIN] = T_SIN,
    [OP_COS] = T_COS,     [OP_TANH] = T_TANH,   [OP_EQ] = T_EQ,     [OP_NE] = T_NE,
    [OP_LT] = T_LT,       [OP_LE] = T_LE,
};

// An op with what it needs of its node.
typedef struct {
  Op op;
  Scalar element;
  Rounding rounding;
  unsigned flags;
} Operation;

typedef struct {
  Term *x, *y, *z;
} Inputs;

static bool compares(Op op) { return op >= OP_EQ && op <= OP_LE; }

static _Noreturn void refuse(Lowering *l, Operation o) {
  fail(l->ctx, l->thread->at, "%s does not take %s", op_info[o.op].name,
       scalar_info[o.element].dtype_name);
}

// Integers.

static Term *predicate_arithmetic(Thread *t, Op op, Term *x, Term *y) {
  switch (op) {
  case OP_AND:
  case OP_MUL:
  case OP_MIN: return term_and(t, x, y);
  case OP_OR:
  case OP_MAX: return term_unsigned(t, T_OR, x, y);
  case OP_XOR:
  case OP_NE: return term_unsigned(t, T_XOR, x, y);
  case OP_EQ: return term_not(t, term_unsigned(t, T_XOR, x, y));
  default: return NULL;
  }
}

// Narrow operands have been extended to a word.
static Term *word_arithmetic(Lowering *l, Operation o, bool is_signed, Inputs in) {
  Thread *t = l->thread;
  int spare = in.x->bits - scalar_bits(o.element);
  Mode mode = {.scalar = is_signed ? SCALAR_I32 : SCALAR_U32};
  switch (o.op) {
  case OP_FMA: return term_add(t, term_unsigned(t, T_MUL, in.x, in.y), in.z);
  case OP_NEG:
  case OP_ABS: {
    if (o.op == OP_ABS && (!is_signed || is_nonnegative(in.x))) return in.x;
    Term *negated = term_unsigned(t, T_SUB, term_constant(t, in.x->bits, 0), in.x);
    return o.op == OP_NEG ? negated : term_signed(t, T_MAX, in.x, negated);
  }
  case OP_SHL:
  case OP_SHR:
    return term_apply(t, integer_ops[o.op], mode, in.x, term_resize(t, in.y, 32, false), NULL);
  case OP_CLZ: return term_with(t, T_ADD, term_unsigned(t, T_CLZ, in.x, NULL), -spare);
  case OP_BREV: return term_with(t, T_SHR, term_unsigned(t, T_BREV, in.x, NULL), spare);
  case OP_MULHI:
    if (spare) return term_with(t, T_SHR, term_unsigned(t, T_MUL, in.x, in.y), 32 - spare);
    break;
  default: break;
  }
  if (integer_ops[o.op] == T_ADD && o.op != OP_ADD) refuse(l, o);
  return term_apply(t, integer_ops[o.op], mode, in.x, in.y, NULL);
}

static bool ignores_sign(Op op) {
  return op == OP_AND || op == OP_OR || op == OP_XOR || op == OP_ADD || op == OP_SUB ||
         op == OP_MUL || op == OP_SHL || op == OP_EQ || op == OP_NE || op == OP_CLZ ||
         op == OP_POPC || op == OP_BREV;
}

static Term *integer_arithmetic(Lowering *l, Operation o, Inputs in) {
  Thread *t = l->thread;
  int bits = in.x->bits, wide = max_int(bits, 32);
  Term *direct = bits == 1 ? predicate_arithmetic(t, o.op, in.x, in.y) : NULL;
  if (direct) return direct;
  bool is_signed = scalar_is_signed(o.element) && !ignores_sign(o.op);
  if (o.flags & FLAG_NOT_NEGATIVE && bits >= 32 && is_signed && in.y)
    return term_divide_nonnegative(t, integer_ops[o.op], in.x, in.y);
  in.x = term_resize(t, in.x, wide, is_signed);
  if (in.y) in.y = term_resize(t, in.y, wide, is_signed);
  if (in.z) in.z = term_resize(t, in.z, wide, is_signed);
  Term *value = word_arithmetic(l, o, is_signed, in);
  return compares(o.op) ? value : term_resize(t, value, bits, false);
}

// Floats.

static bool is_half(Scalar element) { return element == SCALAR_F16 || element == SCALAR_BF16; }

// Do chips do it on halves, and so on pairs of them?
static bool runs_on_halves(Operation o) {
  if (!is_half(o.element) || o.rounding > ROUND_NEAREST || o.flags & FLAG_FLUSH) return false;
  return o.op == OP_ADD || o.op == OP_SUB || o.op == OP_MUL || o.op == OP_FMA || o.op == OP_MIN ||
         o.op == OP_MAX || o.op == OP_NEG || o.op == OP_ABS;
}

static Mode float_mode(const Lowering *l, Operation o, bool paired) {
  Mode mode = {.scalar = (uint8_t)o.element,
               .rounding = (uint8_t)o.rounding,
               .paired = paired,
               .flush = o.flags & FLAG_FLUSH && o.element == SCALAR_F32,
               .approximate = o.flags & FLAG_APPROXIMATE && o.element == SCALAR_F32,
               .keeps_nan = o.flags & FLAG_KEEPS_NAN};
  bool may_fuse = o.op == OP_ADD || o.op == OP_SUB || o.op == OP_MUL;
  if (may_fuse && !o.rounding && !l->kernel->options.fuse_floats) mode.rounding = ROUND_NEAREST;
  return mode;
}

// Where bf16 has only the fused operation, the others are made from it, and still round once.
static Term *half_arithmetic(Lowering *l, Operation o, Inputs in) {
  Thread *t = l->thread;
  int bits = in.x->bits;
  Mode mode = float_mode(l, o, bits == 32);
  if (o.element == SCALAR_BF16 && !chip_has(l->chip, FEATURE_BF16_ARITHMETIC)) {
    const uint64_t one = 0x3F803F80, sign = 0x80008000;
    if (o.op == OP_ADD) return term_apply(t, T_FMA, mode, in.x, term_constant(t, bits, one), in.y);
    if (o.op == OP_SUB)
      return term_apply(t, T_FMA, mode, in.y, term_constant(t, bits, one | sign), in.x);
    if (o.op == OP_MUL) return term_apply(t, T_FMA, mode, in.x, in.y, term_constant(t, bits, sign));
  }
  return term_apply(t, float_ops[o.op], mode, in.x, in.y, in.z);
}

static Term *float_arithmetic(Lowering *l, Operation o, Inputs in);

static Term *through_fp32(Lowering *l, Operation o, Inputs in) {
  Scalar narrow = o.element;
  in.x = cast_term(l, in.x, narrow, SCALAR_F32, ROUND_DEFAULT);
  if (in.y) in.y = cast_term(l, in.y, narrow, SCALAR_F32, ROUND_DEFAULT);
  if (in.z) in.z = cast_term(l, in.z, narrow, SCALAR_F32, ROUND_DEFAULT);
  o.element = SCALAR_F32;
  Term *value = float_arithmetic(l, o, in);
  if (compares(o.op)) return value;
  return cast_term(l, value, SCALAR_F32, narrow, o.op == OP_ROUND ? ROUND_DEFAULT : o.rounding);
}

static Term *double_arithmetic(Lowering *l, Operation o, Inputs in) {
  Thread *t = l->thread;
  if (o.op >= OP_RCP && o.op <= OP_TANH) refuse(l, o);
  Mode mode = float_mode(l, o, false);
  bool keeps_nan = mode.keeps_nan && (o.op == OP_MIN || o.op == OP_MAX);
  mode.keeps_nan = false;
  Term *value = term_apply(t, float_ops[o.op], mode, in.x, in.y, in.z);
  if (!keeps_nan) return value;
  value = term_select(t, term_apply(t, T_NE, mode, in.x, in.x, NULL), in.x, value);
  return term_select(t, term_apply(t, T_NE, mode, in.y, in.y, NULL), in.y, value);
}

static Term *float_arithmetic(Lowering *l, Operation o, Inputs in) {
  Thread *t = l->thread;
  const ScalarInfo *info = &scalar_info[o.element];
  if (float_ops[o.op] == T_ADD) refuse(l, o);
  if (runs_on_halves(o)) return half_arithmetic(l, o, in);
  if (o.element == SCALAR_F64) return double_arithmetic(l, o, in);
  if (o.element == SCALAR_F32 || (o.element == SCALAR_F16 && compares(o.op)))
    return term_apply(t, float_ops[o.op], float_mode(l, o, false), in.x, in.y, in.z);
  if ((o.op != OP_ABS && o.op != OP_NEG) || info->specials == SPECIALS_NAN_AT_ZERO)
    return through_fp32(l, o, in);
  int64_t sign = INT64_C(1) << (info->bits - 1);
  Term *word = term_resize(t, in.x, 32, false);
  word = o.op == OP_ABS ? term_with(t, T_AND, word, sign - 1) : term_with(t, T_XOR, word, sign);
  return term_resize(t, word, info->bits, false);
}

static Term *apply(Lowering *l, Operation o, Inputs in) {
  return scalar_is_float(o.element) ? float_arithmetic(l, o, in) : integer_arithmetic(l, o, in);
}

Term *arithmetic_term(Lowering *l, Op op, Scalar element, Term *x, Term *y, Term *z) {
  return apply(l, (Operation){.op = op, .element = element}, (Inputs){x, y, z});
}

Term *half_pair_difference(Lowering *l, Mode mode, Term *x, Term *y) {
  if (mode.scalar == SCALAR_F16 || chip_has(l->chip, FEATURE_BF16_ARITHMETIC))
    return term_apply(l->thread, T_FSUB, mode, x, y, NULL);
  return half_arithmetic(l, (Operation){.op = OP_SUB, .element = SCALAR_BF16},
                         (Inputs){x, y, NULL});
}

// Tiles.

// The operands' registers from `first` on, `count` of them side by side.
static Inputs inputs_at(Lowering *l, const Node *node, int first, int count) {
  Term *terms[3] = {NULL, NULL, NULL};
  for (int i = 0; i < node->operands.count; i++)
    terms[i] = term_pack(l->thread, count, terms_of(l, operand(node, i)) + first);
  return (Inputs){terms[0], terms[1], terms[2]};
}

// Do these neighbours lie in one word already?
static bool are_packed(Term *const *terms, int count) {
  for (int i = 0; i < count; i++) {
    const Instr *instr = terms[i]->instr;
    if (!computed_by(terms[i], T_EXTRACT) || instr->number != i * terms[i]->bits) return false;
    if (instr->operands[0] != terms[0]->instr->operands[0]) return false;
  }
  return true;
}

static bool are_one_constant(Term *const *terms, int count) {
  for (int i = 0; i < count; i++)
    if (terms[i] != terms[0]) return false;
  return is_constant(terms[0]);
}

// Bitwise ops and constant shifts on narrow integers that share a word; NULL for anything else.
static Term *packed_bitwise(Lowering *l, const Node *node, Scalar element, int first, int count) {
  Thread *t = l->thread;
  Op op = node->op;
  bool shifts = op == OP_SHL || (op == OP_SHR && !scalar_is_signed(element));
  if (op != OP_AND && op != OP_OR && op != OP_XOR && !shifts) return NULL;
  Term **x = terms_of(l, operand(node, 0)) + first, **y = terms_of(l, operand(node, 1)) + first;
  if (!are_packed(x, count) || !(are_one_constant(y, count) || (!shifts && are_packed(y, count))))
    return NULL;
  Term *word = term_pack(t, count, x);
  if (!shifts) return term_unsigned(t, integer_ops[op], word, term_pack(t, count, y));
  int bits = 32 / count, distance = y[0]->possible < (uint64_t)bits ? (int)y[0]->possible : bits;
  uint64_t kept = low_bits(bits - distance) << (op == OP_SHL ? distance : 0);
  uint64_t in_every_part = low_bits(32) / low_bits(bits);
  return term_with(t, T_AND, term_with(t, integer_ops[op], word, distance),
                   (int64_t)(kept * in_every_part));
}

// Computes a whole word of narrow elements at once, or returns NULL.
static Term *packed_arithmetic(Lowering *l, const Node *node, Operation o, int first, int count) {
  if (scalar_is_float(o.element))
    return runs_on_halves(o) ? half_arithmetic(l, o, inputs_at(l, node, first, count)) : NULL;
  return packed_bitwise(l, node, o.element, first, count);
}

// The default fp32 division multiplies by a reciprocal, after scaling both sides if the divisor is
// so large or small that its reciprocal would not be normal. Spelled out, the part that depends on
// the divisor alone is shared.
static Term *divide_by_shared(Lowering *l, Term *x, Term *y) {
  Thread *t = l->thread;
  const int64_t smallest_normal = 0x00800000, two_to_126 = 0x7E800000;
  const int64_t one = 0x3F800000, quarter = 0x3E800000, two_to_24 = 0x4B800000;
  Mode plain = {.scalar = SCALAR_F32}, flushing = {.scalar = SCALAR_F32, .flush = true};
  Term *size = term_apply(t, T_FABS, plain, y, NULL, NULL);
  Term *tiny = term_apply(t, T_LT, plain, size, term_i32(t, smallest_normal), NULL);
  Term *huge = term_apply(t, T_LT, plain, term_i32(t, two_to_126), size, NULL);
  Term *scale = term_select(t, huge, term_i32(t, quarter), term_i32(t, one));
  scale = term_select(t, tiny, term_i32(t, two_to_24), scale);
  Term *reciprocal =
      term_apply(t, T_RCP, flushing, term_apply(t, T_FMUL, plain, y, scale, NULL), NULL, NULL);
  return term_apply(t, T_FMUL, plain, term_apply(t, T_FMUL, plain, x, scale, NULL), reciprocal,
                    NULL);
}

static bool shares_divisors(const Lowering *l, const Node *node, Operation o) {
  enum { WORTH_SHARING = 4 };
  if (o.op != OP_DIV || o.element != SCALAR_F32 || o.rounding || o.flags) return false;
  Term **divisors = terms_of(l, operand(node, 1));
  int sharing = 0, count = term_count(operand(node, 1)->type);
  for (int reg = 0; reg < count; reg++) sharing += divisors[reg] == divisors[0];
  return sharing >= WORTH_SHARING && !is_constant(divisors[0]);
}

void lower_arithmetic(Lowering *l, const Node *node) {
  const Type *type = operand(node, 0)->type;
  Operation o = {node->op, type->pointer_depth ? SCALAR_U64 : type->element,
                 node->attributes.rounding, node->attributes.flags};
  Term **out = define_terms(l, result(node, 0));
  int bits = element_bits(type), count = term_count(type);
  int per_word = bits == 8 || bits == 16 ? 32 / bits : 0;
  bool shared = shares_divisors(l, node, o);
  for (int reg = 0; reg < count; reg++) {
    bool starts_word = per_word && reg % per_word == 0 && count >= per_word &&
                       register_exists(l, type, reg + per_word - 1);
    Term *word = starts_word ? packed_arithmetic(l, node, o, reg, per_word) : NULL;
    if (word) {
      unpack_words(l->thread, &word, bits, per_word, out + reg);
      reg += per_word - 1;
    } else if (register_exists(l, type, reg)) {
      Inputs in = inputs_at(l, node, reg, 1);
      out[reg] = shared ? divide_by_shared(l, in.x, in.y) : apply(l, o, in);
    }
  }
}
