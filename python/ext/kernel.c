// kernel.c: compiled kernels cross into Python as bytes, so that they pickle and hold no pointers.
#include "module.h"

#include <stdlib.h>
#include <string.h>

PyObject *kernel_to_bytes(State *state, const KilnKernel *kernel) {
  void *bytes;
  size_t size;
  KilnError *error = kiln_serialize(kernel, &bytes, &size);
  if (error) return raise_kiln_error(state, error);
  PyObject *result = PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
  free(bytes);
  return result;
}

const KilnKernel *kernel_from_bytes(State *state, PyObject *bytes) {
  char *start;
  Py_ssize_t size;
  if (PyBytes_AsStringAndSize(bytes, &start, &size) < 0) return NULL;
  const KilnKernel *kernel = NULL;
  KilnError *error = kiln_deserialize(start, (size_t)size, &kernel);
  if (error) raise_kiln_error(state, error);
  return error ? NULL : kernel;
}

static PyObject *list_remarks(const KilnKernel *kernel) {
  PyObject *remarks = PyTuple_New(kernel->remark_count);
  for (int i = 0; remarks && i < kernel->remark_count; i++) {
    const KilnRemark *remark = &kernel->remarks[i];
    PyObject *item = Py_BuildValue("(ziz)", remark->path, remark->line, remark->text);
    if (!item || PyTuple_SetItem(remarks, i, item) < 0) Py_CLEAR(remarks);
  }
  return remarks;
}

static PyObject *list_uses(const KilnKernel *kernel) {
  PyObject *uses = PyTuple_New(kernel->argument_count);
  for (int argument = 0; uses && argument < kernel->argument_count; argument++) {
    bool is_read = false, is_written = false;
    for (int i = 0; i < kernel->parameter_count; i++) {
      const KilnParameter *parameter = &kernel->parameters[i];
      if (parameter->argument != argument) continue;
      is_read |= parameter->is_read;
      is_written |= parameter->is_written;
    }
    PyObject *item = Py_BuildValue("(NN)", PyBool_FromLong(is_read), PyBool_FromLong(is_written));
    if (!item || PyTuple_SetItem(uses, argument, item) < 0) Py_CLEAR(uses);
  }
  return uses;
}

PyObject *py_describe(PyObject *module, PyObject *bytes) {
  const KilnKernel *kernel = kernel_from_bytes(PyModule_GetState(module), bytes);
  if (!kernel) return NULL;
  PyObject *facts = Py_BuildValue(
      "{ss ss sz sN sN si si si si sN}", "name", kernel->name, "code", kernel->code, "ir",
      kernel->ir, "remarks", list_remarks(kernel), "uses", list_uses(kernel), "threads",
      kernel->threads, "shared", kernel->shared_bytes, "global_scratch_size", kernel->scratch_bytes,
      "global_scratch_align", kernel->scratch_alignment, "has_fallback",
      PyBool_FromLong(kernel->fallback != NULL));
  kiln_kernel_free(kernel);
  return facts;
}

static const KilnKernel *kernel_and_tools(State *state, PyObject *args, KilnToolchain *tools) {
  PyObject *bytes;
  if (!PyArg_ParseTuple(args, "O(zzzz)", &bytes, &tools->assembler, &tools->search_path,
                        &tools->cache_dir, &tools->options))
    return NULL;
  return kernel_from_bytes(state, bytes);
}

PyObject *py_inspect(PyObject *module, PyObject *args) {
  State *state = PyModule_GetState(module);
  KilnToolchain tools = {0};
  const KilnKernel *kernel = kernel_and_tools(state, args, &tools);
  if (!kernel) return NULL;

  char *page;
  PyThreadState *thread = PyEval_SaveThread();
  KilnError *error = kiln_inspect(kernel, &tools, &page);
  PyEval_RestoreThread(thread);
  kiln_kernel_free(kernel);
  if (error) return raise_kiln_error(state, error);

  PyObject *result = PyUnicode_DecodeUTF8(page, (Py_ssize_t)strlen(page), "replace");
  free(page);
  return result;
}

PyObject *py_assemble(PyObject *module, PyObject *args) {
  State *state = PyModule_GetState(module);
  KilnToolchain tools = {0};
  const KilnKernel *kernel = kernel_and_tools(state, args, &tools);
  if (!kernel) return NULL;

  const KilnBinary *binary;
  PyThreadState *thread = PyEval_SaveThread();
  KilnError *error = kiln_assemble(kernel, &tools, &binary);
  PyEval_RestoreThread(thread);
  kiln_kernel_free(kernel);
  if (error) return raise_kiln_error(state, error);

  PyObject *result = Py_BuildValue("(y#ii)", binary->bytes, (Py_ssize_t)binary->size,
                                   binary->registers, binary->spill_bytes);
  kiln_binary_free(binary);
  return result;
}
