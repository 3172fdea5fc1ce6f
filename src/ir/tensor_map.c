#include "ir/tensor_map.h"

#include <string.h>

#include "base/bits.h"

enum { MAX_BOX_EXTENT = 256, ROW_UNIT_BYTES = 16 };

// A box lands densely, while the layout rounds each extent up to a power of two. The two agree as
// long as only the outermost extent of the box is uneven.
static bool fit_box(const Type *descriptor, TensorMapForm *form) {
  const Shape *block = &descriptor->shape;
  int last = block->rank - 1, bytes = element_bytes(descriptor);
  bool is_outermost = true;
  for (int d = 0; d <= last; d++) {
    int box = min_int(block->extent[d], MAX_BOX_EXTENT);
    if (d == last && form->swizzle_bytes) box = form->swizzle_bytes / bytes >> form->has_gaps;
    if (block->extent[d] % box || (!is_outermost && !is_power_of_two((uint64_t)box))) return false;
    is_outermost &= box == 1;
    form->box[d] = box;
  }
  return form->box[last] * bytes % ROW_UNIT_BYTES == 0;
}

Type block_part(const Type *type, SharedLayout *storage) {
  Type part = *type;
  *storage = shared_block_part(type->shared);
  part.shared = storage;
  int slot_dims = type->shape.rank - storage->dims.rank;
  for (int d = 0; d < storage->dims.rank; d++)
    part.shape.extent[slot_dims + d] >>= type->shared->dims.bits[d] - storage->dims.bits[d];
  return part;
}

bool tensor_map_form(const Type *whole, TensorMapForm *form) {
  SharedLayout storage;
  const Type part = block_part(whole, &storage), *descriptor = &part;
  if (dividing_blocks(&storage) ||
      (dividing_blocks(whole->shared) && shape_is_padded(&whole->shape)))
    return false;
  static const int swizzles[] = {0, 32, 64, 128};
  Dims dims = dims_of(&descriptor->shape);
  int bits = 8 * element_bytes(descriptor);
  if (dims.rank < 1 || dims.rank > MAX_MAP_RANK) return false;
  if (dims.rank == storage.dims.rank) dims = storage.dims; // a row to gather has the layout of many
  for (int i = 0; i < COUNT_OF(swizzles); i++) {
    SharedLayout layout = swizzled_shared_layout(&dims, bits, swizzles[i], false);
    *form = (TensorMapForm){.rank = dims.rank, .swizzle_bytes = swizzles[i]};
    bool matches = !descriptor->shared->padding_count &&
                   !memcmp(&layout.offsets, &descriptor->shared->offsets, sizeof layout.offsets);
    if (matches && fit_box(descriptor, form)) return true;
  }
  if (bits != 8 || dims.bits[dims.rank - 1] < 6 || index_bits(&dims) == MAX_INDEX_BITS)
    return false;
  SharedLayout gapped = gapped_shared_layout(&dims, 128, false);
  form->has_gaps = true;
  return !memcmp(&gapped.offsets, &storage.offsets, sizeof gapped.offsets) &&
         !storage.padding_count && fit_box(descriptor, form);
}

const Type *choose_map_type(Kernel *kernel, Scalar element, const Shape *block) {
  if (!chip_has(kernel->chip, FEATURE_TMA) || element == SCALAR_I1) return NULL;
  Dims dims = dims_of(block);
  int bits = scalar_bits(element);
  for (int swizzle = widest_swizzle(&dims, bits);; swizzle = swizzle > 32 ? swizzle / 2 : 0) {
    SharedLayout shared = swizzled_shared_layout(&dims, bits, swizzle, false);
    Type draft = {.kind = TYPE_DESCRIPTOR, .element = element, .shape = *block, .shared = &shared};
    TensorMapForm form;
    if (tensor_map_form(&draft, &form)) return intern_type(kernel, draft);
    if (!swizzle) return NULL;
  }
}

bool im2col_form(const Type *descriptor, int rank, TensorMapForm *form) {
  enum { MAX_PIXELS = 1024 };
  const Shape *block = &descriptor->shape;
  if (block->rank != 2 || block->extent[0] > MAX_PIXELS || block->extent[1] > MAX_BOX_EXTENT ||
      dividing_blocks(descriptor->shared) || !tensor_map_form(descriptor, form) || form->has_gaps)
    return false;
  form->rank = rank;
  form->box[0] = block->extent[0];
  form->is_im2col = true;
  return true;
}
