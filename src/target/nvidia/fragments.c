// fragments.c: keeps ptxas from overwriting a wgmma's left operand that the next trip reads again.
//
// ptxas (12.8 to 13.0 at least) takes such registers for free after their last mention in the text,
// and gives them to a later wgmma of the same shape. So they get a mention after the loop, in a
// store that never runs.
#include "base/bits.h"
#include "target/nvidia/nvidia.h"

enum { VECTOR_WORDS = 4 };

// Waits and fences give a register a new name, but do not write it.
static Term *before_ties(Term *word) {
  while (word->instr && word->instr->op == T_VENDOR && word->index < word->instr->vendor.tied)
    word = word->instr->operands[word->index];
  return word;
}

static bool is_within(const Block *block, const Instr *loop) {
  while (block && block->owner != loop) block = block->parent;
  return block;
}

static bool may_stay_unchanged(const Instr *loop, const Term *carried) {
  const Term *next = before_ties(loop->blocks[0]->last->operands[1 + carried->index]);
  return next->instr && next->instr->blocks[0];
}

// The word as it is after the loop, if the loop does not write it; `word` becomes what it was
// before.
static Term *survivor(const Instr *loop, Term **word) {
  Term *root = *word = before_ties(*word);
  if (root->kind != TERM_COMPUTED) return NULL;
  if (!is_within(root->block, loop)) return root;
  if (root->instr != loop || !may_stay_unchanged(loop, root)) return NULL;
  *word = loop->operands[1 + root->index];
  return loop->results[root->index];
}

void ptx_after_loop(Lowering *l, const Instr *loop) {
  PtxModule *module = ptx_module(l);
  TermList kept = {0};
  for (int i = 0; i < module->fragments.count; i++) {
    Fragment *fragment = &module->fragments.items[i];
    Term *word = is_within(fragment->reader, loop) ? survivor(loop, &fragment->word) : NULL;
    if (word) PUSH(l->ctx, kept, word);
  }
  if (!kept.count) return;
  Term *multiprocessor = term_vendor(l->thread, "mov.u32 $0, %smid", 32, 0, NULL);
  Term *never = term_with(l->thread, T_EQ, multiprocessor, -1);
  for (int first = 0; first < kept.count; first += VECTOR_WORDS) {
    Term *operands[1 + VECTOR_WORDS] = {multiprocessor};
    for (int i = 0; i < VECTOR_WORDS; i++)
      operands[1 + i] = kept.items[min_int(first + i, kept.count - 1)];
    ptx_effect(l, never, "st.volatile.shared.v4.b32 [$0], ${1-4}", COUNT_OF(operands), operands);
  }
}
