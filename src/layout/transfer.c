#include "layout/transfer.h"

#include "base/bits.h"

enum { MATRIX_ROW_BITS = 3, MAX_MATRIX_BITS = 2, MATRIX_WARP_BITS = 5 };

Layout layout_mapped(const Layout *layout, const Bases *map) {
  Layout mapped = *layout;
  for (Bases *bases = mapped.level; bases < mapped.level + LEVEL_COUNT; bases++)
    for (int i = 0; i < bases->count; i++) bases->basis[i] = apply_bases(map, bases->basis[i]);
  return mapped;
}

static uint32_t touched_bits(const Bases *bases, int first, int end) {
  uint32_t touched = 0;
  for (int i = first; i < end; i++) touched |= bases->basis[i];
  return touched;
}

Layout block_distances(const Layout *layout, const SharedLayout *shared) {
  Layout distances = layout_mapped(layout, &shared->blocks);
  uint32_t dividing = dividing_blocks(shared);
  Bases *blocks = &distances.level[LEVEL_BLOCK];
  for (int i = 0; i < blocks->count; i++) blocks->basis[i] ^= dividing & UINT32_C(1) << i;
  return distances;
}

bool reaches_other_blocks(const Layout *layout, const SharedLayout *shared) {
  Layout distances = block_distances(layout, shared);
  for (const Bases *bases = distances.level; bases < distances.level + LEVEL_COUNT; bases++)
    if (touched_bits(bases, 0, bases->count)) return true;
  return false;
}

bool indexes_other_blocks(const Layout *indices, int axis, const SharedLayout *shared) {
  Layout others = layout_off_axis(indices, axis, &shared->dims);
  int shift = dim_shift(&shared->dims, axis);
  return touched_bits(&shared->blocks, shift, shift + shared->dims.bits[axis]) ||
         reaches_other_blocks(&others, shared);
}

// The low offset bits that neither the buffer nor the choice of a warp disturbs.
static int aligned_bits(const Layout *offsets, const SharedLayout *shared) {
  uint32_t touched = shared->origin;
  for (int level = LEVEL_WARP; level < LEVEL_COUNT; level++)
    touched |= touched_bits(&offsets->level[level], 0, offsets->level[level].count);
  for (int i = 0; i < shared->padding_count; i++)
    touched |= (uint32_t)(shared->padding[i].interval | shared->padding[i].elements);
  return trailing_zeros(touched);
}

// Packs the registers that hold up to `1 << most` neighbours. The others start instructions, each
// at the first element of its run.
static TransferPlan pack_neighbours(const Layout *offsets, int most) {
  TransferPlan plan = {.offsets = *offsets};
  const Bases *registers = &offsets->level[LEVEL_REGISTER];
  Span2 held = span_of(registers), taken = {0};
  uint64_t reg;
  while (plan.packed.count < most && span_solve(&held, UINT32_C(1) << plan.packed.count, &reg)) {
    add_basis(&plan.packed, (uint32_t)reg);
    span_add(&taken, (uint32_t)reg, 0);
  }
  for (int i = 0; i < registers->count; i++)
    if (span_add(&taken, UINT32_C(1) << i, 0))
      add_basis(&plan.firsts, UINT32_C(1) << i ^ apply_bases(&plan.packed, registers->basis[i]));
  return plan;
}

// Moves the first register bit that starts instructions into the instruction, and returns its
// offset; zero if there is none.
static uint32_t pack_next(TransferPlan *plan) {
  if (!plan->firsts.count) return 0;
  Bases old = plan->firsts;
  plan->firsts = (Bases){0};
  for (int i = 1; i < old.count; i++) add_basis(&plan->firsts, old.basis[i]);
  add_basis(&plan->packed, old.basis[0]);
  return apply_bases(&plan->offsets.level[LEVEL_REGISTER], old.basis[0]);
}

// Makes the lanes point at these rows. False unless every row starts a run of `1 << row_bits`.
static bool point_at_rows(TransferPlan *plan, Bases rows, int row_bits) {
  for (int i = 0; i < MAX_MATRIX_BITS; i++) add_basis(&rows, pack_next(plan));
  uint32_t touched = touched_bits(&rows, 0, rows.count);
  for (int i = 0; i < plan->firsts.count; i++)
    touched |= apply_bases(&plan->offsets.level[LEVEL_REGISTER], plan->firsts.basis[i]);
  plan->offsets.level[LEVEL_LANE] = rows;
  return trailing_zeros(touched) >= row_bits;
}

static bool plan_matrices(const Layout *offsets, int size_bits, TransferPlan *plan) {
  const uint32_t *lane = offsets->level[LEVEL_LANE].basis;
  int word_bits = WORD_BYTE_BITS - size_bits, row_bits = VECTOR_BYTE_BITS - size_bits;
  if (word_bits >= 0 && lane[0] == 1u << word_bits && lane[1] == 2u << word_bits) {
    *plan = pack_neighbours(offsets, word_bits);
    plan->form = TRANSFER_MATRIX;
    Bases rows = {MATRIX_ROW_BITS, {lane[2], lane[3], lane[4]}};
    return plan->packed.count == word_bits && point_at_rows(plan, rows, row_bits);
  }
  int half_bits = word_bits - 1; // the transposed form moves half words, whatever they hold
  for (int i = 0; i < MATRIX_ROW_BITS; i++)
    if (half_bits < 0 || lane[2 + i] != 1u << (half_bits + i)) return false;
  *plan = pack_neighbours(offsets, half_bits);
  plan->form = TRANSFER_TRANSPOSED;
  if (plan->packed.count != half_bits) return false;
  Bases rows = {MATRIX_ROW_BITS, {pack_next(plan), lane[0], lane[1]}};
  return plan->packed.count == word_bits && point_at_rows(plan, rows, row_bits);
}

TransferPlan plan_transfer(const Layout *layout, const SharedLayout *shared, int element_bytes,
                           bool matrices) {
  Layout offsets = layout_mapped(layout, &shared->offsets);
  const Bases *lanes = &offsets.level[LEVEL_LANE];
  int size_bits = log2_floor((uint64_t)element_bytes), widest = VECTOR_BYTE_BITS - size_bits;
  int aligned = min_int(aligned_bits(&offsets, shared), widest);
  if (reaches_other_blocks(layout, shared)) {
    // A run must lie in one block, and the matrix forms reach no other.
    Layout distances = block_distances(layout, shared);
    Bases run = pack_neighbours(&offsets, aligned).packed;
    for (int i = run.count - 1; i >= 0; i--)
      if (apply_bases(&distances.level[LEVEL_REGISTER], run.basis[i])) aligned = i;
    matrices = false;
  }
  TransferPlan matrix,
      vector = pack_neighbours(
          &offsets, min_int(aligned, trailing_zeros(touched_bits(lanes, 0, lanes->count))));
  bool is_better = matrices && aligned == widest && lanes->count == MATRIX_WARP_BITS &&
                   plan_matrices(&offsets, size_bits, &matrix) &&
                   matrix.packed.count > vector.packed.count;
  return is_better ? matrix : vector;
}

int phase_lane_bits(const TransferPlan *plan, int element_bytes) {
  if (plan->form != TRANSFER_VECTOR) return MATRIX_ROW_BITS;
  int byte_bits = plan->packed.count + log2_floor((uint64_t)element_bytes);
  return BANK_ROW_BYTE_BITS - max_int(byte_bits, WORD_BYTE_BITS);
}

int bank_conflict_ways(const TransferPlan *plan, int element_bytes) {
  Span2 words = {0}, banks = {0};
  for (int i = 0; i < phase_lane_bits(plan, element_bytes); i++) {
    uint32_t byte = plan->offsets.level[LEVEL_LANE].basis[i] * (uint32_t)element_bytes;
    span_add(&words, byte >> WORD_BYTE_BITS, 0);
    span_add(&banks, (byte & (uint32_t)low_bits(BANK_ROW_BYTE_BITS)) >> WORD_BYTE_BITS, 0);
  }
  return 1 << (words.rank - banks.rank);
}
