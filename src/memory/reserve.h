// reserve.h: the code that gets a kernel its tensor memory.
#ifndef KILN_MEMORY_RESERVE_H
#define KILN_MEMORY_RESERVE_H

#include "ir/ir.h"

// Gives each ALLOCATE in tensor memory the start of at least this many columns as its operand.
void reserve_tensor_memory(Kernel *kernel, int columns);

#endif
