// guesses.c: rows of 1,000 halves are aligned, but a signature only tells of multiples of 16. Where
// accesses would move in wider pieces, the kernel is compiled on the guess that a parameter keeps
// the divisor of its sample, and each launch checks that.
#include "analysis/access.h"
#include "plan/layouts/costs.h"
#include "plan/premises.h"
#include "plan/steps.h"

typedef LIST(Node *) Nodes;

typedef struct {
  Node *hint;
  int unit; // which the hint points to
} Guess;

static Nodes find_accesses(Kernel *kernel) {
  Nodes accesses = {0};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (is_tile_access(node)) PUSH(kernel->ctx, accesses, node);
  return accesses;
}

static int sum_of_widths(Kernel *kernel, const Nodes *accesses) {
  const Facts *facts = find_facts(kernel);
  int sum = 0;
  EACH_ITEM (access, *accesses) sum += widest_access(kernel, *access, facts);
  return sum;
}

// `index % n` is to count as it will once signs.c has seen it. Returns the divisions that changed.
static Nodes suppose_signs(Kernel *kernel) {
  Nodes divisions = {0};
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    if ((node->op != OP_DIV && node->op != OP_REM) || node->attributes.flags & FLAG_NOT_NEGATIVE)
      continue;
    node->attributes.flags |= FLAG_NOT_NEGATIVE;
    PUSH(kernel->ctx, divisions, node);
  }
  return divisions;
}

static void weaken(Kernel *kernel, const Nodes *accesses, Guess *guess, int widths) {
  for (int needed = guess->unit, unit = 1; unit <= needed; unit *= 2) {
    guess->unit = unit;
    if (unit == needed || sum_of_widths(kernel, accesses) == widths) return;
  }
}

// Leaves each guess with the least unit that gives the accesses their width.
static void settle(Kernel *kernel, const Nodes *accesses, Guess *guesses) {
  const KernelRecord *record = &kernel->record;
  Nodes divisions = suppose_signs(kernel);
  int before = sum_of_widths(kernel, accesses);
  for (int i = 0; i < record->parameters.count; i++) {
    guesses[i].unit = record->parameters.items[i].likely_divisor;
    if (guesses[i].unit) guesses[i].hint = hint_multiple(kernel, i, &guesses[i].unit);
  }
  int widths = sum_of_widths(kernel, accesses);
  for (int i = 0; i < record->parameters.count; i++) {
    if (guesses[i].hint && widths > before) weaken(kernel, accesses, &guesses[i], widths);
    else guesses[i].unit = 1;
  }
  EACH_ITEM (division, divisions) (*division)->attributes.flags &= ~(unsigned)FLAG_NOT_NEGATIVE;
}

static void rely_on(Premises *premises, int parameter, int unit) {
  Kernel *kernel = premises->kernel;
  assume_multiple(premises, parameter, unit);
  kernel->has_guessed = true;
  add_remark(kernel, kernel->at,
             format_string(kernel->ctx,
                           "moves wider pieces, if the launcher finds that %d divides `%s`", unit,
                           kernel->record.parameters.items[parameter].name));
}

void assume_likely_divisors(Kernel *kernel) {
  enum { MOST_TERMS = MAX_FORMULA_TERMS / 4 };
  KernelRecord *record = &kernel->record;
  bool has_samples = false;
  EACH_ITEM (parameter, record->parameters) has_samples |= parameter->likely_divisor > 0;
  if (!has_samples || !kernel->options.may_guess) return;
  Nodes accesses = find_accesses(kernel);
  if (!accesses.count) return;

  Guess *guesses = NEW_ARRAY(kernel->ctx, Guess, record->parameters.count);
  settle(kernel, &accesses, guesses);
  Premises premises = {.kernel = kernel};
  for (int i = 0; i < record->parameters.count; i++) {
    Node *hint = guesses[i].hint;
    int unit = record->premises.count < MOST_TERMS ? guesses[i].unit : 1;
    record->parameters.items[i].likely_divisor = unit;
    if (unit > 1) {
      rely_on(&premises, i, unit);
    } else if (hint) {
      replace_value(result(hint, 0), operand(hint, 0));
      remove_node(hint);
    }
  }
  apply_replacements(kernel->body);
}
