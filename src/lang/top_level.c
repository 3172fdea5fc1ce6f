// top_level.c: the globals of a module that Kiln reads itself.
//
// A top-level statement runs only when a name that it binds is needed, so the host code that shares
// a file with a kernel, and the packages which that code imports, are never touched.
#include <ctype.h>
#include <string.h>

#include "base/bits.h"
#include "lang/evaluator.h"
#include "syntax/parse.h"

struct TopStatement {
  const Ast *ast; // NULL until a piece of a library file is needed
  Source source;
  const char *name; // if not NULL, the one name that it binds, which has `name_length` bytes
  size_t name_length;
  Frame *frame; // once it has begun to run
};

void load_program_source(Evaluator *ev, Module *module, const Source *source) {
  Source decoded = source_in_utf8(ev->ctx, source);
  const Ast *ast = parse_module(ev->ctx, &decoded);
  for (int i = 0; i < ast->items.count; i++)
    PUSH(ev->ctx, module->statements,
         (TopStatement){.ast = ast->items.items[i], .source = decoded});
}

static bool starts_with(const char *text, const char *prefix) {
  return !strncmp(text, prefix, strlen(prefix));
}

static void note_bound_name(TopStatement *piece, const char *line) {
  bool is_definition = starts_with(line, "def ") || starts_with(line, "class ");
  const char *name = is_definition ? strchr(line, ' ') + 1 : line, *end = name;
  while (isalnum((unsigned char)*end) || *end == '_') end++;
  if (!is_definition && !starts_with(end, " = ") && !starts_with(end, ": ")) return;
  piece->name = name;
  piece->name_length = (size_t)(end - name);
}

// Library files are large and a kernel uses little of them, so they are cut up unparsed. They are
// formatted: past the docstring, a statement is whatever starts a line with a name or decorator.
static void cut_library_file(Evaluator *ev, Module *module, const LibraryFile *file) {
  const char *path = format_string(ev->ctx, "kiln/%s", file->path),
             *end = file->text + file->length;
  const char *docstring_end =
      starts_with(file->text, "\"\"\"") ? strstr(file->text + 3, "\"\"\"") : NULL;
  bool is_decorated = false;
  int number = 1;
  for (const char *line = file->text, *next; line < end; line = next, number++) {
    next = memchr(line, '\n', (size_t)(end - line));
    next = next ? next + 1 : end;
    if (docstring_end && line <= docstring_end) continue;
    bool begins = isalpha((unsigned char)*line) || *line == '_' || *line == '@';
    if (begins && !is_decorated)
      PUSH(ev->ctx, module->statements, (TopStatement){.source = {path, line, 0, number}});
    if (!module->statements.count) continue;
    TopStatement *piece = &module->statements.items[module->statements.count - 1];
    piece->source.length = (size_t)(next - piece->source.text);
    if (!begins) continue;
    is_decorated = *line == '@';
    note_bound_name(piece, line);
  }
}

static const Ast *statement_ast(Evaluator *ev, TopStatement *statement) {
  if (statement->ast) return statement->ast;
  statement->source.text = copy_string(ev->ctx, statement->source.text, statement->source.length);
  return statement->ast = parse_module(ev->ctx, &statement->source)->items.items[0];
}

typedef struct {
  const char *name;
  bool is_bound, has_star;
} Search;

static void note_name(const char *bound, void *state) {
  Search *search = state;
  size_t length = strcspn(bound, "."); // `import a.b` binds `a`
  search->is_bound |= !strncmp(bound, search->name, length) && !search->name[length];
  search->has_star |= *bound == '*';
}

static Frame *run_top_statement(Evaluator *ev, Module *module, int index, const char *name) {
  TopStatement *statement = &module->statements.items[index];
  const Ast *ast = statement_ast(ev, statement);
  // An import runs once for each name, so that its other names stay untouched.
  bool is_import = ast->kind == AST_IMPORT || ast->kind == AST_IMPORT_FROM;
  if (statement->frame && !is_import) return statement->frame;
  Function *top = NEW(ev->ctx, Function);
  *top = (Function){.source = &statement->source, .module = module, .visible_statements = index};
  Frame *outer = ev->session->frame;
  Frame *frame = ev->session->frame = statement->frame = new_frame(ev, top);
  frame->wanted = is_import ? name : NULL;
  execute(ev, ast);
  ev->session->frame = outer;
  return frame;
}

// Is it `name.method(...)`, on a list or dict that the method might change?
static bool may_change(Evaluator *ev, Module *module, int index, const char *name) {
  const Ast *ast = module->statements.items[index].ast;
  if (ast->kind != AST_EXPRESSION || ast->value->kind != AST_CALL) return false;
  const Ast *callee = ast->value->call.callee;
  if (callee->kind != AST_ATTRIBUTE || callee->attribute.value->kind != AST_NAME) return false;
  if (strcmp(callee->attribute.value->name, name) != 0) return false;
  const Object *before = top_level_value(ev, module, name, index);
  return before && (before->kind == OBJECT_LIST || before->kind == OBJECT_DICT);
}

static Object *value_bound_by(Evaluator *ev, Module *module, int index, const char *name) {
  TopStatement *statement = &module->statements.items[index];
  Search search = {.name = name};
  if (statement->name) {
    search.is_bound =
        !strncmp(statement->name, name, statement->name_length) && !name[statement->name_length];
  } else {
    visit_bound_names(statement_ast(ev, statement), note_name, &search);
    search.is_bound |= may_change(ev, module, index, name);
  }
  if (!search.is_bound && !search.has_star) return NULL;
  const Frame *frame = run_top_statement(ev, module, index, name);
  Object *value = local_value(frame, name), *starred = local_value(frame, "*");
  if (value || !starred || *name == '_') return value;
  return module_member(ev, starred->module, name);
}

static void note_candidate(const char *bound, void *guess) {
  consider_name(guess, bound, strcspn(bound, "."));
}

void consider_top_level(Evaluator *ev, Module *module, Guess *guess) {
  if (module->file && !module->statements.count) cut_library_file(ev, module, module->file);
  for (int i = 0; i < module->statements.count; i++) {
    TopStatement *statement = &module->statements.items[i];
    if (statement->name) consider_name(guess, statement->name, statement->name_length);
    else visit_bound_names(statement_ast(ev, statement), note_candidate, guess);
  }
}

Object *top_level_value(Evaluator *ev, Module *module, const char *name, int visible) {
  if (module->file && !module->statements.count) cut_library_file(ev, module, module->file);
  int count = min_int(visible, module->statements.count);
  Object *value = NULL;
  enter_nesting(ev);
  spend_steps(ev, count / 4);
  for (int i = count - 1; i >= 0 && !value; i--) value = value_bound_by(ev, module, i, name);
  leave_nesting(ev);
  return value || strcmp(name, "__name__") != 0 ? value : string_object(ev, module->name);
}
