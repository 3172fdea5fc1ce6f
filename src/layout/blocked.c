#include "layout/blocked.h"

#include <string.h>

#include "layout/tiler.h"

enum { MAX_ORDERED_RANK = 4 }; // beyond which only row-major order is tried

Layout blocked_layout(const BlockedTiling *tiling, const Dims *dims, int whole_dim) {
  Tiler tiler = {.layout.dims = *dims};
  for (Level level = 0; level < LEVEL_BLOCK; level++)
    for (int i = 0; i < dims->rank; i++) {
      int dim = tiling->order[i];
      if (dim == whole_dim && level == LEVEL_REGISTER) deal_rest(&tiler, dim);
      else deal_bits(&tiler, level, dim, tiling->bits[level][dim]);
    }
  for (int i = 0; i < dims->rank; i++) deal_rest(&tiler, tiling->order[i]);
  return tiler.layout;
}

// Counts each level's bits by dimension, taking the first `own` register bits for a thread's block.
// Lanes and warps that repeat elements go to a dimension that has run out.
static void count_bits(BlockedTiling *tiling, const Layout *layout, int own) {
  const Dims *dims = &layout->dims;
  int dealt[MAX_RANK] = {0};
  memset(tiling->bits, 0, sizeof tiling->bits);
  for (Level level = 0; level < LEVEL_BLOCK; level++)
    for (int i = 0, at = 0; i < (level ? layout->level[level].count : own); i++) {
      uint32_t basis = layout->level[level].basis[i];
      int dim = tiling->order[at];
      while (at < dims->rank - 1 &&
             !(basis ? basis & dim_mask(dims, dim) : dealt[dim] >= dims->bits[dim]))
        dim = tiling->order[++at];
      tiling->bits[level][dim]++;
      dealt[dim]++;
    }
}

// Tries each order of the dimensions from position `placed` on.
static bool find_order(BlockedTiling *tiling, const Layout *layout, int placed) {
  int *order = tiling->order, rank = layout->dims.rank;
  if (placed == rank || rank > MAX_ORDERED_RANK) {
    for (int own = 0; own <= layout->level[LEVEL_REGISTER].count; own++) {
      count_bits(tiling, layout, own);
      Layout tiled = blocked_layout(tiling, &layout->dims, -1);
      if (layout_equal(&tiled, layout)) return true;
    }
    return false;
  }
  for (int i = placed; i < rank; i++) {
    int first = order[placed];
    order[placed] = order[i], order[i] = first;
    if (find_order(tiling, layout, placed + 1)) return true;
    order[i] = order[placed], order[placed] = first;
  }
  return false;
}

bool find_blocked_tiling(const Layout *layout, BlockedTiling *tiling) {
  for (int d = 0; d < layout->dims.rank; d++) tiling->order[d] = layout->dims.rank - 1 - d;
  return find_order(tiling, layout, 0);
}
