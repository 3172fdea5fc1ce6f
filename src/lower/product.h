// product.h: finds the elements of a matrix product in its three layouts, for any matrix unit.
//
// A sum does not care in which order K is walked, only that both operands walk it alike. So the
// bits of K that the lanes hold may be any, and each thread counts through the others.
#ifndef KILN_LOWER_PRODUCT_H
#define KILN_LOWER_PRODUCT_H

#include "lower/lower.h"

enum { PRODUCT_A, PRODUCT_B, PRODUCT_ACC };

typedef struct {
  Lowering *l;
  const Node *node;
  const char *hint; // for layouts that do not fit
  const Type *type[3];
  Span2 registers[3];
  int rank;
  uint32_t lane_k;          // the bits of K that the lanes hold
  uint32_t repeating_lanes; // lane bits that would hold more of K, if there were more
} Product;

// An element of the accumulator, or a step from one to another.
typedef struct {
  int batch, row, column;
} Position;

Product begin_product(Lowering *l, const Node *node, const char *hint);
_Noreturn void fail_product(const Product *p);

// Does this bit of a level take this step in the layout of an operand, or of the accumulator?
bool product_steps(const Product *p, int which, Level level, int bit, Position step, int k);
// These fail where the layouts are otherwise.
void expect_lane_along_k(Product *p, int bit);
void expect_warps_to_agree(const Product *p);

Position product_position(const Product *p, int accumulator_register);
int product_register(const Product *p, int which, Position at, int k);
// Is there a `serial`th element along K in some thread?
bool product_has_depth(const Product *p, int serial);
// That element of an operand: zero where it lies beyond the true K, or only repeats another.
Term *product_element(const Product *p, int which, Position at, int serial);

#endif
