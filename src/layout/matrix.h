// matrix.h: how matrix instructions spread their operands over registers.
//
// Tiles have rank 2, or 3 with the batch first. In each layout the lowest register bits number the
// elements of one instruction's fragment, in the ISA's order; higher bits repeat it over the tile.
#ifndef KILN_LAYOUT_MATRIX_H
#define KILN_LAYOUT_MATRIX_H

#include "layout/layout.h"

typedef struct {
  bool warpgroup;    // wgmma: warps run along M first. Else mma.sync: along N first.
  int warp_bits[3];  // for each dimension of the accumulator
  int instruction_n; // the columns that one warp holds side by side: 8 for mma.sync
  // Not 0 for AMD's MFMA, whose tiles are squares of 16 or 32 held by 64 lanes. The lanes run along
  // a row, or with `transposed` along a column. A warp holds `tile_bits` of tiles side by side.
  int mfma_side;
  bool transposed;
  int tile_bits[3];
} MatrixTiling;

Layout accumulator_layout(const MatrixTiling *tiling, const Dims *dims);
// Operand 0 is M x K and operand 1 is K x N. A thread holds `k_width` neighbours along K.
Layout operand_layout(const MatrixTiling *tiling, int operand, int k_width, const Dims *dims);

#endif
