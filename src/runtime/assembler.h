// assembler.h: finds the vendor's program that turns a kernel's code into a binary, and runs it
// unless the cache has the result. That is ptxas for PTX, and Clang for AMD's LLVM IR.
#ifndef KILN_RUNTIME_ASSEMBLER_H
#define KILN_RUNTIME_ASSEMBLER_H

#include "runtime/cache.h"
#include "runtime/code.h"

typedef struct {
  CodeHead head; // of the code that it was chosen for
  Path path;
  Digest identity; // of what it prints for --version
  int release;     // 12080 for 12.8, as the CUDA driver counts
  bool named;      // by the user, who must then hear of its failures
  int time_limit;
  const char *options;
  Cache cache;
} Assembler;

// Finds one that reads the code and whose binaries the driver loads; `driver_version` is 0 for any.
KilnError *find_assembler(const KilnToolchain *toolchain, const CodeHead *head, int driver_version,
                          Assembler *assembler);
KilnError *run_assembler(const Assembler *assembler, const KilnKernel *kernel,
                         const KilnBinary **binary);

#endif
