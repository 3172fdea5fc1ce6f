#include "base/context.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Far above any real kernel, and low enough that a runaway one is refused within 2 GB.
static const size_t MAX_ARENA_BYTES = (size_t)1 << 30;

bool protect(Context *ctx, void (*work)(Context *ctx, void *state), void *state) {
  jmp_buf exit;
  jmp_buf *outer = ctx->on_failure;
  ctx->on_failure = &exit;
  if (setjmp(exit)) {
    ctx->on_failure = outer;
    return false;
  }
  work(ctx, state);
  ctx->on_failure = outer;
  return true;
}

void fail_again(Context *ctx) { longjmp(*ctx->on_failure, 1); }

PRINTF_LIKE(4, 0)
static void record(Context *ctx, FailureKind kind, Span at, const char *format, va_list values) {
  // The values may point into the previous failure.
  Failure failure = {.kind = kind, .at = at};
  vsnprintf(failure.cause, sizeof failure.cause, format, values);
  ctx->failure = failure;
}

void fail(Context *ctx, Span at, const char *format, ...) {
  va_list values;
  va_start(values, format);
  record(ctx, FAILURE_PROGRAM, at, format, values);
  va_end(values);
  fail_again(ctx);
}

void fail_as(Context *ctx, FailureKind kind, Span at, const char *format, ...) {
  va_list values;
  va_start(values, format);
  record(ctx, kind, at, format, values);
  va_end(values);
  fail_again(ctx);
}

void fail_resources(Context *ctx, Span at, const char *resource, int64_t required, int64_t limit) {
  ctx->failure = (Failure){.kind = FAILURE_RESOURCES,
                           .at = at,
                           .resource = resource,
                           .required = required,
                           .limit = limit};
  snprintf(ctx->failure.cause, sizeof ctx->failure.cause,
           "out of resource: %s: the kernel needs %" PRId64 " and the limit is %" PRId64
           "\nhint: try smaller tiles, fewer stages or fewer warps",
           resource, required, limit);
  fail_again(ctx);
}

void *allocate(Context *ctx, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > MAX_ARENA_BYTES ||
      ctx->arena.total_bytes + bytes > MAX_ARENA_BYTES)
    fail(ctx, NULL, "the work needs more than the limit of %zu MB", MAX_ARENA_BYTES >> 20);
  void *memory = arena_push(&ctx->arena, bytes);
  if (!memory) fail_as(ctx, FAILURE_SYSTEM, NULL, "out of memory");
  return memory;
}

void *duplicate(Context *ctx, const void *bytes, size_t size) {
  void *copy = allocate(ctx, 1, size);
  return size ? memcpy(copy, bytes, size) : copy;
}
