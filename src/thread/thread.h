// thread.h: the thread IR, structured SSA for what one thread runs.
//
// A term is a plain string of 1, 8, 16, 32 or 64 bits; the op says how to read it, so a bit cast
// is free. The IR itself holds only arithmetic and control flow. Whatever touches memory or other
// threads is a vendor instruction: a line of the target's text, with its operands and effect.
//
// Every `term_*` function folds, looks for an equal term that is in scope, and hoists out of loops,
// so ask for a term wherever you need it and keep no cache. Unused terms cost nothing.
#ifndef KILN_THREAD_THREAD_H
#define KILN_THREAD_THREAD_H

#include "base/bits.h"
#include "base/list.h"
#include "base/map.h"
#include "base/scalar.h"

// clang-format off
typedef enum {
  // Integers of 32 or 64 bits; AND, OR and XOR take predicates too. A shift's count has 32 bits,
  // and one of the width or more shifts everything out.
  T_ADD, T_SUB, T_MUL, T_MULHI, T_DIV, T_REM, T_MIN, T_MAX, T_AND, T_OR, T_XOR, T_SHL, T_SHR,
  T_MUL_WIDE, // 32 by 32 bits to 64
  T_CLZ, T_POPC, T_BREV,
  T_EQ, T_NE, T_LT, T_LE, // of integers or floats, as the mode says
  // Floats.
  T_FADD, T_FSUB, T_FMUL, T_FDIV, T_FMIN, T_FMAX, T_FMA, T_FNEG, T_FABS, T_ROUND, T_SQRT,
  T_RCP, T_RSQRT, T_EXP2, T_LOG2, T_SIN, T_COS, T_TANH,
  T_CONVERT, // from `mode.source`; paired, it takes one packed operand or two fp32, the low first
  // Bits.
  T_SELECT,
  T_EXTEND,  // to a wider term, by sign if the mode is signed
  T_EXTRACT, // a narrower term, from bit `number`
  T_FIELD,   // 32 bits to 32: the `mode.source` at bit `number`, extended
  T_CONCAT,  // low half, high half
  T_PERMUTE, // byte i of the result is byte (number >> 4 i & 7) of the two operands
  T_MASK_XOR, // x & y ^ z, which chips do in one instruction
  T_COPY,    // a constant, in a register
  // The rest is not built by `term_apply`.
  T_VENDOR,
  T_IF,    // condition; two blocks
  T_LOOP,  // enter?, initial...; its block takes the carried terms and yields (again?, next...)
  T_YIELD, // ends each block of the two above
} TermOp;
// clang-format on

// How an op reads its operands. It has no padding, so memcmp compares modes.
typedef struct {
  uint8_t scalar, source; // Scalars
  uint8_t rounding;       // a Rounding
  bool paired;            // two elements side by side
  bool flush, approximate, keeps_nan;
  bool exact; // a promise that the result needs no rounding
} Mode;

typedef enum {
  EFFECT_WRITES, // stays where it is, always
  EFFECT_READS,  // stays where it is, but is dropped if no result is used
  EFFECT_NONE,   // is also merged with its equals, and hoisted
} Effect;

typedef struct Instr Instr;
typedef struct Block Block;

typedef enum { TERM_COMPUTED, TERM_CONSTANT, TERM_UNDEFINED } TermKind;

typedef struct {
  TermKind kind;
  int bits;
  int id;            // dense, for side tables
  int index;         // among the results or carried terms
  uint64_t possible; // the bits that may be set: a constant's value
  uint64_t limit;    // it is at most this, read as unsigned
  Instr *instr;      // that gives it; NULL for a constant or an undefined term
  Block *block;      // likewise
} Term;

// One instruction of the target, or several lines of them. In the text, with the results numbered
// first and the operands after them:
//
//   $3      a register; constants are moved into one, so print true immediates into the text
//   ${3-6}  the vector {$3, $4, $5, $6}; with one member, a vector of one
//   $[3]    the address [$3+constant]; such an operand may appear in no other form
//   $=      a number that no other instruction has, for labels;  $$ is a dollar sign
//
// An operand need not appear: its register is then merely kept unchanged up to this point, which is
// how a wait guards what is still in flight. An empty text prints nothing.
typedef struct {
  const char *text; // without the last semicolon; it must outlive the compilation
  Effect effect;
  Term *when; // NULL: always. Only for a text of one instruction.
  int operand_count;
  Term *const *operands;
  int result_count;
  int result_bits;        // of each untied result,
  const int *result_list; // or one width for every result
  // The first `tied` results start out as the first `tied` operands, and keep that value where
  // `when` is false. They share registers, round loops and through branches too, if the operand is
  // not used later. Otherwise it is copied just before; an undefined operand needs no copy.
  int tied;
  int version; // the lowest version of the target's language that has it, or 0
} VendorInstr;

// The last two arguments of a function; and the operands in the initialiser of a VendorInstr.
#define TERMS(...) COUNT_OF(((Term *[]){__VA_ARGS__})), ((Term *[]){__VA_ARGS__})
#define WITH_TERMS(...)                                                                            \
  .operand_count = COUNT_OF(((Term *[]){__VA_ARGS__})), .operands = (Term *[]) { __VA_ARGS__ }

struct Instr {
  TermOp op;
  Mode mode;
  bool uniform; // of a branch or loop: all lanes of a warp go the same way
  bool likely;  // of a branch: its first arm is worth hoisting from

  int number;
  int operand_count, result_count;
  Term **operands, **results;
  Block *blocks[2];
  struct {
    const char *text;
    Effect effect;
    int tied, version;
    bool guarded;     // the last operand is its `when`
    int32_t *offsets; // the constant of each address operand; NULL if it has none
  } vendor;
  Span at;
  int position; // set by the passes that need one
  Instr *next;
};

struct Block {
  Block *parent;
  Instr *owner; // NULL for the body
  Instr *first, *last;
  Term **carried; // of a loop: as many as it has results
  int depth;
  bool open; // still being built, so its terms are in scope
};

typedef struct {
  Context *ctx;
  Block *body, *block; // all of it, and where instructions are added
  Span at;
  bool pinned; // while set, new terms are computed right here: neither merged nor hoisted
  int term_count;
  struct TermTable *known;
} Thread;

Thread *new_thread(Context *ctx);

// Constants.

Term *term_constant(Thread *t, int bits, uint64_t value);
Term *term_i32(Thread *t, int64_t value);
Term *term_bool(Thread *t, bool value);
// Any bits. Arithmetic on it is undefined too, and so is never computed.
Term *term_undefined(Thread *t, int bits);

static inline bool is_constant(const Term *x) { return x->kind == TERM_CONSTANT; }
static inline bool is_undefined(const Term *x) { return x->kind == TERM_UNDEFINED; }
static inline bool term_equals(const Term *x, uint64_t value) {
  return is_constant(x) && x->possible == value;
}
static inline bool computed_by(const Term *x, TermOp op) { return x->instr && x->instr->op == op; }
static inline bool is_nonnegative(const Term *x) { return x->limit <= low_bits(x->bits - 1); }

// Is `x` the op of some term and a constant? If so, gives the two.
static inline bool has_constant(const Term *x, TermOp op, Term **rest, uint64_t *constant) {
  if (!computed_by(x, op) || !is_constant(x->instr->operands[1])) return false;
  *rest = x->instr->operands[0];
  *constant = x->instr->operands[1]->possible;
  return true;
}

// What is known of a term's value: see Term.
typedef struct {
  uint64_t possible, limit;
} Bounds;

// The bounds must hold wherever the term is in scope, not just where they were found.
void narrow_bounds(Term *x, Bounds bounds);

// Arithmetic.

// Any op up to T_SELECT; operands that it lacks are NULL.
Term *term_apply(Thread *t, TermOp op, Mode mode, Term *x, Term *y, Term *z);
// An integer op or comparison, read as unsigned or signed; and the same with a constant for `y`.
Term *term_unsigned(Thread *t, TermOp op, Term *x, Term *y);
Term *term_signed(Thread *t, TermOp op, Term *x, Term *y);
Term *term_with(Thread *t, TermOp op, Term *x, int64_t y); // unsigned
// A signed T_DIV or T_REM, with a promise that `x` is not negative.
Term *term_divide_nonnegative(Thread *t, TermOp op, Term *x, Term *y);
Term *term_add(Thread *t, Term *x, Term *y);
Term *term_and(Thread *t, Term *x, Term *y); // NULL stands for a true predicate, here alone
Term *term_not(Thread *t, Term *x);
Term *term_select(Thread *t, Term *condition, Term *x, Term *y);
// `x` as the result plus `*constant`.
Term *split_constant(Thread *t, Term *x, int64_t *constant);

// Bits.

// To any width: extends or truncates. A predicate extends to 0 or 1, and comes from the lowest bit.
Term *term_resize(Thread *t, Term *x, int bits, bool is_signed);
Term *term_extract(Thread *t, Term *x, int first_bit, int bits); // aligned to `bits`, 8 or more
Term *term_mask_xor(Thread *t, Term *word, uint32_t mask, uint32_t flipped);
// Parts of one width (8 or more) side by side, the first lowest; 64 bits at most.
Term *term_pack(Thread *t, int count, Term *const *parts);
// Elements of one width as 32-bit words, a predicate taking a byte; returns how many words. The
// rest of a last word that is not full is undefined.
int pack_words(Thread *t, int count, Term *const *elements, Term **words);
void unpack_words(Thread *t, Term *const *words, int bits, int count, Term **elements);

// Vendor instructions.

// Returns the results. Where `when` is constantly false, nothing is added.
Term **add_vendor(Thread *t, const VendorInstr *instr);
// A pure one with one result.
Term *term_vendor(Thread *t, const char *text, int bits, int count, Term *const *operands);

// Control flow. Terms made inside a block are out of scope after it: pass them out by yielding.

Instr *begin_if(Thread *t, Term *condition);
void begin_else(Thread *t, Instr *branch, int count, Term *const *yielded);
// `begin_else` may be left out if nothing is yielded. Returns the results.
Term **end_if(Thread *t, Instr *branch, Term *const *yielded);
// A loop that runs if `enter` holds (NULL: always), and then while `again` does. Inside, the terms
// are `loop->blocks[0]->carried`. The results are the last `next`, or `initial` if it never ran.
Instr *begin_loop(Thread *t, Term *enter, int count, Term *const *initial);
Term **end_loop(Thread *t, Instr *loop, Term *again, Term *const *next);

#endif
