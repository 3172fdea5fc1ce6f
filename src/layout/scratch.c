// scratch.c: chooses the buffer through which a tile changes its layout.
//
// A buffer is an ordered basis of the indices: basis i lies at offset 1 << i. The first few make
// the run that one access moves, the next pick a bank, and the rest pick a row of banks. Each way
// to form the run is tried. For each, the rows are chosen so that no two elements which the banks
// serve together differ by rows alone, which is what a conflict is. Any choice is correct.
#include <limits.h>

#include "base/bits.h"
#include "layout/transfer.h"

enum { STORE, LOAD, SIDES, BLOCK_TAG_SHIFT = 32 };

typedef struct {
  const Layout *side[SIDES];
  bool matrices[SIDES];
  int bytes, size_bits;
  Span2 local; // what one block stores
  SharedLayout best;
  int best_cost;
} Search;

// An ordered basis under construction.
typedef struct {
  Bases order;
  Span2 span;
} Basis;

static void extend(const Search *s, Basis *basis, uint32_t vector, int limit) {
  if (basis->order.count < limit && span_solve(&s->local, vector, NULL) &&
      span_add(&basis->span, vector, UINT64_C(1) << basis->order.count))
    add_basis(&basis->order, vector);
}

static void extend_by_all(const Search *s, Basis *basis, const Bases *bases, int limit) {
  for (int i = 0; i < bases->count; i++) extend(s, basis, bases->basis[i], limit);
}

static SharedLayout layout_in_order(const Search *s, Basis basis) {
  const Layout *from = s->side[STORE];
  const Bases *blocks = &from->level[LEVEL_BLOCK];
  bool is_spread = false;
  for (int i = 0; i < blocks->count; i++)
    is_spread |= span_add(&basis.span, blocks->basis[i], UINT64_C(1) << (BLOCK_TAG_SHIFT + i));
  SharedLayout shared = {.dims = from->dims};
  for (int bit = 0; bit < index_bits(&from->dims); bit++) {
    uint64_t place = 0;
    span_solve(&basis.span, UINT32_C(1) << bit, &place);
    add_basis(&shared.offsets, (uint32_t)place);
    if (is_spread) add_basis(&shared.blocks, (uint32_t)(place >> BLOCK_TAG_SHIFT));
  }
  return shared;
}

// The offsets, relative to one another, of what the banks serve together.
static Span2 served_together(const Search *s, const SharedLayout *shared, int side) {
  TransferPlan plan = plan_transfer(s->side[side], shared, s->bytes, s->matrices[side]);
  int lane_bits = phase_lane_bits(&plan, s->bytes);
  Span2 together = {0};
  for (int bit = 0; bit < BANK_ROW_BYTE_BITS - lane_bits - s->size_bits; bit++)
    span_add(&together, UINT32_C(1) << bit, 0);
  for (int i = 0; i < lane_bits; i++)
    span_add(&together, plan.offsets.level[LEVEL_LANE].basis[i], 0);
  return together;
}

// The highest offset bit from `first` on that the span lacks, or zero.
static uint32_t missing_bit(const Span2 *span, int first, int end) {
  for (int bit = end - 1; bit >= first; bit--)
    if (!span_solve(span, UINT32_C(1) << bit, NULL)) return UINT32_C(1) << bit;
  return 0;
}

// Rearranges all but the first `run_bits` of a whole basis.
static Basis avoid_conflicts(const Search *s, const Basis *draft, int run_bits) {
  int bits = draft->order.count, bank_bits = BANK_ROW_BYTE_BITS - s->size_bits;
  SharedLayout shared = layout_in_order(s, *draft);
  Span2 store = served_together(s, &shared, STORE), load = served_together(s, &shared, LOAD);
  Span2 taken = {0};
  Bases rows = {0};
  while (rows.count < bits - bank_bits) {
    uint32_t row = missing_bit(&store, run_bits, bits), other = missing_bit(&load, run_bits, bits);
    // If each lies in the other's span, their sum lies in neither.
    if (other && span_solve(&load, row, NULL))
      row = span_solve(&store, other, NULL) ? row ^ other : other;
    if (!row) row = missing_bit(&taken, run_bits, bits);
    span_add(&store, row, 0), span_add(&load, row, 0), span_add(&taken, row, 0);
    add_basis(&rows, row);
  }
  Basis basis = {0};
  for (int bit = 0; bit < bits; bit++)
    if (span_add(&taken, UINT32_C(1) << bit, 0)) extend(s, &basis, draft->order.basis[bit], bits);
  for (int i = rows.count - 1; i >= 0; i--)
    extend(s, &basis, apply_bases(&draft->order, rows.basis[i]), bits);
  return basis;
}

// The instructions that a warp issues, plus the cycles for which they hold the banks.
static int transfer_cost(const Search *s, const SharedLayout *shared, int side) {
  TransferPlan plan = plan_transfer(s->side[side], shared, s->bytes, s->matrices[side]);
  int words = divide_up(s->bytes << plan.packed.count, 1 << WORD_BYTE_BITS);
  return (1 + words * bank_conflict_ways(&plan, s->bytes)) << plan.firsts.count;
}

static void try_run(Search *s, Basis basis) {
  int run_bits = max_int(basis.order.count, WORD_BYTE_BITS - s->size_bits);
  static const Level order[] = {LEVEL_LANE, LEVEL_WARP, LEVEL_REGISTER};
  for (int i = 0; i < COUNT_OF(order); i++)
    for (int side = 0; side < SIDES; side++)
      extend_by_all(s, &basis, &s->side[side]->level[order[i]], MAX_INDEX_BITS);
  SharedLayout shared = layout_in_order(s, avoid_conflicts(s, &basis, run_bits));
  int cost = transfer_cost(s, &shared, STORE) + transfer_cost(s, &shared, LOAD);
  if (cost < s->best_cost) s->best = shared, s->best_cost = cost;
}

// The runs that suit one side: its registers, first those that the other side holds too; or a row
// of one of its matrices.
static void try_runs_of(Search *s, int side) {
  const Bases *lanes = &s->side[side]->level[LEVEL_LANE];
  const Bases *own = &s->side[side]->level[LEVEL_REGISTER];
  int widest = VECTOR_BYTE_BITS - s->size_bits, word_bits = WORD_BYTE_BITS - s->size_bits;
  Span2 theirs = span_of(&s->side[!side]->level[LEVEL_REGISTER]);
  Basis registers = {0};
  for (int i = 0; i < own->count; i++)
    if (span_solve(&theirs, own->basis[i], NULL)) extend(s, &registers, own->basis[i], widest);
  int common = registers.order.count;
  extend_by_all(s, &registers, own, widest);
  for (int bits = registers.order.count; bits >= 0; bits--) {
    Basis run = {0};
    extend_by_all(s, &run, &registers.order, bits);
    try_run(s, run);
  }
  if (!s->matrices[side] || word_bits < 0 || common == widest) return;
  Basis row = {0}, column = {0};
  extend_by_all(s, &row, &registers.order, word_bits);
  extend_by_all(s, &row, lanes, widest);
  try_run(s, row);
  for (int i = 2; i < lanes->count; i++) extend(s, &column, lanes->basis[i], widest);
  if (s->bytes == 2) try_run(s, column);
}

SharedLayout scratch_layout(const Layout *from, const Layout *to, int element_bytes,
                            bool stores_matrices, bool loads_matrices) {
  Search s = {.side = {from, to},
              .matrices = {stores_matrices, loads_matrices},
              .bytes = element_bytes,
              .size_bits = log2_floor((uint64_t)element_bytes),
              .best_cost = INT_MAX};
  for (int level = 0; level < LEVEL_BLOCK; level++)
    for (int i = 0; i < from->level[level].count; i++)
      span_add(&s.local, from->level[level].basis[i], 0);
  for (int side = 0; side < SIDES; side++) try_runs_of(&s, side);
  return s.best;
}
