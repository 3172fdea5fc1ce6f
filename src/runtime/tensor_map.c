// tensor_map.c: restates a descriptor in the driver's terms: innermost dimension first, strides in
// bytes. What the user can get wrong is checked here, since the driver only says "invalid value".
#include <inttypes.h>

#include "base/scalar.h"
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"

enum { GLOBAL_ALIGNMENT = 16 };
static const int64_t MAX_EXTENT = (int64_t)1 << 32, STRIDE_BYTES_BOUND = (int64_t)1 << 40;

// The type matters to reductions and to the NaN fill; other elements travel as plain bytes.
static int map_data_type(KilnScalar element) {
  switch (element) {
  case KILN_I16:
  case KILN_U16: return CUDA_MAP_U16;
  case KILN_I32: return CUDA_MAP_I32;
  case KILN_U32: return CUDA_MAP_U32;
  case KILN_I64: return CUDA_MAP_I64;
  case KILN_U64: return CUDA_MAP_U64;
  case KILN_F16: return CUDA_MAP_F16;
  case KILN_BF16: return CUDA_MAP_BF16;
  case KILN_F32: return CUDA_MAP_F32;
  case KILN_F64: return CUDA_MAP_F64;
  default: return CUDA_MAP_U8;
  }
}

static KilnError *check_form(const char *name, KilnScalar element, const KilnMapForm *form,
                             const KilnDescriptor *descriptor) {
  int swizzle = form->swizzle_bytes;
  if (form->rank < 1 || form->rank > KILN_MAX_RANK ||
      (swizzle != 0 && swizzle != 32 && swizzle != 64 && swizzle != 128))
    return new_error(KILN_ERROR_USAGE,
                     "`%s` needs 1 to 5 dimensions and a swizzle of 0, 32, 64 or 128 bytes", name);
  if (descriptor->rank != form->rank)
    return new_error(KILN_ERROR_USAGE, "`%s` has %d dimensions, but its block has %d", name,
                     descriptor->rank, form->rank);
  if ((uintptr_t)descriptor->base % GLOBAL_ALIGNMENT)
    return new_error(KILN_ERROR_USAGE, "the base of `%s` must be aligned to 16 bytes", name);
  if (descriptor->rounds_to_tf32 && element != KILN_F32)
    return new_error(KILN_ERROR_USAGE, "`%s` cannot round %s to tf32", name,
                     kiln_scalar_name(element));
  if (descriptor->pads_nan && map_data_type(element) < CUDA_MAP_F16)
    return new_error(KILN_ERROR_USAGE, "`%s` cannot pad %s with NaN", name,
                     kiln_scalar_name(element));
  return NULL;
}

static KilnError *set_dimension(const char *name, const KilnDescriptor *descriptor, int dim,
                                int element_bytes, SimTensorMapArguments *map) {
  int64_t extent = descriptor->shape[dim], stride = descriptor->strides[dim];
  int from_inside = descriptor->rank - 1 - dim;
  if (extent < 1 || extent > MAX_EXTENT)
    return new_error(KILN_ERROR_USAGE, "shape[%d] of `%s` is %" PRId64 ", outside 1 to 2^32", dim,
                     name, extent);
  map->extents[from_inside] = (uint64_t)extent;
  map->element_strides[from_inside] = 1;
  if (from_inside == 0) {
    if (stride == 1 || extent == 1) return NULL;
    return new_error(KILN_ERROR_USAGE, "the last stride of `%s` must be 1, not %" PRId64, name,
                     stride);
  }
  bool legal = stride >= 0 && stride < STRIDE_BYTES_BOUND / element_bytes &&
               stride * element_bytes % GLOBAL_ALIGNMENT == 0;
  // No step is ever taken along an extent of 1, so any legal stride serves there.
  if (!legal && extent > 1)
    return new_error(KILN_ERROR_USAGE,
                     "strides[%d] of `%s` is %" PRId64 " elements of %d bytes, but must come to a "
                     "multiple of 16 bytes from 0 to 2^40",
                     dim, name, stride, element_bytes);
  map->strides[from_inside - 1] = legal ? (uint64_t)(stride * element_bytes) : GLOBAL_ALIGNMENT;
  return NULL;
}

static KilnError *set_image_walk(const char *name, const KilnMapForm *form,
                                 const KilnDescriptor *descriptor, SimTensorMapArguments *map) {
  enum { MAX_STEP = 8, CORNER_BITS = 16 };
  int spatial = form->rank - 2;
  if (spatial < 1) return new_error(KILN_ERROR_USAGE, "`%s` needs 3 to 5 dimensions", name);
  map->im2col = true;
  map->pixels = (uint32_t)form->box[0];
  map->channels = (uint32_t)form->box[1];
  int64_t reach = INT64_C(1) << (CORNER_BITS / spatial - 1);
  for (int i = 0; i < spatial; i++) {
    int64_t lower = descriptor->lower_corner[i], upper = descriptor->upper_corner[i];
    if (lower < -reach || lower >= reach || upper < -reach || upper >= reach)
      return new_error(KILN_ERROR_USAGE, "the corners of `%s` must be from %" PRId64 " to %" PRId64,
                       name, -reach, reach - 1);
    map->lower_corner[spatial - 1 - i] = (int)lower;
    map->upper_corner[spatial - 1 - i] = (int)upper;
  }
  for (int dim = 0; dim < form->rank; dim++) {
    int64_t step = descriptor->steps[dim];
    if (step < 1 || step > (dim == form->rank - 1 ? 1 : MAX_STEP))
      return new_error(KILN_ERROR_USAGE,
                       "the element strides of `%s` must be from 1 to 8, and the last one 1", name);
    map->element_strides[form->rank - 1 - dim] = (uint32_t)step;
  }
  return NULL;
}

// The driver counts such a row in halves of bytes.
static KilnError *set_gaps(const char *name, SimTensorMapArguments *map) {
  bool is_aligned = (uintptr_t)map->address % 32 == 0 && map->extents[0] % 64 == 0;
  for (unsigned i = 0; i + 1 < map->rank; i++) is_aligned &= map->strides[i] % 32 == 0;
  if (!is_aligned)
    return new_error(KILN_ERROR_USAGE,
                     "`%s` is fp4_padded, so its base and strides must be multiples of 32 bytes, "
                     "and its rows of 64",
                     name);
  map->data_type = CUDA_MAP_GAPPED_U4;
  map->extents[0] *= 2;
  map->box[0] *= 2;
  return NULL;
}

KilnError *encode_descriptor(Device *device, const char *name, KilnScalar element,
                             const KilnMapForm *form, const KilnDescriptor *descriptor, void *map) {
  TRY(check_form(name, element, form, descriptor));
  SimTensorMapArguments arguments = {
      .data_type = descriptor->rounds_to_tf32 ? CUDA_MAP_TF32 : map_data_type(element),
      .rank = (unsigned)form->rank,
      .address = descriptor->base,
      .swizzle = form->swizzle_bytes == 128 ? CUDA_SWIZZLE_128 : form->swizzle_bytes / 32,
      .l2_promotion = CUDA_PROMOTE_128,
      .oob_fill = descriptor->pads_nan,
  };
  for (int dim = 0; dim < form->rank; dim++) {
    TRY(set_dimension(name, descriptor, dim, scalar_bytes((Scalar)element), &arguments));
    arguments.box[form->rank - 1 - dim] = (uint32_t)form->box[dim];
  }
  if (form->has_gaps) TRY(set_gaps(name, &arguments));
  if (form->is_im2col) TRY(set_image_walk(name, form, descriptor, &arguments));
  return device->operations->encode(device, &arguments, map);
}
