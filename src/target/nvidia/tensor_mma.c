// tensor_mma.c: matrix products into tensor memory (tcgen05.mma), which one thread starts.
//
// The instruction's shape is read off the accumulator's layout, and the other layouts are checked
// against it bit by bit, so slices and tiles need no cases of their own.
#include <string.h>

#include "layout/tensor_memory.h"
#include "target/nvidia/matrix_descriptor.h"

enum { A, B, ACC, USE_ACC, WHEN, SCALES };
enum { MAX_COLUMN_BITS = 8, PACKED_E2M1 = 1, PADDED_E2M1 = 5, NVFP4_VERSION = 87 };

typedef struct {
  Lowering *l;
  const Node *node;
  const Type *type[3];
  SharedMatrix shared[2];
  bool is_paired;
  int row_bits, column_bits; // of one instruction: rows in each block, columns in all
  int steps;                 // along K
  int scales_per_step;       // or 0
  const char *kind;
  uint32_t form; // the instruction descriptor, but for its columns and its scales' bytes
} Product;

static _Noreturn void refuse(const Product *p, const char *why) {
  fail(p->l->ctx, p->node->at, "the tensor cores cannot multiply %s by %s into %s: %s",
       type_text(p->l->ctx, p->type[A]), type_text(p->l->ctx, p->type[B]),
       type_text(p->l->ctx, p->type[ACC]), why);
}

static uint32_t byte_of_bit(const Type *buffer, int dim, int bit) {
  return tensor_byte(buffer->shared, coordinate_bit(&buffer->shared->dims, dim, bit));
}

static uint32_t block_of_bit(const Type *buffer, int dim, int bit) {
  return apply_bases(&buffer->shared->blocks, coordinate_bit(&buffer->shared->dims, dim, bit));
}

static uint32_t index_at(const Type *buffer, int row, int column) {
  return (uint32_t)row << dim_shift(&buffer->shared->dims, 0) | (uint32_t)column;
}

// The first bit from `first` on at which a dimension stops running along a lane from `byte` on.
static int run_along_lane(const Type *buffer, int dim, int first, uint32_t byte) {
  for (; byte_of_bit(buffer, dim, first) == byte; first++)
    byte = byte == LANE_STEP / 2 ? COLUMN_STEP : 2 * byte;
  return first;
}

// In a scaled product, a byte that is no float holds two numbers of 4 bits.
static bool holds_e2m1(const Product *p, int side) {
  return operand(p->node, SCALES) && !is_float(p->type[side]);
}

// Beside a factor of 8 bits, each 8 bytes of them are followed by 8 unused ones.
static const Type *with_gaps(const Product *p, int side) {
  const Type *type = p->type[side];
  SharedLayout layout = *type->shared;
  Shape shape = type->shape;
  int k = !side, gap = dim_shift(&layout.dims, k) + 3;
  if (!holds_e2m1(p, side) || holds_e2m1(p, !side)) return type;
  if (in_tensor_memory(type)) gap -= 3; // where each number has a byte to itself
  Span2 taken = span_of(&layout.offsets);
  uint32_t unused = in_tensor_memory(type) ? 1 : 8;
  if (layout.dims.rank != 2 || layout.offsets.count == MAX_INDEX_BITS ||
      gap > layout.offsets.count || span_solve(&taken, unused, NULL))
    refuse(p, "beside 8-bit floats, e2m1 needs a layout that is fp4_padded");
  Bases *lists[] = {&layout.offsets, &layout.blocks};
  for (int i = 0; i < 2 && lists[i]->count; i++) {
    uint32_t *at = &lists[i]->basis[gap];
    memmove(at + 1, at, (size_t)(lists[i]->count++ - gap) * sizeof *at);
    *at = i ? 0 : unused;
  }
  layout.dims.bits[k]++;
  shape.extent[k] *= 2;
  return buffer_type(p->l->kernel, type->element, &shape, &layout);
}

static uint32_t type_code(const Product *p, int side) {
  if (holds_e2m1(p, side)) return holds_e2m1(p, !side) ? PACKED_E2M1 : PADDED_E2M1;
  Scalar element = p->type[side]->element;
  if (element == SCALAR_F32) return 2;
  return element == SCALAR_BF16 || element == SCALAR_F8E5M2 || element == SCALAR_I8;
}

static void choose_scaled_kind(Product *p) {
  const Type *scales = operand(p->node, SCALES)->type;
  bool is_packed = type_code(p, A) == PACKED_E2M1 && holds_e2m1(p, A);
  int count = p->scales_per_step = scales->shape.extent[1] / p->steps;
  if (scales->shape.extent[1] % p->steps || (is_packed ? count != 2 && count != 4 : count != 1) ||
      (is_float(scales) && count != 4))
    refuse(p, "a scale covers 32 elements along K, or 16 of e2m1; an e4m3 scale covers 16");
  if (p->row_bits != 7) refuse(p, "scales need tiles of 128 rows");
  p->kind = format_string(p->l->ctx, "%s.block_scale.scale_vec::%dX",
                          count == 1   ? "mxf8f6f4"
                          : count == 2 ? "mxf4"
                                       : "mxf4nvf4",
                          count);
  p->form |= (uint32_t)!is_float(scales) << 23;
}

static void choose_kind(Product *p) {
  int bits = element_bits(p->type[A]);
  p->form |= type_code(p, A) << 7 | type_code(p, B) << 10 |
             UINT32_C(1) << (p->row_bits + p->is_paired - 4 + 24);
  if (operand(p->node, SCALES)) {
    choose_scaled_kind(p);
    return;
  }
  accumulator_type_name(p->l, p->node);
  if (bits == 64) refuse(p, "they take no fp64");
  p->kind = bits == 32 ? "tf32" : bits == 16 ? "f16" : is_float(p->type[A]) ? "f8f6f4" : "i8";
  p->form |= (uint32_t)(is_float(p->type[ACC]) ? element_bits(p->type[ACC]) == 32 : 2) << 4;
}

static void match_accumulator(Product *p) {
  const Type *acc = p->type[ACC];
  p->row_bits = byte_of_bit(acc, 0, 6) == HALF_STEP ? 7 : 6;
  bool folds = p->row_bits == 6 && p->is_paired, is_sparse = p->row_bits == 6 && !folds;
  for (int bit = 0; bit < p->row_bits; bit++)
    if (byte_of_bit(acc, 0, bit) != (uint32_t)LANE_STEP << (bit + (is_sparse && bit >= 4)))
      refuse(p, "the accumulator needs a TensorMemoryLayout with tiles of 64 or 128 rows");
  int run = run_along_lane(acc, 1, 0, COLUMN_STEP);
  if (folds && byte_of_bit(acc, 1, run++) != HALF_STEP)
    refuse(p, "two CTAs with 64 rows each compute all the columns at once");
  p->column_bits = min_int(run, MAX_COLUMN_BITS);
  if (p->column_bits < 3 + p->is_paired || (folds && run > MAX_COLUMN_BITS))
    refuse(p, "the accumulator needs a column for each element, and tiles of 8 to 256 of them");
}

static void match_shared_factor(Product *p, int side) {
  SharedMatrix *matrix = &p->shared[side];
  *matrix = match_shared_matrix(p->l, p->type[side], side, p->node->at);
  if (matrix->is_transposed && (element_bits(p->type[side]) == 32 || holds_e2m1(p, side)))
    refuse(p, "factors of 32 or 4 bits need K as their fastest dimension");
  p->form |= (uint32_t)matrix->is_transposed << (15 + side);
  int reach = log2_floor((uint64_t)matrix->max_extent);
  if (side == B && !p->is_paired) p->column_bits = min_int(p->column_bits, reach);
  else if (reach < (side == B ? p->column_bits - 1 : p->row_bits))
    refuse(p, "a factor's rows are not evenly spaced");
}

static void match_tensor_factor(const Product *p) {
  const Type *a = p->type[A];
  uint32_t size = (uint32_t)element_bytes(a);
  bool fits = size << run_along_lane(a, 1, 0, size == LANE_STEP ? COLUMN_STEP : size) >=
              INSTRUCTION_K_BYTES;
  for (int bit = 0; bit < p->row_bits; bit++)
    fits &= byte_of_bit(a, 0, bit) == byte_of_bit(p->type[ACC], 0, bit);
  if (!fits || (p->is_paired && p->row_bits == 6))
    refuse(p, "a factor in tensor memory needs the accumulator's rows, and a col_stride of 1");
}

static void match_scales(Product *p, int side) {
  const Type *scales = operand(p->node, SCALES + side)->type;
  int reach = run_along_lane(scales, 0, 5, COLUMN_STEP);
  if (side == B && !p->is_paired) p->column_bits = min_int(p->column_bits, reach);
  if (tensor_index(scales->shared, QUARTER_STEP) || reach < (side ? p->column_bits : p->row_bits))
    refuse(p, "scales need a TensorMemoryScalesLayout");
  for (int bit = 0; bit < p->type[ACC]->shared->dims.bits[side]; bit++)
    if (block_of_bit(scales, 0, bit) != block_of_bit(p->type[ACC], side, bit))
      refuse(p, "the scales are not divided among the CTAs as the accumulator is");
  for (int bit = 0; bit < scales->shared->dims.bits[1]; bit++)
    if (block_of_bit(scales, 1, bit)) refuse(p, "CTAs cannot divide K");
}

// Each block has the rows and columns that its results need, but a pair shares its columns out.
static void check_blocks(const Product *p, int side) {
  const Type *factor = p->type[side];
  for (int bit = 0; bit < factor->shared->dims.bits[!side]; bit++)
    if (block_of_bit(factor, !side, bit)) refuse(p, "CTAs cannot divide K");
  for (int bit = 0; bit < factor->shared->dims.bits[side]; bit++) {
    bool is_shared_out = p->is_paired && side == B && bit == p->column_bits - 1;
    if (block_of_bit(factor, side, bit) != (block_of_bit(p->type[ACC], side, bit) | is_shared_out))
      refuse(p, p->is_paired ? "two CTAs each hold their own rows of a, and half of up to 256 "
                               "columns of b"
                             : "the factors are not divided among the CTAs as the accumulator is");
  }
}

static Product describe_product(Lowering *l, const Node *node) {
  Product p = {.l = l, .node = node, .is_paired = node->attributes.flags & FLAG_PAIRED};
  for (int i = A; i <= ACC; i++) p.type[i] = operand(node, i)->type;
  if (p.is_paired != ptx_module(l)->pairs_blocks)
    refuse(&p, "all products of a kernel must agree on two_ctas");
  int depth_bytes =
      max_int(p.type[A]->shape.extent[1], p.type[B]->shape.extent[0]) * element_bytes(p.type[A]);
  if (depth_bytes % INSTRUCTION_K_BYTES) refuse(&p, "K must be a multiple of 32 bytes");
  p.steps = depth_bytes / INSTRUCTION_K_BYTES;
  for (int side = A; side <= B; side++) p.type[side] = with_gaps(&p, side);
  match_accumulator(&p);
  choose_kind(&p);
  if (in_tensor_memory(p.type[A])) match_tensor_factor(&p);
  else match_shared_factor(&p, A);
  match_shared_factor(&p, B);
  for (int side = A; side <= B && p.scales_per_step; side++) match_scales(&p, side);
  for (int side = A; side <= B; side++) check_blocks(&p, side);
  return p;
}

static uint32_t first_lane(const Type *buffer, uint32_t index) {
  return (tensor_origin(buffer) + tensor_byte(buffer->shared, index)) % COLUMN_STEP / LANE_STEP;
}

static Term *factor_operand(const Product *p, int side, const int *corner, int step) {
  Lowering *l = p->l;
  const Value *factor = operand(p->node, side);
  int k = step * INSTRUCTION_K_BYTES / element_bytes(factor->type);
  if (!in_tensor_memory(factor->type))
    return matrix_descriptor(l, &p->shared[side], descriptor_address(l, term_of(l, factor)),
                             matrix_offset(&p->shared[side], corner[side], k),
                             TENSOR_CORE_DESCRIPTOR);
  uint32_t index = index_at(factor->type, corner[A], p->type[A] == factor->type ? k : k / 2);
  if (first_lane(factor->type, index) !=
      first_lane(p->type[ACC], index_at(p->type[ACC], corner[A], corner[B])))
    refuse(p, "with tiles of 64 rows, a factor must lie in the same lanes as its accumulator");
  return tensor_address(l, factor, index);
}

static int column_count(const Product *p, int column) {
  int left = p->type[ACC]->shape.extent[1] - column;
  return p->is_paired ? 1 << p->column_bits : min_int(1 << p->column_bits, round_up(left, 16));
}

static void multiply_step(const Product *p, const int *corner, int step, Term *elected) {
  Lowering *l = p->l;
  uint32_t form = p->form | (uint32_t)column_count(p, corner[B]) / 8 << 17;
  Term *adds = step ? NULL : term_of(l, operand(p->node, USE_ACC));
  Term *operands[] = {
      tensor_address(l, operand(p->node, ACC), index_at(p->type[ACC], corner[A], corner[B])),
      factor_operand(p, A, corner, step),
      factor_operand(p, B, corner, step),
      NULL,
      adds ? adds : term_bool(l->thread, true),
      NULL,
      NULL};
  for (int side = A; side <= B && p->scales_per_step; side++) {
    const Value *scales = operand(p->node, SCALES + side);
    uint32_t index = index_at(scales->type, corner[side], step * p->scales_per_step);
    operands[5 + side] = tensor_address(l, scales, index);
    form |= tensor_byte(scales->type->shared, index) % LANE_STEP << (side ? 4 : 29);
  }
  operands[3] = term_constant(l->thread, 32, form);
  VendorInstr instr = {
      .text = format_string(l->ctx, "tcgen05.mma.cta_group::%d.kind::%s $[0], %s, $2, $3, %s$4",
                            tensor_core_blocks(l), p->kind,
                            in_tensor_memory(p->type[A]) ? "$[1]" : "$1",
                            p->scales_per_step ? "$[5], $[6], " : ""),
      .when = elected,
      .operand_count = p->scales_per_step ? 7 : 5,
      .operands = operands,
      .version = p->scales_per_step == 4 ? NVFP4_VERSION : TENSOR_CORE_VERSION};
  add_vendor(l->thread, &instr);
}

void ptx_lower_tensor_mma(Lowering *l, const Node *node) {
  Product p = describe_product(l, node);
  const Type *acc = p.type[ACC];
  Instr *branch = begin_tensor_core_work(l, term_of(l, operand(node, WHEN)));
  Term *elected = elect_lane(l);
  for (int row = 0; row < acc->shape.extent[0]; row += 1 << p.row_bits)
    for (int column = 0; column < acc->shape.extent[1]; column += 1 << p.column_bits) {
      if (apply_bases(&acc->shared->blocks, index_at(acc, row, column))) continue;
      for (int step = 0; step < p.steps; step++)
        multiply_step(&p, (const int[]){row, column}, step, elected);
    }
  end_if(l->thread, branch, NULL);
}
