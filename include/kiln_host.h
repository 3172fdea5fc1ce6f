// kiln_host.h: lets a language runtime, such as CPython, supply what only it knows of a kernel.
//
// The front end asks its host for globals, attributes and calls. While it answers, the host may
// call back in through the functions below. Values cross as handles, which never change and expire
// with their scope. Programs that compile source files need none of this: see kiln.h.
#ifndef KILN_HOST_H
#define KILN_HOST_H

#include "kiln.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct KilnScope KilnScope;   // one compilation
typedef struct KilnHandle KilnHandle; // one value in it

// Each kind lists the fields of KilnView that it uses. Those marked "out" are only ever viewed.
typedef enum {
  KILN_VIEW_NONE,
  KILN_VIEW_BOOL,    // integer
  KILN_VIEW_INTEGER, // integer; beyond 64 bits, text in the form "-0x1f" instead
  KILN_VIEW_FLOAT,   // real
  KILN_VIEW_STRING,  // text
  KILN_VIEW_TUPLE,  // items; a named tuple adds names, text (its class's name) and host (its class)
  KILN_VIEW_LIST,   // items
  KILN_VIEW_SLICE,  // three items
  KILN_VIEW_DICT,   // names, items
  KILN_VIEW_TYPE,   // text as in a signature ("fp32", "*kfp16", "void"); a block's extents as items
  KILN_VIEW_TENSOR, // out
  // text: a module, builtin or library function, named from the package's root ("language.sum").
  // Making one finds whatever has the name, a constant too.
  KILN_VIEW_NAMED,
  // A function in the tile language: host, text (its source), path, integer (its first line).
  KILN_VIEW_FUNCTION,
  KILN_VIEW_METHOD, // two items: a callable, and the value that it takes first
  // A value with fields: text (its class's name), names, items. With `host`, its class, it is an
  // aggregate or another value type of the host's. Without (out) it is Kiln's, such as a layout.
  KILN_VIEW_RECORD,
  KILN_VIEW_HOST, // host, text (its class's name): anything else of the host's
  // A kernel's run-time argument: text as in a signature ("*fp32", "tensordesc<fp16[128,64]>"),
  // integer (a divisor of its value, or 0), and one item for a Gluon descriptor's layout. A
  // negative divisor promises nothing: it is likely, and a checked launch may take it as a premise.
  KILN_VIEW_ARGUMENT,
  KILN_VIEW_OTHER, // out: a lambda, say. It can still be called and passed on.
} KilnViewKind;

// What a handle holds. `kiln_scope_make` copies all of it but `host`, which stays the host's to
// keep alive until the scope ends; equal pointers are the same object.
typedef struct {
  KilnViewKind kind;
  int64_t integer;
  double real;
  const char *text, *path;
  void *host;
  int count;
  KilnHandle *const *items;
  const char *const *names;
} KilnView;

typedef enum {
  KILN_FIND_GLOBAL,    // a global or captured variable of the function `owner`; no Python builtins
  KILN_FIND_DEFAULT,   // the default of a parameter of the function `owner`
  KILN_FIND_ATTRIBUTE, // of a host's object, function or record; a bound method is a METHOD
  KILN_FIND_STANDARD,  // no owner: a callable such as "operator.add" or "builtins.len"
} KilnFind;

// The last `keyword_count` of the `count` values are keyword arguments.
typedef struct {
  int count, keyword_count;
  KilnHandle **values;
  const char *const *keywords;
} KilnArguments;

// A callback fails by calling `kiln_scope_fail` and returning NULL.
typedef struct {
  void *state;
  // A tuple of the kernel's function and then a value for each of its parameters: an ARGUMENT, a
  // constant, or a tuple of those.
  KilnHandle *(*start)(void *state, KilnScope *scope);
  // Returns NULL without failing if there is no such thing.
  KilnHandle *(*find)(void *state, KilnScope *scope, KilnFind what, KilnHandle *owner,
                      const char *name);
  // Calls a HOST. If the call changes a record that is its first argument, the host stores the
  // record's new value in `arguments->values[0]`.
  KilnHandle *(*call)(void *state, KilnScope *scope, KilnHandle *callee, KilnArguments *arguments);
  // Shows a line from static_print. May be NULL.
  void (*print)(void *state, const char *line);
} KilnHost;

// Compiles the kernel that `host->start` gives. `entry_name` is NULL for the function's own name.
KILN_API KilnError *kiln_compile_hosted(const KilnHost *host, const char *entry_name,
                                        const KilnOptions *options, const KilnKernel **kernel);

// These three return NULL or false on failure, and `kiln_scope_error` then gives the cause.
KILN_API KilnHandle *kiln_scope_make(KilnScope *scope, const KilnView *view);
KILN_API bool kiln_scope_view(KilnScope *scope, KilnHandle *handle, KilnView *view);
// Calls anything callable. Besides "language.*" and the like, the names "operator.add",
// "operator.getitem", "builtins.getattr", "builtins.repr" and their kin give Python's operations.
KILN_API KilnHandle *kiln_scope_call(KilnScope *scope, KilnHandle *callee,
                                     const KilnArguments *arguments);
KILN_API const char *kiln_scope_error(const KilnScope *scope);
// Fails the running callback. A NULL cause passes on the scope's own last failure.
KILN_API void kiln_scope_fail(KilnScope *scope, const char *cause);

// A scope outside any compilation, for questions about types and layouts. `target` is a chip's
// name. Returns NULL for an unknown target, or without memory.
KILN_API KilnScope *kiln_scope_open(const KilnHost *host, const char *target, int warps);
KILN_API void kiln_scope_close(KilnScope *scope);

#ifdef __cplusplus
}
#endif

#endif
