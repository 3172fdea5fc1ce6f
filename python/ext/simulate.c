// simulate.c: runs a launch in the simulator, with each argument's whole storage as its bounds.
// Storage that is on a GPU has a copy on the host, to which the arguments are moved.
//
// The interpreter's lock is given up meanwhile, and taken again to print and to look for Ctrl-C.
#include "function.h"

typedef struct {
  PyObject *bridge;
  PyThreadState *thread;
} Console;

static void print_output(void *user, const char *text, size_t length) {
  Console *console = user;
  PyEval_RestoreThread(console->thread);
  if (!PyErr_Occurred())
    Py_XDECREF(
        PyObject_CallMethod(console->bridge, "print_output", "y#", text, (Py_ssize_t)length));
  console->thread = PyEval_SaveThread();
}

static bool is_interrupted(void *user) {
  Console *console = user;
  PyEval_RestoreThread(console->thread);
  bool interrupted = PyErr_Occurred() || PyErr_CheckSignals() < 0;
  console->thread = PyEval_SaveThread();
  return interrupted;
}

// Returns a list of (start, size, name, read_only, owner, shift).
static PyObject *find_storages(const KilnKernel *kernel, const Arguments *arguments,
                               PyObject *scratch) {
  PyObject *tensors = Py_BuildValue("[(sO)]", "scratch memory", scratch);
  for (int i = 0; tensors && i < arguments->count; i++) {
    if (!arguments->owners[i].tensor) continue;
    PyObject *item =
        Py_BuildValue("(sO)", name_of_argument(kernel, i), arguments->owners[i].tensor);
    if (!item || PyList_Append(tensors, item) < 0) Py_CLEAR(tensors);
    Py_XDECREF(item);
  }
  return tensors ? PyObject_CallMethod(arguments->state->bridge, "storages", "(N)", tensors) : NULL;
}

static const void *follow(const void *address, uintptr_t start, size_t size, intptr_t shift) {
  return (uintptr_t)address - start < size ? (const void *)((uintptr_t)address + shift) : address;
}

static void move_addresses(KilnLaunch *launch, Arguments *arguments, uintptr_t start, size_t size,
                           intptr_t shift) {
  launch->scratch = (void *)follow(launch->scratch, start, size, shift);
  for (KilnArgument *a = arguments->items; a < arguments->items + arguments->count; a++)
    if (a->kind == KILN_ARGUMENT_POINTER) a->as.pointer = follow(a->as.pointer, start, size, shift);
  for (int i = 0; i < arguments->descriptor_count; i++) {
    KilnDescriptor *descriptor = &arguments->descriptors[i];
    descriptor->base = (void *)follow(descriptor->base, start, size, shift);
  }
}

// The buffers' names live as long as `storages`.
static bool read_buffers(PyObject *storages, KilnLaunch *launch, Arguments *arguments,
                         KilnBuffer *buffers) {
  for (Py_ssize_t i = 0; i < PyList_Size(storages); i++) {
    unsigned long long start, size;
    long long shift;
    const char *name;
    int read_only;
    PyObject *owner;
    if (!PyArg_ParseTuple(PyList_GetItem(storages, i), "KKspOL", &start, &size, &name, &read_only,
                          &owner, &shift))
      return false;
    if (shift) move_addresses(launch, arguments, start, size, shift);
    buffers[i] = (KilnBuffer){(void *)(uintptr_t)(start + shift), size, name, read_only};
  }
  return true;
}

static bool run(const KilnFunction *function, KilnLaunch launch, const Arguments *arguments,
                const KilnBuffer *buffers, int buffer_count) {
  Console console = {.bridge = arguments->state->bridge};
  KilnSimulation simulation = {.buffers = buffers,
                               .buffer_count = buffer_count,
                               .print = print_output,
                               .interrupted = is_interrupted,
                               .user = &console};
  launch.simulation = &simulation;
  console.thread = PyEval_SaveThread();
  KilnError *error = kiln_launch(function, &launch, arguments->items, arguments->count);
  PyEval_RestoreThread(console.thread);
  if (error) raise_kiln_error(arguments->state, error);
  return !PyErr_Occurred();
}

bool launch_in_simulator(const KilnFunction *function, KilnLaunch *launch, Arguments *arguments,
                         PyObject *scratch) {
  PyObject *storages = find_storages(function->kernel, arguments, scratch);
  if (!storages) return false;
  int count = (int)PyList_Size(storages);
  KilnBuffer *buffers = PyMem_New(KilnBuffer, (size_t)count);
  if (!buffers) PyErr_NoMemory();
  if (buffers && read_buffers(storages, launch, arguments, buffers) &&
      run(function, *launch, arguments, buffers, count))
    Py_XDECREF(PyObject_CallMethod(arguments->state->bridge, "write_back", "(O)", storages));
  PyMem_Free(buffers);
  Py_DECREF(storages);
  return !PyErr_Occurred();
}
