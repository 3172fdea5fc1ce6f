// context.h: one arena and one error exit for a piece of work.
//
// Passes never free memory or return error codes: they allocate from the context and call `fail`,
// which jumps to the innermost `protect`. Code that is called back by a host opens its own
// `protect`, so that no jump crosses a host's frames.
#ifndef KILN_BASE_CONTEXT_H
#define KILN_BASE_CONTEXT_H

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

// A file, or the part of one that holds a function.
typedef struct {
  const char *path;
  const char *text; // UTF-8, ends in a zero byte
  size_t length;
  int first_line; // the line of `path` on which `text` starts
} Source;

// A place in the source, with the chain of calls that led there.
typedef struct Location {
  const Source *source;
  int line;   // in the file, from 1
  int column; // in bytes, from 0
  const char *function;
  const struct Location *caller;
} Location;

typedef const Location *Span; // NULL: no place

typedef enum {
  FAILURE_PROGRAM,   // the program is wrong, or asks for what Kiln cannot do
  FAILURE_ASSERTION, // a static_assert does not hold
  FAILURE_RESOURCES, // the kernel needs more than the chip has
  FAILURE_HOST,      // a host callback failed, and the host holds the cause
  FAILURE_USAGE,     // a wrong option, signature or argument
  FAILURE_SYSTEM,    // memory, files, the assembler or the driver
  FAILURE_INTERNAL,  // a fault in Kiln
} FailureKind;

typedef struct {
  FailureKind kind;
  Span at;
  char cause[1024];        // may end in a line "hint: ..."
  const char *resource;    // FAILURE_RESOURCES: what ran out,
  int64_t required, limit; // and by how much
} Failure;

// A zeroed Context is ready. Release its arena when done; `failure.at` dies with it.
typedef struct {
  Arena arena;
  jmp_buf *on_failure;
  Failure failure;
} Context;

// Runs `work`, and returns false with `ctx->failure` filled if it failed. Calls may nest.
bool protect(Context *ctx, void (*work)(Context *ctx, void *state), void *state);

_Noreturn void fail(Context *ctx, Span at, const char *format, ...) PRINTF_LIKE(3, 4);
_Noreturn void fail_as(Context *ctx, FailureKind kind, Span at, const char *format, ...)
    PRINTF_LIKE(4, 5);
_Noreturn void fail_resources(Context *ctx, Span at, const char *resource, int64_t required,
                              int64_t limit);
// Passes on the failure that an inner `protect` caught.
_Noreturn void fail_again(Context *ctx);

// An invariant of Kiln's own. Breaking it is an error report, never a crash.
#define REQUIRE(ctx, at, condition)                                                                \
  ((condition) ? (void)0                                                                           \
               : fail_as(ctx, FAILURE_INTERNAL, at, "internal error: %s does not hold in %s",      \
                         #condition, __func__))

// Zeroed memory that lives as long as the context.
void *allocate(Context *ctx, size_t count, size_t size);
void *duplicate(Context *ctx, const void *bytes, size_t size);

#define NEW(ctx, Type) ((Type *)allocate(ctx, 1, sizeof(Type)))
#define NEW_ARRAY(ctx, Type, count) ((Type *)allocate(ctx, (size_t)(count), sizeof(Type)))

// The report for a failure: file, line, cause, source line, caret and the chain of calls.
// Returns a string from malloc, or NULL without memory.
char *describe_failure(const Failure *failure);

#endif
