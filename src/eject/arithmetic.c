// arithmetic.c: elementwise ops. Whatever has no operator or function of its own is a `_primitive`.
#include <inttypes.h>
#include <math.h>

#include "eject/writer.h"

// The types for which a spelling means exactly its op.
typedef enum {
  INTEGERS = 1 << 0,
  HALF = 1 << 1,
  BFLOAT = 1 << 2,
  SINGLE = 1 << 3,
  DOUBLE = 1 << 4,
  FLOATS = HALF | BFLOAT | SINGLE | DOUBLE,
  NUMBERS = INTEGERS | FLOATS,
} Types;

typedef struct {
  Op op;
  unsigned types;
  const char *text;
  Binding binding; // BINDS_ALL for a function
  unsigned flags;
  Rounding rounding;
} Spelling;

static const Spelling spellings[] = {
    {OP_ADD, NUMBERS, .text = "+", BINDS_SUM},
    {OP_OFFSET, NUMBERS, .text = "+", BINDS_SUM},
    {OP_SUB, NUMBERS, .text = "-", BINDS_SUM},
    {OP_MUL, NUMBERS, .text = "*", BINDS_PRODUCT},
    {OP_DIV, INTEGERS, .text = "//", BINDS_PRODUCT},
    {OP_DIV, SINGLE, .text = "/", BINDS_PRODUCT},
    {OP_DIV, DOUBLE, .text = "/", BINDS_PRODUCT, .rounding = ROUND_NEAREST},
    {OP_REM, INTEGERS, .text = "%", BINDS_PRODUCT},
    {OP_AND, INTEGERS, .text = "&", BINDS_BITS},
    {OP_OR, INTEGERS, .text = "|", BINDS_BITS},
    {OP_XOR, INTEGERS, .text = "^", BINDS_BITS},
    {OP_SHL, INTEGERS, .text = "<<", BINDS_BITS},
    {OP_SHR, INTEGERS, .text = ">>", BINDS_BITS},
    {OP_EQ, NUMBERS, .text = "==", BINDS_COMPARISON},
    {OP_NE, NUMBERS, .text = "!=", BINDS_COMPARISON},
    {OP_LT, NUMBERS, .text = "<", BINDS_COMPARISON},
    {OP_LE, NUMBERS, .text = "<=", BINDS_COMPARISON},
    {OP_NEG, FLOATS, .text = "-", BINDS_SIGN},
    {OP_MIN, NUMBERS & ~BFLOAT, .text = "minimum", BINDS_ALL},
    {OP_MAX, NUMBERS & ~BFLOAT, .text = "maximum", BINDS_ALL},
    {OP_ABS, NUMBERS, .text = "abs", BINDS_ALL},
    {OP_FMA, FLOATS, .text = "fma", BINDS_ALL},
    {OP_DIV, SINGLE, .text = "div_rn", BINDS_ALL, .rounding = ROUND_NEAREST},
    {OP_EXP2, SINGLE, "exp2", BINDS_ALL, .flags = FLAG_FLUSH},
    {OP_RSQRT, SINGLE, "rsqrt", BINDS_ALL, .flags = FLAG_FLUSH},
    {OP_SQRT, SINGLE, "sqrt", BINDS_ALL, .flags = FLAG_APPROXIMATE | FLAG_FLUSH},
    {OP_SQRT, SINGLE, .text = "sqrt_rn", BINDS_ALL, .rounding = ROUND_NEAREST},
    {OP_ROUND, SINGLE | DOUBLE, .text = "floor", BINDS_ALL, .rounding = ROUND_DOWN},
    {OP_ROUND, SINGLE | DOUBLE, .text = "ceil", BINDS_ALL, .rounding = ROUND_UP},
};

static unsigned class_of(const Type *type) {
  if (!is_float(type)) return INTEGERS;
  switch (type->element) {
  case SCALAR_F16: return HALF;
  case SCALAR_BF16: return BFLOAT;
  case SCALAR_F32: return SINGLE;
  default: return type->element == SCALAR_F64 ? DOUBLE : 0;
  }
}

static const Spelling *find_spelling(const Node *node) {
  for (const Spelling *s = spellings; s < spellings + COUNT_OF(spellings); s++)
    if (s->op == node->op && s->types & class_of(operand(node, 0)->type) &&
        s->flags == node->attributes.flags && s->rounding == node->attributes.rounding)
      return s;
  return NULL;
}

static const char *keywords_source(Writer *w, const Node *node) {
  static const char *const roundings[] = {"", "rn", "rz", "rd", "ru"};
  static const struct {
    Flag flag;
    const char *name;
  } names[] = {{FLAG_FLUSH, "flush"},
               {FLAG_APPROXIMATE, "approximate"},
               {FLAG_KEEPS_NAN, "keeps_nan"},
               {FLAG_NOT_NEGATIVE, "not_negative"}};
  Text text = {.ctx = w->ctx};
  unsigned flags = node->attributes.flags;
  if (node->attributes.rounding)
    text_printf(&text, ", rounding=\"%s\"", roundings[node->attributes.rounding]);
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (flags & names[i].flag) text_printf(&text, ", %s=True", names[i].name);
    flags &= ~(unsigned)names[i].flag;
  }
  if (flags) cannot_eject(w, node, "its flags");
  return text_string(&text);
}

static Words texts_of(Writer *w, int count, const Phrase *phrases) {
  Words words = {0};
  for (int i = 0; i < count; i++) PUSH(w->ctx, words, phrases[i].text);
  return words;
}

// `exp` is a product and a power of two.
static const Value *natural_exponent(const Writer *w, const Node *node) {
  const Value *scaled = operand(node, 0);
  if (node->op != OP_EXP2 || node->attributes.flags || !made_by(scaled, OP_MUL) ||
      !w->nodes[scaled->node->id].is_inlined || !find_spelling(scaled->node))
    return NULL;
  const Value *factor = operand(scaled->node, 1);
  uint64_t log2_e = encode_float(SCALAR_F32, M_LOG2E, ROUND_NEAREST, false);
  return made_by(factor, OP_CONST) && (uint64_t)factor->node->attributes.number == log2_e
             ? operand(scaled->node, 0)
             : NULL;
}

static Phrase operation(Writer *w, const Node *node) {
  const Value *exponent = natural_exponent(w, node);
  if (exponent) {
    Phrase x = phrase_of(w, exponent);
    return (Phrase){FORMAT(w, "gl.exp(%s)", x.text), BINDS_ALL, x.layout};
  }
  const Spelling *s = find_spelling(node);
  int count = node->operands.count;
  bool adapts =
      !s || (s->binding != BINDS_ALL && s->binding != BINDS_COMPARISON && node->op != OP_OFFSET);
  Phrase x[3], out = {.binding = s ? s->binding : BINDS_ALL};
  out.layout = phrase_together(w, count, node->operands.items, adapts ? NUMBERS_ADAPT : 0, x);
  if (!s) {
    out.text = FORMAT(w, "gl._primitive(\"%s\", %s%s)", op_info[node->op].name,
                      words_source(w, texts_of(w, count, x)), keywords_source(w, node));
  } else if (s->binding == BINDS_ALL) {
    out.text = FORMAT(w, "gl.%s(%s)", s->text, words_source(w, texts_of(w, count, x)));
  } else if (count == 1) {
    out.text = FORMAT(w, "%s%s", s->text, bound(w, x[0], BINDS_ALL));
  } else {
    // Few readers know how bitwise operators bind, so their operands get brackets.
    Binding right = s->binding == BINDS_BITS         ? BINDS_SIGN
                    : s->binding == BINDS_COMPARISON ? BINDS_SUM
                                                     : s->binding + 1;
    Binding left = s->binding >= BINDS_SUM ? s->binding : right;
    out.text = FORMAT(w, "%s %s %s", bound(w, x[0], left), s->text, bound(w, x[1], right));
  }
  return out;
}

static Phrase selection(Writer *w, const Node *node) {
  Phrase x[3];
  const LayoutName *name = phrase_together(
      w, OPERANDS(operand(node, 1), operand(node, 2), operand(node, 0)), NUMBERS_ADAPT, x);
  return (Phrase){FORMAT(w, "gl.where(%s, %s, %s)", x[2].text, x[0].text, x[1].text), BINDS_ALL,
                  name};
}

static Phrase retyping(Writer *w, const Node *node) {
  Phrase x = phrase_of(w, operand(node, 0));
  const char *dtype = dtype_source(w, result(node, 0)->type), *keywords = keywords_source(w, node);
  const char *text = *keywords ? FORMAT(w, "gl._convert(%s, %s%s)", x.text, dtype, keywords)
                               : FORMAT(w, "%s.to(%s%s)", bound(w, x, BINDS_ALL), dtype,
                                        node->op == OP_BITCAST ? ", bitcast=True" : "");
  return (Phrase){text, BINDS_ALL, x.layout};
}

static Phrase promise(Writer *w, const Node *node) {
  static const char *const names[] = {"multiple_of", "max_contiguous", "max_constancy"};
  Phrase x = phrase_of(w, operand(node, 0));
  int rank = operand(node, 0)->type->shape.rank;
  const int *list = node->attributes.list;
  return (Phrase){FORMAT(w, "gl.%s(%s, %s)", names[node->attributes.mode], x.text,
                         rank ? list_source(w, rank, list) : FORMAT(w, "%d", list[0])),
                  BINDS_ALL, x.layout};
}

static Phrase supplied(Writer *w, const Node *node) {
  const Attributes *a = &node->attributes;
  Words inputs = {0}, dtypes = {0};
  for (int i = 0; i < node->operands.count; i++)
    PUSH(w->ctx, inputs, phrase_of(w, operand(node, i)).text);
  if (node->op == OP_MAP) {
    const char *call =
        FORMAT(w, "gl.map_elementwise(%s, %s, pack=%" PRId64 ")",
               function_source(w, region(node, 0)), words_source(w, inputs), a->number);
    return (Phrase){node->results.count == 1 && a->number > 1 ? FORMAT(w, "%s[0]", call) : call,
                    BINDS_ALL, NULL};
  }
  for (int i = 0; i < node->results.count; i++)
    PUSH(w->ctx, dtypes, dtype_source(w, result(node, i)->type));
  const char *dtype =
      dtypes.count == 1 ? dtypes.items[0] : FORMAT(w, "[%s]", words_source(w, dtypes));
  return (Phrase){
      FORMAT(w, "gl.inline_asm_elementwise(%s, %s, [%s], %s, is_pure=%s, pack=%" PRId64 ")",
             string_source(w, a->text), string_source(w, a->detail), words_source(w, inputs), dtype,
             a->flags & FLAG_IMPURE ? "False" : "True", a->number),
      BINDS_ALL, NULL};
}

Phrase arithmetic_phrase(Writer *w, const Node *node) {
  switch (node->op) {
  case OP_SELECT: return selection(w, node);
  case OP_CAST:
  case OP_BITCAST: return retyping(w, node);
  case OP_HINT: return promise(w, node);
  case OP_ASM:
  case OP_MAP: return supplied(w, node);
  default: return has_trait(node, ELEMENTWISE) ? operation(w, node) : (Phrase){0};
  }
}
