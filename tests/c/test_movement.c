// test_movement.c: plays out the plans for shuffles and shared-memory transfers on random layouts,
// element by element, and counts bank conflicts by looking at every lane's address.
#include "harness.h"

#include "base/bits.h"
#include "layout/matrix.h"
#include "layout/shuffle.h"
#include "layout/transfer.h"

enum { LANE_BITS = 5, LANES = 1 << LANE_BITS, WARP_BITS = 2, TRIALS = 400 };

static uint32_t below(uint64_t *seed, uint32_t bound) {
  *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return (uint32_t)(*seed >> 33) % bound;
}

static void trade_bases(uint64_t *seed, Layout *layout, int levels, bool mixes) {
  Bases *a = &layout->level[below(seed, (uint32_t)levels)];
  Bases *b = &layout->level[below(seed, (uint32_t)levels)];
  if (!a->count || !b->count) return;
  uint32_t *x = &a->basis[below(seed, (uint32_t)a->count)];
  uint32_t *y = &b->basis[below(seed, (uint32_t)b->count)], old = *x;
  if (x == y) return;
  *x = mixes ? *x ^ *y : *y;
  if (!mixes) *y = old;
}

// Trades bases among the first `levels`; with `mixes`, also adds some to others.
static Layout scrambled(uint64_t *seed, Layout layout, int levels, bool mixes) {
  for (uint32_t i = below(seed, 24); i > 0; i--)
    trade_bases(seed, &layout, levels, mixes && !below(seed, 4));
  drop_repeated_registers(&layout);
  return layout;
}

static Layout in_order(int bits, int register_bits) {
  Layout layout = {.dims = {1, {(uint8_t)bits}}};
  const int counts[] = {register_bits, LANE_BITS, WARP_BITS};
  for (int level = 0, bit = 0; level < COUNT_OF(counts); level++)
    for (int i = 0; i < counts[level]; i++, bit++)
      add_basis(&layout.level[level], bit < bits ? UINT32_C(1) << bit : 0);
  return layout;
}

static uint32_t at(const Layout *layout, uint32_t reg, uint32_t lane, uint32_t warp) {
  return apply_bases(&layout->level[LEVEL_REGISTER], reg) ^
         apply_bases(&layout->level[LEVEL_LANE], lane) ^
         apply_bases(&layout->level[LEVEL_WARP], warp);
}

static void play_shuffles(const Layout *from, const Layout *to, const ShufflePlan *plan) {
  for (uint32_t thread = 0; thread < LANES << WARP_BITS; thread++) {
    uint32_t lane = thread % LANES, warp = thread / LANES;
    for (uint32_t reg = 0; reg < (uint32_t)register_count(to); reg++) {
      uint32_t round = reg ^ at(&plan->swaps_after, 0, lane, warp);
      uint32_t offered = place_register(at(&plan->sources, round, 0, 0));
      uint32_t place = at(&plan->sources, round, lane, warp), source = place_lane(place);
      assert_int_equal(place_register(place), offered);
      assert_int_equal(at(from, offered ^ at(&plan->swaps_before, 0, source, warp), source, warp),
                       at(to, reg, lane, warp));
    }
  }
}

static void shuffles_deliver_every_element(void **state) {
  (void)state;
  uint64_t seed = 1;
  for (int trial = 0; trial < TRIALS; trial++) {
    int register_bits = (int)below(&seed, 4);
    Layout start = in_order(register_bits + 7 - (int)below(&seed, 5), register_bits);
    Layout from = scrambled(&seed, start, LEVEL_WARP, trial % 2);
    Layout to = scrambled(&seed, start, LEVEL_WARP, trial % 2);
    ShufflePlan plan;
    assert_true(plan_shuffles(&from, &to, &plan));
    play_shuffles(&from, &to, &plan);
    to = scrambled(&seed, start, LEVEL_BLOCK, trial % 2);
    if (plan_shuffles(&from, &to, &plan)) play_shuffles(&from, &to, &plan);
  }
}

// The offset that an instruction gives to one of a lane's elements, by the rules of its form.
static uint32_t moved_offset(const TransferPlan *plan, int bytes, uint32_t first, uint32_t element,
                             uint32_t lane, uint32_t warp) {
  if (plan->form == TRANSFER_VECTOR) return at(&plan->offsets, first, lane, warp) + element;
  uint32_t per_word = 4 / (uint32_t)bytes, matrix = element / per_word, part = element % per_word;
  if (plan->form == TRANSFER_MATRIX)
    return at(&plan->offsets, first, 8 * matrix + lane / 4, warp) + lane % 4 * per_word + part;
  return at(&plan->offsets, first, 8 * matrix + lane % 4 * 2 + part, warp) + lane / 4;
}

static TransferPlan play_transfer(const Layout *layout, const SharedLayout *shared, int bytes) {
  TransferPlan plan = plan_transfer(layout, shared, bytes, true);
  assert_int_equal(1 << (plan.firsts.count + plan.packed.count), register_count(layout));
  uint32_t unit = plan.form == TRANSFER_VECTOR ? 1u << plan.packed.count : 16 / (uint32_t)bytes;
  for (uint32_t thread = 0; thread < LANES << WARP_BITS; thread++) {
    uint32_t lane = thread % LANES, warp = thread / LANES;
    for (uint32_t i = 0; i < 1u << plan.firsts.count; i++) {
      uint32_t first = apply_bases(&plan.firsts, i);
      assert_int_equal(at(&plan.offsets, first, lane, warp) % unit, 0);
      for (uint32_t j = 0; j < 1u << plan.packed.count; j++) {
        uint32_t index = at(layout, first ^ apply_bases(&plan.packed, j), lane, warp);
        assert_int_equal(moved_offset(&plan, bytes, first, j, lane, warp),
                         apply_bases(&shared->offsets, index));
      }
    }
  }
  return plan;
}

static int counted_conflict_ways(const TransferPlan *plan, int bytes) {
  uint32_t words[LANES];
  int in_bank[LANES] = {0}, ways = 1;
  for (uint32_t lane = 0; lane < 1u << phase_lane_bits(plan, bytes); lane++) {
    words[lane] = at(&plan->offsets, 0, lane, 0) * (uint32_t)bytes / 4;
    bool is_new = true;
    for (uint32_t other = 0; other < lane; other++) is_new &= words[other] != words[lane];
    if (is_new) ways = max_int(ways, ++in_bank[words[lane] % LANES]);
  }
  assert_int_equal(ways, bank_conflict_ways(plan, bytes));
  return ways;
}

static void scratch_buffers_hold_each_element_once(void **state) {
  (void)state;
  uint64_t seed = 2;
  for (int trial = 0; trial < TRIALS; trial++) {
    int register_bits = (int)below(&seed, 5), bytes = 1 << below(&seed, 4);
    int bits = register_bits + 7 - (int)below(&seed, 3);
    Layout from = scrambled(&seed, in_order(bits, register_bits), LEVEL_BLOCK, trial % 2);
    Layout to = scrambled(&seed, in_order(bits, register_bits), LEVEL_BLOCK, trial % 2);
    SharedLayout shared = scratch_layout(&from, &to, bytes, true, true);
    assert_int_equal(span_of(&shared.offsets).rank, bits);
    assert_int_equal(shared_footprint(&shared), 1 << bits);
    TransferPlan store = play_transfer(&from, &shared, bytes);
    TransferPlan load = play_transfer(&to, &shared, bytes);
    // A two-way conflict is accepted where it buys the other side wider accesses.
    assert_true(counted_conflict_ways(&store, bytes) + counted_conflict_ways(&load, bytes) <= 3);
  }
}

static void matrix_fragments_move_whole_and_without_conflicts(void **state) {
  (void)state;
  const Dims dims = {2, {6, 6}};
  const MatrixTiling tiling = {.warp_bits = {1, 1}, .instruction_n = 8};
  SharedLayout swizzled = swizzled_shared_layout(&dims, 16, 128, false);
  for (int operand = 0; operand < 2; operand++) {
    Layout layout = operand_layout(&tiling, operand, 2, &dims);
    TransferPlan plan = play_transfer(&layout, &swizzled, 2);
    assert_int_equal(plan.form, operand ? TRANSFER_TRANSPOSED : TRANSFER_MATRIX);
    assert_int_equal(plan.packed.count, 3);
    assert_int_equal(counted_conflict_ways(&plan, 2), 1);
  }
  Layout accumulator = accumulator_layout(&tiling, &dims), rows = in_order(12, 3);
  for (int bit = 10; bit < 12; bit++) add_basis(&rows.level[LEVEL_REGISTER], UINT32_C(1) << bit);
  rows.dims = dims;
  for (int bytes = 2; bytes <= 4; bytes *= 2) {
    SharedLayout shared = scratch_layout(&accumulator, &rows, bytes, true, true);
    const Layout *sides[] = {&accumulator, &rows};
    for (int side = 0; side < COUNT_OF(sides); side++) {
      TransferPlan plan = play_transfer(sides[side], &shared, bytes);
      assert_int_equal(bytes << plan.packed.count, 16);
      assert_int_equal(counted_conflict_ways(&plan, bytes), 1);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(shuffles_deliver_every_element),
      cmocka_unit_test(scratch_buffers_hold_each_element_once),
      cmocka_unit_test(matrix_fragments_move_whole_and_without_conflicts),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
