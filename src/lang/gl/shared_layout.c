// shared_layout.c: what each named layout of shared memory means for a buffer.
//
// Gluon writes these as maps from offsets to elements. The IR keeps the inverse.
#include "lang/gl/gluon.h"

static const char *const bases_fields[] = {"offset_bases", "block_bases", NULL};

// `offsets` and `blocks` give the index that each bit of an offset or a block's number stands for.
static SharedLayout invert(Evaluator *ev, Object *named, const Dims *dims, const Bases *offsets,
                           const Bases *blocks) {
  Span2 span = span_of(offsets);
  bool is_split = false;
  for (int i = 0; i < blocks->count; i++)
    is_split |= span_add(&span, blocks->basis[i], UINT64_C(1) << (32 + i));
  SharedLayout layout = {.dims = *dims, .offsets.count = index_bits(dims)};
  if (is_split) layout.blocks.count = layout.offsets.count;
  for (int bit = 0; bit < layout.offsets.count; bit++) {
    uint64_t place;
    if (!span_solve(&span, UINT32_C(1) << bit, &place))
      REJECT(ev, "the layout has no place for some elements of this buffer: %s",
             object_repr(ev, named));
    layout.offsets.basis[bit] = (uint32_t)place;
    layout.blocks.basis[bit] = (uint32_t)(place >> 32);
  }
  return layout;
}

// The inverse again, for a view too: offsets that it does not reach stand for nothing.
static Bases elements_at(const Bases *places) {
  Span2 span = span_of(places);
  uint32_t reached = 0;
  for (int i = 0; i < places->count; i++) reached |= places->basis[i];
  Bases elements = {0};
  for (int bit = 0; reached >> bit && bit < MAX_INDEX_BITS; bit++) {
    uint64_t index;
    add_basis(&elements, span_solve(&span, UINT32_C(1) << bit, &index) ? (uint32_t)index : 0);
  }
  return elements;
}

Object *name_shared_layout(Evaluator *ev, const SharedLayout *layout) {
  Bases offsets = elements_at(&layout->offsets), blocks = elements_at(&layout->blocks);
  Object *offset_bases = bases_object(ev, &offsets, &layout->dims);
  Object *block_bases = bases_object(ev, &blocks, &layout->dims), *pairs[MAX_PADDINGS];
  if (!layout->padding_count)
    return make_named_layout(ev, NAMED_SHARED_LINEAR,
                             OBJECTS(offset_bases, block_bases, integer_object(ev, 16)));
  for (int i = 0; i < layout->padding_count; i++)
    pairs[i] =
        integer_list(ev, 2, (int[]){layout->padding[i].interval, layout->padding[i].elements});
  return make_named_layout(ev, NAMED_PADDED,
                           OBJECTS(list_object(ev, layout->padding_count, pairs), offset_bases,
                                   block_bases, extents_list(ev, &layout->dims)));
}

static SharedLayout swizzled_part(Evaluator *ev, Object *named, const Dims *dims) {
  int order[MAX_RANK];
  order_field(ev, named, dims->rank, order);
  int vector = power_field(ev, named, "vec"), per_phase = power_field(ev, named, "per_phase");
  int phases = power_field(ev, named, "max_phase");
  SharedLayout layout = dense_shared_layout(dims, order);
  if (dims->rank == 1) return layout;
  for (int phase = 0; phase < phases; phase++)
    if (per_phase + phase < dims->bits[order[1]] && vector + phase < dims->bits[order[0]])
      layout.offsets.basis[dim_shift(dims, order[1]) + per_phase + phase] ^= 1u << (vector + phase);
  return layout;
}

static SharedLayout matrix_part(Evaluator *ev, Object *named, const Dims *dims) {
  int swizzle = integer_field(ev, named, "swizzle_byte_width");
  int bits = integer_field(ev, named, "element_bitwidth");
  bool transposed = truth_of(ev, field_of(named, "transposed"));
  if (swizzle && swizzle != 32 && swizzle != 64 && swizzle != 128)
    reject_field(ev, named, "swizzle_byte_width", "0, 32, 64 or 128");
  if (bits != 8 && bits != 16 && bits != 32 && bits != 64)
    reject_field(ev, named, "element_bitwidth", "8, 16, 32 or 64");
  bool has_gaps = truth_of(ev, field_of(named, "fp4_padded"));
  int row_bytes = bits / 8 << (dims->bits[transposed ? 0 : dims->rank - 1] + has_gaps);
  if (has_gaps && (bits != 8 || row_bytes < 16 || index_bits(dims) == MAX_INDEX_BITS))
    REJECT(ev, "fp4_padded needs an element_bitwidth of 8, and rows of 8 bytes or more");
  if (row_bytes < swizzle)
    REJECT(ev, "a swizzle of %d bytes needs rows at least that long, and these have %d", swizzle,
           row_bytes);
  if (has_gaps) return gapped_shared_layout(dims, swizzle, transposed);
  return swizzled_shared_layout(dims, bits, swizzle, transposed);
}

static void read_paddings(Evaluator *ev, Object *named, SharedLayout *layout) {
  const Object *pairs = field_of(named, "interval_padding_pairs");
  bool fits = is_sequence(pairs) && pairs->count >= 1 && pairs->count <= MAX_PADDINGS;
  for (int i = 0; fits && i < pairs->count; i++) {
    const Object *pair = pairs->items[i];
    fits = is_sequence(pair) && pair->count == 2;
    for (int j = 0; fits && j < 2; j++)
      fits = is_whole_number(pair->items[j]) && pair->items[j]->integer > 0 &&
             pair->items[j]->integer <= (j ? 256 : MAX_TENSOR_ELEMENTS) &&
             is_power_of_two((uint64_t)pair->items[j]->integer);
    if (!fits) break;
    layout->padding[i].interval = (int)pair->items[0]->integer;
    layout->padding[i].elements = (int)pair->items[1]->integer;
  }
  if (!fits)
    reject_field(ev, named, "interval_padding_pairs",
                 "one to four pairs of powers of two, with paddings up to 256");
  layout->padding_count = pairs->count;
}

static SharedLayout explicit_shared_layout(Evaluator *ev, Object *named, const Dims *dims) {
  Dims own = spanned_dims(ev, named, dims->rank, bases_fields);
  Bases offsets = bases_field(ev, named, "offset_bases", dims);
  Bases blocks = bases_field(ev, named, "block_bases", dims);
  // As a `cga_layout`, a padded layout's bases count whole parts, and so fall short of the shape.
  if (named_layout_kind(named) == NAMED_PADDED && blocks.count &&
      index_bits(&own) < index_bits(dims)) {
    blocks = split_by_cluster(ev, named, dims).blocks;
    own = *dims;
  }
  for (int d = 0; d < dims->rank; d++)
    if (own.bits[d] != dims->bits[d])
      REJECT(ev, "the layout is for the shape %s, not %s", object_repr(ev, extents_list(ev, &own)),
             object_repr(ev, extents_list(ev, dims)));
  SharedLayout layout = invert(ev, named, dims, &offsets, &blocks);
  if (named_layout_kind(named) == NAMED_PADDED) read_paddings(ev, named, &layout);
  return layout;
}

SharedLayout linear_shared_layout_of(Evaluator *ev, Object *named, const Dims *dims) {
  NamedLayout kind = named_layout_kind(named);
  int rank = named_layout_rank(ev, named);
  if (rank != dims->rank || !rank)
    REJECT(ev, "a buffer of rank %d cannot have a %s of rank %d", dims->rank, class_name_of(named),
           rank);
  if (kind == NAMED_PADDED || kind == NAMED_SHARED_LINEAR)
    return explicit_shared_layout(ev, named, dims);
  ClusterSplit split = split_by_cluster(ev, named, dims);
  SharedLayout part =
      (kind == NAMED_SWIZZLED ? swizzled_part : matrix_part)(ev, named, &split.part);
  Bases offsets = elements_at(&part.offsets);
  for (int i = 0; i < offsets.count; i++)
    offsets.basis[i] = repack_index(&split.part, dims, offsets.basis[i]);
  return invert(ev, named, dims, &offsets, &split.blocks);
}

// Dimensions before those of the layout count slots.
const SharedLayout *resolve_shared_layout(Evaluator *ev, Object *named, const Shape *shape) {
  NamedLayout kind = named_layout_kind(named);
  if (kind < NAMED_MMA_SHARED || kind == NAMED_NONE)
    REJECT(ev, "a buffer needs a shared layout, got %s", object_repr(ev, named));
  Shape slot = {.rank = min_int(named_layout_rank(ev, named), shape->rank)};
  for (int d = 0; d < slot.rank; d++) slot.extent[d] = shape->extent[shape->rank - slot.rank + d];
  check_shape(ev, &slot);
  Dims dims = dims_of(&slot);
  SharedLayout layout = linear_shared_layout_of(ev, named, &dims);
  for (int i = 0; i < layout.blocks.count; i++)
    if (layout.blocks.basis[i] >= (uint32_t)ev->kernel->record.cluster_blocks)
      REJECT(ev, "the layout needs more CTAs than num_ctas, which is %d: %s",
             ev->kernel->record.cluster_blocks, object_repr(ev, named));
  return intern_shared(ev->kernel, &layout);
}
