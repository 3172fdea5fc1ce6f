// key.h: specialisation. Two calls share a compiled kernel exactly when their keys are equal.
#ifndef KILN_PYTHON_KEY_H
#define KILN_PYTHON_KEY_H

#include "arguments.h"

// How a parameter specialises. Mirrored in kiln/runtime/parameters.py.
enum {
  RULE_CONSTEXPR = 1 << 0,
  RULE_ANY_VALUE = 1 << 1,     // do_not_specialize
  RULE_ANY_ALIGNMENT = 1 << 2, // do_not_specialize_on_alignment
  RULE_TYPED = 1 << 3,         // an annotation gives the type, so 1 stays a run-time value
  RULE_OPTION = 1 << 4,        // given by keyword, it is a compile option as well
  RULE_VARIADIC = 1 << 5,
};

// A run-time argument adds its type as a signature spells it, such as "*fp32:16,". A constant adds
// "=" and its bits, or is kept among the objects if it has none.
typedef struct {
  State *state;
  PyObject *objects; // a list, or NULL while there are none
  size_t length;
  char text[2048];
} Key;

void start_key(Key *key, State *state);
void release_key(Key *key);
bool add_constant_to_key(Key *key, PyObject *value);
// Adds the value to the key, and those of its leaves that exist at run time to the arguments.
bool specialize_value(Key *key, Arguments *arguments, PyObject *value, unsigned rules,
                      PyObject *name);
// Returns the key as a hashable object. `last` keeps one of bytes alone, which knows its hash.
PyObject *finish_key(Key *key, PyObject **last);

#endif
