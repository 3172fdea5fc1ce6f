// text.c: pieces of Python's syntax.
#include <ctype.h>
#include <string.h>

#include "eject/writer.h"

enum { LINE_WIDTH = 100, INDENT = 4 };

const char *words_source(Writer *w, Words words) {
  Text text = {.ctx = w->ctx};
  for (int i = 0; i < words.count; i++) text_printf(&text, "%s%s", i ? ", " : "", words.items[i]);
  return text_string(&text);
}

const char *list_source(Writer *w, int count, const int *numbers) {
  Words words = {0};
  for (int i = 0; i < count; i++) PUSH(w->ctx, words, FORMAT(w, "%d", numbers[i]));
  return FORMAT(w, "[%s]", words_source(w, words));
}

const char *string_source(Writer *w, const char *string) {
  Text text = {.ctx = w->ctx};
  for (const char *c = string; *c; c++) {
    if (*c == '\n') text_put(&text, "\\n");
    else if ((unsigned char)*c < ' ') text_printf(&text, "\\x%02x", *c);
    else text_printf(&text, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
  }
  return FORMAT(w, "\"%s\"", text_string(&text));
}

const char *dtype_source(Writer *w, const Type *type) {
  const char *name = scalar_info[type->element].dtype_name, *digits = strstr(name, "fp");
  if (type->element == SCALAR_BF16) name = "bfloat16";
  else if (digits) name = FORMAT(w, "float%s", digits + 2);
  name = FORMAT(w, "gl.%s", name);
  for (int i = 0; i < type->pointer_depth; i++) name = FORMAT(w, "gl.pointer_type(%s)", name);
  return name;
}

static bool is_in_name(char c) { return isalnum((unsigned char)c) || c == '_'; }

bool mentions(const char *source, const char *name) {
  for (const char *at = source; (at = strstr(at, name)); at++)
    if ((at == source || !is_in_name(at[-1])) && !is_in_name(at[strlen(name)])) return true;
  return false;
}

// Past one character, or the whole string or brackets that start there.
static const char *skip_unit(const char *at) {
  if (*at == '"') {
    for (at++; *at != '"'; at++) at += *at == '\\';
  } else if (*at == '(' || *at == '[') {
    for (at++; *at != ')' && *at != ']';) at = skip_unit(at);
  }
  return at + 1;
}

static void put_span(Text *out, int depth, const char *start, const char *end);

// As many items to a line as fit.
static void put_items(Text *out, int depth, const char *start, const char *end) {
  const char *fitting = NULL;
  for (const char *at = start; at < end;) {
    at = skip_unit(at);
    if (at < end && at[-1] != ',') continue;
    if (fitting && at - start > LINE_WIDTH - INDENT * depth) {
      put_span(out, depth, start, fitting);
      start = fitting + 1;
    }
    fitting = at;
  }
  put_span(out, depth, start, end);
}

static void put_span(Text *out, int depth, const char *start, const char *end) {
  const char *open = NULL, *close = NULL;
  for (const char *at = start, *next; at < end; at = next) {
    next = skip_unit(at);
    if ((*at == '(' || *at == '[') && next - at > close - open + 2) open = at, close = next - 1;
  }
  bool breaks = open && end - start > LINE_WIDTH - INDENT * depth;
  text_printf(out, "%*s%.*s\n", INDENT * depth, "", (int)((breaks ? open + 1 : end) - start),
              start);
  if (!breaks) return;
  put_items(out, depth + 1, open + 1, close);
  text_printf(out, "%*s%.*s\n", INDENT * depth, "", (int)(end - close), close);
}

void put_wrapped(Text *out, int depth, const char *line) {
  if (*line == '#') text_printf(out, "%*s%s\n", INDENT * depth, "", line);
  else put_span(out, depth, line, strchr(line, 0));
}

const char *shape_source(Writer *w, const Type *type) {
  return list_source(w, type->shape.rank, type->shape.extent);
}
