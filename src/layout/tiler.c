#include "layout/tiler.h"

int bits_left(const Tiler *tiler, int dim) {
  return tiler->layout.dims.bits[dim] - tiler->dealt[dim];
}

void deal_repeats(Tiler *tiler, Level level, int count) {
  for (; count > 0 && level != LEVEL_REGISTER; count--) add_basis(&tiler->layout.level[level], 0);
}

void deal_bits(Tiler *tiler, Level level, int dim, int count) {
  int shift = dim_shift(&tiler->layout.dims, dim);
  for (; count > 0 && bits_left(tiler, dim) > 0; count--)
    add_basis(&tiler->layout.level[level], UINT32_C(1) << (shift + tiler->dealt[dim]++));
  deal_repeats(tiler, level, count);
}

void deal_rest(Tiler *tiler, int dim) {
  deal_bits(tiler, LEVEL_REGISTER, dim, bits_left(tiler, dim));
}
