// encoding.c: turns source with an encoding line into UTF-8.
#include <ctype.h>
#include <iconv.h>
#include <string.h>

#include "syntax/lexer.h"
#include "syntax/parse.h"

static bool is_utf8(const char *text) {
  uint32_t code;
  for (int length; *text; text += length)
    if (!(length = decode_utf8(text, &code))) return false;
  return true;
}

// What a comment in the first two lines names after `coding:` or `coding=`, or NULL.
static char *declared_encoding(Context *ctx, const char *text) {
  for (int line = 0; line < 2 && *text; line++) {
    const char *end = text + strcspn(text, "\r\n");
    for (const char *c = text; text[strspn(text, " \t\f")] == '#' && c < end; c++) {
      if (strncmp(c, "coding:", 7) != 0 && strncmp(c, "coding=", 7) != 0) continue;
      c += 7 + strspn(c + 7, " \t");
      size_t length = 0;
      while (isalnum((unsigned char)c[length]) || c[length] == '-' || c[length] == '_') length++;
      char *name = NEW_ARRAY(ctx, char, length + 1);
      return length ? memcpy(name, c, length) : NULL;
    }
    text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != 0);
  }
  return NULL;
}

// Returns whether the C library knows the encoding, and all of the text is in it.
static bool recode(const char *encoding, const Source *from, char *to, size_t *room) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if ((intptr_t)converter == -1) return false;
  char *in = (char *)from->text;
  size_t left = from->length;
  bool is_whole = iconv(converter, &in, &left, &to, room) != (size_t)-1;
  iconv_close(converter);
  return is_whole;
}

// Python's `latin-1` and `euc_jp` are `latin1` and `eucjp` to the C library.
static const char *without_separators(Context *ctx, const char *name) {
  Text plain = {.ctx = ctx};
  for (; *name; name++)
    if (isalnum((unsigned char)*name)) text_append(&plain, name, 1);
  return text_string(&plain);
}

Source source_in_utf8(Context *ctx, const Source *source) {
  enum { MOST_BYTES_FOR_ONE = 3 };
  // A host hands over decoded text, in which the declaration no longer holds.
  const char *encoding = declared_encoding(ctx, source->text);
  if (!encoding || is_utf8(source->text)) return *source;
  const char *spellings[] = {encoding, without_separators(ctx, encoding)};
  size_t size = MOST_BYTES_FOR_ONE * source->length;
  for (int i = 0; i < COUNT_OF(spellings); i++) {
    char *text = NEW_ARRAY(ctx, char, size + 1);
    size_t room = size;
    if (recode(spellings[i], source, text, &room))
      return (Source){source->path, text, size - room, source->first_line};
  }
  fail(ctx, source_span(ctx, source, source->first_line, 0),
       "cannot read the text as %s\nhint: save the file as UTF-8", encoding);
}
