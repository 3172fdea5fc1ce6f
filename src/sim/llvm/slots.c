// slots.c: makes slots, and moves bits between them.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "sim/llvm/reader.h"

static int kind_of(int bits) { return bits == 1 ? 0 : log2_floor(register_bits(bits)) - 3; }

LlvmValue llvm_new_value(LlvmReader *r, LlvmType type) {
  return (LlvmValue){type, .slots = NEW_ARRAY(r->ctx, Slot, type.count)};
}

LlvmValue llvm_scalar(LlvmReader *r, LlvmType type, Slot slot) {
  LlvmValue value = llvm_new_value(r, type);
  for (int i = 0; i < type.count; i++) value.slots[i] = slot;
  return value;
}

Slot llvm_register(LlvmReader *r, int bits) {
  int kind = kind_of(bits);
  int number = ++r->register_counts[kind];
  return (Slot){format_string(r->ctx, "%c%d", "phrd"[kind], number), .bits = bits};
}

Slot llvm_poison(int bits) {
  static const char *const unwritten[REGISTER_KINDS] = {"p0", "h0", "r0", "d0"};
  return (Slot){unwritten[kind_of(bits)], .bits = bits};
}

// A guard cannot be a literal, so each kernel sets the registers `yes` and `no`.
Slot llvm_literal(LlvmReader *r, int bits, uint64_t value) {
  value &= low_bits(bits);
  const char *text = bits > 1 ? format_string(r->ctx, "%" PRIu64, value) : value ? "yes" : "no";
  return (Slot){text, bits, .is_literal = true, .value = value};
}

const char *llvm_bits_name(int bits) {
  static const char *const names[REGISTER_KINDS] = {"pred", "b16", "b32", "b64"};
  return names[kind_of(bits)];
}

static void emit_list(LlvmReader *r, const char *result, const char *format, va_list arguments) {
  char text[4096];
  if (vsnprintf(text, sizeof text, format, arguments) >= (int)sizeof text)
    llvm_expected(r, "a shorter instruction");
  const char *rest = text;
  for (const char *dollar; result && (dollar = strchr(rest, '$')); rest = dollar + 1) {
    text_append(&r->code, rest, dollar - rest);
    text_put(&r->code, result);
  }
  text_put(&r->code, rest);
  text_put(&r->code, ";\n");
}

void llvm_emit(LlvmReader *r, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  emit_list(r, NULL, format, arguments);
  va_end(arguments);
}

Slot llvm_compute(LlvmReader *r, int bits, const char *format, ...) {
  Slot result = llvm_register(r, bits);
  va_list arguments;
  va_start(arguments, format);
  emit_list(r, result.text, format, arguments);
  va_end(arguments);
  return result;
}

static Slot keep_low_bits(LlvmReader *r, Slot x, int bits) {
  int from = register_bits(x.bits), to = register_bits(bits);
  if (from != to) x = llvm_compute(r, to, "cvt.u%d.u%d $, %s", to, from, x.text);
  if (bits < to) x = llvm_compute(r, to, "and.b%d $, %s, %" PRIu64, to, x.text, low_bits(bits));
  if (bits == 1) return llvm_compute(r, 1, "setp.ne.u16 $, %s, 0", x.text);
  x.bits = bits;
  return x;
}

Slot llvm_resize(LlvmReader *r, Slot x, int bits, bool is_signed) {
  if (bits == x.bits) return x;
  if (x.is_literal)
    return llvm_literal(r, bits, is_signed ? (uint64_t)sign_extend(x.value, x.bits) : x.value);
  if (bits < x.bits) return keep_low_bits(r, x, bits);
  if (x.bits == 1)
    return llvm_select(r, x, llvm_literal(r, bits, is_signed ? UINT64_MAX : 1),
                       llvm_literal(r, bits, 0));
  int from = register_bits(x.bits), to = register_bits(bits), spare = from - x.bits;
  if (is_signed && spare)
    x = llvm_compute(r, from, "shl.b%d $, %s, %d; shr.s%d $, $, %d", from, x.text, spare, from,
                     spare);
  char sign = is_signed ? 's' : 'u';
  if (from != to) x = llvm_compute(r, to, "cvt.%c%d.%c%d $, %s", sign, to, sign, from, x.text);
  if (is_signed && bits < to) return keep_low_bits(r, x, bits);
  x.bits = bits;
  return x;
}

Slot llvm_select(LlvmReader *r, Slot condition, Slot yes, Slot no) {
  if (yes.bits == 1)
    return llvm_compute(r, 1, "mov.pred $, %s; @%s mov.pred $, %s", no.text, condition.text,
                        yes.text);
  return llvm_compute(r, yes.bits, "selp.%s $, %s, %s, %s", llvm_bits_name(yes.bits), yes.text,
                      no.text, condition.text);
}

const char *llvm_braced(LlvmReader *r, LlvmValue x) {
  Text text = {.ctx = r->ctx};
  for (int i = 0; i < x.type.count; i++)
    text_printf(&text, "%s%s", i ? ", " : "{", x.slots[i].text);
  text_put(&text, "}");
  return text_string(&text);
}

static Slot join(LlvmReader *r, Slot *parts, int count, int bits) {
  if (parts->bits >= 16 && is_power_of_two(bits) && count <= 4) {
    LlvmValue list = {integer_type(parts->bits, count), .slots = parts};
    return llvm_compute(r, bits, "mov.b%d $, %s", bits, llvm_braced(r, list));
  }
  Slot whole = llvm_resize(r, parts[0], bits, false);
  for (int i = 1, width = register_bits(bits); i < count; i++) {
    Slot part = llvm_resize(r, parts[i], bits, false);
    whole = llvm_compute(r, bits, "shl.b%d $, %s, %d; or.b%d $, $, %s", width, part.text,
                         i * parts->bits, width, whole.text);
  }
  return whole;
}

static void split(LlvmReader *r, Slot whole, Slot *parts, int count, int bits) {
  if (bits >= 16 && is_power_of_two(whole.bits)) {
    for (int i = 0; i < count; i++) parts[i] = llvm_register(r, bits);
    LlvmValue list = {integer_type(bits, count), .slots = parts};
    llvm_emit(r, "mov.b%d %s, %s", whole.bits, llvm_braced(r, list), whole.text);
    return;
  }
  for (int i = 0, width = register_bits(whole.bits); i < count; i++) {
    Slot rest =
        i ? llvm_compute(r, width, "shr.u%d $, %s, %d", width, whole.text, i * bits) : whole;
    parts[i] = llvm_resize(r, rest, bits, false);
  }
}

LlvmValue llvm_bitcast(LlvmReader *r, LlvmValue x, LlvmType type) {
  int from = x.type.bits, to = type.bits;
  if (!from || from * x.type.count != to * type.count) llvm_expected(r, "types of one size");
  if (from == to) return (LlvmValue){type, x.slots, x.whole};
  if (x.whole && x.whole->type.bits == to) return (LlvmValue){type, x.whole->slots, NULL};
  if (max_int(from, to) % min_int(from, to)) return llvm_unsupported(r, type);
  LlvmValue result = llvm_new_value(r, type);
  result.whole = duplicate(r->ctx, &x, sizeof x);
  if (to > from)
    for (int i = 0; i < type.count; i++)
      result.slots[i] = join(r, x.slots + i * (to / from), to / from, to);
  else
    for (int i = 0; i < x.type.count; i++)
      split(r, x.slots[i], result.slots + i * (from / to), from / to, to);
  return result;
}

LlvmValue llvm_unsupported(LlvmReader *r, LlvmType type) {
  llvm_emit(r, "unsupported");
  return llvm_scalar(r, type, llvm_poison(type.bits));
}
