// memory.h: places buffers in shared memory, and orders the accesses to them.
#ifndef KILN_MEMORY_MEMORY_H
#define KILN_MEMORY_MEMORY_H

#include "ir/ir.h"

// Gives each ALLOCATE its offset and the record its `shared_bytes`.
void allocate_buffers(Kernel *kernel);
// Inserts the barriers and proxy fences that the placed accesses need, and no others.
void synchronize_buffers(Kernel *kernel);

#endif
