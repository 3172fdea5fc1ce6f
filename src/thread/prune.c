// prune.c: removes dead code. Everything is dead until an effect is found to need it, so a term
// that only feeds itself round a loop goes too.
#include "thread/passes.h"

typedef struct {
  Context *ctx;
  bool *needed; // by term id
  LIST(Term *) pending;
} Pruning;

// While pruning, an instruction's position says whether it stays.
enum { DEAD, LIVE };

static void need_term(Pruning *p, Term *x) {
  if (!x->instr || p->needed[x->id]) return;
  p->needed[x->id] = true;
  PUSH(p->ctx, p->pending, x);
}

static void need_instr(Pruning *p, Instr *instr, const Block *home) {
  while (instr && instr->position == DEAD) {
    instr->position = LIVE;
    bool is_control = instr->op == T_IF || instr->op == T_LOOP;
    for (int i = 0; i < (is_control ? 1 : instr->operand_count); i++)
      need_term(p, instr->operands[i]);
    if (instr->op == T_LOOP) need_term(p, instr->blocks[0]->last->operands[0]);
    instr = home->owner;
    home = home->parent;
    if (!home) break;
  }
}

static void need_sources(Pruning *p, const Term *x) {
  Instr *instr = x->instr;
  int i = x->index;
  need_instr(p, instr, instr->results[i]->block);
  if (instr->op == T_IF) {
    need_term(p, instr->blocks[0]->last->operands[i]);
    need_term(p, instr->blocks[1]->last->operands[i]);
  } else if (instr->op == T_LOOP) {
    need_term(p, instr->results[i]);
    need_term(p, instr->operands[1 + i]);
    need_term(p, instr->blocks[0]->last->operands[1 + i]);
  }
}

static void need_effects(Pruning *p, const Block *block) {
  for (Instr *instr = block->first; instr; instr = instr->next) {
    if (instr->op == T_VENDOR && instr->vendor.effect == EFFECT_WRITES) need_instr(p, instr, block);
    for (int i = 0; i < 2 && instr->blocks[i]; i++) need_effects(p, instr->blocks[i]);
  }
}

static void drop_dead_results(const Pruning *p, Instr *instr) {
  int kept = 0, first = instr->op == T_LOOP;
  for (int i = 0; i < instr->result_count; i++) {
    if (!p->needed[instr->results[i]->id]) continue;
    instr->results[kept] = instr->results[i];
    instr->results[kept]->index = kept;
    for (int b = 0; b < 2 && instr->blocks[b]; b++) {
      Term **yielded = instr->blocks[b]->last->operands + first;
      yielded[kept] = yielded[i];
    }
    if (instr->op == T_LOOP) {
      Term **carried = instr->blocks[0]->carried;
      instr->operands[1 + kept] = instr->operands[1 + i];
      carried[kept] = carried[i];
      carried[kept]->index = kept;
    }
    kept++;
  }
  instr->result_count = kept;
  if (instr->op == T_LOOP) instr->operand_count = 1 + kept;
  for (int b = 0; b < 2 && instr->blocks[b]; b++)
    instr->blocks[b]->last->operand_count = first + kept;
}

static void sweep(const Pruning *p, Block *block) {
  Instr **link = &block->first;
  block->last = NULL;
  for (Instr *instr = block->first; instr; instr = instr->next) {
    if (instr->position == DEAD && instr->op != T_YIELD) continue;
    if (instr->blocks[0]) drop_dead_results(p, instr);
    for (int i = 0; i < 2 && instr->blocks[i]; i++) sweep(p, instr->blocks[i]);
    *link = block->last = instr;
    link = &instr->next;
  }
  *link = NULL;
}

void prune_thread(Thread *t) {
  Pruning p = {.ctx = t->ctx, .needed = NEW_ARRAY(t->ctx, bool, t->term_count)};
  need_effects(&p, t->body);
  while (p.pending.count) need_sources(&p, p.pending.items[--p.pending.count]);
  sweep(&p, t->body);
}
