// parameters.c: turns a launch's arguments into the bytes that the machine code reads. Host and
// device are both little-endian, so a narrow value is the first bytes of a wide one.
#include <inttypes.h>
#include <string.h>

#include "base/scalar.h"
#include "runtime/device.h"
#include "runtime/error.h"

size_t parameter_size(const KilnParameter *parameter) {
  switch (parameter->kind) {
  case KILN_PARAMETER_SCALAR: return (size_t)scalar_bytes((Scalar)parameter->element);
  case KILN_PARAMETER_TENSOR_MAP: return KILN_TENSOR_MAP_BYTES;
  case KILN_PARAMETER_EXTENT:
  case KILN_PARAMETER_PROGRAMS: return 4;
  case KILN_PARAMETER_PADS_NAN: return 1;
  default: return 8;
  }
}

static KilnError *wrong_kind(const KilnParameter *p, const KilnArgument *given,
                             const char *wanted) {
  static const char *const kinds[] = {"an integer", "a real number", "a pointer", "a descriptor",
                                      "a tensor map"};
  return new_error(KILN_ERROR_USAGE, "argument `%s` must be %s, not %s", p->name, wanted,
                   (unsigned)given->kind < COUNT_OF(kinds) ? kinds[given->kind] : "of no kind");
}

static uint64_t float_code(KilnScalar format, double value) {
  uint64_t code = 0;
  float narrow = (float)value;
  if (format == KILN_F64) memcpy(&code, &value, sizeof value);
  else if (format == KILN_F32) memcpy(&code, &narrow, sizeof narrow);
  else code = encode_float((Scalar)format, value, ROUND_NEAREST, false);
  return code;
}

static KilnError *scalar_code(const KilnParameter *p, const KilnArgument *given, uint64_t *code) {
  bool is_integer = given->kind == KILN_ARGUMENT_INTEGER;
  if (scalar_is_float((Scalar)p->element)) {
    if (!is_integer && given->kind != KILN_ARGUMENT_REAL) return wrong_kind(p, given, "a number");
    *code = float_code(p->element, is_integer ? (double)given->as.integer : given->as.real);
    return NULL;
  }
  if (!is_integer) return wrong_kind(p, given, "an integer");
  *code = p->element == KILN_I1 ? given->as.integer != 0 : (uint64_t)given->as.integer;
  return NULL;
}

static KilnError *pointer_code(const KilnParameter *p, const KilnArgument *given, uint64_t *code) {
  switch (given->kind) {
  case KILN_ARGUMENT_POINTER: *code = (uintptr_t)given->as.pointer; return NULL;
  case KILN_ARGUMENT_INTEGER: *code = (uint64_t)given->as.integer; return NULL;
  case KILN_ARGUMENT_DESCRIPTOR: *code = (uintptr_t)given->as.descriptor->base; return NULL;
  default: return wrong_kind(p, given, "a pointer");
  }
}

static KilnError *descriptor_code(const KilnParameter *p, const KilnArgument *given,
                                  uint64_t *code) {
  if (given->kind != KILN_ARGUMENT_DESCRIPTOR) return wrong_kind(p, given, "a descriptor");
  const KilnDescriptor *descriptor = given->as.descriptor;
  if (p->dim >= descriptor->rank)
    return new_error(KILN_ERROR_USAGE, "descriptor `%s` needs more dimensions than %d", p->name,
                     descriptor->rank);
  if (p->kind == KILN_PARAMETER_PADS_NAN && descriptor->rounds_to_tf32)
    return new_error(
        KILN_ERROR_USAGE,
        "descriptor `%s` cannot round to tf32: the copy engine does not move its blocks", p->name);
  int64_t extent = descriptor->shape[p->dim];
  if (p->kind == KILN_PARAMETER_EXTENT && (extent < 0 || extent > INT32_MAX))
    return new_error(KILN_ERROR_USAGE,
                     "descriptor `%s` has an extent of %" PRId64 ", outside 0 to 2^31 - 1", p->name,
                     extent);
  *code = p->kind == KILN_PARAMETER_EXTENT   ? (uint64_t)extent
          : p->kind == KILN_PARAMETER_STRIDE ? (uint64_t)descriptor->strides[p->dim]
                                             : descriptor->pads_nan;
  return NULL;
}

static KilnError *pack_map(Device *device, const KilnParameter *p, const KilnArgument *given,
                           char *map) {
  if (given->kind == KILN_ARGUMENT_DESCRIPTOR)
    return encode_descriptor(device, p->name, p->element, &p->map, given->as.descriptor, map);
  if (given->kind != KILN_ARGUMENT_TENSOR_MAP) return wrong_kind(p, given, "a descriptor");
  memcpy(map, given->as.pointer, KILN_TENSOR_MAP_BYTES);
  return NULL;
}

KilnError *pack_parameters(const Function *function, const Dispatch *dispatch, void *scratch,
                           PackedParameters *packed) {
  const KilnKernel *kernel = function->public.kernel;
  const KilnArgument *arguments = dispatch->arguments;
  for (int i = 0, derived = 0; i < kernel->parameter_count; i++) {
    const KilnParameter *p = &kernel->parameters[i];
    char *value = packed->values + function->offsets[i];
    packed->addresses[i] = value;
    uint64_t code = 0;
    switch (p->kind) {
    case KILN_PARAMETER_TENSOR_MAP:
      if (p->is_derived) memcpy(value, dispatch->derived_maps[derived++], KILN_TENSOR_MAP_BYTES);
      else TRY(pack_map((Device *)function->public.device, p, &arguments[p->argument], value));
      continue;
    case KILN_PARAMETER_SCRATCH: code = (uintptr_t)scratch; break;
    case KILN_PARAMETER_PROGRAMS: code = dispatch->request->grid[p->dim]; break;
    case KILN_PARAMETER_SCALAR: TRY(scalar_code(p, &arguments[p->argument], &code)); break;
    case KILN_PARAMETER_POINTER: TRY(pointer_code(p, &arguments[p->argument], &code)); break;
    default: TRY(descriptor_code(p, &arguments[p->argument], &code));
    }
    memcpy(value, &code, parameter_size(p));
  }
  return NULL;
}
