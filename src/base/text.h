// text.h: strings built in a context's arena.
#ifndef KILN_BASE_TEXT_H
#define KILN_BASE_TEXT_H

#include "base/context.h"

// Start from `(Text){.ctx = ctx}`.
typedef struct {
  Context *ctx;
  char *bytes;
  size_t length, capacity;
} Text;

void text_append(Text *text, const char *bytes, size_t length);
void text_put(Text *text, const char *string);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
const char *text_string(const Text *text);

const char *format_string(Context *ctx, const char *format, ...) PRINTF_LIKE(2, 3);
const char *copy_string(Context *ctx, const char *bytes, size_t length);

#endif
