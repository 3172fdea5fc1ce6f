// index.c: shapes, packed indices, and linear algebra over GF(2).
#include <string.h>

#include "base/bits.h"
#include "layout/layout.h"

int64_t shape_elements(const Shape *shape) {
  int64_t elements = 1;
  for (int d = 0; d < shape->rank; d++)
    if (__builtin_mul_overflow(elements, shape->extent[d], &elements)) return INT64_MAX;
  return elements;
}

bool shape_equal(const Shape *a, const Shape *b) {
  return a->rank == b->rank && memcmp(a->extent, b->extent, (size_t)a->rank * sizeof(int)) == 0;
}

bool shape_is_padded(const Shape *shape) {
  for (int d = 0; d < shape->rank; d++)
    if (!is_power_of_two((uint64_t)shape->extent[d])) return true;
  return false;
}

const char *shape_text(Context *ctx, const Shape *shape) {
  Text text = {.ctx = ctx};
  text_put(&text, "[");
  for (int d = 0; d < shape->rank; d++) text_printf(&text, "%s%d", d ? ", " : "", shape->extent[d]);
  text_put(&text, "]");
  return text_string(&text);
}

Dims dims_of(const Shape *shape) {
  Dims dims = {.rank = shape->rank};
  for (int d = 0; d < shape->rank; d++)
    dims.bits[d] = (uint8_t)log2_ceil((uint64_t)shape->extent[d]);
  return dims;
}

int index_bits(const Dims *dims) { return dim_shift(dims, -1); }

int dim_shift(const Dims *dims, int dim) {
  int shift = 0;
  for (int d = dim + 1; d < dims->rank; d++) shift += dims->bits[d];
  return shift;
}

uint32_t dim_mask(const Dims *dims, int dim) {
  return (uint32_t)low_bits(dims->bits[dim]) << dim_shift(dims, dim);
}

int coordinate(const Dims *dims, uint32_t index, int dim) {
  return (int)(index >> dim_shift(dims, dim) & low_bits(dims->bits[dim]));
}

Dims permute_dims(const Dims *dims, const int *order) {
  Dims permuted = {.rank = dims->rank};
  for (int d = 0; d < dims->rank; d++) permuted.bits[d] = dims->bits[order[d]];
  return permuted;
}

uint32_t permute_index(const Dims *dims, const int *order, uint32_t index) {
  uint32_t permuted = 0;
  for (int d = 0; d < dims->rank; d++)
    permuted = permuted << dims->bits[order[d]] | (uint32_t)coordinate(dims, index, order[d]);
  return permuted;
}

uint32_t squeeze_bits(uint32_t index, uint32_t mask) {
  while (mask) {
    int top = log2_floor(mask);
    uint32_t below = (uint32_t)low_bits(top);
    index = (index >> 1 & ~below) | (index & below);
    mask &= below;
  }
  return index;
}

uint32_t spread_bits(uint32_t index, uint32_t mask) {
  for (; mask; mask &= mask - 1) {
    uint32_t below = (uint32_t)low_bits(trailing_zeros(mask));
    index = (index & ~below) << 1 | (index & below);
  }
  return index;
}

void add_basis(Bases *bases, uint32_t basis) { bases->basis[bases->count++] = basis; }

uint32_t apply_bases(const Bases *bases, uint32_t input) {
  uint32_t output = 0;
  for (input &= (uint32_t)low_bits(bases->count); input; input &= input - 1)
    output ^= bases->basis[trailing_zeros(input)];
  return output;
}

// Returns the part of the vector that the span lacks.
static uint32_t eliminate(const Span2 *span, uint32_t vector, uint64_t *tag) {
  while (vector && span->vector[log2_floor(vector)]) {
    int leading = log2_floor(vector);
    *tag ^= span->tag[leading];
    vector ^= span->vector[leading];
  }
  return vector;
}

bool span_add(Span2 *span, uint32_t vector, uint64_t tag) {
  vector = eliminate(span, vector, &tag);
  if (!vector) return false;
  span->vector[log2_floor(vector)] = vector;
  span->tag[log2_floor(vector)] = tag;
  span->rank++;
  return true;
}

bool span_solve(const Span2 *span, uint32_t vector, uint64_t *tag) {
  uint64_t found = 0;
  if (eliminate(span, vector, &found)) return false;
  if (tag) *tag = found;
  return true;
}

Span2 span_of(const Bases *bases) {
  Span2 span = {0};
  for (int i = 0; i < bases->count; i++) span_add(&span, bases->basis[i], UINT64_C(1) << i);
  return span;
}
