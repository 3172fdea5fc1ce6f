#include "base/map.h"

#include <string.h>

struct MapEntry {
  uint64_t hash;
  void *key; // NULL: free
  size_t size;
  void *value;
};

static uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
  return hash ^ (hash >> 32);
}

uint64_t hash_bytes(const void *bytes, size_t size) {
  const unsigned char *cursor = bytes;
  uint64_t hash = mix(0, size);
  uint64_t word;
  for (; size >= sizeof word; size -= sizeof word, cursor += sizeof word) {
    memcpy(&word, cursor, sizeof word);
    hash = mix(hash, word);
  }
  for (word = 0; size; size--) word = word << 8 | cursor[size - 1];
  return mix(hash, word);
}

static MapEntry *probe(const Map *map, uint64_t hash, const void *key, size_t size) {
  for (size_t i = hash;; i++) {
    MapEntry *entry = &map->entries[i & (map->capacity - 1)];
    if (!entry->key) return entry;
    if (entry->hash == hash && entry->size == size && (!size || memcmp(entry->key, key, size) == 0))
      return entry;
  }
}

static void grow(Context *ctx, Map *map) {
  Map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
  grown.entries = NEW_ARRAY(ctx, MapEntry, grown.capacity);
  for (size_t i = 0; i < map->capacity; i++) {
    const MapEntry *entry = &map->entries[i];
    if (entry->key) *probe(&grown, entry->hash, entry->key, entry->size) = *entry;
  }
  *map = grown;
}

static MapEntry *find_or_add(Context *ctx, Map *map, const void *key, size_t size) {
  if (2 * map->count >= map->capacity) grow(ctx, map);
  uint64_t hash = hash_bytes(key, size);
  MapEntry *entry = probe(map, hash, key, size);
  if (!entry->key) {
    *entry = (MapEntry){.hash = hash, .key = duplicate(ctx, key, size), .size = size};
    map->count++;
  }
  return entry;
}

void *map_get(const Map *map, const void *key, size_t size) {
  return map->count ? probe(map, hash_bytes(key, size), key, size)->value : NULL;
}

void **map_slot(Context *ctx, Map *map, const void *key, size_t size) {
  return &find_or_add(ctx, map, key, size)->value;
}

const void *intern(Context *ctx, Map *map, const void *bytes, size_t size) {
  return find_or_add(ctx, map, bytes, size)->key;
}

Map copy_map(Context *ctx, const Map *map) {
  Map copy = *map;
  if (map->entries)
    copy.entries = duplicate(ctx, map->entries, map->capacity * sizeof *map->entries);
  return copy;
}
