#include "plan/pipeline/staging.h"

#include "analysis/access.h"
#include "base/bits.h"
#include "ir/tensor_map.h"
#include "plan/layouts/costs.h"
#include "plan/pipeline/occupancy.h"
#include "plan/pipeline/stores.h"
#include "plan/pipeline/streams.h"
#include "plan/slice.h"
#include "plan/steps.h"

void load_through(Builder *b, Node *load, Value *buffer, Value *shifts, int axis) {
  buffer->name = result(load, 0)->name;
  const Type *type = result(load, 0)->type;
  Attributes along = {.axis = axis, .flags = FLAG_STRADDLES};
  Value *tile = shifts ? build_value(b, OP_BUFFER_GATHER, type, &along, OPERANDS(buffer, shifts))
                       : build_unary(b, OP_BUFFER_LOAD, type, buffer);
  Value *mask = load->op == OP_LOAD ? operand(load, 1) : NULL,
        *other = mask ? operand(load, 2) : NULL;
  if (other && !(made_by(other, OP_CONST) && other->node->attributes.number == 0))
    tile = build_select(b, mask, tile, other); // a copy fills with zeros
  replace_value(result(load, 0), tile);
  remove_node(load);
}

// For one of the descriptor's blocks, or a stack of them.
static Value *allocate_block(Builder *b, const Value *descriptor, const Shape *shape) {
  const Type *block = descriptor->type;
  SharedLayout layout = *block->shared;
  TensorMapForm form;
  if (!shape_equal(shape, &block->shape) && tensor_map_form(block, &form)) {
    Dims dims = dims_of(shape);
    layout = swizzled_shared_layout(&dims, 8 * element_bytes(block), form.swizzle_bytes, false);
  }
  return build_allocate(b, buffer_type(b->kernel, block->element, shape, &layout));
}

static void stage_descriptor_load(Kernel *kernel, Node *load) {
  Builder b = builder_before(kernel, load);
  Value *buffer = allocate_block(&b, operand(load, 0), &result(load, 0)->type->shape);
  Node *copy = build_planned(&b, OP_TMA_LOAD, 0, OPERANDS(operand(load, 0), buffer, NULL, NULL));
  for (int i = 1; i < load->operands.count; i++)
    PUSH(kernel->ctx, copy->operands, operand(load, i));
  load_through(&b, load, buffer, NULL, 0);
}

typedef struct {
  Kernel *kernel;
  const Facts *facts;
  bool *feeds_dot;
} Loads;

bool *find_dot_feeders(Kernel *kernel) {
  bool *feeds = NEW_ARRAY(kernel->ctx, bool, kernel->value_count);
  Values pending = {0};
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    for (int i = 0; node->op == OP_DOT && i < node->operands.count; i++)
      if (i != 2) PUSH(kernel->ctx, pending, operand(node, i));
  while (pending.count) {
    const Value *tile = pending.items[--pending.count];
    if (feeds[tile->id]) continue;
    feeds[tile->id] = true;
    const Node *node = tile->node;
    for (int i = 0; node && has_trait(node, ELEMENTWISE | REARRANGES) && i < node->operands.count;
         i++)
      PUSH(kernel->ctx, pending, operand(node, i));
  }
  return feeds;
}

bool is_too_narrow_to_copy(Kernel *kernel, const Node *load, const Facts *facts) {
  Layout layout = copy_layout(kernel, load, facts);
  int vector = vector_bits(load, facts, &layout.level[LEVEL_REGISTER]);
  return accessed_bytes(load) << vector < NARROWEST_COPY_BYTES;
}

const char *why_not_ahead(Kernel *kernel, const Node *load, const Footprint *footprint) {
  const Type *type = result(load, 0)->type;
  if (has_effects(load)) return "it is volatile";
  if (type->pointer_depth || type->element == SCALAR_I1 || type->shape.rank == MAX_RANK)
    return "its type has no buffer form";
  if (may_overwrite(footprint, operand(load, 0))) return "the loop may write what it reads";
  Slice address = slice_of_body(kernel->ctx, load->parent->owner);
  add_value_to_slice(&address, operand(load, 0));
  add_value_to_slice(&address, operand(load, 1));
  return can_run_ahead(&address, footprint) ? NULL : "its address depends on the loop's own work";
}

// Blocks that share a multiprocessor then find each other's reads in its cache.
static bool is_common_to_programs(Kernel *kernel, const Value *pointer) {
  Slice address = slice_from(kernel->ctx, kernel->body->first);
  add_value_to_slice(&address, pointer);
  for (int i = 0; i < address.nodes.count; i++)
    if (address.nodes.items[i]->op == OP_PROGRAM_ID) return false;
  return true;
}

static void stage_load(const Loads *l, Node *load) {
  Layout layout = copy_layout(l->kernel, load, l->facts);
  Value *pointer = operand(load, 0), *mask = operand(load, 1);
  Builder b = builder_before(l->kernel, load);
  Value *buffer = build_allocate(
      &b, staging_type(l->kernel, result(load, 0)->type, fastest_dim(pointer, l->facts)));
  pointer = build_convert(&b, pointer, &layout);
  if (mask) mask = build_convert(&b, mask, &layout);
  Node *copy = build_planned(&b, OP_COPY_ASYNC, 0, OPERANDS(pointer, mask, buffer));
  copy->attributes.access = load->attributes.access;
  if (!load->attributes.access.cache && is_common_to_programs(l->kernel, operand(load, 0)))
    copy->attributes.access.cache = CACHE_CA;
  load_through(&b, load, buffer, NULL, 0);
}

typedef LIST(Node *) Nodes;

static bool is_small(const Node *load) {
  return shape_elements(&result(load, 0)->type->shape) * accessed_bytes(load) <= FEW_BYTES;
}

// Reads ahead what feeds a dot; and every load, where the author gave the loop its own stages.
// Beside the copy engine's rings, small loads are the producer's or stay in registers: a ring for
// so little would be the loop's only need for a barrier.
static void choose_loads(const Loads *l, const Node *loop, Nodes *chosen) {
  Context *ctx = l->kernel->ctx;
  Footprint footprint = {0};
  add_to_footprint(ctx, &footprint, loop);
  Slice addresses = slice_of_body(ctx, loop);
  int first = chosen->count;
  bool has_engine = false;
  for (const Node *node = region(loop, 0)->first; node; node = node->next)
    has_engine |= node->op == OP_DESCRIPTOR_LOAD;
  for (Node *load = region(loop, 0)->first; load; load = load->next) {
    if (load->op != OP_LOAD || !is_tile_access(load)) continue;
    bool is_wanted = loop->attributes.number || l->feeds_dot[result(load, 0)->id];
    if (has_engine && is_small(load)) is_wanted = may_copy_little_in_producer(l->kernel);
    if (!is_wanted) continue;
    const char *obstacle = why_not_ahead(l->kernel, load, &footprint);
    if (!obstacle && is_too_narrow_to_copy(l->kernel, load, l->facts))
      obstacle = "a thread cannot be shown to read 4 aligned bytes at once";
    if (obstacle) {
      add_remark(l->kernel, load->at, format_string(ctx, "not read ahead: %s", obstacle));
      continue;
    }
    PUSH(ctx, *chosen, load);
    add_value_to_slice(&addresses, operand(load, 0));
    add_value_to_slice(&addresses, operand(load, 1));
  }
  int kept = first;
  for (int i = first; i < chosen->count; i++)
    if (!slice_has(&addresses, chosen->items[i])) chosen->items[kept++] = chosen->items[i];
  chosen->count = kept;
}

static void stage_loads(Kernel *kernel) {
  Loads l = {.kernel = kernel};
  Nodes chosen = {0};
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!reads_ahead(kernel, node)) continue;
    if (!l.facts) l = (Loads){kernel, find_facts(kernel), find_dot_feeders(kernel)};
    choose_loads(&l, node, &chosen);
  }
  for (int i = 0; i < chosen.count; i++) stage_load(&l, chosen.items[i]);
}

void stage_accesses(Kernel *kernel) {
  if (chip_has(kernel->chip, FEATURE_ASYNC_COPY)) stage_loads(kernel);
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_DESCRIPTOR_LOAD) stage_descriptor_load(kernel, node);
  stage_descriptor_stores(kernel);
  apply_replacements(kernel->body);
}
