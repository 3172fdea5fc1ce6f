// strides.c: an address that a loop computes from a 64-bit counter is carried and advanced instead.
//
// A 64-bit product takes several instructions, and the assembler repeats them when it unrolls.
// Sums and products of one width are exact in wrapping arithmetic, so no value changes.
#include "thread/fold.h"

// Beyond these, the addresses share their product, which then costs little.
enum { MOST_ADDRESSES = 4, MOST_DEPTH = 6 };

// A term's value on the first trip, and what each trip adds.
typedef struct {
  Term *first, *step;
  bool is_scaled; // a counter was multiplied on the way
} Progression;

typedef struct {
  Thread *t;
  Instr *loop;
  Term *const *next;
  int count;
  Term *addresses[MOST_ADDRESSES + 1];
  Progression progressions[MOST_ADDRESSES + 1];
} Search;

static bool is_invariant(const Search *s, const Term *x) {
  return is_constant(x) || (x->block && x->block->depth < s->loop->blocks[0]->depth);
}

static bool follow_counter(const Search *s, const Term *x, Progression *out) {
  const Term *next = s->next[x->index];
  for (int i = 0; i < 2 && computed_by(next, T_ADD); i++) {
    Term *step = next->instr->operands[1 - i];
    if (next->instr->operands[i] != x || !is_invariant(s, step)) continue;
    *out = (Progression){s->loop->operands[1 + x->index], step, false};
    return true;
  }
  return false;
}

// The terms that it builds are invariant, so they are placed before the loop.
static bool follow(const Search *s, Term *x, int depth, Progression *out) {
  if (is_invariant(s, x)) {
    *out = (Progression){x, term_constant(s->t, x->bits, 0), false};
    return true;
  }
  if (x->instr == s->loop) return follow_counter(s, x, out);
  if (!x->instr || depth == MOST_DEPTH) return false;
  TermOp op = x->instr->op;
  bool scales = op == T_MUL || op == T_SHL;
  if (!scales && op != T_ADD && op != T_SUB) return false;
  Term *left = x->instr->operands[0], *right = x->instr->operands[1];
  bool swaps = op == T_MUL && is_invariant(s, left);
  Progression a, b;
  if ((scales && !swaps && !is_invariant(s, right)) ||
      !follow(s, swaps ? right : left, depth + 1, &a) ||
      !follow(s, swaps ? left : right, depth + 1, &b))
    return false;
  *out = (Progression){term_unsigned(s->t, op, a.first, b.first),
                       term_unsigned(s->t, op, a.step, scales ? b.first : b.step),
                       scales || a.is_scaled || b.is_scaled};
  return true;
}

static void consider(Search *s, Term *x) {
  if (s->count > MOST_ADDRESSES || x->bits != 64 || !computed_by(x, T_ADD)) return;
  for (int i = 0; i < s->count; i++)
    if (s->addresses[i] == x) return;
  Progression *found = &s->progressions[s->count];
  if (follow(s, x, 0, found) && found->is_scaled) s->addresses[s->count++] = x;
}

Term *const *carry_addresses(Thread *t, Instr *loop, Term *const *next) {
  Search s = {.t = t, .loop = loop, .next = next};
  for (const Instr *instr = loop->blocks[0]->first; instr; instr = instr->next)
    for (int i = 0; instr->op == T_VENDOR && i < instr->operand_count; i++)
      consider(&s, instr->operands[i]);
  if (!s.count || s.count > MOST_ADDRESSES) return next;

  Term **all = NEW_ARRAY(t->ctx, Term *, loop->result_count + s.count);
  for (int i = 0; i < loop->result_count; i++) all[i] = next[i];
  for (int i = 0; i < s.count; i++) {
    Term *carried = add_carried(t, loop, s.progressions[i].first);
    all[carried->index] = term_add(t, carried, s.progressions[i].step);
    s.addresses[i]->instr->operands[0] = carried;
    s.addresses[i]->instr->operands[1] = term_constant(t, 64, 0);
  }
  return all;
}
