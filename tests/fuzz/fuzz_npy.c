#include "cli/npy.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  NpyArray array;
  bool accepted = !parse_npy((const char *)bytes, size, &array);
  if (accepted && (array.data_offset > size || array.data_bytes > size - array.data_offset))
    abort();
  return 0;
}
