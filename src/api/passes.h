// passes.h: the way from the front end's tile IR to assembler text.
#ifndef KILN_API_PASSES_H
#define KILN_API_PASSES_H

#include "ir/ir.h"

// Leaves the kernel in its final form and writes its code.
void run_passes(Kernel *kernel, Text *code);

#endif
