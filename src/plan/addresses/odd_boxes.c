// odd_boxes.c: copies a box ahead in aligned pieces, though its rows start and end anywhere.
//
// Each row lands as it lies in memory, so a few bytes late, and runs on into a gap of one piece. It
// is shifted as it is read from there. Nothing after a row's end is read, and before its start only
// the rest of its first piece, which cannot fault.
#include "base/bits.h"
#include "plan/addresses/boxes.h"
#include "plan/layouts/costs.h"
#include "plan/pipeline/staging.h"
#include "plan/pipeline/streams.h"
#include "plan/steps.h"

enum { PIECE_BYTES = ALIGNMENT_BYTES, SHORTEST_ROW_BYTES = 32, LINE_BYTES = 128 };

typedef struct {
  Builder b;
  const Box *box;
  int size; // of an element
} Copy;

static Value *spread(Copy *c, Value *scalar) {
  const Type *type = with_shape(c->b.kernel, scalar->type, &c->box->tile->shape, NULL);
  return build_unary(&c->b, OP_BROADCAST, type, scalar);
}

static Value *as(Copy *c, Scalar element, Value *x) {
  return build_unary(&c->b, OP_CAST, with_element(c->b.kernel, x->type, element), x);
}

static Value *evaluate(Copy *c, Scalar type, const Polynomial *p) {
  return build_polynomial(&c->b, p, scalar_type(c->b.kernel, type));
}

static int dim_along(const Box *box, int axis) { return box->fast_dim ^ (axis == ROW); }

static int row_bytes(const Box *box) {
  return box->tile->shape.extent[box->fast_dim] * element_bytes(box->tile);
}

// An i32: how many of the box's rows or columns exist.
static Value *count_along(Copy *c, int axis) {
  Builder *b = &c->b;
  const Axis *a = &c->box->axis[axis];
  int length = c->box->tile->shape.extent[dim_along(c->box, axis)];
  if (!a->is_masked) return build_i32(b, length);
  Value *left = build_binary(b, OP_SUB, evaluate(c, SCALAR_I64, &a->extent),
                             evaluate(c, SCALAR_I64, &a->coordinate));
  left = build_with(b, OP_MIN, build_with(b, OP_MAX, left, 0), length);
  return as(c, SCALAR_I32, left);
}

// In bytes; NULL if all are zero. Only the terms that matter count, which a loop seldom changes,
// and rows that are a piece's length apart share one.
static Value *build_shifts(Copy *c, const Finder *f, const Polynomial *start) {
  Builder *b = &c->b;
  const Box *box = c->box;
  Polynomial odd_start = unaligned_part(f, box, start);
  Polynomial odd_stride = unaligned_part(f, box, &box->axis[ROW].stride);
  bool has_odd_base = f->facts[box->base->id].zeros < log2_floor(PIECE_BYTES);
  if (!odd_start.count && !odd_stride.count && !has_odd_base) return NULL;
  Value *first = build_with(b, OP_MUL, evaluate(c, SCALAR_I32, &odd_start), c->size);
  if (has_odd_base) {
    Value *base = build_unary(b, OP_BITCAST, scalar_type(b->kernel, SCALAR_U64), box->base);
    first = build_binary(b, OP_ADD, first, as(c, SCALAR_I32, base));
  }
  Value *rows = build_with(b, OP_AND, build_coordinate(b, box->tile, dim_along(box, ROW)),
                           PIECE_BYTES / c->size - 1);
  Value *step = build_with(b, OP_MUL, evaluate(c, SCALAR_I32, &odd_stride), c->size);
  Value *distances = build_binary(b, OP_MUL, rows, spread(c, step));
  return build_with(b, OP_AND, build_binary(b, OP_ADD, spread(c, first), distances),
                    PIECE_BYTES - 1);
}

static Value *build_pointers(Copy *c, const Polynomial *start, Value *shifts) {
  Builder *b = &c->b;
  const Box *box = c->box;
  Value *places = build_coordinate(b, box->tile, box->fast_dim);
  if (shifts)
    places = build_binary(b, OP_SUB, places,
                          build_with(b, OP_SHR, shifts, log2_floor((uint64_t)c->size)));
  Value *rows = as(c, SCALAR_I64, build_coordinate(b, box->tile, dim_along(box, ROW)));
  rows = build_binary(b, OP_MUL, rows, spread(c, evaluate(c, SCALAR_I64, &box->axis[ROW].stride)));
  Value *corner = build_binary(b, OP_OFFSET, box->base, evaluate(c, SCALAR_I64, start));
  return build_binary(b, OP_OFFSET, spread(c, corner),
                      build_binary(b, OP_ADD, rows, as(c, SCALAR_I64, places)));
}

static const Type *gapped_type(Kernel *kernel, const Box *box) {
  const Type *tile = box->tile;
  Dims dims = dims_of(&tile->shape);
  SharedLayout layout = dense_layout_along(&dims, box->fast_dim);
  layout.padding_count = layout.uses_gaps = 1;
  layout.padding[0].interval = tile->shape.extent[box->fast_dim];
  layout.padding[0].elements = PIECE_BYTES / element_bytes(tile);
  return buffer_type(kernel, tile->element, &tile->shape, &layout);
}

static void stage_box(const Finder *f, const Box *box, const Polynomial *start, bool feeds_dot) {
  Kernel *kernel = f->kernel;
  Node *load = box->access;
  Copy c = {builder_before(kernel, load), box, accessed_bytes(load)};
  Builder *b = &c.b;
  Value *shifts = build_shifts(&c, f, start);
  Layout layout = rows_layout(kernel, load->parent, box->tile, box->fast_dim, PIECE_BYTES / c.size);
  Value *pointers = build_convert(b, build_pointers(&c, start, shifts), &layout);
  Value *rows = count_along(&c, ROW);
  Value *bytes = build_with(b, OP_MUL, count_along(&c, COLUMN), c.size);
  Value *own_shifts = shifts ? build_convert(b, shifts, &layout) : NULL;
  Value *buffer = build_allocate(b, shifts ? gapped_type(kernel, box)
                                           : staging_type(kernel, box->tile, box->fast_dim));
  Node *copy =
      build_planned(b, OP_COPY_ASYNC, 0, OPERANDS(pointers, NULL, buffer, rows, bytes, own_shifts));
  copy->attributes.flags |= FLAG_STRADDLES;
  copy->attributes.axis = box->fast_dim;
  copy->attributes.access = load->attributes.access;
  // Neighbouring boxes share sectors. The rings of large operands leave the L1 cache no room.
  if (!load->attributes.access.cache && (!feeds_dot || row_bytes(box) < LINE_BYTES))
    copy->attributes.access.cache = CACHE_CA;
  copy->attributes.access.vector = PIECE_BYTES / c.size;
  add_remark(kernel, load->at, "copied ahead in aligned pieces, though its rows are not aligned");
  load_through(b, load, buffer, shifts, box->fast_dim);
}

static bool try_staging(Finder *f, Node *load, const Footprint *loop, bool feeds_dot) {
  Box box;
  if (!is_too_narrow_to_copy(f->kernel, load, f->facts) || why_not_ahead(f->kernel, load, loop) ||
      may_overwrite(&f->footprint, operand(load, 0)) || !find_box(f, load, &box) ||
      row_bytes(&box) < SHORTEST_ROW_BYTES)
    return false;
  // A stencil's lower bound would fail every launch.
  if (!feeds_dot && box.natural.count) return false;
  Polynomial start = {0};
  for (const Axis *axis = box.axis; axis < box.axis + box.rank; axis++)
    add_product(&start, 1, &axis->coordinate, &axis->stride.term[0]);
  int terms = f->kernel->record.premises.count;
  assume_box(f, &box);
  if (start.failed || premises_are_full(&f->premises)) {
    retract_premises(&f->premises, terms);
    return false;
  }
  stage_box(f, &box, &start, feeds_dot);
  return true;
}

static bool is_narrow_matrix(const Node *node) {
  if (node->op != OP_LOAD) return false;
  const Shape *shape = &result(node, 0)->type->shape;
  return shape->rank == 2 && !shape_is_padded(shape) && accessed_bytes(node) < NARROWEST_COPY_BYTES;
}

static bool is_candidate(const Kernel *kernel, const Node *loop) {
  if (!reads_ahead(kernel, loop)) return false;
  for (const Node *node = region(loop, 0)->first; node; node = node->next)
    if (is_narrow_matrix(node)) return true;
  return false;
}

// Beside products, other loads would take room from the operands' rings.
static bool pays_unasked(const Kernel *kernel, const Node *load, bool has_dot) {
  int64_t bytes = shape_elements(&result(load, 0)->type->shape) * accessed_bytes(load);
  return !has_dot && bytes >= (int64_t)PIECE_BYTES * kernel->record.threads;
}

static bool stage_in_loop(Finder *f, const Node *loop, const bool *feeds_dot, bool has_dot) {
  Footprint footprint = {0};
  add_to_footprint(f->kernel->ctx, &footprint, loop);
  bool has_staged = false;
  EACH_NODE (load, region(loop, 0)) {
    if (!is_narrow_matrix(load)) continue;
    bool feeds = feeds_dot[result(load, 0)->id];
    if (feeds || loop->attributes.number || pays_unasked(f->kernel, load, has_dot))
      has_staged |= try_staging(f, load, &footprint, feeds);
  }
  return has_staged;
}

void stage_odd_boxes(Kernel *kernel) {
  if (!kernel->options.may_assume || kernel->options.is_ejected ||
      kernel->record.cluster_blocks > 1 || !chip_has(kernel->chip, FEATURE_ASYNC_COPY))
    return;
  LIST(const Node *) loops = {0};
  bool has_dot = false, has_staged = false;
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (is_candidate(kernel, node)) PUSH(kernel->ctx, loops, node);
    has_dot |= node->op == OP_DOT;
  }
  if (!loops.count) return;
  Finder f = start_finder(kernel);
  f.footprint.synchronizes = false; // what counts is whether the rows' neighbours are written
  const bool *feeds_dot = find_dot_feeders(kernel);
  EACH_ITEM (loop, loops) has_staged |= stage_in_loop(&f, *loop, feeds_dot, has_dot);
  if (!has_staged) return;
  apply_replacements(kernel->body);
  drop_dead_code(kernel);
  derive_windows(kernel); // for the operands that these have held back
}
