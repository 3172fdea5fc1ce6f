// ptxas.c: PTX to cubin. A result is the assembler's log and the cubin, as two fields.
#include "runtime/ptxas.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/error.h"
#include "runtime/process.h"

enum { MAX_COMMAND = 64 };
static const size_t MAX_CUBIN_BYTES = (size_t)1 << 30;
static const char ELF_MAGIC[4] = {0x7f, 'E', 'L', 'F'};

typedef struct {
  const char *words[MAX_COMMAND];
  int count;
} Command;

typedef struct {
  KilnBinary public;
  char *fields;
} OwnedBinary;

// All of the command but its files. It points into `options`, which it cuts into words.
static KilnError *start_command(Command *command, const Ptxas *ptxas, const PtxHead *head,
                                char *options) {
  *command = (Command){{ptxas->path.text, "-v", "-lineinfo", "--gpu-name", head->target}, 5};
  char *rest;
  for (char *word = strtok_r(options, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
    if (command->count == MAX_COMMAND - 4)
      return new_error(KILN_ERROR_USAGE, "too many options for the assembler: %s", ptxas->options);
    command->words[command->count++] = word;
  }
  return NULL;
}

static KilnError *cache_key(const Ptxas *ptxas, const Command *command, const char *code,
                            Digest *key) {
  ByteWriter inputs = {0};
  stow_string(&inputs, "kiln cubin 1");
  stow_block(&inputs, &ptxas->identity, sizeof ptxas->identity);
  for (int i = 1; i < command->count; i++) stow_string(&inputs, command->words[i]);
  stow_string(&inputs, code);
  if (!inputs.failed) *key = sha256(inputs.bytes, inputs.size);
  free(inputs.bytes);
  return inputs.failed ? memory_error() : NULL;
}

static KilnError *assemble_file(const Ptxas *ptxas, Command command, const Path *input,
                                const Path *output, ByteWriter *fields) {
  command.words[command.count++] = input->text;
  command.words[command.count++] = "-o";
  command.words[command.count++] = output->text;
  ByteWriter log = {0}, cubin = {0};
  KilnError *error = run_program(command.words, ptxas->time_limit, &log);
  if (!error && access(output->text, F_OK) == 0)
    error = read_whole_file(output->text, MAX_CUBIN_BYTES, &cubin);
  if (!error && (cubin.size < sizeof ELF_MAGIC || memcmp(cubin.bytes, ELF_MAGIC, 4) != 0))
    error = new_error(KILN_ERROR_ASSEMBLER, "%s wrote no cubin\n%s", ptxas->path.text, log.bytes);
  if (!error) {
    stow_block(fields, cubin.bytes, cubin.size);
    stow_string(fields, log.bytes);
  }
  free(log.bytes);
  free(cubin.bytes);
  return error || !fields->failed ? error : memory_error();
}

static KilnError *assemble_text(const Ptxas *ptxas, const Command *command, const char *code,
                                ByteWriter *fields) {
  const char *temporary = setting("TMPDIR") ? setting("TMPDIR") : "/tmp";
  Path folder, input, output;
  if (!join_path(&folder, temporary, "kiln-XXXXXX") || !mkdtemp(folder.text))
    return errno_error(errno, "cannot make a folder in %s", temporary);
  KilnError *error;
  if (join_path(&input, folder.text, "kernel.ptx") && join_path(&output, folder.text, "kernel.o")) {
    error = replace_file(input.text, code, strlen(code));
    if (!error) error = assemble_file(ptxas, *command, &input, &output, fields);
    unlink(input.text);
    unlink(output.text);
  } else {
    error = errno_error(ENAMETOOLONG, "cannot write in %s", folder.text);
  }
  rmdir(folder.text);
  return error;
}

// The number that stands before the first `label` in the log, or 0.
static int figure_before(const char *log, const char *label) {
  for (const char *at = strstr(log, label); at; at = strstr(at + 1, label)) {
    const char *start = at;
    while (start > log && isdigit((unsigned char)start[-1])) start--;
    if (start < at) return (int)strtol(start, NULL, 10);
  }
  return 0;
}

static bool read_fields(const ByteWriter *fields, KilnBinary *binary) {
  ByteReader in = {.next = fields->bytes, .left = fields->size};
  binary->bytes = unstow_block(&in, &binary->size);
  binary->log = unstow_string(&in);
  if (!binary->log) return false;
  binary->registers = figure_before(binary->log, " registers");
  binary->spill_bytes = figure_before(binary->log, " bytes spill stores");
  return true;
}

static KilnError *obtain(const Ptxas *ptxas, const Command *command, const char *code,
                         ByteWriter *fields, KilnBinary *binary) {
  Digest key;
  TRY(cache_key(ptxas, command, code, &key));
  binary->from_cache = cache_get(&ptxas->cache, &key, fields) && read_fields(fields, binary);
  if (binary->from_cache) return NULL;
  fields->size = 0;
  TRY(assemble_text(ptxas, command, code, fields));
  cache_put(&ptxas->cache, &key, fields->bytes, fields->size);
  read_fields(fields, binary);
  return NULL;
}

KilnError *run_ptxas(const Ptxas *ptxas, const KilnKernel *kernel, const PtxHead *head,
                     const KilnBinary **binary) {
  Command command;
  ByteWriter fields = {0};
  char *options = strdup(ptxas->options);
  OwnedBinary *owned = calloc(1, sizeof *owned);
  KilnError *error =
      options && owned ? start_command(&command, ptxas, head, options) : memory_error();
  if (!error) error = obtain(ptxas, &command, kernel->code, &fields, &owned->public);
  free(options);
  if (error) {
    free(fields.bytes);
    free(owned);
    return error;
  }
  // Moves the cubin to the front, since the driver reads an ELF image in place and aligned.
  owned->public.bytes = memmove(fields.bytes, owned->public.bytes, owned->public.size);
  owned->fields = fields.bytes;
  *binary = &owned->public;
  return NULL;
}

KilnError *kiln_assemble(const KilnKernel *kernel, const KilnToolchain *toolchain,
                         const KilnBinary **binary) {
  *binary = NULL;
  PtxHead head;
  Ptxas ptxas;
  TRY(read_ptx_head(kernel, &head));
  TRY(find_ptxas(toolchain, &head, 0, &ptxas));
  return run_ptxas(&ptxas, kernel, &head, binary);
}

void kiln_binary_free(const KilnBinary *binary) {
  OwnedBinary *owned = (OwnedBinary *)binary;
  if (owned) free(owned->fields);
  free(owned);
}
