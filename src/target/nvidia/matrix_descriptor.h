// matrix_descriptor.h: how the tensor cores find an operand in shared memory.
//
// They read atoms of 8 rows, each row as wide as the swizzle (16 bytes without one), and step from
// atom to atom by two strides. A buffer's layout is matched against that bit by bit, so slices,
// transposes and reshapes need no cases of their own.
#ifndef KILN_TARGET_NVIDIA_MATRIX_DESCRIPTOR_H
#define KILN_TARGET_NVIDIA_MATRIX_DESCRIPTOR_H

#include "target/nvidia/async.h"

enum { INSTRUCTION_K_BYTES = 32 };

typedef struct {
  const SharedLayout *layout;
  int element_bytes;
  int k_dim, outer_dim; // the outer one is M or N
  bool is_transposed;   // the outer dimension is the fastest
  int swizzle_bytes;
  int leading_bytes, stride_bytes;
  int max_extent; // along the outer dimension, for one instruction
} SharedMatrix;

// `side` is 0 for an M x K operand and 1 for a K x N one. If the tensor cores cannot read it, the
// first returns false and the second fails.
bool find_shared_matrix(const Type *buffer, int side, SharedMatrix *found);
SharedMatrix match_shared_matrix(Lowering *l, const Type *buffer, int side, Span at);
// Bytes from the buffer's address to an instruction's first element, before the swizzle; and the
// same without the view's origin, which is linear.
uint32_t matrix_offset(const SharedMatrix *matrix, int outer, int k);
uint32_t matrix_step(const SharedMatrix *matrix, int outer, int k);

// A shared address as a descriptor counts it.
Term *descriptor_address(Lowering *l, Term *address);
// The descriptor of the matrix that starts `offset` bytes after such an address. `extra` holds the
// bits of the high word that only one family of instructions has.
Term *matrix_descriptor(Lowering *l, const SharedMatrix *matrix, Term *base, uint32_t offset,
                        uint32_t extra);

#endif
