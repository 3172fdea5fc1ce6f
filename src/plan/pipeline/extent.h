// extent.h: the part of a kernel's body that the roles take over.
//
// It ends with the last use of a ring, so that what follows can have the rings' memory.
#ifndef KILN_PLAN_PIPELINE_EXTENT_H
#define KILN_PLAN_PIPELINE_EXTENT_H

#include "plan/pipeline/rings.h"

typedef struct {
  Node *first, *last; // in one region
} Extent;

// If the last of it lies in a branch, what follows it there moves to a second branch.
Extent find_extent(Kernel *kernel, const Supply *supply);
// Lets the nodes after `owner` have the values that were moved into its region `arm`.
void hand_on_results(Kernel *kernel, Node *owner, int arm);

#endif
