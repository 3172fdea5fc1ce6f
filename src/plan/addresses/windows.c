// windows.c: finds the tensor that a pointer tile is a box of, so that the copy engine can load it.
//
// The address must be base + row * stride + column + other scalars times strides, with strides that
// the launcher knows; the mask must be upper bounds on row and column, which become the tensor's
// extents. That no offset wraps and no coordinate is negative become premises of the kernel.
#include <stdlib.h>

#include "analysis/access.h"
#include "analysis/alias.h"
#include "base/bits.h"
#include "ir/tensor_map.h"
#include "plan/addresses/polynomial.h"
#include "plan/layouts/costs.h"
#include "plan/pipeline/streams.h"
#include "plan/premises.h"
#include "plan/slice.h"
#include "plan/steps.h"

enum { COLUMN, ROW, ALIGNMENT_BYTES = 16 };

typedef struct {
  Polynomial coordinate, stride, extent;
  bool is_masked;
} Axis;

// Its axes go from the fastest to the slowest, the reverse of a tensor map's.
typedef struct {
  Node *load;
  int fast_dim;
  Value *base;
  Values widened, natural;
  int rank;
  Axis axis[MAX_MAP_RANK];
} Box;

typedef struct {
  Kernel *kernel;
  const Facts *facts;
  int known_values;
  Footprint footprint;
  Premises premises;
  Expansion expansion;
} Finder;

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

static bool is_aligned(const Finder *f, const Box *box, const Polynomial *p) {
  for (const Monomial *term = p->term; term < p->term + p->count; term++) {
    int zeros = trailing_zeros((uint64_t)term->coefficient);
    for (int i = 0; i < term->count; i++)
      if (term->factor[i]->id < f->known_values) zeros += f->facts[term->factor[i]->id].zeros;
    if (zeros < log2_floor((uint64_t)(ALIGNMENT_BYTES / accessed_bytes(box->load)))) return false;
  }
  return true;
}

// coordinate + varying < fixed
static bool read_bound(Finder *f, Box *box, Node *compare, const Axes *axes) {
  Polynomial gap = expand_tile(&f->expansion, operand(compare, 0), axes);
  Polynomial limit = expand_tile(&f->expansion, operand(compare, 1), axes);
  add_product(&gap, -1, &limit, &MONOMIAL_ONE);
  if (compare->op == OP_LE) add_monomial(&gap, (Monomial){.coefficient = -1, .dim = NO_DIM});
  for (int i = 0; i < 2; i++) PUSH(f->kernel->ctx, f->expansion.widened, operand(compare, i));
  for (int i = 0; i < gap.count; i++) {
    if (gap.term[i].dim == NO_DIM || gap.term[i].coefficient > 0) continue;
    PUSH(f->kernel->ctx, f->expansion.natural, build_margin(f->kernel, compare));
    return true; // a lower bound, which the launcher can tell that no program is below
  }
  Axis found = {.is_masked = true}, *axis = NULL;
  for (const Monomial *term = gap.term; term < gap.term + gap.count; term++) {
    Monomial fixed, varying;
    split_factors(f, term, &fixed, &varying);
    fixed.coefficient = -fixed.coefficient;
    if (term->dim == NO_DIM)
      add_monomial(varying.count ? &found.coordinate : &found.extent,
                   varying.count ? *term : fixed);
    else if (axis || term->count || term->coefficient != 1) return false;
    else axis = &box->axis[term->dim];
  }
  if (gap.failed || !axis || axis->is_masked) return false;
  *axis = found;
  return true;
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
  for (int a = 0; a < box->rank; a++) {
    const Axis *axis = &box->axis[a];
    if (axis->coordinate.failed || axis->extent.failed ||
        !is_aligned(f, box, a == COLUMN ? &axis->coordinate : &axis->stride))
      return false;
    for (int i = 0; i < axis->coordinate.count; i++)
      if (llabs(axis->coordinate.term[i].coefficient) > INT32_MAX) return false;
  }
  return true;
}

static Shape matrix_shape(const Box *box) {
  const Shape *tile = &result(box->load, 0)->type->shape;
  return (Shape){2, {tile->extent[1 - box->fast_dim], tile->extent[box->fast_dim]}};
}

// Can the copy engine write the tile in swizzled rows, which the matrix units read?
static bool lands_swizzled(Kernel *kernel, const Box *box) {
  const Type *tile = result(box->load, 0)->type;
  if (tile->shape.rank != 2) return false;
  Shape matrix = matrix_shape(box);
  const Type *descriptor = choose_map_type(kernel, tile->element, &matrix);
  TensorMapForm form;
  return descriptor && tensor_map_form(descriptor, &form) && form.swizzle_bytes;
}

static bool find_box(Finder *f, Node *load, Box *box) {
  Value *pointer = operand(load, 0), *mask = operand(load, 1), *other = operand(load, 2);
  *box = (Box){.load = load, .fast_dim = fastest_dim(pointer, f->facts), .rank = 2};
  if (has_effects(load) || !lands_swizzled(f->kernel, box) ||
      (other && !(made_by(other, OP_CONST) && other->node->attributes.number == 0)) ||
      may_overwrite(&f->footprint, pointer))
    return false;
  Axes axes = {{box->fast_dim ? ROW : COLUMN, box->fast_dim ? COLUMN : ROW}};
  f->expansion.widened = f->expansion.natural = (Values){0};
  if (mask && !read_mask(f, box, mask, &axes)) return false;
  if (!read_address(f, box, expand_tile(&f->expansion, pointer, &axes))) return false;
  box->base = f->expansion.base;
  box->widened = f->expansion.widened;
  box->natural = f->expansion.natural;
  return box->base->region == f->kernel->body && is_checkable(f, box);
}

static bool may_follow_write(const Kernel *kernel, const Node *load) {
  for (const Node *outer = load->parent->owner; outer; outer = outer->parent->owner)
    if (outer->op != OP_IF) load = outer;
  bool is_passed = false;
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (is_passed && !is_inside(node->parent, load)) break;
    if (has_trait(node, WRITES_GLOBAL)) return true;
    is_passed |= node == load;
  }
  return false;
}

// The tensor map's parameter, and the box's coordinates in it.
static Values describe_box(Finder *f, const Box *box, Parameter *parameter) {
  Kernel *kernel = f->kernel;
  const Type *i32 = scalar_type(kernel, SCALAR_I32), *i64 = scalar_type(kernel, SCALAR_I64);
  const Shape *tile = &result(box->load, 0)->type->shape;
  Builder b = builder_before(kernel, box->load);
  *parameter = kernel->record.parameters.items[box->base->index];
  parameter->kind = PARAMETER_TENSOR_MAP;
  parameter->element = result(box->load, 0)->type->element;
  parameter->window.is_present = true;
  parameter->window.follows_write = may_follow_write(kernel, box->load);
  for (int i = 0; i < box->widened.count; i++)
    assume_at_least(&f->premises, box->widened.items[i], INT64_MIN);
  for (int i = 0; i < box->natural.count; i++)
    assume_at_least(&f->premises, box->natural.items[i], 0);
  Values operands = {0};
  PUSH(kernel->ctx, operands, NULL);
  for (int d = 0; d < box->rank; d++) {
    int a = box->rank - 1 - d;
    const Axis *axis = &box->axis[a];
    Value *start = build_polynomial(&b, &axis->coordinate, i32);
    int length = a > ROW ? 1 : tile->extent[a == COLUMN ? box->fast_dim : 1 - box->fast_dim];
    Value *end = build_binary(&b, OP_ADD, start, build_i32(&b, length));
    assume_at_least(&f->premises, start, 0);
    assume_at_least(&f->premises, end, 0);
    if (axis->is_masked)
      end = build_unary(&b, OP_CAST, i32, build_polynomial(&b, &axis->extent, i64));
    parameter->window.extent[d] = assume_at_least(&f->premises, end, 1);
    parameter->window.stride[d] =
        assume_at_least(&f->premises, build_polynomial(&b, &axis->stride, i64), 1);
    PUSH(kernel->ctx, operands, start);
  }
  return operands;
}

static void load_box(Kernel *kernel, const Box *box, Parameter *parameter, Values operands) {
  Builder b = builder_before(kernel, box->load);
  const Type *type = result(box->load, 0)->type;
  Shape matrix = matrix_shape(box);
  Shape block = {.rank = box->rank};
  for (int d = 0; d < box->rank; d++)
    block.extent[d] = d < box->rank - 2 ? 1 : matrix.extent[d - (box->rank - 2)];
  const Type *loaded = with_shape(kernel, type, &block, NULL);
  const Type *descriptor = choose_map_type(kernel, type->element, &block);
  REQUIRE(kernel->ctx, b.at, descriptor && tensor_map_form(descriptor, &parameter->map));
  PUSH(kernel->ctx, kernel->record.parameters, *parameter);
  operands.items[0] = add_argument(kernel, kernel->body, descriptor);
  Value *tile = build_value(&b, OP_DESCRIPTOR_LOAD, loaded, NULL, operands.count, operands.items);
  tile = build_unary(&b, OP_RESHAPE, with_shape(kernel, type, &matrix, NULL), tile);
  static const int swapped[] = {1, 0};
  if (box->fast_dim == 0)
    tile = build_value(&b, OP_PERMUTE, type, &(Attributes){.list = swapped}, OPERANDS(tile));
  replace_value(result(box->load, 0), tile);
  add_remark(kernel, box->load->at, "loaded by the copy engine, if the launcher finds that it can");
}

// The copy engine only pays where a producer can find its own way to the loop.
static bool can_be_reached_alone(const Finder *f, const Node *loop) {
  Slice way = slice_from(f->kernel->ctx, f->kernel->body->first);
  add_place_to_slice(&way, region(loop, 0)->first);
  for (int i = 0; i < way.nodes.count; i++) {
    const Node *node = way.nodes.items[i];
    if (node->op == OP_FOR || node->op == OP_IF) continue;
    if (has_effects(node) || node->regions.count) return false;
  }
  return true;
}

typedef LIST(Box) Boxes;

// All of the operands that the loop loads as they stand, or none; and with them those that can be
// had of the operands that are loaded before it.
static Boxes find_boxes(Finder *f, const Node *loop) {
  Boxes boxes = {0};
  bool has_inner = false;
  for (const Node *dot = region(loop, 0)->first; dot; dot = dot->next)
    for (int side = 0; dot->op == OP_DOT && side < 2; side++) {
      const Value *tile = current(operand(dot, side));
      while (made_by(tile, OP_PERMUTE)) tile = current(operand(tile->node, 0));
      bool is_new = made_by(tile, OP_LOAD);
      for (int i = 0; i < boxes.count; i++) is_new &= boxes.items[i].load != tile->node;
      if (!is_new) continue;
      const Shape *sums = &result(dot, 0)->type->shape;
      Box box;
      bool is_inner = tile->node->parent == dot->parent;
      has_inner |= is_inner;
      if (sums->rank == 2 && sums->extent[0] >= 64 && find_box(f, tile->node, &box))
        PUSH(f->kernel->ctx, boxes, box);
      else if (is_inner) return (Boxes){0};
    }
  return has_inner ? boxes : (Boxes){0};
}

static void derive_loop_windows(Finder *f, const Node *loop) {
  Kernel *kernel = f->kernel;
  Boxes boxes = find_boxes(f, loop);
  if (!boxes.count || !can_be_reached_alone(f, loop)) return;
  int terms = kernel->record.premises.count;
  Parameter *parameters = NEW_ARRAY(kernel->ctx, Parameter, boxes.count);
  Values *operands = NEW_ARRAY(kernel->ctx, Values, boxes.count);
  for (int i = 0; i < boxes.count; i++)
    operands[i] = describe_box(f, &boxes.items[i], &parameters[i]);
  if (premises_are_full(&f->premises)) {
    retract_premises(&f->premises, terms);
    return;
  }
  for (int i = 0; i < boxes.count; i++)
    load_box(kernel, &boxes.items[i], &parameters[i], operands[i]);
}

void derive_windows(Kernel *kernel) {
  if (!kernel->options.may_add_parameters || !chip_has(kernel->chip, FEATURE_TMA) ||
      kernel->options.warps < 4 || kernel->options.warps > MAX_CONSUMER_WARPS)
    return;
  LIST(const Node *) loops = {0};
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    const Node *loop = node->parent->owner;
    if (node->op == OP_DOT && loop && loop->op == OP_FOR && stages_of(kernel, loop) > 1 &&
        (!loops.count || loops.items[loops.count - 1] != loop))
      PUSH(kernel->ctx, loops, loop);
  }
  if (!loops.count) return;
  Finder f = {kernel, find_facts(kernel), kernel->value_count, .premises.kernel = kernel,
              .expansion.kernel = kernel};
  for (const Node *node = kernel->body->first; node; node = node->next)
    add_to_footprint(kernel->ctx, &f.footprint, node);
  for (int i = 0; i < loops.count; i++) {
    derive_loop_windows(&f, loops.items[i]);
    apply_replacements(kernel->body);
  }
  drop_dead_code(kernel);
}
