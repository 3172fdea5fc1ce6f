// access.h: how wide each access to global memory can be.
#ifndef KILN_ANALYSIS_ACCESS_H
#define KILN_ANALYSIS_ACCESS_H

#include "analysis/facts.h"

// Does the node take a tile of pointers and a mask as its first operands?
bool is_tile_access(const Node *node);
int accessed_bytes(const Node *access); // of one element

// How many of the leading `bases`, as register bits, make one aligned access under one mask.
int vector_bits(const Node *access, const Facts *facts, const Bases *bases);
// Likewise, but a load or store of a long row may leave a run in which its mask ends to narrower
// accesses, and one that straddles need not be aligned.
int whole_vector_bits(const Node *access, const Facts *facts, const Bases *bases);
bool has_ragged_end(const Node *access, const Facts *facts);

// Sets `access.vector` and `whole_vector` on a load, store, atomic or asynchronous copy; or on all.
void measure_access(Node *node, const Facts *facts);
void measure_accesses(Kernel *kernel);

#endif
