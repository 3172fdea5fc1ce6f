#include "api/passes.h"

#include "analysis/uses.h"
#include "eject/eject.h"
#include "expand/expand.h"
#include "memory/memory.h"
#include "plan/plan.h"
#include "target/target.h"

typedef struct {
  const char *name;
  void (*run)(Kernel *kernel);
} Pass;

static const Pass passes[] = {
    {"uses", find_parameter_uses}, // of the program as it was written
    {"clean-up", clean_up},
    {"plan", plan_kernel},
    {"expand", expand_kernel}, // adds buffers: before allocation
    {"clean-up", clean_up},
    {"allocation", allocate_buffers},
    {"synchronization", synchronize_buffers}, // needs the offsets
};

void run_passes(Kernel *kernel, Text *code, Text *gluon) {
  if (kernel->options.verify) verify_kernel(kernel, "the front end");
  for (int i = 0; i < COUNT_OF(passes); i++) {
    passes[i].run(kernel);
    if (kernel->options.verify) verify_kernel(kernel, passes[i].name);
    if (gluon && passes[i].run == plan_kernel) eject_kernel(gluon, kernel);
  }
  emit_kernel(code, kernel);
}
