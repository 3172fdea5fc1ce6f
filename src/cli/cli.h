// cli.h: what the subcommands of `kiln` share. The command is a client of kiln.h like any other.
//
// It does one job and ends, so a failure prints its cause and exits, and memory is never freed.
#ifndef KILN_CLI_CLI_H
#define KILN_CLI_CLI_H

#include <stdio.h>

#include "kiln.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

enum { STATUS_FAILED = 1, STATUS_USAGE = 2 };

// The command line after the subcommand. An option that was not given is NULL, or zero.
typedef struct {
  char **words; // that are not options
  int word_count;
  const char *signature, *emit, *output, *grid, *shape, *dtype, *name;
  KilnOptions options;
  bool verbose, unchecked;
} Request;

void compile_command(const Request *request);
void run_command(const Request *request);
void inspect_command(const Request *request);
void layout_command(const Request *request);

// The kernel that the first word names, as FILE.py:KERNEL.
KilnSource requested_source(const Request *request);
// The flags of a kernel that kiln_launch is to launch, as under Python.
unsigned launch_flags(const Request *request);
// Writes `stem`.h and `stem`.c, which hold one kernel as compiled for each of `count` targets.
void emit_c(const char *stem, const char *name, const KilnKernel **kernels, int count);

_Noreturn void quit(int status, const char *format, ...) PRINTF_LIKE(2, 3);
void check(KilnError *error);
void *check_memory(void *memory);
// Reads up to `most` positive numbers between commas, or "x"s, and returns how many there were.
int parse_extents(const char *text, const char *what, int64_t *extents, int most);

// Bytes gathered in memory, so that no file is touched until all of them exist.
typedef struct {
  FILE *stream;
  char *bytes;
  size_t size;
} Draft;

void open_draft(Draft *draft);
void close_draft(Draft *draft);
char *format_text(const char *format, ...) PRINTF_LIKE(1, 2);

char *load_file(const char *path, size_t *size);
// Replaces the file whole or not at all. A NULL path is standard output.
void save_file(const char *path, const void *bytes, size_t size);

#endif
