// fuzz.h: what libFuzzer calls. Any input may be refused; none may crash, leak or break an
// invariant.
#ifndef KILN_TESTS_FUZZ_H
#define KILN_TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kiln.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

// From malloc, with a zero byte after it.
static inline char *as_text(const uint8_t *bytes, size_t size) {
  return memcpy(calloc(size + 1, 1), bytes, size);
}

static inline void compile_or_refuse(const KilnSource *source) {
  const KilnKernel *kernel;
  KilnError *error = kiln_compile(source, &(KilnOptions){.flags = KILN_VERIFY}, &kernel);
  if (error && error->kind == KILN_ERROR_INTERNAL) {
    fprintf(stderr, "%s\n", error->message);
    abort();
  }
  kiln_error_free(error);
  kiln_kernel_free(kernel);
}

#endif
