// choice.h: the layouts that choose.c picks and convert.c then writes into the kernel.
//
// A free tile has no layout of its own: it is index arithmetic, a mask or a broadcast, and is
// evaluated again in whichever layout a user needs.
#ifndef KILN_PLAN_LAYOUTS_CHOICE_H
#define KILN_PLAN_LAYOUTS_CHOICE_H

#include "ir/ir.h"

typedef struct {
  bool *is_free;           // by value
  const Layout **of_value; // for each tile that is not free
  const Layout **of_node;  // see relations.h
} Choice;

// Is the node's tile free if its operands are?
static inline bool is_formula(const Node *node) {
  if (node->op == OP_CONST || node->op == OP_RANGE || node->op == OP_BROADCAST) return true;
  return has_trait(node, ELEMENTWISE | REARRANGES) && node->op != OP_JOIN && node->op != OP_ASM &&
         node->op != OP_MAP;
}

Choice choose_layouts(Kernel *kernel);

#endif
