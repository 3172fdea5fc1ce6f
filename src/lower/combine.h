// combine.h: what reductions and scans share. Their operands' layouts are plain (see layout.h).
#ifndef KILN_LOWER_COMBINE_H
#define KILN_LOWER_COMBINE_H

#include "lower/lower.h"

// One term for each operand of the node. Tuples are never changed once made.
typedef Term **Tuple;

// A bit of the axis that a warp holds.
typedef struct {
  Level level;    // LEVEL_REGISTER or LEVEL_LANE
  uint32_t input; // the bit of the register or lane number
  uint32_t step;  // and of the coordinate
} AxisBit;

typedef struct {
  Lowering *l;
  const Node *node;
  int width; // of a tuple
  const Layout *layout;
  AxisBit bits[MAX_INDEX_BITS]; // the lowest first
  int bit_count;
  uint32_t registers, lanes; // all their inputs
} Combining;

Combining start_combining(Lowering *l, const Node *node);
// The combiner's one node, if that is all there is and its operands commute.
const Node *commuting_node(const Combining *c);
Tuple operand_tuple(const Combining *c, uint32_t reg);
// The combiner's result; `first` where `second` is padding in every thread.
Tuple combine_tuples(const Combining *c, Tuple first, Tuple second);
Tuple select_tuple(const Combining *c, Term *condition, Tuple then, Tuple otherwise);
// Replaces each tuple by another lane's. Narrow terms share words.
void shuffle_tuples(const Combining *c, Shuffle kind, Term *lane, int count, Tuple *tuples);

#endif
