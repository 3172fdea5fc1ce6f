// tensor_memory.h: buffers in the tensor cores' own memory, and how registers reach them.
//
// It has 128 lanes by 512 columns of words. A buffer's SharedLayout counts its bytes down each
// column in turn, so a range of columns is a range of bytes and what is known of shared buffers
// holds here too. Two things differ: a buffer takes whole columns, and its origin is added.
#ifndef KILN_LAYOUT_TENSOR_MEMORY_H
#define KILN_LAYOUT_TENSOR_MEMORY_H

#include "layout/shared.h"

// The bytes from one lane, and from one column, to the next.
enum { LANE_STEP = 4, COLUMN_STEP = 128 * LANE_STEP, TENSOR_COLUMNS = 512 };
// A warp reaches one quarter of the lanes. A buffer that uses neither of these steps has a copy in
// each quarter.
enum { QUARTER_STEP = 32 * LANE_STEP, HALF_STEP = 64 * LANE_STEP };

// What one product computes. A matrix is cut into these, first along M and then along N.
typedef struct {
  int row_bits, column_bits; // 64 or 128 rows
  int spacing;               // in elements, from one of a row to the next
  bool is_paired;            // for a product by two blocks
} TensorTile;

SharedLayout tensor_matrix_layout(const Dims *dims, int element_bytes, TensorTile tile);
// For scales of one byte: 4 along K in a word, and a column for each 32 rows.
SharedLayout tensor_scales_layout(const Dims *dims, bool repeats_k_first);

static inline int tensor_element_bytes(const SharedLayout *layout) {
  return COLUMN_STEP / layout->column_elements;
}
// The byte of an element, from the origin.
uint32_t tensor_byte(const SharedLayout *layout, uint32_t index);
// The index of the element at this byte from the origin, which is a power of two; or 0.
uint32_t tensor_index(const SharedLayout *layout, uint32_t byte);

// The shapes of loads and stores: lanes by bits. The second reads the same lanes twice.
typedef enum { ATOM_32X32, ATOM_16X32_TWICE, ATOM_16X64, ATOM_16X128, ATOM_16X256 } TensorAtom;

// A layout that moves by this atom, or by the second where the first finds lanes unused. Returns
// false if the buffer is too narrow.
bool tensor_register_layout(const SharedLayout *buffer, TensorAtom atom, int warp_bits,
                            int block_bits, Layout *layout);

// The bases are numbers of registers. One instruction starts at each register outside `covered`.
typedef struct {
  TensorAtom atom;
  bool packs;    // a word's halves lie in two columns
  int repeats;   // of the atom, along the columns
  Bases in_word; // 0 where that part of a word holds nothing
  Bases words;   // in the instruction's order
  uint32_t covered;
} TensorTransfer;

// Returns false if no instruction moves the tile between this layout and the buffer.
bool plan_tensor_transfer(const Layout *layout, const SharedLayout *buffer, TensorTransfer *plan);

#endif
