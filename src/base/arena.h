// arena.h: memory that is handed out in pieces and released all at once.
#ifndef KILN_BASE_ARENA_H
#define KILN_BASE_ARENA_H

#include <stddef.h>

typedef struct ArenaChunk ArenaChunk;

// A zeroed Arena is empty and ready.
typedef struct {
  ArenaChunk *chunks;
  char *free_start;
  size_t free_bytes;
  size_t chunk_bytes; // of the next
  size_t total_bytes; // handed out
} Arena;

// Zeroed and 16-byte aligned, or NULL when the system has no more.
void *arena_push(Arena *arena, size_t size);
void arena_release(Arena *arena);

#endif
