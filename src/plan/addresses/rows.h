// rows.h: where the rows of a tile end up, if no op mixes one row with another.
#ifndef KILN_PLAN_ADDRESSES_ROWS_H
#define KILN_PLAN_ADDRESSES_ROWS_H

#include "ir/build.h"

typedef struct {
  Node *store; // or an atomic
  int dim;     // of its value
} Sink;

typedef struct {
  LIST(Sink) sinks;
  LIST(const Node *) loops; // that carry the rows from trip to trip
} RowReach;

// Row i is the elements whose coordinate along `dim` is i. True if it affects only what the sinks
// write for their own row i: no other row, address, mask or branch.
bool follow_rows(Kernel *kernel, const Value *tile, int dim, RowReach *reach);

#endif
