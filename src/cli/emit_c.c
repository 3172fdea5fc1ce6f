// emit_c.c: writes a kernel as C that needs the CUDA driver and nothing of Kiln.
//
// In the templates, "@" stands for the kernel's prefix.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

typedef struct {
  FILE *out;
  const char *prefix;
} Writer;

static const char header_types[] =
    "#include <cuda.h>\n"
    "#include <stdint.h>\n\n"
    "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
    "typedef struct {\n  CUmodule module;\n  CUfunction function;\n  int variant;\n} @_kernel;\n\n";

static const char header_descriptor[] =
    "// Outermost dimension first, strides in elements. The last stride must be 1; the base and "
    "the\n"
    "// other strides must be multiples of 16 bytes.\n"
    "typedef struct {\n  CUdeviceptr base;\n  int64_t shape[5], strides[5];\n"
    "  int pads_nan;\n} @_descriptor;\n\n";

static const char header_functions[] = "// Loads the code for the GPU of the current context.\n"
                                       "CUresult @_load(@_kernel *kernel);\n"
                                       "CUresult @_unload(@_kernel *kernel);\n\n";

static const char source_variant[] =
    "typedef struct {\n  const unsigned char *cubin;\n  unsigned threads, shared_bytes, cluster;\n"
    "} Variant;\n\n";

static const char source_encode[] =
    "static CUresult encode(CUtensorMap *map, const @_descriptor *d, CUtensorMapDataType type,\n"
    "                       int bytes, CUtensorMapSwizzle swizzle, int rank, const cuuint32_t "
    "*box) {\n"
    "  cuuint64_t extents[5], strides[5], span = (cuuint64_t)bytes;\n"
    "  const cuuint32_t steps[5] = {1, 1, 1, 1, 1};\n"
    "  int driver = 0;\n"
    "  if (d->strides[rank - 1] != 1) return CUDA_ERROR_INVALID_VALUE;\n"
    "  for (int i = 0; i < rank; i++) {\n"
    "    extents[i] = (cuuint64_t)d->shape[rank - 1 - i];\n"
    "    strides[i] = (cuuint64_t)d->strides[rank - 1 - i] * (cuuint64_t)bytes;\n"
    "    span += (extents[i] - 1) * strides[i];\n"
    "  }\n"
    "  TRY(cuTensorMapEncodeTiled(map, type, (cuuint32_t)rank, (void *)(uintptr_t)d->base, "
    "extents,\n"
    "                             strides + 1, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, "
    "swizzle,\n"
    "                             CU_TENSOR_MAP_L2_PROMOTION_L2_128B,\n"
    "                             (CUtensorMapFloatOOBfill)(d->pads_nan != 0)));\n"
    "  // Drivers up to CUDA 13.1 may set a bit that makes copies from a small tensor fault.\n"
    "  TRY(cuDriverGetVersion(&driver));\n"
    "  if (driver <= 13010 && span < 128 * 1024) map->opaque[1] &= ~((cuuint64_t)1 << 21);\n"
    "  return CUDA_SUCCESS;\n"
    "}\n\n";

static const char source_functions[] =
    "static CUresult prepare(@_kernel *kernel) {\n"
    "  const Variant *v = &variants[kernel->variant];\n"
    "  TRY(cuModuleGetFunction(&kernel->function, kernel->module, entry));\n"
    "  if (v->cluster > 8)\n"
    "    TRY(cuFuncSetAttribute(kernel->function,\n"
    "                           CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));\n"
    "  return cuFuncSetAttribute(kernel->function, "
    "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,\n"
    "                            (int)v->shared_bytes);\n"
    "}\n\n"
    "CUresult @_load(@_kernel *kernel) {\n"
    "  CUresult status = CUDA_ERROR_NO_BINARY_FOR_GPU;\n"
    "  for (int i = 0; i < (int)(sizeof variants / sizeof *variants); i++) {\n"
    "    kernel->variant = i;\n"
    "    status = cuModuleLoadData(&kernel->module, variants[i].cubin);\n"
    "    if (status != CUDA_SUCCESS) continue;\n"
    "    status = prepare(kernel);\n"
    "    if (status != CUDA_SUCCESS) cuModuleUnload(kernel->module);\n"
    "    break;\n"
    "  }\n"
    "  return status;\n"
    "}\n\n"
    "CUresult @_unload(@_kernel *kernel) { return cuModuleUnload(kernel->module); }\n\n"
    "static CUresult start(const @_kernel *kernel, CUstream stream, const unsigned grid[3],\n"
    "                      void **parameters, CUdeviceptr *scratch, size_t scratch_bytes) {\n"
    "  const Variant *v = &variants[kernel->variant];\n"
    "  CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,\n"
    "                               .value.clusterDim = {v->cluster, 1, 1}};\n"
    "  CUlaunchConfig config = {grid[0] * v->cluster, grid[1], grid[2], v->threads, 1, 1,\n"
    "                           v->shared_bytes, stream, &cluster, v->cluster > 1};\n"
    "  size_t blocks = (size_t)config.gridDimX * grid[1] * grid[2];\n"
    "  if (!blocks) return CUDA_SUCCESS;\n"
    "  if (scratch_bytes) TRY(cuMemAllocAsync(scratch, blocks * scratch_bytes, stream));\n"
    "  CUresult status = cuLaunchKernelEx(&config, kernel->function, parameters, NULL);\n"
    "  if (scratch_bytes) cuMemFreeAsync(*scratch, stream);\n"
    "  return status;\n"
    "}\n\n";

// Narrow floats travel as their bits, and through the copy engine as bytes.
static const struct {
  const char *c_type, *map_type;
  int bytes;
} scalars[] = {
    [KILN_I1] = {"uint8_t", "UINT8", 1},     [KILN_I8] = {"int8_t", "UINT8", 1},
    [KILN_I16] = {"int16_t", "UINT16", 2},   [KILN_I32] = {"int32_t", "INT32", 4},
    [KILN_I64] = {"int64_t", "INT64", 8},    [KILN_U8] = {"uint8_t", "UINT8", 1},
    [KILN_U16] = {"uint16_t", "UINT16", 2},  [KILN_U32] = {"uint32_t", "UINT32", 4},
    [KILN_U64] = {"uint64_t", "UINT64", 8},  [KILN_F8E4M3] = {"uint8_t", "UINT8", 1},
    [KILN_F8E5M2] = {"uint8_t", "UINT8", 1}, [KILN_F8E4B15] = {"uint8_t", "UINT8", 1},
    [KILN_F8E4B8] = {"uint8_t", "UINT8", 1}, [KILN_F8E5B16] = {"uint8_t", "UINT8", 1},
    [KILN_F16] = {"uint16_t", "FLOAT16", 2}, [KILN_BF16] = {"uint16_t", "BFLOAT16", 2},
    [KILN_F32] = {"float", "FLOAT32", 4},    [KILN_F64] = {"double", "FLOAT64", 8},
};

static void put_template(Writer w, const char *text) {
  for (; *text; text++)
    if (*text == '@') fputs(w.prefix, w.out);
    else fputc(*text, w.out);
}

static bool has_parameter(const KilnKernel *kernel, KilnParameterKind kind, int argument) {
  for (int i = 0; i < kernel->parameter_count; i++)
    if (kernel->parameters[i].kind == kind &&
        (argument < 0 || kernel->parameters[i].argument == argument))
      return true;
  return false;
}

// A negative argument stands for any.
static bool is_descriptor(const KilnKernel *kernel, int argument) {
  return has_parameter(kernel, KILN_PARAMETER_TENSOR_MAP, argument) ||
         has_parameter(kernel, KILN_PARAMETER_EXTENT, argument);
}

static void put_prototype(Writer w, const KilnKernel *kernel) {
  put_template(w, "CUresult @_launch(\n    const @_kernel *kernel, CUstream stream,"
                  " unsigned grid_x, unsigned grid_y, unsigned grid_z");
  for (int i = 0, argument = 0; i < kernel->parameter_count; i++) {
    const KilnParameter *p = &kernel->parameters[i];
    if (p->argument != argument) continue;
    fputs(",\n    ", w.out);
    if (is_descriptor(kernel, argument)) put_template(w, "const @_descriptor *");
    else if (p->kind == KILN_PARAMETER_POINTER) fputs("CUdeviceptr ", w.out);
    else fprintf(w.out, "%s ", scalars[p->element].c_type);
    fprintf(w.out, "a%d /* %s: %s%s */", argument++, p->name,
            p->kind == KILN_PARAMETER_SCALAR ? "" : "to ", kiln_scalar_name(p->element));
  }
  fputc(')', w.out);
}

static void put_header(Writer w, const KilnKernel *kernel) {
  put_template(w, "// The kernel @, generated by Kiln " KILN_VERSION ". Link with -lcuda.\n"
                  "#ifndef KILN_KERNEL_@_H\n#define KILN_KERNEL_@_H\n\n");
  put_template(w, header_types);
  if (is_descriptor(kernel, -1)) put_template(w, header_descriptor);
  put_template(w, header_functions);
  put_prototype(w, kernel);
  fputs(";\n\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n", w.out);
}

static void put_cubin(Writer w, const KilnKernel *kernel, int variant) {
  const KilnBinary *binary;
  check(kiln_assemble(kernel, NULL, &binary));
  fprintf(w.out, "// For %s.\nstatic _Alignas(16) const unsigned char cubin%d[] = {",
          kernel->target, variant);
  for (size_t i = 0; i < binary->size; i++)
    fprintf(w.out, "%s%u,", i % 24 ? "" : "\n  ", ((const unsigned char *)binary->bytes)[i]);
  fputs("\n};\n\n", w.out);
  kiln_binary_free(binary);
}

static void put_tensor_map(Writer w, const KilnParameter *p, int index) {
  if (p->map.is_im2col || p->map.has_gaps)
    quit(STATUS_USAGE, "--emit c cannot pass the im2col or padded descriptor `%s`: use kiln.h",
         p->name);
  fprintf(w.out, "_Alignas(128) CUtensorMap p%d;\n", index);
  fprintf(w.out, "    TRY(encode(&p%d, a%d, CU_TENSOR_MAP_DATA_TYPE_%s, %d,\n", index, p->argument,
          scalars[p->element].map_type, scalars[p->element].bytes);
  fprintf(w.out, "               CU_TENSOR_MAP_SWIZZLE_%s, %d, (const cuuint32_t[]){",
          p->map.swizzle_bytes ? format_text("%dB", p->map.swizzle_bytes) : "NONE", p->map.rank);
  for (int dim = p->map.rank - 1; dim >= 0; dim--)
    fprintf(w.out, "%d%s", p->map.box[dim], dim ? ", " : "}));\n");
}

// Declares the parameter as the variable p`index`.
static void put_parameter(Writer w, const KilnKernel *kernel, int index) {
  const KilnParameter *p = &kernel->parameters[index];
  int a = p->argument;
  fputs("    ", w.out);
  switch (p->kind) {
  case KILN_PARAMETER_SCALAR:
    if (p->element == KILN_I1) fprintf(w.out, "uint8_t p%d = a%d != 0;\n", index, a);
    else fprintf(w.out, "%s p%d = a%d;\n", scalars[p->element].c_type, index, a);
    break;
  case KILN_PARAMETER_POINTER:
    fprintf(w.out, "CUdeviceptr p%d = a%d%s;\n", index, a,
            is_descriptor(kernel, a) ? "->base" : "");
    break;
  case KILN_PARAMETER_TENSOR_MAP: put_tensor_map(w, p, index); break;
  case KILN_PARAMETER_EXTENT:
    fprintf(w.out, "int32_t p%d = (int32_t)a%d->shape[%d];\n", index, a, p->dim);
    break;
  case KILN_PARAMETER_STRIDE:
    fprintf(w.out, "int64_t p%d = a%d->strides[%d];\n", index, a, p->dim);
    break;
  case KILN_PARAMETER_PADS_NAN:
    fprintf(w.out, "uint8_t p%d = a%d->pads_nan != 0;\n", index, a);
    break;
  case KILN_PARAMETER_PROGRAMS: fprintf(w.out, "unsigned p%d = grid[%d];\n", index, p->dim); break;
  case KILN_PARAMETER_SCRATCH: fputs("// The scratch memory is allocated in `start`.\n", w.out);
  }
}

static void put_launch_case(Writer w, const KilnKernel *kernel, int variant) {
  fprintf(w.out, "  case %d: { // %s\n", variant, kernel->target);
  for (int i = 0; i < kernel->parameter_count; i++) put_parameter(w, kernel, i);
  fputs("    void *parameters[] = {", w.out);
  for (int i = 0; i < kernel->parameter_count; i++)
    if (kernel->parameters[i].kind == KILN_PARAMETER_SCRATCH) fputs("&scratch, ", w.out);
    else fprintf(w.out, "&p%d, ", i);
  fprintf(w.out, "NULL};\n    return start(kernel, stream, grid, parameters, &scratch, %d);\n  }\n",
          kernel->scratch_bytes);
}

static void put_source(Writer w, const char *header, const KilnKernel *const *kernels, int count) {
  put_template(w, "// The kernel @, generated by Kiln " KILN_VERSION ".\n");
  fprintf(w.out, "#include \"%s\"\n\n", header);
  fputs("#define TRY(call) do { CUresult s = (call); if (s != CUDA_SUCCESS) return s; } while "
        "(0)\n\n",
        w.out);
  bool needs_maps = false;
  for (int i = 0; i < count; i++) {
    put_cubin(w, kernels[i], i);
    needs_maps |= has_parameter(kernels[i], KILN_PARAMETER_TENSOR_MAP, -1);
  }
  put_template(w, source_variant);
  fprintf(w.out, "static const char entry[] = \"%s\";\n", kernels[0]->name);
  fputs("static const Variant variants[] = {\n", w.out);
  for (int i = 0; i < count; i++)
    fprintf(w.out, "  {cubin%d, %d, %d, %d},\n", i, kernels[i]->threads, kernels[i]->shared_bytes,
            kernels[i]->cluster_blocks);
  fputs("};\n\n", w.out);
  if (needs_maps) put_template(w, source_encode);
  put_template(w, source_functions);
  put_prototype(w, kernels[0]);
  fputs(" {\n  const unsigned grid[3] = {grid_x, grid_y, grid_z};\n  CUdeviceptr scratch = 0;\n"
        "  switch (kernel->variant) {\n",
        w.out);
  for (int i = 0; i < count; i++) put_launch_case(w, kernels[i], i);
  fputs("  }\n  return CUDA_ERROR_INVALID_HANDLE;\n}\n", w.out);
}

static KilnTarget target_of(const KilnKernel *kernel) {
  KilnTarget target;
  check(kiln_target(kernel->target, &target));
  return target;
}

// A GPU takes the first cubin that it can run, which should be the newest.
static int newest_first(const void *a, const void *b) {
  return target_of(*(const KilnKernel *const *)b).version -
         target_of(*(const KilnKernel *const *)a).version;
}

static bool is_identifier(const char *name) {
  const char *end = name;
  while (isalnum((unsigned char)*end) || *end == '_') end++;
  return end > name && !*end && !isdigit((unsigned char)*name);
}

void emit_c(const char *stem, const char *name, const KilnKernel **kernels, int count) {
  if (!is_identifier(name))
    quit(STATUS_USAGE, "\"%s\" is not a name in C: give one with --name", name);
  for (int i = 0; i < count; i++)
    if (strcmp(target_of(kernels[i]).vendor, "nvidia") != 0)
      quit(STATUS_USAGE,
           "--emit c writes for the CUDA driver, which cannot run %s: use --emit hsaco",
           kernels[i]->target);
  qsort(kernels, (size_t)count, sizeof *kernels, newest_first);
  const char *header_path = format_text("%s.h", stem), *slash = strrchr(header_path, '/');
  Draft header, source;
  open_draft(&header);
  open_draft(&source);
  put_header((Writer){header.stream, name}, kernels[0]);
  put_source((Writer){source.stream, name}, slash ? slash + 1 : header_path, kernels, count);
  close_draft(&header);
  close_draft(&source);
  save_file(format_text("%s.c", stem), source.bytes, source.size);
  save_file(header_path, header.bytes, header.size);
}
