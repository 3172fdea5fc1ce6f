#include "layout/shared.h"

#include "base/bits.h"

enum { BOX_BITS = 8, UNIT_BITS = 128, SWIZZLE_ROW_BITS = 1024 };

int padded_offset(const SharedLayout *layout, int offset) {
  int padded = offset;
  for (int i = 0; i < layout->padding_count; i++)
    padded += offset / layout->padding[i].interval * layout->padding[i].elements;
  return padded;
}

int shared_footprint(const SharedLayout *layout) {
  uint32_t touched = 0;
  for (int i = 0; i < layout->offsets.count; i++) touched |= layout->offsets.basis[i];
  if (layout->column_elements)
    return round_up((int)(layout->origin + touched) + 1, layout->column_elements);
  touched |= layout->origin;
  int last = touched ? (int)low_bits(log2_floor(touched) + 1) : 0;
  return layout->uses_gaps ? padded_offset(layout, last + 1) : padded_offset(layout, last) + 1;
}

SharedLayout shared_permute(const SharedLayout *layout, const int *order) {
  SharedLayout permuted = *layout;
  permuted.dims = permute_dims(&layout->dims, order);
  for (int bit = 0; bit < layout->offsets.count; bit++) {
    int moved = log2_floor(permute_index(&layout->dims, order, UINT32_C(1) << bit));
    permuted.offsets.basis[moved] = layout->offsets.basis[bit];
    permuted.blocks.basis[moved] = layout->blocks.basis[bit];
  }
  return permuted;
}

SharedLayout shared_reshape(const SharedLayout *layout, const Dims *dims) {
  SharedLayout reshaped = *layout;
  reshaped.dims = *dims;
  return reshaped;
}

static Bases without_inputs(const Bases *bases, uint32_t dropped) {
  Bases kept = {0};
  for (int i = 0; i < bases->count; i++)
    if (!(dropped >> i & 1)) add_basis(&kept, bases->basis[i]);
  return kept;
}

SharedLayout shared_slice(const SharedLayout *layout, int dim, int start, int length) {
  int shift = dim_shift(&layout->dims, dim);
  int kept_bits = log2_ceil((uint64_t)length);
  uint32_t dropped = dim_mask(&layout->dims, dim) & ~(uint32_t)low_bits(shift + kept_bits);
  SharedLayout slice = *layout;
  slice.dims.bits[dim] = (uint8_t)kept_bits;
  slice.origin ^= apply_bases(&layout->offsets, (uint32_t)start << shift);
  slice.offsets = without_inputs(&layout->offsets, dropped);
  slice.blocks = without_inputs(&layout->blocks, dropped);
  return slice;
}

uint32_t dividing_blocks(const SharedLayout *layout) {
  uint32_t dividing = 0;
  for (int i = 0; i < layout->blocks.count; i++) dividing |= layout->blocks.basis[i];
  return dividing;
}

SharedLayout shared_block_part(const SharedLayout *layout) {
  SharedLayout part = *layout;
  for (int d = 0; d < part.dims.rank; d++)
    while (part.dims.bits[d] && part.blocks.basis[dim_shift(&part.dims, d) + part.dims.bits[d] - 1])
      part = shared_slice(&part, d, 0, 1 << (part.dims.bits[d] - 1));
  return part;
}

// Hands out offset bits, lowest first, to the index bits of one dimension after another.
typedef struct {
  SharedLayout layout;
  int placed[MAX_RANK];
  int next_offset_bit;
} Placement;

static Placement start_placement(const Dims *dims) {
  int bits = index_bits(dims);
  return (Placement){.layout = {.dims = *dims, .offsets.count = bits}};
}

static void place_up_to(Placement *p, int dim, int bits) {
  int shift = dim_shift(&p->layout.dims, dim);
  for (; p->placed[dim] < min_int(bits, p->layout.dims.bits[dim]); p->placed[dim]++)
    p->layout.offsets.basis[shift + p->placed[dim]] = UINT32_C(1) << p->next_offset_bit++;
}

SharedLayout dense_shared_layout(const Dims *dims, const int *order) {
  Placement p = start_placement(dims);
  for (int i = 0; i < dims->rank; i++)
    place_up_to(&p, order ? order[i] : dims->rank - 1 - i, MAX_INDEX_BITS);
  return p.layout;
}

SharedLayout dense_layout_along(const Dims *dims, int fast_dim) {
  int order[MAX_RANK] = {fast_dim};
  for (int d = dims->rank - 1, placed = 1; d >= 0; d--)
    if (d != fast_dim) order[placed++] = d;
  return dense_shared_layout(dims, order);
}

SharedLayout swizzled_shared_layout(const Dims *dims, int element_bits, int swizzle_bytes,
                                    bool transposed) {
  Placement p = start_placement(dims);
  int last = dims->rank - 1;
  int strip_bits = swizzle_bytes ? log2_floor(8 * swizzle_bytes / element_bits) : BOX_BITS;
  place_up_to(&p, transposed ? 0 : last, strip_bits);
  for (int d = last; d >= 0; d--)
    if (d != (transposed ? 0 : last)) place_up_to(&p, d, BOX_BITS);
  for (int i = 0; i <= last; i++) place_up_to(&p, swizzle_bytes ? i : last - i, MAX_INDEX_BITS);

  uint32_t phases = swizzle_bytes ? (uint32_t)swizzle_bytes / 16 - 1 : 0;
  int row_shift = log2_floor(SWIZZLE_ROW_BITS / element_bits);
  int unit_shift = log2_floor(UNIT_BITS / element_bits);
  for (int i = 0; i < p.layout.offsets.count; i++) {
    uint32_t *offset = &p.layout.offsets.basis[i];
    *offset ^= (*offset >> row_shift & phases) << unit_shift;
  }
  return p.layout;
}

SharedLayout gapped_shared_layout(const Dims *dims, int swizzle_bytes, bool transposed) {
  int fastest = transposed ? 0 : dims->rank - 1;
  Dims wide = *dims;
  wide.bits[fastest]++;
  SharedLayout layout = swizzled_shared_layout(&wide, 8, swizzle_bytes, transposed);
  layout.offsets = without_inputs(&layout.offsets, UINT32_C(8) << dim_shift(&wide, fastest));
  return shared_reshape(&layout, dims);
}

int widest_swizzle(const Dims *dims, int element_bits) {
  int last = dims->rank - 1;
  int row_bytes = (element_bits << dims->bits[last]) / 8;
  bool has_eight_rows = index_bits(dims) - dims->bits[last] >= 3;
  return has_eight_rows && row_bytes >= 32 ? min_int(row_bytes, 128) : 0;
}

const char *shared_layout_text(Context *ctx, const SharedLayout *layout) {
  Text text = {.ctx = ctx};
  text_put(&text, "offsets(");
  for (int d = 0; d < layout->dims.rank; d++) {
    text_put(&text, d ? "; " : "");
    for (int i = 0; i < layout->dims.bits[d]; i++)
      text_printf(&text, "%s%u", i ? " " : "",
                  layout->offsets.basis[dim_shift(&layout->dims, d) + i]);
  }
  text_put(&text, ")");
  if (layout->origin) text_printf(&text, " from %u", layout->origin);
  for (int i = 0; i < layout->padding_count; i++)
    text_printf(&text, " +%d per %d", layout->padding[i].elements, layout->padding[i].interval);
  return text_string(&text);
}
