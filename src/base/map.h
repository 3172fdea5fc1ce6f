// map.h: a hash table from byte strings to pointers, in a context's arena. A zeroed Map is empty.
//
// It cannot be walked, so no output ever depends on the order of addresses.
#ifndef KILN_BASE_MAP_H
#define KILN_BASE_MAP_H

#include "base/context.h"

typedef struct MapEntry MapEntry;

typedef struct {
  MapEntry *entries;
  size_t count, capacity;
} Map;

uint64_t hash_bytes(const void *bytes, size_t size);

// NULL if the key is absent.
void *map_get(const Map *map, const void *key, size_t size);
// The key's value cell, made with NULL in it if absent. Valid until the next insertion.
void **map_slot(Context *ctx, Map *map, const void *key, size_t size);
// Has the same keys and values, and grows by itself.
Map copy_map(Context *ctx, const Map *map);
// The one copy of these bytes, so that equal records are equal pointers. Zero their padding first.
const void *intern(Context *ctx, Map *map, const void *bytes, size_t size);

#endif
