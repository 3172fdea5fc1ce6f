// lexer.c: lines, indentation, names and symbols.
#include "syntax/lexer.h"

#include <string.h>

enum { MAX_INDENTS = 100, TAB_STOP = 8 };

typedef struct {
  const char *spelling;
  TokenKind kind;
} Spelling;

#define AS_SPELLING(id, spelling) {spelling, TOKEN_##id},
static const Spelling keywords[] = {KILN_KEYWORDS(AS_SPELLING)};
static const Spelling punctuation[] = {KILN_PUNCTUATION(AS_SPELLING)};

const char *token_description(TokenKind kind) {
#define AS_QUOTED(id, spelling) [TOKEN_##id] = "'" spelling "'",
  static const char *const descriptions[TOKEN_KIND_COUNT] = {
      [TOKEN_END] = "the end of the text",
      [TOKEN_NEWLINE] = "the end of the line",
      [TOKEN_INDENT] = "an indented line",
      [TOKEN_DEDENT] = "the end of the block",
      [TOKEN_NAME] = "a name",
      [TOKEN_LITERAL] = "a literal",
      [TOKEN_FSTRING_START] = "an f-string",
      [TOKEN_FSTRING_END] = "the end of the f-string",
      [TOKEN_OPERATOR] = "an operator",
      [TOKEN_AUGMENT] = "an augmented assignment",
      KILN_KEYWORDS(AS_QUOTED) KILN_PUNCTUATION(AS_QUOTED)};
  return descriptions[kind];
}

Span source_span(Context *ctx, const Source *source, int line, int column) {
  source = duplicate(ctx, source, sizeof *source); // a failure outlives the caller's frame
  return duplicate(ctx, &(Location){.source = source, .line = line, .column = column},
                   sizeof(Location));
}

Token start_token(const Lexer *lexer, TokenKind kind) {
  return (Token){.kind = kind,
                 .line = lexer->line,
                 .column = (int)(lexer->cursor - lexer->line_start),
                 .start = (int)(lexer->cursor - lexer->source->text)};
}

void lexer_fail(Lexer *lexer, const Token *at, const char *cause) {
  Token here = at ? *at : start_token(lexer, TOKEN_END);
  fail(lexer->ctx, source_span(lexer->ctx, lexer->source, here.line, here.column),
       "invalid syntax: %s", cause);
}

static void open_bracket(Lexer *lexer, const Token *token) {
  if (lexer->open_count == MAX_BRACKETS)
    lexer_fail(
        lexer, token,
        format_string(lexer->ctx, "brackets nest deeper than the limit of %d", MAX_BRACKETS));
  lexer->open[lexer->open_count++] = lexer->tokens.count;
}

static void close_bracket(Lexer *lexer, const Token *token) {
  const char *closing = token_description(token->kind);
  if (!lexer->open_count)
    lexer_fail(lexer, token, format_string(lexer->ctx, "%s closes nothing", closing));
  Token *opening = &lexer->tokens.items[lexer->open[--lexer->open_count]];
  if (opening->kind + 1 != token->kind)
    lexer_fail(lexer, token,
               format_string(lexer->ctx, "%s does not match the %s on line %d", closing,
                             token_description(opening->kind), opening->line));
  opening->partner = lexer->tokens.count;
}

void push_token(Lexer *lexer, Token token) {
  token.end = (int)(lexer->cursor - lexer->source->text);
  if (token.kind >= TOKEN_OPEN_PAREN && token.kind <= TOKEN_CLOSE_BRACE) {
    if ((token.kind - TOKEN_OPEN_PAREN) % 2) close_bracket(lexer, &token);
    else open_bracket(lexer, &token);
  }
  PUSH(lexer->ctx, lexer->tokens, token);
}

void lex_character(Lexer *lexer, TokenKind kind) {
  Token token = start_token(lexer, kind);
  lexer->cursor++;
  push_token(lexer, token);
}

static void push_empty(Lexer *lexer, TokenKind kind) {
  push_token(lexer, start_token(lexer, kind));
}

bool skip_line_break(Lexer *lexer) {
  if (*lexer->cursor != '\n' && *lexer->cursor != '\r') return false;
  lexer->cursor += lexer->cursor[0] == '\r' && lexer->cursor[1] == '\n' ? 2 : 1;
  lexer->line_start = lexer->cursor;
  lexer->line++;
  return true;
}

void skip_blanks(Lexer *lexer) {
  for (;;) {
    char c = *lexer->cursor;
    if (c == ' ' || c == '\t' || c == '\f') {
      lexer->cursor++;
    } else if (c == '#') {
      lexer->cursor += strcspn(lexer->cursor, "\r\n");
    } else if (c == '\\') {
      lexer->cursor++;
      if (!skip_line_break(lexer)) lexer_fail(lexer, NULL, "a backslash must end its line");
    } else if (!lexer->open_count || !skip_line_break(lexer)) {
      return;
    }
  }
}

int decode_utf8(const char *bytes, uint32_t *code) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  unsigned char lead = (unsigned char)bytes[0];
  int length = lead < 0x80 ? 1 : lead < 0xC0 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  *code = length == 1 ? lead : lead & (0xFFu >> length);
  for (int i = 1; i < length; i++) {
    if ((bytes[i] & 0xC0) != 0x80) return 0;
    *code = *code << 6 | (bytes[i] & 0x3F);
  }
  return *code >= least[length] && *code <= 0x10FFFF ? length : 0;
}

uint32_t read_character(Lexer *lexer) {
  uint32_t code = (unsigned char)*lexer->cursor;
  int length = code < 0x80 ? 1 : decode_utf8(lexer->cursor, &code);
  if (!length) lexer_fail(lexer, NULL, "the text is not UTF-8\nhint: save the file as UTF-8");
  lexer->cursor += length;
  return code;
}

void append_character(Text *text, uint32_t code) {
  char bytes[4];
  int length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (int i = length - 1; i > 0; i--, code >>= 6) bytes[i] = (char)(0x80 | (code & 0x3F));
  bytes[0] = (char)(length == 1 ? code : (0xFF00u >> length) | code);
  text_append(text, bytes, (size_t)length);
}

// The spaces, quotes, dashes and symbols that arrive with pasted text. Other characters beyond
// ASCII count as letters.
static bool is_stray_symbol(uint32_t code) {
  if (code >= 0x80 && code < 0xC0)
    return code != 0xAA && code != 0xB5 && code != 0xB7 && code != 0xBA;
  return code == 0xD7 || code == 0xF7 || (code >= 0x2000 && code <= 0x203E) ||
         (code >= 0x2190 && code <= 0x2BFF) || (code >= 0x3000 && code <= 0x3004) || code == 0xFEFF;
}

// Python compares names in the normal form NFKC. These are its foldings that keyboards produce.
static uint32_t folded_letter(uint32_t code) {
  static const uint16_t foldings[][2] = {
      {0x00B5, 0x03BC}, {0x03D0, 0x03B2}, {0x03D1, 0x03B8}, {0x03D5, 0x03C6}, {0x03F1, 0x03C1},
      {0x03F5, 0x03B5}, {0x2113, 'l'},    {0x2126, 0x03A9}, {0x212A, 'K'},    {0x212B, 0x00C5}};
  for (int i = 0; i < COUNT_OF(foldings); i++)
    if (foldings[i][0] == code) return foldings[i][1];
  bool is_full_width = code > 0xFF00 && code < 0xFF5F;
  return is_full_width && is_name_byte((char)(code - 0xFEE0)) ? code - 0xFEE0 : code;
}

_Noreturn static void fail_character(Lexer *lexer, const Token *at, uint32_t code) {
  lexer_fail(lexer, at, format_string(lexer->ctx, "the character U+%04X cannot stand here", code));
}

static const char *read_wide_name(Lexer *lexer) {
  Text name = {.ctx = lexer->ctx};
  while (is_name_byte(*lexer->cursor)) {
    Token here = start_token(lexer, TOKEN_NAME);
    uint32_t code = read_character(lexer);
    if (is_stray_symbol(code)) fail_character(lexer, &here, code);
    append_character(&name, folded_letter(code));
  }
  return text_string(&name);
}

static void lex_name(Lexer *lexer) {
  Token token = start_token(lexer, TOKEN_NAME);
  const char *start = lexer->cursor, *end = start;
  bool is_wide = false;
  for (; is_name_byte(*end); end++) is_wide |= (*end & 0x80) != 0;
  token.name = is_wide ? read_wide_name(lexer) : copy_string(lexer->ctx, start, end - start);
  lexer->cursor = end;
  for (int i = 0; i < COUNT_OF(keywords); i++)
    if (keywords[i].spelling[0] == *start && !strcmp(keywords[i].spelling, token.name))
      token.kind = keywords[i].kind;
  push_token(lexer, token);
}

static int matched_length(const char *text, const char *spelling) {
  int length = 0;
  for (; spelling[length]; length++)
    if (text[length] != spelling[length]) return 0;
  return length;
}

// Takes the longest symbol at the cursor.
static void lex_symbol(Lexer *lexer) {
  Token token = start_token(lexer, TOKEN_END);
  int longest = 0;
  for (int i = 0; i < COUNT_OF(punctuation) && !longest; i++) {
    longest = matched_length(lexer->cursor, punctuation[i].spelling);
    token.kind = punctuation[i].kind;
  }
  bool may_be_operator = !longest || token.kind == TOKEN_EQUALS || token.kind == TOKEN_BANG;
  for (Operator op = 0; may_be_operator && op < OPERATOR_COUNT; op++) {
    int length = matched_length(lexer->cursor, operator_info[op].spelling);
    if (length > longest) longest = length, token.kind = TOKEN_OPERATOR, token.op = op;
  }
  if (!longest) fail_character(lexer, &token, (unsigned char)*lexer->cursor);
  if (token.kind == TOKEN_OPERATOR && token.op <= OPERATOR_XOR && lexer->cursor[longest] == '=')
    token.kind = TOKEN_AUGMENT, longest++;
  lexer->cursor += longest;
  push_token(lexer, token);
}

void lex_token(Lexer *lexer) {
  const char *c = lexer->cursor;
  if (!*c) {
    const Token *opening = &lexer->tokens.items[lexer->open[lexer->open_count - 1]];
    lexer_fail(lexer, opening,
               format_string(lexer->ctx, "%s is never closed", token_description(opening->kind)));
  }
  if (is_decimal_digit(c[0]) || (c[0] == '.' && is_decimal_digit(c[1]))) lex_number(lexer);
  else if (lex_string(lexer)) return;
  else if (is_name_byte(*c)) lex_name(lexer);
  else lex_symbol(lexer);
}

// Indentation must mean the same whether a tab is one column or reaches the next tab stop.
typedef struct {
  int columns, characters;
} Indent;

typedef struct {
  Indent levels[MAX_INDENTS];
  int count;
} Indents;

static Indent read_indent(Lexer *lexer) {
  Indent indent = {0};
  for (;; lexer->cursor++) {
    if (*lexer->cursor == ' ') indent.columns++;
    else if (*lexer->cursor == '\t') indent.columns += TAB_STOP - indent.columns % TAB_STOP;
    else if (*lexer->cursor == '\f') indent = (Indent){0, -1};
    else return indent;
    indent.characters++;
  }
}

static void change_indent(Lexer *lexer, Indents *indents, Indent indent) {
  static const char mixed[] = "the indentation mixes tabs and spaces inconsistently";
  if (!indents->count) indents->levels[indents->count++] = indent;
  const Indent *top = &indents->levels[indents->count - 1];
  if (indent.columns > top->columns) {
    if (indent.characters <= top->characters) lexer_fail(lexer, NULL, mixed);
    if (indents->count == MAX_INDENTS)
      lexer_fail(lexer, NULL,
                 format_string(lexer->ctx, "blocks nest deeper than the limit of %d", MAX_INDENTS));
    indents->levels[indents->count++] = indent;
    push_empty(lexer, TOKEN_INDENT);
    return;
  }
  for (; indents->count > 1 && indent.columns < top->columns; top--, indents->count--)
    push_empty(lexer, TOKEN_DEDENT);
  if (indent.columns != top->columns)
    lexer_fail(lexer, NULL, "the indentation matches no enclosing block");
  if (indent.characters != top->characters) lexer_fail(lexer, NULL, mixed);
}

static bool at_line_end(const Lexer *lexer) {
  return !lexer->open_count && (!*lexer->cursor || strchr("\r\n", *lexer->cursor));
}

static void lex_line(Lexer *lexer, Indents *indents) {
  Indent indent = read_indent(lexer);
  skip_blanks(lexer);
  if (!at_line_end(lexer)) {
    change_indent(lexer, indents, indent);
    for (; !at_line_end(lexer); skip_blanks(lexer)) lex_token(lexer);
    push_empty(lexer, TOKEN_NEWLINE);
  }
  skip_line_break(lexer);
}

static void check_text(Lexer *lexer) {
  const Source *source = lexer->source;
  if (source->length > MAX_SOURCE_BYTES)
    fail(lexer->ctx, source_span(lexer->ctx, source, source->first_line, 0),
         "the source is longer than the limit of %d MB", MAX_SOURCE_BYTES >> 20);
  if (strlen(source->text) == source->length) return;
  while (*lexer->cursor)
    if (!skip_line_break(lexer)) lexer->cursor++;
  lexer_fail(lexer, NULL, "the text holds a zero byte\nhint: save the file as UTF-8");
}

Tokens tokenize(Context *ctx, const Source *source) {
  const char *text = source->text + matched_length(source->text, "\xEF\xBB\xBF");
  Lexer lexer = {
      .ctx = ctx, .source = source, .cursor = text, .line_start = text, .line = source->first_line};
  check_text(&lexer);
  Indents indents = {0};
  while (*lexer.cursor) lex_line(&lexer, &indents);
  for (; indents.count > 1; indents.count--) push_empty(&lexer, TOKEN_DEDENT);
  push_empty(&lexer, TOKEN_END);
  return lexer.tokens;
}
