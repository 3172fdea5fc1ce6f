#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  char *signature = as_text(bytes, size);
  compile_or_refuse(
      &(KilnSource){.text = "import kiln\n@kiln.jit\ndef kernel(a, b=1, c=2):\n    pass\n",
                    .kernel = "kernel",
                    .signature = signature,
                    .numbers_are_samples = size % 2});
  free(signature);
  return 0;
}
