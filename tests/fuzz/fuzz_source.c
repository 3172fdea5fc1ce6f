// The whole compiler, on a file that should define `kernel(x, y, n)`.
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  char *text = as_text(bytes, size);
  compile_or_refuse(
      &(KilnSource){.text = text, .kernel = "kernel", .signature = "*fp32:16, *fp16:16, i32"});
  free(text);
  return 0;
}
