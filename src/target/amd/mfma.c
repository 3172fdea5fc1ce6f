// mfma.c: matrix products on the matrix cores of CDNA, in squares of 16 or 32.
//
// A lane holds one row of the left operand and one column of the right, and the lanes above the
// square's side hold more of K. Of the result it holds runs of four rows in one column. With the
// operands swapped, the same instruction gives the transposed arrangement.
#include "lower/product.h"
#include "target/amd/amd.h"

enum { LANE_BITS = 6, RUN = 4, MAX_SUMS = 16 };

typedef struct {
  Product product;
  int side;
  bool transposed;
  int width;        // elements of an operand in each lane
  const char *text; // of one instruction
} Mfma;

// A step along the dimension that the low lanes run along, and along the other.
static Position step_of(const Mfma *m, int along_lanes, int along_runs) {
  return m->transposed ? (Position){0, along_lanes, along_runs}
                       : (Position){0, along_runs, along_lanes};
}

static bool lanes_fit(const Mfma *m) {
  const Product *p = &m->product;
  for (int bit = 0; bit < LANE_BITS; bit++) {
    int lane = 1 << bit;
    Position step = lane < m->side ? step_of(m, lane, 0) : step_of(m, 0, RUN * lane / m->side);
    if (!product_steps(p, PRODUCT_ACC, LEVEL_LANE, bit, step, 0)) return false;
    if (lane < m->side &&
        !(product_steps(p, PRODUCT_A, LEVEL_LANE, bit, (Position){.row = lane}, 0) &&
          product_steps(p, PRODUCT_B, LEVEL_LANE, bit, (Position){.column = lane}, 0)))
      return false;
  }
  return true;
}

static void find_arrangement(Mfma *m) {
  for (int choice = 0; choice < 4; choice++) {
    m->side = choice < 2 ? 16 : 32;
    m->transposed = choice % 2;
    if (!lanes_fit(m)) continue;
    for (int bit = log2_floor((uint64_t)m->side); bit < LANE_BITS; bit++)
      expect_lane_along_k(&m->product, bit);
    expect_warps_to_agree(&m->product);
    return;
  }
  fail_product(&m->product);
}

static int sum_count(const Mfma *m) { return m->side * m->side >> LANE_BITS; }

static const char *fp8_name(Scalar element) {
  return element == SCALAR_F8E4B8 ? "fp8" : element == SCALAR_F8E5B16 ? "bf8" : NULL;
}

// What follows the shape in the intrinsic's name, or NULL. `a` is its first operand's type.
static const char *type_suffix(Context *ctx, Scalar a, Scalar b, Scalar acc) {
  if (acc == SCALAR_I32) return a == SCALAR_I8 && b == a ? ".i8" : NULL;
  if (acc != SCALAR_F32) return NULL;
  if (fp8_name(a) && fp8_name(b)) return format_string(ctx, ".%s.%s", fp8_name(a), fp8_name(b));
  if (a != b) return NULL;
  return a == SCALAR_F16 ? "f16" : a == SCALAR_BF16 ? "bf16.1k" : a == SCALAR_F32 ? "f32" : NULL;
}

static void choose_instruction(Mfma *m) {
  const Product *p = &m->product;
  Context *ctx = p->l->ctx;
  Scalar a = p->type[m->transposed]->element, b = p->type[!m->transposed]->element,
         acc = p->type[PRODUCT_ACC]->element;
  const char *suffix = type_suffix(ctx, a, b, acc);
  if (!suffix)
    fail(ctx, p->node->at, "the matrix cores cannot multiply %s by %s into %s",
         scalar_info[p->type[PRODUCT_A]->element].dtype_name,
         scalar_info[p->type[PRODUCT_B]->element].dtype_name, scalar_info[acc].dtype_name);
  m->width = a == SCALAR_F32 ? 1 : 64 / scalar_bits(a);
  int n = sum_count(m), words = a == SCALAR_F32 ? 1 : 2, depth = (m->width << LANE_BITS) / m->side;
  const char *factor = a == SCALAR_F32    ? "float"
                       : a == SCALAR_F16  ? "<4 x half>"
                       : a == SCALAR_BF16 ? "<4 x i16>"
                                          : "i64";
  const char *sums = format_string(ctx, "<%d x %s>", n, acc == SCALAR_I32 ? "i32" : "float");
  Text text = {.ctx = ctx};
  for (int i = 0; i < 2; i++)
    text_printf(&text, "%%t$=.%c = bitcast <%d x i32> ${%d-%d} to %s\n", "ab"[i], words,
                2 * n + i * words, 2 * n + (i + 1) * words - 1, factor);
  text_printf(&text, "%%t$=.c = bitcast <%d x i32> ${%d-%d} to %s\n", n, n, 2 * n - 1, sums);
  text_printf(&text,
              "%%t$=.d = call %s @llvm.amdgcn.mfma.%s.%dx%dx%d%s(%s %%t$=.a, %s %%t$=.b, %s "
              "%%t$=.c, i32 0, i32 0, i32 0)\n",
              sums, acc == SCALAR_I32 ? "i32" : "f32", m->side, m->side, depth, suffix, factor,
              factor, sums);
  text_printf(&text, "${0-%d} = bitcast %s %%t$=.d to <%d x i32>", n - 1, sums, n);
  m->text = text_string(&text);
}

static void multiply_square(const Mfma *m, Position corner, int step, Term **terms) {
  const Product *p = &m->product;
  Lowering *l = p->l;
  int count = sum_count(m), registers[MAX_SUMS], used = count;
  Term *operands[MAX_SUMS + 4], *elements[8];
  for (int i = 0; i < count; i++) {
    Position at = step_of(m, 0, i % RUN + i / RUN * 2 * RUN);
    registers[i] = product_register(
        p, PRODUCT_ACC, (Position){corner.batch, corner.row + at.row, corner.column + at.column},
        0);
    operands[i] = terms[registers[i]];
  }
  for (int i = 0; i < 2; i++) {
    for (int e = 0; e < m->width; e++)
      elements[e] = product_element(p, i ^ m->transposed, corner, step * m->width + e);
    used += pack_words(l->thread, m->width, elements, operands + used);
  }
  VendorInstr instr = {.text = m->text,
                       .effect = EFFECT_READS,
                       .operand_count = used,
                       .operands = operands,
                       .result_count = count,
                       .result_bits = 32};
  Term **sums = add_vendor(l->thread, &instr);
  for (int i = count - 1; i >= 0; i--)
    if (register_exists(l, p->type[PRODUCT_ACC], registers[i])) terms[registers[i]] = sums[i];
}

void amd_lower_mfma(Lowering *l, const Node *node) {
  Mfma m = {.product = begin_product(l, node,
                                     "give the accumulator an AMDMFMALayout, and the operands its "
                                     "DotOperandLayouts with one k_width")};
  find_arrangement(&m);
  choose_instruction(&m);
  const Type *acc = m.product.type[PRODUCT_ACC];
  Term **terms = define_terms(l, result(node, 0));
  for (int reg = 0; reg < term_count(acc); reg++)
    terms[reg] = terms_of(l, operand(node, PRODUCT_ACC))[reg];
  for (int step = 0; product_has_depth(&m.product, step * m.width); step++)
    EACH_REGISTER (reg, l, acc) {
      Position at = product_position(&m.product, reg);
      if (at.row % m.side == 0 && at.column % m.side == 0) multiply_square(&m, at, step, terms);
    }
}
