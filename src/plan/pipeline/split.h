// split.h: decides what a producer takes over, and with what resources. producer.c then builds it.
#ifndef KILN_PLAN_PIPELINE_SPLIT_H
#define KILN_PLAN_PIPELINE_SPLIT_H

#include "plan/pipeline/extent.h"
#include "plan/pipeline/occupancy.h"
#include "plan/slice.h"

typedef struct {
  Kernel *kernel;
  Supply supply;
  Extent extent;
  Slice slice; // the producer's part of it
  Map copies;  // the channels' loads
  Map sources; // the copies and buffers from which it relays
  Occupancy occupancy;
  const char *obstacle;
} Split;

// False if there is to be no producer. It may put the kernel in a loop over its programs.
bool choose_split(Kernel *kernel, Split *split);
bool is_supplied(const Split *split, const Node *node);
// Is it among what the producer needs for those loads?
bool is_producers_own(const Split *split, const Node *node);

#endif
