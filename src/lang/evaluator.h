// evaluator.h: the evaluator's own state, and what its files share.
#ifndef KILN_LANG_EVALUATOR_H
#define KILN_LANG_EVALUATOR_H

#include "lang/builtin.h"
#include "lang/lang.h"
#include "lang/library.h"

// Each is far above real use, and together they bound a compilation's time, memory and stack.
enum {
  LIMIT_CALL_DEPTH = 200,
  LIMIT_NESTING = 1500, // expressions, statements and calls being evaluated at once
  LIMIT_REGION_DEPTH = 200,
  LIMIT_STEPS = 2000000,
  LIMIT_NODES = 250000,
  LIMIT_ITEMS = 1 << 18, // in a tuple, nested ones counted; or bytes in a string
  LIMIT_OBJECT_DEPTH = 100,
  LIMIT_MEMORY_MIB = 1024,
};

// How control leaves a statement.
typedef enum { FLOW_ON = 1, FLOW_CONTINUE = 2, FLOW_BREAK = 4, FLOW_RETURN = 8 } Flow;

typedef struct {
  Object *value;    // NULL if unbound,
  const char *loss; // and then perhaps why
} Variable;

// What holds at one point of a function. Run-time control flow forks and merges these.
typedef struct {
  LIST(Variable) variables; // by slot; those past the end are unbound
  unsigned flows;           // that may have been taken
  Value *flow;              // the one that was, as an i32, if there are several
  Object *returned;         // on the paths that have returned
  Span returned_at;         // the last statement that did
} State;

typedef struct Frame {
  Function *function;
  Span caller;
  LIST(const char *) names; // by slot
  LIST(const char *) declared_constexpr;
  State state;
  int loops, unrolled_loops; // around the statement being run
  const char *wanted;        // if set, the only name that an import binds
} Frame;

struct Function {
  const Ast *ast; // NULL until a host's function is first needed, and for a module's top level
  const Source *source;
  // Where its free names come from: an enclosing frame, then the host or the module.
  Frame *outer;
  void *host;
  Object *host_handle;
  Module *module;
  Module *fallback;       // for a signature: where else to look
  int visible_statements; // of the module; a top-level statement sees only those before it
  Object *defaults;       // a dict, for a function defined inside another
  Map globals;            // found so far
  bool is_jit;            // otherwise plain Python, in which everything is a compile-time value
  bool is_gluon, is_property, is_static_method;
};

typedef struct TopStatement TopStatement;

struct Module {
  const char *name;
  const char *directory; // of a program's own module or package; NULL for Kiln's
  bool is_package;
  bool is_missing; // imported, but known only to Python
  Object *object;
  LIST(const BuiltinTable *) tables;
  const LibraryFile *file;
  LIST(TopStatement) statements;
  Map members;
};

struct Session {
  const Program *program;
  Frame *frame;
  Object *none, *truth[2];
  Map modules, named, signatures, host_objects;
  Map tested_whiles;          // the statements that have had to test in their bodies
  const char *root_directory; // where a program's imports are sought
  int steps, nesting, calls, regions;
  // A method has just changed its receiver, which its caller should store back.
  Object *receiver, *changed_receiver;
  const Ast *dropped; // the latest expression that is a statement
  bool host_failed;
};

// limits.c

Evaluator *new_evaluator(Kernel *kernel, const Program *program);
_Noreturn void reject_limit(Evaluator *ev, const char *what, int limit);
void spend_steps(Evaluator *ev, int steps);
void enter_nesting(Evaluator *ev);
static inline void leave_nesting(Evaluator *ev) { ev->session->nesting--; }

// spelling.c

// Start from `(Guess){.wanted = name}`.
typedef struct {
  const char *wanted, *best;
  int length, distance; // of the best
} Guess;

void consider_name(Guess *guess, const char *name, size_t length);
// For the end of a cause; empty if no name came close.
const char *spelling_hint(Evaluator *ev, const Guess *guess);

// object.c, repr.c, number.c

Object *new_object(Evaluator *ev, ObjectKind kind);
Object *compound_object(Evaluator *ev, ObjectKind kind, const char *const *names, int count,
                        Object *const *items);
Object *function_object(Evaluator *ev, Function *function);
int field_index(const Object *object, const char *name); // or -1
// A copy of a record or dict in which the field, old or new, has this value.
Object *with_field(Evaluator *ev, const Object *object, const char *name, Object *value);
// A string that a program has computed.
Object *text_object(Evaluator *ev, const Text *text);
const char *describe_object(Evaluator *ev, Object *object); // for a message
const char *format_object(Evaluator *ev, Object *object, const char *specification);
// NULL if numbers lack the operator.
Object *number_binary(Evaluator *ev, Operator op, Object *x, Object *y);
Object *parse_integer(Evaluator *ev, const char *text, int length); // NULL if it is not one
Object *truncate_real(Evaluator *ev, double real);
const char *integer_text(Evaluator *ev, const Object *integer, int base);
int integer_bit_length(const Object *integer);

// frame.c

Frame *new_frame(Evaluator *ev, Function *function);
Span place_of(Evaluator *ev, const Ast *ast);
int find_slot(const Frame *frame, const char *name); // or -1
Variable variable_at(const State *state, int slot);
void set_variable(Evaluator *ev, State *state, int slot, Variable variable);
void bind_name(Evaluator *ev, const char *name, Object *value);
Object *local_value(const Frame *frame, const char *name); // or NULL
Object *read_name(Evaluator *ev, const Ast *name);
State copy_state(Evaluator *ev, const State *state);
// Calls `note` with each name that running the statement may bind in its own frame.
void visit_bound_names(const Ast *statement, void (*note)(const char *name, void *state),
                       void *state);

// expression.c, statement.c, assignment.c

Object *evaluate(Evaluator *ev, const Ast *expression);
void execute(Evaluator *ev, const Ast *statement);

// The statements that remain of a block, and how control goes on from its end.
typedef struct {
  Ast *const *statements;
  int count;
  Flow ending;
} Block;

static inline Block block_of(Asts statements, Flow ending) {
  return (Block){statements.items, statements.count, ending};
}

void run_block(Evaluator *ev, Block block);
void run_assignment(Evaluator *ev, const Ast *statement);
Object *run_named_expression(Evaluator *ev, const Ast *expression);
void assign_target(Evaluator *ev, const Ast *target, Object *value);
// What a plain assignment stores: in a jit function, numbers become run-time scalars.
Object *assigned_value(Evaluator *ev, Object *value);
void store_receiver(Evaluator *ev, const Ast *receiver, Object *value);
// The last identifier of an annotation, or "".
const char *annotation_name(const Ast *annotation);

// merge.c

// An object with a tensor wherever either has one or their numbers differ, or NULL if they differ
// in any other way.
Object *common_pattern(Evaluator *ev, Object *a, Object *b);
// Appends a value for each tensor in the pattern.
void flatten_as(Evaluator *ev, Object *object, const Object *pattern, Values *values);
// A stand-in, for a path on which the value is never used.
Value *placeholder_like(Evaluator *ev, const Value *value);
bool has_placeholders(const Object *object);
Value *flow_value(Evaluator *ev, const State *state);
Value *flow_is(Evaluator *ev, Flow flow);
void redirect_flow(Evaluator *ev, Flow from, Flow to);
// Moves the builder to the region's end, and returns what `leave_region` needs to move it back.
Builder enter_region(Evaluator *ev, Region *inner);
void leave_region(Evaluator *ev, Builder outer);

// branch.c, loop.c

// A run-time condition as an i1 scalar.
Value *scalar_condition(Evaluator *ev, Object *condition);
// Returns whether it ran `rest` too, inside the one arm from which control goes on.
bool run_branch(Evaluator *ev, Value *condition, Block then, Block otherwise, Block rest);
Object *choose_at_run_time(Evaluator *ev, Value *condition, const Ast *then, const Ast *otherwise);
// Runs `work` on the paths on which control goes on.
void run_where_live(Evaluator *ev, void (*work)(Evaluator *ev, const void *state),
                    const void *state);
void run_for(Evaluator *ev, const Ast *statement);
void run_while(Evaluator *ev, const Ast *statement);

// call.c, operators.c, items.c

const Ast *function_ast(Evaluator *ev, Function *function);
Object *default_argument(Evaluator *ev, Function *function, const Ast *parameter);
void check_result_may_be_dropped(Evaluator *ev, Object *callee, const Ast *written);
bool builtin_is_named(const Builtin *builtin, const char *name);
const char *builtin_name(Evaluator *ev, const Builtin *builtin);
Object *builtin_object(Evaluator *ev, const Builtin *builtin, Module *module);
void change_receiver(Evaluator *ev, Object *receiver, Object *changed);
// A tuple or list of what iterating over it gives.
Object *iterate(Evaluator *ev, Object *iterable);
Object *set_item(Evaluator *ev, Object *owner, Object *index, Object *value);
// Its class's method of this name, called; or NULL if it has none.
Object *call_special(Evaluator *ev, Object *owner, const char *name, Object *other);

// host.c

Object *host_start(Evaluator *ev);
Object *host_find(Evaluator *ev, KilnFind what, Object *owner, const char *name); // or NULL
Object *host_call(Evaluator *ev, Object *callee, const KilnArguments *arguments);
Object *host_operation(Evaluator *ev, const char *name, int count, Object *const *values);
void print_line(Evaluator *ev, const char *line);
static inline bool has_host(const Evaluator *ev) { return ev->session->program->host; }

// modules.c, top_level.c, imports.c, definitions.c, signature.c

enum { ALL_STATEMENTS = INT32_MAX };

Module *new_module(Evaluator *ev, const char *name);
Module *builtin_module(Evaluator *ev, const char *name);                // or NULL
Object *module_member(Evaluator *ev, Module *module, const char *name); // or NULL
void consider_members(Evaluator *ev, Module *module, Guess *guess);
void consider_top_level(Evaluator *ev, Module *module, Guess *guess);
void load_program_source(Evaluator *ev, Module *module, const Source *source);
// What the first `visible` top-level statements bind the name to, or NULL.
Object *top_level_value(Evaluator *ev, Module *module, const char *name, int visible);
Module *main_module(Evaluator *ev);
Module *program_submodule(Evaluator *ev, Module *package, const char *name); // or NULL
void require_present(Evaluator *ev, const Module *module);
void run_import(Evaluator *ev, const Ast *statement);
Object *define_function(Evaluator *ev, const Ast *definition);
Object *define_class(Evaluator *ev, const Ast *definition);
bool is_instance_of(const Object *object, const Object *defined_class);
// Stands for a run-time argument until the kernel's parameters are bound.
Object *describe_argument(Evaluator *ev, const char *type, int divisor, Object *layout);
Object *bind_described(Evaluator *ev, Object *described, const char *name, int *bound_count);
// As a host's `start`, from the program's file and signature.
Object *source_start(Evaluator *ev);

// The evaluator's own builtins.

extern const BuiltinTable python_table, python_operator_table, python_math_table, syntax_table,
    language_table;
extern const BuiltinTable package_table, gluon_package_table, typing_table, collections_table,
    decorator_table;
extern const RecordClass range_class, static_range_class, condition_class, ellipsis_class;

typedef enum { RANGE_START, RANGE_STOP, RANGE_STEP } RangeField;

Object *constant_member(Evaluator *ev, Object *owner, const char *name); // of a str, int, list...
Object *make_range(Evaluator *ev, const Call *call); // a static one if the variant is set
Object *fold_items(Evaluator *ev, const Call *call); // with the variant as the operator
bool is_static_assert(const Object *callee);

#endif
