// global.c: loads, stores and atomics through pointers, in the widest runs that analysis allows.
//
// Every thread loads what it holds, only an element's owner writes it, and padding is masked. The
// run in which a ragged row ends is left to a branch with narrower accesses.
#include "lower/ops.h"

// Neighbouring registers that one instruction accesses.
typedef struct {
  int count;
  Transfer transfer;
  Term *is_cut; // its mask holds only in part, so that the transfer is not made; or NULL
} Run;

static void address_run(Lowering *l, const Node *node, int first, Transfer *transfer) {
  const Value *pointer = operand(node, 0);
  transfer->address = terms_of(l, pointer)[first];
  if (!(node->attributes.flags & FLAG_NEAR_BASE) || !made_by(pointer, OP_OFFSET) ||
      !is_uniform(operand(pointer->node, 0)) || term_bits(operand(pointer->node, 1)->type) != 32)
    return;
  int size = element_bytes(pointee_type(l->kernel, pointer->type));
  transfer->base = term_of(l, operand(pointer->node, 0));
  transfer->address =
      term_with(l->thread, T_MUL, terms_of(l, operand(pointer->node, 1))[first], size);
}

// From the last on, where the bounds of neighbours fold into one.
static Term *combined_masks(Lowering *l, const Node *node, TermOp op, int first, int count) {
  Term **masks = terms_of(l, operand(node, 1)), *all = masks[first + count - 1];
  for (int reg = first + count - 2; reg >= first; reg--)
    all = term_unsigned(l->thread, op, all, masks[reg]);
  return all;
}

// The longest run from `first` on, of at most `widest` registers, that is inside the shape or
// outside it as a whole.
static Run run_at(Lowering *l, const Node *node, int first, int widest, Term *owner) {
  const Type *type = operand(node, 0)->type;
  const Value *mask = operand(node, 1);
  const Access *access = &node->attributes.access;
  int count = min_int(min_int(max_int(access->whole_vector, 1), widest), term_count(type));
  while (first % count) count /= 2;
  Term *inside = inside_predicate(l, type, first);
  for (int i = 1; i < count; i++)
    if (inside_predicate(l, type, first + i) != inside) count = 1 << log2_floor((uint64_t)i);
  Thread *t = l->thread;
  Term *takes_part = term_and(t, owner, inside), *holds = mask ? terms_of(l, mask)[first] : NULL;
  Run run = {
      count, {.access = *access, .is_volatile = node->attributes.flags & FLAG_VOLATILE}, NULL};
  if (mask && count > max_int(access->vector, 1)) {
    holds = combined_masks(l, node, T_AND, first, count);
    Term *some = combined_masks(l, node, T_OR, first, count);
    run.is_cut = term_and(t, takes_part, term_and(t, some, term_not(t, holds)));
  }
  run.transfer.when = term_and(t, takes_part, holds);
  address_run(l, node, first, &run.transfer);
  return run;
}

// Narrow elements leave a branch as whole words.
static void end_branch_with(Lowering *l, Instr *branch, int count, Term **taken, Term **others) {
  Thread *t = l->thread;
  int bits = taken[0]->bits, group = bits == 8 || bits == 16 ? min_int(32 / bits, count) : 1;
  Term **words = NEW_ARRAY(l->ctx, Term *, count);
  for (int i = 0; i < count; i += group) words[i / group] = term_pack(t, group, taken + i);
  begin_else(t, branch, count / group, words);
  for (int i = 0; i < count; i += group) words[i / group] = term_pack(t, group, others + i);
  words = end_if(t, branch, words);
  for (int i = 0; i < count; i++)
    others[i] = group == 1 ? words[i] : term_extract(t, words[i / group], i % group * bits, bits);
}

// So that the threads which pass a branch by do not make the comparisons that only it needs.
static Term *compared_here(Thread *t, Term *x) {
  if (!x || !computed_by(x, T_LT)) return x;
  t->pinned = true;
  x = term_apply(t, T_LT, x->instr->mode, x->instr->operands[0], x->instr->operands[1], NULL);
  t->pinned = false;
  return x;
}

// `elements` are the run's own.
static void access_cut_run(Lowering *l, const Node *node, const Run *cut, int first,
                           Term **elements) {
  if (!cut->is_cut || term_equals(cut->is_cut, 0)) return;
  Instr *branch = begin_if(l->thread, cut->is_cut);
  Term *own[MAX_TRANSFER_BYTES];
  for (int i = 0; i < cut->count; i++) own[i] = elements[i];
  Run run;
  for (int i = 0; i < cut->count; i += run.count) {
    run = run_at(l, node, first + i, node->attributes.access.vector, NULL);
    run.transfer.when = compared_here(l->thread, run.transfer.when);
    if (node->op == OP_LOAD) load_elements(l, run.transfer, run.count, own + i);
    else store_elements(l, run.transfer, run.count, own + i);
  }
  if (node->op == OP_LOAD) end_branch_with(l, branch, cut->count, own, elements);
  else end_if(l->thread, branch, NULL);
}

// Where the same load was made for earlier registers, or NULL after noting that these make it.
static Term **same_load(Lowering *l, Map *loads, const Run *run, Term **elements) {
  Term *key[2 + MAX_TRANSFER_BYTES] = {run->transfer.address, run->transfer.when};
  for (int i = 0; i < run->count; i++) key[2 + i] = elements[i];
  void **slot = map_slot(l->ctx, loads, (const void *)key, (size_t)(2 + run->count) * sizeof *key);
  Term **earlier = (Term **)*slot;
  if (!earlier) *slot = (void *)elements;
  return earlier;
}

static void load_runs(Lowering *l, const Node *node, bool is_masked, Term **out) {
  const Type *type = result(node, 0)->type;
  const Value *other = is_masked ? operand(node, 2) : NULL;
  Term *zero = term_constant(l->thread, term_bits(type), 0);
  Map loads = {0};
  Run run;
  for (int first = 0; first < term_count(type); first += run.count) {
    run = run_at(l, node, first, widest_transfer(term_bits(type)), NULL);
    if (!register_exists(l, type, first)) continue;
    if (!is_masked) run.transfer.when = NULL;
    for (int reg = first; reg < first + run.count; reg++)
      out[reg] = other ? terms_of(l, other)[reg] : zero;
    Term **earlier = run.is_cut ? NULL : same_load(l, &loads, &run, out + first);
    access_cut_run(l, node, &run, first, out + first);
    if (!earlier) load_elements(l, run.transfer, run.count, out + first);
    for (int i = 0; earlier && i < run.count; i++) out[first + i] = earlier[i];
  }
}

// For a loop's load of many single elements, whose masks mostly hold: the test that they all do,
// if that is quickly made. Otherwise NULL.
static Term *test_of_all_masks(Lowering *l, const Node *node) {
  enum { FEWEST_LOADS = 8, MOST_LOADS = 64, MOST_NEW_TERMS = 4 };
  const Type *type = result(node, 0)->type;
  const Node *loop = node->parent->owner;
  int count = term_count(type), terms = l->thread->term_count;
  if (!l->target->any_lane || !operand(node, 1) || !loop || loop->op != OP_FOR ||
      count < FEWEST_LOADS || count > MOST_LOADS || node->attributes.access.whole_vector > 1 ||
      !is_power_of_two((uint64_t)shape_elements(&type->shape)))
    return NULL;
  Term **masks = terms_of(l, operand(node, 1));
  if (masks[1] == masks[count - 1]) return NULL;
  Term *all = combined_masks(l, node, T_AND, 0, count);
  bool varies = all->block == l->thread->block;
  return varies && l->thread->term_count - terms <= MOST_NEW_TERMS ? all : NULL;
}

// The branch saves a test for each load. It also keeps the assembler from issuing them two at a
// time between their uses, as it may do to save registers.
void lower_load(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  Term **out = define_terms(l, result(node, 0)), *all = test_of_all_masks(l, node);
  if (!all) {
    load_runs(l, node, true, out);
    return;
  }
  int count = term_count(result(node, 0)->type);
  Instr *branch = begin_if(t, l->target->any_lane(l, term_not(t, all)));
  branch->uniform = true;
  load_runs(l, node, true, out);
  begin_else(t, branch, count, out);
  load_runs(l, node, false, out);
  Term **merged = end_if(t, branch, out);
  for (int reg = 0; reg < count; reg++) out[reg] = merged[reg];
}

void lower_store(Lowering *l, const Node *node) {
  const Type *type = operand(node, 2)->type;
  Term *owner = owner_predicate(l, type->layout), **elements = terms_of(l, operand(node, 2));
  Run run;
  for (int first = 0; first < term_count(type); first += run.count) {
    run = run_at(l, node, first, widest_transfer(term_bits(type)), owner);
    store_elements(l, run.transfer, run.count, elements + first);
    access_cut_run(l, node, &run, first, elements + first);
  }
}

// Atomics.

static Term *updated(Lowering *l, Atomic kind, Scalar element, Term *old, Term *value,
                     Term *expected) {
  static const Op ops[] = {[ATOMIC_ADD] = OP_ADD, [ATOMIC_MIN] = OP_MIN, [ATOMIC_MAX] = OP_MAX,
                           [ATOMIC_AND] = OP_AND, [ATOMIC_OR] = OP_OR,   [ATOMIC_XOR] = OP_XOR};
  if (kind == ATOMIC_EXCHANGE) return value;
  if (kind != ATOMIC_COMPARE_EXCHANGE)
    return arithmetic_term(l, ops[kind], element, old, value, NULL);
  Term *matches = arithmetic_term(l, OP_EQ, integer_scalar(old->bits, false), old, expected, NULL);
  return term_select(l->thread, matches, value, old);
}

// What the chip has no instruction for: swaps the smallest unit that holds the element until no
// other thread came between. The first guess is zero.
static Term *swap_until_done(Lowering *l, Transfer transfer, Atomic kind, Scalar element,
                             Term *expected) {
  Thread *t = l->thread;
  Term *value = transfer.parts[0], *address = transfer.address;
  int stored = max_int(value->bits, 8), unit = stored;
  while (!l->target->atomic_width(l, ATOMIC_COMPARE_EXCHANGE, integer_scalar(unit, false)))
    unit *= 2;
  int wide = max_int(unit, 32), misalignment = (unit - stored) / 8;
  Term *shift =
      term_with(t, T_SHL, term_with(t, T_AND, term_resize(t, address, 32, false), misalignment), 3);
  Term *field = term_unsigned(t, T_SHL, term_constant(t, wide, low_bits(stored)), shift);

  Instr *loop = begin_loop(t, transfer.when, TERMS(term_constant(t, wide, 0)));
  Term *guess = loop->blocks[0]->carried[0];
  Term *old = term_resize(t, term_unsigned(t, T_SHR, guess, shift), value->bits, false);
  Term *fresh = term_resize(t, updated(l, kind, element, old, value, expected), wide, false);
  Term *found = term_unsigned(t, T_OR, term_and(t, guess, term_not(t, field)),
                              term_unsigned(t, T_SHL, fresh, shift));
  found = term_resize(t, found, unit, false);
  transfer = (Transfer){.address = term_with(t, T_AND, address, ~misalignment),
                        .count = 1,
                        .parts = &found,
                        .access = transfer.access};
  l->target->atomic(l, &transfer, ATOMIC_COMPARE_EXCHANGE, integer_scalar(unit, false),
                    term_resize(t, guess, unit, false), true);
  found = term_resize(t, found, wide, false);
  Term *last = end_loop(t, loop, term_unsigned(t, T_NE, found, guess), &found)[0];
  return term_resize(t, term_unsigned(t, T_SHR, last, shift), value->bits, false);
}

void lower_atomic(Lowering *l, const Node *node) {
  const Type *type = operand(node, 2)->type;
  Atomic kind = (Atomic)node->attributes.mode;
  Scalar element = type->pointer_depth ? SCALAR_U64 : type->element;
  int widest = l->target->atomic_width(l, kind, element);
  bool returns = node->results.count && l->uses[result(node, 0)->id];
  Term *owner = owner_predicate(l, type->layout);
  Term **out = node->results.count ? define_terms(l, result(node, 0))
                                   : NEW_ARRAY(l->ctx, Term *, term_count(type));
  Run run;
  for (int first = 0; first < term_count(type); first += run.count) {
    run = run_at(l, node, first, max_int(widest, 1), owner);
    if (!register_exists(l, type, first)) continue;
    for (int reg = first; reg < first + run.count; reg++)
      out[reg] = terms_of(l, operand(node, 2))[reg];
    Term *expected = operand(node, 3) ? terms_of(l, operand(node, 3))[first] : NULL;
    run.transfer.count = run.count;
    run.transfer.parts = out + first;
    if (widest) l->target->atomic(l, &run.transfer, kind, element, expected, returns);
    else out[first] = swap_until_done(l, run.transfer, kind, element, expected);
  }
}
