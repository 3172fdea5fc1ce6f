// products.c: the low and the high half of one product come from one wide multiplication.
#include "thread/fold.h"
#include "thread/passes.h"

typedef struct {
  Instr *low, *high;
  Term *wide;
} Halves;

static bool is_half_product(const Instr *instr) {
  return (instr->op == T_MUL || instr->op == T_MULHI) && instr->results[0]->bits == 32;
}

static Halves *halves_of(Thread *t, Map *products, const Instr *instr) {
  void **slot = map_slot(t->ctx, products, (const void *)instr->operands, 2 * sizeof(Term *));
  if (!*slot) *slot = NEW(t->ctx, Halves);
  return *slot;
}

// The wide product goes to the end of the thread's block.
static void take_from_wide(Thread *t, Halves *halves, Instr *instr) {
  if (!halves->low || !halves->high || (instr != halves->low && instr != halves->high)) return;
  t->at = instr->at;
  Draft wide = {T_MUL_WIDE,         halves->high->mode, 64,  0,
                instr->operands[0], instr->operands[1], NULL};
  if (!halves->wide) halves->wide = place_term(t, &wide);
  instr->number = instr == halves->high ? 32 : 0;
  instr->op = T_EXTRACT;
  instr->operand_count = 1;
  instr->operands[0] = halves->wide;
}

static void merge_in_block(Thread *t, Block *block) {
  Map products = {0};
  bool has_high = false;
  for (Instr *instr = block->first; instr; instr = instr->next) {
    for (int i = 0; i < 2 && instr->blocks[i]; i++) merge_in_block(t, instr->blocks[i]);
    has_high |= instr->op == T_MULHI;
  }
  if (!has_high) return;
  for (Instr *instr = block->first; instr; instr = instr->next) {
    if (!is_half_product(instr)) continue;
    Halves *halves = halves_of(t, &products, instr);
    *(instr->op == T_MUL ? &halves->low : &halves->high) = instr;
  }
  Instr *rest = block->first;
  t->block = block;
  block->first = block->last = NULL;
  for (Instr *instr; (instr = rest); append_instr(block, instr)) {
    rest = instr->next;
    if (is_half_product(instr)) take_from_wide(t, halves_of(t, &products, instr), instr);
  }
}

void merge_products(Thread *t) {
  t->pinned = true;
  merge_in_block(t, t->body);
  t->pinned = false;
  t->block = t->body;
}
