// inspect.c: completes a kernel's report with what only the assembler knows.
#include "inspect/inspect.h"

#include <stdlib.h>
#include <string.h>

#include "api/targets.h"
#include "runtime/error.h"

// How NVIDIA's multiprocessors hand out their registers and shared memory.
enum { WARP_REGISTER_UNIT = 256, SCHEDULERS = 4, RESERVED_SHARED_BYTES = 1024, MAX_FIGURES = 10 };

typedef struct {
  const KilnKernel *kernel;
  const Chip *chip;
  const KilnBinary *binary; // NULL if assembling failed,
  const KilnError *refusal; // for this reason
  char *page;
} Inspection;

static const char *describe_occupancy(Context *ctx, const Inspection *in) {
  const Chip *chip = in->chip;
  int warps = (in->kernel->threads + chip->warp_size - 1) / chip->warp_size;
  int units =
      (in->binary->registers * chip->warp_size + WARP_REGISTER_UNIT - 1) / WARP_REGISTER_UNIT;
  int scheduler_warps = chip->registers / SCHEDULERS / WARP_REGISTER_UNIT / (units ? units : 1);
  // The chips with the smaller shared memory also have fewer slots for warps and blocks.
  bool is_large = chip->shared_bytes > 128 << 10;
  int warp_slots = is_large ? 64 : 48, block_slots = is_large ? 32 : chip->version == 86 ? 16 : 24;
  const struct {
    const char *name;
    int blocks;
  } limits[] = {
      {"warps", warp_slots / warps},
      {"block slots", block_slots},
      {"registers", scheduler_warps * SCHEDULERS / warps},
      {"shared memory", (chip->shared_bytes + RESERVED_SHARED_BYTES) /
                            (in->kernel->shared_bytes + RESERVED_SHARED_BYTES)},
  };
  int tightest = 0;
  for (int i = 1; i < COUNT_OF(limits); i++)
    if (limits[i].blocks < limits[tightest].blocks) tightest = i;
  return format_string(ctx, "%d of %d warps, limited by %s", limits[tightest].blocks * warps,
                       warp_slots, limits[tightest].name);
}

static void compose_page(Context *ctx, void *state) {
  Inspection *in = state;
  const KilnKernel *kernel = in->kernel;
  Figure figures[MAX_FIGURES] = {
      {"target", kernel->target},
      {"threads", format_string(ctx, "%d", kernel->threads)},
      {"shared memory",
       format_string(ctx, "%d of %d bytes", kernel->shared_bytes, in->chip->shared_bytes)},
  };
  int count = 3;
  if (kernel->cluster_blocks > 1)
    figures[count++] = (Figure){"cluster", format_string(ctx, "%d blocks", kernel->cluster_blocks)};
  if (kernel->resident_blocks)
    figures[count++] =
        (Figure){"resident", format_string(ctx, "%d to a multiprocessor", kernel->resident_blocks)};
  if (kernel->fallback)
    figures[count++] = (Figure){"premises", "checked at each launch; other code runs if they fail"};
  if (in->binary) {
    figures[count++] = (Figure){"registers", format_string(ctx, "%d", in->binary->registers)};
    figures[count++] = (Figure){"spills", format_string(ctx, "%d bytes", in->binary->spill_bytes)};
    if (in->chip->vendor == VENDOR_NVIDIA)
      figures[count++] = (Figure){"occupancy", describe_occupancy(ctx, in)};
  } else {
    figures[count++] = (Figure){"registers are unknown", in->refusal->cause};
  }
  Text page = {.ctx = ctx};
  write_page(&page, kernel->name, figures, count, kernel->report);
  in->page = strdup(text_string(&page));
}

KilnError *kiln_inspect(const KilnKernel *kernel, const KilnToolchain *toolchain, char **page) {
  *page = NULL;
  if (!kernel->report)
    return new_error(KILN_ERROR_USAGE, "`%s` was compiled without KILN_KEEP_REPORT", kernel->name);
  Inspection in = {.kernel = kernel};
  TRY(choose_chip(kernel->target, &in.chip));
  KilnError *refusal = kiln_assemble(kernel, toolchain, &in.binary);
  in.refusal = refusal;
  Context ctx = {0};
  KilnError *error = protect(&ctx, compose_page, &in) ? NULL : failure_error(&ctx.failure);
  arena_release(&ctx.arena);
  kiln_binary_free(in.binary);
  kiln_error_free(refusal);
  *page = in.page;
  return error || *page ? error : memory_error();
}
