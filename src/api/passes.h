// passes.h: the way from source to assembler text.
#ifndef KILN_API_PASSES_H
#define KILN_API_PASSES_H

#include "lang/lang.h"

// Leaves the kernel in its final form and writes its code.
void run_passes(Kernel *kernel, const Program *program, Text *code);

#endif
