// compile.c: one compilation, from the caller's options to a kernel that outlives its arena.
#include <stdlib.h>
#include <string.h>

#include "api/passes.h"
#include "api/targets.h"
#include "inspect/inspect.h"
#include "ir/build.h"
#include "lang/lang.h"
#include "runtime/error.h"
#include "runtime/files.h"
#include "runtime/kernel.h"

#define SAME_SCALAR(id, ...) _Static_assert((int)KILN_##id == SCALAR_##id, #id);
KILN_SCALARS(SAME_SCALAR)
_Static_assert((int)KILN_PARAMETER_PROGRAMS == PARAMETER_PROGRAMS, "the kinds are listed alike");
_Static_assert((int)KILN_MAX_RANK == MAX_MAP_RANK, "a box is copied whole");

enum { DEFAULT_WARPS = 4, DEFAULT_STAGES = 3, MAX_STAGES = 64, MAX_CLUSTER = 16 };
enum { MAX_THREAD_REGISTERS = 256 };

typedef struct {
  const Program *program;
  const KilnOptions *request;
  const Chip *chip;
  // The rest is in the arena.
  Kernel *kernel; // being finished
  KilnKernel description;
  Guard guard;
} Compilation;

static bool power_of_two(int n) { return n > 0 && (n & (n - 1)) == 0; }

static Options settle_options(Context *ctx, const Chip *chip, const KilnOptions *request) {
  unsigned flags = request->flags;
  Options options = {
      .warps = request->warps ? request->warps : DEFAULT_WARPS,
      .stages = request->stages ? request->stages : DEFAULT_STAGES,
      .cluster_blocks = request->cluster_blocks ? request->cluster_blocks : 1,
      .max_registers = request->max_registers,
      .debug = flags & KILN_DEBUG,
      .sanitize_overflow = !(flags & KILN_ALLOW_OVERFLOW),
      .default_precision =
          request->dot_precision ? request->dot_precision : getenv("TRITON_F32_DEFAULT"),
      .fuse_floats = !(flags & KILN_NO_FUSION),
      .auto_sync = !(flags & KILN_NO_AUTO_SYNC) && !setting_is("KILN_AUTO_SYNC", "0"),
      .may_assume = flags & (KILN_CHECKED_LAUNCH | KILN_DERIVED_MAPS),
      .may_guess = flags & (KILN_CHECKED_LAUNCH | KILN_DERIVED_MAPS),
      .may_assert = !(flags & (KILN_CHECKED_LAUNCH | KILN_DERIVED_MAPS)),
      .may_add_parameters = flags & KILN_DERIVED_MAPS,
      .is_ejected = flags & KILN_EJECT,
      .wide_addresses = flags & KILN_WIDE_ADDRESSES || setting_is("KILN_WIDE_ADDRESSES", "1"),
      .line_info = !(flags & KILN_NO_LINE_INFO),
      .verify = flags & KILN_VERIFY || setting_is("KILN_VERIFY", "1"),
  };
  if (!power_of_two(options.warps))
    fail_as(ctx, FAILURE_USAGE, NULL, "num_warps must be a power of 2, not %d", options.warps);
  if (options.warps > chip->max_threads / chip->warp_size)
    fail_resources(ctx, NULL, "threads", (int64_t)options.warps * chip->warp_size,
                   chip->max_threads);
  if (options.stages < 1 || options.stages > MAX_STAGES)
    fail_as(ctx, FAILURE_USAGE, NULL, "num_stages must be from 1 to %d, not %d", MAX_STAGES,
            options.stages);
  if (!power_of_two(options.cluster_blocks) || options.cluster_blocks > MAX_CLUSTER)
    fail_as(ctx, FAILURE_USAGE, NULL, "num_ctas must be a power of 2 up to %d, not %d", MAX_CLUSTER,
            options.cluster_blocks);
  if (options.cluster_blocks > 1 && !chip_has(chip, FEATURE_CLUSTERS))
    fail_as(ctx, FAILURE_USAGE, NULL,
            "num_ctas > 1 requires NVIDIA SM90+ (Hopper): %s has no clusters", chip->name);
  if (options.max_registers < 0 || options.max_registers > MAX_THREAD_REGISTERS)
    fail_as(ctx, FAILURE_USAGE, NULL, "maxnreg must be at most %d, not %d", MAX_THREAD_REGISTERS,
            options.max_registers);
  return options;
}

static const KilnParameter *describe_parameters(Context *ctx, const KernelRecord *record) {
  KilnParameter *described = NEW_ARRAY(ctx, KilnParameter, record->parameters.count);
  for (int i = 0; i < record->parameters.count; i++) {
    const Parameter *p = &record->parameters.items[i];
    described[i] = (KilnParameter){
        .kind = (KilnParameterKind)p->kind,
        .name = p->name,
        .argument = p->argument,
        .element = (KilnScalar)p->element,
        .dim = p->dim,
        .is_derived = p->window.is_present,
        .is_read = p->is_read,
        .is_written = p->is_written,
        .map = {.rank = p->map.rank,
                .swizzle_bytes = p->map.swizzle_bytes,
                .is_im2col = p->map.is_im2col,
                .has_gaps = p->map.has_gaps},
    };
    memcpy(described[i].map.box, p->map.box, sizeof p->map.box);
  }
  return described;
}

static const KilnRemark *describe_remarks(const Kernel *kernel) {
  KilnRemark *described = NEW_ARRAY(kernel->ctx, KilnRemark, kernel->remarks.count);
  for (int i = 0; i < kernel->remarks.count; i++) {
    const Remark *remark = &kernel->remarks.items[i];
    described[i].text = remark->text;
    if (!remark->at) continue;
    described[i].path = remark->at->source->path;
    described[i].line = remark->at->line;
  }
  return described;
}

static KilnKernel describe_kernel(const Kernel *kernel, const char *code) {
  const KernelRecord *record = &kernel->record;
  return (KilnKernel){
      .name = record->name,
      .target = kernel->chip->name,
      .code = code,
      .parameters = describe_parameters(kernel->ctx, record),
      .parameter_count = record->parameters.count,
      .remarks = describe_remarks(kernel),
      .remark_count = kernel->remarks.count,
      .threads = record->threads,
      .shared_bytes = record->shared_bytes,
      .cluster_blocks = record->cluster_blocks,
      .resident_blocks = record->resident_blocks,
      .scratch_bytes = record->scratch_bytes,
      .scratch_alignment = record->scratch_alignment,
  };
}

static Guard describe_guard(const Kernel *kernel, const Guard *next) {
  const KernelRecord *record = &kernel->record;
  Window *windows = NEW_ARRAY(kernel->ctx, Window, record->parameters.count);
  for (int i = 0; i < record->parameters.count; i++)
    windows[i] = record->parameters.items[i].window;
  return (Guard){record->premises.items, record->premises.count, windows, next};
}

static void finish_kernel(Context *ctx, void *state) {
  Compilation *c = state;
  Text code = {.ctx = ctx}, ir = {.ctx = ctx}, report = {.ctx = ctx};
  bool ejects = c->kernel->options.is_ejected;
  run_passes(c->kernel, &code, ejects ? &ir : NULL);
  c->description = describe_kernel(c->kernel, text_string(&code));
  if (c->request->flags & KILN_KEEP_IR && !ejects) print_kernel(&ir, c->kernel);
  if (ir.length) c->description.ir = text_string(&ir);
  if (c->request->flags & KILN_KEEP_REPORT) {
    write_report(&report, c->kernel, c->description.code);
    c->description.report = text_string(&report);
  }
}

// The front end's result is kept aside in case the passes take premises. It is then finished
// without guesses if there were any, and else without premises. That also serves alone where the
// first code needs more than the chip has.
static void finish_with_fallback(Context *ctx, Compilation *c) {
  Compilation *next = duplicate(ctx, c, sizeof *c);
  next->kernel = clone_kernel(c->kernel);
  bool finished = protect(ctx, finish_kernel, c);
  bool has_premises = c->kernel->record.premises.count > 0;
  if (!finished && !(has_premises && ctx->failure.kind == FAILURE_RESOURCES)) fail_again(ctx);
  if (!has_premises) return;
  Options *options = &next->kernel->options;
  options->may_guess = false;
  if (c->kernel->has_guessed) {
    finish_with_fallback(ctx, next);
  } else {
    options->may_assume = options->may_add_parameters = false;
    finish_kernel(ctx, next);
  }
  if (!finished) {
    *c = *next;
    return;
  }
  c->description.fallback = &next->description;
  c->guard = describe_guard(c->kernel, &next->guard);
}

static void translate(Context *ctx, void *state) {
  Compilation *c = state;
  Options options = settle_options(ctx, c->chip, c->request);
  c->kernel = new_kernel(ctx, c->chip, &options);
  build_kernel(c->kernel, c->program);
  if (c->request->after_front_end) c->request->after_front_end(c->request->user);
  if (options.may_assume) finish_with_fallback(ctx, c);
  else finish_kernel(ctx, c);
}

static KilnError *compile_program(const Program *program, const KilnOptions *options,
                                  const KilnKernel **kernel) {
  static const KilnOptions defaults = {0};
  Compilation c = {.program = program, .request = options ? options : &defaults};
  TRY(choose_chip(c.request->target, &c.chip));
  Context ctx = {0};
  bool compiled = protect(&ctx, translate, &c);
  // A limit that no one line breaks is the kernel's.
  if (!compiled && ctx.failure.kind == FAILURE_PROGRAM && !ctx.failure.at && c.kernel)
    ctx.failure.at = c.kernel->at;
  KilnError *error =
      compiled ? import_guarded(&c.description, &c.guard, kernel) : failure_error(&ctx.failure);
  arena_release(&ctx.arena);
  return error;
}

KilnError *kiln_compile(const KilnSource *source, const KilnOptions *options,
                        const KilnKernel **kernel) {
  *kernel = NULL;
  if (!source->kernel || (!source->path && !source->text))
    return new_error(KILN_ERROR_USAGE, "a KilnSource needs a kernel's name, and a path or a text");
  Program program = {.path = source->path ? source->path : "<source>",
                     .text = source->text,
                     .length = source->text ? strlen(source->text) : 0,
                     .function = source->kernel,
                     .signature = source->signature ? source->signature : "",
                     .numbers_are_samples = source->numbers_are_samples,
                     .print = source->print,
                     .print_state = source->user};
  return compile_program(&program, options, kernel);
}

KilnError *kiln_compile_hosted(const KilnHost *host, const char *entry_name,
                               const KilnOptions *options, const KilnKernel **kernel) {
  *kernel = NULL;
  return compile_program(&(Program){.host = host, .entry_name = entry_name}, options, kernel);
}
