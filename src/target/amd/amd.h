// amd.h: what the files of the AMD target share. It prints LLVM IR, which clang takes as ptxas
// takes PTX.
//
// Every term is an integer of its width. A vendor instruction is lines of LLVM IR, in which the
// references of thread.h give bare names: `${a-b}` is a vector of such integers, `$[n]` a pointer
// into the LDS (from 32 bits) or global memory (from 64), and `%t$=.NAME` serves for a temporary.
#ifndef KILN_TARGET_AMD_AMD_H
#define KILN_TARGET_AMD_AMD_H

#include "lower/lower.h"

void emit_llvm(Text *out, Kernel *kernel);
void print_llvm(Text *out, const Kernel *kernel, const Thread *thread);
const char *llvm_float_type(Scalar element);

// memory.c
void amd_load(Lowering *l, Transfer *transfer);
void amd_store(Lowering *l, const Transfer *transfer);
int amd_atomic_width(Lowering *l, Atomic kind, Scalar element);
void amd_atomic(Lowering *l, Transfer *transfer, Atomic kind, Scalar element, Term *expected,
                bool returns);

LowerOp amd_lower_mfma; // mfma.c

#endif
