// files.h: whole files, and the settings that come from the environment.
#ifndef KILN_RUNTIME_FILES_H
#define KILN_RUNTIME_FILES_H

#include "kiln.h"
#include "runtime/bytes.h"

enum { MAX_PATH_BYTES = 4096 };

typedef struct {
  char text[MAX_PATH_BYTES];
} Path;

// False if the result is too long.
bool join_path(Path *path, const char *folder, const char *name);

// Fills an empty writer, whose bytes the caller frees in any case.
KilnError *read_whole_file(const char *path, size_t limit, ByteWriter *contents);
// Others see the old file or the new one, never a part.
KilnError *replace_file(const char *path, const void *bytes, size_t size);

// The variable's value, or NULL if it is unset or empty.
const char *setting(const char *name);
bool setting_is(const char *name, const char *value);
// Leaves `count` alone unless the variable is set, to a positive number.
KilnError *count_setting(const char *name, int *count);

#endif
