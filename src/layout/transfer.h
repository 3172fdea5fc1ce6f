// transfer.h: how a tile's registers travel to or from a buffer in shared memory.
#ifndef KILN_LAYOUT_TRANSFER_H
#define KILN_LAYOUT_TRANSFER_H

#include "layout/shared.h"

// Sizes in bytes, as powers of two: a bank's word, the widest access, and one row of all banks.
enum { WORD_BYTE_BITS = 2, VECTOR_BYTE_BITS = 4, BANK_ROW_BYTE_BITS = 7 };

typedef enum {
  TRANSFER_VECTOR, // each thread moves neighbouring elements
  // Each lane points at one 16-byte row of up to four matrices of eight rows. Lane n holds word
  // n % 4 of row n / 4 of each; or, transposed, half word n / 4 of rows 2 (n % 4) and 2 (n % 4)
  // + 1.
  TRANSFER_MATRIX,
  TRANSFER_TRANSPOSED,
} TransferForm;

// Instruction i moves the registers `apply_bases(&firsts, i) ^ apply_bases(&packed, j)`.
typedef struct {
  TransferForm form;
  Bases firsts, packed;
  Layout offsets; // like the tile's layout, but giving the offset at which each thread points
} TransferPlan;

// The layout with each basis sent through `map`, such as a buffer's offsets.
Layout layout_mapped(const Layout *layout, const Bases *map);

// For each basis, the bits in which the number of the block that keeps its elements differs from
// the thread's own; and whether there are any.
Layout block_distances(const Layout *layout, const SharedLayout *shared);
bool reaches_other_blocks(const Layout *layout, const SharedLayout *shared);

// Likewise for elements whose coordinate along `axis` is given by a tile in this layout.
bool indexes_other_blocks(const Layout *indices, int axis, const SharedLayout *shared);

// With as few instructions as there can be. `matrices` allows the matrix forms.
TransferPlan plan_transfer(const Layout *layout, const SharedLayout *shared, int element_bytes,
                           bool matrices);
// The lane bits, counted from the lowest, whose accesses the banks serve together.
int phase_lane_bits(const TransferPlan *plan, int element_bytes);
// How many times over the banks must serve those lanes; 1 is free of conflicts. Ignores padding.
int bank_conflict_ways(const TransferPlan *plan, int element_bytes);

// The cheapest buffer to store from one layout and load in another. Each block of a cluster stores
// into its own.
SharedLayout scratch_layout(const Layout *from, const Layout *to, int element_bytes,
                            bool stores_matrices, bool loads_matrices);

#endif
