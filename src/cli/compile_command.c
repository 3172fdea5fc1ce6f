// compile_command.c: `kiln compile` and `kiln inspect`.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

enum { MAX_TARGETS = 16 };

// Standard output may be carrying the code.
static void show_static_print(void *user, const char *line) {
  (void)user;
  fprintf(stderr, "%s\n", line);
}

KilnSource requested_source(const Request *request) {
  if (!request->word_count) quit(STATUS_USAGE, "name a kernel, as FILE.py:KERNEL");
  const char *word = request->words[0], *colon = strrchr(word, ':');
  if (!colon || colon == word || !colon[1])
    quit(STATUS_USAGE, "\"%s\" is not of the form FILE.py:KERNEL", word);
  return (KilnSource){.path = format_text("%.*s", (int)(colon - word), word),
                      .kernel = colon + 1,
                      .signature = request->signature,
                      .print = show_static_print};
}

unsigned launch_flags(const Request *request) {
  return request->unchecked ? 0 : KILN_CHECKED_LAUNCH | KILN_DERIVED_MAPS;
}

static void report(const KilnKernel *kernel) {
  fprintf(stderr, "%s for %s: %d threads, %d bytes of shared memory\n", kernel->name,
          kernel->target, kernel->threads, kernel->shared_bytes);
  for (const KilnRemark *r = kernel->remarks; r < kernel->remarks + kernel->remark_count; r++) {
    if (r->path) fprintf(stderr, "%s:%d: ", r->path, r->line);
    fprintf(stderr, "remark: %s\n", r->text);
  }
}

static const KilnKernel *compile_for(const Request *request, const char *target, unsigned flags) {
  if (request->word_count > 1)
    quit(STATUS_USAGE, "name one kernel, and not \"%s\" too", request->words[1]);
  KilnSource source = requested_source(request);
  KilnOptions options = request->options;
  options.target = target;
  options.flags |= flags;
  const KilnKernel *kernel;
  check(kiln_compile(&source, &options, &kernel));
  if (request->verbose) report(kernel);
  return kernel;
}

static void write_code(const Request *request) {
  const char *code = compile_for(request, request->options.target, 0)->code;
  save_file(request->output, code, strlen(code));
}

static void write_ir(const Request *request) {
  const char *ir = compile_for(request, request->options.target, KILN_KEEP_IR)->ir;
  save_file(request->output, ir, strlen(ir));
}

// The kernel that a launch would run, which may rest on premises.
static void write_gluon(const Request *request) {
  const char *source =
      compile_for(request, request->options.target, KILN_EJECT | KILN_DERIVED_MAPS)->ir;
  save_file(request->output, source, strlen(source));
}

static void write_binary(const Request *request) {
  if (!request->output && isatty(STDOUT_FILENO))
    quit(STATUS_USAGE, "a binary is not text: name a file with -o");
  const KilnBinary *binary;
  check(kiln_assemble(compile_for(request, request->options.target, 0), NULL, &binary));
  if (request->verbose) fputs(binary->log, stderr);
  save_file(request->output, binary->bytes, binary->size);
}

static void write_c(const Request *request) {
  if (!request->output) quit(STATUS_USAGE, "--emit c writes OUT.c and OUT.h: give OUT with -o");
  const KilnKernel *kernels[MAX_TARGETS];
  int count = 0;
  char *names = format_text("%s", request->options.target ? request->options.target : ""), *rest;
  for (char *name = strtok_r(names, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
    if (count == MAX_TARGETS) quit(STATUS_USAGE, "there are more than %d targets", MAX_TARGETS);
    kernels[count++] = compile_for(request, name, 0);
  }
  if (!count) kernels[count++] = compile_for(request, NULL, 0);

  char *stem = format_text("%s", request->output), *dot = strrchr(stem, '.');
  if (dot && (strcmp(dot, ".c") == 0 || strcmp(dot, ".h") == 0)) *dot = '\0';
  emit_c(stem, request->name ? request->name : kernels[0]->name, kernels, count);
}

void compile_command(const Request *request) {
  static const struct {
    const char *name;
    void (*write)(const Request *request);
  } forms[] = {{"ptx", write_code},     {"llir", write_code}, {"cubin", write_binary},
               {"hsaco", write_binary}, {"ir", write_ir},     {"gluon", write_gluon},
               {"c", write_c}};
  for (int i = 0; i < COUNT_OF(forms); i++) {
    if (strcmp(forms[i].name, request->emit ? request->emit : "ptx") != 0) continue;
    forms[i].write(request);
    return;
  }
  quit(STATUS_USAGE, "--emit takes ir, gluon, ptx, cubin, llir, hsaco or c, not \"%s\"",
       request->emit);
}

void inspect_command(const Request *request) {
  char *page;
  unsigned flags = launch_flags(request) | KILN_KEEP_REPORT;
  check(kiln_inspect(compile_for(request, request->options.target, flags), NULL, &page));
  save_file(request->output, page, strlen(page));
}
