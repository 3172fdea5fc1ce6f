#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>

enum { ALIGNMENT = 16, CHUNK_BYTES = 64 * 1024 };

struct ArenaChunk {
  ArenaChunk *next;
  alignas(ALIGNMENT) char bytes[];
};

static char *add_chunk(Arena *arena, size_t size) {
  ArenaChunk *chunk = calloc(1, sizeof *chunk + size);
  if (!chunk) return NULL;
  chunk->next = arena->chunks;
  arena->chunks = chunk;
  arena->total_bytes += size;
  return chunk->bytes;
}

void *arena_push(Arena *arena, size_t size) {
  if (size > SIZE_MAX / 2) return NULL;
  size = size ? (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
#ifdef __SANITIZE_ADDRESS__
  return add_chunk(arena, size); // Separate blocks let the sanitizer see overruns.
#else
  if (size > CHUNK_BYTES / 4) return add_chunk(arena, size);
  if (size > arena->free_bytes) {
    char *fresh = add_chunk(arena, CHUNK_BYTES);
    if (!fresh) return NULL;
    arena->free_start = fresh;
    arena->free_bytes = CHUNK_BYTES;
  }
  char *piece = arena->free_start;
  arena->free_start += size;
  arena->free_bytes -= size;
  return piece;
#endif
}

void arena_release(Arena *arena) {
  while (arena->chunks) {
    ArenaChunk *next = arena->chunks->next;
    free(arena->chunks);
    arena->chunks = next;
  }
  *arena = (Arena){0};
}
