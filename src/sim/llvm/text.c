// text.c: the words, types and operands of a line of LLVM IR.
#include <stdlib.h>

#include "sim/llvm/reader.h"

void llvm_expected(LlvmReader *r, const char *what) {
  fail_as(r->ctx, FAILURE_USAGE, NULL, "line %d of the LLVM IR: expected %s, found '%.24s'",
          r->line, what, r->next);
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_word_character(char c) {
  return ((c | 32) >= 'a' && (c | 32) <= 'z') || is_digit(c) || c == '_' || c == '.' || c == '$' ||
         c == '-' || c == '+';
}

bool llvm_at(LlvmReader *r, const char *text) {
  while (*r->next == ' ' || *r->next == '\t' || *r->next == '\r') r->next++;
  const char *end = *r->next == *text ? after_prefix(r->next, text) : NULL;
  return end && !(is_word_character(*text) && is_word_character(*end));
}

bool llvm_accept(LlvmReader *r, const char *text) {
  if (!llvm_at(r, text)) return false;
  r->next += strlen(text);
  return true;
}

void llvm_expect(LlvmReader *r, const char *text) {
  if (!llvm_accept(r, text)) llvm_expected(r, format_string(r->ctx, "'%s'", text));
}

const char *llvm_word(LlvmReader *r) {
  bool has_sigil = llvm_at(r, "%") || llvm_at(r, "@");
  const char *start = r->next, *end = start + has_sigil;
  if (*end == '"' && strchr(end + 1, '"')) end = strchr(end + 1, '"') + 1;
  else
    while (is_word_character(*end)) end++;
  if (end == start + has_sigil) llvm_expected(r, "a word");
  r->next = end;
  return copy_string(r->ctx, start, end - start);
}

uint64_t llvm_number(LlvmReader *r) {
  char *end;
  uint64_t value = strtoull(r->next, &end, 10);
  if (end == r->next) llvm_expected(r, "a number");
  r->next = end;
  return value;
}

uint64_t llvm_field(const char *line, const char *field, uint64_t otherwise) {
  const char *at = strstr(line, field);
  return at ? strtoull(at + strlen(field), NULL, 10) : otherwise;
}

bool llvm_is_named(const char *name, const char *stem) {
  const char *rest = *name == *stem ? after_prefix(name, stem) : NULL;
  if (!rest || *rest != '.') return rest && !*rest;
  return rest[1] && (is_digit(rest[2]) || after_prefix(rest, ".bf16"));
}

static bool at_any(LlvmReader *r, const char *const *words) {
  while (*words && !llvm_at(r, *words)) words++;
  return *words;
}

void llvm_skip_attributes(LlvmReader *r) {
  static const char *const stops[] = {
      "ptr",   "half", "bfloat",  "float",         "double",   "void",     "true",
      "false", "null", "undef",   "poison",        "splat",    "ptrtoint", "zeroinitializer",
      "label", "asm",  "bitcast", "getelementptr", "inttoptr", NULL};
  while (!at_any(r, stops) && *r->next >= 'a' && *r->next <= 'z' &&
         !(*r->next == 'i' && is_digit(r->next[1]))) {
    if (same_text(llvm_word(r), "align")) llvm_number(r);
    else if (*r->next == '(' && strchr(r->next, ')')) r->next = strchr(r->next, ')') + 1;
  }
}

static LlvmType pointer_type(LlvmReader *r) {
  int space = AMD_FLAT;
  if (llvm_accept(r, "addrspace")) {
    llvm_expect(r, "(");
    space = (int)llvm_number(r);
    llvm_expect(r, ")");
  }
  return (LlvmType){.count = space == AMD_BUFFER ? 2 : 1,
                    .bits = space == AMD_SHARED || space == AMD_PRIVATE ? 32 : 64,
                    .space = space};
}

static LlvmType scalar_type(LlvmReader *r) {
  if (llvm_accept(r, "ptr")) return pointer_type(r);
  PtxType real = llvm_accept(r, "float")    ? PTX_F32
                 : llvm_accept(r, "half")   ? PTX_F16
                 : llvm_accept(r, "bfloat") ? PTX_BF16
                 : llvm_accept(r, "double") ? PTX_F64
                                            : PTX_NONE;
  if (real) return (LlvmType){1, bits_of(real), .real = real};
  if (*r->next != 'i') llvm_expected(r, "a type");
  r->next++;
  uint64_t bits = llvm_number(r);
  if (bits == 128) return (LlvmType){2, 64, .is_i128 = true};
  if (!bits || bits > 64) fail(r->ctx, NULL, "the type on line %d of the LLVM IR", r->line);
  return integer_type((int)bits, 1);
}

LlvmType llvm_type(LlvmReader *r) {
  llvm_skip_attributes(r);
  LlvmType type = {0};
  if (llvm_accept(r, "void")) return type;
  if (llvm_accept(r, "{")) {
    for (; !llvm_accept(r, "}") && type.count < MAX_SLOTS; llvm_accept(r, ","), type.count++)
      scalar_type(r);
    return type;
  }
  if (!llvm_accept(r, "<")) return scalar_type(r);
  uint64_t count = llvm_number(r);
  llvm_expect(r, "x");
  type = scalar_type(r);
  if (!count || count > MAX_SLOTS || type.count != 1) llvm_expected(r, "a smaller vector");
  type.count = (int)count;
  llvm_expect(r, ">");
  return type;
}

// Floats are written as doubles, unless a letter says that their own bits follow.
static uint64_t float_literal(LlvmReader *r, PtxType type) {
  static const Scalar formats[] = {[PTX_F16] = SCALAR_F16,
                                   [PTX_BF16] = SCALAR_BF16,
                                   [PTX_F32] = SCALAR_F32,
                                   [PTX_F64] = SCALAR_F64};
  const char *word = llvm_word(r), *hex = after_prefix(word, "0x");
  if (hex && (*hex == 'H' || *hex == 'R')) return strtoull(hex + 1, NULL, 16);
  bool is_negative = *word == '-';
  uint64_t bits = hex ? strtoull(hex, NULL, 16) : (uint64_t)is_negative << 63;
  if (!hex) {
    PtxLexer lexer = {r->ctx, word + is_negative, word + strlen(word), .line = r->line};
    sim_next_token(&lexer);
    if (lexer.token.kind != PTX_REAL) llvm_expected(r, "a float");
    bits |= lexer.token.value;
  }
  if (type == PTX_F64) return bits;
  return encode_float(formats[type], decode_float(SCALAR_F64, bits), ROUND_NEAREST, false);
}

static LlvmValue named_value(LlvmReader *r, LlvmType type) {
  const char *name = llvm_word(r);
  if (*name == '@') {
    const char *variable = map_get(&r->variables, name, strlen(name));
    if (!variable) return llvm_unsupported(r, type);
    return llvm_scalar(r, type, (Slot){variable, .bits = type.bits});
  }
  const LlvmValue *value = map_get(&r->values, name, strlen(name));
  if (value) return *value;
  r->next -= strlen(name);
  llvm_expected(r, "a value that is defined");
}

// The element of a constant vector, which has no parts of its own.
static Slot read_element(LlvmReader *r) {
  LlvmType type = llvm_type(r);
  if (type.count != 1 || llvm_at(r, "<") || llvm_at(r, "splat")) llvm_expected(r, "an element");
  return llvm_operand(r, type).slots[0];
}

static Slot repeated_constant(LlvmReader *r, LlvmType type) {
  if (llvm_accept(r, "poison") || llvm_accept(r, "undef")) return llvm_poison(type.bits);
  if (llvm_accept(r, "zeroinitializer") || llvm_accept(r, "null") || llvm_accept(r, "false"))
    return llvm_literal(r, type.bits, 0);
  if (llvm_accept(r, "true")) return llvm_literal(r, 1, 1);
  if (!llvm_accept(r, "splat"))
    return llvm_literal(r, type.bits, type.real ? float_literal(r, type.real) : llvm_number(r));
  llvm_expect(r, "(");
  Slot element = read_element(r);
  llvm_expect(r, ")");
  return element;
}

static LlvmValue read_value(LlvmReader *r, LlvmType type) {
  if (llvm_at(r, "%") || llvm_at(r, "@")) return named_value(r, type);
  if (llvm_at(r, "getelementptr") || llvm_at(r, "ptrtoint") || llvm_at(r, "inttoptr")) {
    const char *opcode = llvm_word(r);
    llvm_skip_attributes(r);
    llvm_expect(r, "(");
    LlvmValue value = llvm_read_instruction(r, opcode);
    llvm_expect(r, ")");
    return value;
  }
  if (!type.bits) fail(r->ctx, NULL, "the constant on line %d of the LLVM IR", r->line);
  LlvmValue value = llvm_new_value(r, type);
  if (llvm_accept(r, "<")) {
    for (int i = 0; i < type.count; i++, llvm_accept(r, ",")) value.slots[i] = read_element(r);
    llvm_expect(r, ">");
    return value;
  }
  Slot each = repeated_constant(r, type);
  for (int i = 0; i < type.count; i++) value.slots[i] = each;
  if (type.is_i128) value.slots[1] = llvm_literal(r, 64, -(each.value >> 63));
  return value;
}

LlvmValue llvm_operand(LlvmReader *r, LlvmType type) {
  enum { MAX_NESTING = 16 };
  llvm_skip_attributes(r);
  if (!type.count || ++r->depth > MAX_NESTING) llvm_expected(r, "a simpler operand");
  LlvmValue value = read_value(r, type);
  if (value.type.count != type.count || value.type.bits != type.bits)
    llvm_expected(r, "the type of the operand before");
  r->depth--;
  value.type = type;
  return value;
}

LlvmValue llvm_typed_operand(LlvmReader *r) { return llvm_operand(r, llvm_type(r)); }
