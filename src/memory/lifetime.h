// lifetime.h: when each buffer holds something that matters.
//
// A buffer lives from its allocation to its last use, and on until every asynchronous access to it
// has been waited for. An mbarrier lives until it is invalidated.
#ifndef KILN_MEMORY_LIFETIME_H
#define KILN_MEMORY_LIFETIME_H

#include "ir/ir.h"

typedef struct {
  Node *allocation;
  int first, last;    // positions in a walk of the kernel
  const Region *role; // in which it is allocated, or NULL
  int horizon;        // no buffer that starts after this position can be live with it
} Lifetime;

typedef LIST(Lifetime) Lifetimes;

// In the kernel's order.
Lifetimes find_lifetimes(Kernel *kernel);
bool lifetimes_meet(const Lifetime *a, const Lifetime *b);

#endif
