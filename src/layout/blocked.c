#include "layout/blocked.h"

#include "layout/tiler.h"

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
