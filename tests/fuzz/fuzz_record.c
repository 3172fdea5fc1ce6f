// Stored records, which serialized kernels and cache entries both are. The input gets a right
// checksum, or nothing would reach the fields.
#include "fuzz.h"
#include "runtime/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  ByteWriter record = {0};
  stow_bytes(&record, bytes, size);
  stow_checksum(&record);
  const KilnKernel *kernel, *copy;
  kiln_error_free(kiln_deserialize(record.bytes, record.size, &kernel));
  free(record.bytes);
  if (!kernel) return 0;
  if (kiln_import(kernel->fallback ? kernel->fallback : kernel, &copy)) abort();
  kiln_kernel_free(copy);
  kiln_kernel_free(kernel);
  return 0;
}
