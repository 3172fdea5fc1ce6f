// instructions.c: hands each instruction to its reader, and moves the elements of vectors.
#include "sim/llvm/reader.h"

static LlvmValue next_operand(LlvmReader *r) {
  llvm_expect(r, ",");
  return llvm_typed_operand(r);
}

static LlvmValue read_select(LlvmReader *r) {
  LlvmValue condition = llvm_typed_operand(r), yes = next_operand(r), no = next_operand(r);
  if (no.type.count != yes.type.count) llvm_expected(r, "operands of one type");
  LlvmValue result = llvm_new_value(r, yes.type);
  for (int i = 0; i < yes.type.count; i++)
    result.slots[i] =
        llvm_select(r, condition.slots[i % condition.type.count], yes.slots[i], no.slots[i]);
  return result;
}

static Slot is_index(LlvmReader *r, Slot index, int i) {
  return llvm_compute(r, 1, "setp.eq.%s $, %s, %d", llvm_bits_name(index.bits), index.text, i);
}

static LlvmValue read_extract(LlvmReader *r) {
  LlvmValue x = llvm_typed_operand(r);
  Slot index = next_operand(r).slots[0], element = llvm_poison(x.type.bits);
  for (int i = 0; i < x.type.count; i++)
    if (!index.is_literal) element = llvm_select(r, is_index(r, index, i), x.slots[i], element);
    else if (index.value == (uint64_t)i) element = x.slots[i];
  x.type.count = 1;
  return llvm_scalar(r, x.type, element);
}

static LlvmValue read_insert(LlvmReader *r) {
  LlvmValue x = llvm_typed_operand(r), result = llvm_new_value(r, x.type);
  Slot element = next_operand(r).slots[0], index = next_operand(r).slots[0];
  for (int i = 0; i < x.type.count; i++)
    result.slots[i] = !index.is_literal ? llvm_select(r, is_index(r, index, i), element, x.slots[i])
                      : index.value == (uint64_t)i ? element
                                                   : x.slots[i];
  return result;
}

static LlvmValue read_shuffle(LlvmReader *r) {
  LlvmValue a = llvm_typed_operand(r), b = next_operand(r), mask = next_operand(r);
  uint64_t count = (uint64_t)a.type.count;
  a.type.count = mask.type.count;
  LlvmValue result = llvm_scalar(r, a.type, llvm_poison(a.type.bits));
  for (int i = 0; i < mask.type.count; i++) {
    uint64_t from = mask.slots[i].value;
    if (mask.slots[i].is_literal && from < count + b.type.count)
      result.slots[i] = from < count ? a.slots[from] : b.slots[from - count];
  }
  return result;
}

static LlvmValue read_field(LlvmReader *r) {
  LlvmValue x = llvm_typed_operand(r);
  llvm_expect(r, ",");
  Slot field = x.slots[llvm_number(r) % x.type.count];
  return llvm_scalar(r, integer_type(field.bits, 1), field);
}

static LlvmValue read_integer_comparison(LlvmReader *r) { return llvm_read_comparison(r, false); }
static LlvmValue read_float_comparison(LlvmReader *r) { return llvm_read_comparison(r, true); }

LlvmValue llvm_read_instruction(LlvmReader *r, const char *opcode) {
  static const struct {
    const char *opcode;
    LlvmValue (*read)(LlvmReader *r);
  } readers[] = {{"insertelement", read_insert},    {"extractelement", read_extract},
                 {"shufflevector", read_shuffle},   {"extractvalue", read_field},
                 {"freeze", llvm_typed_operand},    {"select", read_select},
                 {"icmp", read_integer_comparison}, {"fcmp", read_float_comparison},
                 {"call", llvm_read_call},          {"getelementptr", llvm_read_address},
                 {"load", llvm_read_load},          {"store", llvm_read_store},
                 {"atomicrmw", llvm_read_atomic},   {"cmpxchg", llvm_read_exchange},
                 {"fence", llvm_read_fence}};
  for (int i = 0; i < COUNT_OF(readers); i++)
    if (same_text(opcode, readers[i].opcode)) return readers[i].read(r);
  if (!same_text(opcode, "alloca") && !same_text(opcode, "insertvalue")) {
    LlvmValue operands[2] = {llvm_typed_operand(r)}, result;
    if (llvm_accept(r, "to")) return llvm_convert(r, opcode, operands[0], llvm_type(r));
    int count = llvm_accept(r, ",") && !llvm_at(r, "!") ? 2 : 1;
    if (count == 2) operands[1] = llvm_operand(r, operands[0].type);
    if (llvm_elementwise(r, opcode, operands, count, &result)) return result;
  }
  fail(r->ctx, NULL, "%s on line %d of the LLVM IR", opcode, r->line);
}
