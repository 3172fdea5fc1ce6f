// parser.h: the state that the parser's files share. It descends recursively and never backtracks.
#ifndef KILN_SYNTAX_PARSER_H
#define KILN_SYNTAX_PARSER_H

#include "base/text.h"
#include "syntax/token.h"

typedef struct {
  Context *ctx;
  const Source *source;
  const Token *tokens, *next;
  int nesting;
} Parser;

static inline bool next_is(const Parser *p, TokenKind kind) { return p->next->kind == kind; }
static inline bool next_is_operator(const Parser *p, Operator op) {
  return next_is(p, TOKEN_OPERATOR) && p->next->op == op;
}
static inline bool take(Parser *p, TokenKind kind) { return next_is(p, kind) && p->next++; }
static inline bool take_operator(Parser *p, Operator op) {
  return next_is_operator(p, op) && p->next++;
}

// parse.c
_Noreturn void parser_fail(Parser *p, int line, int column, const char *cause);
_Noreturn void fail_expecting(Parser *p, const char *expected);
const Token *expect_token(Parser *p, TokenKind kind);
// A node that starts at `first`; finishing ends it at the last token taken and checks its depth.
Ast *start_ast(Parser *p, AstKind kind, const Token *first);
Ast *finish_ast(Parser *p, Ast *ast);
// Calls a rule that may recur without passing a bracket, counting how deep that goes.
Ast *read_nested(Parser *p, Ast *(*rule)(Parser *p));

// expression.c
bool at_expression(const Parser *p);
Ast *read_expression(Parser *p);
Ast *read_named_expression(Parser *p);
Ast *read_starred_or_named(Parser *p);
Ast *read_disjunction(Parser *p);
// One expression, or a tuple without parentheses; and the same or a `yield`.
Ast *read_expressions(Parser *p);
Ast *read_right_side(Parser *p);
// Each item as `rule` reads it; a comma makes a tuple.
Ast *read_bare_tuple(Parser *p, Ast *(*rule)(Parser *p));
Ast *read_target(Parser *p);
Ast *check_target(Parser *p, Ast *target);
// From after the opening parenthesis to after the closing one.
void read_arguments(Parser *p, Asts *arguments, Asts *keywords);
// Up to `closing`, which is a colon for a lambda.
Asts read_parameters(Parser *p, TokenKind closing);

// atom.c
Ast *read_atom(Parser *p);
bool at_comprehension(const Parser *p);
Ast *read_comprehension(Parser *p, AstKind kind, const Token *first, Ast *key, Ast *element);

// statement.c: adds the statements of one line, or one compound statement.
void read_statement(Parser *p, Asts *into);

#endif
