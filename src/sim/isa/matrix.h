// matrix.h: the arithmetic that every generation of matrix instruction shares.
//
// Factors are widened to floats. The product of two elements is then exact, and so is the sum of
// one instruction's integer products. Sums of floats round to nearest at each step, where tensor
// cores keep other guard bits and truncate.
#ifndef KILN_SIM_ISA_MATRIX_H
#define KILN_SIM_ISA_MATRIX_H

#include "sim/isa/access.h"

enum { TILE = 8, MAX_DEPTH = 64, MAX_SIDE = 256 };

// Eight rows of A, or eight columns of B.
typedef struct {
  float values[MAX_DEPTH][TILE];
  uint8_t undefined; // a bit for each of the eight
} Strip;

typedef struct {
  float values[TILE][TILE];
} Tile;

void sim_multiply_strips(const Strip *a, const Strip *b, int depth, Tile *product);

void sim_negate_strip(Strip *strip, int depth);
uint32_t sim_add_integers(uint32_t old, float product, bool saturates);

// The type and size of a factor's elements. `bits` exceeds the type's where they are padded.
typedef struct {
  PtxType type;
  int bits, depth;
} Factor;

// One word from each of eight rows. A padded element has a byte to itself, and one of four bits
// sits in the middle of it.
typedef struct {
  uint32_t rows[TILE];
} WordColumn;

// Widens columns that each hold `per_word` steps of the depth.
void sim_widen(Factor factor, const WordColumn *columns, int per_word, Strip *strip);

// Reads the registers in which a warp holds `strip_count` strips of a factor.
void sim_read_fragment(const Warp *w, const Operand *registers, Factor factor, Strip *strips,
                       int strip_count);

// An accumulator of 8 x 8 in a warp's registers: two of them, or one that packs halves.
typedef struct {
  PtxType type;
  const Operand *registers; // NULL: zeros
} Accumulator;

// to = from + a * b
void sim_accumulate(Warp *w, Accumulator to, Accumulator from, const Strip *a, const Strip *b,
                    int depth, bool saturates);

// A matrix in shared memory, as a descriptor gives it.
typedef struct {
  Block *block;
  uint32_t start, leading, stride, base_offset;
  int span, unit; // of the swizzle; a span of 16 is none
  bool is_transposed;
} SharedMatrix;

// The fields that every generation's descriptor shares. The swizzle is left for the caller.
SharedMatrix sim_shared_matrix(uint64_t descriptor, Block *block, bool is_transposed);
// The offset of the 16 bytes that are `chunk` along the contiguous dimension and `line` along the
// other. Faults if they are outside shared memory.
uint32_t sim_find_chunk(Warp *w, const SharedMatrix *matrix, int line, int chunk);
// Reads `strip_count` strips, from strip `first` on.
void sim_read_shared_matrix(const Access *access, SharedMatrix matrix, Factor factor, Strip *strips,
                            int first, int strip_count);

Factor sim_take_factor(Decoder *d, int depth);
// Takes a modifier such as m16n8k16.
void sim_take_shape(Decoder *d, int *m, int *n, int *k);

#endif
