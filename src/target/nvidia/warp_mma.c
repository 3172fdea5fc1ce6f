// warp_mma.c: matrix products by single warps (mma.sync), in tiles of 16 x 8.
//
// A thread's elements along K go first to a word, then to a fragment's two halves, then to the
// instructions.
#include "lower/product.h"
#include "target/nvidia/async.h"

enum { A = PRODUCT_A, B = PRODUCT_B, ACC = PRODUCT_ACC };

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

static void check_layouts(Product *p) {
  for (int bit = 0; bit < 2; bit++) {
    expect_lane_along_k(p, bit);
    if (!product_steps(p, ACC, LEVEL_LANE, bit, (Position){.column = 2 << bit}, 0)) fail_product(p);
  }
  for (int bit = 0; bit < 3; bit++)
    for (int which = A; which <= ACC; which++) {
      Position step = which == B ? (Position){.column = 1 << bit} : (Position){.row = 1 << bit};
      if (!product_steps(p, which, LEVEL_LANE, 2 + bit, step, 0)) fail_product(p);
    }
  expect_warps_to_agree(p);
}

static int word_width(const Product *p) { return max_int(4 / element_bytes(p->type[A]), 1); }

static Term *operand_word(const Product *p, int which, Position at, int word) {
  Term *elements[4];
  int width = word_width(p);
  for (int i = 0; i < width; i++) elements[i] = product_element(p, which, at, word * width + i);
  return term_pack(p->l->thread, width, elements);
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
    registers[i] = product_register(p, ACC, corner, 0);
    sums[i] = elements[i] = terms[registers[i]];
    operands[i] = operand_word(p, A, (Position){at.batch, at.row + i % 2 * 8, 0}, 2 * step + i / 2);
    if (i < 2) operands[4 + i] = operand_word(p, B, at, 2 * step + i);
  }
  if (bits == 16) pack_words(l->thread, 4, elements, sums);
  if (bits == 64 && l->chip->version < 90) multiply_in_quarters(p, operands, &operands[4], sums);
  else add_mma(p, format_string(l->ctx, "m16n8k%d", 8 * word_width(p)), 4, 2, count, operands);
  if (bits == 16) unpack_words(l->thread, sums, 16, 4, elements);
  for (int i = 3; i >= 0; i--)
    if (register_exists(l, p->type[ACC], registers[i]))
      terms[registers[i]] = bits == 16 ? elements[i] : sums[i];
}

void ptx_lower_warp_mma(Lowering *l, const Node *node) {
  accumulator_type_name(l, node);
  Product p = begin_product(l, node,
                            "give the accumulator an NVMMADistributedLayout of version 2, and the "
                            "operands its DotOperandLayouts with one k_width");
  if (is_float(p.type[A]) && element_bits(p.type[A]) == 8)
    require_features(l->kernel, node->at, FEATURE_FP8, "a product of fp8");
  check_layouts(&p);

  const Type *acc = p.type[ACC];
  Term **terms = define_terms(l, result(node, 0));
  for (int reg = 0; reg < term_count(acc); reg++) terms[reg] = terms_of(l, operand(node, ACC))[reg];
  for (int step = 0; product_has_depth(&p, 2 * step * word_width(&p)); step++)
    EACH_REGISTER (reg, l, acc) {
      Position at = product_position(&p, reg);
      if (!(at.row & 8) && !(at.column & 1)) multiply_tile(&p, at, step, terms);
    }
}
