// buffer.h: the addresses of a tile's elements in a buffer.
#ifndef KILN_LOWER_BUFFER_H
#define KILN_LOWER_BUFFER_H

#include "layout/transfer.h"
#include "lower/lower.h"

// The shared address of the element that this thread holds in a register of `layout`. Addresses of
// one tile share a few terms, and differ from them by constants.
Term *buffer_address(Lowering *l, const Value *buffer, const Layout *layout, int reg);
// How many registers, from each multiple of that number on, lie in order at an address that is
// aligned to their total size. They make at most 16 bytes.
int buffer_vector(const Type *buffer, const Layout *layout);
// Is this thread the one in its block that writes its elements?
Term *block_owner_predicate(Lowering *l, const Layout *layout);

#endif
