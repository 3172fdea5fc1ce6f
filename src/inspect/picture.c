// picture.c: draws a layout as a grid with a cell for each element.
//
// The last dimension runs across and all others down; a long vector is folded into rows. A tile's
// cell names the first thread that holds the element and takes that thread's colour. A buffer's
// gives the element's offset and takes the colour of its group of four banks.
#include <string.h>

#include "inspect/inspect.h"

enum { FOLD_BITS = 5, CORNER_ROW_BITS = 4, CORNER_COLUMN_BITS = 5, OVERVIEW_BITS = 5 };
enum { CELL_WIDTH = 40, CELL_HEIGHT = 18, PATCH_WIDTH = 16, PATCH_HEIGHT = 8, CAPTION_HEIGHT = 24 };
enum { HUES = 8, SHADES = 4, BANK_GROUP_BYTES = 16 };

typedef struct {
  const Subject *subject;
  Context *ctx;
  int row_bits, column_bits;
  Span2 holders; // of a tile: from an index to a register, lane, warp and block, side by side
  int shift[LEVEL_COUNT + 1];
} Grid;

typedef struct {
  const char *label;
  int hue, shade;
} Cell;

static int at_most(int a, int b) { return a < b ? a : b; }

static Grid lay_out(Context *ctx, const Subject *subject) {
  const Dims *dims = subject->layout ? &subject->layout->dims : &subject->shared->dims;
  int bits = index_bits(dims);
  Grid grid = {.subject = subject, .ctx = ctx};
  grid.column_bits = dims->rank > 1 ? dims->bits[dims->rank - 1] : at_most(bits, FOLD_BITS);
  grid.row_bits = bits - grid.column_bits;
  for (int level = 0; subject->layout && level < LEVEL_COUNT; level++) {
    const Bases *bases = &subject->layout->level[level];
    grid.shift[level + 1] = grid.shift[level] + bases->count;
    for (int i = 0; i < bases->count; i++)
      span_add(&grid.holders, bases->basis[i], (uint64_t)1 << (grid.shift[level] + i));
  }
  return grid;
}

static int holder_field(const Grid *grid, uint64_t holder, Level first, Level last) {
  return (int)((holder & (((uint64_t)1 << grid->shift[last + 1]) - 1)) >> grid->shift[first]);
}

static Cell cell_at(const Grid *grid, int row, int column) {
  uint32_t index = (uint32_t)row << grid->column_bits | (uint32_t)column;
  const SharedLayout *shared = grid->subject->shared;
  if (shared) {
    int offset =
        padded_offset(shared, (int)(shared->origin ^ apply_bases(&shared->offsets, index)));
    return (Cell){format_string(grid->ctx, "%d", offset),
                  .hue = offset * grid->subject->element_bytes / BANK_GROUP_BYTES % HUES};
  }
  uint64_t holder = 0;
  span_solve(&grid->holders, index, &holder);
  int thread = holder_field(grid, holder, LEVEL_LANE, LEVEL_BLOCK);
  int slot = holder_field(grid, holder, LEVEL_REGISTER, LEVEL_REGISTER);
  return (Cell){format_string(grid->ctx, "%d:%d", thread, slot),
                holder_field(grid, holder, LEVEL_WARP, LEVEL_BLOCK) % HUES,
                (thread ^ thread >> 2 ^ thread >> 4) % SHADES};
}

static const char *legend(const Grid *grid) {
  const Layout *layout = grid->subject->layout;
  if (!layout) return "offset in elements; a colour for each four banks";
  int copies = 1 << (grid->shift[LEVEL_COUNT] - index_bits(&layout->dims));
  if (copies == 1) return "thread:register; a colour for each warp";
  return format_string(grid->ctx, "thread:register, the first of %d copies; a colour for each warp",
                       copies);
}

// As 0xRRGGBB, pale enough for black text.
static unsigned colour_of(Cell cell) {
  static const unsigned hues[HUES] = {0x8ab8f0, 0xf5b270, 0x8fd694, 0xf09696,
                                      0xc3a6ee, 0x7fd8d4, 0xe6d86e, 0xf0a8d4};
  unsigned colour = 0;
  for (int shift = 0; shift < 24; shift += 8) {
    unsigned part = hues[cell.hue] >> shift & 255;
    colour |= (part + (255 - part) * (unsigned)cell.shade / 5) << shift;
  }
  return colour;
}

void draw_as_text(Text *out, const Subject *subject, bool colours) {
  Grid grid = lay_out(out->ctx, subject);
  int columns = 1 << grid.column_bits, count = columns << grid.row_bits, width = 0;
  Cell *cells = NEW_ARRAY(out->ctx, Cell, count);
  for (int i = 0; i < count; i++) {
    cells[i] = cell_at(&grid, i / columns, i % columns);
    if ((int)strlen(cells[i].label) > width) width = (int)strlen(cells[i].label);
  }
  text_printf(out, "%s\n", legend(&grid));
  for (int i = 0; i < count; i++) {
    unsigned c = colour_of(cells[i]);
    if (colours) text_printf(out, "\033[30;48;2;%u;%u;%um", c >> 16, c >> 8 & 255, c & 255);
    text_printf(out, " %*s", width, cells[i].label);
    if (i % columns == columns - 1) text_put(out, colours ? "\033[0m\n" : "\n");
  }
}

static void draw_caption(Text *out, int top, const char *caption) {
  text_printf(out, "<text y='%d' font-size='12' text-anchor='start' fill='#777'>%s</text>\n",
              top + CAPTION_HEIGHT - 8, caption);
}

// Each patch takes the hue of its first element. Returns the bottom.
static int draw_overview(Text *out, const Grid *grid) {
  int row_bits = at_most(grid->row_bits, OVERVIEW_BITS);
  int column_bits = at_most(grid->column_bits, OVERVIEW_BITS);
  int row_step = grid->row_bits - row_bits, column_step = grid->column_bits - column_bits;
  draw_caption(out, 0,
               format_string(grid->ctx, "the whole, %d x %d, in patches of %d x %d",
                             1 << grid->row_bits, 1 << grid->column_bits, 1 << row_step,
                             1 << column_step));
  for (int row = 0; row < 1 << row_bits; row++)
    for (int start = 0, end; start < 1 << column_bits; start = end) {
      int hue = cell_at(grid, row << row_step, start << column_step).hue;
      for (end = start + 1; end < 1 << column_bits; end++)
        if (cell_at(grid, row << row_step, end << column_step).hue != hue) break;
      text_printf(out, "<path d='M%d %dh%dv%dH%dz' fill='#%06x'/>", start * PATCH_WIDTH,
                  CAPTION_HEIGHT + row * PATCH_HEIGHT, (end - start) * PATCH_WIDTH, PATCH_HEIGHT,
                  start * PATCH_WIDTH, colour_of((Cell){.hue = hue}));
    }
  return CAPTION_HEIGHT + (PATCH_HEIGHT << row_bits);
}

static void draw_cells(Text *out, const Grid *grid, int top, int rows, int columns) {
  for (int row = 0; row < rows; row++) {
    for (int column = 0; column < columns; column++) {
      Cell cell = cell_at(grid, row, column);
      int x = column * CELL_WIDTH, y = top + row * CELL_HEIGHT;
      text_printf(out, "<path d='M%d %dh%dv%dH%dz' fill='#%06x'/><text x='%d' y='%d'>%s</text>", x,
                  y, CELL_WIDTH - 1, CELL_HEIGHT - 1, x, colour_of(cell), x + CELL_WIDTH / 2,
                  y + CELL_HEIGHT - 6, cell.label);
    }
    text_put(out, "\n");
  }
}

void draw_as_svg(Text *out, const Subject *subject) {
  Grid grid = lay_out(out->ctx, subject);
  int rows = 1 << at_most(grid.row_bits, CORNER_ROW_BITS);
  int columns = 1 << at_most(grid.column_bits, CORNER_COLUMN_BITS);
  bool is_whole = rows * columns == 1 << (grid.row_bits + grid.column_bits);
  Text body = {.ctx = out->ctx};
  int top = is_whole ? 0 : draw_overview(&body, &grid);
  draw_caption(&body, top,
               format_string(out->ctx, "%s%s", is_whole ? "" : "its corner: ", legend(&grid)));
  draw_cells(&body, &grid, top + CAPTION_HEIGHT, rows, columns);
  int width = (columns > 16 ? columns : 16) * CELL_WIDTH;
  int height = top + CAPTION_HEIGHT + rows * CELL_HEIGHT;
  text_printf(out,
              "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
              "font-family='monospace' font-size='9' text-anchor='middle'>\n%s</svg>\n",
              width, height, width, height, text_string(&body));
}
