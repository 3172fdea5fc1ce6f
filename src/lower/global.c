// global.c: loads, stores and atomics through pointers, in the widest runs that analysis allows.
//
// Every thread loads what it holds, only an element's owner writes it, and padding is masked. The
// thread in which a ragged row ends takes a branch with narrower accesses.
#include "lower/ops.h"

// Neighbouring registers that one instruction accesses.
typedef struct {
  int count;
  Transfer transfer;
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

// The longest run from `first` on, of at most `widest` registers, that is inside the shape or
// outside it as a whole.
static Run run_at(Lowering *l, const Node *node, int first, int widest, Term *owner) {
  const Type *type = operand(node, 0)->type;
  const Value *mask = operand(node, 1);
  int count =
      min_int(min_int(max_int(node->attributes.access.whole_vector, 1), widest), term_count(type));
  while (first % count) count /= 2;
  Term *inside = inside_predicate(l, type, first);
  for (int i = 1; i < count; i++)
    if (inside_predicate(l, type, first + i) != inside) count = 1 << log2_floor((uint64_t)i);
  Term *when = term_and(l->thread, term_and(l->thread, owner, inside),
                        mask ? terms_of(l, mask)[first] : NULL);
  Run run = {count,
             {.when = when,
              .access = node->attributes.access,
              .is_volatile = node->attributes.flags & FLAG_VOLATILE}};
  address_run(l, node, first, &run.transfer);
  return run;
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

// Masks.

// From the last on, where the bounds of neighbours fold into one.
static Term *combined_masks(Lowering *l, const Node *node, TermOp op, int first, int count) {
  Term **masks = terms_of(l, operand(node, 1)), *all = masks[first + count - 1];
  for (int reg = first + count - 2; reg >= first; reg--)
    all = term_unsigned(l->thread, op, all, masks[reg]);
  return all;
}

// Does the mask of one of this thread's runs hold only in part? NULL if none can.
static Term *has_cut_run(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  const Type *type = operand(node, 0)->type;
  int length = node->attributes.access.whole_vector;
  if (length <= node->attributes.access.vector) return NULL;
  Term *any = term_bool(t, false);
  for (int first = 0; first < term_count(type); first += length) {
    if (!register_exists(l, type, first)) continue;
    Term *some = combined_masks(l, node, T_OR, first, length);
    Term *all = combined_masks(l, node, T_AND, first, length);
    any = term_unsigned(t, T_OR, any, term_and(t, some, term_not(t, all)));
  }
  return is_undefined(any) || term_equals(any, 0) ? NULL : any;
}

// What is left of a budget of tests after those that a conjunction makes.
static int tests_left(const Term *mask, int budget) {
  if (budget < 0 || !computed_by(mask, T_AND)) return budget - 1;
  return tests_left(mask->instr->operands[1], tests_left(mask->instr->operands[0], budget));
}

// For a loop's load of many single elements, whose masks mostly hold: does one fail in this warp?
// NULL if that is not quickly told.
static Term *has_masked_element(Lowering *l, const Node *node) {
  enum { FEWEST_LOADS = 8, MOST_LOADS = 64, MOST_TESTS = 4 };
  Thread *t = l->thread;
  const Type *type = result(node, 0)->type;
  const Node *loop = node->parent->owner;
  int count = term_count(type);
  if (!l->target->any_lane || !operand(node, 1) || !loop || loop->op != OP_FOR ||
      count < FEWEST_LOADS || count > MOST_LOADS || node->attributes.access.whole_vector > 1 ||
      !is_power_of_two((uint64_t)shape_elements(&type->shape)))
    return NULL;
  Term **masks = terms_of(l, operand(node, 1));
  if (masks[1] == masks[count - 1]) return NULL;
  Term *all = combined_masks(l, node, T_AND, 0, count);
  if (all->block != t->block || tests_left(all, MOST_TESTS) < 0) return NULL;
  return l->target->any_lane(l, term_not(t, all));
}

// Loads and stores.

typedef enum {
  RUNS_WHOLE,    // each run's mask holds throughout, or nowhere
  RUNS_CAREFUL,  // as narrow as their masks demand, in a branch that is seldom taken
  RUNS_UNMASKED, // every mask holds
} Runs;

static Run run_of_kind(Lowering *l, const Node *node, Runs kind, int first, Term *owner) {
  Thread *t = l->thread;
  const Value *tile = node->op == OP_LOAD ? result(node, 0) : operand(node, 2);
  int widest = widest_transfer(term_bits(tile->type));
  if (kind == RUNS_CAREFUL) widest = min_int(widest, node->attributes.access.vector);
  Run run = run_at(l, node, first, widest, owner);
  const Term *when = run.transfer.when;
  if (kind == RUNS_UNMASKED) run.transfer.when = NULL;
  if (kind == RUNS_CAREFUL && when && computed_by(when, T_LT)) {
    t->pinned = true; // so that only the branch pays for the comparison
    run.transfer.when = term_apply(t, T_LT, when->instr->mode, when->instr->operands[0],
                                   when->instr->operands[1], NULL);
    t->pinned = false;
  }
  return run;
}

static void load_runs(Lowering *l, const Node *node, Runs kind, Term **out) {
  const Type *type = result(node, 0)->type;
  const Value *other = kind == RUNS_UNMASKED ? NULL : operand(node, 2);
  Term *zero = term_constant(l->thread, term_bits(type), 0);
  Map loads = {0};
  Run run;
  for (int first = 0; first < term_count(type); first += run.count) {
    run = run_of_kind(l, node, kind, first, NULL);
    if (!register_exists(l, type, first)) continue;
    for (int reg = first; reg < first + run.count; reg++)
      out[reg] = other ? terms_of(l, other)[reg] : zero;
    Term **earlier = same_load(l, &loads, &run, out + first);
    if (!earlier) load_elements(l, run.transfer, run.count, out + first);
    for (int i = 0; earlier && i < run.count; i++) out[first + i] = earlier[i];
  }
}

// Elements leave a branch in the words that the wide loads fill, so nothing there waits for them.
static Term **load_words(Lowering *l, const Node *node, Runs kind, int group) {
  int count = term_count(result(node, 0)->type);
  Term **words = define_terms(l, result(node, 0));
  load_runs(l, node, kind, words);
  for (int i = 0; i < count; i += group) words[i / group] = term_pack(l->thread, group, words + i);
  return words;
}

// A branch round single elements saves a test for each. It also keeps the assembler from issuing
// them two at a time between their uses, as it may do to save registers.
void lower_load(Lowering *l, const Node *node) {
  if (node->attributes.flags & FLAG_STRADDLES) {
    lower_straddling_load(l, node);
    return;
  }
  Thread *t = l->thread;
  const Value *tile = result(node, 0);
  Term *is_cut = has_cut_run(l, node), *is_rare = is_cut ? is_cut : has_masked_element(l, node);
  if (!is_rare) {
    load_runs(l, node, RUNS_WHOLE, define_terms(l, tile));
    return;
  }
  int count = term_count(tile->type), bits = term_bits(tile->type);
  int group =
      bits == 8 || bits == 16 ? min_int(32 / bits, node->attributes.access.whole_vector) : 1;
  Instr *branch = begin_if(t, is_rare);
  branch->uniform = !is_cut;
  begin_else(t, branch, count / group, load_words(l, node, RUNS_CAREFUL, group));
  Term **words = end_if(t, branch, load_words(l, node, is_cut ? RUNS_WHOLE : RUNS_UNMASKED, group));
  Term **out = define_terms(l, tile);
  for (int reg = 0; reg < count; reg++)
    out[reg] =
        group == 1 ? words[reg] : term_extract(t, words[reg / group], reg % group * bits, bits);
}

static void store_runs(Lowering *l, const Node *node, Runs kind) {
  const Type *type = operand(node, 2)->type;
  Term *owner = owner_predicate(l, type->layout);
  Run run;
  for (int first = 0; first < term_count(type); first += run.count) {
    run = run_of_kind(l, node, kind, first, owner);
    store_elements(l, run.transfer, run.count, terms_of(l, operand(node, 2)) + first);
  }
}

void lower_store(Lowering *l, const Node *node) {
  Term *is_cut = has_cut_run(l, node);
  Instr *branch = is_cut ? begin_if(l->thread, is_cut) : NULL;
  if (branch) {
    store_runs(l, node, RUNS_CAREFUL);
    begin_else(l->thread, branch, 0, NULL);
  }
  store_runs(l, node, RUNS_WHOLE);
  if (branch) end_if(l->thread, branch, NULL);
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
