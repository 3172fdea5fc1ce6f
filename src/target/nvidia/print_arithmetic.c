// print_arithmetic.c: the thread IR's own ops as PTX instructions.
#include <string.h>

#include "target/nvidia/printer.h"

static const char *const mnemonics[T_VENDOR] = {
    [T_ADD] = "add",           [T_SUB] = "sub",    [T_MUL] = "mul.lo",
    [T_MULHI] = "mul.hi",      [T_DIV] = "div",    [T_MIN] = "min",
    [T_MAX] = "max",           [T_AND] = "and",    [T_OR] = "or",
    [T_XOR] = "xor",           [T_SHL] = "shl",    [T_SHR] = "shr",
    [T_MUL_WIDE] = "mul.wide", [T_CLZ] = "clz",    [T_POPC] = "popc",
    [T_BREV] = "brev",         [T_EQ] = "setp.eq", [T_NE] = "setp.ne",
    [T_LT] = "setp.lt",        [T_LE] = "setp.le", [T_FADD] = "add",
    [T_FSUB] = "sub",          [T_FMUL] = "mul",   [T_FDIV] = "div",
    [T_FMIN] = "min",          [T_FMAX] = "max",   [T_FMA] = "fma",
    [T_FNEG] = "neg",          [T_FABS] = "abs",   [T_ROUND] = "cvt",
    [T_SQRT] = "sqrt",         [T_RCP] = "rcp",    [T_RSQRT] = "rsqrt",
    [T_EXP2] = "ex2",          [T_LOG2] = "lg2",   [T_SIN] = "sin",
    [T_COS] = "cos",           [T_TANH] = "tanh",  [T_CONVERT] = "cvt",
};

static const char *const type_names[SCALAR_COUNT] = {
    [SCALAR_I8] = ".s8",       [SCALAR_I16] = ".s16", [SCALAR_I32] = ".s32",
    [SCALAR_I64] = ".s64",     [SCALAR_U8] = ".u8",   [SCALAR_U16] = ".u16",
    [SCALAR_U32] = ".u32",     [SCALAR_U64] = ".u64", [SCALAR_F8E4M3] = ".e4m3",
    [SCALAR_F8E5M2] = ".e5m2", [SCALAR_F16] = ".f16", [SCALAR_BF16] = ".bf16",
    [SCALAR_F32] = ".f32",     [SCALAR_F64] = ".f64",
};

// By Rounding; the default is for ops that must name one.
static const char *const roundings[] = {".rn", ".rn", ".rz", ".rm", ".rp"};

enum { FP8_VERSION = 81 };

static void put(PtxPrinter *p, const char *text) { text_put(&p->text, text); }

static void put_bits_type(PtxPrinter *p, int bits) {
  put(p, bits == 1 ? ".pred" : bits == 16 ? ".b16" : bits == 64 ? ".b64" : ".b32");
}

static void put_operands(PtxPrinter *p, const Instr *instr) {
  put(p, " ");
  put_term(p, instr->results[0]);
  for (int i = 0; i < instr->operand_count; i++) {
    put(p, ", ");
    put_term(p, instr->operands[i]);
  }
}

// Integers.

// PTX counts into 32 bits.
static void print_wide_count(PtxPrinter *p, const Instr *instr) {
  Register count = ptx_temporary(p, BANK_32);
  text_printf(&p->text, "%s.b64 ", mnemonics[instr->op]);
  put_register(p, count);
  put(p, ", ");
  put_term(p, instr->operands[0]);
  put(p, ";\n\tcvt.u64.u32 ");
  put_term(p, instr->results[0]);
  put(p, ", ");
  put_register(p, count);
}

// A 64-bit division is a long subroutine, and nearly all are of indices that 32 bits hold.
static void print_wide_division(PtxPrinter *p, const Instr *instr) {
  const char *lines = "or.b64 Q, X, Y;\n\tmov.b64 {_, A}, Q;\n\tsetp.ne.u32 P, A, 0;\n\t"
                      "cvt.u32.u64 A, X;\n\tcvt.u32.u64 B, Y;\n\tdiv.u32 A, A, B;\n\t"
                      "cvt.u64.u32 Q, A;\n\t@P divT Q, X, Y;\n\tmov.b64 R, Q";
  const char *temporaries = "ABQP", *terms = "XYR";
  static const Bank banks[] = {BANK_32, BANK_32, BANK_64, BANK_PREDICATE};
  Register registers[COUNT_OF(banks)];
  for (int i = 0; i < COUNT_OF(banks); i++) registers[i] = ptx_temporary(p, banks[i]);
  const Term *named[] = {instr->operands[0], instr->operands[1], instr->results[0]};
  bool is_signed = scalar_is_signed((Scalar)instr->mode.scalar);
  for (const char *at = lines; *at; at++) {
    const char *temporary = strchr(temporaries, *at), *term = strchr(terms, *at);
    if (temporary) put_register(p, registers[temporary - temporaries]);
    else if (term) put_term(p, named[term - terms]);
    else if (*at == 'T') put(p, type_names[integer_scalar(64, is_signed)]);
    else text_printf(&p->text, "%c", *at);
  }
}

static void print_integers(PtxPrinter *p, const Instr *instr) {
  TermOp op = instr->op;
  const Term *x = instr->operands[0];
  if (x->bits == 64 && op == T_DIV) {
    print_wide_division(p, instr);
    return;
  }
  if (x->bits == 64 && (op == T_CLZ || op == T_POPC)) {
    print_wide_count(p, instr);
    return;
  }
  if (x->bits == 1 && op == T_XOR && is_constant(instr->operands[1])) {
    put(p, "not.pred ");
    put_term(p, instr->results[0]);
    put(p, ", ");
    put_term(p, x);
    return;
  }
  // As an OR, it becomes one instruction with the AND.
  if (op == T_ADD && computed_by(x, T_AND) && !(x->possible & instr->operands[1]->possible))
    op = T_OR;
  put(p, mnemonics[op]);
  bool is_signed = op <= T_MUL || scalar_is_signed((Scalar)instr->mode.scalar);
  if ((op >= T_AND && op <= T_SHL) || (op >= T_CLZ && op <= T_BREV)) put_bits_type(p, x->bits);
  else put(p, type_names[integer_scalar(x->bits, is_signed)]);
  put_operands(p, instr);
}

// Floats.

static void put_float_type(PtxPrinter *p, Scalar scalar, bool paired) {
  put(p, type_names[scalar]);
  if (paired && scalar != SCALAR_F32) put(p, "x2");
}

// Only fp32 and fp64 have immediates, so the other constants are moved into registers first.
static void load_constants(PtxPrinter *p, const Instr *instr, Scalar type, Register loaded[3]) {
  for (int i = 0; i < instr->operand_count; i++) {
    const Term *x = instr->operands[i];
    if (x->instr || scalar_bits(type) >= 32) continue;
    loaded[i] = ptx_temporary(p, x->bits == 16 ? BANK_16 : BANK_32);
    put(p, x->bits == 16 ? "mov.b16 " : "mov.b32 ");
    put_register(p, loaded[i]);
    put(p, ", ");
    put_term(p, x);
    put(p, ";\n\t");
  }
}

static void put_float_operand(PtxPrinter *p, const Term *x, Scalar type, Register loaded) {
  unsigned long long bits = is_constant(x) ? x->possible : 0;
  if (loaded.number) put_register(p, loaded);
  else if (x->instr || !scalar_is_float(type)) put_term(p, x);
  else text_printf(&p->text, type == SCALAR_F32 ? "0f%08llX" : "0d%016llX", bits);
}

static const char *precision_of(const Instr *instr) {
  Mode mode = instr->mode;
  bool is_plain_fp32 = mode.scalar == SCALAR_F32 && !mode.rounding;
  switch (instr->op) {
  case T_FADD:
  case T_FSUB:
  case T_FMUL: return mode.rounding ? roundings[mode.rounding] : "";
  case T_FMA: return roundings[mode.rounding];
  case T_FDIV:
    return mode.approximate ? ".approx" : is_plain_fp32 ? ".full" : roundings[mode.rounding];
  case T_SQRT: return mode.approximate ? ".approx" : roundings[mode.rounding];
  default: return instr->op >= T_RCP && instr->op <= T_TANH ? ".approx" : "";
  }
}

static void put_conversion(PtxPrinter *p, Mode mode) {
  Scalar to = (Scalar)mode.scalar, from = (Scalar)mode.source;
  bool widens = scalar_is_float(from) && scalar_is_float(to) &&
                scalar_bits(to) > scalar_bits(from) && !mode.paired;
  if (!widens) put(p, roundings[mode.rounding]);
  if (!scalar_is_float(to)) put(p, "i");
  if (scalar_bits(to) == 8) put(p, ".satfinite");
  if (scalar_bits(to) == 8 || scalar_bits(from) == 8) p->version = max_int(p->version, FP8_VERSION);
  put_float_type(p, to, mode.paired);
  put_float_type(p, from, mode.paired);
}

static void put_float_modifiers(PtxPrinter *p, const Instr *instr) {
  Mode mode = instr->mode;
  if (instr->op == T_NE) put(p, "u");
  if (instr->op == T_ROUND) text_printf(&p->text, "%si", roundings[mode.rounding]);
  put(p, precision_of(instr));
  if (mode.flush && instr->op != T_TANH) put(p, ".ftz");
  if (mode.keeps_nan && (instr->op == T_FMIN || instr->op == T_FMAX)) put(p, ".NaN");
  if (instr->op == T_ROUND) put_float_type(p, (Scalar)mode.scalar, false);
  put_float_type(p, (Scalar)mode.scalar, mode.paired);
}

static void print_floats(PtxPrinter *p, const Instr *instr) {
  bool converts = instr->op == T_CONVERT;
  Scalar type = (Scalar)(converts ? instr->mode.source : instr->mode.scalar);
  Register loaded[3] = {{0}};
  load_constants(p, instr, type, loaded);
  put(p, mnemonics[instr->op]);
  if (converts) put_conversion(p, instr->mode);
  else put_float_modifiers(p, instr);
  put(p, " ");
  put_term(p, instr->results[0]);
  for (int i = 0; i < instr->operand_count; i++) {
    int which = converts ? instr->operand_count - 1 - i : i; // PTX takes the high half first
    put(p, ", ");
    put_float_operand(p, instr->operands[which], type, loaded[which]);
  }
}

// Two fp32 at once.

// A pair needs an even register and the next, which ptxas is free to choose unless one instruction
// gives both terms. One term may also serve both halves.
static bool can_be_neighbours(const Term *low, const Term *high) {
  if (!low->instr || !high->instr)
    return low->kind == high->kind && low->possible == high->possible;
  return low == high || low->instr != high->instr || high->index == low->index + 1;
}

bool begins_fp32_pair(const Instr *instr) {
  const Instr *next = instr->next;
  TermOp op = instr->op;
  // ptxas may fuse a pair's multiply and add even when they name their rounding.
  bool may_fuse = (op == T_FADD || op == T_FSUB || op == T_FMUL) && !instr->mode.rounding;
  if (!may_fuse && op != T_FMA) return false;
  if (instr->mode.scalar != SCALAR_F32 || !next || next->op != op) return false;
  if (memcmp(&instr->mode, &next->mode, sizeof(Mode)) != 0) return false;
  for (int i = 0; i < instr->operand_count; i++)
    if (next->operands[i] == instr->results[0] ||
        !can_be_neighbours(instr->operands[i], next->operands[i]))
      return false;
  return true;
}

static void put_pair(PtxPrinter *p, const Term *low, const Term *high) {
  put(p, "{");
  put_term(p, low);
  put(p, ", ");
  put_term(p, high);
  put(p, "}");
}

void print_fp32_pair(PtxPrinter *p, const Instr *instr) {
  Register pairs[4] = {ptx_temporary(p, BANK_64)};
  for (int i = 0; i < instr->operand_count; i++) {
    put(p, "\tmov.b64 ");
    put_register(p, pairs[i + 1] = ptx_temporary(p, BANK_64));
    put(p, ", ");
    put_pair(p, instr->operands[i], instr->next->operands[i]);
    put(p, ";\n");
  }
  text_printf(&p->text, "\t%s", mnemonics[instr->op]);
  put_float_modifiers(p, instr);
  for (int i = 0; i <= instr->operand_count; i++) {
    put(p, i ? ", " : "x2 ");
    put_register(p, pairs[i]);
  }
  put(p, ";\n\tmov.b64 ");
  put_pair(p, instr->results[0], instr->next->results[0]);
  put(p, ", ");
  put_register(p, pairs[0]);
  put(p, ";\n");
}

// Bits.

// In the pattern, a digit after # is the result (0) or an operand, and #n the number given.
static void print_pattern(PtxPrinter *p, const Instr *instr, const char *pattern, int64_t number) {
  for (; *pattern; pattern++) {
    if (*pattern != '#') text_append(&p->text, pattern, 1);
    else if (*++pattern == 'n') put_decimal(p, number);
    else put_term(p, *pattern == '0' ? instr->results[0] : instr->operands[*pattern - '1']);
  }
}

// A byte lives in the low bits of a word, whose other bits mean nothing.
static const char *extraction(const Instr *instr) {
  int from = instr->operands[0]->bits, to = instr->results[0]->bits;
  if (to == 8 && from == 16)
    return instr->number ? "cvt.u32.u16 #0, #1;\n\tshr.u32 #0, #0, 8" : "cvt.u32.u16 #0, #1";
  if (to == 8) return instr->number ? "shr.u32 #0, #1, #n" : "mov.b32 #0, #1";
  if (to == 16) return instr->number ? "mov.b32 {_, #0}, #1" : "cvt.u16.u32 #0, #1";
  return instr->number ? "mov.b64 {_, #0}, #1" : "cvt.u32.u64 #0, #1";
}

static void print_extension(PtxPrinter *p, const Instr *instr) {
  bool is_signed = scalar_is_signed((Scalar)instr->mode.scalar);
  put(p, "cvt");
  put(p, type_names[integer_scalar(instr->results[0]->bits, is_signed)]);
  put(p, type_names[integer_scalar(instr->operands[0]->bits, is_signed)]);
  put_operands(p, instr);
}

// As a permutation: the field's bytes, then zeros or copies of its sign.
static int field_selector(const Instr *instr) {
  Scalar field = (Scalar)instr->mode.source;
  int first = instr->number / 8, bytes = scalar_bytes(field), selector = 0;
  int filler = scalar_is_signed(field) ? 8 + first + bytes - 1 : 4;
  for (int i = 0; i < 4; i++) selector |= (i < bytes ? first + i : filler) << (4 * i);
  return selector;
}

static void print_bits(PtxPrinter *p, const Instr *instr) {
  int bits = instr->results[0]->bits;
  switch (instr->op) {
  case T_SELECT: print_pattern(p, instr, "selp.b#n #0, #2, #3, #1", bits == 8 ? 32 : bits); break;
  case T_EXTEND: print_extension(p, instr); break;
  case T_EXTRACT: print_pattern(p, instr, extraction(instr), instr->number); break;
  case T_FIELD: print_pattern(p, instr, "prmt.b32 #0, #1, 0, #n", field_selector(instr)); break;
  case T_CONCAT: print_pattern(p, instr, "mov.b#n #0, {#1, #2}", bits); break;
  case T_MASK_XOR: print_pattern(p, instr, "lop3.b32 #0, #1, #2, #3, 0x6A", 0); break;
  case T_PERMUTE: print_pattern(p, instr, "prmt.b32 #0, #1, #2, #n", instr->number); break;
  default:
    put(p, "mov");
    put_bits_type(p, bits);
    put_operands(p, instr);
  }
}

void print_ptx_arithmetic(PtxPrinter *p, const Instr *instr) {
  put(p, "\t");
  if (instr->op >= T_SELECT) print_bits(p, instr);
  else if (instr->op >= T_FADD || scalar_is_float((Scalar)instr->mode.scalar))
    print_floats(p, instr);
  else print_integers(p, instr);
  put(p, ";\n");
}
