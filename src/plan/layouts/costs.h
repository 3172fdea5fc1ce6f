// costs.h: the layout that an op would choose for itself, and the price of any other.
//
// Prices are rough cycles of a warp's memory pipeline, and are only compared with each other.
#ifndef KILN_PLAN_LAYOUTS_COSTS_H
#define KILN_PLAN_LAYOUTS_COSTS_H

#include "analysis/facts.h"

// In each, warps divide the index bits in `undivided` only if no others are left.
Layout coalesced_layout(const Kernel *kernel, const Node *access, const Facts *facts,
                        uint32_t undivided);
// `vector_bits` in that layout.
int widest_access(const Kernel *kernel, const Node *access, const Facts *facts);
// For a copy into a buffer, which keeps its vectors whole even if some threads are then left idle.
Layout copy_layout(const Kernel *kernel, const Node *load, const Facts *facts);
// Deals runs of so many elements along `dim` to one lane after another.
Layout rows_layout(const Kernel *kernel, const Region *where, const Type *tile, int dim, int run);
// For a node that unloads a buffer.
Layout buffer_order_layout(const Kernel *kernel, const Node *load, uint32_t undivided);
Layout row_major_layout(const Kernel *kernel, const Region *where, const Type *type,
                        uint32_t undivided);

// The dimension along which the pointers lie closest together.
int fastest_dim(const Value *pointer, const Facts *facts);

int access_cost(const Node *access, const Facts *facts, const Layout *layout);
int conversion_cost(const Layout *from, const Layout *to, int element_bytes);

#endif
