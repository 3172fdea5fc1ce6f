// facts.h: what is known of each value across its tile.
//
// A value is described bit by bit of its index (see layout/layout.h):
//
//   value(index) = base + the sum of step[i] over the exact bits i that are set in the index
//
// where `base` may depend on the other bits in any way, and is a multiple of 2^zeros. The equation
// holds in the type's wrapping arithmetic, and in bytes for pointers. So `16 * p + arange(0, 8)`
// has steps 1, 2, 4 and four zeros; a step of 0 says that the value is constant along that bit.
#ifndef KILN_ANALYSIS_FACTS_H
#define KILN_ANALYSIS_FACTS_H

#include "ir/ir.h"

enum { STEP_UNKNOWN = INT32_MAX };

typedef struct {
  uint32_t exact;
  // For a bit that is not exact, the step that it probably has. It guides choices, never results.
  int32_t step[MAX_INDEX_BITS];
  int zeros;
  Interval range; // of an integer; the whole of int64_t if it may be anything
} Facts;

// By value id, for the values that the kernel has now.
Facts *find_facts(Kernel *kernel);

// The index bits along which the value does not change.
uint32_t constant_bits(const Facts *facts);
// The trailing zeros of every element whose index has the bits in `run` clear.
int zeros_outside(const Facts *facts, uint32_t run);

Interval type_interval(const Type *type);
// The interval of an integer node's result, from those of its operands.
Interval result_interval(const Node *node, const Facts *facts);

#endif
