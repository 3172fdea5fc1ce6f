// tensor_product.c: tcgen05.mma, the product that one thread starts for one block or a pair.
//
// Each block has its own rows of A and of the result, and its share of the columns of B. With 64
// rows a block uses half of each quarter of its lanes; in a pair it folds the right half of the
// result into the upper 64 lanes instead.
#include "sim/isa/number.h"
#include "sim/isa/tensor_memory.h"

typedef enum {
  KIND_F16,
  KIND_TF32,
  KIND_I8,
  KIND_F8F6F4,
  KIND_MXF8F6F4,
  KIND_MXF4,
  KIND_MXF4NVF4
} Kind;
enum { D_AT, A_AT, B_AT, FORM_AT, SCALES_AT };

typedef struct {
  Kind kind;
  int block_count, scale_count;
  bool a_is_shared;
} TensorProduct;

// What the instruction descriptor says.
typedef struct {
  Factor factors[2];
  bool is_transposed[2];
  int first_scale[2];
  PtxType type, scale_type;
  int rows, columns; // rows in each block
  bool negates, saturates;
} Form;

// One thread's product, in one block.
typedef struct {
  const TensorProduct *product;
  Form form;
  Warp *warp;
  unsigned thread;
  Block *block;
  Access shared, read, write;
} Job;

static Factor factor_of(Kind kind, unsigned code) {
  static const PtxType types[][8] = {
      [KIND_F16] = {PTX_F16, PTX_BF16},
      [KIND_TF32] = {[2] = PTX_TF32},
      [KIND_I8] = {PTX_U8, PTX_S8},
      [KIND_F8F6F4] = {PTX_E4M3, PTX_E5M2, PTX_NONE, PTX_E2M3, PTX_E3M2, PTX_E2M1}};
  if (kind >= KIND_MXF4) return (Factor){code == 1 ? PTX_E2M1 : PTX_NONE, 4, 64};
  int bits = kind == KIND_F16 ? 16 : kind == KIND_TF32 ? 32 : 8;
  return (Factor){types[min_int(kind, KIND_F8F6F4)][code], bits, 256 / bits};
}

static Form read_form(Warp *w, const TensorProduct *product, uint32_t bits) {
  static const PtxType results[] = {PTX_F16, PTX_F32, PTX_S32, PTX_NONE};
  bool is_scaled = product->scale_count;
  int blocks = product->block_count;
  Form form = {.factors = {factor_of(product->kind, bits >> 7 & 7),
                           factor_of(product->kind, bits >> 10 & 7)},
               .is_transposed = {bits >> 15 & 1, bits >> 16 & 1},
               .first_scale = {(int)(bits >> 29 & 3), (int)(bits >> 4 & 3)},
               .type = is_scaled ? PTX_F32 : results[bits >> 4 & 3],
               .scale_type = bits >> 23 & 1 ? PTX_UE8M0 : PTX_UE4M3,
               .rows = (int)(bits >> 24 & 31) * 16 / blocks,
               .columns = (int)(bits >> 17 & 63) * 8,
               .negates = (bits >> 13 ^ bits >> 14) & 1,
               .saturates = bits >> 3 & 1};
  bool is_valid = form.type && (form.type == PTX_S32) == (product->kind == KIND_I8) &&
                  (form.rows == 128 || (form.rows == 64 && !(is_scaled && blocks == 1))) &&
                  form.columns && form.columns <= MAX_SIDE && form.columns % (TILE * blocks) == 0 &&
                  (product->a_is_shared || !form.is_transposed[0]);
  for (int i = 0; i < 2; i++)
    is_valid &= form.factors[i].type && !(form.is_transposed[i] && form.factors[i].bits == 4) &&
                (!is_scaled || form.first_scale[i] % product->scale_count == 0);
  if (!is_valid) sim_fault(w, SIM_INVALID, "0x%08x is no valid instruction descriptor", bits);
  if (bits & 4 || bits >> 31 || (is_scaled && form.rows == 64))
    sim_fault(w, SIM_UNSUPPORTED,
              "the simulator lacks sparse products, a depth of 96, and scales for 64 rows");
  return form;
}

static uint64_t source(const Job *job, int index) {
  return read_lane(job->warp, job->warp->at->operands[index], job->thread);
}

// The operand's address, where it is the instruction's `nth`.
static TensorAddress address_of(const Job *job, int index, int nth) {
  return tensor_address(address_in(job->warp, index, nth, job->thread));
}

// Row or column i has its scales in column i / 32, in the lanes of the quarter that uses them.
static void scale_strip(const Job *job, int side, int quarter, int first, Strip *strip) {
  TensorAddress at = address_of(job, SCALES_AT + side, 1 + !job->product->a_is_shared + side);
  int lane = at.lane + quarter * LANES + first % LANES, column = at.column + first / LANES;
  TensorMemory *memory = sim_touch_tensor_memory(
      &job->read, job->block, (TensorAddress){lane & -TENSOR_BAND, column}, TENSOR_BAND, 1);
  int count = job->product->scale_count, span = job->form.factors[side].depth / count;
  for (int i = 0; i < TILE; i++)
    for (int part = 0; part < count; part++) {
      int byte = job->form.first_scale[side] + part;
      float scale = single_value(job->form.scale_type,
                                 (uint8_t)(memory->words[column][lane + i] >> 8 * byte));
      for (int k = part * span; k < (part + 1) * span; k++) strip->values[k][i] *= scale;
      strip->undefined |= !(memory->defined[column][lane + i] >> byte & 1) << i;
    }
}

static void read_a_from_tensor_memory(const Job *job, int lane, Strip *strip) {
  enum { WORDS = 8 };
  TensorAddress at = address_of(job, A_AT, 1);
  lane += at.lane;
  TensorMemory *memory = sim_touch_tensor_memory(
      &job->read, job->block, (TensorAddress){lane & -TENSOR_BAND, at.column}, TENSOR_BAND, WORDS);
  WordColumn columns[WORDS];
  strip->undefined = 0;
  for (int i = 0; i < WORDS; i++)
    for (int row = 0; row < TILE; row++) {
      columns[i].rows[row] = memory->words[at.column + i][lane + row];
      strip->undefined |= (memory->defined[at.column + i][lane + row] != WHOLE_WORD) << row;
    }
  sim_widen(job->form.factors[0], columns, 32 / job->form.factors[0].bits, strip);
}

static void read_a(const Job *job, int row, int lane, Strip *strip) {
  const Form *form = &job->form;
  if (job->product->a_is_shared)
    sim_read_shared_matrix(
        &job->shared,
        sim_tensor_core_matrix(job->warp, source(job, A_AT), job->block, form->is_transposed[0]),
        form->factors[0], strip, row / TILE, 1);
  else read_a_from_tensor_memory(job, lane, strip);
  if (job->product->scale_count) scale_strip(job, 0, lane / LANES, row, strip);
  if (form->negates) sim_negate_strip(strip, form->factors[0].depth);
}

// `product` is transposed.
VECTORIZED static void add_tile(const Form *form, uint32_t (*restrict words)[TENSOR_LANES],
                                int lane, const Tile *restrict product, bool adds) {
  uint32_t kept = -(uint32_t)adds;
  for (int n = 0; n < TILE; n++) {
    uint32_t *sums = words[n] + lane;
    const float *values = product->values[n];
    if (form->type == PTX_F32)
      for (int i = 0; i < TILE; i++) sums[i] = result_bits(as_float(sums[i] & kept) + values[i]);
    else if (form->type == PTX_F16)
      for (int i = 0; i < TILE; i++) sums[i] = nearest_half(half_value(sums[i] & kept) + values[i]);
    else
      for (int i = 0; i < TILE; i++)
        sums[i] = sim_add_integers(sums[i] & kept, values[i], form->saturates);
  }
}

static void accumulate(const Job *job, TensorAddress at, const Strip *a, const Strip *b,
                       int strip_count, bool adds) {
  TensorMemory *memory = job->block->tensor_memory;
  uint64_t rows = 0; // a byte for each: the bytes that this product defines
  for (int i = 0; i < TILE; i++)
    rows |= (uint64_t)(a->undefined >> i & 1       ? 0
                       : job->form.type == PTX_F16 ? LOW_HALF
                                                   : WHOLE_WORD)
            << 8 * i;
  for (; strip_count > 0; strip_count--, b++, at.column += TILE) {
    Tile product;
    sim_multiply_strips(b, a, job->form.factors[0].depth, &product);
    add_tile(&job->form, memory->words + at.column, at.lane, &product, adds);
    for (int n = 0; n < TILE; n++) {
      uint8_t *defined = &memory->defined[at.column + n][at.lane];
      uint64_t old = adds ? load_bytes(defined, 8) : UINT64_MAX;
      store_bytes(defined, 8, b->undefined >> n & 1 ? 0 : rows & old);
    }
  }
}

static void multiply_in_block(const Job *job, const Strip *b) {
  const Form *form = &job->form;
  bool folds = form->rows == 64 && job->product->block_count == 2,
       is_sparse = form->rows == 64 && !folds;
  bool adds = source(job, job->warp->at->count - 1);
  int columns = form->columns / (1 + folds);
  TensorAddress d = address_of(job, D_AT, 0);
  Strip scaled[MAX_SIDE / TILE];
  for (int lane = 0; lane < TENSOR_LANES; lane += TILE) {
    if (is_sparse && lane % LANES >= TENSOR_BAND) continue;
    for (int s = 0; job->product->scale_count && lane % LANES == 0 && s < columns / TILE; s++) {
      scaled[s] = b[s];
      scale_strip(job, 1, lane / LANES, s * TILE, &scaled[s]);
    }
    if (lane % TENSOR_BAND == 0)
      sim_touch_tensor_memory(&job->write, job->block, (TensorAddress){d.lane + lane, d.column},
                              TENSOR_BAND, columns);
    Strip a;
    read_a(job, is_sparse ? lane / LANES * TENSOR_BAND + lane % LANES : lane % form->rows, lane,
           &a);
    const Strip *right =
        job->product->scale_count ? scaled : b + (folds && lane >= 64 ? columns / TILE : 0);
    accumulate(job, (TensorAddress){d.lane + lane, d.column}, &a, right, columns / TILE, adds);
  }
}

static void run_product(Warp *w, const Instruction *in) {
  EACH_LANE (thread, w->lanes) {
    Job job = {in->detail, .warp = w, .thread = thread,
               .shared = sim_tensor_core_access(w, thread)};
    job.read = sim_in_tensor_memory(job.shared, ACCESS_READ);
    job.write = sim_in_tensor_memory(job.shared, ACCESS_WRITE);
    job.form = read_form(w, job.product, (uint32_t)source(&job, FORM_AT));
    int blocks = job.product->block_count, share = job.form.columns / TILE / blocks;
    Block *first = sim_first_of_group(w, blocks);
    Strip b[MAX_SIDE / TILE];
    for (int i = 0; i < blocks; i++)
      sim_read_shared_matrix(
          &job.shared,
          sim_tensor_core_matrix(w, source(&job, B_AT), first + i, job.form.is_transposed[1]),
          job.form.factors[1], b + i * share, 0, share);
    for (job.block = first; job.block < first + blocks; job.block++) multiply_in_block(&job, b);
  }
}

static int take_scale_count(Decoder *d, Kind kind) {
  sim_require(d, sim_take(d, "block_scale") == (kind >= KIND_MXF8F6F4));
  if (kind < KIND_MXF8F6F4) return 0;
  int size = sim_take_choice(d, "scale_vec::1X scale_vec::2X scale_vec::4X");
  return size >= 0 ? 1 << size
                   : (kind == KIND_MXF8F6F4 ? 32 : 64) /
                         (sim_take_choice(d, "block32 block16") == 1 ? 16 : 32);
}

void sim_decode_tensor_product(Decoder *d) {
  int kind = sim_take_choice(
      d, "kind::f16 kind::tf32 kind::i8 kind::f8f6f4 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4");
  sim_require(d, kind >= 0);
  TensorProduct product = {kind, sim_take_block_count(d), take_scale_count(d, kind), false};
  sim_address(d);
  product.a_is_shared = sim_peek_term(d)->kind != TERM_ADDRESS;
  if (product.a_is_shared) sim_source(d, PTX_B64);
  else sim_address(d);
  sim_source(d, PTX_B64);
  sim_source(d, PTX_B32);
  for (int side = 0; side < 2 && product.scale_count; side++) sim_address(d);
  if (sim_peek_term(d)->kind == TERM_VECTOR) {
    const Term *disabled = sim_take_term(d);
    for (int i = 0; i < disabled->count; i++)
      sim_require(d, disabled->items[i].kind == TERM_INTEGER && !disabled->items[i].value);
  }
  sim_source(d, PTX_PRED);
  d->in->detail = duplicate(&d->module->ctx, &product, sizeof product);
  d->in->run = run_product;
}
