// lag.h: for work that a trip leaves to the next one, and the last trip to what follows the loop.
#ifndef KILN_PLAN_PIPELINE_LAG_H
#define KILN_PLAN_PIPELINE_LAG_H

#include "ir/build.h"

typedef struct {
  Kernel *kernel;
  Node *loop;
  Builder next_trip, beyond; // where values that cost nothing are made again
  Copies inside, after;      // what a trip's values are called in those two places
} Lag;

// Makes a value of one trip known in the next one, and after the loop.
void carry_over(Lag *lag, Value *value);

#endif
