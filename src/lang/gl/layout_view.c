// layout_view.c: a layout as a table, by element or by the hardware's numbering.
#include <string.h>

#include "lang/gl/gluon.h"

enum { MAX_VIEWED_BITS = 16 };

static int digits(int number) { return number < 10 ? 1 : 1 + digits(number / 10); }

static const char *coordinates_text(Context *ctx, const Dims *dims, uint32_t index, char between) {
  Text text = {.ctx = ctx};
  for (int d = 0; d < dims->rank; d++)
    text_printf(&text, "%c%*d", d ? between : '(', digits((1 << dims->bits[d]) - 1),
                coordinate(dims, index, d));
  text_put(&text, ")");
  return text_string(&text);
}

// One cell for each index, in nested brackets.
static void put_cells(Text *out, const Dims *dims, const char *const *cells) {
  int count = 1 << index_bits(dims), width = 0;
  for (int i = 0; i < count; i++) width = max_int(width, (int)strlen(cells[i]));
  for (int i = 0; i < count; i++) {
    int opened = 0, closed = 0;
    for (int d = 0; d < dims->rank; d++) {
      int below = dim_shift(dims, d) + dims->bits[d];
      opened += trailing_zeros((uint64_t)i) >= below;
      closed += trailing_zeros((uint64_t)i + 1) >= below;
    }
    for (int d = 0; opened && d < dims->rank; d++) text_put(out, d < opened ? "[" : " ");
    text_printf(out, "%*s", width, cells[i]);
    for (int d = 0; d < closed; d++) text_put(out, "]");
    text_put(out, closed ? "\n" : ", ");
  }
}

// A place counts lanes fastest, then registers, warps and blocks.
static const Level place_order[] = {LEVEL_LANE, LEVEL_REGISTER, LEVEL_WARP, LEVEL_BLOCK};

static uint32_t element_at(const Layout *layout, int place, int number[LEVEL_COUNT]) {
  uint32_t index = 0;
  for (int i = 0; i < LEVEL_COUNT; i++) {
    const Bases *bases = &layout->level[place_order[i]];
    number[place_order[i]] = place & (int)low_bits(bases->count);
    index ^= apply_bases(bases, (uint32_t)number[place_order[i]]);
    place >>= bases->count;
  }
  return index;
}

static void view_distributed(Evaluator *ev, Text *out, const Layout *layout, bool by_hardware) {
  int bits = 0, lanes = 1 << layout->level[LEVEL_LANE].count, at[LEVEL_COUNT];
  for (Level level = 0; level < LEVEL_COUNT; level++) bits += layout->level[level].count;
  if (bits > MAX_VIEWED_BITS || !layout_covers_tile(layout))
    REJECT(ev, "a view needs a layout that covers the tensor with at most 2^%d registers in all",
           MAX_VIEWED_BITS);
  const char **cells = NEW_ARRAY(ev->ctx, const char *, 1 << bits);
  for (int place = 0; place < 1 << bits; place++) {
    uint32_t index = element_at(layout, place, at);
    const char *block =
        layout->level[LEVEL_BLOCK].count ? format_string(ev->ctx, "B%d:", at[LEVEL_BLOCK]) : "";
    if (!by_hardware) {
      cells[index] = format_string(ev->ctx, "%s%s%sT%d:%d", cells[index] ? cells[index] : "",
                                   cells[index] ? "|" : "", block,
                                   at[LEVEL_WARP] * lanes + at[LEVEL_LANE], at[LEVEL_REGISTER]);
      continue;
    }
    if (!at[LEVEL_LANE] && !at[LEVEL_REGISTER])
      text_printf(out, "%sWarp%d:\n", block, at[LEVEL_WARP]);
    text_printf(out, "%s%s", coordinates_text(ev->ctx, &layout->dims, index, ','),
                at[LEVEL_LANE] == lanes - 1 ? "\n" : ", ");
  }
  if (!by_hardware) put_cells(out, &layout->dims, cells);
}

// Both views name the element at each offset.
static void view_shared(Evaluator *ev, Text *out, const SharedLayout *layout, bool by_hardware) {
  const Dims *dims = &layout->dims;
  int count = 1 << index_bits(dims), block_size = count >> span_of(&layout->blocks).rank;
  if (index_bits(dims) > MAX_VIEWED_BITS || shared_footprint(layout) != block_size)
    REJECT(ev, "a view needs a layout without gaps, of at most 2^%d elements", MAX_VIEWED_BITS);
  const char **cells = NEW_ARRAY(ev->ctx, const char *, count);
  for (uint32_t index = 0; index < (uint32_t)count; index++) {
    uint32_t part = squeeze_bits(apply_bases(&layout->blocks, index), ~dividing_blocks(layout));
    cells[part * (uint32_t)block_size + apply_bases(&layout->offsets, index)] =
        coordinates_text(ev->ctx, dims, index, by_hardware ? ',' : ':');
  }
  if (!by_hardware) put_cells(out, dims, cells);
  for (int i = 0; by_hardware && i < count; i++) {
    if (i % block_size == 0) text_printf(out, "Block: %d:\n", i / block_size);
    text_printf(out, "Offset: %d -> %s\n", i % block_size, cells[i]);
  }
}

Object *format_layout_view(Evaluator *ev, const Call *call) {
  Object *named = call->args[0];
  NamedLayout kind = named_layout_kind(named);
  if (kind == NAMED_NONE || kind == NAMED_AUTO || kind == NAMED_COALESCED || kind == NAMED_PADDED)
    REJECT(ev, "%s cannot be visualized", class_name_of(named));
  Shape shape = shape_argument(ev, call, 1);
  Dims dims = dims_of(&shape);
  Text out = {.ctx = ev->ctx};
  if (kind >= NAMED_MMA_SHARED) {
    SharedLayout shared = linear_shared_layout_of(ev, named, &dims);
    view_shared(ev, &out, &shared, call->variant);
  } else {
    Layout layout = linear_layout_of(ev, named, &dims);
    view_distributed(ev, &out, &layout, call->variant);
  }
  return string_object(ev, text_string(&out));
}
