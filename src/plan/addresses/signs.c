// signs.c: `index % n` is contiguous only where the index is not negative. That seldom follows from
// the kernel, since products may wrap, but the launcher can tell from the arguments and the grid.
#include "analysis/access.h"
#include "plan/layouts/costs.h"
#include "plan/premises.h"
#include "plan/slice.h"
#include "plan/steps.h"

static bool divides_tile(const Node *node) {
  return (node->op == OP_DIV || node->op == OP_REM) && is_tile(result(node, 0));
}

// Those that become wider, or repeat more.
static Slice improved_addresses(Kernel *kernel, const Facts *before) {
  const Facts *after = find_facts(kernel);
  Slice addresses = slice_from(kernel->ctx, kernel->body->first);
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!is_tile_access(node)) continue;
    int id = operand(node, 0)->id;
    if (widest_access(kernel, node, after) == widest_access(kernel, node, before) &&
        constant_bits(&after[id]) == constant_bits(&before[id]))
      continue;
    add_value_to_slice(&addresses, operand(node, 0));
    add_value_to_slice(&addresses, operand(node, 1));
  }
  return addresses;
}

// Any division is cheaper without a sign. But a premise that fails costs the launch all the others,
// so for that alone it must be all but certain.
static bool only_grows(Kernel *kernel, const Value *value) {
  Slice slice = slice_from(kernel->ctx, kernel->body->first);
  add_value_to_slice(&slice, value);
  for (int i = 0; i < slice.nodes.count; i++) {
    const Node *node = slice.nodes.items[i];
    int64_t number = node->op == OP_RANGE ? node->attributes.number : 0;
    if (node->op == OP_CONST) constant_integer(result(node, 0), &number);
    if (node->op == OP_SUB || node->op == OP_SELECT || number < 0) return false;
  }
  return true;
}

// Later steps move a division out of sight of the bounds of its loop.
static void mark_proven_signs(Kernel *kernel) {
  const Facts *facts = NULL;
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!divides_tile(node) || !scalar_is_signed(result(node, 0)->type->element)) continue;
    if (!facts) facts = find_facts(kernel);
    if (facts[operand(node, 0)->id].range.low >= 0) node->attributes.flags |= FLAG_NOT_NEGATIVE;
  }
}

static Value *as_word(Builder *b, Value *x) {
  return build_unary(b, OP_CAST, with_element(b->kernel, x->type, SCALAR_U32), x);
}

// Indices of 64 bits seldom need them, and their division takes many times as long.
static void narrow_divisions(Kernel *kernel) {
  enum { MOST_TERMS = MAX_FORMULA_TERMS / 2 };
  Premises premises = {.kernel = kernel};
  LIST(Node *) narrowed = {0};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if ((node->op != OP_DIV && node->op != OP_REM) ||
        result(node, 0)->type->element != SCALAR_I64 || made_by(operand(node, 1), OP_CONST))
      continue;
    int terms = kernel->record.premises.count;
    bool is_assumed = true;
    for (int i = 0; i < 2 && is_assumed; i++) {
      const Value *x = operand(node, i);
      is_assumed = launch_knowledge(&premises, x) != KNOWN_NOT && only_grows(kernel, x);
      if (is_assumed) assume_within(&premises, x, (Interval){0, INT32_MAX});
    }
    if (is_assumed && kernel->record.premises.count <= MOST_TERMS)
      PUSH(kernel->ctx, narrowed, node);
    else retract_premises(&premises, terms);
  }
  EACH_ITEM (division, narrowed) {
    Builder b = builder_before(kernel, *division);
    Value *x = as_word(&b, operand(*division, 0)), *wide = result(*division, 0);
    x = build_binary(&b, (*division)->op, x, as_word(&b, operand(*division, 1)));
    replace_value(wide, build_unary(&b, OP_CAST, wide->type, x));
    remove_node(*division);
    kernel->has_guessed = true;
  }
  apply_replacements(kernel->body);
}

void assume_signs(Kernel *kernel) {
  if (kernel->options.may_guess) narrow_divisions(kernel);
  mark_proven_signs(kernel);
  if (!kernel->options.may_assume) return;
  Premises premises = {.kernel = kernel};
  const Facts *before = NULL;
  LIST(Node *) divisions = {0};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!divides_tile(node) || launch_knowledge(&premises, operand(node, 0)) == KNOWN_NOT) continue;
    if (!before) before = find_facts(kernel);
    Interval dividend = before[operand(node, 0)->id].range;
    if (dividend.low >= 0 || dividend.low > type_interval(operand(node, 0)->type).low / 2) continue;
    node->attributes.flags |= FLAG_NOT_NEGATIVE;
    PUSH(kernel->ctx, divisions, node);
  }
  if (!divisions.count) return;
  Slice addresses = improved_addresses(kernel, before);
  for (int i = 0; i < divisions.count; i++) {
    Node *division = divisions.items[i];
    int terms = kernel->record.premises.count;
    bool is_assumed = slice_has(&addresses, division) || only_grows(kernel, operand(division, 0));
    if (is_assumed) assume_at_least(&premises, operand(division, 0), 0);
    if (premises_are_full(&premises)) {
      retract_premises(&premises, terms);
      is_assumed = false;
    }
    if (!is_assumed) division->attributes.flags &= ~(unsigned)FLAG_NOT_NEGATIVE;
  }
  mark_proven_signs(kernel); // of the quotients that are divided again
}
