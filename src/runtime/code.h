// code.h: the little that the runtime reads of a kernel's code.
#ifndef KILN_RUNTIME_CODE_H
#define KILN_RUNTIME_CODE_H

#include "kiln.h"
#include "runtime/files.h"

typedef struct {
  bool is_ptx;     // or else LLVM IR for an AMD chip
  int version;     // 87 for ".version 8.7"
  char target[16]; // "sm_90a" or "gfx942"
} CodeHead;

KilnError *read_code_head(const KilnKernel *kernel, CodeHead *head);

// The compiler's comment "// Budgets:" lists the registers with which 2, 3, ... blocks would share
// a multiprocessor. Returns the blocks whose budget these registers narrowly miss, or 0.
int blocks_within_reach(const char *ptx, int registers);

// The source line that a line of PTX came from, or 0. Lines count from 1; 0 is the kernel's start.
int find_source_line(const char *ptx, long line, Path *path);

#endif
