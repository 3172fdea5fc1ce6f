// parse.c: the parser's entry points, its errors and its limits.
#include "syntax/parse.h"

#include "base/bits.h"
#include "syntax/parser.h"

void parser_fail(Parser *p, int line, int column, const char *cause) {
  fail(p->ctx, source_span(p->ctx, p->source, line, column), "invalid syntax: %s", cause);
}

void fail_expecting(Parser *p, const char *expected) {
  const Token *found = p->next;
  const char *description = token_description(found->kind);
  if (found->kind == TOKEN_NAME || found->kind == TOKEN_OPERATOR || found->kind == TOKEN_AUGMENT)
    description = format_string(p->ctx, "'%.*s'", min_int(found->end - found->start, 80),
                                p->source->text + found->start);
  parser_fail(p, found->line, found->column,
              format_string(p->ctx, "expected %s, found %s", expected, description));
}

const Token *expect_token(Parser *p, TokenKind kind) {
  if (!next_is(p, kind)) fail_expecting(p, token_description(kind));
  return p->next++;
}

_Noreturn static void fail_too_deep(Parser *p, int line, int column) {
  fail(p->ctx, source_span(p->ctx, p->source, line, column),
       "the code nests deeper than the limit of %d\nhint: give some of its parts names",
       MAX_AST_DEPTH);
}

Ast *start_ast(Parser *p, AstKind kind, const Token *first) {
  Ast *ast = NEW(p->ctx, Ast);
  ast->kind = kind;
  ast->line = first->line;
  ast->column = first->column;
  ast->start = first->start;
  return ast;
}

static void deepen(const Ast *child, void *depth) {
  *(int *)depth = max_int(*(int *)depth, child->depth + 1);
}

Ast *finish_ast(Parser *p, Ast *ast) {
  const Token *last = p->next;
  while (last > p->tokens && (--last)->kind <= TOKEN_DEDENT) continue;
  ast->end = last->end;
  visit_children(ast, deepen, &ast->depth);
  if (ast->depth > MAX_AST_DEPTH) fail_too_deep(p, ast->line, ast->column);
  return ast;
}

Ast *read_nested(Parser *p, Ast *(*rule)(Parser *p)) {
  if (++p->nesting > MAX_AST_DEPTH) fail_too_deep(p, p->next->line, p->next->column);
  Ast *ast = rule(p);
  p->nesting--;
  return ast;
}

static Parser new_parser(Context *ctx, const Source *source) {
  const Token *tokens = tokenize(ctx, source).items;
  return (Parser){.ctx = ctx, .source = source, .tokens = tokens, .next = tokens};
}

const Ast *parse_module(Context *ctx, const Source *source) {
  Parser p = new_parser(ctx, source);
  Ast *module = start_ast(&p, AST_MODULE, p.next);
  while (!next_is(&p, TOKEN_END)) read_statement(&p, &module->items);
  return finish_ast(&p, module);
}

const Ast *parse_function(Context *ctx, const Source *source) {
  Asts statements = parse_module(ctx, source)->items;
  if (!statements.count || statements.items[0]->kind != AST_FUNCTION)
    fail(ctx, source_span(ctx, source, source->first_line, 0),
         "expected a function that is defined with 'def'");
  return statements.items[0];
}

const Ast *parse_expression(Context *ctx, const Source *source) {
  Parser p = new_parser(ctx, source);
  const Ast *expression = read_expressions(&p);
  expect_token(&p, TOKEN_NEWLINE);
  expect_token(&p, TOKEN_END);
  return expression;
}
