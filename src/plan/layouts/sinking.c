// sinking.c: a Gluon author often writes the offsets of a load and of the later store side by side.
// ptxas 12 keeps that order, and spills. So a large tile of index arithmetic that would wait
// through a large load is computed after it.
#include "base/bits.h"
#include "plan/layouts/choice.h"
#include "plan/steps.h"

enum { MANY_REGISTERS = 32, LONGEST_CHAIN = 16 };

typedef struct {
  int depth;      // its longest chain; 0 if it is no formula in scalars and ranges
  int loads;      // before it
  bool is_unused; // so far; false for a small tile
} Formula;

typedef struct {
  Kernel *kernel;
  Formula *formulas; // by value
  int loads;
} Sinker;

static bool is_large(const Value *tile) {
  return register_count(tile->type->layout) >= MANY_REGISTERS;
}

static int formula_depth(const Sinker *s, const Node *node) {
  if (!is_formula(node)) return 0;
  int depth = 0;
  for (int i = 0; i < node->operands.count; i++) {
    if (!is_tile(operand(node, i))) continue;
    if (!s->formulas[operand(node, i)->id].depth) return 0;
    depth = max_int(depth, s->formulas[operand(node, i)->id].depth);
  }
  return depth < LONGEST_CHAIN ? depth + 1 : 0;
}

// Nothing enters a loop or a branch.
static void bring_operands(Sinker *s, Node *use) {
  for (int i = 0; i < use->operands.count; i++) {
    const Value *tile = operand(use, i);
    if (!is_tile(tile) || !s->formulas[tile->id].is_unused) continue;
    s->formulas[tile->id].is_unused = false;
    if (s->formulas[tile->id].loads < s->loads) {
      Builder b = builder_before(s->kernel, ancestor_in(tile->node->parent, use));
      move_node(&b, tile->node);
    }
    bring_operands(s, tile->node);
  }
}

void sink_indices(Kernel *kernel) {
  Sinker s = {.kernel = kernel, .formulas = NEW_ARRAY(kernel->ctx, Formula, kernel->value_count)};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    Value *tile = node->results.count == 1 && is_tile(result(node, 0)) ? result(node, 0) : NULL;
    int depth = tile ? formula_depth(&s, node) : 0;
    if (depth) s.formulas[tile->id] = (Formula){depth, s.loads, is_large(tile)};
    if (!depth || !is_large(tile)) bring_operands(&s, node);
    s.loads += tile && node->op == OP_LOAD && is_large(tile);
  }
}
