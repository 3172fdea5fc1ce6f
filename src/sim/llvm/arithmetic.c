// arithmetic.c: operations on each element, comparisons and conversions.
#include "sim/llvm/reader.h"

typedef enum { ON_UNSIGNED, ON_SIGNED, ON_FLOATS, ON_32_BITS } Domain;

// In a pattern, `$` is the result, #0 to #2 are the operands, #n is the size of their registers,
// #w their own size, #t their float type, and #q is a spare word.
typedef struct {
  const char *name;
  int count;
  Domain domain;
  const char *pattern;
} Operation;

static const Operation operations[] = {
    {"add", 2, ON_UNSIGNED, "add.s#n $, #0, #1"},
    {"sub", 2, ON_UNSIGNED, "sub.s#n $, #0, #1"},
    {"mul", 2, ON_UNSIGNED, "mul.lo.s#n $, #0, #1"},
    {"and", 2, ON_UNSIGNED, "and.b#n $, #0, #1"},
    {"or", 2, ON_UNSIGNED, "or.b#n $, #0, #1"},
    {"xor", 2, ON_UNSIGNED, "xor.b#n $, #0, #1"},
    {"shl", 2, ON_UNSIGNED, "shl.b#n $, #0, #1"},
    {"lshr", 2, ON_UNSIGNED, "shr.u#n $, #0, #1"},
    {"ashr", 2, ON_SIGNED, "shr.s#n $, #0, #1"},
    {"udiv", 2, ON_UNSIGNED, "div.u#n $, #0, #1"},
    {"sdiv", 2, ON_SIGNED, "div.s#n $, #0, #1"},
    {"urem", 2, ON_UNSIGNED, "rem.u#n $, #0, #1"},
    {"srem", 2, ON_SIGNED, "rem.s#n $, #0, #1"},
    {"umin", 2, ON_UNSIGNED, "min.u#n $, #0, #1"},
    {"umax", 2, ON_UNSIGNED, "max.u#n $, #0, #1"},
    {"smin", 2, ON_SIGNED, "min.s#n $, #0, #1"},
    {"smax", 2, ON_SIGNED, "max.s#n $, #0, #1"},
    {"abs", 1, ON_SIGNED, "abs.s#n $, #0"},
    {"usub.sat", 2, ON_UNSIGNED, "max.u#n $, #0, #1; sub.u#n $, $, #1"},
    {"ctpop", 1, ON_UNSIGNED, "popc.b#n #q, #0; cvt.u#n.u32 $, #q"},
    {"ctlz", 1, ON_UNSIGNED, "clz.b#n #q, #0; add.u32 #q, #q, #w-#n; cvt.u#n.u32 $, #q"},
    {"cttz", 1, ON_UNSIGNED,
     "brev.b#n $, #0; clz.b#n #q, $; min.u32 #q, #q, #w; cvt.u#n.u32 $, #q"},
    {"bitreverse", 1, ON_UNSIGNED, "brev.b#n $, #0; shr.u#n $, $, #n-#w"},
    {"bswap", 1, ON_32_BITS, "prmt.b32 $, #0, 0, 0x123"},
    {"fshl", 3, ON_32_BITS, "shf.l.wrap.b32 $, #1, #0, #2"},
    {"fshr", 3, ON_32_BITS, "shf.r.wrap.b32 $, #1, #0, #2"},
    {"fadd", 2, ON_FLOATS, "add.rn.#t $, #0, #1"},
    {"fsub", 2, ON_FLOATS, "sub.rn.#t $, #0, #1"},
    {"fmul", 2, ON_FLOATS, "mul.rn.#t $, #0, #1"},
    {"fdiv", 2, ON_FLOATS, "div.rn.#t $, #0, #1"},
    {"frem", 2, ON_FLOATS, "math.rem.#t $, #0, #1"},
    {"fneg", 1, ON_FLOATS, "neg.#t $, #0"},
    {"fabs", 1, ON_FLOATS, "abs.#t $, #0"},
    {"copysign", 2, ON_FLOATS, "copysign.#t $, #1, #0"},
    {"fma", 3, ON_FLOATS, "fma.rn.#t $, #0, #1, #2"},
    {"fmuladd", 3, ON_FLOATS, "fma.rn.#t $, #0, #1, #2"},
    {"minnum", 2, ON_FLOATS, "min.#t $, #0, #1"},
    {"maxnum", 2, ON_FLOATS, "max.#t $, #0, #1"},
    {"minimum", 2, ON_FLOATS, "min.NaN.#t $, #0, #1"},
    {"maximum", 2, ON_FLOATS, "max.NaN.#t $, #0, #1"},
    {"canonicalize", 1, ON_FLOATS, "max.#t $, #0, #0"},
    {"sqrt", 1, ON_FLOATS, "sqrt.rn.#t $, #0"},
    {"exp2", 1, ON_FLOATS, "ex2.approx.#t $, #0"},
    {"log2", 1, ON_FLOATS, "lg2.approx.#t $, #0"},
    {"exp", 1, ON_FLOATS, "math.exp.#t $, #0, #0"},
    {"log", 1, ON_FLOATS, "math.log.#t $, #0, #0"},
    {"sin", 1, ON_FLOATS, "sin.approx.#t $, #0"},
    {"cos", 1, ON_FLOATS, "cos.approx.#t $, #0"},
    {"floor", 1, ON_FLOATS, "cvt.rmi.#t.#t $, #0"},
    {"ceil", 1, ON_FLOATS, "cvt.rpi.#t.#t $, #0"},
    {"trunc", 1, ON_FLOATS, "cvt.rzi.#t.#t $, #0"},
    {"rint", 1, ON_FLOATS, "cvt.rni.#t.#t $, #0"},
    {"nearbyint", 1, ON_FLOATS, "cvt.rni.#t.#t $, #0"},
    {"roundeven", 1, ON_FLOATS, "cvt.rni.#t.#t $, #0"},
    {"round", 1, ON_FLOATS, "math.round.#t $, #0, #0"},
    {"ldexp", 2, ON_FLOATS, "cvt.rn.#t.s32 $, #1; math.scale.#t $, #0, $"},
    {"amdgcn.rcp", 1, ON_FLOATS, "rcp.ftz.#t $, #0"},
    {"amdgcn.rsq", 1, ON_FLOATS, "rsqrt.ftz.#t $, #0"},
    {"amdgcn.sqrt", 1, ON_FLOATS, "sqrt.ftz.#t $, #0"},
    {"amdgcn.exp2", 1, ON_FLOATS, "ex2.approx.ftz.#t $, #0"},
    {"amdgcn.log", 1, ON_FLOATS, "lg2.ftz.#t $, #0"},
};

static Slot expand(LlvmReader *r, const char *pattern, LlvmType type, const Slot *operands) {
  int width = register_bits(type.bits);
  Slot spare = strstr(pattern, "#q") ? llvm_register(r, 32) : llvm_poison(32);
  Text text = {.ctx = r->ctx};
  for (const char *mark; (mark = strchr(pattern, '#')); pattern = mark + 2) {
    text_append(&text, pattern, mark - pattern);
    if (mark[1] == 'n' || mark[1] == 'w')
      text_printf(&text, "%d", mark[1] == 'n' ? width : type.bits);
    else if (mark[1] == 't') text_put(&text, ptx_types[type.real].name);
    else text_put(&text, mark[1] == 'q' ? spare.text : operands[mark[1] - '0'].text);
  }
  return llvm_compute(r, width, "%s%s", text_string(&text), pattern);
}

static Slot operate(LlvmReader *r, const Operation *op, LlvmType type, Slot *operands) {
  int bits = type.bits;
  if (bits == 1 && strstr("and or xor", op->name))
    return llvm_compute(r, 1, "%s.pred $, %s, %s", op->name, operands[0].text, operands[1].text);
  bool shifts = op->pattern[0] == 's' && op->pattern[1] == 'h' && op->count == 2;
  Slot count = operands[op->count - 1];
  for (int i = 0; i < op->count && !type.real; i++)
    operands[i] = shifts && i
                      ? llvm_resize(r, count, 32, false)
                      : llvm_resize(r, operands[i], register_bits(bits), op->domain == ON_SIGNED);
  Slot result = llvm_resize(r, expand(r, op->pattern, type, operands), bits, false);
  if (!shifts || (count.is_literal && count.value < (uint64_t)bits)) return result;
  Slot fits = llvm_compute(r, 1, "setp.lt.u32 $, %s, %d", operands[1].text, bits);
  return llvm_select(r, fits, result, llvm_poison(bits));
}

// Compilers use i128 for the high half of a product, and only that is here.
static LlvmValue operate_on_i128(LlvmReader *r, const char *name, LlvmValue x, LlvmValue y) {
  const Slot *a = x.slots, *b = y.slots;
  LlvmValue result = llvm_scalar(r, x.type, llvm_literal(r, 64, 0));
  if (same_text(name, "lshr") && b[0].is_literal && b[0].value == 64) {
    result.slots[0] = a[1];
    return result;
  }
  if (!same_text(name, "mul")) return llvm_unsupported(r, x.type);
  result.slots[0] = llvm_compute(r, 64, "mul.lo.u64 $, %s, %s", a[0].text, b[0].text);
  result.slots[1] =
      llvm_compute(r, 64, "mul.hi.u64 $, %s, %s; mad.lo.u64 $, %s, %s, $; mad.lo.u64 $, %s, %s, $",
                   a[0].text, b[0].text, a[0].text, b[1].text, a[1].text, b[0].text);
  return result;
}

bool llvm_elementwise(LlvmReader *r, const char *name, const LlvmValue *arguments, int count,
                      LlvmValue *result) {
  const Operation *op = operations;
  while (op < operations + COUNT_OF(operations) && !llvm_is_named(name, op->name)) op++;
  if (op == operations + COUNT_OF(operations) || count < op->count) return false;
  LlvmType type = arguments->type;
  for (int i = 0; i < op->count; i++)
    if (arguments[i].type.count != type.count) return false;
  if (!type.real != (op->domain != ON_FLOATS) || (op->domain == ON_32_BITS && type.bits != 32))
    return false;
  if (type.is_i128) {
    *result = operate_on_i128(r, name, arguments[0], arguments[op->count - 1]);
    return true;
  }
  *result = llvm_new_value(r, type);
  for (int i = 0; i < type.count; i++) {
    Slot operands[3] = {{0}};
    for (int j = 0; j < op->count; j++) operands[j] = arguments[j].slots[i];
    result->slots[i] = operate(r, op, type, operands);
  }
  return true;
}

// An unordered comparison is spelled "ult" in one language and "ltu" in the other.
static const char *float_relation(LlvmReader *r, const char *word) {
  if (same_text(word, "ord")) return "num";
  if (same_text(word, "uno")) return "nan";
  return format_string(r->ctx, "%s%s", word + 1, *word == 'u' ? "u" : "");
}

LlvmValue llvm_read_comparison(LlvmReader *r, bool is_float) {
  const char *word = llvm_word(r);
  while (strlen(word) > 3 || same_text(word, "nsz") || same_text(word, "afn")) word = llvm_word(r);
  LlvmValue a = llvm_typed_operand(r);
  llvm_expect(r, ",");
  LlvmValue b = llvm_operand(r, a.type), result = llvm_new_value(r, integer_type(1, a.type.count));
  if (a.type.is_i128) return llvm_unsupported(r, integer_type(1, 1));
  int width = register_bits(a.type.bits);
  bool is_signed = *word == 's';
  const char *form = is_float ? format_string(r->ctx, "%s.%s", float_relation(r, word),
                                              ptx_types[a.type.real].name)
                              : format_string(r->ctx, "%s.%c%d", word + (strlen(word) == 3),
                                              is_signed ? 's' : 'u', width);
  for (int i = 0; i < a.type.count; i++) {
    Slot x = llvm_resize(r, a.slots[i], width, is_signed);
    Slot y = llvm_resize(r, b.slots[i], width, is_signed);
    result.slots[i] = llvm_compute(r, 1, "setp.%s $, %s, %s", form, x.text, y.text);
  }
  return result;
}

static Slot float_to_integer(LlvmReader *r, const char *opcode, Slot x, PtxType from, int bits) {
  const char *name = ptx_types[from].name;
  int width = register_bits(bits);
  Slot result = llvm_compute(r, width, "cvt.rzi.%c%d.%s $, %s", opcode[4], bits == 8 ? 8 : width,
                             name, x.text);
  if (strstr(opcode, ".sat")) {
    Slot is_nan = llvm_compute(r, 1, "setp.nan.%s $, %s, %s", name, x.text, x.text);
    result = llvm_select(r, is_nan, llvm_literal(r, width, 0), result);
  }
  return llvm_resize(r, result, bits, false);
}

static Slot convert(LlvmReader *r, const char *opcode, Slot x, LlvmType from, LlvmType to) {
  bool is_signed = *opcode == 's';
  const char *name = ptx_types[to.real].name;
  if (from.real && to.real)
    return llvm_compute(r, to.bits, "cvt.rn.%s.%s $, %s", name, ptx_types[from.real].name, x.text);
  if (from.real) return float_to_integer(r, opcode, x, from.real, to.bits);
  if (!to.real) return llvm_resize(r, x, to.bits, is_signed);
  int width = max_int(32, register_bits(from.bits));
  x = llvm_resize(r, x, width, is_signed);
  return llvm_compute(r, to.bits, "cvt.rn.%s.%c%d $, %s", name, is_signed ? 's' : 'u', width,
                      x.text);
}

LlvmValue llvm_convert(LlvmReader *r, const char *opcode, LlvmValue x, LlvmType type) {
  if (same_text(opcode, "bitcast")) return llvm_bitcast(r, x, type);
  if (x.type.is_i128) x.type = integer_type(64, 1);
  int count = type.is_i128 ? 1 : type.count;
  if (count != x.type.count || !type.bits || !x.type.bits ||
      (x.type.real && !type.real && !after_prefix(opcode, "fpto")) ||
      (same_text(opcode, "addrspacecast") && max_int(type.space, x.type.space) > AMD_GLOBAL))
    return llvm_unsupported(r, type);
  LlvmValue result = llvm_scalar(r, type, llvm_literal(r, 64, 0));
  for (int i = 0; i < count; i++) result.slots[i] = convert(r, opcode, x.slots[i], x.type, type);
  if (type.is_i128 && *opcode == 's')
    result.slots[1] = llvm_compute(r, 64, "shr.s64 $, %s, 63", result.slots[0].text);
  return result;
}
