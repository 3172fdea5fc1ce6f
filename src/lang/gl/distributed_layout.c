// distributed_layout.c: what each named layout of registers means for a tile.
//
// A layout that is larger than the tile repeats elements over lanes and warps, and one that is
// smaller repeats itself over more registers.
#include "lang/gl/gluon.h"
#include "layout/blocked.h"
#include "layout/matrix.h"

static const char *const level_fields[] = {"reg_bases", "lane_bases", "warp_bases", "block_bases",
                                           NULL};

static Layout over_cluster(const Layout *part, const ClusterSplit *split) {
  Layout layout = *part;
  layout.dims = split->whole;
  for (Level level = 0; level < LEVEL_BLOCK; level++)
    for (int i = 0; i < part->level[level].count; i++)
      layout.level[level].basis[i] =
          repack_index(&split->part, &split->whole, part->level[level].basis[i]);
  layout.level[LEVEL_BLOCK] = split->blocks;
  return layout;
}

static BlockedTiling blocked_tiling(Evaluator *ev, Object *named, int rank) {
  static const char *const fields[] = {"size_per_thread", "threads_per_warp", "warps_per_cta"};
  BlockedTiling tiling;
  order_field(ev, named, rank, tiling.order);
  for (Level level = 0; level < LEVEL_BLOCK; level++)
    powers_field(ev, named, fields[level], rank, tiling.bits[level]);
  return tiling;
}

static MatrixTiling mfma_tiling(Evaluator *ev, Object *named, int rank) {
  int shape[3];
  integers_field(ev, named, "instr_shape", 3, shape);
  if (shape[0] != shape[1] || (shape[0] != 16 && shape[0] != 32))
    reject_field(ev, named, "instr_shape", "[16, 16, K] or [32, 32, K]");
  if (!is_none(field_of(named, "element_bitwidth")) &&
      integer_field(ev, named, "element_bitwidth") != 32)
    reject_field(ev, named, "element_bitwidth", "32");
  MatrixTiling tiling = {.mfma_side = shape[0],
                         .transposed = truth_of(ev, field_of(named, "transposed"))};
  powers_field(ev, named, "warps_per_cta", rank, tiling.warp_bits);
  if (!is_none(field_of(named, "tiles_per_warp")))
    powers_field(ev, named, "tiles_per_warp", rank, tiling.tile_bits);
  return tiling;
}

static MatrixTiling matrix_tiling(Evaluator *ev, Object *named, int rank) {
  if (rank != 2 && rank != 3)
    reject_field(ev, named, "warps_per_cta", "of two or three dimensions");
  if (named_layout_kind(named) == NAMED_MFMA) return mfma_tiling(ev, named, rank);
  int version[2], shape[3];
  integers_field(ev, named, "version", 2, version);
  if (version[0] != 2 && version[0] != 3) reject_field(ev, named, "version", "[2, x] or [3, x]");
  MatrixTiling tiling = {.warpgroup = version[0] == 3, .instruction_n = 8};
  powers_field(ev, named, "warps_per_cta", rank, tiling.warp_bits);
  if (!tiling.warpgroup) return tiling;
  integers_field(ev, named, "instr_shape", 3, shape);
  if (shape[0] != 16 || shape[1] < 8 || shape[1] > 256 || shape[1] % 8)
    reject_field(ev, named, "instr_shape", "[16, N, K], with N a multiple of 8 up to 256");
  tiling.instruction_n = shape[1];
  return tiling;
}

static Layout dot_operand_layout(Evaluator *ev, Object *named, const Dims *dims) {
  Object *parent = field_of(named, "parent");
  NamedLayout kind = named_layout_kind(parent);
  int side = integer_field(ev, named, "operand_index"), k = dims->rank - 1 - side;
  if (side > 1) reject_field(ev, named, "operand_index", "0 or 1");
  if ((kind != NAMED_BLOCKED && kind != NAMED_MMA && kind != NAMED_MFMA) || dims->rank < 2)
    reject_field(ev, named, "parent", "the layout of an accumulator");
  Dims without_k = *dims;
  without_k.bits[k] = 0;
  ClusterSplit split = split_by_cluster(ev, parent, &without_k);
  for (int i = 0; i < split.blocks.count; i++)
    split.blocks.basis[i] = repack_index(&without_k, dims, split.blocks.basis[i]);
  split.whole = *dims;
  split.part.bits[k] = dims->bits[k];
  Layout part;
  if (kind == NAMED_BLOCKED) {
    BlockedTiling tiling = blocked_tiling(ev, parent, dims->rank);
    part = blocked_layout(&tiling, &split.part, k);
  } else {
    MatrixTiling tiling = matrix_tiling(ev, parent, dims->rank);
    part = operand_layout(&tiling, side, 1 << power_field(ev, named, "k_width"), &split.part);
  }
  return over_cluster(&part, &split);
}

static Layout slice_layout(Evaluator *ev, Object *named, const Dims *dims) {
  int dim = integer_field(ev, named, "dim");
  if (dim > dims->rank || dims->rank == MAX_RANK)
    reject_field(ev, named, "dim", "a dimension of the parent");
  Dims padded = {.rank = dims->rank + 1};
  for (int d = 0; d < dims->rank; d++) padded.bits[d + (d >= dim)] = dims->bits[d];
  Layout parent = linear_layout_of(ev, field_of(named, "parent"), &padded);
  return layout_reshape(&parent, dims);
}

static void repeat_along(Layout *layout, const Dims *own, int dim, unsigned *repeated) {
  if (*repeated >> dim & 1) return;
  *repeated |= 1u << dim;
  for (int bit = own->bits[dim]; bit < layout->dims.bits[dim]; bit++)
    add_basis(&layout->level[LEVEL_REGISTER], UINT32_C(1) << (dim_shift(&layout->dims, dim) + bit));
}

// It repeats first along the dimensions that its own registers run along.
static Layout explicit_layout(Evaluator *ev, Object *named, const Dims *dims) {
  Dims own = spanned_dims(ev, named, dims->rank, level_fields);
  Layout layout = {.dims = *dims};
  for (Level level = 0; level < LEVEL_COUNT; level++)
    layout.level[level] = bases_field(ev, named, level_fields[level], dims);
  drop_repeated_registers(&layout);
  Bases registers = bases_field(ev, named, level_fields[LEVEL_REGISTER], &own);
  unsigned repeated = 0;
  for (int i = 0; i < registers.count; i++)
    for (int d = 0; d < dims->rank; d++)
      if (coordinate(&own, registers.basis[i], d)) repeat_along(&layout, &own, d, &repeated);
  for (int d = dims->rank - 1; d >= 0; d--) repeat_along(&layout, &own, d, &repeated);
  return layout;
}

Layout linear_layout_of(Evaluator *ev, Object *named, const Dims *dims) {
  int rank = named_layout_rank(ev, named);
  if (rank != dims->rank)
    REJECT(ev, "a tensor of rank %d cannot have a %s of rank %d", dims->rank, class_name_of(named),
           rank);
  NamedLayout kind = named_layout_kind(named);
  if (kind == NAMED_WMMA)
    REJECT(ev, "%s is not available on %s", class_name_of(named), ev->kernel->chip->name);
  if (kind == NAMED_SLICE) return slice_layout(ev, named, dims);
  if (kind == NAMED_LINEAR) return explicit_layout(ev, named, dims);
  if (kind == NAMED_DOT_OPERAND) return dot_operand_layout(ev, named, dims);
  ClusterSplit split = split_by_cluster(ev, named, dims);
  Layout part;
  if (kind == NAMED_BLOCKED) {
    BlockedTiling tiling = blocked_tiling(ev, named, rank);
    part = blocked_layout(&tiling, &split.part, -1);
  } else {
    MatrixTiling tiling = matrix_tiling(ev, named, rank);
    part = accumulator_layout(&tiling, &split.part);
  }
  return over_cluster(&part, &split);
}

static void check_level(Evaluator *ev, Object *named, const Bases *bases, int actual,
                        const char *what, const char *owner) {
  if (1 << bases->count != actual)
    REJECT(ev, "the layout has %d %s, but %s %d: %s", 1 << bases->count, what, owner, actual,
           object_repr(ev, named));
}

const Layout *resolve_layout(Evaluator *ev, Object *named, const Shape *shape) {
  NamedLayout kind = named_layout_kind(named);
  if (kind >= NAMED_MMA_SHARED)
    REJECT(ev, "a tensor needs a distributed layout, got %s", object_repr(ev, named));
  Object *root = named;
  while (named_layout_kind(root) == NAMED_SLICE) root = field_of(root, "parent");
  kind = named_layout_kind(root);
  if (kind == NAMED_AUTO || kind == NAMED_COALESCED || !shape->rank) return NULL;
  Kernel *kernel = ev->kernel;
  Dims dims = dims_of(shape);
  Layout layout = linear_layout_of(ev, named, &dims);
  Bases *blocks = &layout.level[LEVEL_BLOCK];
  int cluster_blocks = kernel->record.cluster_blocks;
  if (!blocks->count) blocks->count = log2_floor((uint64_t)cluster_blocks);
  check_level(ev, named, &layout.level[LEVEL_LANE], kernel->chip->warp_size, "threads per warp",
              "the chip has");
  check_level(ev, named, &layout.level[LEVEL_WARP], warps_at(kernel, ev->b->region), "warps",
              "this code runs on");
  check_level(ev, named, blocks, cluster_blocks, "CTAs", "num_ctas is");
  if (!layout_covers_tile(&layout))
    REJECT(ev, "the layout leaves out some elements of a tensor of shape %s: %s",
           shape_text(ev->ctx, shape), object_repr(ev, named));
  return intern_layout(kernel, &layout);
}

Object *name_linear_layout(Evaluator *ev, const Layout *layout) {
  Object *fields[LEVEL_COUNT + 1];
  for (Level level = 0; level < LEVEL_COUNT; level++)
    fields[level] = bases_object(ev, &layout->level[level], &layout->dims);
  fields[LEVEL_COUNT] = extents_list(ev, &layout->dims);
  return make_named_layout(ev, NAMED_LINEAR, COUNT_OF(fields), fields);
}

static Object *name_tiling(Evaluator *ev, const BlockedTiling *tiling, int rank) {
  Object *fields[LEVEL_BLOCK + 2];
  for (Level level = 0; level < LEVEL_BLOCK; level++) {
    Dims counts = {.rank = rank};
    for (int d = 0; d < rank; d++) counts.bits[d] = (uint8_t)tiling->bits[level][d];
    fields[level] = extents_list(ev, &counts);
  }
  fields[LEVEL_BLOCK] = integer_list(ev, rank, tiling->order);
  fields[LEVEL_BLOCK + 1] = none_object(ev);
  return make_named_layout(ev, NAMED_BLOCKED, COUNT_OF(fields), fields);
}

static BlockedTiling permuted_tiling(BlockedTiling from, int rank, const int *order) {
  BlockedTiling to;
  for (int d = 0; d < rank; d++) {
    for (Level level = 0; level < LEVEL_BLOCK; level++)
      to.bits[level][d] = from.bits[level][order[d]];
    for (int i = 0; i < rank; i++)
      if (from.order[i] == order[d]) to.order[i] = d;
  }
  return to;
}

Object *blocked_like(Evaluator *ev, Object *x, const Object *source, const int *order) {
  if (x->layout || !x->type->layout || !source->layout ||
      named_layout_kind(source->layout) != NAMED_BLOCKED)
    return x;
  int rank = rank_of(x);
  BlockedTiling tiling;
  if (order) tiling = permuted_tiling(blocked_tiling(ev, source->layout, rank), rank, order);
  else if (!find_blocked_tiling(x->type->layout, &tiling)) return x;
  return named_if_it_fits(ev, x, name_tiling(ev, &tiling, rank));
}

Object *layout_attribute(Evaluator *ev, const Object *type) {
  if (type->layout) return type->layout;
  if (!type->type->layout) return make_named_layout(ev, NAMED_AUTO, 0, NULL);
  return name_linear_layout(ev, type->type->layout);
}
