// report.c: lays a failure out for the kernel's author.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"

enum { MAX_CALLS_SHOWN = 24, MAX_LINE_SHOWN = 400 };

static const char *find_line(const Source *source, int line) {
  const char *cursor = source->text;
  for (int at = source->first_line; cursor && at < line; at++) {
    cursor = strchr(cursor, '\n');
    if (cursor) cursor++;
  }
  return line < source->first_line ? NULL : cursor;
}

static void quote_line(FILE *out, Span at) {
  const char *line = find_line(at->source, at->line);
  if (!line) return;
  size_t length = strcspn(line, "\r\n");
  if (length > MAX_LINE_SHOWN) return;
  fprintf(out, "\n%.*s\n", (int)length, line);
  for (size_t i = 0; i < (size_t)at->column && i < length; i++) {
    bool continues_character = ((unsigned char)line[i] & 0xC0) == 0x80;
    if (!continues_character) fputc(line[i] == '\t' ? '\t' : ' ', out);
  }
  fputc('^', out);
}

char *describe_failure(const Failure *failure) {
  char *report = NULL;
  size_t size;
  FILE *out = open_memstream(&report, &size);
  if (!out) return NULL;
  Span at = failure->at;
  const char *hint = strstr(failure->cause, "\nhint: ");
  int cause_length = (int)(hint ? (size_t)(hint - failure->cause) : strlen(failure->cause));
  if (at) fprintf(out, "%s:%d:%d: ", at->source->path, at->line, at->column + 1);
  fprintf(out, "error: %.*s", cause_length, failure->cause);
  if (at) quote_line(out, at);
  for (int shown = 0; at && at->caller && shown < MAX_CALLS_SHOWN; shown++) {
    at = at->caller;
    fprintf(out, "\ncalled from %s:%d:%d", at->source->path, at->line, at->column + 1);
    if (at->function) fprintf(out, " in %s", at->function);
    quote_line(out, at);
  }
  if (hint) fputs(hint, out);
  if (fclose(out) == 0) return report;
  free(report);
  return NULL;
}
