// expression.c: operators by precedence, calls, subscripts, targets and parameter lists.
#include <string.h>

#include "base/map.h"
#include "syntax/parser.h"

bool at_expression(const Parser *p) {
  switch (p->next->kind) {
  case TOKEN_NAME:
  case TOKEN_LITERAL:
  case TOKEN_FSTRING_START:
  case TOKEN_NONE:
  case TOKEN_TRUE:
  case TOKEN_FALSE:
  case TOKEN_ELLIPSIS:
  case TOKEN_OPEN_PAREN:
  case TOKEN_OPEN_BRACKET:
  case TOKEN_OPEN_BRACE:
  case TOKEN_NOT:
  case TOKEN_LAMBDA:
  case TOKEN_AWAIT: return true;
  case TOKEN_OPERATOR:
    return p->next->op == OPERATOR_ADD || p->next->op == OPERATOR_SUB ||
           p->next->op == OPERATOR_MUL || p->next->op == OPERATOR_INVERT;
  default: return false;
  }
}

// Takes one token, and wraps what `rule` reads after it.
static Ast *read_prefixed(Parser *p, AstKind kind, Ast *(*rule)(Parser *p)) {
  Ast *ast = start_ast(p, kind, p->next++);
  ast->value = rule(p);
  return finish_ast(p, ast);
}

static Ast *read_keyword(Parser *p) {
  Ast *keyword = start_ast(p, AST_KEYWORD, p->next);
  if (!take_operator(p, OPERATOR_POW)) {
    keyword->keyword.name = p->next->name;
    p->next += 2;
  }
  keyword->keyword.value = read_expression(p);
  return finish_ast(p, keyword);
}

static void note_unique_name(Parser *p, Map *seen, const Ast *at, const char *name) {
  void **slot = map_slot(p->ctx, seen, name, strlen(name));
  if (*slot) parser_fail(p, at->line, at->column, format_string(p->ctx, "'%s' is repeated", name));
  *slot = seen;
}

void read_arguments(Parser *p, Asts *arguments, Asts *keywords) {
  const Token *opening = p->next - 1;
  Map seen = {0};
  while (!next_is(p, TOKEN_CLOSE_PAREN)) {
    if (next_is_operator(p, OPERATOR_POW) ||
        (next_is(p, TOKEN_NAME) && p->next[1].kind == TOKEN_EQUALS)) {
      Ast *keyword = read_keyword(p);
      if (keyword->keyword.name) note_unique_name(p, &seen, keyword, keyword->keyword.name);
      PUSH(p->ctx, *keywords, keyword);
    } else if (next_is_operator(p, OPERATOR_MUL)) {
      PUSH(p->ctx, *arguments, read_prefixed(p, AST_STARRED, read_expression));
    } else {
      Ast *value = read_named_expression(p);
      if (keywords->count)
        parser_fail(p, value->line, value->column, "a positional argument follows a keyword");
      if (!arguments->count && at_comprehension(p)) {
        PUSH(p->ctx, *arguments, read_comprehension(p, AST_GENERATOR, opening, NULL, value));
        return;
      }
      PUSH(p->ctx, *arguments, value);
    }
    if (!take(p, TOKEN_COMMA)) break;
  }
  if (!take(p, TOKEN_CLOSE_PAREN)) fail_expecting(p, "',' or ')'");
}

static Ast *read_slice(Parser *p) {
  if (next_is_operator(p, OPERATOR_MUL)) return read_prefixed(p, AST_STARRED, read_expression);
  const Token *first = p->next;
  Ast *lower = next_is(p, TOKEN_COLON) ? NULL : read_named_expression(p);
  if (!take(p, TOKEN_COLON)) return lower;
  Ast *slice = start_ast(p, AST_SLICE, first);
  slice->slice.lower = lower;
  if (at_expression(p)) slice->slice.upper = read_expression(p);
  if (take(p, TOKEN_COLON) && at_expression(p)) slice->slice.step = read_expression(p);
  return finish_ast(p, slice);
}

static Ast *read_index(Parser *p) {
  const Token *first = p->next;
  Ast *item = read_slice(p);
  if (!next_is(p, TOKEN_COMMA) && item->kind != AST_STARRED) return item;
  Ast *tuple = start_ast(p, AST_TUPLE, first);
  PUSH(p->ctx, tuple->items, item);
  while (take(p, TOKEN_COMMA) && !next_is(p, TOKEN_CLOSE_BRACKET))
    PUSH(p->ctx, tuple->items, read_slice(p));
  return finish_ast(p, tuple);
}

static Ast *read_primary(Parser *p) {
  const Token *first = p->next;
  Ast *value = read_atom(p);
  for (Ast *outer;; value = finish_ast(p, outer)) {
    if (take(p, TOKEN_DOT)) {
      outer = start_ast(p, AST_ATTRIBUTE, first);
      outer->attribute.value = value;
      outer->attribute.name = expect_token(p, TOKEN_NAME)->name;
    } else if (take(p, TOKEN_OPEN_PAREN)) {
      outer = start_ast(p, AST_CALL, first);
      outer->call.callee = value;
      read_arguments(p, &outer->call.arguments, &outer->call.keywords);
    } else if (take(p, TOKEN_OPEN_BRACKET)) {
      outer = start_ast(p, AST_SUBSCRIPT, first);
      outer->subscript.value = value;
      outer->subscript.index = read_index(p);
      expect_token(p, TOKEN_CLOSE_BRACKET);
    } else {
      return value;
    }
  }
}

static Ast *read_unary(Parser *p, Operator op, Ast *(*rule)(Parser *p)) {
  Ast *unary = start_ast(p, AST_UNARY, p->next++);
  unary->unary.op = op;
  unary->unary.value = read_nested(p, rule);
  return finish_ast(p, unary);
}

static Ast *make_binary(Parser *p, const Token *first, Operator op, Ast *left, Ast *right) {
  Ast *binary = start_ast(p, AST_BINARY, first);
  binary->binary.op = op;
  binary->binary.left = left;
  binary->binary.right = right;
  return finish_ast(p, binary);
}

static Ast *read_factor(Parser *p) {
  if (next_is_operator(p, OPERATOR_ADD)) return read_unary(p, OPERATOR_POS, read_factor);
  if (next_is_operator(p, OPERATOR_SUB)) return read_unary(p, OPERATOR_NEG, read_factor);
  if (next_is_operator(p, OPERATOR_INVERT)) return read_unary(p, OPERATOR_INVERT, read_factor);
  const Token *first = p->next;
  Ast *base = next_is(p, TOKEN_AWAIT) ? read_prefixed(p, AST_AWAIT, read_primary) : read_primary(p);
  if (!take_operator(p, OPERATOR_POW)) return base;
  return make_binary(p, first, OPERATOR_POW, base, read_nested(p, read_factor));
}

// Reads a chain of the operators that bind tighter than `floor`.
static Ast *read_binary(Parser *p, int floor) {
  static const int precedence[OPERATOR_COUNT] = {
      [OPERATOR_OR] = 1,     [OPERATOR_XOR] = 2, [OPERATOR_AND] = 3,       [OPERATOR_SHL] = 4,
      [OPERATOR_SHR] = 4,    [OPERATOR_ADD] = 5, [OPERATOR_SUB] = 5,       [OPERATOR_MUL] = 6,
      [OPERATOR_MATMUL] = 6, [OPERATOR_DIV] = 6, [OPERATOR_FLOOR_DIV] = 6, [OPERATOR_MOD] = 6};
  const Token *first = p->next;
  Ast *left = read_factor(p);
  while (next_is(p, TOKEN_OPERATOR) && precedence[p->next->op] > floor) {
    Operator op = p->next++->op;
    left = make_binary(p, first, op, left, read_binary(p, precedence[op]));
  }
  return left;
}

static Ast *read_arithmetic(Parser *p) { return read_binary(p, 0); }

static bool take_comparison(Parser *p, Operator *op) {
  if (next_is(p, TOKEN_OPERATOR) && p->next->op >= OPERATOR_EQ && p->next->op <= OPERATOR_GE) {
    *op = p->next++->op;
  } else if (take(p, TOKEN_IS)) {
    *op = take(p, TOKEN_NOT) ? OPERATOR_IS_NOT : OPERATOR_IS;
  } else if (take(p, TOKEN_IN)) {
    *op = OPERATOR_IN;
  } else if (take(p, TOKEN_NOT)) {
    expect_token(p, TOKEN_IN);
    *op = OPERATOR_NOT_IN;
  } else {
    return false;
  }
  return true;
}

static Ast *read_inversion(Parser *p) {
  if (next_is(p, TOKEN_NOT)) return read_unary(p, OPERATOR_NOT, read_inversion);
  const Token *first = p->next;
  Ast *left = read_arithmetic(p);
  Operator op;
  if (!take_comparison(p, &op)) return left;
  Ast *chain = start_ast(p, AST_COMPARE, first);
  PUSH(p->ctx, chain->compare.operands, left);
  do {
    PUSH(p->ctx, chain->compare.ops, op);
    PUSH(p->ctx, chain->compare.operands, read_arithmetic(p));
  } while (take_comparison(p, &op));
  return finish_ast(p, chain);
}

static Ast *read_joined(Parser *p, AstKind kind, TokenKind joint, Ast *(*rule)(Parser *p)) {
  const Token *first = p->next;
  Ast *left = rule(p);
  if (!next_is(p, joint)) return left;
  Ast *chain = start_ast(p, kind, first);
  PUSH(p->ctx, chain->items, left);
  while (take(p, joint)) PUSH(p->ctx, chain->items, rule(p));
  return finish_ast(p, chain);
}

static Ast *read_conjunction(Parser *p) {
  return read_joined(p, AST_AND, TOKEN_AND, read_inversion);
}

Ast *read_disjunction(Parser *p) { return read_joined(p, AST_OR, TOKEN_OR, read_conjunction); }

static Ast *read_parameter(Parser *p, Binding binding, bool is_lambda) {
  Ast *parameter = start_ast(p, AST_PARAMETER, p->next);
  parameter->parameter.name = expect_token(p, TOKEN_NAME)->name;
  parameter->parameter.binding = binding;
  bool gathers = binding == BINDS_MORE_POSITIONS || binding == BINDS_MORE_KEYWORDS;
  if (!is_lambda && take(p, TOKEN_COLON))
    parameter->parameter.annotation = gathers ? read_starred_or_named(p) : read_expression(p);
  if (!gathers && take(p, TOKEN_EQUALS))
    parameter->parameter.fallback = read_nested(p, read_expression);
  return finish_ast(p, parameter);
}

static void check_parameters(Parser *p, Asts parameters) {
  Map seen = {0};
  for (int i = 0; i < parameters.count; i++) {
    const Ast *one = parameters.items[i];
    note_unique_name(p, &seen, one, one->parameter.name);
    if (i && one->parameter.binding <= BINDS_EITHER && !one->parameter.fallback &&
        parameters.items[i - 1]->parameter.fallback)
      parser_fail(p, one->line, one->column, "a parameter without a default follows one with");
  }
}

Asts read_parameters(Parser *p, TokenKind closing) {
  Asts parameters = {0};
  Binding binding = BINDS_EITHER;
  bool is_lambda = closing == TOKEN_COLON;
  while (!next_is(p, closing) && binding != BINDS_MORE_KEYWORDS) {
    bool may_end_positions = binding == BINDS_EITHER && parameters.count &&
                             parameters.items[0]->parameter.binding == BINDS_EITHER;
    if (may_end_positions && take_operator(p, OPERATOR_DIV)) {
      for (int i = 0; i < parameters.count; i++)
        parameters.items[i]->parameter.binding = BINDS_POSITION;
    } else if (binding == BINDS_EITHER && take_operator(p, OPERATOR_MUL)) {
      binding = BINDS_KEYWORD;
      if (!next_is(p, TOKEN_COMMA) || p->next[1].kind != TOKEN_NAME)
        PUSH(p->ctx, parameters, read_parameter(p, BINDS_MORE_POSITIONS, is_lambda));
    } else {
      if (take_operator(p, OPERATOR_POW)) binding = BINDS_MORE_KEYWORDS;
      PUSH(p->ctx, parameters, read_parameter(p, binding, is_lambda));
    }
    if (!take(p, TOKEN_COMMA)) break;
  }
  expect_token(p, closing);
  check_parameters(p, parameters);
  return parameters;
}

static Ast *read_lambda(Parser *p) {
  Ast *lambda = start_ast(p, AST_LAMBDA, p->next++);
  lambda->function.name = "<lambda>";
  lambda->function.parameters = read_parameters(p, TOKEN_COLON);
  Ast *body = start_ast(p, AST_RETURN, p->next);
  body->value = read_nested(p, read_expression);
  PUSH(p->ctx, lambda->function.body, finish_ast(p, body));
  return finish_ast(p, lambda);
}

Ast *read_expression(Parser *p) {
  if (next_is(p, TOKEN_LAMBDA)) return read_lambda(p);
  const Token *first = p->next;
  Ast *then = read_disjunction(p);
  if (!take(p, TOKEN_IF)) return then;
  Ast *choice = start_ast(p, AST_CONDITIONAL, first);
  choice->conditional.then = then;
  choice->conditional.test = read_disjunction(p);
  expect_token(p, TOKEN_ELSE);
  choice->conditional.otherwise = read_nested(p, read_expression);
  return finish_ast(p, choice);
}

Ast *read_named_expression(Parser *p) {
  if (!next_is(p, TOKEN_NAME) || p->next[1].kind != TOKEN_WALRUS) return read_expression(p);
  Ast *named = start_ast(p, AST_NAMED, p->next);
  named->assign.target = read_atom(p);
  p->next++;
  named->assign.value = read_expression(p);
  return finish_ast(p, named);
}

static Ast *read_starred_or(Parser *p, Ast *(*rule)(Parser *p)) {
  return next_is_operator(p, OPERATOR_MUL) ? read_prefixed(p, AST_STARRED, read_arithmetic)
                                           : rule(p);
}

Ast *read_starred_or_named(Parser *p) { return read_starred_or(p, read_named_expression); }
static Ast *read_starred_or_plain(Parser *p) { return read_starred_or(p, read_expression); }

Ast *read_bare_tuple(Parser *p, Ast *(*rule)(Parser *p)) {
  const Token *first = p->next;
  Ast *item = rule(p);
  if (!next_is(p, TOKEN_COMMA)) return item;
  Ast *tuple = start_ast(p, AST_TUPLE, first);
  PUSH(p->ctx, tuple->items, item);
  while (take(p, TOKEN_COMMA) && at_expression(p)) PUSH(p->ctx, tuple->items, rule(p));
  return finish_ast(p, tuple);
}

Ast *read_expressions(Parser *p) { return read_bare_tuple(p, read_starred_or_plain); }

Ast *read_right_side(Parser *p) {
  if (!next_is(p, TOKEN_YIELD)) return read_expressions(p);
  Ast *yield = start_ast(p, AST_YIELD, p->next++);
  if (take(p, TOKEN_FROM)) {
    yield->kind = AST_YIELD_FROM;
    yield->value = read_expression(p);
  } else if (at_expression(p)) {
    yield->value = read_expressions(p);
  }
  return finish_ast(p, yield);
}

Ast *check_target(Parser *p, Ast *target) {
  switch (target->kind) {
  case AST_NAME:
  case AST_ATTRIBUTE:
  case AST_SUBSCRIPT: break;
  case AST_STARRED: check_target(p, target->value); break;
  case AST_TUPLE:
  case AST_LIST:
    for (int i = 0; i < target->items.count; i++) check_target(p, target->items.items[i]);
    break;
  default:
    parser_fail(
        p, target->line, target->column,
        format_string(p->ctx, "cannot assign to %s", ast_kind_info[target->kind].description));
  }
  return target;
}

Ast *read_target(Parser *p) { return check_target(p, read_starred_or(p, read_arithmetic)); }
