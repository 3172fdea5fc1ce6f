// lang.h: evaluates a kernel's source. Compile-time values fold; run-time ones build tile IR.
#ifndef KILN_LANG_LANG_H
#define KILN_LANG_LANG_H

#include "ir/ir.h"

// The function, its arguments' types and values, and the host that resolves its names.
typedef struct Program Program;

// Fills the kernel's body and its record's name and parameters.
void build_kernel(Kernel *kernel, const Program *program);

#endif
