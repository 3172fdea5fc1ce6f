// io.c: the command's messages and files.
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

void quit(int status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  fputs("error: ", stderr);
  vfprintf(stderr, format, values);
  fputs(status == STATUS_USAGE ? "\nhint: see `kiln --help`\n" : "\n", stderr);
  va_end(values);
  exit(status);
}

void check(KilnError *error) {
  if (!error) return;
  fprintf(stderr, "%s\n", error->message);
  exit(error->kind == KILN_ERROR_USAGE ? STATUS_USAGE : STATUS_FAILED);
}

void *check_memory(void *memory) {
  if (!memory) quit(STATUS_FAILED, "out of memory");
  return memory;
}

void open_draft(Draft *draft) {
  draft->stream = check_memory(open_memstream(&draft->bytes, &draft->size));
}

void close_draft(Draft *draft) {
  if (ferror(draft->stream) || fclose(draft->stream) != 0) check_memory(NULL);
}

char *format_text(const char *format, ...) {
  Draft text;
  open_draft(&text);
  va_list values;
  va_start(values, format);
  vfprintf(text.stream, format, values);
  va_end(values);
  close_draft(&text);
  return text.bytes;
}

char *load_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  struct stat status;
  if (!file || fstat(fileno(file), &status) != 0)
    quit(STATUS_FAILED, "cannot open %s: %s", path, strerror(errno));
  if (!S_ISREG(status.st_mode)) quit(STATUS_FAILED, "%s is not a plain file", path);
  *size = (size_t)status.st_size;
  char *bytes = check_memory(malloc(*size + 1));
  if (fread(bytes, 1, *size, file) != *size) quit(STATUS_FAILED, "cannot read all of %s", path);
  fclose(file);
  return bytes;
}

static bool write_and_close(FILE *file, const void *bytes, size_t size) {
  if (!file) return false;
  bool written = fwrite(bytes, 1, size, file) == size;
  return fclose(file) == 0 && written;
}

static mode_t new_file_mode(void) {
  mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

static bool replace(const char *path, mode_t mode, const void *bytes, size_t size) {
  char *draft = format_text("%s.XXXXXX", path);
  int file = mkstemp(draft);
  if (file < 0) return false;
  fchmod(file, mode);
  if (write_and_close(fdopen(file, "wb"), bytes, size) && rename(draft, path) == 0) return true;
  int cause = errno;
  unlink(draft);
  errno = cause;
  return false;
}

static bool save(const char *path, const void *bytes, size_t size) {
  if (!path) return fwrite(bytes, 1, size, stdout) == size && fflush(stdout) == 0;
  struct stat old;
  if (stat(path, &old) != 0) return replace(path, new_file_mode(), bytes, size);
  if (!S_ISREG(old.st_mode)) return write_and_close(fopen(path, "wb"), bytes, size);
  const char *behind_links = realpath(path, NULL);
  return behind_links && access(behind_links, W_OK) == 0 &&
         replace(behind_links, old.st_mode & 0777, bytes, size);
}

void save_file(const char *path, const void *bytes, size_t size) {
  if (!save(path, bytes, size))
    quit(STATUS_FAILED, "cannot write %s: %s", path ? path : "to standard output", strerror(errno));
}
