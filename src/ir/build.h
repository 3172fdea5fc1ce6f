// build.h: adds nodes to the tile IR.
#ifndef KILN_IR_BUILD_H
#define KILN_IR_BUILD_H

#include "ir/ir.h"

typedef struct {
  Kernel *kernel;
  Region *region;
  Node *before; // NULL: at the region's end
  Span at;
  const char *reason;
} Builder;

Builder builder_before(Kernel *kernel, Node *node);
Builder builder_after(Kernel *kernel, Node *node);
// At the end of a region, with the place and reason of `outer`.
Builder builder_in(const Builder *outer, Region *inner);

// A node without results or regions; add them, and set attributes, afterwards.
Node *build_node(Builder *b, Op op, int count, Value *const *operands);
// A node with one result, or a value that equals it. `attributes` may be NULL.
Value *build_value(Builder *b, Op op, const Type *type, const Attributes *attributes, int count,
                   Value *const *operands);

// The last two arguments of the functions above.
#define OPERANDS(...) COUNT_OF(((Value *[]){__VA_ARGS__})), ((Value *[]){__VA_ARGS__})

Value *build_bits(Builder *b, const Type *type, uint64_t bits);
Value *build_number(Builder *b, const Type *type, int64_t number); // of an integer or float type
Value *build_i32(Builder *b, int number);
Value *build_unary(Builder *b, Op op, const Type *type, Value *x);
// Has the type of `x`, or its shape with i1 for a comparison.
Value *build_binary(Builder *b, Op op, Value *x, Value *y);
Value *build_with(Builder *b, Op op, Value *x, int64_t y); // likewise
Value *build_select(Builder *b, Value *condition, Value *x, Value *y);
Value *build_convert(Builder *b, Value *x, const Layout *layout);
Value *build_allocate(Builder *b, const Type *buffer);
Value *build_slot(Builder *b, Value *buffer, Value *index);
Value *build_array(Builder *b, const Type *slot, int count); // a buffer of so many slots
// An array of mbarriers, ready for use; and its end.
Value *build_barriers(Builder *b, int count, int arrivals);
void release_barriers(Builder *b, Value *barriers);
// Each element's coordinate along `dim`, as i32 in the shape and layout (if any) of `like`.
Value *build_coordinate(Builder *b, const Type *like, int dim);

enum { DEPTH_BYTES = 32 }; // of K in one matrix instruction, whatever the type
// Does K, along `dim`, end within an instruction that its padding would fill?
bool lacks_depth(const Type *matrix, int dim);
// The tile with zeros in that padding, and counted in.
Value *build_whole_depth(Builder *b, Value *tile, int dim);

void move_node(Builder *b, Node *node);
// Makes a value the next result of `to` instead, so that its users need not change. Returns the new
// value that takes its old place.
Value *hand_on(Kernel *kernel, Value *value, Node *to);

// The trips of a FOR, or MANY_TRIPS if they are more or not known.
enum { MANY_TRIPS = 1 << 15 };
int most_trips(const Node *loop);
// Does a FOR run at all? Does a trip follow the one at `index`?
Value *build_first_trip(Builder *b, const Node *loop);
Value *build_next_trip(Builder *b, const Node *loop, Value *index);
// Makes a FOR carry one more value, unchanged for now, and returns it as its body sees it.
Value *add_loop_state(Kernel *kernel, Node *loop, Value *initial);
// Sets what the next trip gets for such a value, and returns the loop's result for it.
Value *set_next_state(const Value *state, Value *next);
// Takes a value as it is at a region's start, and returns it as it is at the end.
typedef Value *Carrier(void *data, Region *within, Value *state);
// Carries a value through the regions of a FOR, WHILE or IF, and returns it as it is afterwards.
Value *carry_through(Kernel *kernel, Node *node, Value *state, Carrier *carry, void *data);

// What each value of the original is in a copy. A zeroed one maps every value to itself.
typedef struct {
  Map values;
} Copies;

void set_copy(Kernel *kernel, Copies *copies, const Value *original, Value *copy);
Value *copy_of(const Copies *copies, Value *original);
// Copies a node with its regions, and records its results.
Node *clone_node(Builder *b, const Node *node, Copies *copies);
// Gives `to` a copy of a region.
Region *clone_region(Kernel *kernel, const Region *original, Node *to, Copies *copies);
// A kernel that passes can change without touching the original.
Kernel *clone_kernel(const Kernel *original);
// Copies a region's nodes for these arguments, and returns what it yields.
Values inline_region(Builder *b, const Region *original, Value *const *arguments);

// A simpler equal of a node's only result, built before the node, or NULL.
Value *fold_node(Kernel *kernel, Node *node);

#endif
