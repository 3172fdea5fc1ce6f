#include "target/target.h"

#include "target/nvidia/nvidia.h"

void emit_kernel(Text *out, Kernel *kernel) { emit_ptx(out, kernel); }
