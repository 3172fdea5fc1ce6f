// mfma.c: the matrix product of a wave.
//
// A wave makes one or more blocks of `side` x `side` results. Lane `i + side * g` holds row i of A
// and column i of B, where the groups g go through the blocks and then along the depth. Results
// have their column in the same lanes, and runs of four rows in registers; the runs go through the
// groups and then through further registers. For f64 a run is one row.
#include "sim/isa/number.h"
#include "sim/isa/wave.h"

enum { MAX_PER_LANE = 8, MAX_SIDE = 32 };

typedef struct {
  PtxType types[2]; // of A and B
  int side, blocks;
  int words, per_lane;           // of each factor
  int sum_words;                 // in each result
  int shared_mask, shared_block; // blocks that differ only in these bits take A from one of them
} Mfma;

typedef struct {
  double values[MAX_PER_LANE][WAVE_LANES];
  uint64_t undefined; // lanes
} Elements;

static uint64_t read_words(const Warp *w, const Operand *words, int count, int lane) {
  uint64_t low = narrow_row(w, words[0])[lane];
  return count == 2 ? low | (uint64_t)narrow_row(w, words[1])[lane] << 32 : low;
}

static uint32_t undefined_among(const Warp *w, const Operand *words, int count) {
  uint32_t lanes = 0;
  for (int i = 0; i < count; i++) lanes |= sim_undefined_lanes(w, words[i]);
  return lanes;
}

SPECIALIZED void widen_as(PtxType type, const Narrow *words, int shift, double *values) {
  for (int lane = 0; lane < LANES; lane++)
    values[lane] = type == PTX_S8 ? (float)(int8_t)(words[lane] >> shift)
                                  : single_value(type, words[lane] >> shift);
}

VECTORIZED static void widen_half(const Warp *w, const Operand *words, PtxType type, int element,
                                  double *values) {
  const Narrow *row = narrow_row(w, words[element * bits_of(type) / 32]);
  int shift = element * bits_of(type) % 32;
  if (type == PTX_F64)
    for (int lane = 0; lane < LANES; lane++)
      values[lane] = as_double(read_words(w, words, 2, lane));
  else if (type == PTX_F16) widen_as(PTX_F16, row, shift, values);
  else if (type == PTX_BF16) widen_as(PTX_BF16, row, shift, values);
  else widen_as(type, row, shift, values);
}

static void widen(Warp *w, const Mfma *m, int which, Elements *factor) {
  const Operand *words = sources_of(w->at) + which * m->words;
  factor->undefined = 0;
  for (int first = 0; first < WAVE_LANES; first += LANES) {
    const Warp *half = half_with(w, first);
    for (int i = 0; i < m->per_lane; i++)
      widen_half(half, words, m->types[which], i, factor->values[i] + first);
    factor->undefined |= (uint64_t)undefined_among(half, words, m->words) << first;
  }
}

// The products for one register, in the lanes of one half. Returns the lanes that are undefined.
SPECIALIZED uint32_t multiply_as(int side, const Mfma *m, const Elements *a, const Elements *b,
                                 int first_lane, int index, double *sums) {
  int groups = WAVE_LANES / side, run = m->sum_words == 2 ? 1 : 4;
  uint32_t undefined = 0;
  for (int lane = 0; lane < LANES; lane += side) {
    int line = (index / run * groups + (first_lane + lane) / side) * run + index % run;
    int block = line / side,
        a_lane = ((block & ~m->shared_mask) | m->shared_block) * side + line % side;
    double totals[MAX_SIDE] = {0};
    for (int deeper = 0; deeper < WAVE_LANES; deeper += side * m->blocks) {
      int b_lane = deeper + block * side;
      for (int k = 0; k < m->per_lane; k++)
        for (int j = 0; j < side; j++)
          totals[j] += a->values[k][deeper + a_lane] * b->values[k][b_lane + j];
      uint64_t columns = -(a->undefined >> (deeper + a_lane) & 1) | b->undefined >> b_lane;
      undefined |= (uint32_t)(columns & low_bits(side)) << lane;
    }
    memcpy(sums + lane, totals, side * sizeof *totals);
  }
  return undefined;
}

VECTORIZED static void make_result(Warp *w, const Mfma *m, const Elements *a, const Elements *b,
                                   int index) {
  const Operand *to = w->at->operands + index * m->sum_words;
  const Operand *from = sources_of(w->at) + 2 * m->words + index * m->sum_words;
  int first = w->index % 2 * LANES;
  double sums[LANES];
  uint32_t undefined = m->side == 32   ? multiply_as(32, m, a, b, first, index, sums)
                       : m->side == 16 ? multiply_as(16, m, a, b, first, index, sums)
                                       : multiply_as(4, m, a, b, first, index, sums);
  const Narrow *old = narrow_row(w, *from);
  if (m->types[0] == PTX_F64)
    for (int i = 0; i < m->sum_words; i++)
      WRITE_EACH_LANE(w, to[i], 32, lane,
                      double_bits(as_double(read_words(w, from, 2, lane)) + sums[lane]) >> 32 * i);
  else if (m->types[0] == PTX_S8)
    WRITE_EACH_LANE(w, *to, 32, lane, old[lane] + (int32_t)sums[lane]);
  else WRITE_EACH_LANE(w, *to, 32, lane, result_bits((float)(as_float(old[lane]) + sums[lane])));
  EACH_LANE (lane, undefined | undefined_among(w, from, m->sum_words))
    for (int i = 0; i < m->sum_words; i++) sim_set_undefined(w, to[i], lane, UINT32_MAX);
}

static void run_mfma(Warp *w, const Instruction *in) {
  if (~wave_lanes(w)) sim_fault(w, SIM_INVALID, "only part of the wave executes a matrix product");
  const Mfma *m = in->detail;
  Elements a, b;
  widen(w, m, 0, &a);
  widen(w, m, 1, &b);
  for (int i = 0; i < in->result_count / m->sum_words; i++) make_result(w, m, &a, &b, i);
}

void sim_decode_mfma(Decoder *d) {
  Mfma m = {.side = sim_take_number(d, "side", 0)};
  for (int i = 0; i < 2; i++) m.types[i] = sim_take_type(d);
  int results = sim_add_results(d, sim_take_term(d), PTX_B32, FIT_EXACT);
  m.words = sim_add_sources(d, sim_take_term(d), PTX_B32, FIT_EXACT);
  sim_require(d, sim_add_sources(d, sim_take_term(d), PTX_B32, FIT_EXACT) == m.words &&
                     sim_add_sources(d, sim_take_term(d), PTX_B32, FIT_EXACT) == results);
  m.shared_mask = (int)low_bits(sim_take_literal(d) & 7);
  m.shared_block = (int)sim_take_literal(d) & m.shared_mask;
  m.sum_words = m.types[0] == PTX_F64 ? 2 : 1;
  m.per_lane = m.words * 32 / bits_of(m.types[0]);
  sim_require(d, m.side == 16 || (m.sum_words == 1 && (m.side == 4 || m.side == 32)));
  m.blocks = results / m.sum_words * WAVE_LANES / (m.side * m.side);
  sim_require(d, m.words <= 2 && m.per_lane && m.per_lane <= MAX_PER_LANE &&
                     bits_of(m.types[0]) == bits_of(m.types[1]) && is_power_of_two(results) &&
                     m.shared_mask < m.blocks && m.side * m.blocks <= WAVE_LANES);
  d->in->detail = duplicate(&d->module->ctx, &m, sizeof m);
  decode_for_wave(d, run_mfma);
}
