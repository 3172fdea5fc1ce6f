// literal.c: numbers, strings and f-strings.
#include <stdlib.h>
#include <string.h>

#include "syntax/lexer.h"

enum { MAX_FORMAT_NESTING = 2 };

static Ast *new_literal(Lexer *lexer, Token *token, AstKind kind) {
  token->literal = NEW(lexer->ctx, Ast);
  token->literal->kind = kind;
  return token->literal;
}

static int digit_value(char c) {
  if (is_decimal_digit(c)) return c - '0';
  return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : 16;
}

// Appends the digits at the cursor, without the underscores between them, and counts them.
static int read_digits(Lexer *lexer, int base, Text *digits) {
  int count = 0;
  for (;; count++) {
    const char *c = lexer->cursor + (*lexer->cursor == '_' && (count || base != 10));
    if (digit_value(*c) >= base) return count;
    text_append(digits, c, 1);
    lexer->cursor = c + 1;
  }
}

static void set_integer(Ast *literal, const char *digits, int base) {
  unsigned __int128 *value = &literal->integer.value;
  for (; *digits && !literal->integer.too_large; digits++)
    literal->integer.too_large = __builtin_mul_overflow(*value, base, value) ||
                                 __builtin_add_overflow(*value, digit_value(*digits), value);
}

static long read_exponent(Lexer *lexer, bool *is_real) {
  const char *c = lexer->cursor;
  if ((c[0] | 0x20) != 'e') return 0;
  bool has_sign = c[1] == '+' || c[1] == '-';
  if (!is_decimal_digit(c[1 + has_sign])) return 0;
  *is_real = true;
  lexer->cursor += 1 + has_sign;
  Text digits = {.ctx = lexer->ctx};
  read_digits(lexer, 10, &digits);
  long exponent = strtol(text_string(&digits), NULL, 10);
  if (exponent > INT32_MAX / 2) exponent = INT32_MAX / 2;
  return c[1] == '-' ? -exponent : exponent;
}

static void read_decimal(Lexer *lexer, Token *token) {
  Text digits = {.ctx = lexer->ctx};
  read_digits(lexer, 10, &digits);
  bool is_real = *lexer->cursor == '.';
  lexer->cursor += is_real;
  long exponent = is_real ? -read_digits(lexer, 10, &digits) : 0;
  exponent += read_exponent(lexer, &is_real);
  bool is_imaginary = (*lexer->cursor | 0x20) == 'j';
  lexer->cursor += is_imaginary;
  if (is_real || is_imaginary) {
    // Written without a point, the number reads the same in every locale.
    text_printf(&digits, "e%ld", exponent);
    new_literal(lexer, token, is_imaginary ? AST_IMAGINARY : AST_FLOAT)->real =
        strtod(text_string(&digits), NULL);
    return;
  }
  const char *text = text_string(&digits);
  if (text[0] == '0' && text[strspn(text, "0")])
    lexer_fail(lexer, token, "a decimal integer cannot start with 0\nhint: octal starts with 0o");
  set_integer(new_literal(lexer, token, AST_INTEGER), text, 10);
}

// Python lets these keywords touch a number, as in `1if x else 2`.
static bool starts_keyword(const char *text) {
  static const char *const words[] = {"and", "else", "for", "if", "in", "is", "not", "or"};
  for (int i = 0; i < COUNT_OF(words); i++)
    if (!strncmp(text, words[i], strlen(words[i]))) return true;
  return false;
}

void lex_number(Lexer *lexer) {
  Token token = start_token(lexer, TOKEN_LITERAL);
  int marker = lexer->cursor[0] == '0' ? lexer->cursor[1] | 0x20 : 0;
  int base = marker == 'x' ? 16 : marker == 'o' ? 8 : marker == 'b' ? 2 : 10;
  if (base == 10) {
    read_decimal(lexer, &token);
  } else {
    Text digits = {.ctx = lexer->ctx};
    lexer->cursor += 2;
    if (!read_digits(lexer, base, &digits)) lexer_fail(lexer, &token, "the number has no digits");
    set_integer(new_literal(lexer, &token, AST_INTEGER), text_string(&digits), base);
  }
  if (is_name_byte(*lexer->cursor) && !starts_keyword(lexer->cursor))
    lexer_fail(lexer, &token, "this is not a number");
  push_token(lexer, token);
}

typedef struct {
  Token start;
  char quote;
  bool is_triple, is_raw, is_bytes, is_formatted;
} StringForm;

static bool at_quotes(const Lexer *lexer, const StringForm *form) {
  const char *c = lexer->cursor;
  return c[0] == form->quote && (!form->is_triple || (c[1] == c[0] && c[2] == c[0]));
}

static void append_code(const StringForm *form, Text *text, uint32_t code) {
  if (form->is_bytes) text_append(text, &(char){(char)code}, 1);
  else append_character(text, code);
}

static uint32_t read_hexadecimal_escape(Lexer *lexer, int digits) {
  uint32_t code = 0;
  lexer->cursor++;
  for (int i = 0; i < digits; i++, lexer->cursor++) {
    if (digit_value(*lexer->cursor) >= 16) lexer_fail(lexer, NULL, "the escape lacks digits");
    code = code << 4 | (uint32_t)digit_value(*lexer->cursor);
  }
  if (code > 0x10FFFF) lexer_fail(lexer, NULL, "the escape names no character");
  return code;
}

// Reads what follows a backslash. Kiln has no table of character names: \N{...} stays as written.
static void read_escape(Lexer *lexer, const StringForm *form, Text *text) {
  static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
  char c = *lexer->cursor;
  const char *letter = c ? strchr(letters, c) : NULL;
  if (letter) {
    text_append(text, &meanings[letter - letters], 1);
    lexer->cursor++;
  } else if (digit_value(c) < 8) {
    uint32_t code = 0;
    for (int i = 0; i < 3 && digit_value(*lexer->cursor) < 8; i++)
      code = code << 3 | (uint32_t)digit_value(*lexer->cursor++);
    append_code(form, text, code);
  } else if (c == 'x' || (!form->is_bytes && (c == 'u' || c == 'U'))) {
    append_code(form, text, read_hexadecimal_escape(lexer, c == 'x' ? 2 : c == 'u' ? 4 : 8));
  } else if (c == 'N' && !form->is_bytes) {
    size_t length = strcspn(lexer->cursor, "}\"'\r\n");
    if (lexer->cursor[1] != '{' || lexer->cursor[length] != '}')
      lexer_fail(lexer, NULL, "the escape lacks a name in braces");
    text_append(text, lexer->cursor - 1, length + 2);
    lexer->cursor += length + 1;
  } else if (!skip_line_break(lexer)) {
    text_put(text, "\\");
  }
}

// In a raw string a backslash stays, and still shields what follows it.
static void read_raw_escape(Lexer *lexer, const StringForm *form, Text *text) {
  text_put(text, "\\");
  if (skip_line_break(lexer)) text_put(text, "\n");
  else if (*lexer->cursor == '\\' || *lexer->cursor == form->quote)
    text_append(text, lexer->cursor++, 1);
}

static bool is_plain(char c) {
  return c >= ' ' && !(c & 0x80) && c != '\\' && c != '"' && c != '\'' && c != '{' && c != '}';
}

// Reads up to the closing quotes, or in an f-string up to a brace that is not doubled.
static Token read_text(Lexer *lexer, const StringForm *form, bool in_format) {
  Token token = start_token(lexer, TOKEN_LITERAL);
  Text text = {.ctx = lexer->ctx};
  while (!at_quotes(lexer, form)) {
    size_t plain = 0;
    while (is_plain(lexer->cursor[plain])) plain++;
    char c = *lexer->cursor;
    if (plain) {
      text_append(&text, lexer->cursor, plain);
      lexer->cursor += plain;
    } else if (!c || ((c == '\n' || c == '\r') && !form->is_triple)) {
      lexer_fail(lexer, &form->start, "the string is never closed");
    } else if (skip_line_break(lexer)) {
      text_put(&text, "\n");
    } else if (c == '\\') {
      lexer->cursor++;
      (form->is_raw ? read_raw_escape : read_escape)(lexer, form, &text);
    } else if (form->is_formatted && (c == '{' || c == '}')) {
      if (in_format || lexer->cursor[1] != c) break;
      text_append(&text, &c, 1);
      lexer->cursor += 2;
    } else {
      if (form->is_bytes && (c & 0x80)) lexer_fail(lexer, NULL, "bytes can hold only ASCII");
      append_character(&text, read_character(lexer));
    }
  }
  Ast *literal = new_literal(lexer, &token, form->is_bytes ? AST_BYTES : AST_STRING);
  literal->string.bytes = text_string(&text);
  literal->string.length = (int)text.length;
  return token;
}

static void lex_pieces(Lexer *lexer, const StringForm *form, int nesting);

static void lex_field(Lexer *lexer, const StringForm *form, int nesting) {
  if (nesting > MAX_FORMAT_NESTING) lexer_fail(lexer, NULL, "the format nests too deeply");
  lex_character(lexer, TOKEN_OPEN_BRACE);
  int depth = lexer->open_count;
  while (lexer->open_count >= depth) {
    skip_blanks(lexer);
    if (lexer->open_count == depth && *lexer->cursor == ':') {
      lex_character(lexer, TOKEN_COLON);
      lex_pieces(lexer, form, nesting + 1);
      if (*lexer->cursor != '}') lexer_fail(lexer, NULL, "the f-string's field lacks its '}'");
    }
    lex_token(lexer);
  }
}

static void lex_pieces(Lexer *lexer, const StringForm *form, int nesting) {
  for (;;) {
    Token text = read_text(lexer, form, nesting > 0);
    if (text.literal->string.length) push_token(lexer, text);
    if (*lexer->cursor != '{') return;
    lex_field(lexer, form, nesting);
  }
}

// Reads the prefix and the opening quotes.
static bool read_form(Lexer *lexer, StringForm *form) {
  const char *c = lexer->cursor;
  if ((*c | 0x20) == 'u') c++;
  else
    for (;; c++) {
      bool has_kind = form->is_bytes || form->is_formatted;
      if ((*c | 0x20) == 'r' && !form->is_raw) form->is_raw = true;
      else if ((*c | 0x20) == 'b' && !has_kind) form->is_bytes = true;
      else if ((*c | 0x20) == 'f' && !has_kind) form->is_formatted = true;
      else break;
    }
  if (*c != '"' && *c != '\'') return false;
  form->start = start_token(lexer, TOKEN_FSTRING_START);
  form->quote = *c;
  form->is_triple = c[1] == *c && c[2] == *c;
  lexer->cursor = c + (form->is_triple ? 3 : 1);
  return true;
}

bool lex_string(Lexer *lexer) {
  StringForm form = {0};
  if (!read_form(lexer, &form)) return false;
  Token last = form.start;
  if (form.is_formatted) {
    push_token(lexer, form.start);
    lex_pieces(lexer, &form, 0);
    if (!at_quotes(lexer, &form)) lexer_fail(lexer, NULL, "an f-string's '}' must be doubled");
    last = start_token(lexer, TOKEN_FSTRING_END);
  } else {
    last.kind = TOKEN_LITERAL;
    last.literal = read_text(lexer, &form, false).literal;
  }
  lexer->cursor += form.is_triple ? 3 : 1;
  push_token(lexer, last);
  return true;
}
