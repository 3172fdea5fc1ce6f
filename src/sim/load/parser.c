// parser.c: reads a module's directives and statements, and gives every variable its address.
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "base/text.h"
#include "sim/load/syntax.h"

enum { MAX_NESTING = 64, MAX_VARIABLE_BYTES = 1 << 30, MAX_REGISTERS = 1 << 24 };

typedef struct {
  PtxLexer lexer;
  PtxSyntax *syntax;
  Context *ctx;
  SimModule *module;
  PtxScope *scope;
  PtxSymbol *function;
  PtxKernel *kernel;
  size_t module_shared_bytes;
  int file, line, column;
  Word origin;
  int origin_line;
  int depth;
} Parser;

// What stands before the name in a declaration.
typedef struct {
  bool is_register, is_extern, is_constant;
  Space space;
  PtxType type;
  uint64_t alignment, vector;
} Declaration;

static PtxToken advance(Parser *p) {
  PtxToken token = p->lexer.token;
  sim_next_token(&p->lexer);
  return token;
}

static bool at(const Parser *p, const char *text) { return sim_word_is(p->lexer.token.text, text); }

static bool at_directive(const Parser *p) {
  return p->lexer.token.kind == PTX_WORD && p->lexer.token.text.bytes[0] == '.';
}

static bool accept(Parser *p, const char *text) {
  if (!at(p, text)) return false;
  advance(p);
  return true;
}

static _Noreturn void expected(Parser *p, const char *what) {
  const PtxToken *token = &p->lexer.token;
  if (token->kind == PTX_END) sim_malformed(p->ctx, token->line, "expected %s at the end", what);
  sim_malformed(p->ctx, token->line, "expected %s, found '%.*s'", what, token->text.length,
                token->text.bytes);
}

static void expect(Parser *p, const char *text) {
  if (!accept(p, text)) expected(p, format_string(p->ctx, "'%s'", text));
}

static Word expect_name(Parser *p) {
  if (p->lexer.token.kind != PTX_WORD) expected(p, "a name");
  return advance(p).text;
}

static uint64_t expect_count(Parser *p) {
  if (p->lexer.token.kind != PTX_INTEGER || p->lexer.token.value > INT32_MAX)
    expected(p, "a count");
  return advance(p).value;
}

static void skip_line(Parser *p, int line) {
  while (p->lexer.token.kind != PTX_END && p->lexer.token.line == line) advance(p);
}

static void skip_past(Parser *p, const char *text) {
  while (p->lexer.token.kind != PTX_END && !at(p, text)) advance(p);
  expect(p, text);
}

static void nest(Parser *p) {
  if (++p->depth > MAX_NESTING) expected(p, "less nesting");
}

PtxType sim_type_named(Word name) {
  for (int type = PTX_PRED; type < PTX_TYPE_COUNT; type++)
    if (sim_word_is(name, ptx_types[type].name)) return (PtxType)type;
  return PTX_NONE;
}

const PtxSymbol *sim_find_symbol(const PtxScope *scope, Word name, int *index) {
  int stem = name.length, number = 0;
  for (int unit = 1; stem > 1 && unit <= MAX_REGISTERS; unit *= 10, stem--) {
    if (name.bytes[stem - 1] < '0' || name.bytes[stem - 1] > '9') break;
    number += unit * (name.bytes[stem - 1] - '0');
  }
  for (; scope; scope = scope->parent) {
    const PtxSymbol *family = map_get(&scope->families, name.bytes, stem);
    *index = number;
    if (family && stem < name.length && number < family->count) return family;
    const PtxSymbol *symbol = map_get(&scope->names, name.bytes, name.length);
    *index = 0;
    if (symbol) return symbol;
  }
  return NULL;
}

static PtxSymbol *declare(Parser *p, Word name, SymbolKind kind) {
  PtxSymbol *symbol = NEW(p->ctx, PtxSymbol);
  symbol->kind = kind;
  Map *names = kind == SYMBOL_REGISTER && at(p, "<") ? &p->scope->families : &p->scope->names;
  void **slot = map_slot(p->ctx, names, name.bytes, name.length);
  if (*slot && kind == SYMBOL_LABEL)
    sim_malformed(p->ctx, p->lexer.line, "'%.*s' is defined twice", name.length, name.bytes);
  return *slot = symbol;
}

static void open_scope(Parser *p) {
  PtxScope *scope = NEW(p->ctx, PtxScope);
  scope->parent = p->scope;
  p->scope = scope;
}

static Term parse_term(Parser *p);

static Term parse_items(Parser *p, TermKind kind, const char *closer) {
  LIST(Term) items = {0};
  nest(p);
  if (!at(p, closer)) do
      PUSH(p->ctx, items, parse_term(p));
    while (accept(p, ","));
  expect(p, closer);
  p->depth--;
  return (Term){.kind = kind, .items = items.items, .count = items.count};
}

static Term parse_atom(Parser *p) {
  bool negated = accept(p, "!"), minus = accept(p, "-");
  PtxTokenKind kind = p->lexer.token.kind;
  if (kind != PTX_INTEGER && kind != PTX_REAL && (kind != PTX_WORD || minus))
    expected(p, "an operand");
  PtxToken token = advance(p);
  if (kind == PTX_WORD) return (Term){.kind = TERM_NAME, .name = token.text, .negated = negated};
  if (kind == PTX_REAL)
    return (Term){.kind = TERM_REAL,
                  .value = token.value ^ (uint64_t)minus << (token.real_bits - 1),
                  .real_bits = token.real_bits};
  uint64_t value = minus ? -token.value : token.value;
  return (Term){.kind = TERM_INTEGER, .value = negated ? !value : value};
}

static Term parse_term(Parser *p) {
  if (accept(p, "{")) return parse_items(p, TERM_VECTOR, "}");
  if (accept(p, "(")) return parse_items(p, TERM_VECTOR, ")");
  if (accept(p, "[")) return parse_items(p, TERM_ADDRESS, "]");
  Term term = parse_atom(p);
  while (accept(p, "+") || at(p, "-")) {
    if (p->lexer.token.kind == PTX_WORD) expected(p, "an offset");
    term.value += parse_atom(p).value;
  }
  if (!accept(p, "|")) return term;
  Term pair[2] = {term, parse_atom(p)};
  return (Term){.kind = TERM_PAIR, .items = duplicate(p->ctx, pair, sizeof pair), .count = 2};
}

static void read_attribute(Parser *p, Declaration *d, Word word, bool *is_pointer) {
  if (sim_word_is(word, "ptr")) *is_pointer = true;
  else if (sim_word_is(word, "align") && *is_pointer) expect_count(p);
  else if (*is_pointer) return; // the rest describes what it points to
  else if (sim_word_is(word, "align")) d->alignment = expect_count(p);
  else if (sim_word_is(word, "reg")) d->is_register = true;
  else if (sim_word_is(word, "shared")) d->space = SPACE_SHARED;
  else if (sim_word_is(word, "local")) d->space = SPACE_LOCAL;
  else if (sim_word_is(word, "param")) d->space = SPACE_PARAM;
  else if (sim_word_is(word, "global")) d->space = SPACE_GLOBAL;
  else if (sim_word_is(word, "const")) d->space = SPACE_GLOBAL, d->is_constant = true;
  else if (sim_word_is(word, "v2") || sim_word_is(word, "v4")) d->vector = word.bytes[1] - '0';
  else if (!(d->type = sim_type_named(word)))
    sim_malformed(p->ctx, p->lexer.line, "unknown directive '.%.*s'", word.length, word.bytes);
}

static Declaration parse_attributes(Parser *p) {
  Declaration d = {.vector = 1};
  bool is_pointer = false;
  while (at_directive(p)) {
    Word all = advance(p).text;
    for (int start = 1, end = 1; start < all.length; start = ++end) {
      while (end < all.length && all.bytes[end] != '.') end++;
      read_attribute(p, &d, (Word){all.bytes + start, end - start}, &is_pointer);
    }
  }
  if (!d.type || (!d.space && !d.is_register)) expected(p, "a state space and a type");
  if (!d.alignment) d.alignment = divide_up(bits_of(d.type), 8) * d.vector;
  if (!is_power_of_two(d.alignment)) expected(p, "an alignment that is a power of two");
  return d;
}

static uint64_t place(size_t *used, uint64_t size, uint64_t alignment) {
  uint64_t offset = (*used + alignment - 1) & -alignment;
  *used = offset + size;
  return offset;
}

static void place_global(Parser *p, const Declaration *d, PtxSymbol *symbol, Word name) {
  Term values = {.kind = TERM_VECTOR};
  if (accept(p, "=")) values = parse_term(p);
  const Term *items = values.kind == TERM_VECTOR ? values.items : &values;
  size_t count = values.kind == TERM_VECTOR ? values.count : 1;
  size_t unit = divide_up(bits_of(d->type), 8);
  if (symbol->size < count * unit) symbol->size = count * unit;
  Context *lasting = &p->module->ctx;
  size_t start = (uintptr_t)allocate(lasting, symbol->size + d->alignment, 1);
  symbol->address = place(&start, 0, d->alignment);
  for (size_t i = 0; i < count; i++) {
    bool fits = items[i].kind == TERM_REAL ? items[i].real_bits == bits_of(d->type)
                                           : items[i].kind == TERM_INTEGER && unit <= 8;
    if (!fits) fail(p->ctx, NULL, "the initial value of '%.*s'", name.length, name.bytes);
    memcpy((char *)symbol->address + i * unit, &items[i].value, unit);
  }
  PUSH(lasting, p->module->variables,
       (SimRange){(void *)symbol->address, symbol->size,
                  copy_string(lasting, name.bytes, name.length), d->is_constant});
}

static void place_shared(Parser *p, const Declaration *d, PtxSymbol *symbol) {
  symbol->is_dynamic = d->is_extern;
  size_t *used = p->kernel ? &p->kernel->static_shared_bytes : &p->module_shared_bytes;
  if (!d->is_extern) symbol->address = place(used, symbol->size, d->alignment);
  else if (d->alignment > p->module->dynamic_alignment) p->module->dynamic_alignment = d->alignment;
}

static PtxSymbol *declare_register(Parser *p, const Declaration *d, Word name) {
  PtxSymbol *symbol = declare(p, name, SYMBOL_REGISTER);
  symbol->type = d->vector == 1 ? d->type : PTX_NONE;
  symbol->first = p->syntax->register_count;
  uint64_t count = 0;
  if (accept(p, "<")) count = expect_count(p), expect(p, ">");
  if (count + symbol->first >= MAX_REGISTERS) expected(p, "fewer registers");
  symbol->count = (int)count;
  p->syntax->register_count += max_int(symbol->count, 1) * (d->type == PTX_B128 ? 2 : 1);
  return symbol;
}

// A kernel's parameters are left for the caller to place. Other parameters live in local memory.
static PtxSymbol *parse_declarator(Parser *p, const Declaration *d, bool of_kernel) {
  Word name = expect_name(p);
  if (d->is_register) return declare_register(p, d, name);
  PtxSymbol *symbol = declare(p, name, SYMBOL_VARIABLE);
  symbol->space = d->space == SPACE_PARAM && !of_kernel ? SPACE_LOCAL : d->space;
  symbol->size = divide_up(bits_of(d->type), 8) * d->vector;
  while (accept(p, "[")) {
    symbol->size *= at(p, "]") ? 0 : expect_count(p);
    if (symbol->size > MAX_VARIABLE_BYTES) expected(p, "a smaller variable");
    expect(p, "]");
  }
  if (symbol->space == SPACE_GLOBAL) place_global(p, d, symbol, name);
  else if (symbol->space == SPACE_SHARED) place_shared(p, d, symbol);
  else if (symbol->space == SPACE_LOCAL)
    symbol->address = place(&p->module->local_bytes, symbol->size, d->alignment);
  return symbol;
}

static void parse_declaration(Parser *p, bool is_extern) {
  Declaration d = parse_attributes(p);
  d.is_extern = is_extern;
  do parse_declarator(p, &d, false);
  while (accept(p, ","));
  expect(p, ";");
}

static void parse_file(Parser *p, int line) {
  int number = (int)expect_count(p);
  if (p->lexer.token.kind != PTX_STRING) expected(p, "a path");
  Text path = {.ctx = &p->module->ctx};
  while (p->lexer.token.kind == PTX_STRING) {
    Word quoted = advance(p).text;
    if (path.length) text_put(&path, "/");
    for (int i = 1; i < quoted.length - 1; i++) {
      i += quoted.bytes[i] == '\\';
      text_append(&path, quoted.bytes + i, 1);
    }
  }
  *map_slot(p->ctx, &p->syntax->paths, &number, sizeof number) = (void *)text_string(&path);
  skip_line(p, line);
}

static void parse_position(Parser *p, int line) {
  p->file = (int)expect_count(p);
  p->line = (int)expect_count(p);
  p->column = (int)expect_count(p);
  if (at(p, ",")) skip_line(p, line);
}

static Statement new_statement(const Parser *p) {
  return (Statement){.scope = p->scope,
                     .function = p->function,
                     .file = p->file,
                     .line = p->line,
                     .column = p->column,
                     .origin = p->origin,
                     .ptx_line = p->origin.length ? p->origin_line : p->lexer.token.line};
}

static void parse_statement(Parser *p) {
  Statement statement = new_statement(p);
  if (accept(p, "@")) statement.guard = parse_atom(p);
  statement.opcode = expect_name(p);
  if (accept(p, ":")) {
    PtxSymbol *label = declare(p, statement.opcode, SYMBOL_LABEL);
    label->first = p->syntax->statements.count;
    if (accept(p, ".branchtargets")) label->targets = parse_items(p, TERM_VECTOR, ";");
    else if (accept(p, ".callprototype") || accept(p, ".calltargets")) skip_past(p, ";");
    return;
  }
  Term terms = parse_items(p, TERM_VECTOR, ";");
  statement.terms = terms.items;
  statement.term_count = terms.count;
  PUSH(p->ctx, p->syntax->statements, statement);
}

static void parse_block(Parser *p) {
  nest(p);
  open_scope(p);
  while (!accept(p, "}")) {
    int line = p->lexer.token.line;
    if (accept(p, "{")) parse_block(p);
    else if (accept(p, ";")) continue;
    else if (!at_directive(p)) parse_statement(p);
    else if (accept(p, ".loc")) parse_position(p, line);
    else if (p->module->has_waves && accept(p, ".origin"))
      p->origin_line = (int)expect_count(p), p->origin = expect_name(p);
    else if (accept(p, ".pragma")) skip_past(p, ";");
    else parse_declaration(p, accept(p, ".extern"));
  }
  p->scope = p->scope->parent;
  p->depth--;
}

static void parse_body(Parser *p) {
  p->file = p->line = p->column = 0;
  expect(p, "{");
  parse_block(p);
  Statement end = new_statement(p);
  end.opcode = (Word){"ret", 3};
  PUSH(p->ctx, p->syntax->statements, end);
}

static void parse_tuning(Parser *p, PtxKernel *kernel) {
  while (at_directive(p)) {
    if (accept(p, ".pragma")) {
      skip_past(p, ";");
      continue;
    }
    Word name = advance(p).text;
    unsigned values[3] = {1, 1, 1};
    for (int i = 0; i < 3 && p->lexer.token.kind == PTX_INTEGER; i++, accept(p, ","))
      values[i] = (unsigned)expect_count(p);
    if (sim_word_is(name, ".reqntid")) memcpy(kernel->required_threads, values, sizeof values);
    if (sim_word_is(name, ".reqnctapercluster")) memcpy(kernel->cluster, values, sizeof values);
    if (sim_word_is(name, ".maxntid")) kernel->max_threads = values[0] * values[1] * values[2];
    if (sim_word_is(name, ".maxnreg")) kernel->max_registers = values[0];
  }
}

static void parse_kernel(Parser *p) {
  Context *lasting = &p->module->ctx;
  PtxKernel *kernel = p->kernel = NEW(lasting, PtxKernel);
  Word name = expect_name(p);
  LIST(SimParameter) parameters = {0};
  open_scope(p);
  if (accept(p, "("))
    for (; !accept(p, ")"); accept(p, ",")) {
      Declaration d = parse_attributes(p);
      PtxSymbol *symbol = parse_declarator(p, &d, true);
      symbol->address = place(&kernel->entry.parameter_bytes, symbol->size, d.alignment);
      PUSH(lasting, parameters, (SimParameter){symbol->address, symbol->size});
    }
  kernel->entry.name = copy_string(lasting, name.bytes, name.length);
  kernel->entry.parameters = parameters.items;
  kernel->entry.parameter_count = parameters.count;
  kernel->start = p->syntax->statements.count;
  kernel->static_shared_bytes = p->module_shared_bytes;
  parse_tuning(p, kernel);
  parse_body(p);
  PUSH(lasting, p->module->kernels, kernel);
  p->scope = p->scope->parent;
  p->kernel = NULL;
}

static SymbolList parse_formals(Parser *p) {
  SymbolList formals = {0};
  if (accept(p, "("))
    for (; !accept(p, ")"); accept(p, ",")) {
      Declaration d = parse_attributes(p);
      PUSH(p->ctx, formals, parse_declarator(p, &d, false));
    }
  return formals;
}

static void parse_function(Parser *p) {
  PtxScope *outer = p->scope;
  open_scope(p);
  PtxSymbol *function = NEW(p->ctx, PtxSymbol);
  function->kind = SYMBOL_FUNCTION;
  function->results = parse_formals(p);
  Word name = expect_name(p);
  function->parameters = parse_formals(p);
  parse_tuning(p, &(PtxKernel){0});
  function->is_defined = !accept(p, ";");
  void **slot = map_slot(p->ctx, &outer->names, name.bytes, name.length);
  if (!*slot || function->is_defined) *slot = function;
  if (function->is_defined) {
    function->first = p->syntax->statements.count;
    function->link = p->syntax->register_count++;
    p->module->function_count++;
    p->function = function;
    parse_body(p);
    p->function = NULL;
  }
  p->scope = outer;
}

static void parse_target(Parser *p, int line) {
  Word name = expect_name(p);
  p->module->architecture = 0;
  for (int i = 3; i < min_int(name.length, 7) && name.bytes[i] <= '9'; i++)
    p->module->architecture = p->module->architecture * 10 + name.bytes[i] - '0';
  skip_line(p, line);
}

static void parse_top_level(Parser *p) {
  int line = p->lexer.token.line;
  bool is_extern = accept(p, ".extern");
  while (accept(p, ".visible") || accept(p, ".weak") || accept(p, ".common")) continue;
  if (accept(p, ".version") || accept(p, ".address_size")) advance(p);
  else if (accept(p, ".target")) parse_target(p, line);
  else if (accept(p, ".file")) parse_file(p, line);
  else if (accept(p, ".section")) skip_past(p, "}");
  else if (accept(p, ".pragma")) skip_past(p, ";");
  else if (accept(p, ".entry")) parse_kernel(p);
  else if (accept(p, ".func")) parse_function(p);
  else if (at_directive(p)) parse_declaration(p, is_extern);
  else expected(p, "a directive");
}

void sim_parse(PtxSyntax *syntax, const char *text, size_t length) {
  Parser p = {.lexer = {.ctx = syntax->ctx, .next = text, .end = text + length, .line = 1},
              .syntax = syntax,
              .ctx = syntax->ctx,
              .module = syntax->module};
  open_scope(&p);
  advance(&p);
  while (p.lexer.token.kind != PTX_END) parse_top_level(&p);
  if (!p.module->architecture) expected(&p, "a .target directive");
}
