// mma.c: mma.sync, the matrix product of one warp.
#include "sim/check/undefined.h"
#include "sim/isa/matrix.h"
#include "sim/isa/number.h"

typedef struct {
  int strip_count; // of A and of the accumulator
  Factor a, b;
  PtxType from_type;
  int a_at, b_at, from_at, scales_at; // among the operands
  int scale_count;                    // along the depth
  PtxType scale_type;
  bool saturates;
} Mma;

static Accumulator strip_of(PtxType type, const Operand *registers, int strip) {
  return (Accumulator){type, registers + strip * (type == PTX_F16 ? 1 : 2)};
}

// `scales` are the data, the first byte of it, and which lanes of each four supply it.
static void scale_strips(Warp *w, const Mma *mma, const Operand *scales, Strip *strips, int count) {
  int first_byte = (int)sim_uniform(w, scales[1]),
      first_lane = (int)sim_uniform(w, scales[2]) * count;
  for (int s = 0; s < count; s++)
    for (int row = 0; row < TILE; row++) {
      uint64_t data = read_lane(w, scales[0], 4 * row + (first_lane + s) % 4);
      for (int k = 0; k < mma->a.depth; k++) {
        int byte = (first_byte + k * mma->scale_count / mma->a.depth) % 4;
        strips[s].values[k][row] *= single_value(mma->scale_type, (uint8_t)(data >> 8 * byte));
      }
    }
}

static void run_mma(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  const Mma *mma = in->detail;
  Strip a[2], b;
  sim_read_fragment(w, in->operands + mma->a_at, mma->a, a, mma->strip_count);
  sim_read_fragment(w, in->operands + mma->b_at, mma->b, &b, 1);
  if (mma->scale_count) {
    scale_strips(w, mma, in->operands + mma->scales_at, a, mma->strip_count);
    scale_strips(w, mma, in->operands + mma->scales_at + 3, &b, 1);
  }
  for (int s = 0; s < mma->strip_count; s++)
    sim_accumulate(w, strip_of(in->type, in->operands, s),
                   strip_of(mma->from_type, in->operands + mma->from_at, s), &a[s], &b,
                   mma->a.depth, mma->saturates);
}

static void run_double_mma(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  const Mma *mma = in->detail;
  uint64_t sums[4][LANES], undefined[4][LANES];
  for (int i = 0; i < in->result_count; i++)
    for (int lane = 0; lane < LANES; lane++) {
      double sum = as_double(read_lane(w, in->operands[mma->from_at + i], lane));
      undefined[i][lane] = w->clock ? undefined_bits(w, in->operands[mma->from_at + i], lane) : 0;
      for (int k = 0; k < mma->a.depth; k++) {
        Operand a = in->operands[mma->a_at + k / 4 * mma->strip_count + i / 2];
        Operand b = in->operands[mma->b_at + k / 4];
        int a_lane = lane / 4 * 4 + k % 4, b_lane = (lane % 4 * 2 + i % 2) * 4 + k % 4;
        sum = fma(as_double(read_lane(w, a, a_lane)), as_double(read_lane(w, b, b_lane)), sum);
        if (w->clock)
          undefined[i][lane] |= undefined_bits(w, a, a_lane) | undefined_bits(w, b, b_lane);
      }
      sums[i][lane] = double_bits(sum);
    }
  for (int i = 0; i < in->result_count; i++) {
    write_wide(w, in->operands[i], sums[i]);
    for (int lane = 0; w->clock && lane < LANES; lane++)
      sim_set_undefined(w, in->operands[i], lane, undefined[i][lane] ? UINT64_MAX : 0);
  }
}

static int add_registers(Decoder *d, PtxType type, int bits) {
  int at = d->in->count;
  PtxType held = type == PTX_F64 ? PTX_F64 : type == PTX_F32 ? PTX_F32 : PTX_B32;
  sim_require(d, sim_add_sources(d, sim_take_term(d), held, FIT_EXACT) * LANES * bits_of(held) ==
                     bits);
  return at;
}

static void add_scales(Decoder *d, Mma *mma) {
  mma->scales_at = d->in->count;
  for (int side = 0; side < 2; side++) {
    sim_source(d, PTX_B32);
    sim_require(d, sim_add_sources(d, sim_take_term(d), PTX_U16, FIT_EXACT) == 2);
  }
}

static void decode_mma(Decoder *d) {
  Instruction *in = d->in;
  int m, n, k;
  sim_take_shape(d, &m, &n, &k);
  sim_require(d, sim_take(d, "sync") && sim_take(d, "aligned") && sim_take(d, "row") &&
                     sim_take(d, "col"));
  int kind = sim_take_choice(d, "kind::f8f6f4 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4");
  Mma mma = {.strip_count = m / TILE, .saturates = sim_take(d, "satfinite")};
  in->type = sim_take_type(d);
  for (Factor *factor = &mma.a; factor; factor = factor == &mma.a ? &mma.b : NULL) {
    *factor = sim_take_factor(d, k);
    if (kind == 0 || kind == 1) factor->bits = 8;
    sim_require(d, k && k * factor->bits % 128 == 0 && factor->type != PTX_F32);
  }
  mma.from_type = sim_take_type(d);
  if (sim_take(d, "block_scale")) {
    int size = sim_take_choice(d, "scale_vec::1X scale_vec::2X scale_vec::4X");
    mma.scale_count = size >= 0 ? 1 << size : k / 32;
    mma.scale_type = sim_take_type(d);
  }
  bool is_double = in->type == PTX_F64;
  if (is_double) sim_take(d, "rn");
  sim_require(d, (m == 8 || m == 16) && n == TILE && k <= MAX_DEPTH &&
                     is_double == (mma.a.type == PTX_F64));
  PtxType held = is_double ? PTX_B64 : PTX_B32;
  sim_require(d, sim_add_results(d, sim_take_term(d), held, FIT_EXACT) * LANES * bits_of(held) ==
                     m * n * bits_of(in->type));
  mma.a_at = add_registers(d, mma.a.type, m * k * mma.a.bits);
  mma.b_at = add_registers(d, mma.b.type, n * k * mma.b.bits);
  mma.from_at = add_registers(d, mma.from_type, m * n * bits_of(mma.from_type));
  if (mma.scale_count) add_scales(d, &mma);
  in->detail = duplicate(&d->module->ctx, &mma, sizeof mma);
  in->spread = SPREAD_MATRIX;
  in->run = is_double ? run_double_mma : run_mma;
}

const Opcode sim_mma_opcodes[] = {{"mma", decode_mma, 0}, {0}};
