// pending.h: the accesses of a role that a later access may still have to be ordered after.
//
// An asynchronous access is first in flight, where only a wait can help, and that is the business
// of whoever started it. When a wait may have seen it land, it becomes unordered like any other
// access, until barriers and fences have passed. Equal accesses are kept once, so the state is
// bounded by the distinct places in use and not by the kernel's length.
#ifndef KILN_MEMORY_PENDING_H
#define KILN_MEMORY_PENDING_H

#include "memory/steps.h"

typedef struct {
  Touch touch;
  unsigned lacks; // the Syncs that have not passed since it was done; 0 in flight
  // In flight: bit n says that on some path n groups have been committed since it began.
  uint64_t ages;
  const Node *mbarrier; // in flight: the allocation of an mbarrier that tells of its landing
} Entry;

typedef LIST(Entry) Pending;

static inline bool in_flight(const Entry *entry) { return entry->ages != 0; }

// These two return whether they added anything.
bool add_entry(Context *ctx, Pending *pending, Entry entry);
bool merge_pending(Context *ctx, Pending *into, const Pending *from);
Pending copy_pending(Context *ctx, const Pending *pending);

// The Syncs that a node stands for.
unsigned syncs_of(const Node *node);
void pass_syncs(Pending *pending, unsigned syncs);
// The effect of a step without regions. Of accesses that are done, only the Syncs in `tracked` are
// kept account of.
void pass_step(Context *ctx, Pending *pending, const Step *step, unsigned tracked);

#endif
