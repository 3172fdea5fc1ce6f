// global.c: loads, stores and atomics through pointers, in the widest runs that analysis allows.
//
// Every thread loads what it holds, only an element's owner writes it, and padding is masked.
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
      min_int(min_int(max_int(node->attributes.access.vector, 1), widest), term_count(type));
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

void lower_load(Lowering *l, const Node *node) {
  const Type *type = result(node, 0)->type;
  const Value *other = operand(node, 2);
  Term **out = define_terms(l, result(node, 0));
  Term *zero = term_constant(l->thread, term_bits(type), 0);
  Map loads = {0};
  Run run;
  for (int first = 0; first < term_count(type); first += run.count) {
    run = run_at(l, node, first, widest_transfer(term_bits(type)), NULL);
    if (!register_exists(l, type, first)) continue;
    for (int reg = first; reg < first + run.count; reg++)
      out[reg] = other ? terms_of(l, other)[reg] : zero;
    Term **earlier = same_load(l, &loads, &run, out + first);
    if (!earlier) load_elements(l, run.transfer, run.count, out + first);
    for (int i = 0; earlier && i < run.count; i++) out[first + i] = earlier[i];
  }
}

void lower_store(Lowering *l, const Node *node) {
  const Type *type = operand(node, 2)->type;
  Term *owner = owner_predicate(l, type->layout);
  Run run;
  for (int first = 0; first < term_count(type); first += run.count) {
    run = run_at(l, node, first, widest_transfer(term_bits(type)), owner);
    store_elements(l, run.transfer, run.count, terms_of(l, operand(node, 2)) + first);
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
