// odd_rows.h: an access to long rows that may start at any element, as starts and counts.
#ifndef KILN_PLAN_ADDRESSES_ODD_ROWS_H
#define KILN_PLAN_ADDRESSES_ODD_ROWS_H

#include "analysis/facts.h"
#include "plan/premises.h"

typedef struct {
  Builder b; // before the access
  const Facts *facts;
  const Node *access;
  int length, axis; // of each row
  int steps;        // taken in its formulas
} Rows;

// The dimension that holds all elements, if their number is a power of two. Else -1.
int row_axis(const Shape *shape);
// The rows lie along that dimension, or else along the one in which the addresses are nearest.
Rows rows_of(Kernel *kernel, Node *access, const Facts *facts);
// Is each pointer the one after its neighbour's, or probably so?
bool are_consecutive(const Rows *rows, bool is_certain);
// Makes that a premise if it is not certain, and returns whether it now holds. Facts that are found
// afterwards show it. `is_split` says, by value, for which pointers this has been done.
bool assume_consecutive(const Rows *rows, Premises *premises, bool *is_split);

// These give something of each row in all its elements, or NULL. The tile has the layout of `like`,
// and its shape, in which the rows may have another length.

// Its first pointer, if that follows from a formula.
Value *row_starts(Rows *rows, const Type *like);
// An i32, if the mask lets so many elements through from the first on, and no others.
Value *row_counts(Rows *rows, const Type *like);

bool is_worth_shifting(const Rows *rows); // a store: odd_stores.c

#endif
