// ptxas.h: finds NVIDIA's assembler, and runs it unless the cache has the result.
#ifndef KILN_RUNTIME_PTXAS_H
#define KILN_RUNTIME_PTXAS_H

#include "runtime/cache.h"
#include "runtime/kernel.h"

typedef struct {
  Path path;
  Digest identity; // of what it prints for --version
  int release;     // 12080 for CUDA 12.8, as the driver counts
  bool named;      // by the user, who must then hear of its failures
  int time_limit;
  const char *options;
  Cache cache;
} Ptxas;

// Finds one that reads the PTX and whose cubins the driver loads; `driver_version` is 0 for any.
KilnError *find_ptxas(const KilnToolchain *toolchain, const PtxHead *head, int driver_version,
                      Ptxas *ptxas);
KilnError *run_ptxas(const Ptxas *ptxas, const KilnKernel *kernel, const PtxHead *head,
                     const KilnBinary **binary);

#endif
