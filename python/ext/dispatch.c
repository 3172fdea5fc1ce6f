// dispatch.c: all of `kernel[grid](...)` in one call: bind, specialise, look up, launch.
//
// Python is called back only to compile, to load, and to serve launch hooks.
#include "function.h"
#include "key.h"
#include "remembered.h"

enum { MAX_PARAMETERS = 1024, MAX_HELD = 32 };

typedef struct {
  State *state;
  PyObject *jit, *grid;
  bool only_compiles;
  PyObject *const *args; // the positional arguments, then the values of `keywords`
  Py_ssize_t positional;
  PyObject *keywords;

  Binding binding;
  Surroundings around;
  PyObject *device;
  int held_count;
  PyObject *held[MAX_HELD]; // strong references that last for the call
  PyObject *values[MAX_PARAMETERS];
  Key key;
  Arguments arguments;
} Call;

// Takes over a new reference, or passes on a failure.
static PyObject *hold(Call *call, PyObject *object) {
  if (object) call->held[call->held_count++] = object;
  return object;
}

static bool read_binding(Call *call) {
  call->binding = ((Launchable *)call->jit)->binding;
  hold(call, Py_NewRef(call->binding.tuple));
  if (call->binding.count <= MAX_PARAMETERS) return true;
  PyErr_Format(PyExc_ValueError, "a kernel has at most %d parameters", MAX_PARAMETERS);
  return false;
}

static bool refuse_binding(Call *call, const char *problem, PyObject *name) {
  PyObject *kernel = hold(call, PyObject_GetAttrString(call->jit, "__name__"));
  if (kernel && name) PyErr_Format(PyExc_TypeError, "%S() %s '%S'", kernel, problem, name);
  else if (kernel) PyErr_Format(PyExc_TypeError, "%S() %s", kernel, problem);
  return false;
}

static PyObject *make_tuple(PyObject *const *items, Py_ssize_t count) {
  PyObject *tuple = PyTuple_New(count);
  for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SetItem(tuple, i, Py_NewRef(items[i]));
  return tuple;
}

static PyObject *make_dict(PyObject *names, PyObject *const *values) {
  PyObject *dict = PyDict_New();
  for (Py_ssize_t i = 0; dict && names && i < PyTuple_Size(names); i++)
    if (PyDict_SetItem(dict, PyTuple_GetItem(names, i), values[i]) < 0) Py_CLEAR(dict);
  return dict;
}

static bool bind_positional(Call *call) {
  Py_ssize_t next = 0;
  for (Py_ssize_t i = 0; i < call->binding.count; i++) {
    if (call->binding.rules[i] & RULE_VARIADIC) {
      call->values[i] = hold(call, make_tuple(call->args + next, call->positional - next));
      if (!call->values[i]) return false;
      next = call->positional;
    } else {
      call->values[i] = next < call->positional ? call->args[next++] : NULL;
    }
  }
  return next == call->positional ||
         refuse_binding(call, "got too many positional arguments", NULL);
}

// A keyword that names no parameter is a compile option, which is checked on compiling.
static bool bind_keyword(Call *call, PyObject *name, PyObject *value) {
  PyObject *position = PyDict_GetItem(call->binding.positions, name);
  if (position) {
    Py_ssize_t i = PyLong_AsSsize_t(position);
    if (call->values[i]) return refuse_binding(call, "got multiple values for argument", name);
    call->values[i] = value;
    if (!(call->binding.rules[i] & RULE_OPTION)) return true;
  }
  return add_constant_to_key(&call->key, name) && add_constant_to_key(&call->key, value);
}

static bool bind_and_specialize(Call *call) {
  if (!bind_positional(call)) return false;
  Py_ssize_t keyword_count = call->keywords ? PyTuple_Size(call->keywords) : 0;
  for (Py_ssize_t i = 0; i < keyword_count; i++)
    if (!bind_keyword(call, PyTuple_GetItem(call->keywords, i), call->args[call->positional + i]))
      return false;
  for (Py_ssize_t i = 0; i < call->binding.count; i++) {
    PyObject *name = PyTuple_GetItem(call->binding.names, i);
    if (!call->values[i]) call->values[i] = PyDict_GetItem(call->binding.defaults, name);
    if (!call->values[i]) return refuse_binding(call, "is missing the argument", name);
    if (!specialize_value(&call->key, &call->arguments, call->values[i],
                          (unsigned)call->binding.rules[i], name))
      return false;
  }
  return true;
}

// Finds the current device, and adds to the key the settings that may change between launches.
static bool read_surroundings(Call *call) {
  if (!recall_surroundings(call->state)) return false;
  const Surroundings *around = &call->around;
  call->around = call->state->surroundings;
  hold(call, Py_NewRef(around->tuple));
  call->device = hold(call, PyObject_CallNoArgs(around->get_device));
  if (!call->device || !add_constant_to_key(&call->key, around->debug)) return false;
  PyObject *more = around->get_settings;
  if (more != Py_None) more = hold(call, PyObject_CallNoArgs(more));
  return more && add_constant_to_key(&call->key, more);
}

// Returns the CompiledKernel, or whatever a hook or an asynchronous compilation gave instead.
static PyObject *find_kernel(Call *call) {
  PyObject *key = hold(call, finish_key(&call->key, &((Launchable *)call->jit)->last_key));
  PyObject *entry =
      key ? hold(call, PyObject_GetItem(call->binding.device_caches, call->device)) : NULL;
  PyObject *kernels = entry ? PyTuple_GetItem(entry, 0) : NULL;
  if (!kernels) return NULL;
  PyObject *kernel = PyDict_GetItemWithError(kernels, key);
  if (kernel || PyErr_Occurred()) return Py_XNewRef(kernel);
  return PyObject_CallMethod(call->jit, "_compile_for", "ONNOO", key,
                             make_tuple(call->values, call->binding.count),
                             make_dict(call->keywords, call->args + call->positional), call->device,
                             call->only_compiles ? Py_True : Py_False);
}

// `home` is a module's dict or a closure's cell.
static bool is_still_bound(const State *state, PyObject *home, PyObject *name, PyObject *value) {
  if (PyDict_Check(home)) return PyDict_GetItem(home, name) == value;
  PyObject *contents = PyObject_GetAttr(home, state->names.cell_contents);
  if (!contents) PyErr_Clear();
  Py_XDECREF(contents);
  return contents == value;
}

// `used_global_vals` maps (name, id) to (value, home). Python looks closer at any that was rebound.
static bool check_globals(Call *call) {
  PyObject *place, *record;
  for (Py_ssize_t cursor = 0; PyDict_Next(call->binding.used_globals, &cursor, &place, &record);) {
    if (!is_still_bound(call->state, PyTuple_GetItem(record, 1), PyTuple_GetItem(place, 0),
                        PyTuple_GetItem(record, 0)))
      return hold(call, PyObject_CallMethod(call->jit, "_check_globals", NULL)) != NULL;
  }
  return true;
}

static bool read_grid(Call *call, uint32_t grid[3]) {
  if (PyCallable_Check(call->grid)) {
    PyObject *named = hold(call, make_dict(call->binding.names, call->values));
    call->grid = named ? hold(call, PyObject_CallFunctionObjArgs(call->grid, named, NULL)) : NULL;
    if (!call->grid) return false;
  }
  Py_ssize_t rank = PySequence_Size(call->grid);
  if (rank < 1 || rank > 3) {
    PyErr_Clear();
    PyErr_Format(PyExc_TypeError, "a grid is a tuple of 1 to 3 integers, not %R", call->grid);
    return false;
  }
  grid[1] = grid[2] = 1;
  for (Py_ssize_t axis = 0; axis < rank; axis++) {
    PyObject *extent = hold(call, PySequence_GetItem(call->grid, axis));
    if (!extent || !read_grid_extent(extent, &grid[axis])) return false;
  }
  return true;
}

// Arrays of other frameworks say which stream they are on.
static PyObject *choose_stream(Call *call) {
  const Arguments *arguments = &call->arguments;
  if (!arguments->has_foreign)
    return PyObject_CallFunctionObjArgs(call->around.get_stream, call->device, NULL);
  PyObject *tensors = PyTuple_New(arguments->count);
  for (int i = 0; tensors && i < arguments->count; i++) {
    PyObject *tensor = arguments->owners[i].tensor;
    PyTuple_SetItem(tensors, i, Py_NewRef(tensor ? tensor : Py_None));
  }
  return PyObject_CallMethod(call->around.driver, "stream_for", "NO", tensors, call->device);
}

static bool launch(Call *call, PyObject *kernel) {
  State *state = call->state;
  uint32_t grid[3];
  if (!read_grid(call, grid)) return false;
  PyObject *stream = hold(call, choose_stream(call));
  PyObject *loaded = stream ? hold(call, plain_attribute(kernel, state->names.module)) : NULL;
  if (!loaded) return false;
  if (Py_IS_TYPE(loaded, (PyTypeObject *)state->function_type) &&
      !PyObject_IsTrue(call->around.enter_hooks) && !PyObject_IsTrue(call->around.exit_hooks))
    return launch_loaded((FunctionObject *)loaded, grid, stream, &call->arguments);
  return hold(call, PyObject_CallMethod(kernel, "_launch", "OON", call->grid, stream,
                                        make_tuple(call->values, call->binding.count))) != NULL;
}

static PyObject *dispatch(Call *call) {
  if (!read_binding(call) || !read_surroundings(call) || !bind_and_specialize(call)) return NULL;
  PyObject *kernel = find_kernel(call);
  if (!kernel || kernel == Py_None) return kernel;
  if (!check_globals(call) || (!call->only_compiles && !launch(call, kernel))) Py_CLEAR(kernel);
  return kernel;
}

// `request` is (jit function, grid, warmup), and `args` are the kernel's.
static PyObject *serve(PyObject *request, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords) {
  Call call; // too large to zero
  call.jit = PyTuple_GetItem(request, 0);
  call.grid = PyTuple_GetItem(request, 1);
  call.only_compiles = PyTuple_GetItem(request, 2) == Py_True;
  if (!recall_binding((Launchable *)call.jit)) return NULL;
  call.state = ((Launchable *)call.jit)->state;
  call.args = args;
  call.positional = count;
  call.keywords = keywords;
  call.held_count = 0;
  start_key(&call.key, call.state);
  start_arguments(&call.arguments, call.state);

  PyObject *kernel = dispatch(&call);

  release_arguments(&call.arguments);
  release_key(&call.key);
  while (call.held_count) Py_DECREF(call.held[--call.held_count]);
  return kernel;
}

static PyObject *make_launcher(PyObject *jit, PyObject *grid, PyObject *warmup) {
  static PyMethodDef definition = {"launch", FAST_CALL(serve), METH_FASTCALL | METH_KEYWORDS, NULL};
  PyObject *request = PyTuple_Pack(3, jit, grid, warmup);
  PyObject *launcher = request ? PyCFunction_NewEx(&definition, request, NULL) : NULL;
  Py_XDECREF(request);
  return launcher;
}

PyObject *py_launcher(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  const State *state = PyModule_GetState(module);
  if (count == 3 && PyObject_TypeCheck(args[0], (PyTypeObject *)state->launchable_type))
    return make_launcher(args[0], args[1], args[2]);
  return PyErr_Format(PyExc_TypeError, "launcher takes a function, a grid and warmup");
}

// Libraries intercept launches by hooks, or by replacing `run` in a class or on an instance.
static bool is_intercepted(const Launchable *function) {
  PyObject *type = (PyObject *)Py_TYPE((PyObject *)function);
  PyObject *run = PyObject_GetAttr(type, function->state->names.run);
  bool is_plain =
      run == function->state->plain_run && !PyObject_IsTrue(function->binding.interceptors);
  Py_XDECREF(run);
  if (!is_plain) PyErr_Clear(); // the path through Python raises it again
  return !is_plain;
}

static PyObject *subscript(PyObject *jit, PyObject *grid) {
  if (recall_binding((Launchable *)jit)) {
    if (!is_intercepted((Launchable *)jit)) return make_launcher(jit, grid, Py_False);
  } else if (PyErr_ExceptionMatches(PyExc_AttributeError)) {
    PyErr_Clear(); // a subclass's own `run` may do without
  } else {
    return NULL;
  }
  return PyObject_CallMethod(jit, "_through_run", "(O)", grid);
}

static int traverse(Launchable *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE((PyObject *)self));
  Py_VISIT(self->binding.tuple);
  return 0;
}

static int clear(Launchable *self) {
  self->edition = 0;
  Py_CLEAR(self->binding.tuple);
  Py_CLEAR(self->last_key);
  return 0;
}

static void release(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear((Launchable *)self);
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

PyType_Spec launchable_spec = {
    .name = "kiln._kiln.Launchable",
    .basicsize = sizeof(Launchable),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_mp_subscript, subscript},
                             {Py_tp_traverse, traverse},
                             {Py_tp_clear, clear},
                             {Py_tp_dealloc, release},
                             {0}},
};

PyObject *py_specialize(PyObject *module, PyObject *args) {
  PyObject *value, *name;
  unsigned rules;
  if (!PyArg_ParseTuple(args, "OIO", &value, &rules, &name)) return NULL;
  Key key;
  Arguments arguments;
  start_key(&key, PyModule_GetState(module));
  start_arguments(&arguments, key.state);
  PyObject *text = specialize_value(&key, &arguments, value, rules, name)
                       ? PyBytes_FromStringAndSize(key.text, (Py_ssize_t)key.length)
                       : NULL;
  release_arguments(&arguments);
  release_key(&key);
  return text;
}
