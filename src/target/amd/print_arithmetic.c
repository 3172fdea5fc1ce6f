// print_arithmetic.c: the thread IR's own ops as LLVM IR.
//
// Each op is a pattern of lines, in which # and a letter stand for:
//   0        the result                   1 2 3  the operands
//   i, o     the integer type of the first operand, and of the result
//   x y z    the operands as floats       r      the result as a float
//   f, s     the float type, and its name in an intrinsic
//   n        a number that the op needs   w      its word or predicate
//   a to e   temporaries
#include <string.h>

#include "target/amd/printer.h"

typedef struct {
  const char *text, *word;
  int64_t number;
} Pattern;

const char *llvm_float_type(Scalar element) {
  return element == SCALAR_F16    ? "half"
         : element == SCALAR_BF16 ? "bfloat"
         : element == SCALAR_F32  ? "float"
                                  : "double";
}

static void write_type(LlvmPrinter *p, Scalar element, bool paired) {
  if (!scalar_is_float(element)) llvm_printf(p, "i%d", scalar_bits(element));
  else llvm_printf(p, paired ? "<2 x %s>" : "%s", llvm_float_type(element));
}

static void write_pattern(LlvmPrinter *p, const Instr *instr, Pattern pattern) {
  Mode mode = instr->mode;
  const Term *result = instr->results[0];
  for (const char *text = pattern.text; *text;) {
    size_t plain = strcspn(text, "#");
    llvm_write(p, text, plain);
    if (!text[plain]) break;
    char code = text[plain + 1];
    text += plain + 2;
    if (code >= '0' && code <= '3')
      llvm_write_term(p, code == '0' ? result : instr->operands[code - '1']);
    else if (code == 'i' || code == 'o')
      llvm_printf(p, "i%d", code == 'i' ? instr->operands[0]->bits : result->bits);
    else if (code == 'f') write_type(p, (Scalar)mode.scalar, mode.paired);
    else if (code == 's')
      llvm_printf(p, "%s%sf%d", mode.paired ? "v2" : "", mode.scalar == SCALAR_BF16 ? "b" : "",
                  scalar_bits((Scalar)mode.scalar));
    else if (code == 'n') llvm_printf(p, "%lld", (long long)pattern.number);
    else if (code == 'w') llvm_write(p, pattern.word, strlen(pattern.word));
    else llvm_printf(p, "%%v%d.%c", result->id, code);
  }
  llvm_write(p, "\n", 1);
}

// Integers.

// LLVM leaves a count of the width or more undefined.
static void print_shift(LlvmPrinter *p, const Instr *instr, bool is_signed) {
  int bits = instr->operands[0]->bits;
  Pattern pattern = {.word = instr->op == T_SHL ? "shl"
                             : is_signed        ? "ashr"
                                                : "lshr",
                     .number = bits - 1};
  if (is_constant(instr->operands[1])) {
    pattern.text = "#0 = #w #i #1, #2";
    write_pattern(p, instr, pattern);
    return;
  }
  pattern.text = bits == 64
                     ? "#a = call i32 @llvm.umin.i32(i32 #2, i32 #n)\n#b = zext i32 #a to i64"
                     : "#b = call i32 @llvm.umin.i32(i32 #2, i32 #n)";
  write_pattern(p, instr, pattern);
  pattern.text =
      is_signed ? "#0 = #w #i #1, #b"
                : "#c = #w #i #1, #b\n#d = icmp ugt i32 #2, #n\n#0 = select i1 #d, #i 0, #i #c";
  write_pattern(p, instr, pattern);
}

static Pattern integer_pattern(const Instr *instr, bool is_signed) {
  static const char *const words[T_FADD][2] = {[T_ADD] = {"add", "add"},
                                               [T_SUB] = {"sub", "sub"},
                                               [T_MUL] = {"mul", "mul"},
                                               [T_DIV] = {"udiv", "sdiv"},
                                               [T_AND] = {"and", "and"},
                                               [T_OR] = {"or", "or"},
                                               [T_XOR] = {"xor", "xor"},
                                               [T_MIN] = {"umin", "smin"},
                                               [T_MAX] = {"umax", "smax"},
                                               [T_MULHI] = {"zext", "sext"},
                                               [T_MUL_WIDE] = {"zext", "sext"},
                                               [T_POPC] = {"ctpop", "ctpop"},
                                               [T_BREV] = {"bitreverse", "bitreverse"},
                                               [T_EQ] = {"icmp eq", "icmp eq"},
                                               [T_NE] = {"icmp ne", "icmp ne"},
                                               [T_LT] = {"icmp ult", "icmp slt"},
                                               [T_LE] = {"icmp ule", "icmp sle"}};
  Pattern pattern = {"#0 = #w #i #1, #2", words[instr->op][is_signed], 0};
  switch (instr->op) {
  case T_MIN:
  case T_MAX: pattern.text = "#0 = call #i @llvm.#w.#i(#i #1, #i #2)"; break;
  case T_POPC:
  case T_BREV: pattern.text = "#0 = call #i @llvm.#w.#i(#i #1)"; break;
  case T_CLZ: pattern.text = "#0 = call #i @llvm.ctlz.#i(#i #1, i1 false)"; break;
  case T_MUL_WIDE:
    pattern.text = "#a = #w i32 #1 to i64\n#b = #w i32 #2 to i64\n#0 = mul i64 #a, #b";
    break;
  case T_MULHI:
    pattern.text = instr->operands[0]->bits == 32
                       ? "#a = #w i32 #1 to i64\n#b = #w i32 #2 to i64\n#c = mul i64 #a, #b\n#d = "
                         "lshr i64 #c, 32\n#0 = trunc i64 #d to i32"
                       : "#a = #w i64 #1 to i128\n#b = #w i64 #2 to i128\n#c = mul i128 #a, #b\n#d "
                         "= lshr i128 #c, 64\n#0 = trunc i128 #d to i64";
    break;
  default: break;
  }
  return pattern;
}

// Floats.

static const char *rounding_intrinsic(Rounding rounding) {
  return rounding == ROUND_TO_ZERO ? "trunc"
         : rounding == ROUND_DOWN  ? "floor"
         : rounding == ROUND_UP    ? "ceil"
                                   : "rint";
}

// The instructions that flush are the hardware's own. For small x, tanh x is x.
static Pattern function_pattern(const Instr *instr) {
  static const char *const names[T_CONVERT][2] = {
      [T_FABS] = {"fabs", "fabs"},        [T_SQRT] = {"sqrt", "amdgcn.sqrt"},
      [T_RCP] = {NULL, "amdgcn.rcp"},     [T_RSQRT] = {NULL, "amdgcn.rsq"},
      [T_EXP2] = {"exp2", "amdgcn.exp2"}, [T_LOG2] = {"log2", "amdgcn.log"},
      [T_SIN] = {"sin", "sin"},           [T_COS] = {"cos", "cos"}};
  bool is_raw = instr->mode.flush && (instr->op != T_SQRT || instr->mode.approximate);
  const char *name = instr->op == T_ROUND ? rounding_intrinsic((Rounding)instr->mode.rounding)
                                          : names[instr->op][is_raw];
  if (name) return (Pattern){.text = "#r = call #f @llvm.#w.#s(#f #x)", .word = name};
  if (instr->op == T_RCP) return (Pattern){.text = "#r = fdiv afn #f 1.0, #x"};
  if (instr->op == T_RSQRT)
    return (Pattern){
        .text = "#a = call contract #f @llvm.sqrt.#s(#f #x)\n#r = fdiv contract #f 1.0, #a"};
  return (Pattern){.text = "#a = fmul float #x, 0x4007154760000000\n"
                           "#b = call float @llvm.amdgcn.exp2.f32(float #a)\n"
                           "#c = fadd float #b, 1.0\n"
                           "#d = fdiv afn float 2.0, #c\n"
                           "#e = fsub float 1.0, #d\n"
                           "#y = call float @llvm.fabs.f32(float #x)\n"
                           "#z = fcmp olt float #y, 0.015625\n"
                           "#r = select i1 #z, float #x, float #e"};
}

static Pattern float_pattern(const Instr *instr) {
  static const char *const words[T_ROUND] = {
      [T_EQ] = "oeq",    [T_NE] = "une",    [T_LT] = "olt",    [T_LE] = "ole",   [T_FADD] = "fadd",
      [T_FSUB] = "fsub", [T_FMUL] = "fmul", [T_FDIV] = "fdiv", [T_FMIN] = "min", [T_FMAX] = "max"};
  Mode mode = instr->mode;
  if (instr->op >= T_FABS) return function_pattern(instr);
  Pattern pattern = {.word = words[instr->op]};
  switch (instr->op) {
  case T_FADD:
  case T_FSUB:
  case T_FMUL:
    pattern.text = mode.rounding ? "#r = #w #f #x, #y" : "#r = #w contract #f #x, #y";
    break;
  case T_FDIV:
    pattern.text = mode.approximate ? "#r = fdiv afn #f #x, #y" : "#r = fdiv #f #x, #y";
    break;
  case T_FMIN:
  case T_FMAX:
    pattern.text = mode.keeps_nan ? "#r = call #f @llvm.#wimum.#s(#f #x, #f #y)"
                                  : "#r = call #f @llvm.#wnum.#s(#f #x, #f #y)";
    break;
  case T_FMA: pattern.text = "#r = call #f @llvm.fma.#s(#f #x, #f #y, #f #z)"; break;
  case T_FNEG: pattern.text = "#r = fneg #f #x"; break;
  default: pattern.text = "#0 = fcmp #w #f #x, #y";
  }
  return pattern;
}

static void print_floats(LlvmPrinter *p, const Instr *instr) {
  static const char *const casts[] = {"#x = bitcast #i #1 to #f", "#y = bitcast #i #2 to #f",
                                      "#z = bitcast #i #3 to #f"};
  if (instr->mode.rounding > ROUND_NEAREST && instr->op != T_ROUND)
    fail(p->ctx, instr->at,
         "arithmetic on %s rounds only to nearest; NVIDIA's chips have the other modes",
         p->kernel->chip->name);
  for (int i = 0; i < instr->operand_count; i++)
    write_pattern(p, instr, (Pattern){.text = casts[i]});
  write_pattern(p, instr, float_pattern(instr));
  if (instr->op > T_LE) write_pattern(p, instr, (Pattern){.text = "#0 = bitcast #f #r to #o"});
}

// Here #w is the type of the operand.
static const char *conversion_text(Context *ctx, Mode mode) {
  Scalar from = (Scalar)mode.source, to = (Scalar)mode.scalar;
  if (!scalar_is_float(to))
    return format_string(
        ctx, "#a = call #w @llvm.%s.f%d(#w #x)\n#r = call #o @llvm.fpto%ci.sat.#o.f%d(#w #a)",
        rounding_intrinsic((Rounding)mode.rounding), scalar_bits(from),
        scalar_is_signed(to) ? 's' : 'u', scalar_bits(from));
  if (mode.paired)
    return "#y = bitcast i32 #2 to float\n"
           "#a = insertelement <2 x float> poison, float #x, i32 0\n"
           "#b = insertelement <2 x float> #a, float #y, i32 1\n"
           "#r = fptrunc <2 x float> #b to #f";
  if (!scalar_is_float(from))
    return scalar_is_signed(from) ? "#r = sitofp #w #x to #f" : "#r = uitofp #w #x to #f";
  return scalar_bits(to) > scalar_bits(from) ? "#r = fpext #w #x to #f"
                                             : "#r = fptrunc #w #x to #f";
}

// One element to fp32, or two from it.
static Pattern fp8_pattern(Mode mode) {
  const char *name = mode.scalar == SCALAR_F8E4B8 || mode.source == SCALAR_F8E4B8 ? "fp8" : "bf8";
  if (!mode.paired)
    return (Pattern){
        .text = "#a = zext i8 #1 to i32\n#r = call float @llvm.amdgcn.cvt.f32.#w(i32 #a, i32 0)\n"
                "#0 = bitcast float #r to i32",
        .word = name};
  return (Pattern){
      .text = "#x = bitcast i32 #1 to float\n#y = bitcast i32 #2 to float\n"
              "#r = call i32 @llvm.amdgcn.cvt.pk.#w.f32(float #x, float #y, i32 0, i1 false)\n"
              "#0 = trunc i32 #r to i16",
      .word = name};
}

static void print_conversion(LlvmPrinter *p, const Instr *instr) {
  if (scalar_bits((Scalar)instr->mode.source) == 8 ||
      scalar_bits((Scalar)instr->mode.scalar) == 8) {
    write_pattern(p, instr, fp8_pattern(instr->mode));
    return;
  }
  Scalar from = (Scalar)instr->mode.source;
  const char *type = scalar_is_float(from)     ? llvm_float_type(from)
                     : scalar_bits(from) == 64 ? "i64"
                                               : "i32";
  write_pattern(p, instr, (Pattern){.text = "#x = bitcast #i #1 to #w", .word = type});
  write_pattern(p, instr, (Pattern){.text = conversion_text(p->ctx, instr->mode), .word = type});
  write_pattern(p, instr, (Pattern){.text = "#0 = bitcast #f #r to #o"});
}

// Bits.

// v_perm_b32 takes a byte for each selector, and the high word first.
static Pattern bits_pattern(const Instr *instr) {
  Scalar field = (Scalar)instr->mode.source;
  int64_t selector = 0;
  switch (instr->op) {
  case T_SELECT: return (Pattern){.text = "#0 = select i1 #1, #o #2, #o #3"};
  case T_EXTEND:
    return (Pattern){"#0 = #w #i #1 to #o",
                     scalar_is_signed((Scalar)instr->mode.scalar) ? "sext" : "zext", 0};
  case T_EXTRACT:
    return (Pattern){"#a = lshr #i #1, #n\n#0 = trunc #i #a to #o", NULL, instr->number};
  case T_FIELD:
    return (Pattern){scalar_bits(field) == 8
                         ? "#a = lshr i32 #1, #n\n#b = trunc i32 #a to i8\n#0 = #w i8 #b to i32"
                         : "#a = lshr i32 #1, #n\n#b = trunc i32 #a to i16\n#0 = #w i16 #b to i32",
                     scalar_is_signed(field) ? "sext" : "zext", instr->number};
  case T_CONCAT:
    return (Pattern){.text = "#a = insertelement <2 x #i> poison, #i #1, i32 0\n#b = insertelement "
                             "<2 x #i> #a, #i #2, i32 1\n#0 = bitcast <2 x #i> #b to #o"};
  case T_MASK_XOR: return (Pattern){.text = "#a = and i32 #1, #2\n#0 = xor i32 #a, #3"};
  case T_PERMUTE:
    for (int i = 0; i < 4; i++) selector |= (int64_t)(instr->number >> 4 * i & 7) << 8 * i;
    return (Pattern){"#0 = call i32 @llvm.amdgcn.perm(i32 #2, i32 #1, i32 #n)", NULL, selector};
  default: return (Pattern){.text = "#0 = bitcast #o #1 to #o"};
  }
}

void print_llvm_arithmetic(LlvmPrinter *p, const Instr *instr) {
  Scalar scalar = (Scalar)instr->mode.scalar;
  if (instr->op >= T_SELECT) write_pattern(p, instr, bits_pattern(instr));
  else if (instr->op == T_CONVERT) print_conversion(p, instr);
  else if (instr->op >= T_FADD || scalar_is_float(scalar)) print_floats(p, instr);
  else if (instr->op == T_SHL || instr->op == T_SHR)
    print_shift(p, instr, scalar_is_signed(scalar));
  else write_pattern(p, instr, integer_pattern(instr, scalar_is_signed(scalar)));
}
