// passes.h: the way from the front end's tile IR to assembler text.
#ifndef KILN_API_PASSES_H
#define KILN_API_PASSES_H

#include "ir/ir.h"

// Leaves the kernel in its final form and writes its code.
// `gluon` may be NULL, or takes the planned kernel's source.
void run_passes(Kernel *kernel, Text *code, Text *gluon);

#endif
