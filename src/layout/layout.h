// layout.h: where each element of a tile lives, as a linear map over GF(2).
//
// An element is named by its index: its coordinates packed into one word, the last dimension in the
// lowest bits, each dimension rounded up to a power of two. In a 4 x 8 tile, (2, 5) is 0b10'101.
// A layout gives one index (a basis) for each bit of the register, lane, warp and block number; a
// thread's register holds the XOR of the bases of its set bits. With register bases {1} and lane
// bases {2, 4, 8, 16, 0}, lane 3 holds indices 6 and 7, and lanes 16 to 31 repeat lanes 0 to 15.
//
// Invariants: the bases span every index, and the register bases are independent of each other, so
// no thread holds an element twice. Reshaping changes `dims` alone.
#ifndef KILN_LAYOUT_LAYOUT_H
#define KILN_LAYOUT_LAYOUT_H

#include "base/text.h"

enum { MAX_RANK = 16, MAX_INDEX_BITS = 20 };

// A true shape. Rank 0 is a scalar. Unused extents are zero.
typedef struct {
  int rank;
  int extent[MAX_RANK];
} Shape;

// How an index divides into dimensions. Unused entries are zero.
typedef struct {
  int rank;
  uint8_t bits[MAX_RANK];
} Dims;

typedef enum { LEVEL_REGISTER, LEVEL_LANE, LEVEL_WARP, LEVEL_BLOCK, LEVEL_COUNT } Level;

// Unused entries are zero, so memcmp compares layouts.
typedef struct {
  int count;
  uint32_t basis[MAX_INDEX_BITS];
} Bases;

typedef struct {
  Dims dims;
  Bases level[LEVEL_COUNT];
} Layout;

int64_t shape_elements(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
bool shape_is_padded(const Shape *shape); // some extent is no power of two
const char *shape_text(Context *ctx, const Shape *shape);
Dims dims_of(const Shape *shape);
int index_bits(const Dims *dims);
int dim_shift(const Dims *dims, int dim); // the dimension's lowest bit in an index
uint32_t dim_mask(const Dims *dims, int dim);
int coordinate(const Dims *dims, uint32_t index, int dim);
// Dimension i of the result is dimension order[i] of the source.
Dims permute_dims(const Dims *dims, const int *order);
uint32_t permute_index(const Dims *dims, const int *order, uint32_t index);
// Removes the bits in `mask` and closes the gaps; and the reverse, which opens gaps of zeros.
uint32_t squeeze_bits(uint32_t index, uint32_t mask);
uint32_t spread_bits(uint32_t index, uint32_t mask);

void add_basis(Bases *bases, uint32_t basis);
uint32_t apply_bases(const Bases *bases, uint32_t input);

// The span of some vectors, kept in echelon form. A zeroed one holds only zero.
typedef struct {
  uint32_t vector[32]; // by leading bit
  uint64_t tag[32];
  int rank;
} Span2;

// Adds a vector and returns true, unless the span holds it already. Tags combine by XOR.
bool span_add(Span2 *span, uint32_t vector, uint64_t tag);
// Does the span hold the vector? If so `*tag` (may be NULL) is the XOR of its parts' tags.
bool span_solve(const Span2 *span, uint32_t vector, uint64_t *tag);
// The span of some bases; basis i has the tag 1 << i, so solving inverts `apply_bases`.
Span2 span_of(const Bases *bases);

static inline int register_count(const Layout *layout) {
  return 1 << layout->level[LEVEL_REGISTER].count;
}

bool layout_equal(const Layout *a, const Layout *b);
bool layout_covers_tile(const Layout *layout);
// Is each basis one index bit or zero, with no bit taken twice?
bool layout_is_plain(const Layout *layout);
// Drops register bases that earlier ones span, which restores the invariant.
void drop_repeated_registers(Layout *layout);
// The input bits of `level` that only repeat elements. Threads with all of them clear own their
// elements, and each element has exactly one owner.
uint32_t repeating_bits(const Layout *layout, Level level);
// The widest level that data must cross to get from one layout to another of the same tile:
// LEVEL_REGISTER if a fixed renaming does it, LEVEL_LANE if it stays within each warp, and so on.
Level conversion_level(const Layout *from, const Layout *to);

Layout layout_reshape(const Layout *layout, const Dims *dims);
Layout layout_permute(const Layout *layout, const int *order);
// Forgets the index bits in `mask`: the layout of a reduction's result or a broadcast's source.
Layout layout_squeeze(const Layout *layout, uint32_t mask, const Dims *dims);
// Each element's index in a tile of `dims`, which differ along `dim` alone, with 0 for that
// coordinate. The result is for look-ups: it keeps neither invariant.
Layout layout_off_axis(const Layout *layout, int dim, const Dims *dims);
// Opens the index bits in `mask` and gives each a new register bit, below the others or above.
Layout layout_spread(const Layout *layout, uint32_t mask, const Dims *dims, bool lowest);

// In the syntax of Gluon's DistributedLinearLayout.
const char *layout_text(Context *ctx, const Layout *layout);

#endif
