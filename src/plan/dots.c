// dots.c: gives each dot a matrix instruction, with its layouts and operand buffers.
//
// Layouts are pinned by conversions to and from open tiles. Most vanish once layouts are assigned.
#include "base/bits.h"
#include "layout/matrix.h"
#include "layout/tiler.h"
#include "layout/transfer.h"
#include "plan/byte_operands.h"
#include "plan/costs.h"
#include "plan/steps.h"
#include "plan/streams.h"
#include "plan/tensor_cores.h"

typedef enum { UNIT_SCALAR, UNIT_WARP, UNIT_GROUP, UNIT_TENSOR_CORE, UNIT_WAVE } Unit;
enum { FEEDS_DOT = 1, FED_BY_DOT = 2 }; // through a left operand

// What a tile's elements come from, through ops that keep or only move them.
typedef enum { FROM_LOAD = 1, FROM_OTHER = 2, WIDENED = 4 } Origin;

typedef struct {
  Kernel *kernel;
  const Facts *facts;
  int known_values;       // that have facts
  uint8_t *chained;       // by node
  const uint8_t *origins; // by value
  Map buffers;            // (tile, shared layout) to the buffer that holds it
} Dots;

static bool is_zero(const Value *tile) {
  return made_by(tile, OP_CONST) && tile->node->attributes.number == 0;
}

static bool is_fp8(const Type *type) { return is_float(type) && element_bits(type) == 8; }

void fuse_accumulators(Kernel *kernel) {
  const int *uses = count_uses(kernel);
  for (Node *sum = kernel->body->first; sum; sum = next_nested(sum, kernel->body))
    for (int side = 1; side >= 0 && sum->op == OP_ADD && !sum->attributes.rounding; side--) {
      Value *product = operand(sum, side);
      Node *dot = product->node;
      // The matrix units add fp8 products with few bits, which is why authors add them outside.
      if (!made_by(product, OP_DOT) || uses[product->id] != 1 || !is_zero(operand(dot, 2)) ||
          dot->parent != sum->parent || is_fp8(operand(dot, 0)->type))
        continue;
      Builder b = builder_before(kernel, sum);
      move_node(&b, dot);
      dot->operands.items[2] = operand(sum, 1 - side);
      replace_value(result(sum, 0), product);
      break;
    }
  apply_replacements(kernel->body);
}

static Value *cast_to(Builder *b, Value *tile, Scalar element) {
  return build_unary(b, OP_CAST, with_element(b->kernel, tile->type, element), tile);
}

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
  for (int left = log2_ceil((uint64_t)warps_at(d->kernel, dot->parent)); left > 0; left--) {
    int rows = dims.bits[m] - dealt[m], columns = dims.bits[n] - dealt[n];
    bool prefers_rows = tiling.warpgroup || d->chained[dot->id] || rows >= columns;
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

// Are these quantised weights, say? They can be unpacked in any layout.
static bool is_unpacked(const Dots *d, const Value *tile) {
  while (tile->id >= d->known_values && made_by(tile, OP_PERMUTE)) tile = operand(tile->node, 0);
  return tile->id < d->known_values && d->origins[tile->id] == (FROM_LOAD | WIDENED);
}

// A warp may take K in any order. Long runs in one thread let it unpack whole words, and with two
// vectors each the lanes meet no bank conflicts in swizzled rows.
static int choose_k_width(const Dots *d, const Node *dot, Value *const *x) {
  enum { LANES_ALONG_K = 4, LONGEST_RUN_BYTES = 32 };
  int width = 4 / element_bytes(x[0]->type), depth = depth_of(dot);
  if (d->chained[dot->id] || !(is_unpacked(d, x[0]) || is_unpacked(d, x[1]))) return width;
  while (width * element_bytes(x[0]->type) < LONGEST_RUN_BYTES &&
         depth % (2 * width * LANES_ALONG_K) == 0)
    width *= 2;
  return width;
}

static Value *transposed_view(Builder *b, Value *buffer) {
  const Type *type = buffer->type;
  Shape shape = {2, {type->shape.extent[1], type->shape.extent[0]}};
  SharedLayout layout = shared_permute(type->shared, (const int[]){1, 0});
  return build_unary(b, OP_BUFFER_VIEW, buffer_type(b->kernel, type->element, &shape, &layout),
                     buffer);
}

// The tile before any transpositions, and whether their number is odd.
static Value *before_transposes(Value *tile, bool *is_transposed) {
  for (*is_transposed = false; made_by(tile, OP_PERMUTE); tile = operand(tile->node, 0))
    *is_transposed ^= tile->node->attributes.list[0] != 0;
  return tile;
}

// Warpgroups read swizzled rows; rows along M or N only of 16-bit elements. Beside tensor memory
// 8 bits will do, but not the pairs of 4 that a u8 stands for.
static bool group_can_read(const Kernel *kernel, const Type *type, int fast_dim, int depth_dim) {
  bool can_turn =
      element_bits(type) == 16 || (chip_has(kernel->chip, FEATURE_TENSOR_MEMORY) &&
                                   element_bits(type) == 8 && type->element != SCALAR_U8);
  return matrix_swizzle(type, fast_dim) && (fast_dim == depth_dim || can_turn);
}

static const Node *staging_load(const Value *tile) {
  while (made_by(tile, OP_RESHAPE) || made_by(tile, OP_BITCAST)) tile = operand(tile->node, 0);
  return made_by(tile, OP_BUFFER_LOAD) ? tile->node : NULL;
}

// The buffer that the tile was loaded from, if a warpgroup can read it there.
static Value *staged_buffer(Builder *b, const Value *tile, int depth_dim) {
  const Node *load = staging_load(tile);
  if (!load) return NULL;
  Value *buffer = operand(load, 0);
  Dims dims = dims_of(&tile->type->shape);
  SharedLayout layout = shared_reshape(buffer->type->shared, &dims);
  const Type *type = buffer_type(b->kernel, tile->type->element, &tile->type->shape, &layout);
  for (int fast_dim = 0; fast_dim < 2; fast_dim++)
    for (int swizzle = matrix_swizzle(tile->type, fast_dim); swizzle >= DEPTH_BYTES; swizzle /= 2) {
      SharedLayout readable =
          swizzled_shared_layout(&dims, 8 * element_bytes(type), swizzle, fast_dim == 0);
      if (group_can_read(b->kernel, tile->type, fast_dim, depth_dim) &&
          type->shared == intern_shared(b->kernel, &readable))
        return type == buffer->type ? buffer : build_unary(b, OP_BUFFER_VIEW, type, buffer);
    }
  return NULL;
}

// Stores the tile where it is defined, so that a loop does not store an invariant again.
static Value *stored_buffer(Dots *d, Value *tile, int depth_dim, Span at) {
  bool has_facts = made_by(tile, OP_LOAD) && operand(tile->node, 0)->id < d->known_values;
  int fast_dim = has_facts ? fastest_dim(operand(tile->node, 0), d->facts) : 1;
  if (!group_can_read(d->kernel, tile->type, fast_dim, depth_dim)) fast_dim = depth_dim;
  const Type *type = staging_type(d->kernel, tile->type, fast_dim);
  const void *key[] = {tile, type};
  void **slot = map_slot(d->kernel->ctx, &d->buffers, key, sizeof key);
  if (*slot) return *slot;
  Builder b = tile->node ? builder_after(d->kernel, tile->node)
                         : builder_before(d->kernel, tile->region->first);
  b.at = at;
  b.reason = "the matrix units read this operand from shared memory";
  Value *buffer = build_allocate(&b, type);
  build_node(&b, OP_BUFFER_STORE, OPERANDS(buffer, tile));
  return *slot = buffer;
}

// `direct` is the layout in which the operand may come from registers, or NULL.
static Value *group_operand(Dots *d, Builder *b, Value *tile, int side, const Layout *direct) {
  bool is_transposed;
  Value *source = before_transposes(tile, &is_transposed);
  int depth_dim = (1 - side) ^ is_transposed;
  Value *buffer = staged_buffer(b, source, depth_dim);
  bool is_computed = !made_by(source, OP_LOAD) && defining_region(source) == b->region;
  if (!buffer && direct && is_computed && (!is_transposed || is_unpacked(d, tile)))
    return build_convert(b, tile, direct);
  if (!buffer) buffer = stored_buffer(d, source, depth_dim, b->at);
  return is_transposed ? transposed_view(b, buffer) : buffer;
}

// A thread that loads neighbours along K can store them to shared memory together, however the
// tile lies in global memory.
static Layout loading_layout(const Dots *d, const Node *load, int depth_dim) {
  Layout layout = coalesced_layout(d->kernel, load, d->facts, 0);
  Bases *registers = &layout.level[LEVEL_REGISTER];
  uint32_t depth = dim_mask(&layout.dims, depth_dim), wanted = depth & -depth;
  for (int i = 0; i < registers->count && !(registers->basis[0] & depth); i++) {
    if (!(registers->basis[i] & depth)) continue;
    for (Bases *bases = layout.level; bases < layout.level + LEVEL_BLOCK; bases++)
      for (int j = 0; j < bases->count; j++)
        if (bases->basis[j] == wanted) bases->basis[j] = registers->basis[i];
    registers->basis[i] = wanted;
    wanted <<= 1;
  }
  return layout;
}

// The buffer through which a loaded tile reaches `needed`. While there is room, it keeps its bytes
// for a loop's whole trip, so that the barriers of the other operands also order its reuse.
static Value *loaded_buffer(Dots *d, Value *tile, int depth_dim, const Layout *needed) {
  enum { ROOM_FOR_SCRATCH = 4096 };
  const void *key[] = {tile, depth_dim ? d : NULL};
  Value *buffer = map_get(&d->buffers, key, sizeof key);
  if (buffer) return buffer;
  Layout layout = loading_layout(d, tile->node, depth_dim);
  SharedLayout shared = scratch_layout(&layout, needed, element_bytes(tile->type), false, false);
  const Type *type = buffer_type(d->kernel, tile->type->element, &tile->type->shape, &shared);
  Region *body = tile->node->parent;
  int64_t bytes = ROOM_FOR_SCRATCH + buffer_bytes(type);
  for (const Node *node = body->first; node; node = node->next)
    if (node->op == OP_ALLOCATE) bytes += buffer_bytes(result(node, 0)->type);
  bool stays = bytes <= d->kernel->chip->shared_bytes;
  Builder b = builder_after(d->kernel, tile->node), start = builder_before(d->kernel, body->first),
          end = builder_before(d->kernel, body->last);
  start.at = end.at = b.at;
  start.reason = b.reason = "the matrix cores need this operand in another layout";
  buffer = build_allocate(stays ? &start : &b, type);
  build_node(&b, OP_BUFFER_STORE, OPERANDS(buffer, build_convert(&b, tile, &layout)));
  if (stays) build_node(&end, OP_DEALLOCATE, OPERANDS(buffer));
  return *map_slot(d->kernel->ctx, &d->buffers, key, sizeof key) = buffer;
}

// A lane takes 16 bytes along K at once, or the runs of four in which a product left them.
static Value *wave_operand(Dots *d, Builder *b, const Node *dot, Value *tile,
                           const MatrixTiling *tiling, int side) {
  Dims dims = dims_of(&tile->type->shape);
  int depth_dim = dims.rank - 1 - side, lanes = d->kernel->chip->warp_size / tiling->mfma_side;
  int width = d->chained[dot->id] & FED_BY_DOT ? 4 : 16 / element_bytes(tile->type);
  Layout layout =
      operand_layout(tiling, side, min_int(width, (1 << dims.bits[depth_dim]) / lanes), &dims);
  bool is_transposed;
  Value *source = before_transposes(tile, &is_transposed);
  bool is_streamed = dims.rank == 2 && made_by(source, OP_LOAD) &&
                     operand(source->node, 0)->id < d->known_values &&
                     source->node->parent == b->region && b->region->owner &&
                     b->region->owner->op == OP_FOR && is_innermost(b->region->owner);
  if (!is_streamed) return build_convert(b, tile, &layout);
  Layout stored = is_transposed ? layout_permute(&layout, (const int[]){1, 0}) : layout;
  Value *buffer = loaded_buffer(d, source, depth_dim ^ is_transposed, &stored);
  return build_unary(b, OP_BUFFER_LOAD, with_layout(b->kernel, tile->type, &layout),
                     is_transposed ? transposed_view(b, buffer) : buffer);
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
                                 : build_convert(b, x[side], &direct);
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

// Each thread takes a small square of results, which needs the fewest operands.
static Layout square_layout(const Kernel *kernel, const Node *dot, const Dims *dims) {
  int m = dims->rank - 2, n = dims->rank - 1;
  int counts[] = {0, log2_floor((uint64_t)kernel->chip->warp_size),
                  log2_ceil((uint64_t)warps_at(kernel, dot->parent))};
  counts[LEVEL_REGISTER] = index_bits(dims) - counts[LEVEL_LANE] - counts[LEVEL_WARP];
  Tiler tiler = {.layout.dims = *dims};
  for (int level = LEVEL_REGISTER; level <= LEVEL_WARP; level++)
    for (int i = 0; i < counts[level]; i++) {
      int dim = 2 * i < counts[level] ? n : m;
      for (int other = n; other >= 0 && !bits_left(&tiler, dim); other--) dim = other;
      deal_bits(&tiler, (Level)level, dim, 1);
    }
  return tiler.layout;
}

static Value *build_scalar_product(Builder *b, const Node *dot, Value **x) {
  Dims dims = dims_of(&x[2]->type->shape);
  Layout layout = square_layout(b->kernel, dot, &dims);
  for (int side = 0; side < 2; side++) {
    int dim = dims.rank - 1 - side;
    Dims own = dims_of(&x[side]->type->shape);
    Layout line = layout_squeeze(&layout, dim_mask(&dims, dim), &own);
    line = layout_spread(&line, dim_mask(&own, dim), &own, true);
    x[side] = build_convert(b, cast_to(b, x[side], x[2]->type->element), &line);
  }
  x[2] = build_convert(b, x[2], &layout);
  return build_value(b, OP_SCALAR_DOT, x[2]->type, NULL, 3, x);
}

static bool is_native_fp8(const Kernel *kernel, const Type *type) {
  if (chip_has(kernel->chip, FEATURE_MFMA))
    return type->element == SCALAR_F8E4B8 || type->element == SCALAR_F8E5B16;
  return chip_has(kernel->chip, FEATURE_FP8) &&
         (type->element == SCALAR_F8E4M3 || type->element == SCALAR_F8E5M2);
}

static Value *transposed(Builder *b, Value *tile) {
  static const int swapped[] = {1, 0};
  const int *extent = tile->type->shape.extent;
  const Type *type = with_shape(b->kernel, tile->type, &(Shape){2, {extent[1], extent[0]}}, NULL);
  return build_value(b, OP_PERMUTE, type, &(Attributes){.list = swapped}, OPERANDS(tile));
}

// Only a warpgroup's left operand can stay in registers, so unpacked weights change sides. So does
// a staged operand where the other has too few rows for a warpgroup, which then reads both in
// place.
static bool is_better_transposed(const Dots *d, const Node *dot) {
  const Shape *shape = &result(dot, 0)->type->shape;
  Value *right = operand(dot, 1);
  int warps = warps_at(d->kernel, dot->parent);
  if (!chip_has(d->kernel->chip, FEATURE_WARPGROUP_MMA) || shape->rank != 2 || warps < 4 ||
      shape->extent[1] < 16 * warps || defining_region(right) != dot->parent)
    return false;
  if (shape->extent[0] >= 64)
    return !d->chained[dot->id] && !is_unpacked(d, operand(dot, 0)) && is_unpacked(d, right);
  bool is_transposed;
  return shape->extent[0] >= 8 && shape->extent[0] <= 32 && element_bits(right->type) == 16 &&
         d->chained[dot->id] && staging_load(before_transposes(right, &is_transposed));
}

static void transpose_product(const Dots *d, Node *dot) {
  Builder b = builder_before(d->kernel, dot);
  Value *left = transposed(&b, operand(dot, 1));
  dot->operands.items[1] = transposed(&b, operand(dot, 0));
  dot->operands.items[0] = left;
  dot->operands.items[2] = transposed(&b, operand(dot, 2));
  Value *product = result(dot, 0);
  dot->results.count = 0;
  b = builder_after(d->kernel, dot);
  replace_value(product, transposed(&b, add_result(d->kernel, dot, operand(dot, 2)->type)));
}

static void select_dot(Dots *d, Node *dot) {
  if (is_better_transposed(d, dot)) transpose_product(d, dot);
  Builder b = builder_before(d->kernel, dot);
  Value *x[] = {current(operand(dot, 0)), current(operand(dot, 1)), current(operand(dot, 2))};
  Scalar wanted = x[2]->type->element;
  if (is_fp8(x[0]->type) &&
      !(is_native_fp8(d->kernel, x[0]->type) && is_native_fp8(d->kernel, x[1]->type)))
    for (int side = 0; side < 2; side++) x[side] = cast_to(&b, x[side], SCALAR_F16);
  Unit unit = choose_unit(d->kernel, dot, x[0]->type);
  bool sums_halves = unit != UNIT_SCALAR && unit != UNIT_WAVE && wanted == SCALAR_F16 &&
                     x[0]->type->element == wanted;
  if (scalar_is_float(wanted) && scalar_bits(wanted) < 32 && !sums_halves)
    x[2] = cast_to(&b, x[2], SCALAR_F32);
  Value *product = unit == UNIT_SCALAR        ? build_scalar_product(&b, dot, x)
                   : unit == UNIT_TENSOR_CORE ? build_tensor_core_product(d, &b, dot, x)
                                              : build_matrix_product(d, &b, dot, unit, x);
  replace_value(result(dot, 0), cast_to(&b, build_convert(&b, product, NULL), wanted));
  remove_node(dot);
}

static uint8_t *find_chains(Kernel *kernel) {
  uint8_t *chained = NEW_ARRAY(kernel->ctx, uint8_t, kernel->node_count);
  const Node **source = NEW_ARRAY(kernel->ctx, const Node *, kernel->value_count);
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (node->op == OP_DOT) {
      const Node *earlier = source[operand(node, 0)->id];
      if (earlier) chained[node->id] |= FED_BY_DOT;
      for (; earlier; earlier = source[operand(earlier, 2)->id]) chained[earlier->id] |= FEEDS_DOT;
      const Node *summed = source[operand(node, 2)->id];
      if (summed && chained[summed->id]) chained[node->id] |= FEEDS_DOT;
      source[result(node, 0)->id] = node;
    } else if (has_trait(node, ELEMENTWISE) && node->results.count) {
      for (int i = 0; i < node->operands.count; i++)
        if (source[operand(node, i)->id])
          source[result(node, 0)->id] = source[operand(node, i)->id];
    } else if (node->op == OP_YIELD && node->parent->owner && node->parent->owner->op == OP_IF) {
      for (int i = 0; i < node->operands.count; i++)
        if (source[operand(node, i)->id])
          source[result(node->parent->owner, i)->id] = source[operand(node, i)->id];
    }
  }
  return chained;
}

static uint8_t *find_origins(Kernel *kernel) {
  uint8_t *origins = NEW_ARRAY(kernel->ctx, uint8_t, kernel->value_count);
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!node->results.count || !is_tile(result(node, 0))) continue;
    int origin = node->op == OP_LOAD || node->op == OP_BUFFER_LOAD ? FROM_LOAD : 0;
    if (node->op == OP_DOT || node->regions.count) origin = FROM_OTHER;
    for (int i = 0; has_trait(node, ELEMENTWISE | REARRANGES) && i < node->operands.count; i++) {
      const Type *from = operand(node, i)->type, *to = result(node, 0)->type;
      int own = origins[operand(node, i)->id];
      bool widens = is_float(to) && (!is_float(from) || element_bits(from) == 8) && from != to &&
                    (node->op == OP_CAST || node->op == OP_BITCAST || node->op == OP_ASM);
      origin |= own | (own && widens ? WIDENED : 0);
    }
    for (int i = 0; i < node->results.count; i++) origins[result(node, i)->id] = (uint8_t)origin;
  }
  return origins;
}

void select_dots(Kernel *kernel) {
  Dots d = {.kernel = kernel};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    for (int i = 0; i < node->operands.count; i++)
      node->operands.items[i] = current(operand(node, i));
    if (node->op != OP_DOT) continue;
    if (!d.facts)
      d = (Dots){kernel,
                 find_facts(kernel),
                 kernel->value_count,
                 find_chains(kernel),
                 find_origins(kernel),
                 {0}};
    select_dot(&d, node);
  }
}
