#include "layout/layout.h"

#include <string.h>

#include "base/bits.h"

bool layout_equal(const Layout *a, const Layout *b) { return memcmp(a, b, sizeof *a) == 0; }

// What is held at the levels below `end`.
static Span2 span_below(const Layout *layout, int end) {
  Span2 span = {0};
  for (int level = 0; level < end; level++)
    for (int i = 0; i < layout->level[level].count; i++)
      span_add(&span, layout->level[level].basis[i], 0);
  return span;
}

bool layout_covers_tile(const Layout *layout) {
  Span2 span = span_below(layout, LEVEL_COUNT);
  int bits = index_bits(&layout->dims);
  for (int bit = 0; bit < bits; bit++)
    if (!span.vector[bit]) return false;
  return span.rank == bits;
}

bool layout_is_plain(const Layout *layout) {
  uint32_t taken = 0;
  for (const Bases *bases = layout->level; bases < layout->level + LEVEL_COUNT; bases++) {
    for (int i = 0; i < bases->count; i++) {
      if (bases->basis[i] & (taken | (bases->basis[i] - 1))) return false;
      taken |= bases->basis[i];
    }
  }
  return true;
}

void drop_repeated_registers(Layout *layout) {
  Bases *registers = &layout->level[LEVEL_REGISTER];
  Bases kept = {0};
  Span2 span = {0};
  for (int i = 0; i < registers->count; i++)
    if (span_add(&span, registers->basis[i], 0)) add_basis(&kept, registers->basis[i]);
  *registers = kept;
}

uint32_t repeating_bits(const Layout *layout, Level level) {
  Span2 span = span_below(layout, (int)level);
  uint32_t repeating = 0;
  for (int i = 0; i < layout->level[level].count; i++)
    if (!span_add(&span, layout->level[level].basis[i], 0)) repeating |= UINT32_C(1) << i;
  return repeating;
}

static bool stays_within(const Layout *from, const Layout *to, int widest) {
  Span2 held = span_below(from, widest + 1);
  for (int level = 0; level <= widest; level++)
    for (int i = 0; i < to->level[level].count; i++)
      if (!span_solve(&held, to->level[level].basis[i], NULL)) return false;
  for (int level = widest + 1; level < LEVEL_COUNT; level++)
    if (memcmp(&from->level[level], &to->level[level], sizeof(Bases)) != 0) return false;
  return true;
}

Level conversion_level(const Layout *from, const Layout *to) {
  int level = LEVEL_REGISTER;
  while (level < LEVEL_BLOCK && !stays_within(from, to, level)) level++;
  return (Level)level;
}

Layout layout_reshape(const Layout *layout, const Dims *dims) {
  Layout reshaped = *layout;
  reshaped.dims = *dims;
  return reshaped;
}

Layout layout_permute(const Layout *layout, const int *order) {
  Layout permuted = *layout;
  permuted.dims = permute_dims(&layout->dims, order);
  for (Bases *bases = permuted.level; bases < permuted.level + LEVEL_COUNT; bases++)
    for (int i = 0; i < bases->count; i++)
      bases->basis[i] = permute_index(&layout->dims, order, bases->basis[i]);
  return permuted;
}

static Layout map_indices(const Layout *layout, uint32_t (*map)(uint32_t, uint32_t), uint32_t mask,
                          const Dims *dims) {
  Layout mapped = layout_reshape(layout, dims);
  for (Bases *bases = mapped.level; bases < mapped.level + LEVEL_COUNT; bases++)
    for (int i = 0; i < bases->count; i++) bases->basis[i] = map(bases->basis[i], mask);
  return mapped;
}

Layout layout_squeeze(const Layout *layout, uint32_t mask, const Dims *dims) {
  Layout squeezed = map_indices(layout, squeeze_bits, mask, dims);
  drop_repeated_registers(&squeezed);
  return squeezed;
}

Layout layout_off_axis(const Layout *layout, int dim, const Dims *dims) {
  Layout others = map_indices(layout, squeeze_bits, dim_mask(&layout->dims, dim), dims);
  return map_indices(&others, spread_bits, dim_mask(dims, dim), dims);
}

Layout layout_spread(const Layout *layout, uint32_t mask, const Dims *dims, bool lowest) {
  Layout spread = map_indices(layout, spread_bits, mask, dims);
  Bases old = spread.level[LEVEL_REGISTER];
  Bases registers = lowest ? (Bases){0} : old;
  for (; mask; mask &= mask - 1) add_basis(&registers, mask & -mask);
  for (int i = 0; lowest && i < old.count; i++) add_basis(&registers, old.basis[i]);
  spread.level[LEVEL_REGISTER] = registers;
  return spread;
}

const char *layout_text(Context *ctx, const Layout *layout) {
  static const char *const names[] = {"reg", "lane", "warp", "block"};
  const Dims *dims = &layout->dims;
  Text text = {.ctx = ctx};
  Shape shape = {.rank = dims->rank};
  text_put(&text, "DistributedLinearLayout(");
  for (int level = 0; level < LEVEL_COUNT; level++) {
    text_printf(&text, "%s_bases=[", names[level]);
    for (int i = 0; i < layout->level[level].count; i++) {
      for (int d = 0; d < dims->rank; d++)
        shape.extent[d] = coordinate(dims, layout->level[level].basis[i], d);
      text_printf(&text, "%s%s", i ? ", " : "", shape_text(ctx, &shape));
    }
    text_put(&text, "], ");
  }
  for (int d = 0; d < dims->rank; d++) shape.extent[d] = 1 << dims->bits[d];
  text_printf(&text, "shape=%s)", shape_text(ctx, &shape));
  return text_string(&text);
}
