// report.h: what the sections of the page share.
//
// An element with the attribute `data-at` belongs to the source lines that it lists, innermost
// first. A click lights up all that belongs to the same line.
#ifndef KILN_INSPECT_REPORT_H
#define KILN_INSPECT_REPORT_H

#include "inspect/inspect.h"

typedef struct {
  Text *out;
  Context *ctx;
  Kernel *kernel;
  const char *ir; // as printed
  Map path_numbers;
} Report;

#define EACH_NESTED(node, body)                                                                    \
  for (const Node *node = (body)->first; node; node = next_nested(node, body))

// Whatever the bytes are, they stay text.
void put_escaped(Text *out, const char *bytes, size_t length);
void put_plain(Text *out, const char *string);
// A line's name in `data-at`.
const char *line_key(Report *report, const char *path, int line);
// The attribute `data-at`, after a space.
void put_places(Report *report, Span at);

void write_listings(Report *report, const char *code);
void write_findings(Report *report);

#endif
