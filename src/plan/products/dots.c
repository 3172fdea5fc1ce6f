// dots.c: gives each dot a matrix instruction, with its layouts.
//
// Layouts are pinned by conversions to and from open tiles. Most vanish once layouts are assigned.
#include "plan/products/dots.h"

#include "base/bits.h"
#include "plan/products/byte_operands.h"
#include "plan/products/tensor_cores.h"
#include "plan/steps.h"

typedef enum { UNIT_SCALAR, UNIT_WARP, UNIT_GROUP, UNIT_TENSOR_CORE, UNIT_WAVE } Unit;

enum { DOUBLE_DEPTH = 8 }; // of an instruction for fp64

static int depth_of(const Node *dot) {
  const Shape *shape = &operand(dot, 0)->type->shape;
  return shape->extent[shape->rank - 1];
}

static Unit choose_unit(const Kernel *kernel, const Node *dot, const Type *left) {
  Dims dims = dims_of(&result(dot, 0)->type->shape);
  int bits = element_bits(left);
  if (dot->operands.count > 3) return UNIT_TENSOR_CORE; // only they take scales
  bool has_mfma = chip_has(kernel->chip, FEATURE_MFMA),
       takes_fp32 = has_mfma || dot->attributes.mode == PRECISION_TF32;
  if (bits == 64 && is_float(left) && chip_has(kernel->chip, FEATURE_WARP_MMA))
    return depth_of(dot) % DOUBLE_DEPTH ? UNIT_SCALAR : UNIT_WARP;
  bool has_instruction = is_float(left) ? bits < 32 || (bits == 32 && takes_fp32) : bits == 8;
  if (!has_instruction || 2 * depth_of(dot) * element_bytes(left) <= DEPTH_BYTES)
    return UNIT_SCALAR;
  if (has_mfma) return UNIT_WAVE;
  if (can_hold(kernel, result(dot, 0)->type, HELD_SUM) && warps_at(kernel, dot->parent) >= 4)
    return UNIT_TENSOR_CORE;
  bool is_precise_enough = !is_fp8(left) || dot->attributes.number > depth_of(dot);
  if (chip_has(kernel->chip, FEATURE_WARPGROUP_MMA) && dims.rank == 2 && dims.bits[0] >= 6 &&
      dims.bits[1] >= 3 && warps_at(kernel, dot->parent) >= 4 && is_precise_enough)
    return UNIT_GROUP;
  return chip_has(kernel->chip, FEATURE_WARP_MMA) ? UNIT_WARP : UNIT_SCALAR;
}

// A chain keeps whole rows in each warp, so that one result feeds the next dot in place.
static MatrixTiling choose_tiling(const Dots *d, const Node *dot, Unit unit) {
  Dims dims = dims_of(&result(dot, 0)->type->shape);
  int m = dims.rank - 2, n = dims.rank - 1;
  MatrixTiling tiling = {.warpgroup = unit == UNIT_GROUP, .instruction_n = 8};
  int *dealt = tiling.warp_bits;
  // Warps that share columns each unpack their weights, which costs more than reading rows twice.
  int unpacking = is_unpacked(d, operand(dot, 1)) && !is_unpacked(d, operand(dot, 0)) ? 2 : 0;
  for (int left = log2_ceil((uint64_t)warps_at(d->kernel, dot->parent)); left > 0; left--) {
    int rows = dims.bits[m] - dealt[m], columns = dims.bits[n] - dealt[n];
    bool prefers_rows = tiling.warpgroup || d->chained[dot->id] || rows >= columns + unpacking;
    if (m && dealt[0] < dims.bits[0]) dealt[0]++;
    else dealt[columns <= (unit == UNIT_WAVE ? 4 : 3) || (rows > 4 && prefers_rows) ? m : n]++;
  }
  if (tiling.warpgroup) tiling.instruction_n = 1 << min_int(dims.bits[n] - dealt[n], 8);
  if (unit == UNIT_WAVE) {
    tiling.mfma_side = min_int(dims.bits[m] - dealt[m], dims.bits[n] - dealt[n]) >= 5 ? 32 : 16;
    tiling.transposed = true; // the results then lie as a left operand does
  }
  return tiling;
}

// A warp may take K in any order. Long runs in one thread let it unpack whole words, and with two
// vectors each the lanes meet no bank conflicts in swizzled rows. A computed operand probably comes
// from a product, whose results lie in pairs.
static int choose_k_width(const Dots *d, const Node *dot, Value *const *x) {
  enum { LANES_ALONG_K = 4, LONGEST_RUN_BYTES = 32 };
  int width = max_int(4 / element_bytes(x[0]->type), 1), depth = depth_of(dot);
  bool is_transposed;
  const Value *left = before_transposes(x[0], &is_transposed);
  if (!made_by(left, OP_LOAD) && !staging_load(left) && element_bits(left->type) == 32 &&
      depth % (2 * LANES_ALONG_K) == 0 && chip_has(d->kernel->chip, FEATURE_WARP_MMA))
    return 2;
  if (d->chained[dot->id] || !(is_unpacked(d, x[0]) || is_unpacked(d, x[1])) ||
      is_packed_across_columns(d, x[1]))
    return width;
  while (width * element_bytes(x[0]->type) < LONGEST_RUN_BYTES &&
         depth % (2 * width * LANES_ALONG_K) == 0)
    width *= 2;
  return width;
}

static Value *build_group_product(Builder *b, Value **x, const Layout *layout,
                                  const Values *scales) {
  Value *use_sum = is_zero(x[2]) ? build_bits(b, scalar_type(b->kernel, SCALAR_I1), 0) : NULL;
  x[2] = build_convert(b, x[2], layout);
  Node *product = build_node(b, OP_GROUP_MMA, OPERANDS(x[0], x[1], x[2], use_sum));
  for (int i = 0; i < scales->count; i++) PUSH(b->kernel->ctx, product->operands, scales->items[i]);
  return build_unary(b, OP_GROUP_WAIT, x[2]->type, add_result(b->kernel, product, x[2]->type));
}

// Bytes that are staged with N fastest pass through registers, where K can take any order.
static void transpose_bytes(const Dots *d, Builder *b, const Node *dot, Unit unit, Value **x) {
  const Node *load = staging_load(x[1]);
  const Shape *shape = &x[1]->type->shape;
  if (!load || unit == UNIT_WAVE || element_bits(x[1]->type) != 8 || shape->rank != 2 ||
      operand(load, 0)->type->shared->offsets.basis[0] != 1 || shape->extent[1] < BYTE_BLOCK ||
      shape->extent[0] % DEPTH_BYTES)
    return;
  Builder loaded = builder_after(d->kernel, x[1]->node);
  if (d->chained[dot->id] & FED_BY_DOT) {
    x[0] = in_chain_order(b, x[0], 1);
    x[1] = in_chain_order(&loaded, x[1], 0);
  }
  Layout layout = transposing_layout(&loaded, x[1]->type);
  if (unit == UNIT_GROUP) x[1] = build_convert(&loaded, x[1], &layout);
}

static Value *build_matrix_product(Dots *d, Builder *b, const Node *dot, Unit unit, Value **x) {
  MatrixTiling tiling = choose_tiling(d, dot, unit);
  Dims dims = dims_of(&x[2]->type->shape);
  Layout layout = accumulator_layout(&tiling, &dims);
  int k_width = unit == UNIT_GROUP ? 4 / element_bytes(x[0]->type) : choose_k_width(d, dot, x);
  transpose_bytes(d, b, dot, unit, x);
  for (int side = 0; side < 2; side++) {
    x[side] = build_whole_depth(b, x[side], dims.rank - 1 - side);
    if (unit == UNIT_WAVE) {
      x[side] = wave_operand(d, b, dot, x[side], &tiling, side);
      continue;
    }
    Dims own = dims_of(&x[side]->type->shape);
    Layout direct = operand_layout(&tiling, side, k_width, &own);
    x[side] = unit == UNIT_GROUP ? group_operand(d, b, x[side], side, side ? NULL : &direct)
                                 : warp_operand(d, b, x[side], side, &direct);
  }
  if (unit == UNIT_GROUP) return build_group_product(b, x, &layout, &(Values){0});
  x[2] = build_convert(b, x[2], &layout);
  return build_value(b, OP_WARP_MMA, x[2]->type, NULL, 3, x);
}

static Value *build_tensor_core_product(Dots *d, Builder *b, const Node *dot, Value **x) {
  int warps = warps_at(d->kernel, dot->parent);
  bool keeps_rows = d->chained[dot->id];
  for (int side = 0; side < 2; side++) {
    x[side] = build_whole_depth(b, x[side], 1 - side);
    bool is_held = side == 0 && can_hold(d->kernel, x[0]->type, HELD_FACTOR);
    Layout direct = {0};
    if (is_held) direct = held_layout(d->kernel, x[0]->type, HELD_FACTOR, warps, keeps_rows);
    x[side] = group_operand(d, b, x[side], side, is_held ? &direct : NULL);
  }
  Values scales = {0};
  for (int i = 3; i < dot->operands.count; i++) {
    Layout layout = held_layout(d->kernel, operand(dot, i)->type, HELD_SCALES, warps, false);
    PUSH(d->kernel->ctx, scales, build_convert(b, operand(dot, i), &layout));
  }
  Layout layout = held_layout(d->kernel, x[2]->type, HELD_SUM, warps, keeps_rows);
  return build_group_product(b, x, &layout, &scales);
}

static void select_dot(Dots *d, Node *dot) {
  orient_product(d, dot);
  if (choose_unit(d->kernel, dot, operand(dot, 0)->type) == UNIT_WARP) share_depth(d, dot);
  Builder b = builder_before(d->kernel, dot);
  Value *x[] = {current(operand(dot, 0)), current(operand(dot, 1)), current(operand(dot, 2))};
  Scalar wanted = x[2]->type->element;
  if (is_fp8(x[0]->type) && !(is_native_fp8(d->kernel, x[0]->type->element) &&
                              is_native_fp8(d->kernel, x[1]->type->element)))
    for (int side = 0; side < 2; side++) x[side] = cast_to(&b, x[side], SCALAR_F16);
  Unit unit = choose_unit(d->kernel, dot, x[0]->type);
  bool sums_halves = unit != UNIT_SCALAR && unit != UNIT_WAVE && wanted == SCALAR_F16 &&
                     x[0]->type->element == wanted;
  if (scalar_is_float(wanted) && scalar_bits(wanted) < 32 && !sums_halves)
    x[2] = cast_to(&b, x[2], SCALAR_F32);
  Value *product = unit == UNIT_SCALAR        ? build_scalar_product(d, &b, dot, x)
                   : unit == UNIT_TENSOR_CORE ? build_tensor_core_product(d, &b, dot, x)
                                              : build_matrix_product(d, &b, dot, unit, x);
  replace_value(result(dot, 0), cast_to(&b, build_convert(&b, product, NULL), wanted));
  remove_node(dot);
}

void select_dots(Kernel *kernel) {
  Dots d = {.kernel = kernel};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    for (int i = 0; i < node->operands.count; i++)
      node->operands.items[i] = current(operand(node, i));
    if (node->op != OP_DOT) continue;
    if (!d.facts) d = survey_dots(kernel);
    select_dot(&d, node);
  }
}
