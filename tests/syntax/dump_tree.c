// dump_tree.c: the parser's tree as text, one line for each node, for test_parser.py to load.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "syntax/parse.h"

char *dump_tree(const char *text, size_t length);

static void dump_bytes(Text *out, const char *bytes, size_t length) {
  for (size_t i = 0; i < length; i++) text_printf(out, "%02x", (unsigned char)bytes[i]);
}

static void dump_names(Text *out, const char *first, const char *second) {
  text_printf(out, "%s %s", first ? first : "None", second ? second : "None");
}

static void dump_detail(Text *out, const Ast *ast) {
  switch (ast->kind) {
  case AST_INTEGER:
    if (!ast->integer.too_large) dump_bytes(out, (const char *)&ast->integer.value, 16);
    break;
  case AST_FLOAT:
  case AST_IMAGINARY: dump_bytes(out, (const char *)&ast->real, sizeof ast->real); break;
  case AST_STRING:
  case AST_BYTES: dump_bytes(out, ast->string.bytes, (size_t)ast->string.length); break;
  case AST_FORMATTED: text_printf(out, "%d", ast->formatted.conversion); break;
  case AST_NAME: text_put(out, ast->name); break;
  case AST_ATTRIBUTE: text_put(out, ast->attribute.name); break;
  case AST_KEYWORD: text_put(out, ast->keyword.name ? ast->keyword.name : "None"); break;
  case AST_UNARY: text_put(out, operator_info[ast->unary.op].spelling); break;
  case AST_BINARY: text_put(out, operator_info[ast->binary.op].spelling); break;
  case AST_AUGMENTED: text_put(out, operator_info[ast->assign.op].spelling); break;
  case AST_COMPARE:
    for (int i = 0; i < ast->compare.ops.count; i++)
      text_printf(out, "%s,", operator_info[ast->compare.ops.items[i]].spelling);
    break;
  case AST_SLICE: text_printf(out, "%d%d", !!ast->slice.lower, !!ast->slice.upper); break;
  case AST_IF:
  case AST_WHILE: text_printf(out, "%d", ast->branch.body.count); break;
  case AST_FOR: text_printf(out, "%d", ast->loop.body.count); break;
  case AST_FUNCTION: text_put(out, ast->function.name); break;
  case AST_CLASS: text_put(out, ast->class_definition.name); break;
  case AST_PARAMETER:
    text_printf(out, "%s %d %d", ast->parameter.name, ast->parameter.binding,
                !!ast->parameter.fallback);
    break;
  case AST_ALIAS: dump_names(out, ast->alias.name, ast->alias.as); break;
  case AST_IMPORT_FROM:
    dump_names(out, ast->import.module, format_string(out->ctx, "%d", ast->import.level));
    break;
  default: break;
  }
}

static void dump_node(const Ast *ast, void *state) {
  Text *out = state;
  text_printf(out, "%s|%d:%d|", ast_kind_info[ast->kind].name, ast->line, ast->column);
  dump_detail(out, ast);
  text_put(out, "\n");
  visit_children(ast, dump_node, out);
  text_put(out, ")\n");
}

typedef struct {
  Source source;
  Text out;
} Job;

static void dump_module(Context *ctx, void *state) {
  Job *job = state;
  job->source = source_in_utf8(ctx, &job->source);
  dump_node(parse_module(ctx, &job->source), &job->out);
}

// The tree or the error report, from malloc.
char *dump_tree(const char *text, size_t length) {
  Context ctx = {0};
  Job job = {{"input.py", text, length, 1}, {.ctx = &ctx}};
  char *answer = protect(&ctx, dump_module, &job) ? strdup(text_string(&job.out))
                                                  : describe_failure(&ctx.failure);
  arena_release(&ctx.arena);
  return answer;
}
