// walk.h: carries the pending accesses along every path through a kernel.
//
// Each loop remembers what has reached its head, and is walked again only when that grows. So the
// time is linear in the kernel's size, however deep the loops are nested.
#ifndef KILN_MEMORY_WALK_H
#define KILN_MEMORY_WALK_H

#include "memory/pending.h"

typedef struct Walk {
  Context *ctx;
  unsigned tracked; // see `pass_step`
  // Sees what is pending before a step, and may add to the step's `inserted`. The first time that
  // it sees a loop, it has seen the loop's steady state already.
  void (*visit)(struct Walk *walk, Step *step, Pending *pending);
  Touches foreign; // the accesses of the roles that run beside the current one
} Walk;

void walk_steps(Walk *walk, const Steps *steps, Pending *pending);
// Does the loop's first region run at least once?
bool always_entered(const Node *loop);

#endif
