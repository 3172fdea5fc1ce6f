// guesses.c: rows of 1,000 halves are aligned, but a signature only tells of multiples of 16. Where
// a product's operands or results would move in wider pieces, the kernel is compiled on the guess
// that a parameter keeps the divisor of its sample, and each launch checks that.
//
// Other accesses are left alone: their width decides the order of a sum, which must not depend on
// which launch came first.
#include "analysis/access.h"
#include "plan/layouts/costs.h"
#include "plan/pipeline/streams.h"
#include "plan/premises.h"
#include "plan/steps.h"

typedef LIST(Node *) Nodes;

typedef struct {
  Node *hint;
  int unit; // which the hint points to
} Guess;

static Nodes accesses_of_products(Kernel *kernel) {
  const bool *feeds_dot = find_dot_feeders(kernel);
  Nodes accesses = {0};
  bool follows_dot = false;
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body)) {
    follows_dot |= node->op == OP_DOT;
    if (!is_tile_access(node) || operand(node, 0)->type->shape.rank < 2) continue;
    if (node->op == OP_LOAD ? feeds_dot[result(node, 0)->id] : node->op == OP_STORE && follows_dot)
      PUSH(kernel->ctx, accesses, node);
  }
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

void assume_likely_divisors(Kernel *kernel) {
  Parameter *parameters = kernel->record.parameters.items;
  int count = kernel->record.parameters.count, likely = 0;
  for (int i = 0; i < count; i++) likely += parameters[i].likely_divisor > 0;
  Nodes accesses = likely && kernel->options.may_guess ? accesses_of_products(kernel) : (Nodes){0};
  if (!accesses.count) return;

  Nodes divisions = suppose_signs(kernel);
  int before = sum_of_widths(kernel, &accesses);
  Guess *guesses = NEW_ARRAY(kernel->ctx, Guess, count);
  for (int i = 0; i < count; i++) {
    guesses[i].unit = parameters[i].likely_divisor;
    if (guesses[i].unit) guesses[i].hint = hint_multiple(kernel, i, &guesses[i].unit);
  }
  int widths = sum_of_widths(kernel, &accesses);
  Premises premises = {.kernel = kernel};
  for (int i = 0; i < count; i++) {
    Guess *guess = &guesses[i];
    if (!guess->hint) continue;
    if (widths > before && kernel->record.premises.count < MAX_FORMULA_TERMS / 4)
      weaken(kernel, &accesses, guess, widths);
    else guess->unit = 1;
    parameters[i].likely_divisor = guess->unit;
    if (guess->unit == 1) continue;
    assume_multiple(&premises, i, guess->unit);
    kernel->has_guessed = true;
    add_remark(kernel, kernel->at,
               format_string(kernel->ctx,
                             "moves wider pieces, if the launcher finds that %d divides `%s`",
                             guess->unit, parameters[i].name));
  }
  for (int i = 0; i < count; i++) {
    if (guesses[i].unit != 1) continue;
    replace_value(result(guesses[i].hint, 0), operand(guesses[i].hint, 0));
    remove_node(guesses[i].hint);
  }
  apply_replacements(kernel->body);
  EACH_ITEM (division, divisions) (*division)->attributes.flags &= ~(unsigned)FLAG_NOT_NEGATIVE;
}
