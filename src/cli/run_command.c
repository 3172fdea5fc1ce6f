// run_command.c: `kiln run`. Arrays go from .npy files to the device, and back if they changed.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/npy.h"

typedef struct {
  const char *path;
  struct stat identity;
  char *bytes; // the whole file
  size_t size;
  NpyArray npy;
  void *memory; // on the device
} Array;

// NAME=VALUE, where an array's value is PATH.npy[:ELEMENT][[BLOCK][,LAYOUT]].
typedef struct {
  const char *name, *text;
  Array *array;
  const char *element, *block;
  KilnDescriptor descriptor;
} Binding;

typedef struct {
  const KilnDevice *device;
  Binding *bindings;
  Array *arrays;
  KilnBuffer *buffers; // one for each array
  int binding_count, array_count;
} Run;

// A file that is named twice is one array, so that a kernel can work in place.
static Array *load_array(Run *run, const char *path, const char *name) {
  Array *array = &run->arrays[run->array_count];
  *array = (Array){.path = path};
  if (stat(path, &array->identity) != 0)
    quit(STATUS_FAILED, "cannot open %s: %s", path, strerror(errno));
  for (Array *other = run->arrays; other < array; other++)
    if (other->identity.st_dev == array->identity.st_dev &&
        other->identity.st_ino == array->identity.st_ino)
      return other;
  array->bytes = load_file(path, &array->size);
  const char *trouble = parse_npy(array->bytes, array->size, &array->npy);
  if (trouble) quit(STATUS_FAILED, "cannot use %s: %s", path, trouble);
  size_t size = array->npy.data_bytes;
  check(kiln_allocate(run->device, size, &array->memory));
  check(kiln_copy(run->device, array->memory, array->bytes + array->npy.data_offset, size));
  run->buffers[run->array_count++] =
      (KilnBuffer){.start = array->memory, .size = size, .name = name};
  return array;
}

static const char *end_of_npy_path(const char *text) {
  for (const char *at = strstr(text, ".npy"); at; at = strstr(at + 1, ".npy"))
    if (at[4] == '\0' || at[4] == ':' || at[4] == '[') return at + 4;
  return NULL;
}

static Binding parse_binding(Run *run, const char *word) {
  const char *equals = strchr(word, '=');
  if (!equals || equals == word || !equals[1])
    quit(STATUS_USAGE, "\"%s\" is not of the form NAME=VALUE", word);
  Binding b = {.name = format_text("%.*s", (int)(equals - word), word), .text = equals + 1};
  const char *rest = end_of_npy_path(b.text);
  if (!rest) return b;
  b.array = load_array(run, format_text("%.*s", (int)(rest - b.text), b.text), b.name);
  b.block = strchr(rest, '[');
  b.element = *rest == ':' ? format_text("%.*s", (int)strcspn(rest + 1, "["), rest + 1)
                           : b.array->npy.element;
  return b;
}

static const char *derive_signature(const Run *run) {
  Draft out;
  open_draft(&out);
  for (const Binding *b = run->bindings; b < run->bindings + run->binding_count; b++) {
    if (b->array && !b->element)
      quit(STATUS_USAGE, "%s holds raw bytes: name their type, as in %s:bf16", b->array->path,
           b->array->path);
    fprintf(out.stream, "%s%s=", b == run->bindings ? "" : ", ", b->name);
    if (!b->array) fputs(b->text, out.stream);
    else if (b->block) fprintf(out.stream, "tensordesc<%s%s>", b->element, b->block);
    else fprintf(out.stream, "*%s:16", b->element);
  }
  close_draft(&out);
  return out.bytes;
}

static KilnArgument number_argument(const Binding *b) {
  KilnArgument argument = {KILN_ARGUMENT_INTEGER, {.integer = strcmp(b->text, "True") == 0}};
  if (argument.as.integer || strcmp(b->text, "False") == 0) return argument;
  char *end;
  int base = strpbrk(b->text, "xX") ? 16 : 10;
  errno = 0;
  argument.as.integer =
      b->text[0] == '-' ? strtoll(b->text, &end, base) : (int64_t)strtoull(b->text, &end, base);
  if (!*end && errno) quit(STATUS_USAGE, "%s=%s does not fit in 64 bits", b->name, b->text);
  if (!*end) return argument;
  argument = (KilnArgument){KILN_ARGUMENT_REAL, {.real = strtod(b->text, &end)}};
  if (*end) quit(STATUS_USAGE, "`%s` takes a number, not \"%s\"", b->name, b->text);
  return argument;
}

static KilnArgument descriptor_argument(Binding *b) {
  const NpyArray *npy = &b->array->npy;
  if (npy->rank < 1 || npy->rank > KILN_MAX_RANK || (npy->column_major && npy->rank > 1))
    quit(STATUS_USAGE, "descriptor `%s` needs a row-major array of 1 to %d dimensions", b->name,
         KILN_MAX_RANK);
  b->descriptor = (KilnDescriptor){.base = b->array->memory, .rank = npy->rank};
  uint64_t stride = 1;
  for (int dim = npy->rank - 1; dim >= 0; stride *= (uint64_t)npy->shape[dim--]) {
    b->descriptor.shape[dim] = npy->shape[dim];
    b->descriptor.strides[dim] = (int64_t)stride;
  }
  return (KilnArgument){KILN_ARGUMENT_DESCRIPTOR, {.descriptor = &b->descriptor}};
}

// The digits in a type's name give its width: 16 in "bf16", 8 in "fp8e5".
static void check_element(const Binding *b, KilnScalar expected) {
  const char *name = kiln_scalar_name(expected);
  long bytes = (strtol(name + strcspn(name, "123456789"), NULL, 10) + 7) / 8;
  if (bytes != b->array->npy.element_bytes || (b->element && strcmp(b->element, name) != 0))
    quit(STATUS_USAGE, "`%s` is to hold %s, and %s does not", b->name, name, b->array->path);
}

static KilnArgument bind_parameter(Run *run, const KilnParameter *p) {
  Binding *b = run->bindings, *end = b + run->binding_count;
  while (b < end && strcmp(b->name, p->name) != 0) b++;
  if (b == end) quit(STATUS_USAGE, "give the kernel's parameter a value, as %s=VALUE", p->name);
  if (p->kind == KILN_PARAMETER_SCALAR) return number_argument(b);
  if (!b->array) quit(STATUS_USAGE, "`%s` takes a .npy file, not \"%s\"", b->name, b->text);
  if (p->kind == KILN_PARAMETER_POINTER || p->kind == KILN_PARAMETER_TENSOR_MAP)
    check_element(b, p->element);
  if (p->kind != KILN_PARAMETER_POINTER) return descriptor_argument(b);
  return (KilnArgument){KILN_ARGUMENT_POINTER, {.pointer = b->array->memory}};
}

static KilnArgument *bind_arguments(Run *run, const KilnKernel *kernel) {
  KilnArgument *arguments = check_memory(calloc(kernel->argument_count + 1, sizeof *arguments));
  for (int i = 0; i < kernel->parameter_count; i++) {
    const KilnParameter *p = &kernel->parameters[i];
    if (p->argument < 0 || p->is_derived) continue;
    // A descriptor also serves the parameter that takes just its base.
    if (arguments[p->argument].kind != KILN_ARGUMENT_DESCRIPTOR)
      arguments[p->argument] = bind_parameter(run, p);
  }
  return arguments;
}

static void write_back(const Run *run, Array *array) {
  size_t size = array->npy.data_bytes;
  char *before = array->bytes + array->npy.data_offset, *after = check_memory(malloc(size + 1));
  check(kiln_copy(run->device, after, array->memory, size));
  if (memcmp(before, after, size) != 0) {
    memcpy(before, after, size);
    save_file(array->path, array->bytes, array->size);
  }
  free(after);
}

static Run prepare_run(const Request *request) {
  Run run = {.bindings = check_memory(calloc(request->word_count, sizeof(Binding))),
             .arrays = check_memory(calloc(request->word_count, sizeof(Array))),
             .buffers = check_memory(calloc(request->word_count, sizeof(KilnBuffer)))};
  if (request->options.target) setenv("KILN_TARGET", request->options.target, true);
  check(kiln_device_open(KILN_DEFAULT_DEVICE, &run.device));
  for (int i = 1; i < request->word_count; i++)
    run.bindings[run.binding_count++] = parse_binding(&run, request->words[i]);
  return run;
}

void run_command(const Request *request) {
  KilnSource source = requested_source(request);
  if (!request->grid) quit(STATUS_USAGE, "`kiln run` needs --grid X[,Y,Z]");
  int64_t grid[3] = {1, 1, 1};
  parse_extents(request->grid, "--grid", grid, 3);
  Run run = prepare_run(request);
  source.numbers_are_samples = !source.signature;
  if (!source.signature) source.signature = derive_signature(&run);
  KilnOptions options = request->options;
  options.flags |= launch_flags(request);
  if (!options.target) options.target = run.device->target.name;

  const KilnKernel *kernel;
  const KilnFunction *function;
  check(kiln_compile(&source, &options, &kernel));
  check(kiln_load(run.device, kernel, NULL, &function));
  KilnLaunch launch = {
      .grid = {(uint32_t)grid[0], (uint32_t)grid[1], (uint32_t)grid[2]},
      .simulation = &(KilnSimulation){.buffers = run.buffers, .buffer_count = run.array_count}};
  check(kiln_launch(function, &launch, bind_arguments(&run, kernel), kernel->argument_count));
  check(kiln_synchronize(run.device, NULL));
  for (int i = 0; i < run.array_count; i++) write_back(&run, &run.arrays[i]);
}
