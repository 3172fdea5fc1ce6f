#include "runtime/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MESSAGE = 8192 };

static const KilnError out_of_memory = {
    .kind = KILN_ERROR_SYSTEM, .message = "error: out of memory", .cause = "out of memory"};

KilnError *memory_error(void) { return (KilnError *)&out_of_memory; }

void kiln_error_free(KilnError *error) {
  if (error != &out_of_memory) free(error);
}

KilnError *copy_error(const KilnError *draft) {
  KilnError copy = *draft;
  const char **strings[] = {&copy.message, &copy.cause, &copy.path, &copy.fault, &copy.resource};
  size_t size = sizeof copy;
  for (int i = 0; i < COUNT_OF(strings); i++) size += *strings[i] ? strlen(*strings[i]) + 1 : 0;
  KilnError *error = malloc(size);
  if (!error) return memory_error();
  char *tail = (char *)(error + 1);
  for (int i = 0; i < COUNT_OF(strings); i++) {
    if (!*strings[i]) continue;
    size_t length = strlen(*strings[i]) + 1;
    *strings[i] = memcpy(tail, *strings[i], length);
    tail += length;
  }
  *error = copy;
  return error;
}

KilnError *new_error(KilnErrorKind kind, const char *format, ...) {
  char message[MAX_MESSAGE] = "error: ";
  size_t prefix = strlen(message);
  va_list values;
  va_start(values, format);
  vsnprintf(message + prefix, sizeof message - prefix, format, values);
  va_end(values);
  return copy_error(&(KilnError){.kind = kind, .message = message, .cause = message + prefix});
}

KilnError *errno_error(int error_number, const char *format, ...) {
  char action[MAX_MESSAGE / 2], reason[256] = "unknown error";
  va_list values;
  va_start(values, format);
  vsnprintf(action, sizeof action, format, values);
  va_end(values);
  strerror_r(error_number, reason, sizeof reason);
  return new_error(KILN_ERROR_SYSTEM, "%s: %s", action, reason);
}

KilnError *resource_error(const char *resource, int64_t required, int64_t limit) {
  Failure failure = {
      .kind = FAILURE_RESOURCES, .resource = resource, .required = required, .limit = limit};
  snprintf(failure.cause, sizeof failure.cause,
           "out of resource: %s: the kernel needs %" PRId64 " and the limit is %" PRId64, resource,
           required, limit);
  return failure_error(&failure);
}

KilnError *failure_error(const Failure *failure) {
  static const KilnErrorKind kinds[] = {
      [FAILURE_PROGRAM] = KILN_ERROR_PROGRAM,     [FAILURE_ASSERTION] = KILN_ERROR_ASSERTION,
      [FAILURE_RESOURCES] = KILN_ERROR_RESOURCES, [FAILURE_HOST] = KILN_ERROR_HOST,
      [FAILURE_USAGE] = KILN_ERROR_USAGE,         [FAILURE_SYSTEM] = KILN_ERROR_SYSTEM,
      [FAILURE_INTERNAL] = KILN_ERROR_INTERNAL,
  };
  char *message = describe_failure(failure);
  if (!message) return memory_error();
  KilnError draft = {.kind = kinds[failure->kind],
                     .message = message,
                     .cause = failure->cause,
                     .resource = failure->resource,
                     .required = failure->required,
                     .limit = failure->limit};
  if (failure->at) {
    draft.path = failure->at->source->path;
    draft.line = failure->at->line;
    draft.column = failure->at->column + 1;
  }
  KilnError *error = copy_error(&draft);
  free(message);
  return error;
}
