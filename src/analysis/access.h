// access.h: how wide each access to global memory can be.
#ifndef KILN_ANALYSIS_ACCESS_H
#define KILN_ANALYSIS_ACCESS_H

#include "ir/ir.h"

// Sets `access.vector` on every load, store, atomic and asynchronous copy.
void measure_accesses(Kernel *kernel);

#endif
