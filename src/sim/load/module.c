// module.c: loads and unloads a module.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/check/overflow.h"
#include "sim/llvm/llvm.h"
#include "sim/load/syntax.h"

typedef struct {
  PtxSyntax syntax;
  const char *text;
  size_t length;
  bool is_read;
} Loading;

static void read_module(Context *scratch, void *state) {
  Loading *loading = state;
  if (sim_is_llvm(loading->text, loading->length)) {
    Text ptx = sim_translate_llvm(scratch, loading->text, loading->length);
    loading->text = ptx.bytes;
    loading->length = ptx.length;
    loading->syntax.module->has_waves = true;
  }
  sim_parse(&loading->syntax, loading->text, loading->length);
  sim_decode_module(&loading->syntax);
  sim_find_offsets(scratch, loading->syntax.module, loading->syntax.register_count);
  sim_assign_rows(&loading->syntax);
}

// The module's own context fails only for want of memory.
static void read_with_scratch(Context *lasting, void *state) {
  (void)lasting;
  Loading *loading = state;
  loading->is_read = protect(loading->syntax.ctx, read_module, loading);
}

static void explain(const Failure *failure, SimFault *fault) {
  fault->kind = failure->kind == FAILURE_PROGRAM ? SIM_UNSUPPORTED
                : failure->kind == FAILURE_USAGE ? SIM_INVALID
                                                 : SIM_NO_MEMORY;
  fault->place_count = 0;
  snprintf(fault->message, sizeof fault->message, "%s%s",
           fault->kind == SIM_UNSUPPORTED ? "the simulator cannot read " : "", failure->cause);
}

SimModule *sim_load(const char *text, size_t length, SimFault *fault) {
  SimModule *module = calloc(1, sizeof *module);
  if (!module) {
    explain(&(Failure){.kind = FAILURE_SYSTEM, .cause = "out of memory"}, fault);
    return NULL;
  }
  module->dynamic_alignment = 16;
  Context scratch = {0};
  Loading loading = {{.ctx = &scratch, .module = module}, text, length, false};
  bool had_memory = protect(&module->ctx, read_with_scratch, &loading);
  if (!loading.is_read) explain(had_memory ? &scratch.failure : &module->ctx.failure, fault);
  arena_release(&scratch.arena);
  if (loading.is_read) return module;
  sim_unload(module);
  return NULL;
}

void sim_unload(SimModule *module) {
  if (module) arena_release(&module->ctx.arena);
  free(module);
}

const SimEntry *sim_entry(const SimModule *module, const char *name) {
  for (int i = 0; i < module->kernels.count; i++) {
    const SimEntry *entry = &module->kernels.items[i]->entry;
    if (!name || !strcmp(entry->name, name)) return entry;
  }
  return NULL;
}
