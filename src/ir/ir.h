// ir.h: the tile IR, structured SSA for Triton and Gluon alike.
//
// A tile's type holds its true shape, and its layout covers the next powers of two. Elements
// outside the shape are padding: they hold anything, and never reach memory or another element.
// Control flow is uniform across a role, since conditions and bounds are scalars.
#ifndef KILN_IR_IR_H
#define KILN_IR_IR_H

#include "base/kernel_record.h"
#include "base/map.h"
#include "chip/chip.h"
#include "ir/ops.h"
#include "layout/shared.h"

typedef enum {
  TYPE_TILE,       // in registers; at rank 0 a scalar, which every thread holds
  TYPE_BUFFER,     // in shared memory, or in tensor memory
  TYPE_DESCRIPTOR, // a tensor map; the shape is its block
} TypeKind;

// Interned: equal types are equal pointers, and so are equal layouts.
typedef struct {
  TypeKind kind;
  Scalar element;
  int pointer_depth; // 0: numbers; 1: pointers to `element`; and so on
  Shape shape;
  const Layout *layout; // a tile's; NULL for a scalar, and where `plan` has yet to choose
  // A buffer's or descriptor's. It covers the last dimensions; the earlier ones count whole slots.
  const SharedLayout *shared;
} Type;

typedef struct Node Node;
typedef struct Region Region;

typedef struct Value {
  const Type *type;
  Node *node;     // that gives it, or NULL for an argument
  Region *region; // of which it is an argument
  int index;      // among the results or arguments
  int id;         // dense in the kernel, for side tables
  const char *name;
  struct Value *replacement; // see `replace_value`
} Value;

typedef LIST(Value *) Values;

typedef struct {
  int64_t number;
  int axis, mode;
  unsigned flags;
  Rounding rounding;
  Access access;
  const int *list; // one for each dimension
  const char *text, *detail;
} Attributes;

struct Region {
  Node *owner; // NULL for the kernel's body
  Values arguments;
  Node *first, *last;
  int warps, registers; // of a role; `registers` is 0 where nobody asked for a number
};

struct Node {
  Op op;
  int id; // dense in the kernel, for side tables
  Values operands, results;
  LIST(Region *) regions;
  Attributes attributes;
  Span at;
  const char *reason; // why the compiler put it here; NULL for the author's own
  Region *parent;
  Node *previous, *next;
};

typedef struct {
  int warps, stages, cluster_blocks;
  int max_registers;   // 0: no limit
  int resident_blocks; // that a Gluon kernel asks for: see KernelRecord
  bool debug;          // keep device_assert
  bool fuse_floats;    // multiply and add may become one
  bool auto_sync;      // insert barriers and fences between a Gluon kernel's ops
  bool line_info;
  bool wide_addresses; // offsets and their masks never wrap at 32 bits
  bool may_guess;      // may take premises that launches often break: divisors and small indices
  bool may_assume;     // what the launcher can check: see base/formula.h
  bool may_assert;     // where no launcher checks: may stop at a sign that it all but knows
  bool may_add_parameters;       // and tensor maps that it derives from pointers
  bool is_ejected;               // so the plan must be one that Gluon can express
  bool sanitize_overflow;        // with `debug`: assert that integer arithmetic does not wrap
  const char *default_precision; // of fp32 dots that name none; may be NULL
  bool verify;                   // check the IR after each pass
} Options;

// A decision that the author may want to know of.
typedef struct {
  Span at;
  const char *text;
} Remark;

// A parameter of the kernel's function.
typedef struct {
  const char *name;
  const char *literal; // of a compile-time number or None, in Python; else NULL
  int divisor;         // that the signature promises, or 0
} Declared;

typedef struct {
  Context *ctx;
  const Chip *chip;
  Options options;
  bool is_gluon;
  bool has_guessed;
  int shared_budget; // beyond which fewer blocks would run side by side than `plan` counts on
  Span at;
  Region *body; // argument i is parameter i of the record; promises about it are HINT ops
  KernelRecord record;
  LIST(Declared) declared;
  LIST(Remark) remarks;
  Map interned;
  int value_count, node_count;
} Kernel;

Kernel *new_kernel(Context *ctx, const Chip *chip, const Options *options);
void add_remark(Kernel *kernel, Span at, const char *text);

// Types.

const Layout *intern_layout(Kernel *kernel, const Layout *layout);
const SharedLayout *intern_shared(Kernel *kernel, const SharedLayout *layout);
// The draft's layouts need not be interned.
const Type *intern_type(Kernel *kernel, Type draft);
const Type *scalar_type(Kernel *kernel, Scalar element);
const Type *buffer_type(Kernel *kernel, Scalar element, const Shape *shape,
                        const SharedLayout *shared);
const Type *with_element(Kernel *kernel, const Type *type, Scalar element); // no pointer
const Type *with_layout(Kernel *kernel, const Type *type, const Layout *layout);
// A tile of the type's elements or pointers.
const Type *with_shape(Kernel *kernel, const Type *type, const Shape *shape, const Layout *layout);
const Type *element_type(Kernel *kernel, const Type *type); // a scalar; pointers stay pointers
const Type *pointee_type(Kernel *kernel, const Type *type); // keeps shape and layout
const Type *slot_type(Kernel *kernel, const Type *buffer);  // without the first dimension
int element_bits(const Type *type);                         // 64 for a pointer
int element_bytes(const Type *type);
int slot_stride(const Type *buffer); // bytes from one index of the first dimension to the next
int buffer_bytes(const Type *buffer);
int buffer_alignment(const Type *buffer);
const char *type_text(Context *ctx, const Type *type);

static inline bool is_tile(const Value *v) {
  return v && v->type->kind == TYPE_TILE && v->type->shape.rank > 0;
}
static inline bool is_buffer(const Value *v) { return v && v->type->kind == TYPE_BUFFER; }
// Does the node give a buffer's whole tile?
static inline bool unloads_buffer(const Node *node) {
  return node && (node->op == OP_BUFFER_LOAD ||
                  (node->op == OP_BUFFER_GATHER && node->attributes.flags & FLAG_STRADDLES));
}
static inline bool in_tensor_memory(const Type *type) {
  return type->shared && type->shared->column_elements;
}
static inline bool is_float(const Type *type) {
  return !type->pointer_depth && scalar_is_float(type->element);
}

// Structure.

static inline Value *operand(const Node *node, int i) { return node->operands.items[i]; }
static inline Value *result(const Node *node, int i) { return node->results.items[i]; }
static inline Region *region(const Node *node, int i) { return node->regions.items[i]; }
static inline Value *argument(const Region *r, int i) { return r->arguments.items[i]; }
static inline bool has_trait(const Node *node, unsigned any) {
  return op_info[node->op].traits & any;
}
static inline bool made_by(const Value *v, Op op) { return v && v->node && v->node->op == op; }

// The loop body may remove or move `node`, and insert before it.
#define EACH_NODE(node, in_region)                                                                 \
  for (Node *node = (in_region)->first, *node##_next = node ? node->next : NULL; node;             \
       node = node##_next, node##_next = node ? node->next : NULL)

// The node after `node` in a walk of `within` that enters regions; start at `within->first`.
Node *next_nested(const Node *node, const Region *within);
Region *defining_region(const Value *value);
bool is_inside(const Region *inner, const Node *owner);
bool encloses(const Region *outer, const Region *inner); // a region encloses itself
// The node, or the one around it, that stands directly in the region; NULL if none does.
Node *ancestor_in(const Region *within, Node *node);
Node *loop_around(const Node *node);                     // the nearest `for`, or NULL
int warps_at(const Kernel *kernel, const Region *where); // of the enclosing role
int loop_depth(const Region *where);                     // `while` counts too
bool is_control_flow(const Node *node);                  // a loop, a branch or roles
// Does it write memory or order something? The second also looks into its regions.
bool has_own_effects(const Node *node);
bool has_effects(const Node *node);
// Could padding make it act, fault or loop for ever? So it is with memory and control flow.
bool needs_real_operands(const Node *node);
// The value of an integer constant (everywhere, for a tile), extended as its type says.
bool constant_integer(const Value *value, int64_t *number);
// The buffer behind any views.
Value *viewed_buffer(Value *buffer);
// How often each value is an operand, by id.
int *count_uses(Kernel *kernel);

Value *add_result(Kernel *kernel, Node *node, const Type *type);
Region *add_region(Kernel *kernel, Node *node);
Value *add_argument(Kernel *kernel, Region *to, const Type *type);
void remove_node(Node *node);
// Notes that `old` is to become `fresh`. Uses change at `apply_replacements`, so a pass that
// replaces many values stays linear; until then `current` looks through.
void replace_value(Value *old, Value *fresh);
Value *current(Value *value);
void apply_replacements(Region *within);

// Does the chip convert and multiply this format?
bool is_native_fp8(const Kernel *kernel, Scalar format);
// Fails unless the chip has the features, naming `what` and the chips that do.
void require_features(Kernel *kernel, Span at, unsigned features, const char *what);

// Whole kernels.

void verify_kernel(Kernel *kernel, const char *after_pass);
// Folds, merges equal nodes, and drops what no effect needs.
void clean_up(Kernel *kernel);
void drop_dead_code(Kernel *kernel);
void print_kernel(Text *out, Kernel *kernel);

#endif
