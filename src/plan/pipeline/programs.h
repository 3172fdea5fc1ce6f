// programs.h: keeps blocks resident, each running one program after another.
#ifndef KILN_PLAN_PIPELINE_PROGRAMS_H
#define KILN_PLAN_PIPELINE_PROGRAMS_H

#include "ir/ir.h"

bool can_keep_blocks_resident(Kernel *kernel);
// Puts the kernel in a loop over the programs, for so many blocks to a multiprocessor. Gives false,
// and spoils the kernel, if the launcher could not check its premises.
bool keep_blocks_resident(Kernel *kernel, int blocks);

#endif
