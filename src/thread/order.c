// order.c: lowering takes each op across all of a thread's elements before the next. In a long
// formula, such as that of random numbers, every element's temporaries then live at once, and ptxas
// spills them. So a long run of arithmetic is computed result by result, where that holds far
// fewer.
#include "thread/passes.h"

enum { LONG_RUN = 1024 };

typedef LIST(Instr *) Instrs;

// Between runs, both tables are zero.
typedef struct {
  Context *ctx;
  int *reads;       // by term id: those that the run has still to make
  bool *is_pending; // by term id: computed by the run and not yet placed; or else, alive
} Ordering;

static void count_reads(Ordering *o, const Instrs *run) {
  EACH_ITEM (instr, *run)
    for (int i = 0; i < (*instr)->operand_count; i++) o->reads[(*instr)->operands[i]->id]++;
}

// A term from before the run counts from its first use, since the assembler may load it only then.
static int most_alive(Ordering *o, const Instrs *run) {
  int alive = 0, most = 0;
  count_reads(o, run);
  EACH_ITEM (instr, *run) {
    for (int i = 0; i < (*instr)->operand_count; i++) {
      int id = (*instr)->operands[i]->id;
      bool stays = --o->reads[id] > 0 && (*instr)->operands[i]->instr;
      alive += stays - o->is_pending[id];
      o->is_pending[id] = stays;
    }
    int id = (*instr)->results[0]->id;
    o->is_pending[id] = o->reads[id] > 0;
    most = max_int(most, ++alive);
  }
  return most;
}

static Instr *pending_operand(const Ordering *o, const Instr *instr) {
  for (int i = 0; i < instr->operand_count; i++)
    if (o->is_pending[instr->operands[i]->id]) return instr->operands[i]->instr;
  return NULL;
}

static Instrs by_results(Ordering *o, const Instrs *run) {
  Instrs order = {0}, path = {0};
  count_reads(o, run);
  EACH_ITEM (instr, *run) o->is_pending[(*instr)->results[0]->id] = true;
  EACH_ITEM (instr, *run) {
    if (!o->reads[(*instr)->results[0]->id]) PUSH(o->ctx, path, *instr);
    while (path.count) {
      Instr *last = path.items[path.count - 1], *needed = pending_operand(o, last);
      if (needed) {
        PUSH(o->ctx, path, needed);
        continue;
      }
      o->is_pending[last->results[0]->id] = false;
      PUSH(o->ctx, order, path.items[--path.count]);
    }
  }
  EACH_ITEM (instr, *run)
    for (int i = 0; i < (*instr)->operand_count; i++) o->reads[(*instr)->operands[i]->id] = 0;
  return order;
}

// Dead code is gone, so every run has an instruction after it.
static void order_block(Ordering *o, Block *block) {
  Instrs run = {0};
  for (Instr **link = &block->first; *link; link = &(*link)->next) {
    Instr *end = *link;
    for (run.count = 0; end->op < T_VENDOR; end = end->next) PUSH(o->ctx, run, end);
    if (run.count >= LONG_RUN) {
      Instrs other = by_results(o, &run);
      if (3 * most_alive(o, &other) <= 2 * most_alive(o, &run)) run = other;
    }
    EACH_ITEM (instr, run) {
      *link = *instr;
      link = &(*instr)->next;
    }
    *link = end;
    for (int i = 0; i < 2 && end->blocks[i]; i++) order_block(o, end->blocks[i]);
  }
}

void order_long_runs(Thread *t) {
  Ordering o = {t->ctx, NEW_ARRAY(t->ctx, int, t->term_count),
                NEW_ARRAY(t->ctx, bool, t->term_count)};
  order_block(&o, t->body);
}
