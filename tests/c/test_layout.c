// The algebra of layouts, against coordinates worked out one element at a time.
#include "harness.h"

#include "layout/matrix.h"
#include "layout/shared.h"

static uint32_t index_held(const Layout *layout, int reg, int lane, int warp) {
  return apply_bases(&layout->level[LEVEL_REGISTER], (uint32_t)reg) ^
         apply_bases(&layout->level[LEVEL_LANE], (uint32_t)lane) ^
         apply_bases(&layout->level[LEVEL_WARP], (uint32_t)warp);
}

static void accumulator_follows_the_isa(void **state) {
  (void)state;
  Dims dims = {2, {6, 5}};
  Layout layout = accumulator_layout(
      &(MatrixTiling){.warpgroup = true, .warp_bits = {2, 0}, .instruction_n = 32}, &dims);
  assert_true(layout_covers_tile(&layout));
  for (int thread = 0; thread < 128; thread++)
    for (int reg = 0; reg < 16; reg++) {
      int lane = thread % 32, warp = thread / 32;
      uint32_t index = index_held(&layout, reg, lane, warp);
      assert_int_equal(coordinate(&dims, index, 0), 16 * warp + lane / 4 + 8 * (reg / 2 % 2));
      assert_int_equal(coordinate(&dims, index, 1), 8 * (reg / 4) + 2 * (lane % 4) + reg % 2);
    }
}

static void accumulator_feeds_the_next_product_in_place(void **state) {
  (void)state;
  Dims dims = {2, {7, 6}};
  MatrixTiling by_rows = {.warpgroup = true, .warp_bits = {3, 0}, .instruction_n = 64},
               by_both = {.warpgroup = true, .warp_bits = {2, 1}, .instruction_n = 32};
  Layout left = operand_layout(&by_rows, 0, 2, &dims);
  Layout wide = operand_layout(&by_rows, 0, 4, &dims);
  Layout rows = accumulator_layout(&by_rows, &dims), both = accumulator_layout(&by_both, &dims);
  assert_int_equal(conversion_level(&rows, &left), LEVEL_REGISTER);
  assert_int_equal(conversion_level(&rows, &wide), LEVEL_LANE);
  assert_int_equal(conversion_level(&both, &left), LEVEL_WARP);
}

static void swizzle_xors_units_with_rows(void **state) {
  (void)state;
  Dims dims = {2, {4, 7}};
  SharedLayout whole = swizzled_shared_layout(&dims, 16, 128, false);
  SharedLayout lower = shared_slice(&whole, 0, 4, 4);
  for (uint32_t row = 0; row < 16; row++)
    for (uint32_t column = 0; column < 128; column++) {
      uint32_t want = column / 64 * 1024 + row * 64 + (column % 64 / 8 ^ row % 8) * 8 + column % 8;
      assert_int_equal(apply_bases(&whole.offsets, row << 7 | column), want);
      if (row / 4 == 1)
        assert_int_equal(lower.origin ^ apply_bases(&lower.offsets, row % 4 << 7 | column), want);
    }
}

static void squeezing_undoes_spreading(void **state) {
  (void)state;
  assert_int_equal(spread_bits(0x7, 0x5), 0x1A);
  for (uint32_t mask = 0; mask < 64; mask++)
    for (uint32_t index = 0; index < 64; index++) {
      assert_int_equal(spread_bits(index, mask) & mask, 0);
      assert_int_equal(squeeze_bits(spread_bits(index, mask) | mask, mask), index);
    }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(accumulator_follows_the_isa),
      cmocka_unit_test(accumulator_feeds_the_next_product_in_place),
      cmocka_unit_test(swizzle_xors_units_with_rows),
      cmocka_unit_test(squeezing_undoes_spreading),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
