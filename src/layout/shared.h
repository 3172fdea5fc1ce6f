// shared.h: where each element of a buffer lies in shared memory.
//
// The map runs from an index (see layout.h) to an offset in elements, so a view of a buffer is just
// another map: a slice drops index bits and moves the origin, a permutation reorders index bits.
//
//   offset = pad(origin ^ apply_bases(&offsets, index))
#ifndef KILN_LAYOUT_SHARED_H
#define KILN_LAYOUT_SHARED_H

#include "layout/layout.h"

enum { MAX_PADDINGS = 4 };

// Unused entries are zero, so memcmp compares layouts.
typedef struct {
  Dims dims;
  Bases offsets; // one for each index bit
  Bases blocks;  // likewise: which block of the cluster holds the element; all zero without one
  uint32_t origin;
  int column_elements; // 0, unless it is a layout of tensor memory: see tensor_memory.h
  int padding_count;
  int uses_gaps; // 1 if they hold data too, so that the last one counts
  struct {
    int interval, elements; // after every `interval` elements, a gap of `elements`
  } padding[MAX_PADDINGS];
} SharedLayout;

int padded_offset(const SharedLayout *layout, int offset);
// Elements from the buffer's address to the end of its last one, padding included.
int shared_footprint(const SharedLayout *layout);

SharedLayout shared_permute(const SharedLayout *layout, const int *order);
SharedLayout shared_reshape(const SharedLayout *layout, const Dims *dims);
// `length` is a power of two that divides `start`.
SharedLayout shared_slice(const SharedLayout *layout, int dim, int start, int length);

// The bits of a block's number that select a part of the buffer. Other blocks hold copies.
uint32_t dividing_blocks(const SharedLayout *layout);
// What one block holds. It is all of that if the blocks take each dimension's highest bits.
SharedLayout shared_block_part(const SharedLayout *layout);

// Dense, with dimension order[0] the fastest; NULL for row-major.
SharedLayout dense_shared_layout(const Dims *dims, const int *order);
// Row-major, but for one dimension that is the fastest.
SharedLayout dense_layout_along(const Dims *dims, int fast_dim);

// The arrangement that the copy engine writes and the matrix units read: the fastest dimension is
// cut into strips of `swizzle_bytes`, laid one after the other, in which the 16-byte units of a row
// are XORed with the row's number. Without a swizzle it is dense boxes of at most 256 a side.
// `transposed` makes the first dimension of a matrix the fastest.
SharedLayout swizzled_shared_layout(const Dims *dims, int element_bits, int swizzle_bytes,
                                    bool transposed);
// The same for bytes that hold two numbers of 4 bits, with a gap of 8 bytes after every 8.
SharedLayout gapped_shared_layout(const Dims *dims, int swizzle_bytes, bool transposed);
// The widest swizzle that a row-major tile of this shape allows; 0 if none.
int widest_swizzle(const Dims *dims, int element_bits);

const char *shared_layout_text(Context *ctx, const SharedLayout *layout);

#endif
