// widen.c: makes the signed 32-bit arithmetic behind addresses, masks and loop bounds exact.
//
// A sum or product that may wrap there becomes 64-bit, and so does whatever takes it on to an
// address or a comparison. Every other user gets its low half, as before. Where the launcher can
// bound a value, it stays narrow on the premise that it fits, and only the fallback is wide.
#include "analysis/facts.h"
#include "plan/layouts/relations.h"
#include "plan/premises.h"
#include "plan/steps.h"

enum { LOOP_BOUNDS = 3, MOST_TERMS = MAX_FORMULA_TERMS / 2 };
enum { FEEDS_ADDRESS = 1, FEEDS_DECISION = 2, IS_WIDE = 4 };

typedef struct {
  Kernel *kernel;
  unsigned char *marks; // by value
  int marked_values;
  bool changed;
} Widener;

static bool is_i32(const Value *value) {
  const Type *type = value->type;
  return type->kind == TYPE_TILE && !type->pointer_depth && type->element == SCALAR_I32;
}

static unsigned marks_of(const Widener *w, const Value *value) {
  return value && value->id < w->marked_values ? w->marks[value->id] : 0;
}

static void mark(Widener *w, const Value *value, unsigned marks) {
  if (!value || !(marks & ~marks_of(w, value))) return;
  w->marks[value->id] |= (unsigned char)marks;
  w->changed = true;
}

// Equality stays a test of the low halves, since hashes that wrap on purpose are compared so.
static bool is_ordering(Op op) { return op == OP_LT || op == OP_LE; }

static bool may_wrap(Op op) { return op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_SHL; }

// Does it mean the same for wider integers?
static bool has_any_width(const Node *node) {
  Op op = node->op;
  return may_wrap(op) || is_ordering(op) || has_trait(node, REARRANGES) || op == OP_DIV ||
         op == OP_REM || op == OP_MIN || op == OP_MAX || op == OP_AND || op == OP_OR ||
         op == OP_XOR || op == OP_SHR || op == OP_NEG || op == OP_ABS || op == OP_SELECT ||
         op == OP_HINT || op == OP_CONVERT;
}

// The value whose width an operand must have, if it has no width of its own.
static Value *taken_on_by(const Node *node, int i) {
  if (node->op == OP_FOR && i < LOOP_BOUNDS) return argument(region(node, 0), 0);
  return has_any_width(node) ? result(node, 0) : passed_to(node, i);
}

// Values that must have one type: a loop's variable in all its places, and a split's halves.
static void share_marks(Widener *w, const Node *node, unsigned which) {
  for (int i = 0; i < node->results.count; i++) {
    const Value *places[] = {result(node, i), twin_of(result(node, i)),
                             node->op == OP_WHILE   ? argument(region(node, 0), i)
                             : node->op == OP_SPLIT ? result(node, 1 - i)
                                                    : NULL};
    unsigned marks = 0;
    for (int p = 0; p < COUNT_OF(places); p++) marks |= marks_of(w, places[p]) & which;
    for (int p = 0; p < COUNT_OF(places); p++) mark(w, places[p], marks);
  }
}

// An author who narrows a value means it, so the search ends there.
static void mark_sources(Widener *w, const Node *node) {
  const unsigned feeds = FEEDS_ADDRESS | FEEDS_DECISION;
  share_marks(w, node, feeds);
  for (int i = 0; i < node->operands.count; i++) {
    const Value *x = operand(node, i);
    if (!x || x->type->kind != TYPE_TILE || is_float(x->type) || x->type->pointer_depth) continue;
    bool widens =
        node->op == OP_CAST && element_bits(result(node, 0)->type) > element_bits(x->type);
    mark(w, x, marks_of(w, widens ? result(node, 0) : taken_on_by(node, i)) & feeds);
    bool is_mask =
        i == 1 && has_trait(node, READS_GLOBAL | WRITES_GLOBAL) && x->type->element == SCALAR_I1;
    bool is_limit = is_ordering(node->op) && marks_of(w, operand(node, 1 - i)) & FEEDS_ADDRESS &&
                    !made_by(operand(node, 1 - i), OP_CONST);
    if (is_mask || is_limit || node->op == OP_OFFSET || node->op == OP_MAKE_DESCRIPTOR)
      mark(w, x, FEEDS_ADDRESS);
    if (is_ordering(node->op) || node->op == OP_EQ || node->op == OP_NE) mark(w, x, FEEDS_DECISION);
  }
  if (node->op == OP_FOR) mark(w, argument(region(node, 0), 0), FEEDS_ADDRESS);
  if (node->op == OP_WHILE) mark(w, operand(region(node, 0)->last, 0), FEEDS_ADDRESS);
}

static void mark_users(Widener *w, const Node *node) {
  share_marks(w, node, IS_WIDE);
  for (int i = 0; i < node->operands.count; i++) {
    const Value *user = marks_of(w, operand(node, i)) & IS_WIDE ? taken_on_by(node, i) : NULL;
    if (user && is_i32(user) && marks_of(w, user)) mark(w, user, IS_WIDE);
  }
}

static void spread_marks(Widener *w, void (*step)(Widener *w, const Node *node), bool backward) {
  const Region *body = w->kernel->body;
  LIST(const Node *) nodes = {0};
  for (const Node *node = body->first; node; node = next_nested(node, body))
    PUSH(w->kernel->ctx, nodes, node);
  do {
    w->changed = false;
    for (int i = 0; i < nodes.count; i++) step(w, nodes.items[backward ? nodes.count - 1 - i : i]);
  } while (w->changed);
}

static bool is_left_to_launcher(Premises *premises, const Value *value) {
  KernelRecord *record = &premises->kernel->record;
  if (!premises->kernel->options.may_assume || launch_knowledge(premises, value) == KNOWN_NOT)
    return false;
  int terms = record->premises.count;
  assume_at_least(premises, value, INT32_MIN);
  if (record->premises.count <= MOST_TERMS) return true;
  retract_premises(premises, terms);
  return false;
}

static void mark_wrapping(Widener *w) {
  Kernel *kernel = w->kernel;
  const Facts *facts = find_facts(kernel);
  Premises premises = {.kernel = kernel};
  for (const Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    const Value *value = may_wrap(node->op) ? result(node, 0) : NULL;
    if (!(marks_of(w, value) & FEEDS_ADDRESS) || !is_i32(value)) continue;
    Interval range = facts[value->id].range;
    if (range.low <= INT32_MIN && range.high >= INT32_MAX && !is_left_to_launcher(&premises, value))
      mark(w, value, IS_WIDE);
  }
}

static bool wants_wide(const Widener *w, const Node *node, int i) {
  if (node->op == OP_CAST || node->op == OP_OFFSET) return marks_of(w, operand(node, i)) & IS_WIDE;
  if (is_ordering(node->op))
    return (marks_of(w, operand(node, 0)) | marks_of(w, operand(node, 1))) & IS_WIDE;
  return marks_of(w, taken_on_by(node, i)) & IS_WIDE;
}

static void convert_operands(Widener *w, Node *node) {
  Builder b = builder_before(w->kernel, node);
  for (int i = 0; i < node->operands.count; i++) {
    Value *x = operand(node, i);
    if (!x || !(is_i32(x) || marks_of(w, x) & IS_WIDE)) continue;
    const Type *type =
        with_element(w->kernel, x->type, wants_wide(w, node, i) ? SCALAR_I64 : SCALAR_I32);
    if (type != x->type) node->operands.items[i] = build_unary(&b, OP_CAST, type, x);
  }
  // A shift by 31 was written to get the sign.
  int64_t count;
  if (node->op == OP_SHR && marks_of(w, result(node, 0)) & IS_WIDE &&
      constant_integer(operand(node, 1), &count) && count == 31)
    node->operands.items[1] = build_number(&b, result(node, 0)->type, 63);
}

static void retype(Widener *w, const Values *values) {
  for (int i = 0; i < values->count; i++)
    if (marks_of(w, values->items[i]) & IS_WIDE)
      values->items[i]->type = with_element(w->kernel, values->items[i]->type, SCALAR_I64);
}

void widen_addresses(Kernel *kernel) {
  if (!kernel->options.wide_addresses) return;
  Widener w = {kernel, NEW_ARRAY(kernel->ctx, unsigned char, kernel->value_count),
               kernel->value_count, false};
  spread_marks(&w, mark_sources, true);
  mark_wrapping(&w);
  spread_marks(&w, mark_users, false);
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    retype(&w, &node->results);
    for (int i = 0; i < node->regions.count; i++) retype(&w, &region(node, i)->arguments);
    convert_operands(&w, node);
  }
  clean_up(kernel);
}
