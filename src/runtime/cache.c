#include "runtime/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char ENTRY_TAG[] = "kiln cache entry 1";
static const size_t MAX_ENTRY_BYTES = (size_t)1 << 30;

void open_cache(Cache *cache, const char *folder) {
  if (!folder) folder = setting("KILN_CACHE_DIR");
  const char *caches = setting("XDG_CACHE_HOME"), *home = setting("HOME");
  bool named = folder   ? *folder && join_path(&cache->folder, folder, "")
               : caches ? join_path(&cache->folder, caches, "kiln/")
                        : home && join_path(&cache->folder, home, ".cache/kiln/");
  if (!named) cache->folder.text[0] = '\0';
}

// The first byte of the key names a subfolder, which keeps each folder short.
static bool entry_path(const Cache *cache, const Digest *key, Path *path) {
  char name[2 * sizeof *key + 2], *end = name;
  for (size_t i = 0; i < sizeof *key; i++) {
    end += snprintf(end, 3, "%02x", key->bytes[i]);
    if (i == 0) *end++ = '/';
  }
  return cache->folder.text[0] && join_path(path, cache->folder.text, name);
}

static bool read_entry(const ByteWriter *entry, const Digest *key, ByteWriter *value) {
  ByteReader in = open_record(entry->bytes, entry->size, ENTRY_TAG);
  size_t key_size, size;
  const void *found = unstow_block(&in, &key_size), *bytes = unstow_block(&in, &size);
  if (in.failed || key_size != sizeof *key || memcmp(found, key, sizeof *key) != 0) return false;
  stow_bytes(value, bytes, size);
  return !value->failed;
}

bool cache_get(const Cache *cache, const Digest *key, ByteWriter *value) {
  Path path;
  if (!entry_path(cache, key, &path)) return false;
  ByteWriter entry = {0};
  KilnError *error = read_whole_file(path.text, MAX_ENTRY_BYTES, &entry);
  bool hit = !error && read_entry(&entry, key, value);
  kiln_error_free(error);
  free(entry.bytes);
  return hit;
}

static void make_parents(Path *path) {
  for (char *slash = strchr(path->text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path->text, 0777);
    *slash = '/';
  }
}

void cache_put(const Cache *cache, const Digest *key, const void *value, size_t size) {
  Path path;
  if (!entry_path(cache, key, &path)) return;
  ByteWriter entry = {0};
  stow_string(&entry, ENTRY_TAG);
  stow_block(&entry, key, sizeof *key);
  stow_block(&entry, value, size);
  stow_checksum(&entry);
  make_parents(&path);
  if (!entry.failed) kiln_error_free(replace_file(path.text, entry.bytes, entry.size));
  free(entry.bytes);
}
