// host_maps.c: a descriptor that the kernel makes from its arguments alone is the same in every
// block, so the launcher can make it, once and with no scratch memory.
#include "analysis/alias.h"
#include "ir/tensor_map.h"
#include "plan/premises.h"
#include "plan/steps.h"

// As a parameter, the descriptor will count as apart from everything else.
static bool is_only_way_in(const Kernel *kernel, const Node *make, const Value *base) {
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!has_trait(node, READS_GLOBAL | WRITES_GLOBAL) || node->op == OP_MAKE_DESCRIPTOR) continue;
    const Value *origin = pointer_origin(operand(node, 0));
    if ((!origin || origin == base) && operand(node, 0) != result(make, 0)) return false;
  }
  return true;
}

// The parameter that is the descriptor's base, if the launcher can make the descriptor.
static const Parameter *known_base(Premises *premises, const Node *make) {
  const Kernel *kernel = premises->kernel;
  const Value *base = operand(make, 0);
  while (made_by(base, OP_HINT)) base = operand(base->node, 0);
  if (base->region != kernel->body || make->attributes.flags) return NULL;
  for (int i = 1; i < make->operands.count; i++)
    if (launch_knowledge(premises, operand(make, i)) != KNOWN_EXACTLY) return NULL;
  const Parameter *parameter = &kernel->record.parameters.items[base->index];
  return !parameter->is_written || is_only_way_in(kernel, make, base) ? parameter : NULL;
}

static bool leave_to_launcher(Premises *premises, Node *make) {
  Kernel *kernel = premises->kernel;
  const Parameter *base = known_base(premises, make);
  if (!base) return false;
  const Type *type = result(make, 0)->type;
  Parameter map = *base;
  map.kind = PARAMETER_TENSOR_MAP;
  map.window.is_present = true;
  tensor_map_form(type, &map.map);
  int terms = kernel->record.premises.count, rank = type->shape.rank;
  for (int d = 0; d < rank; d++) {
    map.window.extent[d] = assume_at_least(premises, operand(make, 1 + d), 1);
    map.window.stride[d] = assume_at_least(premises, operand(make, 1 + rank + d), 1);
  }
  if (premises_are_full(premises)) {
    retract_premises(premises, terms);
    return false;
  }
  PUSH(kernel->ctx, kernel->record.parameters, map);
  Value *given = add_argument(kernel, kernel->body, type);
  given->name = result(make, 0)->name;
  replace_value(result(make, 0), given);
  remove_node(make);
  return true;
}

void leave_maps_to_launcher(Kernel *kernel) {
  if (!kernel->options.may_add_parameters || !kernel->record.scratch_bytes) return;
  Premises premises = {.kernel = kernel};
  bool makes_any = false;
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_MAKE_DESCRIPTOR) makes_any |= !leave_to_launcher(&premises, node);
  if (!makes_any) kernel->record.scratch_bytes = 0;
  apply_replacements(kernel->body);
}
