// descriptors.c: on a chip without a copy engine, a descriptor's accesses go through pointers. They
// are wide, and can run ahead, if rows end on a whole vector and the padding is zero. The launcher
// can tell.
#include "plan/premises.h"
#include "plan/steps.h"

enum { VECTOR_BYTES = 16 };

// The parameters of such a descriptor are its base, its padding, and then its extents.
static void assume_of_descriptor(Premises *premises, int padding) {
  Kernel *kernel = premises->kernel;
  const Parameter *parameters = kernel->record.parameters.items;
  int last = padding;
  while (parameters[last + 1].kind == PARAMETER_EXTENT) last++;
  Value *pads_nan = argument(kernel->body, padding);
  int *unit = NEW(kernel->ctx, int);
  *unit = VECTOR_BYTES / scalar_bytes(argument(kernel->body, padding - 1)->type->element);
  assume_multiple(premises, padding, 2);
  assume_multiple(premises, last, *unit);

  Builder b = builder_before(kernel, kernel->body->first);
  replace_value(pads_nan, build_bits(&b, pads_nan->type, 0));
  hint_multiple(kernel, last, unit);
  pads_nan->replacement = NULL;
}

void assume_plain_descriptors(Kernel *kernel) {
  enum { MOST_TERMS = MAX_FORMULA_TERMS / 2 };
  Premises premises = {.kernel = kernel};
  const KernelRecord *record = &kernel->record;
  for (int i = 0; kernel->options.may_assume && i < record->parameters.count; i++)
    if (record->parameters.items[i].kind == PARAMETER_PADS_NAN &&
        record->premises.count < MOST_TERMS)
      assume_of_descriptor(&premises, i);
}
