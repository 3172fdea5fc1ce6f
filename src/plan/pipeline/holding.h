// holding.h: keeps the operands that a loop's products share in registers.
#ifndef KILN_PLAN_PIPELINE_HOLDING_H
#define KILN_PLAN_PIPELINE_HOLDING_H

#include "ir/build.h"

// Returns whether it changed the kernel.
bool hold_left_operands(Kernel *kernel, int spare_registers);

#endif
