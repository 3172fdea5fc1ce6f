// expand.h: makes all traffic between warps explicit.
//
// Afterwards conversions, reductions, scans and gathers stay within a warp, and whatever crosses
// warps goes through an allocated buffer. Barriers are left to `memory`.
#ifndef KILN_EXPAND_EXPAND_H
#define KILN_EXPAND_EXPAND_H

#include "ir/ir.h"

void expand_kernel(Kernel *kernel);

#endif
