// premises.c: decides, launch by launch, whether a kernel may run or its fallback must.
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/kernel.h"

// As the kernel sees it. An unsigned value beyond 63 bits has no place in the formula.
static bool read_input(const KilnParameter *p, const KilnArgument *given, int64_t *input) {
  Scalar type = (Scalar)p->element;
  *input = 0;
  if (given->kind != KILN_ARGUMENT_INTEGER || scalar_is_float(type)) return true;
  int unused_bits = 64 - scalar_bits(type);
  uint64_t shifted = (uint64_t)given->as.integer << unused_bits;
  if (type == SCALAR_I1) *input = given->as.integer != 0;
  else if (scalar_is_signed(type)) *input = (int64_t)shifted >> unused_bits;
  else *input = (int64_t)(shifted >> unused_bits);
  return scalar_is_signed(type) || *input >= 0;
}

static bool read_descriptor_input(const KilnParameter *p, const KilnArgument *given,
                                  int64_t *input) {
  if (given->kind != KILN_ARGUMENT_DESCRIPTOR || p->dim >= given->as.descriptor->rank) return false;
  *input = p->kind == KILN_PARAMETER_EXTENT ? given->as.descriptor->shape[p->dim]
                                            : given->as.descriptor->pads_nan;
  return p->kind == KILN_PARAMETER_EXTENT || p->kind == KILN_PARAMETER_PADS_NAN;
}

static bool formula_holds(const KilnKernel *kernel, const Dispatch *dispatch, Interval *values) {
  const Guard *guard = guard_of(kernel);
  int64_t inputs[FIRST_PARAMETER_INPUT + MAX_PARAMETERS];
  for (int axis = 0; axis < FIRST_PARAMETER_INPUT; axis++)
    inputs[axis] = dispatch->request->grid[axis];
  for (int i = 0; i < guard->term_count; i++) {
    int input = guard->terms[i].x;
    if (guard->terms[i].op != FORMULA_INPUT || input < FIRST_PARAMETER_INPUT) continue;
    const KilnParameter *p = &kernel->parameters[input - FIRST_PARAMETER_INPUT];
    if (p->kind == KILN_PARAMETER_PROGRAMS) inputs[input] = dispatch->request->grid[p->dim];
    else if (p->argument < 0 ||
             !(p->kind == KILN_PARAMETER_SCALAR ? read_input : read_descriptor_input)(
                 p, &dispatch->arguments[p->argument], &inputs[input]))
      return false;
  }
  return evaluate_formula(guard->terms, guard->term_count, inputs, values);
}

static uintptr_t address_of(const KilnArgument *given) {
  switch (given->kind) {
  case KILN_ARGUMENT_POINTER: return (uintptr_t)given->as.pointer;
  case KILN_ARGUMENT_INTEGER: return (uintptr_t)given->as.integer;
  case KILN_ARGUMENT_DESCRIPTOR: return (uintptr_t)given->as.descriptor->base;
  default: return 0;
  }
}

// The copy engine does not see a thread's stores. Only the start of what is written is known here.
static bool is_written_inside(const KilnKernel *kernel, const KilnArgument *arguments,
                              const KilnDescriptor *window, int element_bytes) {
  double span = element_bytes;
  for (int dim = 0; dim < window->rank; dim++)
    span += (double)(window->shape[dim] - 1) * (double)window->strides[dim] * element_bytes;
  for (int i = 0; i < kernel->parameter_count; i++) {
    const KilnParameter *p = &kernel->parameters[i];
    if (!p->is_written || p->argument < 0) continue;
    if ((double)(address_of(&arguments[p->argument]) - (uintptr_t)window->base) < span) return true;
  }
  return false;
}

static bool encode_window(const KilnFunction *function, const KilnArgument *arguments, int index,
                          const Interval *values, void *map) {
  const KilnParameter *p = &function->kernel->parameters[index];
  const Window *window = &guard_of(function->kernel)->windows[index];
  KilnDescriptor view = {.base = (void *)address_of(&arguments[p->argument]), .rank = p->map.rank};
  for (int dim = 0; dim < view.rank; dim++) {
    view.shape[dim] = values[window->extent[dim]].high;
    view.strides[dim] = values[window->stride[dim]].high;
  }
  if (!view.base || (window->follows_write && is_written_inside(function->kernel, arguments, &view,
                                                                scalar_bytes((Scalar)p->element))))
    return false;
  KilnError *refusal =
      encode_descriptor((Device *)function->device, p->name, p->element, &p->map, &view, map);
  kiln_error_free(refusal);
  return !refusal;
}

bool meet_premises(const KilnFunction *function, Dispatch *dispatch) {
  const KilnKernel *kernel = function->kernel;
  Interval values[MAX_FORMULA_TERMS];
  if (!formula_holds(kernel, dispatch, values)) return false;
  for (int i = 0, made = 0; i < kernel->parameter_count; i++) {
    if (!kernel->parameters[i].is_derived) continue;
    if (made == MAX_DERIVED_MAPS ||
        !encode_window(function, dispatch->arguments, i, values, dispatch->derived_maps[made++]))
      return false;
  }
  return true;
}
