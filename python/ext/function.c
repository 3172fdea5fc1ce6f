// function.c: loads kernels, checks their arguments against the device, and launches them.
#include "function.h"

PyObject *py_load(PyObject *module, PyObject *args) {
  State *state = PyModule_GetState(module);
  PyObject *device, *bytes, *parameters;
  KilnToolchain tools = {0};
  int cooperative, dependent;
  if (!PyArg_ParseTuple(args, "O!O(zzzz)O!pp", state->device_type, &device, &bytes,
                        &tools.assembler, &tools.search_path, &tools.cache_dir, &tools.options,
                        &PyTuple_Type, &parameters, &cooperative, &dependent))
    return NULL;
  const KilnKernel *kernel = kernel_from_bytes(state, bytes);
  if (!kernel) return NULL;

  const KilnFunction *function;
  PyThreadState *thread = PyEval_SaveThread();
  KilnError *error = kiln_load(((DeviceObject *)device)->device, kernel, &tools, &function);
  PyEval_RestoreThread(thread);
  kiln_kernel_free(kernel);
  if (error) return raise_kiln_error(state, error);

  FunctionObject *self = new_instance(state->function_type);
  if (!self) {
    kiln_function_free(function);
    return NULL;
  }
  self->function = function;
  self->device = Py_NewRef(device);
  self->parameters = Py_NewRef(parameters);
  self->flags =
      (cooperative ? KILN_LAUNCH_COOPERATIVE : 0) | (dependent ? KILN_LAUNCH_DEPENDENT : 0);
  return (PyObject *)self;
}

bool read_grid_extent(PyObject *extent, uint32_t *programs) {
  long long count = PyLong_AsLongLong(extent);
  if (count == -1 && PyErr_Occurred()) return false;
  *programs = (uint32_t)count;
  if (count >= 0 && count <= INT32_MAX) return true;
  PyErr_Format(PyExc_ValueError, "a grid cannot have %lld programs along an axis", count);
  return false;
}

const char *name_of_argument(const KilnKernel *kernel, int argument) {
  for (int i = 0; i < kernel->parameter_count; i++) {
    const KilnParameter *parameter = &kernel->parameters[i];
    if (parameter->argument == argument) return parameter->name;
  }
  return "?";
}

// Unsigned types also take the negative numbers that have their bits.
static bool fits(int64_t value, KilnScalar type) {
  switch (type) {
  case KILN_I8: return value == (int8_t)value;
  case KILN_I16: return value == (int16_t)value;
  case KILN_I32: return value == (int32_t)value;
  case KILN_U8: return value >= INT8_MIN && value <= UINT8_MAX;
  case KILN_U16: return value >= INT16_MIN && value <= UINT16_MAX;
  case KILN_U32: return value >= INT32_MIN && value <= UINT32_MAX;
  default: return true;
  }
}

static bool check_integers(const KilnKernel *kernel, const Arguments *arguments) {
  for (int i = 0; i < kernel->parameter_count; i++) {
    const KilnParameter *parameter = &kernel->parameters[i];
    if (parameter->kind != KILN_PARAMETER_SCALAR || parameter->argument >= arguments->count)
      continue;
    const KilnArgument *argument = &arguments->items[parameter->argument];
    if (argument->kind != KILN_ARGUMENT_INTEGER || fits(argument->as.integer, parameter->element))
      continue;
    PyErr_Format(PyExc_OverflowError, "argument '%s' is %lld, which does not fit in %s",
                 parameter->name, (long long)argument->as.integer,
                 kiln_scalar_name(parameter->element));
    return false;
  }
  return true;
}

// PyTorch knows the answer, which saves asking the driver.
static bool is_cuda_tensor(const Arguments *arguments, int index) {
  if (arguments->owners[index].view.is_on_gpu) return true;
  PyObject *answer =
      PyObject_GetAttr(arguments->owners[index].tensor, arguments->state->names.is_cuda);
  if (!answer) PyErr_Clear();
  Py_XDECREF(answer);
  return answer == Py_True;
}

// Pinned host memory gets the address at which the GPU sees it.
static bool map_addresses(const KilnFunction *function, Arguments *arguments) {
  for (int i = 0; i < arguments->count; i++) {
    if (!arguments->owners[i].tensor || is_cuda_tensor(arguments, i)) continue;
    KilnArgument *argument = &arguments->items[i];
    KilnDescriptor *descriptor = argument->kind == KILN_ARGUMENT_DESCRIPTOR
                                     ? (KilnDescriptor *)argument->as.descriptor
                                     : NULL;
    const void *address = descriptor ? descriptor->base : argument->as.pointer;
    if (!address) continue;
    void *mapped = kiln_device_pointer(function->device, address);
    if (!mapped) {
      PyErr_Format(
          PyExc_ValueError,
          "pointer argument '%s' is in the host's memory (a cpu tensor?), which the GPU "
          "cannot reach; move it to the GPU, or set KILN_DEVICE=sim to simulate the kernel",
          name_of_argument(function->kernel, i));
      return false;
    }
    if (descriptor) descriptor->base = mapped;
    else argument->as.pointer = mapped;
  }
  return true;
}

// Returns the tensor that the user's allocator gave, or None to leave scratch memory to Kiln.
static PyObject *allocate_scratch(State *state, const KilnKernel *kernel, PyObject *stream,
                                  KilnLaunch *launch) {
  if (!kernel->scratch_bytes) Py_RETURN_NONE;
  PyObject *answer =
      PyObject_CallMethod(state->bridge, "allocate_scratch", "(IIIi)iiO", launch->grid[0],
                          launch->grid[1], launch->grid[2], kernel->cluster_blocks,
                          kernel->scratch_bytes, kernel->scratch_alignment, stream);
  PyObject *tensor = NULL;
  unsigned long long address = 0;
  if (answer && PyArg_ParseTuple(answer, "OK", &tensor, &address)) Py_INCREF(tensor);
  else tensor = NULL;
  Py_XDECREF(answer);
  launch->scratch = (void *)(uintptr_t)address;
  return tensor;
}

// The driver blocks when its queue is full, so other threads run meanwhile.
static bool queue(const KilnFunction *function, const KilnLaunch *launch, Arguments *arguments) {
  if (!map_addresses(function, arguments)) return false;
  PyThreadState *thread = PyEval_SaveThread();
  KilnError *error = kiln_launch(function, launch, arguments->items, arguments->count);
  PyEval_RestoreThread(thread);
  if (error) raise_kiln_error(arguments->state, error);
  return !error;
}

bool launch_loaded(const FunctionObject *self, const uint32_t grid[3], PyObject *stream,
                   Arguments *arguments) {
  const KilnFunction *function = self->function;
  if (!grid[0] || !grid[1] || !grid[2]) return true;
  KilnLaunch launch = {.grid = {grid[0], grid[1], grid[2]}, .flags = self->flags};
  if (stream != Py_None) launch.stream = PyLong_AsVoidPtr(stream);
  if (PyErr_Occurred() || !check_integers(function->kernel, arguments)) return false;

  PyObject *scratch = allocate_scratch(arguments->state, function->kernel, stream, &launch);
  if (!scratch) return false;
  bool ok = function->device->ordinal == KILN_SIMULATOR
                ? launch_in_simulator(function, &launch, arguments, scratch)
                : queue(function, &launch, arguments);
  Py_DECREF(scratch);
  return ok;
}

// Here the compiled signature, not the value, says what exists at run time.
static bool add_present(Arguments *arguments, PyObject *value, PyObject *presence, PyObject *name) {
  if (presence == Py_False) return true;
  if (presence == Py_True && value == Py_None)
    return add_python_argument(arguments, Py_False, SORT_BOOLEAN, name); // a null pointer
  if (presence == Py_True)
    return add_python_argument(arguments, value, sort_of(arguments->state, value), name);

  Py_ssize_t count = PyTuple_Size(presence);
  if (!PyTuple_Check(value) || PyTuple_Size(value) != count) {
    PyErr_Format(PyExc_TypeError, "argument '%S' must be a tuple of %zd items", name, count);
    return false;
  }
  for (Py_ssize_t i = 0; i < count; i++)
    if (!add_present(arguments, PyTuple_GetItem(value, i), PyTuple_GetItem(presence, i), name))
      return false;
  return true;
}

// Callers leave out no parameter, those declared constexpr, or all that became constants.
typedef enum { OMIT_NOTHING, OMIT_CONSTEXPRS, OMIT_CONSTANTS } Omission;

static bool is_left_out(PyObject *parameter, Omission omission) {
  PyObject *presence = PyTuple_GetItem(parameter, 1), *is_declared = PyTuple_GetItem(parameter, 2);
  return omission != OMIT_NOTHING && presence == Py_False &&
         (omission == OMIT_CONSTANTS || is_declared == Py_True);
}

static Omission omission_for(PyObject *parameters, Py_ssize_t count) {
  Py_ssize_t total = PyTuple_Size(parameters), undeclared = 0;
  if (count == total) return OMIT_NOTHING;
  for (Py_ssize_t i = 0; i < total; i++)
    undeclared += !is_left_out(PyTuple_GetItem(parameters, i), OMIT_CONSTEXPRS);
  return count == undeclared ? OMIT_CONSTEXPRS : OMIT_CONSTANTS;
}

static bool add_all_present(const FunctionObject *self, Arguments *arguments,
                            PyObject *const *values, Py_ssize_t count) {
  Py_ssize_t parameters = PyTuple_Size(self->parameters), next = 0;
  Omission omission = omission_for(self->parameters, count);
  for (Py_ssize_t i = 0; i < parameters; i++) {
    PyObject *parameter = PyTuple_GetItem(self->parameters, i);
    if (is_left_out(parameter, omission)) continue;
    PyObject *name = PyTuple_GetItem(parameter, 0), *presence = PyTuple_GetItem(parameter, 1);
    if (next < count && !add_present(arguments, values[next], presence, name)) return false;
    next++;
  }
  if (next != count)
    PyErr_Format(PyExc_TypeError, "%s takes %zd arguments, but %zd were given",
                 self->function->kernel->name, parameters, count);
  return next == count;
}

// A launch hook is None, a HookChain or a plain function.
static bool has_calls(State *state, PyObject *hook) {
  if (hook == Py_None) return false;
  PyObject *calls = plain_attribute(hook, state->names.calls);
  if (!calls) PyErr_Clear();
  bool is_empty_chain = calls && PyList_Check(calls) && PyList_Size(calls) == 0;
  Py_XDECREF(calls);
  return !is_empty_chain;
}

static bool call_hook(State *state, PyObject *hook, PyObject *metadata) {
  if (!has_calls(state, hook)) return true;
  PyObject *result = PyObject_CallFunctionObjArgs(hook, metadata, NULL);
  Py_XDECREF(result);
  return result != NULL;
}

// The leading arguments of `run`, as Triton's launchers take them.
enum { RUN_STREAM = 3, RUN_METADATA = 6, RUN_ENTER_HOOK, RUN_EXIT_HOOK, RUN_VALUES };

static PyObject *function_run(FunctionObject *self, PyObject *const *args, Py_ssize_t count) {
  if (count < RUN_VALUES)
    return PyErr_Format(PyExc_TypeError, "run takes %d arguments before the kernel's", RUN_VALUES);
  uint32_t grid[3];
  for (int axis = 0; axis < 3; axis++)
    if (!read_grid_extent(args[axis], &grid[axis])) return NULL;

  Arguments arguments;
  start_arguments(&arguments, PyType_GetModuleState(Py_TYPE((PyObject *)self)));
  bool ok = add_all_present(self, &arguments, args + RUN_VALUES, count - RUN_VALUES) &&
            call_hook(arguments.state, args[RUN_ENTER_HOOK], args[RUN_METADATA]) &&
            launch_loaded(self, grid, args[RUN_STREAM], &arguments) &&
            call_hook(arguments.state, args[RUN_EXIT_HOOK], args[RUN_METADATA]);
  release_arguments(&arguments);
  return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *function_properties(FunctionObject *self, PyObject *Py_UNUSED(unused)) {
  const KilnFunction *function = self->function;
  return Py_BuildValue("(Niii)", PyLong_FromVoidPtr(function->handle), function->registers,
                       function->local_bytes, function->max_threads);
}

static PyObject *function_fallback_launches(FunctionObject *self, PyObject *Py_UNUSED(unused)) {
  return PyLong_FromUnsignedLongLong(kiln_fallback_launches(self->function));
}

// Code stays on a GPU for good, since a CUDA graph may launch it after Python has let go of it.
static void function_free(FunctionObject *self) {
  if (self->function->device->ordinal == KILN_SIMULATOR) {
    kiln_function_free(self->function);
    Py_DECREF(self->device);
  }
  Py_DECREF(self->parameters);
  free_instance((PyObject *)self);
}

static PyMethodDef methods[] = {
    {"run", FAST_CALL(function_run), METH_FASTCALL, NULL},
    {"fallback_launches", (PyCFunction)function_fallback_launches, METH_NOARGS, NULL},
    {"properties", (PyCFunction)function_properties, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, function_free}, {Py_tp_methods, methods}, {0}};

PyType_Spec function_spec = {
    .name = "kiln._kiln.Function",
    .basicsize = sizeof(FunctionObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
