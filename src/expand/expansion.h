// expansion.h: what the files of `expand` share.
//
// Every function builds only nodes that need no further expansion.
#ifndef KILN_EXPAND_EXPANSION_H
#define KILN_EXPAND_EXPANSION_H

#include "base/bits.h"
#include "ir/build.h"

typedef struct {
  Builder builder; // before the node being expanded
  Kernel *kernel;
  Context *ctx;
  const int *uses;    // of the values that the kernel had at the start
  int scratch_budget; // the bytes beyond which a conversion goes in rounds
} Expansion;

// Returns what replaces the node's results, or nothing if the node stays.
typedef Values Expander(Expansion *e, Node *node);

Values expand_convert(Expansion *e, Node *node);         // convert.c
Values expand_atomic(Expansion *e, Node *node);          // convert.c
Values expand_buffer_load(Expansion *e, Node *node);     // cluster.c
Values expand_buffer_store(Expansion *e, Node *node);    // cluster.c
Values expand_indexed_access(Expansion *e, Node *node);  // cluster.c
Values expand_tma_load(Expansion *e, Node *node);        // cluster.c
Values expand_try_cancel(Expansion *e, Node *node);      // cluster.c
Values expand_mbarrier_arrive(Expansion *e, Node *node); // cluster.c
Values expand_reduce(Expansion *e, Node *node);          // reduce.c
Values expand_scan(Expansion *e, Node *node);            // scan.c
Values expand_gather(Expansion *e, Node *node);          // gather.c
Values expand_histogram(Expansion *e, Node *node);       // gather.c

// convert.c: tiles of one shape and layout. All are stored before any is loaded, so that one
// barrier serves them all.
Values convert_tiles(Expansion *e, Values tiles, const Layout *layout);
// Room for a tile's elements.
Value *allocate_scratch(Expansion *e, const Type *tile, const SharedLayout *shared);

// padding.c: for reductions and scans.
bool must_skip_padding(const Node *node);
Values expand_without_padding(Expansion *e, Node *node, Expander *expand);

// cluster.c
// All threads of all blocks wait for each other. It goes before and after reading another block's
// buffer, since `memory` orders only what one block does.
void build_cluster_barrier(Expansion *e);
// A plain layout, much like this one, that has the whole tile in every block.
Layout in_every_block(const Layout *layout);

// role_barriers.c: comes last, since other expansions add cluster barriers.
void expand_role_barriers(Expansion *e);

// tiles.c
Values one_value(Expansion *e, Value *value);
Shape shape_of_dims(const Dims *dims);
// The same elements in the same registers, under another shape of as many index bits. Padding may
// be counted in or out.
Value *recast_shape(Expansion *e, Value *tile, const Shape *shape);
Values recast_shapes(Expansion *e, Values tiles, const Shape *shape);
// A REDUCE or SCAN like `model` on other operands, with results of this shape and layout.
Node *build_like(Expansion *e, const Node *model, Values operands, const Shape *shape,
                 const Layout *layout);
// The layout itself if it is plain, else a plain one that is much like it.
Layout plain_layout(const Layout *layout);
// The index bits among `mask` that warps or blocks hold, in a plain layout.
uint32_t bits_beyond_warp(const Layout *layout, uint32_t mask);
// A plain layout in which each warp holds all the index bits in `mask`. The warps that held them
// repeat each other, unless that takes too many registers. Of the bits that move, the lowest
// `register_bits` go to registers even if lanes are free.
Layout localize_bits(const Layout *layout, uint32_t mask, int register_bits);

#endif
