// lexer.c: splits PTX text into tokens.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/load/syntax.h"

bool sim_word_is(Word word, const char *text) {
  return word.length && word.bytes[0] == text[0] && !strncmp(word.bytes, text, word.length) &&
         !text[word.length];
}

void sim_malformed(Context *ctx, int line, const char *format, ...) {
  char cause[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  fail_as(ctx, FAILURE_USAGE, NULL, "line %d of the PTX: %s", line, cause);
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_word_character(char c) {
  return ((c | 32) >= 'a' && (c | 32) <= 'z') || is_digit(c) || c == '_' || c == '$' || c == '.';
}

static bool looking_at(const PtxLexer *lexer, char first, char second) {
  return lexer->end - lexer->next >= 2 && lexer->next[0] == first && lexer->next[1] == second;
}

static void skip_space(PtxLexer *lexer) {
  while (lexer->next < lexer->end) {
    if (looking_at(lexer, '/', '/')) {
      const char *newline = memchr(lexer->next, '\n', lexer->end - lexer->next);
      lexer->next = newline ? newline : lexer->end;
    } else if (looking_at(lexer, '/', '*')) {
      for (lexer->next += 2; !looking_at(lexer, '*', '/'); lexer->line += *lexer->next++ == '\n')
        if (lexer->next == lexer->end) sim_malformed(lexer->ctx, lexer->line, "unclosed comment");
      lexer->next += 2;
    } else if ((unsigned char)*lexer->next <= ' ') {
      lexer->line += *lexer->next++ == '\n';
    } else {
      return;
    }
  }
}

static void skip_word(PtxLexer *lexer) {
  for (lexer->next++; lexer->next < lexer->end; lexer->next++) {
    if (looking_at(lexer, ':', ':')) lexer->next++;
    else if (!is_word_character(*lexer->next)) return;
  }
}

// Digits, a point and an exponent, read without the C library's locale.
static double decimal_value(const char *text, char **end) {
  char digits[96];
  int count = 0, exponent = 0;
  for (bool after_point = false; is_digit(*text) || *text == '.'; text++) {
    if (*text == '.') {
      after_point = true;
    } else {
      digits[count++] = *text;
      exponent -= after_point;
    }
  }
  *end = (char *)text;
  long written = (*text | 32) == 'e' ? strtol(text + 1, end, 10) % 100000 : 0;
  snprintf(digits + count, sizeof digits - count, "e%ld", exponent + written);
  return strtod(digits, NULL);
}

static void read_number(PtxLexer *lexer) {
  PtxToken *token = &lexer->token;
  int prefix = lexer->end - lexer->next > 1 && *lexer->next == '0' ? lexer->next[1] | 32 : 0;
  bool is_decimal = prefix != 'x' && prefix != 'f' && prefix != 'd' && prefix != 'b';
  skip_word(lexer);
  if (is_decimal && (lexer->next[-1] | 32) == 'e' && lexer->next < lexer->end) skip_word(lexer);
  char text[64] = "", *end = text;
  size_t length = lexer->next - token->text.bytes;
  if (length >= sizeof text) sim_malformed(lexer->ctx, lexer->line, "a number is too long");
  memcpy(text, token->text.bytes, length);
  token->kind = PTX_REAL;
  token->real_bits = prefix == 'f' ? 32 : 64;
  if (prefix == 'f' || prefix == 'd') {
    token->value = strtoull(text + 2, &end, 16);
  } else if (is_decimal && strpbrk(text, ".eE")) {
    token->value = encode_float(SCALAR_F64, decimal_value(text, &end), ROUND_NEAREST, false);
  } else {
    token->kind = PTX_INTEGER;
    token->value = prefix == 'b' ? strtoull(text + 2, &end, 2) : strtoull(text, &end, 0);
    end += *end == 'U';
  }
  if (*end) sim_malformed(lexer->ctx, lexer->line, "'%s' is not a number", text);
}

static void skip_string(PtxLexer *lexer) {
  for (lexer->next++; lexer->next < lexer->end && *lexer->next != '"'; lexer->next++)
    if (*lexer->next == '\\' && lexer->next + 1 < lexer->end) lexer->next++;
  if (lexer->next == lexer->end) sim_malformed(lexer->ctx, lexer->line, "unclosed string");
  lexer->next++;
}

void sim_next_token(PtxLexer *lexer) {
  skip_space(lexer);
  PtxToken *token = &lexer->token;
  *token = (PtxToken){.text.bytes = lexer->next, .line = lexer->line};
  if (lexer->next == lexer->end) return;
  char first = *lexer->next;
  if (is_digit(first)) {
    read_number(lexer);
  } else if (is_word_character(first) || first == '%') {
    token->kind = PTX_WORD;
    skip_word(lexer);
  } else if (first == '"') {
    token->kind = PTX_STRING;
    skip_string(lexer);
  } else {
    token->kind = PTX_MARK;
    lexer->next++;
  }
  token->text.length = (int)(lexer->next - token->text.bytes);
}
