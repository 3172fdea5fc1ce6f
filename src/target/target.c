#include "target/target.h"

#include "target/amd/amd.h"
#include "target/nvidia/nvidia.h"

void emit_kernel(Text *out, Kernel *kernel) {
  (kernel->chip->vendor == VENDOR_AMD ? emit_llvm : emit_ptx)(out, kernel);
}
