// plan.h: fills in what a kernel left open: layouts, matrix instructions, buffers and pipelines.
//
// Afterwards every tile has a layout and no OPEN op is left. A Gluon kernel passes through too, for
// its automatic layouts.
#ifndef KILN_PLAN_PLAN_H
#define KILN_PLAN_PLAN_H

#include "ir/ir.h"

void plan_kernel(Kernel *kernel);

#endif
