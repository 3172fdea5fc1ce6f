// reader.h: reads the LLVM IR of AMD's kernels, by rewriting it in the simulator's dialect of PTX.
//
// A value is a list of slots, one for each element, so moving elements between vectors writes no
// code. A slot is a literal or a register of 1, 16, 32 or 64 bits, with zeros above its own bits.
// Poison is a register that nothing writes, which the check for undefined values then follows.
#ifndef KILN_SIM_LLVM_READER_H
#define KILN_SIM_LLVM_READER_H

#include <string.h>

#include "base/bits.h"
#include "base/text.h"
#include "sim/load/syntax.h"

enum { MAX_SLOTS = 1024, REGISTER_KINDS = 4 };
enum { AMD_FLAT, AMD_GLOBAL, AMD_SHARED = 3, AMD_CONSTANT, AMD_PRIVATE, AMD_BUFFER = 8 };

// A buffer has two slots of 64 bits: its address and its size. An i128 has two as well.
typedef struct {
  int count;    // of slots; none for void
  int bits;     // of each; none for a structure
  PtxType real; // PTX_NONE for integers and pointers
  int space;    // of a pointer
  bool is_i128;
} LlvmType;

typedef struct {
  const char *text;
  int bits;
  bool is_literal, is_phi;
  uint64_t value;
} Slot;

typedef struct LlvmValue {
  LlvmType type;
  Slot *slots;
  const struct LlvmValue *whole; // the same bits in slots of another size, if they are at hand
} LlvmValue;

typedef struct {
  Context *ctx;
  const char *next; // in the current line, which ends in a zero byte
  int line, depth;
  Text code;
  Map values, variables;
  int register_counts[REGISTER_KINDS];
} LlvmReader;

// text.c: words, types and operands.

_Noreturn void llvm_expected(LlvmReader *r, const char *what);
// Each first skips spaces.
bool llvm_at(LlvmReader *r, const char *text);
bool llvm_accept(LlvmReader *r, const char *text);
void llvm_expect(LlvmReader *r, const char *text);
// A keyword, a number, or a name with its sigil.
const char *llvm_word(LlvmReader *r);
uint64_t llvm_number(LlvmReader *r);
// Skips flags and attributes, up to a type or an operand.
void llvm_skip_attributes(LlvmReader *r);
LlvmType llvm_type(LlvmReader *r);
LlvmValue llvm_operand(LlvmReader *r, LlvmType type);
LlvmValue llvm_typed_operand(LlvmReader *r);
// Whether an intrinsic is `stem`, with or without the names of types after it.
bool llvm_is_named(const char *name, const char *stem);
// The number that follows `field` in a line, or `otherwise`.
uint64_t llvm_field(const char *line, const char *field, uint64_t otherwise);

// slots.c: writing code.

static inline LlvmType integer_type(int bits, int count) {
  return (LlvmType){.count = count, .bits = bits};
}
static inline int register_bits(int bits) { return bits <= 16 ? 16 : bits <= 32 ? 32 : 64; }

LlvmValue llvm_new_value(LlvmReader *r, LlvmType type);
LlvmValue llvm_scalar(LlvmReader *r, LlvmType type, Slot slot);
Slot llvm_register(LlvmReader *r, int bits);
Slot llvm_literal(LlvmReader *r, int bits, uint64_t value);
Slot llvm_poison(int bits);
// The type by which a slot is moved.
const char *llvm_bits_name(int bits);
void llvm_emit(LlvmReader *r, const char *format, ...) PRINTF_LIKE(2, 3);
// Writes statements in which `$` is a new register, and returns that.
Slot llvm_compute(LlvmReader *r, int bits, const char *format, ...) PRINTF_LIKE(3, 4);
Slot llvm_resize(LlvmReader *r, Slot x, int bits, bool is_signed);
Slot llvm_select(LlvmReader *r, Slot condition, Slot yes, Slot no);
LlvmValue llvm_bitcast(LlvmReader *r, LlvmValue x, LlvmType type);
// Slots as a list in braces.
const char *llvm_braced(LlvmReader *r, LlvmValue x);
// Faults if it is reached.
LlvmValue llvm_unsupported(LlvmReader *r, LlvmType type);

// arithmetic.c

// Instructions and intrinsics that work on each element alone. False if `name` is none of them.
bool llvm_elementwise(LlvmReader *r, const char *name, const LlvmValue *arguments, int count,
                      LlvmValue *result);
LlvmValue llvm_convert(LlvmReader *r, const char *opcode, LlvmValue x, LlvmType type);
LlvmValue llvm_read_comparison(LlvmReader *r, bool is_float);

// access.c: each reads what follows its opcode.

LlvmValue llvm_read_address(LlvmReader *r);
LlvmValue llvm_read_load(LlvmReader *r);
LlvmValue llvm_read_store(LlvmReader *r);
LlvmValue llvm_read_atomic(LlvmReader *r);
LlvmValue llvm_read_exchange(LlvmReader *r);
LlvmValue llvm_read_fence(LlvmReader *r);

typedef struct {
  const char *name; // after "llvm.", or after the part that chose its reader
  LlvmType type;
  const LlvmValue *arguments;
  int count;
} LlvmCall;

LlvmValue llvm_buffer_access(LlvmReader *r, LlvmCall call);

// calls.c and instructions.c

LlvmValue llvm_read_call(LlvmReader *r);
// Any instruction but a phi or the end of a block.
LlvmValue llvm_read_instruction(LlvmReader *r, const char *opcode);

static inline bool same_text(const char *a, const char *b) { return !strcmp(a, b); }
// What follows the prefix, or NULL.
static inline const char *after_prefix(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

#endif
