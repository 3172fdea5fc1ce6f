// cache.h: a folder of values, each named by the digest of all that it depends on.
//
// The cache is only ever a short cut. An entry appears by renaming and carries a checksum, so no
// reader trusts a torn or damaged one; and a folder that cannot be written is one that stays empty.
#ifndef KILN_RUNTIME_CACHE_H
#define KILN_RUNTIME_CACHE_H

#include "runtime/files.h"
#include "runtime/sha256.h"

typedef struct {
  Path folder; // empty: no cache
} Cache;

// `folder` as in KilnToolchain.
void open_cache(Cache *cache, const char *folder);
// On a hit, appends the value.
bool cache_get(const Cache *cache, const Digest *key, ByteWriter *value);
void cache_put(const Cache *cache, const Digest *key, const void *value, size_t size);

#endif
