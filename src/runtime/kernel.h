// kernel.h: the life of a compiled kernel, which is immutable and counts its references.
#ifndef KILN_RUNTIME_KERNEL_H
#define KILN_RUNTIME_KERNEL_H

#include "kiln.h"

// kiln_kernel_free gives the reference back.
const KilnKernel *retain_kernel(const KilnKernel *kernel);

// What the head of PTX text declares.
typedef struct {
  int version;     // 87 for ".version 8.7"
  char target[16]; // "sm_90a"
} PtxHead;

KilnError *read_ptx_head(const KilnKernel *kernel, PtxHead *head);

#endif
