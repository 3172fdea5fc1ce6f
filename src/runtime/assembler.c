// assembler.c: code to binary. A result is the binary and the assembler's log, as two fields.
#include "runtime/assembler.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/error.h"
#include "runtime/process.h"

enum { MAX_COMMAND = 64 };
static const size_t MAX_BINARY_BYTES = (size_t)1 << 30;
static const char ELF_MAGIC[4] = {0x7f, 'E', 'L', 'F'};

typedef struct {
  const char *words[MAX_COMMAND];
  int count;
  char chip_option[32];
} Command;

typedef struct {
  KilnBinary public;
  char *fields;
} OwnedBinary;

// All of the command but its files. It points into `options`, which it cuts into words.
static KilnError *start_command(Command *command, const Assembler *assembler, char *options) {
  const char *path = assembler->path.text, *target = assembler->head.target;
  if (assembler->head.is_ptx) {
    *command = (Command){.words = {path, "-v", "-lineinfo", "--gpu-name", target}};
  } else {
    *command = (Command){.words = {path, "-target", "amdgcn-amd-amdhsa", command->chip_option,
                                   "-O3", "-nogpulib", "-mcode-object-version=5",
                                   "-Rpass-analysis=kernel-resource-usage", "-x", "ir"}};
    snprintf(command->chip_option, sizeof command->chip_option, "-mcpu=%s", target);
  }
  while (command->words[command->count]) command->count++;
  char *rest;
  for (char *word = strtok_r(options, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
    if (command->count == MAX_COMMAND - 4)
      return new_error(KILN_ERROR_USAGE, "too many options for the assembler: %s",
                       assembler->options);
    command->words[command->count++] = word;
  }
  return NULL;
}

static KilnError *cache_key(const Assembler *assembler, const Command *command, const char *code,
                            Digest *key) {
  ByteWriter inputs = {0};
  stow_string(&inputs, "kiln binary 1");
  stow_block(&inputs, &assembler->identity, sizeof assembler->identity);
  for (int i = 1; i < command->count; i++) stow_string(&inputs, command->words[i]);
  stow_string(&inputs, code);
  if (!inputs.failed) *key = sha256(inputs.bytes, inputs.size);
  free(inputs.bytes);
  return inputs.failed ? memory_error() : NULL;
}

static KilnError *assemble_file(const Assembler *assembler, Command command, const Path *input,
                                const Path *output, ByteWriter *fields) {
  command.words[command.count++] = input->text;
  command.words[command.count++] = "-o";
  command.words[command.count++] = output->text;
  ByteWriter log = {0}, image = {0};
  KilnError *error = run_program(command.words, assembler->time_limit, &log);
  if (!error && access(output->text, F_OK) == 0)
    error = read_whole_file(output->text, MAX_BINARY_BYTES, &image);
  if (!error && (image.size < sizeof ELF_MAGIC || memcmp(image.bytes, ELF_MAGIC, 4) != 0))
    error =
        new_error(KILN_ERROR_ASSEMBLER, "%s wrote no binary\n%s", assembler->path.text, log.bytes);
  if (!error) {
    stow_block(fields, image.bytes, image.size);
    stow_string(fields, log.bytes);
  }
  free(log.bytes);
  free(image.bytes);
  return error || !fields->failed ? error : memory_error();
}

static KilnError *assemble_text(const Assembler *assembler, const Command *command,
                                const char *code, ByteWriter *fields) {
  const char *temporary = setting("TMPDIR") ? setting("TMPDIR") : "/tmp";
  Path folder, input, output;
  if (!join_path(&folder, temporary, "kiln-XXXXXX") || !mkdtemp(folder.text))
    return errno_error(errno, "cannot make a folder in %s", temporary);
  KilnError *error;
  if (join_path(&input, folder.text, assembler->head.is_ptx ? "kernel.ptx" : "kernel.ll") &&
      join_path(&output, folder.text, "kernel.o")) {
    error = replace_file(input.text, code, strlen(code));
    if (!error) error = assemble_file(assembler, *command, &input, &output, fields);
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

static int figure_after(const char *log, const char *label) {
  const char *at = strstr(log, label);
  return at ? (int)strtol(at + strlen(label), NULL, 10) : 0;
}

static bool read_fields(const CodeHead *head, const ByteWriter *fields, KilnBinary *binary) {
  ByteReader in = {.next = fields->bytes, .left = fields->size};
  binary->bytes = unstow_block(&in, &binary->size);
  binary->log = unstow_string(&in);
  if (!binary->log) return false;
  if (head->is_ptx) {
    binary->registers = figure_before(binary->log, " registers");
    binary->spill_bytes = figure_before(binary->log, " bytes spill stores");
  } else {
    binary->registers =
        figure_after(binary->log, " VGPRs: ") + figure_after(binary->log, " AGPRs: ");
    binary->spill_bytes = 4 * figure_after(binary->log, " VGPRs Spill: ");
  }
  return true;
}

static KilnError *obtain(const Assembler *assembler, const Command *command, const char *code,
                         ByteWriter *fields, KilnBinary *binary) {
  Digest key;
  TRY(cache_key(assembler, command, code, &key));
  binary->from_cache =
      cache_get(&assembler->cache, &key, fields) && read_fields(&assembler->head, fields, binary);
  if (binary->from_cache) return NULL;
  fields->size = 0;
  TRY(assemble_text(assembler, command, code, fields));
  cache_put(&assembler->cache, &key, fields->bytes, fields->size);
  read_fields(&assembler->head, fields, binary);
  return NULL;
}

// ptxas may take a few registers too many for one more block, or answer spills by giving a kernel
// the fewest. It is then told how many blocks to plan for, and the better binary is kept.
static void ask_again(const Assembler *assembler, Command command, const char *code,
                      ByteWriter *fields, KilnBinary *binary) {
  enum { FEW_SPILLED_BYTES = 8, MANY_SPILLED_BYTES = 256, FEWEST_REGISTERS = 40 };
  bool gave_up = assembler->head.is_ptx && binary->registers <= FEWEST_REGISTERS &&
                 binary->spill_bytes >= MANY_SPILLED_BYTES;
  int blocks = gave_up ? 1 : blocks_within_reach(code, binary->registers);
  if (!blocks || *assembler->options) return;
  char option[32];
  snprintf(option, sizeof option, "--minnctapersm=%d", blocks);
  command.words[command.count++] = option;
  ByteWriter other_fields = {0};
  KilnBinary other = {0};
  KilnError *error = obtain(assembler, &command, code, &other_fields, &other);
  bool is_better =
      gave_up ? other.spill_bytes < binary->spill_bytes
              : other.registers < binary->registers && other.spill_bytes <= FEW_SPILLED_BYTES;
  is_better = is_better && !error && !strstr(other.log, "(C75");
  kiln_error_free(error);
  free(is_better ? fields->bytes : other_fields.bytes);
  if (!is_better) return;
  *fields = other_fields;
  *binary = other;
}

// ptxas names a line of the PTX, or none. Its author, who may have written that inline, needs their
// own.
static KilnError *place_refusal(KilnError *refusal, const char *code) {
  if (refusal->kind != KILN_ERROR_ASSEMBLER) return refusal;
  Path path;
  int line = find_source_line(code, figure_after(refusal->cause, ".ptx, line "), &path);
  if (!line) return refusal;
  char message[3 * MAX_PATH_BYTES];
  snprintf(message, sizeof message, "%s:%d: %s", path.text, line, refusal->message);
  KilnError draft = *refusal;
  draft.message = message;
  draft.path = path.text;
  draft.line = line;
  KilnError *placed = copy_error(&draft);
  kiln_error_free(refusal);
  return placed;
}

KilnError *run_assembler(const Assembler *assembler, const KilnKernel *kernel,
                         const KilnBinary **binary) {
  Command command;
  ByteWriter fields = {0};
  char *options = strdup(assembler->options);
  OwnedBinary *owned = calloc(1, sizeof *owned);
  KilnError *error =
      options && owned ? start_command(&command, assembler, options) : memory_error();
  if (!error) error = obtain(assembler, &command, kernel->code, &fields, &owned->public);
  if (!error) ask_again(assembler, command, kernel->code, &fields, &owned->public);
  free(options);
  if (error) {
    free(fields.bytes);
    free(owned);
    return place_refusal(error, kernel->code);
  }
  // Moves the image to the front, since the driver reads an ELF image in place and aligned.
  owned->public.bytes = memmove(fields.bytes, owned->public.bytes, owned->public.size);
  owned->fields = fields.bytes;
  *binary = &owned->public;
  return NULL;
}

KilnError *kiln_assemble(const KilnKernel *kernel, const KilnToolchain *toolchain,
                         const KilnBinary **binary) {
  *binary = NULL;
  CodeHead head;
  Assembler assembler;
  TRY(read_code_head(kernel, &head));
  TRY(find_assembler(toolchain, &head, 0, &assembler));
  return run_assembler(&assembler, kernel, binary);
}

void kiln_binary_free(const KilnBinary *binary) {
  OwnedBinary *owned = (OwnedBinary *)binary;
  if (owned) free(owned->fields);
  free(owned);
}
