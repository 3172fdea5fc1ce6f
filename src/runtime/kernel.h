// kernel.h: the life of a compiled kernel, which is immutable and counts its references.
#ifndef KILN_RUNTIME_KERNEL_H
#define KILN_RUNTIME_KERNEL_H

#include "base/kernel_record.h"
#include "kiln.h"

// What a launch must check before it runs a kernel that has a fallback.
typedef struct Guard {
  const FormulaTerm *terms;
  int term_count;
  const Window *windows;    // one for each parameter; those of derived maps count
  const struct Guard *next; // in a description: that of the fallback, which may have one itself
} Guard;

// Like kiln_import. The description's fallback, if any, is itself only a description.
KilnError *import_guarded(const KilnKernel *description, const Guard *guard,
                          const KilnKernel **kernel);
const Guard *guard_of(const KilnKernel *kernel);

// kiln_kernel_free gives the reference back.
const KilnKernel *retain_kernel(const KilnKernel *kernel);

#endif
