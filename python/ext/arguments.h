// arguments.h: turns Python values into the arguments of a launch.
#ifndef KILN_PYTHON_ARGUMENTS_H
#define KILN_PYTHON_ARGUMENTS_H

#include "torch_view.h"

// What a value is to a launch. `kiln._bridge.sort_of` decides once for each type.
typedef enum {
  SORT_UNSUPPORTED,
  SORT_CONSTANT, // None, a jit function or a tl.constexpr
  SORT_BOOLEAN,
  SORT_INTEGER,
  SORT_REAL,
  SORT_TUPLE,
  SORT_TORCH,   // a SORT_TENSOR that torch_view.h reads faster
  SORT_TENSOR,  // has `data_ptr()` and `dtype`, and perhaps `is_cuda`
  SORT_FOREIGN, // an array that `kiln._bridge.adapt` makes a tensor of
  SORT_DESCRIPTOR,
  SORT_FAILED, // an exception is set
} Sort;

enum { MAX_ARGUMENTS = 1024, MAX_DESCRIPTORS = 64 };

// Lives on the stack, so that a launch takes no heap memory. Only the counts need initialising.
typedef struct {
  State *state;
  int count, descriptor_count;
  bool has_foreign; // array
  KilnArgument items[MAX_ARGUMENTS];
  struct {
    PyObject *tensor; // a strong reference to what holds the argument's memory, or NULL
    TensorView view;  // as far as it is known
  } owners[MAX_ARGUMENTS];
  KilnDescriptor descriptors[MAX_DESCRIPTORS];
} Arguments;

Sort sort_of(State *state, PyObject *value);

void start_arguments(Arguments *arguments, State *state);
void release_arguments(Arguments *arguments);
// Appends a value that is no tuple or constant. `name` is its parameter's, for messages.
bool add_python_argument(Arguments *arguments, PyObject *value, Sort sort, PyObject *name);

#endif
