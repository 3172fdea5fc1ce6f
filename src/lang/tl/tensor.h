// tensor.h: the operations on tensors that the builtins of both languages share.
//
// Every operation carries layouts. If an operand has one, the result has the one that matches it,
// and an operand without one is converted. A named layout stays with a tensor as long as it still
// describes it.
#ifndef KILN_LANG_TL_TENSOR_H
#define KILN_LANG_TL_TENSOR_H

#include "lang/builtin.h"

enum { MAX_TENSOR_ELEMENTS = 1 << MAX_INDEX_BITS };

static inline int rank_of(const Object *x) { return x->type->shape.rank; }
static inline const Shape *shape_of(const Object *x) { return &x->type->shape; }
static inline bool is_pointer(const Object *x) { return x->type->pointer_depth > 0; }
static inline bool is_integer(const Object *x) { return !is_pointer(x) && !is_float(x->type); }
static inline bool has_element(const Object *x, Scalar element) {
  return !is_pointer(x) && x->type->element == element;
}
static inline Value *value_or_null(const Object *x) { return x ? x->value : NULL; }

// dtype.c

// As Triton spells it: "fp32", "pointer<int8>". The shape is left out.
const char *dtype_text(Evaluator *ev, const Object *x);
Object *element_type_object(Evaluator *ev, const Object *x);
Object *shape_object(Evaluator *ev, const Shape *shape);
Wide integer_minimum(Scalar element);
Wide integer_maximum(Scalar element);

// cast.c

// The type that a number has on its own.
Scalar natural_scalar(Evaluator *ev, const Object *number);
// A tensor or a number, converted by value.
Object *cast_to(Evaluator *ev, Object *x, Scalar element);
Object *bitcast_to(Evaluator *ev, Object *x, Scalar element);
Object *cast_to_pointer(Evaluator *ev, Object *x, Scalar pointee);
Object *integer_tensor(Evaluator *ev, Wide integer, Scalar element);

// broadcast.c

// Fails unless every extent is positive and the tile is small enough.
void check_shape(Evaluator *ev, const Shape *shape);
Shape shape_argument(Evaluator *ev, const Call *call, int index);
// An axis counted from either end, as one counted from the start.
int wrap_axis(Evaluator *ev, int axis, int rank);
// NULL for None.
Object *optional_tensor(Evaluator *ev, const Call *call, int index);
// Gives all the tensors one shape and layout, in place. NULL entries are skipped.
void broadcast_together(Evaluator *ev, int count, Object **tensors);
// To the shape and layout of `like`, a tensor or a type.
Object *broadcast_like(Evaluator *ev, Object *x, const Object *like);
Object *broadcast_to_shape(Evaluator *ev, Object *x, const Shape *shape);

// shape.c

Object *reshape_tensor(Evaluator *ev, Object *x, const Shape *shape);
Object *insert_axis(Evaluator *ev, Object *x, int axis);
Object *permute_tensor(Evaluator *ev, Object *x, const int *order);
Object *join_tensors(Evaluator *ev, Object *a, Object *b);
Object *split_tensor(Evaluator *ev, Object *x); // a tuple of two
Object *coordinate_tensor(Evaluator *ev, const Object *like, int axis);
// Where each element of `like` would come, in row-major order, in a tile of `shape`.
Object *flat_positions(Evaluator *ev, const Object *like, const Shape *shape);
// Does one thread hold both elements of each pair along the last dimension?
bool splits_in_registers(Evaluator *ev, const Object *x);
Shape shape_without(const Shape *shape, int axis);
const Type *type_without(Evaluator *ev, const Type *type, int axis);
// `x` under this name (may be NULL), if that describes its layout.
Object *named_if_it_fits(Evaluator *ev, Object *x, Object *name);
// The named layout of `x` once `axis` is gone, or NULL.
Object *sliced_layout_name(Evaluator *ev, const Object *x, int axis);

// index.c

// Keeps the elements whose coordinate stays inside, and repeats them, padding included.
Object *resize_tensor(Evaluator *ev, Object *x, int axis, int extent);
Object *gather_tensor(Evaluator *ev, Object *source, Object *indices, int axis);
// For shapes whose padding lies in different places. `x` has no layout.
Object *reshape_by_gather(Evaluator *ev, Object *x, const Shape *shape);

// operators.c

// Gives two tensors or numbers their common type, shape and layout, in place.
void promote_pair(Evaluator *ev, Object **x, Object **y, bool divides);
// An elementwise op on operands that are alike already. The result is like the first.
Object *elementwise(Evaluator *ev, Op op, const Attributes *attributes, int count,
                    Object *const *operands);
Object *divide_floats(Evaluator *ev, Object *x, Object *y, bool exactly);
Object *select_tensor(Evaluator *ev, Object *condition, Object *x, Object *y);

// access.c

typedef struct {
  Object *pointer, *mask, *value; // the last two may be NULL; a load's `value` is `other`
  Attributes attributes;
} PointerAccess;

// The position of a string among the choices; -1 for None or the empty string.
int optional_choice(Evaluator *ev, const Call *call, int index, const char *const *choices);
// Checks the operands, and gives them one shape and layout and the value the type in memory.
void prepare_access(Evaluator *ev, PointerAccess *access, bool writes);
Cache cache_argument(Evaluator *ev, const Call *call, int index, bool stores);
// The `cache_modifier` at `index`, and the `eviction_policy` after it.
Access cache_arguments(Evaluator *ev, const Call *call, int index, bool stores);
Object *load_tensor(Evaluator *ev, PointerAccess access);
void store_tensor(Evaluator *ev, PointerAccess access);

// atomic.c

// `sem` and `scope` are the last two parameters.
Access ordering_arguments(Evaluator *ev, const Call *call);
Object *atomic_update(Evaluator *ev, Atomic kind, PointerAccess access);

// debug.c

Object *hint_tensor(Evaluator *ev, Object *x, Hint hint, const int *per_dimension);
void assert_tensor(Evaluator *ev, Object *condition, const char *message);

#endif
