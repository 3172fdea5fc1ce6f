// layouts.c: finds the named layout behind a bit matrix, by building candidates and comparing.
#include <string.h>

#include "eject/writer.h"
#include "layout/blocked.h"
#include "layout/matrix.h"

typedef enum { NAME_BLOCKED, NAME_MATRIX, NAME_LINEAR, NAME_SLICE, NAME_OPERAND } NameKind;

struct LayoutName {
  NameKind kind;
  int rank;
  BlockedTiling blocked;
  MatrixTiling matrix;
  const Layout *linear;
  const LayoutName *parent;
  int dim;              // that a slice lacks, or an operand's number
  int k;                // an operand's k_width, or the depth of a matrix instruction
  const char *constant; // once the module has one for it
};

enum { INSTRUCTION_DEPTH_BYTES = 32 };

// What a name means for a tile. A layout of rank 0 if it means nothing.
static Layout meaning_of(const LayoutName *name, const Dims *dims) {
  if (dims->rank != name->rank) return (Layout){0};
  switch (name->kind) {
  case NAME_BLOCKED: return blocked_layout(&name->blocked, dims, -1);
  case NAME_MATRIX: return accumulator_layout(&name->matrix, dims);
  case NAME_OPERAND: return operand_layout(&name->parent->matrix, name->dim, name->k, dims);
  case NAME_SLICE: {
    Dims opened = {.rank = dims->rank + 1};
    for (int d = 0; d < dims->rank; d++) opened.bits[d + (d >= name->dim)] = dims->bits[d];
    Layout parent = meaning_of(name->parent, &opened);
    return parent.dims.rank ? layout_reshape(&parent, dims) : parent;
  }
  default: {
    const Dims *own = &name->linear->dims;
    uint32_t absent = 0;
    for (int d = 0; d < dims->rank; d++) {
      if (dims->bits[d] && dims->bits[d] != own->bits[d]) return (Layout){0};
      if (!dims->bits[d]) absent |= dim_mask(own, d);
    }
    return layout_squeeze(name->linear, absent, dims);
  }
  }
}

static bool means(const LayoutName *name, const Layout *layout) {
  Layout meaning = meaning_of(name, &layout->dims);
  return layout_equal(&meaning, layout);
}

bool name_fits(const LayoutName *name, const Type *tile) {
  return name && tile->layout && means(name, tile->layout);
}

static LayoutName *keep(Writer *w, const LayoutName *draft) {
  LayoutName *name = duplicate(w->ctx, draft, sizeof *draft);
  if (!name->parent) PUSH(w->ctx, w->layouts, name);
  return name;
}

static LayoutName slice_of(const LayoutName *parent, int dim) {
  return (LayoutName){NAME_SLICE, parent->rank - 1, .parent = parent, .dim = dim};
}

const LayoutName *name_without_axis(Writer *w, const LayoutName *name, int axis) {
  if (!name || name->rank < 2) return NULL;
  LayoutName slice = slice_of(name, axis);
  return keep(w, &slice);
}

const LayoutName *name_with_axis(const LayoutName *name, int axis) {
  return name && name->kind == NAME_SLICE && name->dim == axis ? name->parent : NULL;
}

static bool find_matrix(LayoutName *name, const Layout *layout) {
  int rank = name->rank, warps = layout->level[LEVEL_WARP].count, *bits = name->matrix.warp_bits;
  int widest = name->matrix.warpgroup ? min_int(layout->dims.bits[rank - 1], 8) : 3;
  for (int batch = 0; batch <= (rank == 3 ? warps : 0); batch++)
    for (int columns = 0; columns <= warps - batch; columns++)
      for (int n = max_int(widest - columns, 3); n >= 3; n--) {
        bits[0] = batch, bits[rank - 2] = warps - batch - columns, bits[rank - 1] = columns;
        name->matrix.instruction_n = 1 << n;
        if (means(name, layout)) return true;
      }
  return false;
}

static const LayoutName *derived_from(Writer *w, const LayoutName *known, const Layout *layout) {
  for (int dim = 0; dim < known->rank; dim++) {
    LayoutName slice = slice_of(known, dim);
    if (means(&slice, layout)) return keep(w, &slice);
  }
  for (int side = 0; side < 2 && known->kind == NAME_MATRIX; side++)
    for (int k = 1; k <= 4; k *= 2) {
      LayoutName factor = {NAME_OPERAND, known->rank, .parent = known, .dim = side, .k = k};
      if (means(&factor, layout)) return keep(w, &factor);
    }
  return NULL;
}

static const LayoutName *find_name(Writer *w, const Layout *layout) {
  for (int i = 0; i < w->layouts.count; i++)
    if (means(w->layouts.items[i], layout)) return w->layouts.items[i];
  for (int i = 0; i < w->layouts.count; i++) {
    const LayoutName *derived = derived_from(w, w->layouts.items[i], layout);
    if (derived) return derived;
  }
  LayoutName name = {.kind = NAME_BLOCKED, .rank = layout->dims.rank, .linear = layout};
  if (!find_blocked_tiling(layout, &name.blocked)) name.kind = NAME_LINEAR;
  return keep(w, &name);
}

static void **name_slot(Writer *w, const Layout *layout) {
  return map_slot(w->ctx, &w->layout_names, &layout, sizeof layout);
}

const LayoutName *layout_name_for(Writer *w, const Value *tile) {
  if (name_fits(note_of(w, tile)->wanted, tile->type)) return note_of(w, tile)->wanted;
  void **slot = name_slot(w, tile->type->layout);
  if (!*slot) *slot = (void *)find_name(w, tile->type->layout);
  return *slot;
}

static void name_accumulator(Writer *w, const Node *product) {
  const Layout *layout = result(product, 0)->type->layout;
  LayoutName name = {NAME_MATRIX, layout->dims.rank,
                     .matrix.warpgroup = product->op == OP_GROUP_MMA,
                     .k = INSTRUCTION_DEPTH_BYTES / element_bytes(operand(product, 1)->type)};
  void **slot = name_slot(w, layout);
  if (!*slot && find_matrix(&name, layout)) *slot = keep(w, &name);
}

// From results back to operands, so that a row is named as a slice of the tile that it becomes.
static void spread_names(Writer *w, const Region *body) {
  for (const Node *node = body->last; node; node = node->previous) {
    for (int i = 0; i < node->regions.count; i++) spread_names(w, region(node, i));
    if (!node->results.count || !is_tile(result(node, 0))) continue;
    const LayoutName *name = note_of(w, result(node, 0))->wanted;
    if (node->op == OP_BROADCAST) name = layout_name_for(w, result(node, 0));
    else if (added_axis(node) >= 0) name = name_without_axis(w, name, added_axis(node));
    else if (!has_trait(node, ELEMENTWISE) && node->op != OP_LOAD) continue;
    for (int i = 0; i < node->operands.count; i++)
      if (is_tile(operand(node, i)) && !note_of(w, operand(node, i))->wanted)
        note_of(w, operand(node, i))->wanted = name;
  }
}

void plan_layout_names(Writer *w) {
  const Region *body = w->kernel->body;
  for (const Node *node = body->first; node; node = next_nested(node, body))
    if (node->op == OP_GROUP_MMA || node->op == OP_WARP_MMA) name_accumulator(w, node);
  for (const Node *node = body->first; node; node = next_nested(node, body))
    if (node->op == OP_REDUCE) layout_name_for(w, operand(node, 0));
  spread_names(w, body);
}

static const char *powers_source(Writer *w, int count, const int *bits) {
  int powers[MAX_RANK];
  for (int d = 0; d < count; d++) powers[d] = 1 << bits[d];
  return list_source(w, count, powers);
}

static const char *add_constant(Writer *w, const char *wish, const char *source) {
  const char *name = reserve_name(w, wish);
  put_wrapped(&w->constants, 0, FORMAT(w, "%s = gl.constexpr(%s)", name, source));
  return name;
}

static const char *define_layout(Writer *w, const LayoutName *name) {
  const BlockedTiling *b = &name->blocked;
  const MatrixTiling *m = &name->matrix;
  int rank = name->rank;
  if (name->kind == NAME_LINEAR)
    return add_constant(w, "LINEAR", FORMAT(w, "gl.%s", layout_text(w->ctx, name->linear)));
  if (name->kind == NAME_BLOCKED)
    return add_constant(w, "BLOCKED",
                        FORMAT(w, "gl.BlockedLayout(%s, %s, %s, %s)",
                               powers_source(w, rank, b->bits[LEVEL_REGISTER]),
                               powers_source(w, rank, b->bits[LEVEL_LANE]),
                               powers_source(w, rank, b->bits[LEVEL_WARP]),
                               list_source(w, rank, b->order)));
  const char *shape = m->warpgroup ? list_source(w, 3, (int[]){16, m->instruction_n, name->k})
                                   : list_source(w, rank, (int[]){1, 16, 8} + 3 - rank);
  return add_constant(w, "MMA",
                      FORMAT(w, "gl.NVMMADistributedLayout([%d, 0], %s, %s)", 2 + m->warpgroup,
                             powers_source(w, rank, m->warp_bits), shape));
}

const char *layout_source(Writer *w, const LayoutName *name) {
  if (name->kind == NAME_SLICE)
    return FORMAT(w, "gl.SliceLayout(%d, %s)", name->dim, layout_source(w, name->parent));
  if (name->kind == NAME_OPERAND)
    return FORMAT(w, "gl.DotOperandLayout(%d, %s, %d)", name->dim, layout_source(w, name->parent),
                  name->k);
  if (!name->constant) ((LayoutName *)name)->constant = define_layout(w, name);
  return name->constant;
}

// Shared layouts.

static const char *matrix_shared_source(Writer *w, const SharedLayout *layout, int bits) {
  const Dims *dims = &layout->dims;
  for (int swizzle = 128; swizzle >= 0; swizzle = swizzle > 32 ? swizzle / 2 : swizzle - 32)
    for (int transposed = 0; transposed <= (dims->rank == 2); transposed++) {
      if (bits / 8 << dims->bits[transposed ? 0 : dims->rank - 1] < swizzle) continue;
      SharedLayout candidate = swizzled_shared_layout(dims, bits, swizzle, transposed);
      if (intern_shared(w->kernel, &candidate) == layout)
        return FORMAT(w, "gl.NVMMASharedLayout(%d, %d, rank=%d%s)", swizzle, bits, dims->rank,
                      transposed ? ", transposed=True" : "");
    }
  return NULL;
}

static const char *linear_shared_source(Writer *w, const Node *node, const SharedLayout *layout) {
  Span2 offsets = span_of(&layout->offsets);
  Words bases = {0};
  for (int bit = 0; bit < layout->offsets.count; bit++) {
    uint64_t index;
    if (!span_solve(&offsets, 1u << bit, &index) || layout->origin || layout->padding_count ||
        layout->blocks.count)
      cannot_eject(w, node, "the layout of its buffer");
    int coordinates[MAX_RANK];
    for (int d = 0; d < layout->dims.rank; d++)
      coordinates[d] = coordinate(&layout->dims, (uint32_t)index, d);
    PUSH(w->ctx, bases, list_source(w, layout->dims.rank, coordinates));
  }
  return FORMAT(w, "gl.SharedLinearLayout([%s])", words_source(w, bases));
}

const char *shared_layout_source(Writer *w, const Node *node, const Type *buffer) {
  const SharedLayout *layout = buffer->shared;
  if (layout->dims.rank == 1 && !layout->offsets.count && buffer->element == SCALAR_I64)
    return FORMAT(w, "%s.MBarrierLayout()", imported(w, IMPORT_MBARRIER));
  const char *source = matrix_shared_source(w, layout, 8 * element_bytes(buffer));
  if (!source) source = linear_shared_source(w, node, layout);
  void **slot = map_slot(w->ctx, &w->shared_names, source, strlen(source));
  if (!*slot) *slot = (void *)add_constant(w, "SHARED", source);
  return *slot;
}
