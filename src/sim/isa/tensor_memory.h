// tensor_memory.h: the memory of Blackwell's tensor cores: 128 lanes by 512 columns of words.
#ifndef KILN_SIM_ISA_TENSOR_MEMORY_H
#define KILN_SIM_ISA_TENSOR_MEMORY_H

#include "sim/isa/matrix.h"

typedef struct TensorMemory {
  uint32_t words[TENSOR_COLUMNS][TENSOR_LANES];
  uint8_t defined[TENSOR_COLUMNS][TENSOR_LANES]; // a bit for each byte of a word
} TensorMemory;

enum { LOW_HALF = 3, WHOLE_WORD = 15 };

typedef struct {
  int lane, column;
} TensorAddress;

static inline TensorAddress tensor_address(uint64_t bits) {
  return (TensorAddress){(int)(bits >> 16 & 0xFFFF), (int)(bits & 0xFFFF)};
}

// Checks an access to `lanes` by `columns` words, where `lanes` is a multiple of TENSOR_BAND.
TensorMemory *sim_touch_tensor_memory(const Access *access, Block *block, TensorAddress at,
                                      int lanes, int columns);

// An access by the tensor core, on behalf of one lane. Its clock is for shared memory.
Access sim_tensor_core_access(Warp *w, unsigned lane);
// The same access, for tensor memory.
Access sim_in_tensor_memory(Access access, AccessKind kind);
SharedMatrix sim_tensor_core_matrix(Warp *w, uint64_t descriptor, Block *block, bool is_transposed);
// The first of the blocks that work together, which are one or two.
Block *sim_first_of_group(Warp *w, int block_count);

// Takes .cta_group.
int sim_take_block_count(Decoder *d);
void sim_decode_tensor_product(Decoder *d);

#endif
