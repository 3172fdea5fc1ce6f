// draw.c: from a layout's text to its picture.
#include <string.h>

#include "api/targets.h"
#include "inspect/inspect.h"
#include "lang/lang.h"
#include "runtime/error.h"

enum { USUAL_WARPS = 4, MAX_WARPS = 32, MAX_CLUSTER = 16 };

typedef struct {
  const KilnTile *tile;
  const Chip *chip;
  Options options;
  KilnDrawing drawing;
  char *picture;
} Sketch;

static Shape checked_shape(Context *ctx, const KilnTile *tile) {
  Shape shape = {.rank = tile->rank};
  int64_t room = tile->rank >= 1 && tile->rank <= MAX_RANK ? 1 << MAX_INDEX_BITS : 0;
  for (int dim = 0; room && dim < tile->rank; dim++) {
    int64_t extent = tile->shape[dim];
    room = extent > 0 && (extent & (extent - 1)) == 0 ? room / extent : 0;
    shape.extent[dim] = (int)extent;
  }
  if (!room || !kiln_scalar_name(tile->element))
    fail_as(ctx, FAILURE_USAGE, NULL,
            "a tile needs an element type, and 1 to %d extents that are powers of 2 and make at "
            "most 2^%d elements",
            MAX_RANK, MAX_INDEX_BITS);
  return shape;
}

static void draw(Context *ctx, void *state) {
  Sketch *sketch = state;
  Shape shape = checked_shape(ctx, sketch->tile);
  const Type *type = type_with_layout(new_kernel(ctx, sketch->chip, &sketch->options),
                                      sketch->tile->layout, (Scalar)sketch->tile->element, &shape);
  Subject subject = {type->layout, type->shared, element_bytes(type)};
  Text out = {.ctx = ctx};
  if (sketch->drawing == KILN_DRAW_SVG) draw_as_svg(&out, &subject);
  else draw_as_text(&out, &subject, sketch->drawing == KILN_DRAW_COLOURED_TEXT);
  sketch->picture = strdup(text_string(&out));
  if (!sketch->picture) fail_as(ctx, FAILURE_SYSTEM, NULL, "out of memory");
}

static KilnError *draw_for(Sketch *sketch, int warps, int cluster_blocks) {
  sketch->options = (Options){.warps = warps, .stages = 1, .cluster_blocks = cluster_blocks};
  Context ctx = {0};
  KilnError *error = protect(&ctx, draw, sketch) ? NULL : failure_error(&ctx.failure);
  arena_release(&ctx.arena);
  return error;
}

// A layout fits just one number of warps and of blocks, so each is tried. If none fits, the fault
// is reported for the usual numbers.
KilnError *kiln_draw_layout(const KilnTile *tile, const char *target, KilnDrawing drawing,
                            char **picture) {
  *picture = NULL;
  Sketch sketch = {.tile = tile, .drawing = drawing};
  TRY(choose_chip(target, &sketch.chip));
  KilnError *error = draw_for(&sketch, USUAL_WARPS, 1);
  for (int blocks = 1; blocks <= MAX_CLUSTER; blocks *= 2)
    for (int warps = 1; warps <= MAX_WARPS && !sketch.picture; warps *= 2)
      kiln_error_free(draw_for(&sketch, warps, blocks));
  *picture = sketch.picture;
  if (!*picture) return error;
  kiln_error_free(error);
  return NULL;
}
