// lexer.h: the state that the lexer's files share.
#ifndef KILN_SYNTAX_LEXER_H
#define KILN_SYNTAX_LEXER_H

#include "base/text.h"
#include "syntax/token.h"

enum { MAX_BRACKETS = 200 };

typedef struct {
  Context *ctx;
  const Source *source;
  const char *cursor, *line_start; // the text holds no zero byte but its last
  int line;
  Tokens tokens;
  int open[MAX_BRACKETS], open_count; // the tokens of the brackets still open
} Lexer;

_Noreturn void lexer_fail(Lexer *lexer, const Token *at, const char *cause);
// A token that starts at the cursor, and its addition once the cursor has passed it.
Token start_token(const Lexer *lexer, TokenKind kind);
void push_token(Lexer *lexer, Token token);
// Adds the one character at the cursor as a token.
void lex_character(Lexer *lexer, TokenKind kind);
// Passes LF, CRLF or CR, if the cursor is at one.
bool skip_line_break(Lexer *lexer);
// Passes blanks, comments and continuations, and line breaks inside brackets.
void skip_blanks(Lexer *lexer);
// The length of the UTF-8 sequence at `bytes`, or 0 if it is not one.
int decode_utf8(const char *bytes, uint32_t *code);
// Passes one character and returns its code point.
uint32_t read_character(Lexer *lexer);
void append_character(Text *text, uint32_t code);
void lex_token(Lexer *lexer);

// literal.c
void lex_number(Lexer *lexer);
// False, having read nothing, if no string starts at the cursor.
bool lex_string(Lexer *lexer);

static inline bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_name_byte(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_decimal_digit(c) ||
         (c & 0x80);
}

#endif
