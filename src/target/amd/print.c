// print.c: a thread as a module of LLVM IR: blocks and phis, declarations and source positions.
//
// Every path that a phi names ends in a block of its own, so its label is known beforehand.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "target/amd/printer.h"

// The metadata that every module with positions has.
enum { META_VERSION, META_UNIT, META_FILE, META_TYPE, META_KERNEL, META_FIRST_FREE };

// Lines.

static size_t argument_length(const char *argument) {
  size_t length = 0;
  for (int depth = 0; depth || !strchr(",)", argument[length]); length++)
    depth += (argument[length] == '(') - (argument[length] == ')');
  return length;
}

// Declares the intrinsic that a line calls, with the types that the call spells out.
static void declare_callee(LlvmPrinter *p, const char *line) {
  const char *name = strstr(line, " @llvm."), *type = strstr(line, "call ");
  if (!name || !type) return;
  const char *arguments = strchr(name, '(') + 1;
  void **is_declared = map_slot(p->ctx, &p->declared, name, (size_t)(arguments - name));
  if (*is_declared) return;
  *is_declared = p;
  type += strlen(strstr(line, "call contract ") ? "call contract " : "call ");
  text_printf(&p->declarations, "declare %.*s", (int)(arguments - type), type);
  while (*arguments != ')') {
    size_t length = argument_length(arguments), type_length = length;
    while (arguments[--type_length] != ' ') {
    }
    text_append(&p->declarations, arguments, type_length);
    arguments += length;
    if (*arguments == ',') text_append(&p->declarations, arguments++, 1);
  }
  text_put(&p->declarations, ")\n");
}

static void end_line(LlvmPrinter *p) {
  const char *line = text_string(&p->line);
  bool is_label = line[p->line.length - 1] == ':';
  declare_callee(p, line);
  if (!is_label) text_put(&p->body, "  ");
  text_put(&p->body, line);
  if (p->location && !is_label) text_printf(&p->body, ", !dbg !%d", p->location);
  text_put(&p->body, "\n");
  p->line.length = 0;
}

void llvm_write(LlvmPrinter *p, const char *text, size_t length) {
  for (const char *end; (end = memchr(text, '\n', length)); text = end + 1) {
    text_append(&p->line, text, (size_t)(end - text));
    end_line(p);
    length -= (size_t)(end + 1 - text);
  }
  text_append(&p->line, text, length);
}

void llvm_printf(LlvmPrinter *p, const char *format, ...) {
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  REQUIRE(p->ctx, NULL, length < (int)sizeof text);
  llvm_write(p, text, (size_t)length);
}

void llvm_write_term(LlvmPrinter *p, const Term *x) {
  if (x->instr) llvm_printf(p, "%%v%d", x->id);
  else if (x->bits == 1) llvm_printf(p, "%s", term_equals(x, 1) ? "true" : "false");
  else llvm_printf(p, "%lld", is_constant(x) ? (long long)sign_extend(x->possible, x->bits) : 0);
}

// Positions.

static void put_quoted(Text *out, const char *string) {
  text_put(out, "\"");
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\') text_printf(out, "\\%02X", *c);
    else text_append(out, (const char *)c, 1);
  }
  text_put(out, "\"");
}

static void print_file(Text *out, int number, const char *path) {
  text_printf(out, "!%d = !DIFile(filename: ", number);
  put_quoted(out, path);
  text_put(out, ", directory: \"\")\n");
}

static int scope_of(LlvmPrinter *p, const char *path) {
  void **known = map_slot(p->ctx, &p->scopes, path, strlen(path));
  if (!*known) {
    int file = p->metadata_count++, scope = p->metadata_count++;
    print_file(&p->metadata, file, path);
    text_printf(&p->metadata,
                "!%d = !DILexicalBlockFile(scope: !%d, file: !%d, discriminator: 0)\n", scope,
                META_KERNEL, file);
    *known = (void *)(intptr_t)scope;
  }
  return (int)(intptr_t)*known;
}

static void set_position(LlvmPrinter *p, Span at) {
  if (!at || !at->source || !p->kernel->options.line_info) return;
  int key[] = {scope_of(p, at->source->path), at->line};
  void **known = map_slot(p->ctx, &p->locations, key, sizeof key);
  if (!*known) {
    *known = (void *)(intptr_t)p->metadata_count;
    text_printf(&p->metadata, "!%d = !DILocation(line: %d, column: %d, scope: !%d)\n",
                p->metadata_count++, at->line, at->column + 1, key[0]);
  }
  p->location = (int)(intptr_t)*known;
}

// Vendor instructions.

typedef struct {
  char kind;        // what follows the dollar sign
  long first, last; // of the terms that it names
  const char *end;
} Reference;

static Reference parse_reference(const char *dollar) {
  Reference r = {.kind = dollar[1], .end = dollar + 2};
  if (r.kind == '$' || r.kind == '=') return r;
  bool is_enclosed = r.kind == '[' || r.kind == '{';
  char *end;
  r.first = r.last = strtol(dollar + 1 + is_enclosed, &end, 10);
  if (r.kind == '{' && *end == '-') r.last = strtol(end + 1, &end, 10);
  r.end = end + is_enclosed;
  return r;
}

// Under a guard a result has another name, and a phi gives it its own.
static void write_numbered(LlvmPrinter *p, const Instr *instr, long number) {
  bool is_result = number < instr->result_count;
  llvm_write_term(p, is_result ? instr->results[number]
                               : instr->operands[number - instr->result_count]);
  if (is_result && instr->vendor.guarded) llvm_printf(p, ".taken");
}

static void build_pointer(LlvmPrinter *p, const Instr *instr, long number) {
  long i = number - instr->result_count;
  int bits = instr->operands[i]->bits, space = bits == 32 ? 3 : 1;
  llvm_printf(p, "%%t%d.base%ld = inttoptr i%d ", p->serial, number, bits);
  llvm_write_term(p, instr->operands[i]);
  llvm_printf(p,
              " to ptr addrspace(%d)\n%%t%d.%ld.%ld = getelementptr i8, ptr addrspace(%d) "
              "%%t%d.base%ld, i32 %d\n",
              space, p->serial, number, number, space, p->serial, number,
              instr->vendor.offsets ? instr->vendor.offsets[i] : 0);
}

static void build_vector(LlvmPrinter *p, const Instr *instr, Reference r) {
  int bits = instr->operands[r.first - instr->result_count]->bits;
  for (long i = r.first; i <= r.last; i++) {
    llvm_printf(p, "%%t%d.%ld.%ld = insertelement <%ld x i%d> ", p->serial, r.first, i,
                r.last - r.first + 1, bits);
    if (i == r.first) llvm_printf(p, "poison, i%d ", bits);
    else llvm_printf(p, "%%t%d.%ld.%ld, i%d ", p->serial, r.first, i - 1, bits);
    write_numbered(p, instr, i);
    llvm_printf(p, ", i32 %ld\n", i - r.first);
  }
}

static void split_vector(LlvmPrinter *p, const Instr *instr, Reference r) {
  for (long i = r.first; i <= r.last; i++) {
    write_numbered(p, instr, i);
    llvm_printf(p, " = extractelement <%ld x i%d> %%t%d.%ld.%ld, i32 %ld\n", r.last - r.first + 1,
                instr->results[i]->bits, p->serial, r.first, r.last, i - r.first);
  }
}

static void print_text(LlvmPrinter *p, const Instr *instr) {
  const char *text = instr->vendor.text;
  Reference r, results = {0};
  for (const char *at = strchr(text, '$'); at; at = strchr(r.end, '$')) {
    r = parse_reference(at);
    if (r.kind == '[') build_pointer(p, instr, r.first);
    else if (r.kind == '{' && r.first >= instr->result_count) build_vector(p, instr, r);
    else if (r.kind == '{') results = r;
  }
  for (const char *at; (at = strchr(text, '$')); text = r.end) {
    llvm_write(p, text, (size_t)(at - text));
    r = parse_reference(at);
    if (r.kind == '$') llvm_printf(p, "$");
    else if (r.kind == '=') llvm_printf(p, "%d", p->serial);
    else if (r.kind == '[' || r.kind == '{')
      llvm_printf(p, "%%t%d.%ld.%ld", p->serial, r.first, r.last);
    else write_numbered(p, instr, r.first);
  }
  llvm_write(p, text, strlen(text));
  llvm_printf(p, "\n");
  if (results.kind) split_vector(p, instr, results);
}

// Control flow.

static void print_jump(LlvmPrinter *p, const char *name, int number) {
  llvm_printf(p, "br label %%%s%d\n", name, number);
}

static void print_label(LlvmPrinter *p, const char *name, int number) {
  llvm_printf(p, "%s%d:\n", name, number);
}

static void fall_into(LlvmPrinter *p, const char *name, int number) {
  print_jump(p, name, number);
  print_label(p, name, number);
}

static void print_test(LlvmPrinter *p, const Term *condition, const char *yes, const char *no,
                       int number) {
  llvm_printf(p, "br i1 ");
  llvm_write_term(p, condition);
  llvm_printf(p, ", label %%%s%d, label %%%s%d\n", yes, number, no, number);
}

// Takes the result's `.taken` where `second` is NULL.
static void print_phi(LlvmPrinter *p, const Term *result, const Term *first, const char *first_from,
                      const Term *second, const char *second_from, int number) {
  llvm_printf(p, "%%v%d = phi i%d [ ", result->id, result->bits);
  llvm_write_term(p, first);
  llvm_printf(p, ", %%%s%d ], [ ", first_from, number);
  if (second) llvm_write_term(p, second);
  else llvm_printf(p, "%%v%d.taken", result->id);
  llvm_printf(p, ", %%%s%d ]\n", second_from, number);
}

static void print_vendor(LlvmPrinter *p, const Instr *instr) {
  int number = ++p->serial;
  if (!instr->vendor.guarded) {
    print_text(p, instr);
    return;
  }
  REQUIRE(p->ctx, instr->at, instr->vendor.tied == instr->result_count);
  fall_into(p, "guard", number);
  print_test(p, instr->operands[instr->operand_count - 1], "taken", "after", number);
  print_label(p, "taken", number);
  print_text(p, instr);
  fall_into(p, "after", number);
  for (int i = 0; i < instr->result_count; i++)
    print_phi(p, instr->results[i], instr->operands[i], "guard", NULL, "taken", number);
}

static void print_block(LlvmPrinter *p, const Block *block);

static void print_branch(LlvmPrinter *p, const Instr *branch) {
  static const char *const starts[] = {"then", "else"}, *const ends[] = {"then.end", "else.end"};
  int number = ++p->serial;
  print_test(p, branch->operands[0], starts[0], starts[1], number);
  for (int arm = 0; arm < 2; arm++) {
    print_label(p, starts[arm], number);
    print_block(p, branch->blocks[arm]);
    fall_into(p, ends[arm], number);
    print_jump(p, "after", number);
  }
  print_label(p, "after", number);
  for (int i = 0; i < branch->result_count; i++)
    print_phi(p, branch->results[i], branch->blocks[0]->last->operands[i], ends[0],
              branch->blocks[1]->last->operands[i], ends[1], number);
}

static void print_loop(LlvmPrinter *p, const Instr *loop) {
  const Block *body = loop->blocks[0];
  Term *const *initial = loop->operands + 1, *const *next = body->last->operands + 1;
  int number = ++p->serial;
  fall_into(p, "guard", number);
  print_test(p, loop->operands[0], "loop", "after", number);
  print_label(p, "loop", number);
  for (int i = 0; i < loop->result_count; i++)
    print_phi(p, body->carried[i], initial[i], "guard", next[i], "latch", number);
  print_block(p, body);
  fall_into(p, "latch", number);
  print_test(p, body->last->operands[0], "loop", "after", number);
  print_label(p, "after", number);
  for (int i = 0; i < loop->result_count; i++)
    print_phi(p, loop->results[i], initial[i], "guard", next[i], "latch", number);
}

static void print_block(LlvmPrinter *p, const Block *block) {
  for (const Instr *instr = block->first; instr; instr = instr->next) {
    set_position(p, instr->at);
    if (instr->op == T_VENDOR) print_vendor(p, instr);
    else if (instr->op == T_LOOP) print_loop(p, instr);
    else if (instr->op == T_IF) print_branch(p, instr);
    else if (instr->op != T_YIELD) print_llvm_arithmetic(p, instr);
  }
}

// The module.

static void print_metadata(Text *out, const LlvmPrinter *p) {
  Span at = p->kernel->at;
  text_printf(out, "\n!llvm.module.flags = !{!%d}\n!llvm.dbg.cu = !{!%d}\n", META_VERSION,
              META_UNIT);
  text_printf(out, "!%d = !{i32 2, !\"Debug Info Version\", i32 3}\n", META_VERSION);
  text_printf(out,
              "!%d = distinct !DICompileUnit(language: DW_LANG_C, file: !%d, producer: \"Kiln\", "
              "isOptimized: true, emissionKind: LineTablesOnly)\n",
              META_UNIT, META_FILE);
  print_file(out, META_FILE, at && at->source ? at->source->path : "unknown");
  text_printf(out, "!%d = !DISubroutineType(types: !{})\n", META_TYPE);
  text_printf(out,
              "!%d = distinct !DISubprogram(name: \"%s\", file: !%d, type: !%d, spFlags: "
              "DISPFlagDefinition | DISPFlagOptimized, unit: !%d)\n",
              META_KERNEL, p->kernel->record.name, META_FILE, META_TYPE, META_UNIT);
  text_put(out, text_string(&p->metadata));
}

void print_llvm(Text *out, const Kernel *kernel, const Thread *thread) {
  Text empty = {.ctx = kernel->ctx};
  LlvmPrinter p = {.ctx = kernel->ctx,
                   .kernel = kernel,
                   .body = empty,
                   .line = empty,
                   .declarations = empty,
                   .metadata = empty,
                   .metadata_count = META_FIRST_FREE};
  print_block(&p, thread->body);
  text_put(out, "; Generated by Kiln\ntarget triple = \"amdgcn-amd-amdhsa\"\n\n");
  if (strstr(text_string(&p.body), "@kiln_zeros"))
    text_put(out, "@kiln_zeros = internal addrspace(1) externally_initialized global [16 x i8] "
                  "zeroinitializer, align 16\n");
  text_printf(out,
              "@kiln_shared = "
              "external addrspace(3) global [0 x i8], align 1024\n\n"
              "define amdgpu_kernel void @%s(",
              kernel->record.name);
  for (int i = 0; i < kernel->body->arguments.count; i++) {
    const Type *type = argument(kernel->body, i)->type;
    if (type->pointer_depth) text_printf(out, "%sptr addrspace(1) %%argument%d", i ? ", " : "", i);
    else text_printf(out, "%si%d %%argument%d", i ? ", " : "", max_int(term_bits(type), 8), i);
  }
  text_put(out, ") #0");
  if (p.location) text_printf(out, " !dbg !%d", META_KERNEL);
  text_printf(out, " {\n%s  ret void\n}\n\n%s\n", text_string(&p.body),
              text_string(&p.declarations));
  text_printf(out,
              "attributes #0 = { nounwind \"target-cpu\"=\"%s\" "
              "\"amdgpu-flat-work-group-size\"=\"%d,%d\" \"uniform-work-group-size\"=\"true\" "
              "\"denormal-fp-math-f32\"=\"ieee\" \"amdgpu-unsafe-fp-atomics\"=\"true\" }\n",
              kernel->chip->architecture, kernel->record.threads, kernel->record.threads);
  if (p.location) print_metadata(out, &p);
}
