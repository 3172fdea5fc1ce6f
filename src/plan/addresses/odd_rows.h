// odd_rows.h: an access to one long row that may start at any element, as a start and a count.
#ifndef KILN_PLAN_ADDRESSES_ODD_ROWS_H
#define KILN_PLAN_ADDRESSES_ODD_ROWS_H

#include "analysis/facts.h"
#include "ir/build.h"

typedef struct {
  Builder b; // before the access
  const Facts *facts;
  const Node *access;
  int length, axis;
  int steps; // taken in its formulas
} Row;

// The dimension that holds all elements, if their number is a power of two. Else -1.
int row_axis(const Shape *shape);
Row row_of(Kernel *kernel, Node *access, const Facts *facts);
// Is each element of the tile `step` more than the one before?
bool counts_up(const Row *row, const Value *tile, int step);
// NULL unless the tile follows from a formula.
Value *first_element(Row *row, Value *tile);
// An i32, if the mask lets so many elements through from the first on, and no others. Else NULL.
Value *count_elements(Row *row);
// A scalar in the shape and layout of a tile.
Value *spread_like(Builder *b, Value *scalar, const Value *like);

bool is_worth_shifting(const Kernel *kernel, const Node *store, const Facts *facts); // odd_stores.c

#endif
