#define _GNU_SOURCE // mkostemp
#include "runtime/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/error.h"

bool join_path(Path *path, const char *folder, const char *name) {
  return snprintf(path->text, sizeof path->text, "%s/%s", folder, name) < MAX_PATH_BYTES;
}

static KilnError *read_to_end(int file, const char *path, size_t limit, ByteWriter *contents) {
  for (;;) {
    char chunk[1 << 14];
    ssize_t got = read(file, chunk, sizeof chunk);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return errno_error(errno, "cannot read %s", path);
    stow_bytes(contents, chunk, (size_t)got);
    if (contents->failed) return memory_error();
    if (contents->size > limit)
      return new_error(KILN_ERROR_PROGRAM, "%s is larger than the limit of %zu MB", path,
                       limit >> 20);
    if (got == 0) return NULL;
  }
}

KilnError *read_whole_file(const char *path, size_t limit, ByteWriter *contents) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return errno_error(errno, "cannot open %s", path);
  KilnError *error = read_to_end(file, path, limit, contents);
  close(file);
  return error;
}

// Returns 0 or an error number.
static int write_all(int file, const char *bytes, size_t size) {
  while (size) {
    ssize_t written = write(file, bytes, size);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return errno;
    bytes += written;
    size -= (size_t)written;
  }
  return 0;
}

KilnError *replace_file(const char *path, const void *bytes, size_t size) {
  Path draft;
  if (snprintf(draft.text, sizeof draft.text, "%s.XXXXXX", path) >= MAX_PATH_BYTES)
    return errno_error(ENAMETOOLONG, "cannot write %s", path);
  int file = mkostemp(draft.text, O_CLOEXEC);
  if (file < 0) return errno_error(errno, "cannot write %s", path);
  fchmod(file, 0644); // who may read it is the folder's business
  int trouble = write_all(file, bytes, size);
  if (close(file) != 0 && !trouble) trouble = errno;
  if (!trouble && rename(draft.text, path) != 0) trouble = errno;
  if (!trouble) return NULL;
  unlink(draft.text);
  return errno_error(trouble, "cannot write %s", path);
}

const char *setting(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

bool setting_is(const char *name, const char *value) {
  const char *found = setting(name);
  return found && strcmp(found, value) == 0;
}

KilnError *count_setting(const char *name, int *count) {
  const char *text = setting(name);
  if (!text) return NULL;
  char *end;
  long number = strtol(text, &end, 10);
  if (*end || number < 1 || number > 1000000)
    return new_error(KILN_ERROR_USAGE, "%s must be a whole number from 1 to 1000000, not \"%s\"",
                     name, text);
  *count = (int)number;
  return NULL;
}
