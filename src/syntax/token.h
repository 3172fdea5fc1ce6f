// token.h: Python source as a list of tokens.
//
// Brackets are balanced, each statement ends in a NEWLINE, and the list ends in an END. An f-string
// is an FSTRING_START, then STRINGs and fields in braces, then an FSTRING_END; inside a field, the
// format after the colon is again STRINGs and fields.
#ifndef KILN_SYNTAX_TOKEN_H
#define KILN_SYNTAX_TOKEN_H

#include "syntax/ast.h"

// clang-format off
#define KILN_KEYWORDS(X) \
  X(FALSE, "False") X(NONE, "None") X(TRUE, "True") X(AND, "and") X(AS, "as") X(ASSERT, "assert") \
  X(ASYNC, "async") X(AWAIT, "await") X(BREAK, "break") X(CLASS, "class") X(CONTINUE, "continue") \
  X(DEF, "def") X(DEL, "del") X(ELIF, "elif") X(ELSE, "else") X(EXCEPT, "except") \
  X(FINALLY, "finally") X(FOR, "for") X(FROM, "from") X(GLOBAL, "global") X(IF, "if") \
  X(IMPORT, "import") X(IN, "in") X(IS, "is") X(LAMBDA, "lambda") X(NONLOCAL, "nonlocal") \
  X(NOT, "not") X(OR, "or") X(PASS, "pass") X(RAISE, "raise") X(RETURN, "return") X(TRY, "try") \
  X(WHILE, "while") X(WITH, "with") X(YIELD, "yield")

// Each closing bracket follows its opening one.
#define KILN_PUNCTUATION(X) \
  X(OPEN_PAREN, "(") X(CLOSE_PAREN, ")") X(OPEN_BRACKET, "[") X(CLOSE_BRACKET, "]") \
  X(OPEN_BRACE, "{") X(CLOSE_BRACE, "}") X(COMMA, ",") X(ELLIPSIS, "...") X(DOT, ".") \
  X(WALRUS, ":=") X(COLON, ":") X(SEMICOLON, ";") X(ARROW, "->") X(EQUALS, "=") X(BANG, "!")
// clang-format on

#define AS_TOKEN_ENUM(id, spelling) TOKEN_##id,
typedef enum {
  TOKEN_END,
  TOKEN_NEWLINE,
  TOKEN_INDENT,
  TOKEN_DEDENT,
  TOKEN_NAME,
  TOKEN_LITERAL, // a number, a string, bytes, or a piece of an f-string's text
  TOKEN_FSTRING_START,
  TOKEN_FSTRING_END,
  TOKEN_OPERATOR, // one that is spelled with symbols; `+` and `-` count as binary
  TOKEN_AUGMENT,  // an operator and `=`
  KILN_KEYWORDS(AS_TOKEN_ENUM) KILN_PUNCTUATION(AS_TOKEN_ENUM) TOKEN_KIND_COUNT
} TokenKind;

typedef struct {
  TokenKind kind;
  int line, column, start, end;
  union {
    const char *name;
    Ast *literal;
    Operator op;
    int partner; // of an opening bracket: the index of the token that closes it
  };
} Token;

typedef LIST(Token) Tokens;

Tokens tokenize(Context *ctx, const Source *source);
// In quotes, or in words.
const char *token_description(TokenKind kind);
Span source_span(Context *ctx, const Source *source, int line, int column);

#endif
