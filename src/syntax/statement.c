// statement.c: simple and compound statements.
//
// Patterns and type parameters mean nothing to a kernel, so they are passed over unchecked.
#include <string.h>

#include "syntax/parser.h"

static bool next_is_word(const Parser *p, const char *word) {
  return next_is(p, TOKEN_NAME) && !strcmp(p->next->name, word);
}

// The next token at the same depth of brackets.
static const Token *after(const Parser *p, const Token *token) {
  bool opens = token->kind == TOKEN_OPEN_PAREN || token->kind == TOKEN_OPEN_BRACKET ||
               token->kind == TOKEN_OPEN_BRACE;
  return (opens ? &p->tokens[token->partner] : token) + 1;
}

static void skip_type_parameters(Parser *p) {
  if (next_is(p, TOKEN_OPEN_BRACKET)) p->next = after(p, p->next);
}

static const char *read_dotted_name(Parser *p) {
  Text name = {.ctx = p->ctx};
  text_put(&name, expect_token(p, TOKEN_NAME)->name);
  while (take(p, TOKEN_DOT)) text_printf(&name, ".%s", expect_token(p, TOKEN_NAME)->name);
  return text_string(&name);
}

static Ast *read_alias(Parser *p, bool is_dotted) {
  Ast *alias = start_ast(p, AST_ALIAS, p->next);
  alias->alias.name = is_dotted ? read_dotted_name(p) : expect_token(p, TOKEN_NAME)->name;
  if (take(p, TOKEN_AS)) alias->alias.as = expect_token(p, TOKEN_NAME)->name;
  return finish_ast(p, alias);
}

static void read_import_from(Parser *p, Ast *ast) {
  for (; next_is(p, TOKEN_DOT) || next_is(p, TOKEN_ELLIPSIS); p->next++)
    ast->import.level += p->next->end - p->next->start;
  if (!ast->import.level || !next_is(p, TOKEN_IMPORT)) ast->import.module = read_dotted_name(p);
  expect_token(p, TOKEN_IMPORT);
  if (next_is_operator(p, OPERATOR_MUL)) {
    Ast *everything = start_ast(p, AST_ALIAS, p->next++);
    everything->alias.name = "*";
    PUSH(p->ctx, ast->import.names, finish_ast(p, everything));
    return;
  }
  bool is_enclosed = take(p, TOKEN_OPEN_PAREN);
  do PUSH(p->ctx, ast->import.names, read_alias(p, false));
  while (take(p, TOKEN_COMMA) && !next_is(p, TOKEN_CLOSE_PAREN));
  if (is_enclosed) expect_token(p, TOKEN_CLOSE_PAREN);
}

static Ast *check_single_target(Parser *p, Ast *target) {
  if (target->kind == AST_TUPLE || target->kind == AST_LIST || target->kind == AST_STARRED)
    parser_fail(p, target->line, target->column, "this assignment takes a single target");
  return check_target(p, target);
}

static Ast *read_assignment_or_expression(Parser *p) {
  Ast *ast = start_ast(p, AST_EXPRESSION, p->next);
  Ast *first = read_right_side(p);
  if (take(p, TOKEN_COLON)) {
    ast->kind = AST_ANNOTATED;
    ast->assign.target = check_single_target(p, first);
    ast->assign.annotation = read_expression(p);
    if (take(p, TOKEN_EQUALS)) ast->assign.value = read_right_side(p);
  } else if (next_is(p, TOKEN_AUGMENT)) {
    ast->kind = AST_AUGMENTED;
    ast->assign.target = check_single_target(p, first);
    ast->assign.op = p->next++->op;
    ast->assign.value = read_right_side(p);
  } else if (next_is(p, TOKEN_EQUALS)) {
    ast->kind = AST_ASSIGN;
    for (ast->assign.value = first; take(p, TOKEN_EQUALS); ast->assign.value = read_right_side(p))
      PUSH(p->ctx, ast->assign.targets, check_target(p, ast->assign.value));
  } else {
    ast->value = first;
  }
  return finish_ast(p, ast);
}

// The statement that the next token starts as a keyword, or EXPRESSION.
static AstKind next_simple_kind(const Parser *p) {
  switch (p->next->kind) {
  case TOKEN_PASS: return AST_PASS;
  case TOKEN_BREAK: return AST_BREAK;
  case TOKEN_CONTINUE: return AST_CONTINUE;
  case TOKEN_RETURN: return AST_RETURN;
  case TOKEN_ASSERT: return AST_ASSERT;
  case TOKEN_RAISE: return AST_RAISE;
  case TOKEN_DEL: return AST_DELETE;
  case TOKEN_GLOBAL: return AST_GLOBAL;
  case TOKEN_NONLOCAL: return AST_NONLOCAL;
  case TOKEN_IMPORT: return AST_IMPORT;
  case TOKEN_FROM: return AST_IMPORT_FROM;
  default:
    return next_is_word(p, "type") && p->next[1].kind == TOKEN_NAME ? AST_TYPE_ALIAS
                                                                    : AST_EXPRESSION;
  }
}

static Ast *read_simple_statement(Parser *p) {
  AstKind kind = next_simple_kind(p);
  if (kind == AST_EXPRESSION) return read_assignment_or_expression(p);
  Ast *ast = start_ast(p, kind, p->next++);
  switch (kind) {
  case AST_RETURN:
    if (at_expression(p)) ast->value = read_expressions(p);
    break;
  case AST_ASSERT:
    ast->assertion.test = read_expression(p);
    if (take(p, TOKEN_COMMA)) ast->assertion.message = read_expression(p);
    break;
  case AST_RAISE:
    if (at_expression(p)) ast->raise.exception = read_expression(p);
    if (ast->raise.exception && take(p, TOKEN_FROM)) ast->raise.cause = read_expression(p);
    break;
  case AST_DELETE:
    do PUSH(p->ctx, ast->items, read_target(p));
    while (take(p, TOKEN_COMMA) && at_expression(p));
    break;
  case AST_GLOBAL:
  case AST_NONLOCAL:
    do {
      if (!next_is(p, TOKEN_NAME)) fail_expecting(p, "a name");
      PUSH(p->ctx, ast->items, read_atom(p));
    } while (take(p, TOKEN_COMMA));
    break;
  case AST_IMPORT:
    do PUSH(p->ctx, ast->import.names, read_alias(p, true));
    while (take(p, TOKEN_COMMA));
    break;
  case AST_IMPORT_FROM: read_import_from(p, ast); break;
  case AST_TYPE_ALIAS:
    ast->assign.target = read_atom(p);
    skip_type_parameters(p);
    expect_token(p, TOKEN_EQUALS);
    ast->assign.value = read_expression(p);
    break;
  default: break;
  }
  return finish_ast(p, ast);
}

static void read_line(Parser *p, Asts *into) {
  do PUSH(p->ctx, *into, read_simple_statement(p));
  while (take(p, TOKEN_SEMICOLON) && !next_is(p, TOKEN_NEWLINE));
  expect_token(p, TOKEN_NEWLINE);
}

// From the colon on.
static Asts read_block(Parser *p) {
  Asts body = {0};
  expect_token(p, TOKEN_COLON);
  if (take(p, TOKEN_NEWLINE)) {
    expect_token(p, TOKEN_INDENT);
    while (!take(p, TOKEN_DEDENT)) read_statement(p, &body);
  } else {
    read_line(p, &body);
  }
  return body;
}

static Asts read_block_after(Parser *p, TokenKind keyword) {
  return take(p, keyword) ? read_block(p) : (Asts){0};
}

static Ast *read_branch(Parser *p) {
  Ast *ast = start_ast(p, next_is(p, TOKEN_WHILE) ? AST_WHILE : AST_IF, p->next);
  p->next++;
  ast->branch.test = read_named_expression(p);
  ast->branch.body = read_block(p);
  if (ast->kind == AST_IF && next_is(p, TOKEN_ELIF))
    PUSH(p->ctx, ast->branch.otherwise, read_nested(p, read_branch));
  else ast->branch.otherwise = read_block_after(p, TOKEN_ELSE);
  return finish_ast(p, ast);
}

// Starts a statement that may be `async`, and takes its keyword.
static Ast *start_compound(Parser *p, AstKind kind, TokenKind keyword) {
  Ast *ast = start_ast(p, kind, p->next);
  ast->is_async = take(p, TOKEN_ASYNC);
  expect_token(p, keyword);
  return ast;
}

static Ast *read_for(Parser *p) {
  Ast *ast = start_compound(p, AST_FOR, TOKEN_FOR);
  ast->loop.target = read_bare_tuple(p, read_target);
  expect_token(p, TOKEN_IN);
  ast->loop.iterable = read_expressions(p);
  ast->loop.body = read_block(p);
  ast->loop.otherwise = read_block_after(p, TOKEN_ELSE);
  return finish_ast(p, ast);
}

// Do the parentheses ahead enclose the items of a `with`, rather than belong to its first item?
static bool at_enclosed_items(const Parser *p) {
  if (!next_is(p, TOKEN_OPEN_PAREN) || after(p, p->next)->kind != TOKEN_COLON) return false;
  const Token *closing = &p->tokens[p->next->partner];
  for (const Token *t = p->next + 1; t < closing; t = after(p, t)) {
    bool starts_item = t == p->next + 1 || t[-1].kind == TOKEN_COMMA;
    if (t->kind == TOKEN_FOR || t->kind == TOKEN_YIELD || t->kind == TOKEN_WALRUS ||
        (starts_item && t->kind == TOKEN_OPERATOR && t->op == OPERATOR_MUL))
      return false;
  }
  return closing > p->next + 1;
}

static Ast *read_with(Parser *p) {
  Ast *ast = start_compound(p, AST_WITH, TOKEN_WITH);
  bool is_enclosed = at_enclosed_items(p);
  p->next += is_enclosed;
  do {
    Ast *item = start_ast(p, AST_WITH_ITEM, p->next);
    item->assign.value = read_expression(p);
    if (take(p, TOKEN_AS)) item->assign.target = read_target(p);
    PUSH(p->ctx, ast->with.items, finish_ast(p, item));
  } while (take(p, TOKEN_COMMA) && !next_is(p, TOKEN_CLOSE_PAREN));
  if (is_enclosed) expect_token(p, TOKEN_CLOSE_PAREN);
  ast->with.body = read_block(p);
  return finish_ast(p, ast);
}

static Ast *read_handler(Parser *p) {
  Ast *handler = start_ast(p, AST_HANDLER, p->next++);
  if (take_operator(p, OPERATOR_MUL) || !next_is(p, TOKEN_COLON)) {
    handler->handler.type = read_expression(p);
    if (take(p, TOKEN_AS)) handler->handler.name = expect_token(p, TOKEN_NAME)->name;
  }
  handler->handler.body = read_block(p);
  return finish_ast(p, handler);
}

static Ast *read_try(Parser *p) {
  Ast *ast = start_ast(p, AST_TRY, p->next++);
  ast->attempt.body = read_block(p);
  while (next_is(p, TOKEN_EXCEPT)) PUSH(p->ctx, ast->attempt.handlers, read_handler(p));
  if (ast->attempt.handlers.count) ast->attempt.otherwise = read_block_after(p, TOKEN_ELSE);
  else if (!next_is(p, TOKEN_FINALLY)) fail_expecting(p, "'except' or 'finally'");
  ast->attempt.finally = read_block_after(p, TOKEN_FINALLY);
  return finish_ast(p, ast);
}

// `match` is a keyword only on a line that ends in a colon.
static bool at_match(const Parser *p) {
  if (!next_is_word(p, "match")) return false;
  const Token *end = p->next;
  while (end->kind != TOKEN_NEWLINE) end++;
  return end[-1].kind == TOKEN_COLON;
}

static Ast *read_case(Parser *p) {
  if (!next_is_word(p, "case")) fail_expecting(p, "'case'");
  Ast *ast = start_ast(p, AST_CASE, p->next++);
  if (!at_expression(p)) fail_expecting(p, "a pattern");
  while (!next_is(p, TOKEN_IF) && !next_is(p, TOKEN_COLON) && !next_is(p, TOKEN_NEWLINE))
    p->next = after(p, p->next);
  if (take(p, TOKEN_IF)) ast->branch.test = read_named_expression(p);
  ast->branch.body = read_block(p);
  return finish_ast(p, ast);
}

static Ast *read_match(Parser *p) {
  Ast *ast = start_ast(p, AST_MATCH, p->next++);
  ast->match.subject = read_bare_tuple(p, read_starred_or_named);
  expect_token(p, TOKEN_COLON);
  expect_token(p, TOKEN_NEWLINE);
  expect_token(p, TOKEN_INDENT);
  while (!take(p, TOKEN_DEDENT)) PUSH(p->ctx, ast->match.cases, read_case(p));
  return finish_ast(p, ast);
}

static Ast *read_class(Parser *p, Asts decorators) {
  Ast *ast = start_ast(p, AST_CLASS, p->next++);
  ast->class_definition.decorators = decorators;
  ast->class_definition.name = expect_token(p, TOKEN_NAME)->name;
  skip_type_parameters(p);
  if (take(p, TOKEN_OPEN_PAREN))
    read_arguments(p, &ast->class_definition.bases, &ast->class_definition.keywords);
  ast->class_definition.body = read_block(p);
  return finish_ast(p, ast);
}

static Ast *read_definition(Parser *p) {
  Asts decorators = {0};
  while (take_operator(p, OPERATOR_MATMUL)) {
    PUSH(p->ctx, decorators, read_named_expression(p));
    expect_token(p, TOKEN_NEWLINE);
  }
  if (next_is(p, TOKEN_CLASS)) return read_class(p, decorators);
  Ast *ast = start_compound(p, AST_FUNCTION, TOKEN_DEF);
  ast->function.decorators = decorators;
  ast->function.name = expect_token(p, TOKEN_NAME)->name;
  skip_type_parameters(p);
  expect_token(p, TOKEN_OPEN_PAREN);
  ast->function.parameters = read_parameters(p, TOKEN_CLOSE_PAREN);
  if (take(p, TOKEN_ARROW)) ast->function.returns = read_expression(p);
  ast->function.body = read_block(p);
  return finish_ast(p, ast);
}

// NULL, having read nothing, if a simple statement is next.
static Ast *read_compound_statement(Parser *p) {
  if (next_is(p, TOKEN_ASYNC)) {
    TokenKind kind = p->next[1].kind;
    return kind == TOKEN_FOR ? read_for(p) : kind == TOKEN_WITH ? read_with(p) : read_definition(p);
  }
  switch (p->next->kind) {
  case TOKEN_IF:
  case TOKEN_WHILE: return read_branch(p);
  case TOKEN_FOR: return read_for(p);
  case TOKEN_WITH: return read_with(p);
  case TOKEN_TRY: return read_try(p);
  case TOKEN_DEF:
  case TOKEN_CLASS: return read_definition(p);
  case TOKEN_INDENT: parser_fail(p, p->next->line, p->next->column, "unexpected indent");
  default:
    if (next_is_operator(p, OPERATOR_MATMUL)) return read_definition(p);
    return at_match(p) ? read_match(p) : NULL;
  }
}

void read_statement(Parser *p, Asts *into) {
  Ast *compound = read_compound_statement(p);
  if (compound) PUSH(p->ctx, *into, compound);
  else read_line(p, into);
}
