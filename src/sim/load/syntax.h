// syntax.h: PTX text as statements and scopes, which live only until they are decoded.
#ifndef KILN_SIM_LOAD_SYNTAX_H
#define KILN_SIM_LOAD_SYNTAX_H

#include "base/map.h"
#include "sim/program.h"

typedef struct {
  const char *bytes;
  int length;
} Word;

typedef enum { PTX_END, PTX_WORD, PTX_INTEGER, PTX_REAL, PTX_STRING, PTX_MARK } PtxTokenKind;

// A word runs on through dots and double colons, so an opcode with its modifiers is one token.
typedef struct {
  PtxTokenKind kind;
  Word text;
  uint64_t value; // an integer, or the bits of a real
  int real_bits;  // 32 or 64
  int line;
} PtxToken;

typedef struct {
  Context *ctx;
  const char *next, *end;
  int line;
  PtxToken token;
} PtxLexer;

void sim_next_token(PtxLexer *lexer);
bool sim_word_is(Word word, const char *text);
// Fails the whole load.
_Noreturn void sim_malformed(Context *ctx, int line, const char *format, ...) PRINTF_LIKE(3, 4);

typedef enum {
  TERM_NAME,
  TERM_INTEGER,
  TERM_REAL,
  TERM_VECTOR,  // {a, b} or (a, b)
  TERM_PAIR,    // a|b
  TERM_ADDRESS, // [a + n] or [a, {b, c}]
} TermKind;

typedef struct Term {
  TermKind kind;
  Word name;
  uint64_t value; // a literal's bits, or what is added to a name
  int real_bits;
  bool negated;
  struct Term *items;
  int count;
} Term;

typedef enum { SYMBOL_REGISTER, SYMBOL_VARIABLE, SYMBOL_LABEL, SYMBOL_FUNCTION } SymbolKind;

typedef LIST(struct PtxSymbol *) SymbolList;

typedef struct PtxSymbol {
  SymbolKind kind;
  PtxType type;
  int first, count; // registers by number, or a label's or function's first statement
  Space space;
  uint64_t address, size;
  bool is_dynamic; // shared memory that the launch sizes
  bool is_defined; // a function with a body
  SymbolList parameters, results;
  Term targets; // of a label that names a jump table
  int link;     // a function's register for its return address
} PtxSymbol;

typedef struct PtxScope {
  Map names, families; // a family is registers such as `%r<8>`, by their stem
  struct PtxScope *parent;
} PtxScope;

typedef struct {
  Word opcode;
  Word origin; // the instruction that it was translated from, if any
  Term guard;  // no name: none
  Term *terms;
  int term_count;
  const PtxScope *scope;
  const PtxSymbol *function; // NULL in a kernel
  int file, line, column, ptx_line;
} Statement;

typedef struct {
  Context *ctx;
  SimModule *module;
  LIST(Statement) statements;
  Map paths; // by file number
  int register_count;
} PtxSyntax;

// Fills `syntax`, and the module's kernels and variables.
void sim_parse(PtxSyntax *syntax, const char *text, size_t length);
// The symbol that a name means, or NULL. For one of `%r<8>`, `index` says which.
const PtxSymbol *sim_find_symbol(const PtxScope *scope, Word name, int *index);
PtxType sim_type_named(Word name);

// Makes one instruction of each statement. Operands hold register numbers, which count down from
// -1 for presets.
void sim_decode_module(PtxSyntax *syntax);
// Replaces register numbers by rows.
void sim_assign_rows(PtxSyntax *syntax);

#endif
