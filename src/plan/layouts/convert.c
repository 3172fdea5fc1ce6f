// convert.c: writes the chosen layouts into the kernel, and gives each use the one that it needs.
#include "analysis/access.h"
#include "plan/layouts/choice.h"
#include "plan/layouts/costs.h"
#include "plan/layouts/relations.h"
#include "plan/steps.h"

typedef struct {
  Kernel *kernel;
  Choice choice;
  bool *was_open; // by value
  Map made;       // (tile, layout) to the latest copy
  Map usual;      // a shape to the layout of its first access
} Converter;

// Just before the use, or before the outermost loop round it that the tile comes from outside of.
static Node *best_place(const Value *tile, Node *use) {
  Node *place = use;
  const Region *home = defining_region(tile);
  for (Node *outer = use; outer->parent != home && outer->parent->owner->op != OP_ROLES;) {
    outer = outer->parent->owner;
    if (outer->op == OP_FOR || outer->op == OP_WHILE) place = outer;
  }
  return place;
}

static bool is_visible(const Value *copy, const Node *place) {
  for (; place; place = place->parent->owner)
    if (place->parent == defining_region(copy)) return true;
  return false;
}

static Value *in_layout(Converter *c, Value *tile, const Layout *layout, Node *use);

static Value *evaluate_again(Converter *c, const Node *node, const Layout *layout, Node *place) {
  Value *operands[3] = {0};
  REQUIRE(c->kernel->ctx, node->at, node->operands.count <= COUNT_OF(operands));
  for (int i = 0; i < node->operands.count; i++) {
    const Layout *needed = layout_of_operand(c->kernel, node, i, layout);
    operands[i] = needed ? in_layout(c, operand(node, i), needed, place) : operand(node, i);
  }
  Builder b = builder_before(c->kernel, place);
  b.at = node->at;
  Value *copy = build_value(&b, node->op, with_layout(c->kernel, result(node, 0)->type, layout),
                            &node->attributes, node->operands.count, operands);
  if (!copy->name) copy->name = result(node, 0)->name;
  return copy;
}

static Value *in_layout(Converter *c, Value *tile, const Layout *layout, Node *use) {
  if (tile->type->layout == layout) return tile;
  Node *place = best_place(tile, use);
  const void *key[] = {tile, layout};
  Value *copy = map_get(&c->made, key, sizeof key);
  if (copy && is_visible(copy, place)) return copy;
  if (c->choice.is_free[tile->id] && made_by(tile, OP_LOAD)) {
    // It stays where it was, which may be before the copies that have been made so far.
    Converter fresh = *c;
    fresh.made = (Map){0};
    copy = evaluate_again(&fresh, tile->node, layout, tile->node);
  } else if (c->choice.is_free[tile->id]) {
    copy = evaluate_again(c, tile->node, layout, place);
  } else {
    Builder b = builder_before(c->kernel, place);
    b.at = use->at;
    b.reason = "the value and its user are fastest in different layouts";
    copy = build_convert(&b, tile, layout);
  }
  *map_slot(c->kernel->ctx, &c->made, key, sizeof key) = copy;
  return copy;
}

static const Layout *needed_layout(const Converter *c, const Node *node, int i) {
  const Value *tile = operand(node, i), *target = passed_to(node, i);
  if (target) return target->type->layout;
  if (!c->was_open[tile->id] && node->op == OP_CONVERT) return tile->type->layout;
  const Layout *own = c->choice.of_node[node->id];
  const Layout *needed = own ? layout_of_operand(c->kernel, node, i, own) : NULL;
  if (needed || tile->type->layout) return needed ? needed : tile->type->layout;
  const Layout *usual = map_get(&c->usual, &tile->type->shape, sizeof(Shape));
  if (usual && node->op == OP_ASSERT) return usual; // whose indices the kernel computes anyway
  Layout any = row_major_layout(c->kernel, node->parent, tile->type, 0);
  return intern_layout(c->kernel, &any);
}

static void set_layouts(Converter *c, const Values *values) {
  for (int i = 0; i < values->count; i++) {
    Value *tile = values->items[i];
    if (!is_tile(tile) || tile->type->layout) continue;
    c->was_open[tile->id] = true;
    tile->type = with_layout(c->kernel, tile->type, c->choice.of_value[tile->id]);
  }
}

static bool is_free_node(const Converter *c, const Node *node) {
  return node->results.count && c->choice.is_free[result(node, 0)->id];
}

// A Gluon author's own tiles stay as they are wherever they meet each other.
static bool is_authors_choice(const Converter *c, const Node *node, const Value *tile) {
  const Value *principal = principal_tile(node);
  return c->kernel->is_gluon && !c->was_open[tile->id] && principal && !c->was_open[principal->id];
}

static void serve_operands(Converter *c, Node *node) {
  Values served = node->operands;
  served.items = duplicate(c->kernel->ctx, served.items, (size_t)served.count * sizeof(Value *));
  served.capacity = served.count;
  for (int i = 0; i < served.count; i++)
    if (is_tile(operand(node, i)) && !is_authors_choice(c, node, operand(node, i)))
      served.items[i] = in_layout(c, operand(node, i), needed_layout(c, node, i), node);
  node->operands = served;
}

void assign_layouts(Kernel *kernel) {
  Region *body = kernel->body;
  Converter c = {.kernel = kernel,
                 .choice = choose_layouts(kernel),
                 .was_open = NEW_ARRAY(kernel->ctx, bool, kernel->value_count)};
  for (const Node *node = body->first; node; node = next_nested(node, body)) {
    set_layouts(&c, &node->results);
    if (is_tile_access(node) && !kernel->is_gluon) {
      void **usual = map_slot(kernel->ctx, &c.usual, &operand(node, 0)->type->shape, sizeof(Shape));
      if (!*usual) *usual = (void *)c.choice.of_node[node->id];
    }
    for (int i = 0; i < node->regions.count; i++) set_layouts(&c, &region(node, i)->arguments);
  }
  for (Node *node = body->first; node; node = next_nested(node, body))
    if (!is_free_node(&c, node)) serve_operands(&c, node);
  drop_dead_code(kernel);
}
