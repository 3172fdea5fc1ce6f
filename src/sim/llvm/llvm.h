// llvm.h: the simulator's second language.
#ifndef KILN_SIM_LLVM_LLVM_H
#define KILN_SIM_LLVM_LLVM_H

#include "base/text.h"

bool sim_is_llvm(const char *text, size_t length);
// The module's kernels in the simulator's dialect of PTX, which adds to it:
// - `.origin LINE NAME`, for the statements that follow it;
// - `.alignN` on ld and st, and integer literals for the bits of floats;
// - the `wave` instructions, for which two warps that run in step are a wave of 64 lanes.
Text sim_translate_llvm(Context *ctx, const char *text, size_t length);

#endif
