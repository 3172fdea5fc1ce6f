// relations.h: how each op ties the layouts of its operands and results together.
//
// One layout, the node's own, decides them all. It is that of the operand for ops that shrink a
// tile, and otherwise that of the result.
#ifndef KILN_PLAN_LAYOUTS_RELATIONS_H
#define KILN_PLAN_LAYOUTS_RELATIONS_H

#include "ir/ir.h"

// The tile whose layout is the node's own; NULL if it has none.
Value *principal_tile(const Node *node);

// Each gives NULL where the op leaves the layout free, or it does not follow.
const Layout *layout_of_operand(Kernel *kernel, const Node *node, int i, const Layout *own);
const Layout *layout_of_results(Kernel *kernel, const Node *node, const Layout *own);
const Layout *own_from_operand(Kernel *kernel, const Node *node, int i, const Layout *given);
const Layout *own_from_result(Kernel *kernel, const Node *node, const Layout *given);
// The nearest layout that the op can have.
const Layout *legal_own_layout(Kernel *kernel, const Node *node, const Layout *wish);

// The region argument or result that control flow passes the operand to, or NULL.
Value *passed_to(const Node *node, int i);
// The loop result that is a region argument's last value, or the reverse; else NULL.
Value *twin_of(const Value *value);

#endif
