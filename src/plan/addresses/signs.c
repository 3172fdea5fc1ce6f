// signs.c: `index % n` is contiguous only where the index is not negative. That seldom follows from
// the kernel, since products may wrap, but the launcher can tell from the arguments and the grid.
// A kernel that others launch asserts it instead, where that makes an access wider.
#include "analysis/access.h"
#include "plan/layouts/costs.h"
#include "plan/premises.h"
#include "plan/slice.h"
#include "plan/steps.h"

typedef LIST(Node *) Nodes;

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

// Is it negative only if an argument or a divisor is, or if something wraps?
static bool only_grows(Kernel *kernel, const Value *value) {
  LIST(const Value *) pending = {0};
  Map seen = {0};
  PUSH(kernel->ctx, pending, value);
  for (int i = 0; i < pending.count; i++) {
    value = pending.items[i];
    void **mark = map_slot(kernel->ctx, &seen, &value->id, sizeof value->id);
    if (*mark) continue;
    *mark = kernel;
    const Node *node = value->node;
    if (!node) {
      if (!advance_per_trip(value)) continue; // a parameter
      PUSH(kernel->ctx, pending, first_state(value));
      PUSH(kernel->ctx, pending, advance_per_trip(value));
      continue;
    }
    int64_t number = node->op == OP_RANGE ? node->attributes.number : 0;
    if (node->op == OP_CONST) constant_integer(value, &number);
    if (node->op == OP_SUB || node->op == OP_SELECT || number < 0) return false;
    int count = node->op == OP_DIV || node->op == OP_REM ? 1 : node->operands.count;
    for (int k = 0; k < count; k++) PUSH(kernel->ctx, pending, operand(node, k));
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
  Nodes narrowed = {0};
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

// Any division is cheaper without a sign. But a premise that fails costs the launch all the others,
// so for that alone it must be all but certain.
static bool leave_to_launcher(Premises *premises, const Node *division, bool improves) {
  if (!improves && !only_grows(premises->kernel, operand(division, 0))) return false;
  return try_assuming_at_least(premises, operand(division, 0), 0);
}

// An assertion would make every trip wait for its products.
static bool is_beside_products(const Node *node) {
  const Node *loop = loop_around(node);
  for (node = loop ? region(loop, 0)->first : NULL; node; node = node->next)
    if (node->op == OP_DOT) return true;
  return false;
}

static void assert_signs(Kernel *kernel, const Nodes *divisions) {
  const Facts *facts = find_facts(kernel);
  EACH_ITEM (division, *divisions) {
    Value *x = operand(*division, 0);
    if (!((*division)->attributes.flags & FLAG_NOT_NEGATIVE) || facts[x->id].range.low >= 0)
      continue;
    Builder b = builder_before(kernel, *division);
    Value *holds = build_binary(&b, OP_LE, build_number(&b, x->type, 0), x);
    build_node(&b, OP_ASSERT, OPERANDS(holds))->attributes =
        (Attributes){.text = "the index is negative", .flags = FLAG_PLANNED};
    add_remark(
        kernel, (*division)->at,
        "moves wider pieces, and traps if this index is negative; a checked launch does not");
  }
}

static bool may_check(Premises *premises, const Node *division) {
  Kernel *kernel = premises->kernel;
  if (launch_knowledge(premises, operand(division, 0)) == KNOWN_NOT) return false;
  return kernel->options.may_assume ||
         (only_grows(kernel, operand(division, 0)) && !is_beside_products(division));
}

void assume_signs(Kernel *kernel) {
  if (kernel->options.may_guess) narrow_divisions(kernel);
  mark_proven_signs(kernel);
  if (!kernel->options.may_assume && !kernel->options.may_assert) return;
  Premises premises = {.kernel = kernel};
  const Facts *before = NULL;
  Nodes divisions = {0};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if (!divides_tile(node) || !may_check(&premises, node)) continue;
    if (!before) before = find_facts(kernel);
    Interval dividend = before[operand(node, 0)->id].range;
    if (dividend.low >= 0 || dividend.low > type_interval(operand(node, 0)->type).low / 2) continue;
    node->attributes.flags |= FLAG_NOT_NEGATIVE;
    PUSH(kernel->ctx, divisions, node);
  }
  if (!divisions.count) return;
  Slice addresses = improved_addresses(kernel, before);
  EACH_ITEM (division, divisions) {
    bool improves = slice_has(&addresses, *division);
    if (kernel->options.may_assume ? !leave_to_launcher(&premises, *division, improves) : !improves)
      (*division)->attributes.flags &= ~(unsigned)FLAG_NOT_NEGATIVE;
  }
  if (kernel->options.may_assert) assert_signs(kernel, &divisions);
  mark_proven_signs(kernel); // of the quotients that are divided again
}
