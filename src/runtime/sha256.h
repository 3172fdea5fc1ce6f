// sha256.h: the hash of FIPS 180-4, for cache keys and checksums.
#ifndef KILN_RUNTIME_SHA256_H
#define KILN_RUNTIME_SHA256_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint8_t bytes[32];
} Digest;

Digest sha256(const void *bytes, size_t size);

#endif
