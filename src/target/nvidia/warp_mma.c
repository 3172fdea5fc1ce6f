// warp_mma.c: matrix products by single warps (mma.sync), in tiles of 16 x 8.
//
// A sum does not care in which order K is walked, only that both operands walk it alike. So the
// two bits of K that the lanes hold may be any two, and the other bits are dealt out from the
// lowest: to the elements of a word, then to a fragment's two halves, then to the instructions.
#include "target/nvidia/async.h"

enum { A, B, ACC };

typedef struct {
  Lowering *l;
  const Node *node;
  const Type *type[3];
  Span2 registers[3];
  int rank;
  int width;       // elements in a word
  uint32_t lane_k; // the bits of K that the lanes hold
  Term *counts;    // false in lanes that only repeat what others hold of K
} Product;

// An element of the accumulator, or a step from one to another.
typedef struct {
  int batch, row, column;
} Position;

const char *matrix_type_name(Scalar element) {
  static const char *const names[SCALAR_COUNT] = {
      [SCALAR_I8] = "s8",       [SCALAR_U8] = "u8",   [SCALAR_F8E4M3] = "e4m3",
      [SCALAR_F8E5M2] = "e5m2", [SCALAR_F16] = "f16", [SCALAR_BF16] = "bf16",
      [SCALAR_F32] = "tf32",    [SCALAR_F64] = "f64"};
  return names[element];
}

const char *accumulator_type_name(Lowering *l, const Node *product) {
  Scalar a = operand(product, A)->type->element, b = operand(product, B)->type->element;
  Scalar acc = operand(product, ACC)->type->element;
  bool are_bytes = scalar_bits(a) == 8 && scalar_bits(b) == 8;
  if (matrix_type_name(a) && matrix_type_name(b) &&
      (a == b || (are_bytes && scalar_is_float(a) == scalar_is_float(b)))) {
    if (acc == SCALAR_I32 && !scalar_is_float(a)) return "s32";
    if (acc == SCALAR_F64 && a == SCALAR_F64) return "f64";
    if (acc == SCALAR_F32 && scalar_is_float(a) && a != SCALAR_F64) return "f32";
    if (acc == SCALAR_F16 && scalar_is_float(a) && (are_bytes || a == SCALAR_F16)) return "f16";
  }
  fail(l->ctx, product->at, "the tensor cores cannot multiply %s by %s into %s",
       scalar_info[a].dtype_name, scalar_info[b].dtype_name, scalar_info[acc].dtype_name);
}

static _Noreturn void fail_layouts(const Product *p) {
  fail(p->l->ctx, p->node->at,
       "the layouts of this product are not those of a warp's matrix instruction\n"
       "hint: give the accumulator an NVMMADistributedLayout of version 2, and the operands its "
       "DotOperandLayouts with one k_width");
}

static int k_dim(const Product *p, int which) { return p->rank - 1 - which; }

// Coordinates beyond a dimension wrap round, as they do in a layout that is larger than its tile.
static uint32_t index_in(const Product *p, int which, Position at, int k) {
  const Dims *dims = &p->type[which]->layout->dims;
  int coordinates[] = {at.batch, which == B ? k : at.row, which == A ? k : at.column};
  uint32_t index = 0;
  for (int d = 0; d < p->rank; d++)
    index |= (uint32_t)coordinates[d + 3 - p->rank] << dim_shift(dims, d) & dim_mask(dims, d);
  return index;
}

static Position position_of(const Product *p, uint32_t index) {
  const Dims *dims = &p->type[ACC]->layout->dims;
  return (Position){.batch = p->rank == 3 ? coordinate(dims, index, 0) : 0,
                    .row = coordinate(dims, index, p->rank - 2),
                    .column = coordinate(dims, index, p->rank - 1)};
}

static int register_at(const Product *p, int which, Position at, int k) {
  uint64_t reg;
  if (!span_solve(&p->registers[which], index_in(p, which, at, k), &reg)) fail_layouts(p);
  return (int)reg;
}

static uint32_t basis_of(const Product *p, int which, Level level, int bit) {
  return p->type[which]->layout->level[level].basis[bit];
}

static void expect_basis(const Product *p, int which, Level level, int bit, Position at, int k) {
  if (basis_of(p, which, level, bit) != index_in(p, which, at, k)) fail_layouts(p);
}

static void check_layouts(Product *p) {
  int repeating = 0;
  for (int bit = 0; bit < 2; bit++) {
    int k = coordinate(&p->type[A]->layout->dims, basis_of(p, A, LEVEL_LANE, bit), k_dim(p, A));
    if (k & (k - 1) || p->lane_k & (uint32_t)k) fail_layouts(p);
    p->lane_k |= (uint32_t)k;
    repeating |= !k << bit;
    for (int which = A; which <= ACC; which++)
      expect_basis(p, which, LEVEL_LANE, bit, (Position){.column = which == ACC ? 2 << bit : 0}, k);
  }
  for (int bit = 0; bit < 3; bit++)
    for (int which = A; which <= ACC; which++)
      expect_basis(p, which, LEVEL_LANE, 2 + bit,
                   which == B ? (Position){.column = 1 << bit} : (Position){.row = 1 << bit}, 0);
  for (Level level = LEVEL_WARP; level < LEVEL_COUNT; level++)
    for (int bit = 0; bit < p->type[ACC]->layout->level[level].count; bit++)
      for (int which = A; which <= B; which++)
        expect_basis(p, which, level, bit, position_of(p, basis_of(p, ACC, level, bit)), 0);
  Thread *t = p->l->thread;
  p->counts = term_with(t, T_EQ, term_with(t, T_AND, lane_number(p->l), repeating), 0);
}

static int k_at(const Product *p, int serial) {
  return (int)spread_bits((uint32_t)serial, p->lane_k);
}

// Whatever lies beyond the true K must add nothing.
static Term *operand_element(const Product *p, int which, Position at, int k) {
  Lowering *l = p->l;
  const Type *type = p->type[which];
  int depth = type->shape.extent[k_dim(p, which)];
  Term *zero = term_constant(l->thread, element_bits(type), 0), *counts = p->counts;
  if (k >= depth) return zero;
  int reg = register_at(p, which, at, k);
  if ((k | (int)p->lane_k) >= depth) {
    Term *own_k = coordinate_term(l, type->layout, reg, k_dim(p, which));
    counts = term_and(l->thread, counts, term_with(l->thread, T_LT, own_k, depth));
  }
  Term *element = terms_of(l, operand(p->node, which))[reg];
  return is_undefined(element) ? zero : term_select(l->thread, counts, element, zero);
}

static Term *operand_word(const Product *p, int which, Position at, int word) {
  Term *elements[4];
  for (int i = 0; i < p->width; i++)
    elements[i] = operand_element(p, which, at, k_at(p, word * p->width + i));
  return p->width == 1 ? elements[0] : term_pack(p->l->thread, p->width, elements);
}

// Replaces the `count` accumulator words that end `operands`.
static void add_mma(const Product *p, const char *shape, int a_words, int b_words, int count,
                    Term **operands) {
  Lowering *l = p->l;
  Scalar a = p->type[A]->element, acc = p->type[ACC]->element;
  const char *acc_name = accumulator_type_name(l, p->node);
  int b_first = count + a_words, c_first = b_first + b_words;
  bool is_fp8 = scalar_bits(a) == 8 && scalar_is_float(a);
  VendorInstr instr = {
      .text = format_string(
          l->ctx, "mma.sync.aligned.%s.row.col.%s.%s.%s.%s ${0-%d}, ${%d-%d}, ${%d-%d}, ${%d-%d}",
          shape, acc_name, matrix_type_name(a), matrix_type_name(p->type[B]->element), acc_name,
          count - 1, count, b_first - 1, b_first, c_first - 1, c_first, c_first + count - 1),
      .effect = EFFECT_READS,
      .operand_count = a_words + b_words + count,
      .operands = operands,
      .result_count = count,
      .result_bits = max_int(scalar_bits(acc), 32),
      .version = !is_fp8             ? 78
                 : acc == SCALAR_F16 ? 87
                                     : 84};
  Term **sums = add_vendor(l->thread, &instr);
  for (int i = 0; i < count; i++) operands[a_words + b_words + i] = sums[i];
}

// Ampere's only shape for fp64 is a quarter of the others'.
static void multiply_in_quarters(const Product *p, Term *const *a, Term *const *b, Term **sums) {
  for (int quarter = 0; quarter < 4; quarter++) {
    Term **half = &sums[quarter % 2 * 2];
    Term *operands[] = {a[quarter], b[quarter / 2], half[0], half[1]};
    add_mma(p, "m8n8k4", 1, 1, 2, operands);
    half[0] = operands[2];
    half[1] = operands[3];
  }
}

static void multiply_tile(const Product *p, Position at, int step, Term **terms) {
  Lowering *l = p->l;
  int registers[4], bits = element_bits(p->type[ACC]), count = bits == 16 ? 2 : 4;
  Term *elements[4], *operands[10], **sums = &operands[6];
  for (int i = 0; i < 4; i++) {
    Position corner = {at.batch, at.row + i / 2 * 8, at.column + i % 2};
    registers[i] = register_at(p, ACC, corner, 0);
    sums[i] = elements[i] = terms[registers[i]];
    operands[i] = operand_word(p, A, (Position){at.batch, at.row + i % 2 * 8, 0}, 2 * step + i / 2);
    if (i < 2) operands[4 + i] = operand_word(p, B, at, 2 * step + i);
  }
  if (bits == 16) pack_words(l->thread, 4, elements, sums);
  if (bits == 64 && l->chip->version < 90) multiply_in_quarters(p, operands, &operands[4], sums);
  else add_mma(p, format_string(l->ctx, "m16n8k%d", 8 * p->width), 4, 2, count, operands);
  if (bits == 16) unpack_words(l->thread, sums, 16, 4, elements);
  for (int i = 3; i >= 0; i--)
    if (register_exists(l, p->type[ACC], registers[i]))
      terms[registers[i]] = bits == 16 ? elements[i] : sums[i];
}

void ptx_lower_warp_mma(Lowering *l, const Node *node) {
  accumulator_type_name(l, node);
  Product p = {.l = l, .node = node, .rank = result(node, 0)->type->shape.rank};
  for (int which = A; which <= ACC; which++) {
    p.type[which] = operand(node, which)->type;
    p.registers[which] = span_of(&p.type[which]->layout->level[LEVEL_REGISTER]);
  }
  if (is_float(p.type[A]) && element_bits(p.type[A]) == 8)
    require_features(l->kernel, node->at, FEATURE_FP8, "a product of fp8");
  p.width = max_int(4 / element_bytes(p.type[A]), 1);
  check_layouts(&p);

  const Type *acc = p.type[ACC];
  Term **terms = define_terms(l, result(node, 0));
  for (int reg = 0; reg < term_count(acc); reg++) terms[reg] = terms_of(l, operand(node, ACC))[reg];
  for (int step = 0; k_at(&p, 2 * step * p.width) < p.type[A]->shape.extent[p.rank - 1]; step++)
    EACH_REGISTER (reg, l, acc) {
      Position at =
          position_of(&p, apply_bases(&acc->layout->level[LEVEL_REGISTER], (uint32_t)reg));
      if (!(at.row & 8) && !(at.column & 1)) multiply_tile(&p, at, step, terms);
    }
}
