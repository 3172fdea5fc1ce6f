// target.h: turns an explicit kernel into the text that the vendor's assembler takes.
#ifndef KILN_TARGET_TARGET_H
#define KILN_TARGET_TARGET_H

#include "ir/ir.h"

void emit_kernel(Text *out, Kernel *kernel);

#endif
