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

static Slice widened_addresses(Kernel *kernel, const Facts *before) {
  const Facts *after = find_facts(kernel);
  Slice addresses = slice_from(kernel->ctx, kernel->body->first);
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!is_tile_access(node) ||
        widest_access(kernel, node, after) == widest_access(kernel, node, before))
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

void assume_signs(Kernel *kernel) {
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
  Slice addresses = widened_addresses(kernel, before);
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
