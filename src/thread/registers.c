// registers.c: lets terms that flow into each other share a register.
//
// The assembler would coalesce copies too, but it serialises asynchronous matrix instructions as
// soon as it sees one touch an accumulator in flight. So such copies must not be printed at all.
//
// Invariant: a term takes a register only where its holder has no use left on any path.
#include "thread/passes.h"

// A term's uses, the last first. A use in a loop that the term is not made in counts at its end.
typedef struct Use {
  int position;
  struct Use *earlier;
} Use;

typedef struct {
  int reg;
  const Term *holder;
} Change;

enum { UNASSIGNED = -1 };

// The arrays go by term id, and a register has the id of the first term that held it.
typedef struct {
  Context *ctx;
  int *reg;
  Use **uses;
  const Term **flows_into;
  const Term **holder;
  LIST(Change) changes; // to `holder`, so that leaving a block can undo them
} Sharing;

// Positions and uses.

static int number_block(const Block *block, int position) {
  for (Instr *instr = block->first; instr; instr = instr->next) {
    instr->position = position++;
    for (int i = 0; i < 2 && instr->blocks[i]; i++)
      position = number_block(instr->blocks[i], position);
  }
  return position;
}

static void note_use(Sharing *s, const Term *x, const Block *block, int position) {
  if (!x->block) return;
  int direct = position;
  for (; block != x->block; block = block->parent) {
    REQUIRE(s->ctx, x->instr->at, block->parent != NULL);
    if (block->owner->op == T_LOOP) position = block->last->position;
  }
  Use *last = s->uses[x->id];
  if (position != direct && last && last->position == position) return;
  s->uses[x->id] = NEW(s->ctx, Use);
  *s->uses[x->id] = (Use){position, last};
}

static void note_flow(Sharing *s, int count, Term *const *sources, Term *const *results) {
  for (int i = 0; i < count; i++) s->flows_into[sources[i]->id] = results[i];
}

static void note_block(Sharing *s, const Block *block) {
  const Instr *owner = block->owner;
  for (const Instr *instr = block->first; instr; instr = instr->next) {
    for (int i = 0; i < instr->operand_count; i++)
      note_use(s, instr->operands[i], block, instr->position);
    if (instr->op == T_VENDOR) note_flow(s, instr->vendor.tied, instr->operands, instr->results);
    if (instr->op == T_LOOP) note_flow(s, instr->result_count, instr->operands + 1, instr->results);
    if (instr->op == T_YIELD && owner)
      note_flow(s, owner->result_count, instr->operands + (owner->op == T_LOOP), owner->results);
    for (int i = 0; i < 2 && instr->blocks[i]; i++) note_block(s, instr->blocks[i]);
  }
}

// Does the position lie in the other arm of a branch whose first arm holds the block?
static bool is_on_other_path(const Block *block, int position) {
  for (; block->owner; block = block->parent) {
    const Block *other = block->owner->blocks[1];
    if (other && other != block && position >= other->first->position &&
        position <= other->last->position)
      return true;
  }
  return false;
}

// How many uses of `x` can still come in `block` from this position on; it stops counting at two.
static int uses_from(const Sharing *s, const Term *x, const Block *block, int position) {
  int count = 0;
  for (const Use *use = s->uses[x->id]; use && use->position >= position && count < 2;
       use = use->earlier)
    count += !is_on_other_path(block, use->position);
  return count;
}

// Choosing.

static bool is_free(const Sharing *s, int reg, const Block *block, int position) {
  return reg != UNASSIGNED && (!s->holder[reg] || !uses_from(s, s->holder[reg], block, position));
}

static void hold(Sharing *s, const Term *x, int reg) {
  PUSH(s->ctx, s->changes, (Change){reg, s->holder[reg]});
  s->holder[reg] = x;
  s->reg[x->id] = reg;
}

static void undo_to(Sharing *s, int change_count) {
  while (s->changes.count > change_count) {
    Change change = s->changes.items[--s->changes.count];
    s->holder[change.reg] = change.holder;
  }
}

// The register where the term will end up, if that is settled. The search is cut short, since in
// unrolled code a value may flow through every copy.
static int wanted_register(const Sharing *s, const Term *x) {
  int steps_left = 128;
  do x = s->flows_into[x->id];
  while (x && s->reg[x->id] == UNASSIGNED && --steps_left);
  return x ? s->reg[x->id] : UNASSIGNED;
}

static int wanted_or_new(const Sharing *s, const Term *x, const Block *block, int position) {
  int wanted = wanted_register(s, x);
  return is_free(s, wanted, block, position) ? wanted : x->id;
}

// For a result that starts out as an operand of its instruction.
static int inherited_register(const Sharing *s, const Term *x, const Term *source) {
  int position = x->instr->position;
  if (source->block && !uses_from(s, source, x->block, position + 1) &&
      uses_from(s, source, x->block, position) == 1)
    return s->reg[source->id];
  return wanted_or_new(s, x, x->block, position);
}

static void share_in_block(Sharing *s, const Block *block);

static void share_in_loop(Sharing *s, const Instr *loop) {
  // An unused result has no use that would keep its register from the next one.
  for (int i = 0; i < loop->result_count; i++) {
    const Term *x = loop->results[i];
    if (!s->uses[x->id]) note_use(s, x, x->block, loop->blocks[0]->last->position);
    hold(s, x, inherited_register(s, x, loop->operands[1 + i]));
  }
  int mark = s->changes.count;
  for (int i = 0; i < loop->result_count; i++)
    hold(s, loop->blocks[0]->carried[i], s->reg[loop->results[i]->id]);
  share_in_block(s, loop->blocks[0]);
  undo_to(s, mark);
}

// Settles the results for which this arm, or where they go next, offers a register.
static void settle_results(Sharing *s, const Instr *branch, int arm) {
  int after = branch->blocks[1]->last->position + 1;
  for (int i = 0; i < branch->result_count; i++) {
    const Term *x = branch->results[i];
    if (s->reg[x->id] != UNASSIGNED) hold(s, x, s->reg[x->id]);
  }
  for (int i = 0; i < branch->result_count; i++) {
    const Term *x = branch->results[i], *source = branch->blocks[arm]->last->operands[i];
    int wanted = wanted_register(s, x);
    if (s->reg[x->id] != UNASSIGNED) continue;
    if (is_free(s, wanted, x->block, after)) hold(s, x, wanted);
    else if (is_free(s, s->reg[source->id], x->block, after)) hold(s, x, s->reg[source->id]);
    else if (arm == 1) hold(s, x, x->id);
  }
}

static void share_in_branch(Sharing *s, const Instr *branch) {
  int mark = s->changes.count;
  for (int arm = 0; arm < 2; arm++) {
    undo_to(s, mark);
    share_in_block(s, branch->blocks[arm]);
    undo_to(s, mark);
    settle_results(s, branch, arm);
  }
}

static void share_in_instr(Sharing *s, const Instr *instr, const Block *block) {
  // A vendor's text may write a result before it has read every operand.
  int position = instr->position + (instr->op != T_VENDOR);
  for (int i = 0; i < instr->result_count; i++) {
    const Term *x = instr->results[i];
    bool is_tied = instr->op == T_VENDOR && i < instr->vendor.tied;
    if (!s->uses[x->id]) note_use(s, x, block, instr->position);
    hold(s, x,
         is_tied ? inherited_register(s, x, instr->operands[i])
                 : wanted_or_new(s, x, block, position));
  }
}

static void share_in_block(Sharing *s, const Block *block) {
  for (const Instr *instr = block->first; instr; instr = instr->next) {
    if (instr->op == T_LOOP) share_in_loop(s, instr);
    else if (instr->op == T_IF) share_in_branch(s, instr);
    else share_in_instr(s, instr, block);
  }
}

static Sharing start_sharing(Thread *t) {
  Sharing s = {.ctx = t->ctx,
               .reg = NEW_ARRAY(t->ctx, int, t->term_count),
               .uses = NEW_ARRAY(t->ctx, Use *, t->term_count),
               .flows_into = NEW_ARRAY(t->ctx, const Term *, t->term_count),
               .holder = NEW_ARRAY(t->ctx, const Term *, t->term_count)};
  for (int i = 0; i < t->term_count; i++) s.reg[i] = UNASSIGNED;
  number_block(t->body, 0);
  note_block(&s, t->body);
  return s;
}

// `changes` says, for each position, by how many words the demand grows there.
static void note_lives(const Sharing *s, const Block *block, int *changes) {
  for (const Instr *instr = block->first; instr; instr = instr->next) {
    for (int i = 0; i < instr->result_count; i++) {
      const Term *x = instr->op == T_LOOP ? instr->blocks[0]->carried[i] : instr->results[i];
      if (!s->uses[x->id]) continue;
      changes[instr->position] += x->bits / 32;
      changes[s->uses[x->id]->position] -= x->bits / 32;
    }
    for (int i = 0; i < 2 && instr->blocks[i]; i++) note_lives(s, instr->blocks[i], changes);
  }
}

int *share_registers(Thread *t, int *peak_words) {
  Sharing s = start_sharing(t);
  int count = number_block(t->body, 0), *changes = NEW_ARRAY(t->ctx, int, count);
  note_lives(&s, t->body, changes);
  *peak_words = 0;
  for (int position = 0, words = 0; position < count; position++)
    *peak_words = max_int(*peak_words, words += changes[position]);
  share_in_block(&s, t->body);
  return s.reg;
}
