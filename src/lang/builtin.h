// builtin.h: what a builtin sees of the evaluator, and what the evaluator needs from the builtins.
#ifndef KILN_LANG_BUILTIN_H
#define KILN_LANG_BUILTIN_H

#include "ir/build.h"
#include "lang/object.h"
#include "syntax/ast.h"

typedef struct Session Session;

struct KilnScope {
  Context *ctx;
  Kernel *kernel;
  Builder *b;       // where nodes go; `b->at` is the expression being evaluated
  Session *session; // the evaluator's own state
};

// Fails at the expression being evaluated.
#define REJECT(ev, ...) fail((ev)->ctx, (ev)->b->at, __VA_ARGS__)

// Defining builtins.

typedef struct {
  const char *name; // of the builtin, for messages
  int variant;
  int count;
  Object *const *args; // one for each parameter, defaults filled in; never NULL
  const char *const *parameter_names;
} Call;

// May return NULL for None.
typedef Object *BuiltinFunction(Evaluator *ev, const Call *call);

// The signature is as in Python: "load(pointer, mask=None, *, cache_modifier='')". A default is
// None, True, False, a number, a string in single quotes, (), or a name in `language` (float32).
// `*rest` arrives as a tuple and `**more` as a dict. A name without parentheses is a constant or a
// property: `run` gives its value, and a property's `args[0]` is its owner. A dotted name
// ("PropagateNan.ALL", "NVMMASharedLayout.get_default_for(...)") is an attribute of its prefix.
// Text after the parentheses makes it an error to drop the result, and is the hint to give.
struct Builtin {
  const char *signature;
  BuiltinFunction *run;
  int variant; // lets one function serve several rows
};

// Some of a module's names. Modules are named from the package's root, and several tables may add
// to one. A name is sought in the module's tables, then in its file under library/, then among its
// submodules, and last in the modules that it includes.
typedef struct {
  const char *module; // "language", "experimental.gluon.language.nvidia.hopper.tma"
  const Builtin *builtins;
  int count;
  const char *includes; // modules whose names it has too, between spaces; may be NULL
} BuiltinTable;

#define BUILTINS(rows) rows, COUNT_OF(rows)

// Arguments. Each of these fails in the builtin's and the parameter's name unless it fits.

_Noreturn void reject_argument(Evaluator *ev, const Call *call, int index, const char *expected);
int int_argument(Evaluator *ev, const Call *call, int index);
bool bool_argument(Evaluator *ev, const Call *call, int index); // None is false
const char *string_argument(Evaluator *ev, const Call *call, int index);
// The position of a string among the choices, which end in NULL; `fallback` for None.
int choice_argument(Evaluator *ev, const Call *call, int index, const char *const *choices,
                    int fallback);
Object *tensor_argument(Evaluator *ev, const Call *call, int index); // a number becomes a scalar
Object *type_argument(Evaluator *ev, const Call *call, int index);
// A tuple or list as it is, a `*rest` that holds just one of those unwrapped, anything else alone.
Object *sequence_argument(Evaluator *ev, const Call *call, int index);
// Stores such a sequence of at most `capacity` compile-time integers, and returns how many.
int ints_argument(Evaluator *ev, const Call *call, int index, int *integers, int capacity);

// Evaluating.

// The last `keyword_count` of the values are keyword arguments.
Object *call_with_keywords(Evaluator *ev, Object *callee, int count, Object *const *values,
                           int keyword_count, const char *const *keywords);
Object *call_object(Evaluator *ev, Object *callee, int count, Object *const *values);
// By qualified name, such as "language.extra.libdevice.log": a builtin or a library function.
Object *find_named(Evaluator *ev, const char *name); // NULL if there is none
Object *call_named(Evaluator *ev, const char *name, int count, Object *const *values);
// Calls with the builder at the end of `inner`, and returns the result; adds no YIELD.
Object *call_in_region(Evaluator *ev, Region *inner, Object *callee, int count,
                       Object *const *values);
// Gives `node` a region with an argument like each of the scalar types in `parameters`, which calls
// the function and yields its results, as tensors. Returns a tuple of those.
Object *build_function_region(Evaluator *ev, Node *node, Object *function, int count,
                              Object *const *parameters);

// Python's operations, on any objects.
Object *apply_binary(Evaluator *ev, Operator op, Object *x, Object *y);
Object *apply_unary(Evaluator *ev, Operator op, Object *x);
Object *find_attribute(Evaluator *ev, Object *owner, const char *name); // NULL if there is none
Object *get_attribute(Evaluator *ev, Object *owner, const char *name);
Object *get_item(Evaluator *ev, Object *owner, Object *index);
// The member of `owner` that has this name: a bound method, a property's value, or NULL.
Object *find_member(Evaluator *ev, Object *owner, const Builtin *members, int count,
                    const char *name);
// Like Python's slice.indices, and returns how many there are.
int slice_indices(Evaluator *ev, const Object *slice, int length, int *start, int *step);
// A type as in a signature ("fp32", "*kbf16", "u1"), or NULL.
Object *parse_type(Evaluator *ev, const char *text);

// Defined in tl/. The list of tables ends in NULL.

extern const BuiltinTable *const tl_tables[];

// A tensor as it is, or a number as a scalar of its natural type.
Object *to_tensor(Evaluator *ev, Object *x);
// As `x.to(type)`. A number is converted straight to the type.
Object *cast_tensor(Evaluator *ev, Object *x, Object *type);
// One or both are tensors, and `op` is arithmetic, bitwise or one of the six comparisons.
Object *tensor_binary(Evaluator *ev, Operator op, Object *x, Object *y);
Object *tensor_unary(Evaluator *ev, Operator op, Object *x);
Object *tensor_item(Evaluator *ev, Object *x, Object *index);
Object *tensor_with_item(Evaluator *ev, Object *x, Object *index, Object *value);
// The attribute of a tensor or of a type, or NULL.
Object *tensor_attribute(Evaluator *ev, Object *x, const char *name);
Object *type_attribute(Evaluator *ev, Object *type, const char *name);
// The common type of two integer types.
Scalar promote_integers(Scalar a, Scalar b);

// A run-time argument of the kernel.
typedef struct {
  const char *name;
  int index;    // among the run-time arguments
  Object *type; // a scalar or pointer type, or a descriptor's block type
  bool is_descriptor;
  Object *layout; // a Gluon descriptor's, or NULL
  int divisor;    // of its value, or 0; or minus one that is only likely
  int image_rank; // of an im2col descriptor, or 0
} KernelArgument;

// Adds the argument's parameters to the kernel's record and body, and returns its value.
Object *bind_kernel_argument(Evaluator *ev, const KernelArgument *described);

// Defined in gl/.

extern const BuiltinTable *const gl_tables[], *const other_chip_tables[];

// What a named layout means for a tile of this shape; NULL for one that leaves the choice open.
const Layout *resolve_layout(Evaluator *ev, Object *named, const Shape *shape);
const SharedLayout *resolve_shared_layout(Evaluator *ev, Object *named, const Shape *shape);
// `x` is `source` rearranged, by this permutation unless that is NULL. If the source has a
// BlockedLayout, so has the result, where one fits.
Object *blocked_like(Evaluator *ev, Object *x, const Object *source, const int *order);
// The `layout` attribute of a block type: its named layout, else one made from its IR layout.
Object *layout_attribute(Evaluator *ev, const Object *type);

#endif
