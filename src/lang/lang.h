// lang.h: evaluates a kernel's source. Compile-time values fold; run-time ones build tile IR.
#ifndef KILN_LANG_LANG_H
#define KILN_LANG_LANG_H

#include "ir/ir.h"
#include "kiln_host.h"

// A kernel's function and arguments.
typedef struct Program {
  const char *entry_name; // of the machine code; NULL for the function's own
  // Gives the function and its arguments, and resolves their names.
  const KilnHost *host;

  // Without a host, the built-in one reads a source file and those that it imports.
  const char *path;
  const char *text; // the file's bytes; NULL to read `path`
  size_t length;
  const char *function;
  // One item for each parameter, by position or as `name=item`; those with defaults may be left
  // out. An item is a type with an optional divisor (`*fp32:16`, `i32`), a descriptor
  // (`tensordesc<fp16[128,64]>`, with a layout after a comma for Gluon), a tuple of items, or an
  // expression, which makes a constexpr.
  const char *signature;
  // A number in the signature is then a constexpr only if the parameter is annotated as one.
  // Otherwise it just chooses the type of a run-time argument.
  bool numbers_are_samples;
  // Shows a line from static_print. May be NULL.
  void (*print)(void *state, const char *line);
  void *print_state;
} Program;

// Fills the kernel's body, `is_gluon`, and its record's name and parameters.
void build_kernel(Kernel *kernel, const Program *program);

// The type of a tile or buffer whose layout is the Gluon expression `text`.
const Type *type_with_layout(Kernel *kernel, const char *text, Scalar element, const Shape *shape);

#endif
