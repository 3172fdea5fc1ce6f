// error.h: makes the errors that kiln.h returns. None of these fails: without memory they give a
// constant error that says so.
#ifndef KILN_RUNTIME_ERROR_H
#define KILN_RUNTIME_ERROR_H

#include "base/context.h"
#include "kiln.h"

// Passes on the error of a call that failed.
#define TRY(call)                                                                                  \
  do {                                                                                             \
    KilnError *passed_error = (call);                                                              \
    if (passed_error) return passed_error;                                                         \
  } while (0)

KilnError *new_error(KilnErrorKind kind, const char *format, ...) PRINTF_LIKE(2, 3);
// The message ends in what the C library says of `error_number`.
KilnError *errno_error(int error_number, const char *format, ...) PRINTF_LIKE(2, 3);
KilnError *resource_error(const char *resource, int64_t required, int64_t limit);
KilnError *memory_error(void);
KilnError *failure_error(const Failure *failure);
// Copies the draft and its strings.
KilnError *copy_error(const KilnError *draft);

#endif
