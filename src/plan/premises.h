// premises.h: states, for the launcher to check, the bounds that a kernel is compiled to rely on.
#ifndef KILN_PLAN_PREMISES_H
#define KILN_PLAN_PREMISES_H

#include "ir/build.h"

// What the launcher can tell of an integer. Ordered from most to least.
typedef enum {
  KNOWN_EXACTLY = 1, // one number, which follows from the arguments and the grid
  KNOWN_BY_BOUNDS,
  KNOWN_NOT,
} Knowledge;

// Start from `(Premises){.kernel = kernel}`.
typedef struct {
  Kernel *kernel;
  Map knowledge, terms;
} Premises;

Knowledge launch_knowledge(Premises *premises, const Value *value);
// Makes it a premise that nothing wraps on the way to the value, which must be known, and that it
// is at least `least`. Returns its term.
int assume_at_least(Premises *premises, const Value *value, int64_t least);
void assume_within(Premises *premises, const Value *value, Interval limits);
// Makes it a premise that a parameter, by its number, is a multiple of `unit`.
void assume_multiple(Premises *premises, int parameter, int unit);
// Tells the analyses so, by a hint that goes on reading `*unit`. Applies all replacements.
Node *hint_multiple(Kernel *kernel, int parameter, const int *unit);
// Are there more terms than a launcher takes?
bool premises_are_full(const Premises *premises);
// Takes back all that was assumed since the kernel had so many terms.
void retract_premises(Premises *premises, int terms);
// As `assume_at_least`, unless the launcher has no room for that. Returns whether it has.
bool try_assuming_at_least(Premises *premises, const Value *value, int64_t least);

// For a scalar that a FOR advances by the same amount on each trip: that amount. Else NULL.
const Value *advance_per_trip(const Value *state);
// The loop's index or that state before the first trip.
const Value *first_state(const Value *state);

#endif
