#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Chunks grow quickly, so that the last is most of the arena. The C library then keeps the pages
// for the next arena, where it would hand many small chunks back and fault them in again.
enum { ALIGNMENT = 16, FIRST_CHUNK = 64 << 10, GROWTH = 4, LARGEST_CHUNK = 16 << 20 };

#ifdef __SANITIZE_ADDRESS__
enum { LARGEST_PIECE = 0 }; // Separate blocks let the sanitizer see overruns.
#else
enum { LARGEST_PIECE = FIRST_CHUNK };
#endif

struct ArenaChunk {
  ArenaChunk *next;
  alignas(ALIGNMENT) char bytes[];
};

static char *add_chunk(Arena *arena, ArenaChunk *chunk) {
  if (!chunk) return NULL;
  chunk->next = arena->chunks;
  arena->chunks = chunk;
  return chunk->bytes;
}

static char *cut_piece(Arena *arena, size_t size) {
  if (size > arena->free_bytes) {
    size_t bytes = arena->chunk_bytes ? arena->chunk_bytes : FIRST_CHUNK;
    char *fresh = add_chunk(arena, malloc(sizeof(ArenaChunk) + bytes));
    if (!fresh) return NULL;
    arena->free_start = fresh;
    arena->free_bytes = bytes;
    arena->chunk_bytes = bytes < LARGEST_CHUNK ? bytes * GROWTH : bytes;
  }
  arena->free_start += size;
  arena->free_bytes -= size;
  return memset(arena->free_start - size, 0, size);
}

void *arena_push(Arena *arena, size_t size) {
  if (size > SIZE_MAX / 2) return NULL;
  size = size ? (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
  char *piece = size > LARGEST_PIECE ? add_chunk(arena, calloc(1, sizeof(ArenaChunk) + size))
                                     : cut_piece(arena, size);
  if (piece) arena->total_bytes += size;
  return piece;
}

void arena_release(Arena *arena) {
  while (arena->chunks) {
    ArenaChunk *next = arena->chunks->next;
    free(arena->chunks);
    arena->chunks = next;
  }
  *arena = (Arena){0};
}
