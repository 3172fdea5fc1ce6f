// atom.c: names, literals, and whatever stands in brackets.
#include <string.h>

#include "syntax/parser.h"

// Gathers adjacent strings, and the fields of f-strings among them.
typedef struct {
  Asts pieces;
  Text text;
  const Token *first;
} Pieces;

static void end_text(Parser *p, Pieces *pieces, AstKind kind) {
  Ast *piece = start_ast(p, kind, pieces->first);
  piece->string.bytes = text_string(&pieces->text);
  piece->string.length = (int)pieces->text.length;
  PUSH(p->ctx, pieces->pieces, finish_ast(p, piece));
  pieces->text = (Text){.ctx = p->ctx};
}

static void take_text(Parser *p, Pieces *pieces) {
  const Ast *literal = p->next++->literal;
  text_append(&pieces->text, literal->string.bytes, (size_t)literal->string.length);
}

static Ast *finish_fstring(Parser *p, Pieces *pieces) {
  if (pieces->text.length) end_text(p, pieces, AST_STRING);
  Ast *fstring = start_ast(p, AST_FSTRING, pieces->first);
  fstring->items = pieces->pieces;
  return finish_ast(p, fstring);
}

static char read_conversion(Parser *p) {
  if (!next_is(p, TOKEN_NAME) || p->next->name[1] || !strchr("sra", p->next->name[0]))
    fail_expecting(p, "the conversion 's', 'r' or 'a'");
  return p->next++->name[0];
}

static void read_pieces(Parser *p, Pieces *pieces);

static void read_field(Parser *p, Pieces *pieces) {
  const Token *opening = p->next++;
  Ast *field = start_ast(p, AST_FORMATTED, opening);
  field->formatted.value = read_right_side(p);
  bool shows_source = take(p, TOKEN_EQUALS);
  if (shows_source)
    text_append(&pieces->text, p->source->text + opening->end,
                (size_t)(p->next->start - opening->end));
  if (take(p, TOKEN_BANG)) field->formatted.conversion = read_conversion(p);
  if (next_is(p, TOKEN_COLON)) {
    Pieces format = {.text.ctx = p->ctx, .first = p->next++};
    read_pieces(p, &format);
    field->formatted.format = finish_fstring(p, &format);
  } else if (shows_source && !field->formatted.conversion) {
    field->formatted.conversion = 'r';
  }
  expect_token(p, TOKEN_CLOSE_BRACE);
  if (pieces->text.length) end_text(p, pieces, AST_STRING);
  PUSH(p->ctx, pieces->pieces, finish_ast(p, field));
}

static void read_pieces(Parser *p, Pieces *pieces) {
  for (;;) {
    if (next_is(p, TOKEN_LITERAL)) take_text(p, pieces);
    else if (next_is(p, TOKEN_OPEN_BRACE)) read_field(p, pieces);
    else return;
  }
}

// STRING or BYTES if the next token starts one.
static AstKind next_string_kind(const Parser *p) {
  if (next_is(p, TOKEN_FSTRING_START)) return AST_STRING;
  AstKind kind = next_is(p, TOKEN_LITERAL) ? p->next->literal->kind : AST_NONE;
  return kind == AST_STRING || kind == AST_BYTES ? kind : AST_NONE;
}

static Ast *read_strings(Parser *p) {
  Pieces pieces = {.text.ctx = p->ctx, .first = p->next};
  AstKind kind = next_string_kind(p);
  bool is_formatted = false;
  while (next_string_kind(p) != AST_NONE) {
    if (next_string_kind(p) != kind)
      parser_fail(p, p->next->line, p->next->column, "bytes and strings cannot be joined");
    if (take(p, TOKEN_FSTRING_START)) {
      is_formatted = true;
      read_pieces(p, &pieces);
      expect_token(p, TOKEN_FSTRING_END);
    } else {
      take_text(p, &pieces);
    }
  }
  if (is_formatted) return finish_fstring(p, &pieces);
  end_text(p, &pieces, kind);
  return pieces.pieces.items[0];
}

bool at_comprehension(const Parser *p) {
  return next_is(p, TOKEN_FOR) || (next_is(p, TOKEN_ASYNC) && p->next[1].kind == TOKEN_FOR);
}

// Reads the clauses and the closing bracket that belongs to `first`.
Ast *read_comprehension(Parser *p, AstKind kind, const Token *first, Ast *key, Ast *element) {
  if (element->kind == AST_STARRED)
    parser_fail(p, element->line, element->column, "a comprehension cannot unpack its element");
  Ast *ast = start_ast(p, kind, first);
  ast->comprehension.key = key;
  ast->comprehension.element = element;
  while (at_comprehension(p)) {
    Ast *clause = start_ast(p, AST_CLAUSE, p->next);
    clause->is_async = take(p, TOKEN_ASYNC);
    p->next++;
    clause->clause.target = read_bare_tuple(p, read_target);
    expect_token(p, TOKEN_IN);
    clause->clause.iterable = read_disjunction(p);
    while (take(p, TOKEN_IF)) PUSH(p->ctx, clause->clause.conditions, read_disjunction(p));
    PUSH(p->ctx, ast->comprehension.clauses, finish_ast(p, clause));
  }
  expect_token(p, first->kind + 1);
  return finish_ast(p, ast);
}

// Reads the rest of a display whose first item, if it has any, was read.
static Ast *read_items(Parser *p, AstKind kind, const Token *opening, Ast *first) {
  Ast *ast = start_ast(p, kind, opening);
  TokenKind closing = opening->kind + 1;
  if (first) PUSH(p->ctx, ast->items, first);
  while (take(p, TOKEN_COMMA) && !next_is(p, closing))
    PUSH(p->ctx, ast->items, read_starred_or_named(p));
  if (!take(p, closing))
    fail_expecting(p, format_string(p->ctx, "',' or %s", token_description(closing)));
  return finish_ast(p, ast);
}

static Ast *read_parenthesized(Parser *p) {
  const Token *opening = p->next++;
  if (next_is(p, TOKEN_CLOSE_PAREN)) return read_items(p, AST_TUPLE, opening, NULL);
  if (next_is(p, TOKEN_YIELD)) {
    Ast *yield = read_right_side(p);
    expect_token(p, TOKEN_CLOSE_PAREN);
    return yield;
  }
  Ast *first = read_starred_or_named(p);
  if (at_comprehension(p)) return read_comprehension(p, AST_GENERATOR, opening, NULL, first);
  if (!take(p, TOKEN_CLOSE_PAREN)) return read_items(p, AST_TUPLE, opening, first);
  if (first->kind == AST_STARRED)
    parser_fail(p, first->line, first->column, "a starred expression cannot stand alone");
  return first;
}

static Ast *read_list(Parser *p) {
  const Token *opening = p->next++;
  Ast *first = next_is(p, TOKEN_CLOSE_BRACKET) ? NULL : read_starred_or_named(p);
  if (first && at_comprehension(p))
    return read_comprehension(p, AST_LIST_COMPREHENSION, opening, NULL, first);
  return read_items(p, AST_LIST, opening, first);
}

// `key` is the first one, if it was read.
static Ast *read_dict(Parser *p, const Token *opening, Ast *key) {
  Ast *dict = start_ast(p, AST_DICT, opening);
  for (; key || !next_is(p, TOKEN_CLOSE_BRACE); key = NULL) {
    if (key || !take_operator(p, OPERATOR_POW)) {
      key = key ? key : read_expression(p);
      expect_token(p, TOKEN_COLON);
    }
    Ast *value = read_expression(p);
    if (key && !dict->dict.keys.count && at_comprehension(p))
      return read_comprehension(p, AST_DICT_COMPREHENSION, opening, key, value);
    PUSH(p->ctx, dict->dict.keys, key);
    PUSH(p->ctx, dict->dict.values, value);
    if (!take(p, TOKEN_COMMA)) break;
  }
  expect_token(p, TOKEN_CLOSE_BRACE);
  return finish_ast(p, dict);
}

static Ast *read_braces(Parser *p) {
  const Token *opening = p->next++;
  if (next_is(p, TOKEN_CLOSE_BRACE) || next_is_operator(p, OPERATOR_POW))
    return read_dict(p, opening, NULL);
  Ast *first = read_starred_or_named(p);
  if (first->kind != AST_STARRED && next_is(p, TOKEN_COLON)) return read_dict(p, opening, first);
  if (at_comprehension(p))
    return read_comprehension(p, AST_SET_COMPREHENSION, opening, NULL, first);
  return read_items(p, AST_SET, opening, first);
}

static Ast *read_word(Parser *p, AstKind kind) {
  Ast *ast = start_ast(p, kind, p->next);
  if (kind == AST_NAME) ast->name = p->next->name;
  if (kind == AST_INTEGER) ast->integer = p->next->literal->integer;
  if (kind == AST_FLOAT || kind == AST_IMAGINARY) ast->real = p->next->literal->real;
  p->next++;
  return finish_ast(p, ast);
}

Ast *read_atom(Parser *p) {
  if (next_string_kind(p) != AST_NONE) return read_strings(p);
  switch (p->next->kind) {
  case TOKEN_NAME: return read_word(p, AST_NAME);
  case TOKEN_LITERAL: return read_word(p, p->next->literal->kind);
  case TOKEN_NONE: return read_word(p, AST_NONE);
  case TOKEN_TRUE: return read_word(p, AST_TRUE);
  case TOKEN_FALSE: return read_word(p, AST_FALSE);
  case TOKEN_ELLIPSIS: return read_word(p, AST_ELLIPSIS);
  case TOKEN_OPEN_PAREN: return read_parenthesized(p);
  case TOKEN_OPEN_BRACKET: return read_list(p);
  case TOKEN_OPEN_BRACE: return read_braces(p);
  default: fail_expecting(p, "an expression");
  }
}
