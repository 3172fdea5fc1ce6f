#include "runtime/code.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"

static const char *next_line(const char *line) {
  line += strcspn(line, "\n");
  return line + (*line == '\n');
}

// What follows the directive, or NULL if the line is something else.
static const char *operands_of(const char *line, const char *directive) {
  line += strspn(line, " \t");
  size_t length = strlen(directive);
  if (strncmp(line, directive, length) != 0) return NULL;
  size_t gap = strspn(line + length, " \t");
  return gap ? line + length + gap : NULL;
}

static const char *first_operands(const char *code, const char *directive) {
  for (const char *line = code; *line; line = next_line(line))
    if (operands_of(line, directive)) return operands_of(line, directive);
  return "";
}

static bool read_target(const char *text, const char *prefix, CodeHead *head) {
  size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_");
  snprintf(head->target, sizeof head->target, "%.*s", (int)length, text);
  return strncmp(text, prefix, strlen(prefix)) == 0 && length < sizeof head->target;
}

KilnError *read_code_head(const KilnKernel *kernel, CodeHead *head) {
  *head = (CodeHead){0};
  if (read_target(kernel->target, "gfx", head)) return NULL;
  char *end;
  long major = strtol(first_operands(kernel->code, ".version"), &end, 10);
  long minor = *end == '.' ? strtol(end + 1, NULL, 10) : -1;
  if (major < 1 || major > 99 || minor < 0 || minor > 9 ||
      !read_target(first_operands(kernel->code, ".target"), "sm_", head))
    return new_error(KILN_ERROR_USAGE, "the code of `%s`, for %s, is not PTX", kernel->name,
                     kernel->target);
  head->is_ptx = true;
  head->version = (int)(major * 10 + minor);
  return NULL;
}

int blocks_within_reach(const char *ptx, int registers) {
  char *rest = (char *)first_operands(ptx, "// Budgets:");
  for (int blocks = 2; *rest >= '0' && *rest <= '9'; blocks++) {
    long budget = strtol(rest, &rest, 10);
    if (budget < registers) return registers - budget <= budget / 8 ? blocks : 0;
    rest += *rest == ' ';
  }
  return 0;
}

int find_source_line(const char *ptx, long line, Path *path) {
  const char *place = NULL;
  for (const char *at = ptx; *at && (line > 0 || !place); at = next_line(at), line--)
    if (operands_of(at, ".loc")) place = operands_of(at, ".loc");
  if (!place) return 0;
  char *rest;
  long file = strtol(place, &rest, 10), source_line = strtol(rest, NULL, 10);
  for (const char *at = ptx; *at; at = next_line(at)) {
    const char *operands = operands_of(at, ".file");
    if (!operands || strtol(operands, &rest, 10) != file) continue;
    rest += strspn(rest, " \t\"");
    snprintf(path->text, sizeof path->text, "%.*s", (int)strcspn(rest, "\"\n"), rest);
    return (int)source_line;
  }
  return 0;
}
