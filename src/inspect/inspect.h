// inspect.h: shows a kernel's inside to its author, as a page and as pictures of layouts.
#ifndef KILN_INSPECT_INSPECT_H
#define KILN_INSPECT_INSPECT_H

#include "ir/ir.h"

// Exactly one of the layouts is set. Banks are worked out for a buffer of `element_bytes`.
typedef struct {
  const Layout *layout;
  const SharedLayout *shared;
  int element_bytes;
} Subject;

// A table of the whole tile, with a terminal's colours if asked.
void draw_as_text(Text *out, const Subject *subject, bool colours);
// Of a large tile, a coarse view of the whole above one corner in full.
void draw_as_svg(Text *out, const Subject *subject);

// The sections of the page that come from the compiler, for a kernel in its final form.
void write_report(Text *out, Kernel *kernel, const char *code);

typedef struct {
  const char *label, *value;
} Figure;

// A whole page, which refers to nothing outside itself.
void write_page(Text *out, const char *title, const Figure *figures, int figure_count,
                const char *report);

#endif
