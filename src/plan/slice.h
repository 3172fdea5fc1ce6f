// slice.h: the part of some code that computes given values, and decides whether they are reached.
#ifndef KILN_PLAN_SLICE_H
#define KILN_PLAN_SLICE_H

#include "analysis/alias.h"
#include "ir/build.h"

typedef struct {
  Context *ctx;
  // Values that are defined outside the code are taken as given. It is a loop's body, or else the
  // kernel's nodes from `first` on.
  const Node *loop;
  Map outside;
  Map members; // values and nodes
  LIST(const Node *) nodes;
} Slice;

Slice slice_of_body(Context *ctx, const Node *loop);
Slice slice_from(Context *ctx, const Node *first);
void add_value_to_slice(Slice *slice, const Value *value);
// Adds the control flow round the node, but not the node.
void add_place_to_slice(Slice *slice, const Node *node);
// Copies the members that stand in the region, a loop's body with no loop inside.
void clone_slice(Builder *b, const Slice *slice, const Region *within, Copies *copies);
// Does it read nothing that the loop writes, and do nothing else?
bool can_run_ahead(const Slice *slice, const Footprint *loop);
bool slice_has(const Slice *slice, const void *value_or_node);

#endif
