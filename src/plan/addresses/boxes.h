// boxes.h: finds the tensor that a pointer tile is a box of.
//
// The address must be base + row * stride + column + other scalars times strides, with strides that
// the launcher knows; the mask must be upper bounds on row and column, which become the tensor's
// extents. That no offset wraps and no coordinate is negative is left to premises.
#ifndef KILN_PLAN_ADDRESSES_BOXES_H
#define KILN_PLAN_ADDRESSES_BOXES_H

#include "analysis/access.h"
#include "analysis/alias.h"
#include "plan/addresses/polynomial.h"
#include "plan/premises.h"

enum { COLUMN, ROW, ALIGNMENT_BYTES = 16 };

typedef struct {
  Polynomial coordinate, stride, extent;
  bool is_masked;
} Axis;

// Its axes go from the fastest to the slowest, the reverse of a tensor map's.
typedef struct {
  Node *access;
  const Type *tile;
  int fast_dim;
  Value *base;
  Values widened, natural;
  int rank;
  Axis axis[MAX_MAP_RANK];
} Box;

typedef struct {
  Kernel *kernel;
  const Facts *facts;
  int known_values;
  Footprint footprint;
  Premises premises;
  Expansion expansion;
} Finder;

Finder start_finder(Kernel *kernel);
// For a LOAD or a STORE.
bool find_box(Finder *f, Node *access, Box *box);
// Likewise, if a tensor map can describe it.
bool find_mapped_box(Finder *f, Node *access, Box *box);
// Makes it a premise that the box is the tile.
void assume_box(Finder *f, const Box *box);
// The terms of a count of elements that may not be a multiple of ALIGNMENT_BYTES.
Polynomial unaligned_part(const Finder *f, const Box *box, const Polynomial *p);
// The tile with its fastest dimension last.
Shape matrix_shape(const Box *box);

#endif
