#include "layout/matrix.h"

#include "base/bits.h"
#include "layout/tiler.h"

enum { NO_DIMENSION = 3 };

// Warps that differ only along `unshared` hold the same elements.
static void deal_warps(Tiler *tiler, const MatrixTiling *tiling, int unshared) {
  int rank = tiler->layout.dims.rank;
  int m = rank - 2, n = rank - 1;
  int order[] = {tiling->warpgroup ? m : n, tiling->warpgroup ? n : m, 0};
  for (int i = 0; i < rank; i++) {
    if (order[i] == unshared) deal_repeats(tiler, LEVEL_WARP, tiling->warp_bits[order[i]]);
    else deal_bits(tiler, LEVEL_WARP, order[i], tiling->warp_bits[order[i]]);
  }
}

enum { MFMA_LANE_BITS = 6, MFMA_RUN_BITS = 2 }; // a lane holds runs of four results

static int mfma_side_bits(const MatrixTiling *tiling) {
  return log2_floor((uint64_t)tiling->mfma_side);
}

static Layout mfma_accumulator_layout(const MatrixTiling *tiling, const Dims *dims) {
  int m = dims->rank - 2, n = dims->rank - 1, side = mfma_side_bits(tiling);
  int along_lanes = tiling->transposed ? m : n, along_runs = tiling->transposed ? n : m;
  Tiler tiler = {.layout.dims = *dims};
  deal_bits(&tiler, LEVEL_REGISTER, along_runs, MFMA_RUN_BITS);
  deal_bits(&tiler, LEVEL_LANE, along_lanes, side);
  deal_bits(&tiler, LEVEL_LANE, along_runs, MFMA_LANE_BITS - side);
  deal_bits(&tiler, LEVEL_REGISTER, along_runs, 2 * side - MFMA_LANE_BITS - MFMA_RUN_BITS);
  deal_bits(&tiler, LEVEL_REGISTER, n, tiling->tile_bits[n]);
  Tiler whole_rows = tiler;
  whole_rows.dealt[n] = min_int(tiler.dealt[n] + tiling->warp_bits[n], dims->bits[n]);
  deal_rest(&whole_rows, n);
  tiler.layout.level[LEVEL_REGISTER] = whole_rows.layout.level[LEVEL_REGISTER];
  deal_bits(&tiler, LEVEL_REGISTER, m, tiling->tile_bits[m]);
  deal_warps(&tiler, tiling, -1);
  for (int d = m; d >= 0; d--) deal_rest(&tiler, d);
  return tiler.layout;
}

Layout accumulator_layout(const MatrixTiling *tiling, const Dims *dims) {
  if (tiling->mfma_side) return mfma_accumulator_layout(tiling, dims);
  int m = dims->rank - 2, n = dims->rank - 1;
  Tiler tiler = {.layout.dims = *dims};
  deal_bits(&tiler, LEVEL_REGISTER, n, 1);
  deal_bits(&tiler, LEVEL_LANE, n, 2);
  deal_bits(&tiler, LEVEL_LANE, m, 3);
  deal_bits(&tiler, LEVEL_REGISTER, m, 1);
  deal_bits(&tiler, LEVEL_REGISTER, n, log2_ceil((uint64_t)tiling->instruction_n) - 3);
  deal_warps(&tiler, tiling, NO_DIMENSION);
  for (int d = n; d >= 0; d--) deal_rest(&tiler, d);
  return tiler.layout;
}

Layout operand_layout(const MatrixTiling *tiling, int operand, int k_width, const Dims *dims) {
  int k = dims->rank - 1 - operand, other = dims->rank - 2 + operand;
  Tiler tiler = {.layout.dims = *dims};
  deal_bits(&tiler, LEVEL_REGISTER, k, log2_floor((uint64_t)k_width));
  if (tiling->mfma_side) {
    deal_bits(&tiler, LEVEL_LANE, other, mfma_side_bits(tiling));
    deal_bits(&tiler, LEVEL_LANE, k, MFMA_LANE_BITS - mfma_side_bits(tiling));
    deal_rest(&tiler, k);
    deal_bits(&tiler, LEVEL_REGISTER, other, tiling->tile_bits[other]);
  } else {
    deal_bits(&tiler, LEVEL_LANE, k, 2);
    deal_bits(&tiler, LEVEL_LANE, other, 3);
    if (operand == 0) deal_bits(&tiler, LEVEL_REGISTER, other, 1);
  }
  deal_warps(&tiler, tiling, k);
  deal_rest(&tiler, k);
  deal_rest(&tiler, other);
  deal_rest(&tiler, 0);
  return tiler.layout;
}
