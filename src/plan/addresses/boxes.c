#include "plan/addresses/boxes.h"

#include <stdlib.h>

#include "base/bits.h"
#include "ir/tensor_map.h"
#include "plan/addresses/rows.h"
#include "plan/layouts/costs.h"

// Splits a monomial into the part that the launcher knows, with the coefficient, and the rest.
static void split_factors(Finder *f, const Monomial *term, Monomial *fixed, Monomial *varying) {
  *fixed = (Monomial){.coefficient = term->coefficient, .dim = NO_DIM};
  *varying = MONOMIAL_ONE;
  for (int i = 0; i < term->count; i++) {
    Monomial *part =
        launch_knowledge(&f->premises, term->factor[i]) == KNOWN_EXACTLY ? fixed : varying;
    part->factor[part->count++] = term->factor[i];
  }
}

Polynomial unaligned_part(const Finder *f, const Box *box, const Polynomial *p) {
  Polynomial part = {0};
  for (const Monomial *term = p->term; term < p->term + p->count; term++) {
    int zeros = trailing_zeros((uint64_t)term->coefficient);
    for (int i = 0; i < term->count; i++)
      if (term->factor[i]->id < f->known_values) zeros += f->facts[term->factor[i]->id].zeros;
    if (zeros < log2_floor((uint64_t)(ALIGNMENT_BYTES / accessed_bytes(box->access))))
      add_monomial(&part, *term);
  }
  return part;
}

// The gap is negative inside the tensor: coordinate + varying - fixed.
static bool set_bound(Finder *f, Box *box, const Polynomial *gap) {
  Axis found = {.is_masked = true}, *axis = NULL;
  for (const Monomial *term = gap->term; term < gap->term + gap->count; term++) {
    Monomial fixed, varying;
    split_factors(f, term, &fixed, &varying);
    fixed.coefficient = -fixed.coefficient;
    if (term->dim == NO_DIM)
      add_monomial(varying.count ? &found.coordinate : &found.extent,
                   varying.count ? *term : fixed);
    else if (axis || term->count || term->coefficient != 1) return false;
    else axis = &box->axis[term->dim];
  }
  if (gap->failed || !axis || axis->is_masked) return false;
  *axis = found;
  return true;
}

static bool read_bound(Finder *f, Box *box, Node *compare, const Axes *axes) {
  Polynomial gap = expand_gap(&f->expansion, compare, axes);
  for (int i = 0; i < gap.count; i++) {
    if (gap.term[i].dim == NO_DIM || gap.term[i].coefficient > 0) continue;
    PUSH(f->kernel->ctx, f->expansion.natural, build_margin(f->kernel, compare));
    return true; // a lower bound, which the launcher can tell that no program is below
  }
  return set_bound(f, box, &gap);
}

static bool read_mask(Finder *f, Box *box, const Value *mask, const Axes *axes) {
  Node *node = mask->node;
  Axes moved;
  if (!node) return false;
  if (node->op == OP_CONST) return node->attributes.number;
  if (node->op == OP_AND)
    return read_mask(f, box, operand(node, 0), axes) && read_mask(f, box, operand(node, 1), axes);
  if (node->op == OP_LT || node->op == OP_LE) return read_bound(f, box, node, axes);
  return has_trait(node, REARRANGES) && operand_axes(node, axes, &moved) &&
         read_mask(f, box, operand(node, 0), &moved);
}

// Is the mask false wherever the gap is not negative?
static bool hides(Finder *f, const Value *mask, const Axes *axes, const Polynomial *gap) {
  Node *node = mask ? mask->node : NULL;
  Axes moved;
  if (!node) return false;
  if (node->op == OP_AND)
    return hides(f, operand(node, 0), axes, gap) || hides(f, operand(node, 1), axes, gap);
  if (node->op != OP_LT && node->op != OP_LE)
    return has_trait(node, REARRANGES) && operand_axes(node, axes, &moved) &&
           hides(f, operand(node, 0), &moved, gap);
  Expansion *e = &f->expansion;
  int widened = e->widened.count, natural = e->natural.count;
  Polynomial difference = expand_gap(e, node, axes);
  add_product(&difference, -1, gap, &MONOMIAL_ONE);
  if (!difference.failed && !difference.count) return true;
  e->widened.count = widened;
  e->natural.count = natural;
  return false;
}

static bool varies_in(const Polynomial *p, const Node *loop) {
  for (const Monomial *term = p->term; term < p->term + p->count; term++)
    for (int i = 0; i < term->count; i++)
      if (is_inside(defining_region(term->factor[i]), loop)) return true;
  return false;
}

// Authors wrap an index at the tensor's edge to save a mask, and mask the stores. Then the engine
// may as well give zeros there.
static bool is_unseen_past(Finder *f, const Box *box, const Polynomial *gap) {
  int axis = NO_DIM;
  for (int i = 0; i < gap->count; i++) axis = max_int(axis, gap->term[i].dim);
  RowReach reach;
  int dim = axis == COLUMN ? box->fast_dim : 1 - box->fast_dim;
  if (!follow_rows(f->kernel, result(box->access, 0), dim, &reach)) return false;
  for (int i = 0; i < reach.loops.count; i++)
    if (varies_in(gap, reach.loops.items[i])) return false;
  EACH_ITEM (s, reach.sinks) {
    Axes axes;
    for (int d = 0; d < MAX_RANK; d++) axes.dim[d] = d == s->dim ? axis : !axis;
    if (!hides(f, operand(s->store, 1), &axes, gap)) return false;
  }
  return true;
}

// A part of the address goes to an unmasked axis whose stride divides it, or to an axis of its own.
static bool place_offset(Finder *f, Box *box, const Monomial *term) {
  Monomial fixed, varying, quotient;
  split_factors(f, term, &fixed, &varying);
  Axis *row = &box->axis[ROW];
  if (!row->is_masked && divide_monomial(term, &row->stride.term[0], &quotient)) {
    add_monomial(&row->coordinate, quotient);
    return true;
  }
  if (!box->axis[COLUMN].is_masked && !fixed.count) {
    add_monomial(&box->axis[COLUMN].coordinate, *term);
    return true;
  }
  if (term->coefficient < 0 || box->rank == MAX_MAP_RANK) return false;
  Axis *own = &box->axis[box->rank++];
  add_monomial(&own->coordinate, varying);
  add_monomial(&own->stride, fixed);
  return true;
}

static bool read_address(Finder *f, Box *box, Polynomial address) {
  Polynomial offset = {.failed = address.failed};
  for (const Monomial *term = address.term; term < address.term + address.count; term++) {
    Monomial fixed, varying;
    split_factors(f, term, &fixed, &varying);
    if (term->dim == NO_DIM) add_monomial(&offset, *term);
    else if (varying.count || term->coefficient < 0) return false;
    else add_monomial(&box->axis[term->dim].stride, fixed);
  }
  for (int a = COLUMN; a <= ROW; a++) {
    if (box->axis[a].stride.count != 1) return false;
    add_product(&offset, -1, &box->axis[a].coordinate, &box->axis[a].stride.term[0]);
  }
  const Monomial *step = &box->axis[COLUMN].stride.term[0];
  if (offset.failed || step->count || step->coefficient != 1) return false;
  for (int i = 0; i < offset.count; i++)
    if (!place_offset(f, box, &offset.term[i])) return false;
  return true;
}

static bool is_checkable(Finder *f, const Box *box) {
  for (int i = 0; i < box->widened.count; i++)
    if (launch_knowledge(&f->premises, box->widened.items[i]) == KNOWN_NOT) return false;
  for (int i = 0; i < box->natural.count; i++)
    if (launch_knowledge(&f->premises, box->natural.items[i]) == KNOWN_NOT) return false;
  for (const Axis *axis = box->axis; axis < box->axis + box->rank; axis++)
    if (axis->coordinate.failed || axis->extent.failed) return false;
  return true;
}

Shape matrix_shape(const Box *box) {
  const Shape *tile = &box->tile->shape;
  return (Shape){2, {tile->extent[1 - box->fast_dim], tile->extent[box->fast_dim]}};
}

// Can the copy engine write the tile in swizzled rows, which the matrix units read?
static bool lands_swizzled(Kernel *kernel, const Box *box) {
  const Type *tile = box->tile;
  Shape matrix = matrix_shape(box);
  const Type *descriptor = choose_map_type(kernel, tile->element, &matrix);
  TensorMapForm form;
  return descriptor && tensor_map_form(descriptor, &form) && form.swizzle_bytes;
}

static bool suits_tensor_map(const Finder *f, const Box *box) {
  for (int a = 0; a < box->rank; a++) {
    const Axis *axis = &box->axis[a];
    if (unaligned_part(f, box, a == COLUMN ? &axis->coordinate : &axis->stride).count) return false;
    for (int i = 0; i < axis->coordinate.count; i++)
      if (llabs(axis->coordinate.term[i].coefficient) > INT32_MAX) return false;
  }
  return lands_swizzled(f->kernel, box);
}

static bool read_box(Finder *f, Node *access, bool ignores_edges, Box *box) {
  Value *pointer = operand(access, 0), *mask = operand(access, 1);
  *box = (Box){.access = access,
               .tile = pointee_type(f->kernel, pointer->type),
               .fast_dim = fastest_dim(pointer, f->facts),
               .rank = 2};
  if (box->tile->shape.rank != 2) return false;
  Axes axes = {{box->fast_dim ? ROW : COLUMN, box->fast_dim ? COLUMN : ROW}};
  f->expansion.widened = f->expansion.natural = (Values){0};
  if (mask && !read_mask(f, box, mask, &axes)) return false;
  Edges edges = {0};
  f->expansion.edges = ignores_edges ? &edges : NULL;
  Polynomial address = expand_tile(&f->expansion, pointer, &axes);
  f->expansion.edges = NULL;
  box->base = f->expansion.base;
  for (int i = 0; i < edges.count; i++)
    if (!set_bound(f, box, &edges.items[i]) || !is_unseen_past(f, box, &edges.items[i]))
      return false;
  if (!read_address(f, box, address)) return false;
  box->widened = f->expansion.widened;
  box->natural = f->expansion.natural;
  return box->base->region == f->kernel->body && is_checkable(f, box);
}

bool find_box(Finder *f, Node *access, Box *box) {
  return (access->op == OP_LOAD && read_box(f, access, true, box)) ||
         read_box(f, access, false, box);
}

bool find_mapped_box(Finder *f, Node *access, Box *box) {
  return find_box(f, access, box) && suits_tensor_map(f, box);
}

void assume_box(Finder *f, const Box *box) {
  for (int i = 0; i < box->widened.count; i++)
    assume_at_least(&f->premises, box->widened.items[i], INT64_MIN);
  for (int i = 0; i < box->natural.count; i++)
    assume_at_least(&f->premises, box->natural.items[i], 0);
}

Finder start_finder(Kernel *kernel) {
  return (Finder){kernel,
                  find_facts(kernel),
                  kernel->value_count,
                  .premises.kernel = kernel,
                  .expansion.kernel = kernel,
                  .footprint = kernel_footprint(kernel)};
}
