#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Leaves room for `more` bytes and the final zero.
static void reserve(Text *text, size_t more) {
  if (text->length + more < text->capacity) return;
  size_t capacity = 2 * text->capacity + more + 16;
  char *grown = allocate(text->ctx, capacity, 1);
  if (text->length) memcpy(grown, text->bytes, text->length);
  text->bytes = grown;
  text->capacity = capacity;
}

void text_append(Text *text, const char *bytes, size_t length) {
  reserve(text, length);
  if (length) memcpy(text->bytes + text->length, bytes, length);
  text->length += length;
  text->bytes[text->length] = '\0';
}

void text_put(Text *text, const char *string) { text_append(text, string, strlen(string)); }

// Returns false, having made room, if the text must be formatted again.
PRINTF_LIKE(2, 0) static bool try_format(Text *text, const char *format, va_list values) {
  reserve(text, 0);
  size_t room = text->capacity - text->length;
  int length = vsnprintf(text->bytes + text->length, room, format, values);
  REQUIRE(text->ctx, NULL, length >= 0);
  if ((size_t)length >= room) {
    reserve(text, (size_t)length);
    return false;
  }
  text->length += (size_t)length;
  return true;
}

void text_printf(Text *text, const char *format, ...) {
  for (bool done = false; !done;) {
    va_list values;
    va_start(values, format);
    done = try_format(text, format, values);
    va_end(values);
  }
}

const char *text_string(const Text *text) { return text->bytes ? text->bytes : ""; }

const char *format_string(Context *ctx, const char *format, ...) {
  Text text = {.ctx = ctx};
  for (bool done = false; !done;) {
    va_list values;
    va_start(values, format);
    done = try_format(&text, format, values);
    va_end(values);
  }
  return text.bytes;
}

const char *copy_string(Context *ctx, const char *bytes, size_t length) {
  char *copy = allocate(ctx, length + 1, 1);
  return length ? memcpy(copy, bytes, length) : copy;
}
