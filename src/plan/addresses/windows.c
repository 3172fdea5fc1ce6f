// windows.c: lets the copy engine move pointer tiles, through tensor maps that each launch derives.
#include "ir/tensor_map.h"
#include "plan/addresses/boxes.h"
#include "plan/layouts/costs.h"
#include "plan/pipeline/streams.h"
#include "plan/slice.h"
#include "plan/steps.h"

enum { GROUP_ROWS = 64, LEAST_FED_BYTES = 2 << 10, LEAST_STORED_BYTES = 8 << 10 };

static bool may_load_by_engine(const Finder *f, const Node *load) {
  const Value *other = operand(load, 2);
  return !has_effects(load) && !may_overwrite(&f->footprint, operand(load, 0)) &&
         (!other || (made_by(other, OP_CONST) && other->node->attributes.number == 0));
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

// The tensor map's parameter, and the box's coordinates after room for the other operands.
static Values describe_box(Finder *f, const Box *box, Parameter *parameter) {
  Kernel *kernel = f->kernel;
  const Type *i32 = scalar_type(kernel, SCALAR_I32), *i64 = scalar_type(kernel, SCALAR_I64);
  const Shape *tile = &box->tile->shape;
  Builder b = builder_before(kernel, box->access);
  *parameter = kernel->record.parameters.items[box->base->index];
  parameter->kind = PARAMETER_TENSOR_MAP;
  parameter->element = box->tile->element;
  parameter->window.is_present = true;
  parameter->window.follows_write =
      box->access->op == OP_LOAD && may_follow_write(kernel, box->access);
  assume_box(f, box);
  Values operands = {0};
  for (int i = 0; i < (box->access->op == OP_STORE ? 2 : 1); i++) PUSH(kernel->ctx, operands, NULL);
  for (int d = 0; d < box->rank; d++) {
    int a = box->rank - 1 - d;
    const Axis *axis = &box->axis[a];
    Value *start = build_polynomial(&b, &axis->coordinate, i32);
    int length = a > ROW ? 1 : tile->extent[a == COLUMN ? box->fast_dim : 1 - box->fast_dim];
    Value *end = build_with(&b, OP_ADD, start, length);
    assume_at_least(&f->premises, start, 0);
    assume_at_least(&f->premises, end, 0);
    if (axis->is_masked)
      end = build_unary(&b, OP_CAST, i32, build_polynomial(&b, &axis->extent, i64));
    parameter->window.extent[d] = assume_at_least(&f->premises, end, 1);
    int least = a > ROW ? 0 : 1; // a batch may share an operand
    parameter->window.stride[d] =
        assume_at_least(&f->premises, build_polynomial(&b, &axis->stride, i64), least);
    PUSH(kernel->ctx, operands, start);
  }
  return operands;
}

static void move_box(Kernel *kernel, const Box *box, Parameter *parameter, Values operands) {
  Builder b = builder_before(kernel, box->access);
  const Type *type = box->tile;
  Shape matrix = matrix_shape(box);
  Shape block = {.rank = box->rank};
  for (int d = 0; d < box->rank; d++)
    block.extent[d] = d < box->rank - 2 ? 1 : matrix.extent[d - (box->rank - 2)];
  const Type *loaded = with_shape(kernel, type, &block, NULL);
  const Type *descriptor = choose_map_type(kernel, type->element, &block);
  REQUIRE(kernel->ctx, b.at, descriptor && tensor_map_form(descriptor, &parameter->map));
  PUSH(kernel->ctx, kernel->record.parameters, *parameter);
  operands.items[0] = add_argument(kernel, kernel->body, descriptor);
  add_remark(kernel, b.at, "moved by the copy engine, if the launcher finds that it can");
  if (box->access->op == OP_STORE) {
    operands.items[1] = build_unary(&b, OP_RESHAPE, loaded, operand(box->access, 2));
    build_node(&b, OP_DESCRIPTOR_STORE, operands.count, operands.items)->attributes.flags =
        FLAG_COMPLETE;
    remove_node(box->access);
    return;
  }
  Value *tile = build_value(&b, OP_DESCRIPTOR_LOAD, loaded, NULL, operands.count, operands.items);
  tile = build_unary(&b, OP_RESHAPE, with_shape(kernel, type, &matrix, NULL), tile);
  static const int swapped[] = {1, 0};
  if (box->fast_dim == 0)
    tile = build_value(&b, OP_PERMUTE, type, &(Attributes){.list = swapped}, OPERANDS(tile));
  replace_value(result(box->access, 0), tile);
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
      for (int i = 0; i < boxes.count; i++) is_new &= boxes.items[i].access != tile->node;
      if (!is_new) continue;
      const Shape *sums = &result(dot, 0)->type->shape;
      Box box;
      bool is_inner = tile->node->parent == dot->parent;
      has_inner |= is_inner;
      if (sums->rank == 2 && sums->extent[0] >= GROUP_ROWS && may_load_by_engine(f, tile->node) &&
          find_mapped_box(f, tile->node, &box))
        PUSH(f->kernel->ctx, boxes, box);
      else if (is_inner) return (Boxes){0};
    }
  return has_inner ? boxes : (Boxes){0};
}

// All of them, or none.
static bool move_boxes(Finder *f, Boxes boxes) {
  Kernel *kernel = f->kernel;
  int terms = kernel->record.premises.count;
  Parameter *parameters = NEW_ARRAY(kernel->ctx, Parameter, boxes.count);
  Values *operands = NEW_ARRAY(kernel->ctx, Values, boxes.count);
  for (int i = 0; i < boxes.count; i++)
    operands[i] = describe_box(f, &boxes.items[i], &parameters[i]);
  int maps = boxes.count;
  EACH_ITEM (parameter, kernel->record.parameters) maps += parameter->window.is_present;
  if (premises_are_full(&f->premises) || maps > MAX_DERIVED_MAPS) {
    retract_premises(&f->premises, terms);
    return false;
  }
  for (int i = 0; i < boxes.count; i++)
    move_box(kernel, &boxes.items[i], &parameters[i], operands[i]);
  apply_replacements(kernel->body);
  return true;
}

// The other tiles that lead to the loop's products would need a ring of the threads' own, with a
// barrier in each trip.
static void move_feeders(Finder *f, const Node *loop, const bool *feeds_dot) {
  for (Node *load = region(loop, 0)->first; load; load = load->next) {
    const Value *tile = load->op == OP_LOAD ? result(load, 0) : NULL;
    Box box;
    if (tile && tile->id < f->known_values && feeds_dot[tile->id] && !tile->replacement &&
        shape_elements(&tile->type->shape) * element_bytes(tile->type) >= LEAST_FED_BYTES &&
        may_load_by_engine(f, load) && find_mapped_box(f, load, &box))
      move_boxes(f, (Boxes){.items = &box, .count = 1});
  }
}

static bool is_only_writer(const Finder *f, const Node *store) {
  const Region *body = f->kernel->body;
  Footprint others = {0};
  for (const Node *node = body->first; node; node = next_nested(node, body))
    if (node != store && !node->regions.count) add_to_footprint(f->kernel->ctx, &others, node);
  return !may_observe(&others, operand(store, 0)) && !may_overwrite(&others, operand(store, 0));
}

// The engine stores whole units of 16 bytes, so the mask must end on one, as for such a vector.
static bool suits_engine(const Finder *f, const Node *store) {
  const Type *tile = operand(store, 2)->type;
  for (const Node *owner = store->parent->owner; owner; owner = owner->parent->owner)
    if (owner->op == OP_WHILE || (owner->op == OP_FOR && is_innermost(owner))) return false;
  if (tile->shape.rank != 2 || tile->shape.extent[0] < GROUP_ROWS || element_bytes(tile) > 2 ||
      shape_elements(&tile->shape) * element_bytes(tile) < LEAST_STORED_BYTES ||
      fastest_dim(operand(store, 0), f->facts) != 1)
    return false;
  Layout layout = copy_layout(f->kernel, store, f->facts);
  int vector = vector_bits(store, f->facts, &layout.level[LEVEL_REGISTER]);
  return element_bytes(tile) << vector >= ALIGNMENT_BYTES && is_only_writer(f, store);
}

// Beside a producer, the threads had better go back to the products than wait for their stores.
static void derive_store_windows(Finder *f) {
  const Region *body = f->kernel->body;
  bool follows_engine = false;
  for (Node *node = body->first; node; node = next_nested(node, body)) {
    follows_engine |= node->op == OP_DESCRIPTOR_LOAD;
    Box box;
    if (node->op == OP_STORE && follows_engine && suits_engine(f, node) &&
        find_mapped_box(f, node, &box))
      move_boxes(f, (Boxes){.items = &box, .count = 1});
  }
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
  Finder f = start_finder(kernel);
  const bool *feeds_dot = find_dot_feeders(kernel);
  EACH_ITEM (loop, loops) {
    Boxes boxes = find_boxes(&f, *loop);
    if (boxes.count && can_be_reached_alone(&f, *loop) && move_boxes(&f, boxes))
      move_feeders(&f, *loop, feeds_dot);
  }
  if (chip_has(kernel->chip, FEATURE_WARPGROUP_MMA)) derive_store_windows(&f);
  drop_dead_code(kernel);
}
