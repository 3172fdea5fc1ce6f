// kernel.c: a kernel owns its serialized fields, and its strings point into them. So a kernel from
// the compiler, from a caller and from storage all pass the same checks.
#include "runtime/kernel.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/scalar.h"
#include "runtime/bytes.h"
#include "runtime/error.h"

// Raise the number whenever `put_kernel` changes.
static const char KERNEL_TAG[] = "kiln kernel 3";

enum { MAX_LIST = 1 << 16, MAX_THREADS = 1024, MAX_CLUSTER = 16, MAX_BOX = 1024 };

typedef struct {
  KilnKernel public;
  Guard guard;
  atomic_int references;
  char *fields;
  size_t field_bytes;
} OwnedKernel;

const char *kiln_scalar_name(KilnScalar scalar) {
  return (unsigned)scalar < SCALAR_COUNT ? scalar_info[scalar].signature_name : NULL;
}

const KilnKernel *retain_kernel(const KilnKernel *kernel) {
  atomic_fetch_add(&((OwnedKernel *)kernel)->references, 1);
  return kernel;
}

const Guard *guard_of(const KilnKernel *kernel) { return &((const OwnedKernel *)kernel)->guard; }

void kiln_kernel_free(const KilnKernel *kernel) {
  OwnedKernel *owned = (OwnedKernel *)kernel;
  if (!owned || atomic_fetch_sub(&owned->references, 1) > 1) return;
  free((void *)kernel->parameters);
  free((void *)kernel->remarks);
  free((void *)owned->guard.terms);
  free((void *)owned->guard.windows);
  kiln_kernel_free(kernel->fallback);
  free(owned->fields);
  free(owned);
}

static void put_parameter(ByteWriter *out, const KilnParameter *p) {
  stow_string(out, p->name ? p->name : "");
  int numbers[] = {p->kind,          p->argument,          p->element,   p->dim,
                   p->map.rank,      p->map.swizzle_bytes, p->is_read,   p->is_written,
                   p->map.is_im2col, p->map.has_gaps,      p->is_derived};
  for (int i = 0; i < COUNT_OF(numbers); i++) stow_number(out, numbers[i]);
  for (int i = 0; i < KILN_MAX_RANK; i++) stow_number(out, p->map.box[i]);
}

static void put_kernel(ByteWriter *out, const KilnKernel *k) {
  const char *strings[] = {k->name, k->target, k->code, k->ir, k->report};
  int numbers[] = {
      k->threads,         k->shared_bytes,      k->cluster_blocks ? k->cluster_blocks : 1,
      k->scratch_bytes,   k->scratch_alignment, k->resident_blocks,
      k->parameter_count, k->remark_count};
  for (int i = 0; i < COUNT_OF(strings); i++) stow_string(out, strings[i]);
  for (int i = 0; i < COUNT_OF(numbers); i++) stow_number(out, numbers[i]);
  for (int i = 0; i < k->parameter_count; i++) put_parameter(out, &k->parameters[i]);
  for (int i = 0; i < k->remark_count; i++) {
    stow_string(out, k->remarks[i].path);
    stow_string(out, k->remarks[i].text);
    stow_number(out, k->remarks[i].line);
  }
}

static void put_wide(ByteWriter *out, int64_t number) {
  stow_number(out, (uint32_t)number);
  stow_number(out, (uint32_t)((uint64_t)number >> 32));
}

static void put_guard(ByteWriter *out, const KilnKernel *k, const Guard *guard) {
  stow_number(out, guard->term_count);
  for (const FormulaTerm *t = guard->terms; t < guard->terms + guard->term_count; t++) {
    int numbers[] = {t->op, t->x, t->y};
    for (int i = 0; i < COUNT_OF(numbers); i++) stow_number(out, numbers[i]);
    put_wide(out, t->limits.low);
    put_wide(out, t->limits.high);
  }
  for (int i = 0; i < k->parameter_count; i++) {
    if (!k->parameters[i].is_derived) continue;
    stow_number(out, guard->windows[i].follows_write);
    for (int dim = 0; dim < k->parameters[i].map.rank; dim++) {
      stow_number(out, guard->windows[i].extent[dim]);
      stow_number(out, guard->windows[i].stride[dim]);
    }
  }
}

static int take_between(ByteReader *in, int least, int most) {
  int number = (int)unstow_number(in);
  if (number < least || number > most) in->failed = true;
  return in->failed ? least : number;
}

static const char *take_text(ByteReader *in) {
  const char *text = unstow_string(in);
  if (!text) in->failed = true;
  return text;
}

static KilnParameter take_parameter(ByteReader *in) {
  KilnParameter p = {.name = take_text(in)};
  p.kind = take_between(in, 0, KILN_PARAMETER_PROGRAMS);
  bool is_fed = p.kind < KILN_PARAMETER_SCRATCH;
  int argument = take_between(in, is_fed ? 0 : -1, MAX_LIST);
  p.argument = is_fed ? argument : -1;
  p.element = take_between(in, 0, SCALAR_COUNT - 1);
  p.dim = take_between(in, 0, p.kind == KILN_PARAMETER_PROGRAMS ? 2 : KILN_MAX_RANK - 1);
  p.map.rank = take_between(in, 0, KILN_MAX_RANK);
  p.map.swizzle_bytes = take_between(in, 0, 128);
  p.is_read = take_between(in, 0, 1);
  p.is_written = take_between(in, 0, 1);
  p.map.is_im2col = take_between(in, 0, 1);
  p.map.has_gaps = take_between(in, 0, 1);
  p.is_derived = take_between(in, 0, p.kind == KILN_PARAMETER_TENSOR_MAP);
  for (int i = 0; i < KILN_MAX_RANK; i++) p.map.box[i] = take_between(in, 0, MAX_BOX);
  return p;
}

static KilnError *take_kernel(ByteReader *in, KilnKernel *k) {
  k->name = take_text(in);
  k->target = take_text(in);
  k->code = take_text(in);
  k->ir = unstow_string(in);
  k->report = unstow_string(in);
  k->threads = take_between(in, 1, MAX_THREADS);
  k->shared_bytes = take_between(in, 0, INT32_MAX);
  k->cluster_blocks = take_between(in, 1, MAX_CLUSTER);
  k->scratch_bytes = take_between(in, 0, INT32_MAX);
  k->scratch_alignment = take_between(in, 0, INT32_MAX);
  k->resident_blocks = take_between(in, 0, MAX_THREADS);
  k->parameter_count = take_between(in, 0, MAX_LIST);
  k->remark_count = take_between(in, 0, MAX_LIST);

  KilnParameter *parameters = calloc(k->parameter_count + 1, sizeof *parameters);
  KilnRemark *remarks = calloc(k->remark_count + 1, sizeof *remarks);
  k->parameters = parameters;
  k->remarks = remarks;
  if (!parameters || !remarks) return memory_error();
  for (int i = 0; i < k->parameter_count; i++) {
    parameters[i] = take_parameter(in);
    if (parameters[i].argument >= k->argument_count) k->argument_count = parameters[i].argument + 1;
  }
  for (int i = 0; i < k->remark_count; i++) {
    remarks[i].path = unstow_string(in);
    remarks[i].text = take_text(in);
    remarks[i].line = take_between(in, 0, INT32_MAX);
  }
  return NULL;
}

static int64_t take_wide(ByteReader *in) {
  uint64_t low = unstow_number(in);
  return (int64_t)(low | (uint64_t)unstow_number(in) << 32);
}

static KilnError *take_guard(ByteReader *in, const KilnKernel *k, Guard *guard) {
  int count = take_between(in, 1, MAX_FORMULA_TERMS);
  FormulaTerm *terms = calloc(count, sizeof *terms);
  Window *windows = calloc(k->parameter_count + 1, sizeof *windows);
  *guard = (Guard){terms, count, windows, NULL};
  if (!terms || !windows) return memory_error();
  for (FormulaTerm *t = terms; t < terms + count; t++) {
    t->op = (int32_t)unstow_number(in);
    t->x = (int32_t)unstow_number(in);
    t->y = (int32_t)unstow_number(in);
    t->limits.low = take_wide(in);
    t->limits.high = take_wide(in);
  }
  for (int i = 0; i < k->parameter_count; i++) {
    if (!k->parameters[i].is_derived) continue;
    windows[i].follows_write = take_between(in, 0, 1);
    for (int dim = 0; dim < k->parameters[i].map.rank; dim++) {
      windows[i].extent[dim] = take_between(in, 0, count - 1);
      windows[i].stride[dim] = take_between(in, 0, count - 1);
    }
  }
  if (!formula_is_valid(terms, count, FIRST_PARAMETER_INPUT + k->parameter_count))
    in->failed = true;
  return NULL;
}

enum { MOST_FALLBACKS = 2 }; // one behind the other

static KilnError *read_kernel(const void *bytes, size_t size, int fallbacks,
                              const KilnKernel **kernel);

// The fields are a kernel and, if anything follows, its guard and then its fallback.
static KilnError *take_fields(OwnedKernel *owned, int fallbacks) {
  KilnKernel *k = &owned->public;
  ByteReader in = {.next = owned->fields, .left = owned->field_bytes};
  TRY(take_kernel(&in, k));
  if (in.left && !in.failed && fallbacks) {
    TRY(take_guard(&in, k, &owned->guard));
    if (!in.failed) TRY(read_kernel(in.next, in.left, fallbacks - 1, &k->fallback));
    if (k->fallback && k->fallback->argument_count == k->argument_count) return NULL;
    in.failed = true;
  }
  for (int i = 0; i < k->parameter_count; i++) in.failed |= k->parameters[i].is_derived;
  if (!in.failed && !in.left) return NULL;
  return new_error(KILN_ERROR_USAGE, "the kernel's description lacks its name, target or code, or "
                                     "has a size, count or parameter that is out of range");
}

// Takes over the writer's bytes.
static KilnError *adopt_fields(ByteWriter fields, int fallbacks, const KilnKernel **kernel) {
  OwnedKernel *owned = fields.failed ? NULL : calloc(1, sizeof *owned);
  if (!owned) {
    free(fields.bytes);
    return memory_error();
  }
  atomic_init(&owned->references, 1);
  owned->fields = fields.bytes;
  owned->field_bytes = fields.size;
  KilnError *error = take_fields(owned, fallbacks);
  if (error) kiln_kernel_free(&owned->public);
  else *kernel = &owned->public;
  return error;
}

static KilnError *read_kernel(const void *bytes, size_t size, int fallbacks,
                              const KilnKernel **kernel) {
  ByteWriter fields = {0};
  stow_bytes(&fields, bytes, size);
  return adopt_fields(fields, fallbacks, kernel);
}

KilnError *import_guarded(const KilnKernel *description, const Guard *guard,
                          const KilnKernel **kernel) {
  ByteWriter fields = {0};
  put_kernel(&fields, description);
  for (; description->fallback; description = description->fallback, guard = guard->next) {
    put_guard(&fields, description, guard);
    put_kernel(&fields, description->fallback);
  }
  return adopt_fields(fields, MOST_FALLBACKS, kernel);
}

KilnError *kiln_import(const KilnKernel *description, const KilnKernel **kernel) {
  *kernel = NULL;
  if (description->fallback)
    return new_error(KILN_ERROR_USAGE, "a kernel with a fallback is copied with kiln_serialize");
  return import_guarded(description, NULL, kernel);
}

KilnError *kiln_serialize(const KilnKernel *kernel, void **bytes, size_t *size) {
  const OwnedKernel *owned = (const OwnedKernel *)kernel;
  ByteWriter out = {0};
  stow_string(&out, KERNEL_TAG);
  stow_bytes(&out, owned->fields, owned->field_bytes);
  stow_checksum(&out);
  if (out.failed) free(out.bytes);
  *bytes = out.failed ? NULL : out.bytes;
  *size = out.failed ? 0 : out.size;
  return out.failed ? memory_error() : NULL;
}

KilnError *kiln_deserialize(const void *bytes, size_t size, const KilnKernel **kernel) {
  *kernel = NULL;
  ByteReader in = open_record(bytes, size, KERNEL_TAG);
  if (in.failed)
    return new_error(KILN_ERROR_USAGE, "the bytes are damaged, or not of the format \"%s\"",
                     KERNEL_TAG);
  return read_kernel(in.next, in.left, MOST_FALLBACKS, kernel);
}
