// layout_command.c: `kiln layout`.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

enum { MAX_EXTENTS = 16 };

static KilnScalar requested_element(const Request *request) {
  if (!request->dtype) return KILN_F16;
  for (int scalar = 0; kiln_scalar_name(scalar); scalar++)
    if (strcmp(kiln_scalar_name(scalar), request->dtype) == 0) return scalar;
  quit(STATUS_USAGE, "--dtype takes a type such as fp16 or i32, not \"%s\"", request->dtype);
}

static KilnDrawing requested_drawing(const Request *request) {
  const char *suffix = request->output ? strrchr(request->output, '.') : NULL;
  const char *form = request->emit                           ? request->emit
                     : suffix && strcmp(suffix, ".svg") == 0 ? "svg"
                                                             : "text";
  if (strcmp(form, "svg") == 0) return KILN_DRAW_SVG;
  if (strcmp(form, "text") != 0) quit(STATUS_USAGE, "--emit takes text or svg, not \"%s\"", form);
  bool colours = !request->output && isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
  return colours ? KILN_DRAW_COLOURED_TEXT : KILN_DRAW_TEXT;
}

void layout_command(const Request *request) {
  if (request->word_count != 1 || !request->shape)
    quit(STATUS_USAGE, "`kiln layout` takes one layout, in quotes, and --shape");
  int64_t shape[MAX_EXTENTS];
  KilnTile tile = {.layout = request->words[0],
                   .shape = shape,
                   .rank = parse_extents(request->shape, "--shape", shape, MAX_EXTENTS),
                   .element = requested_element(request)};
  char *picture;
  check(kiln_draw_layout(&tile, request->options.target, requested_drawing(request), &picture));
  save_file(request->output, picture, strlen(picture));
}
