// gluon.h: what the files of Gluon's builtins share. The list of modules is in modules.c.
#ifndef KILN_LANG_GL_GLUON_H
#define KILN_LANG_GL_GLUON_H

#include "base/bits.h"
#include "lang/tl/tensor.h"

#define GLUON "experimental.gluon.language"
#define BLACKWELL GLUON ".nvidia.blackwell"

// named_layout.c

typedef enum {
  NAMED_AUTO,
  NAMED_COALESCED,
  NAMED_BLOCKED,
  NAMED_SLICE,
  NAMED_LINEAR,
  NAMED_DOT_OPERAND,
  NAMED_MMA,
  NAMED_MFMA,
  NAMED_WMMA,
  NAMED_MMA_SHARED, // the first of the shared ones
  NAMED_SWIZZLED,
  NAMED_PADDED,
  NAMED_SHARED_LINEAR,
  NAMED_NONE,
} NamedLayout;

// Tuples become lists, so that equal layouts are equal however they were spelled.
Object *as_lists(Evaluator *ev, Object *object);
NamedLayout named_layout_kind(const Object *object);
Object *make_named_layout(Evaluator *ev, NamedLayout kind, int count, Object *const *fields);
int named_layout_rank(Evaluator *ev, Object *named);
Object *distributed_layout_argument(Evaluator *ev, const Call *call, int index);
Object *shared_layout_argument(Evaluator *ev, const Call *call, int index);
extern const BuiltinTable named_layout_table, amd_layout_table;

// layout_fields.c: a named layout's fields. Each fails, naming the field, unless it fits.

_Noreturn void reject_field(Evaluator *ev, const Object *named, const char *field,
                            const char *expected);
int integer_field(Evaluator *ev, const Object *named, const char *field);
int power_field(Evaluator *ev, const Object *named, const char *field); // its logarithm
void integers_field(Evaluator *ev, const Object *named, const char *field, int count, int *to);
void powers_field(Evaluator *ev, const Object *named, const char *field, int rank, int *logarithms);
void order_field(Evaluator *ev, const Object *named, int rank, int *order);
// Lists of coordinates as indices. What lies beyond `dims` is cut off.
Bases bases_field(Evaluator *ev, const Object *named, const char *field, const Dims *dims);
// The smallest tile that holds the coordinates in these fields; the list ends in NULL.
Dims spanned_dims(Evaluator *ev, const Object *named, int rank, const char *const *fields);
Object *bases_object(Evaluator *ev, const Bases *bases, const Dims *dims);
Object *integer_list(Evaluator *ev, int count, const int *integers);
Object *extents_list(Evaluator *ev, const Dims *dims);

// How a layout's `cga_layout` divides a tile among the blocks of a cluster.
typedef struct {
  Dims whole, part; // each block has a part
  Bases blocks;     // as indices in the whole
} ClusterSplit;

ClusterSplit split_by_cluster(Evaluator *ev, Object *named, const Dims *dims);
// The same coordinates, packed for other dimensions of the same rank.
uint32_t repack_index(const Dims *from, const Dims *to, uint32_t index);

// distributed_layout.c

// What a layout means, whatever warps and blocks the kernel has. It is not an open one.
Layout linear_layout_of(Evaluator *ev, Object *named, const Dims *dims);
Object *name_linear_layout(Evaluator *ev, const Layout *layout);

// shared_layout.c

SharedLayout linear_shared_layout_of(Evaluator *ev, Object *named, const Dims *dims);
Object *name_shared_layout(Evaluator *ev, const SharedLayout *layout);

// layout_view.c

// The method `format_tensor_view`; with a variant, `format_hardware_view`.
Object *format_layout_view(Evaluator *ev, const Call *call);

// tensors.c

// A tile that is known to have a layout, as its IR value.
Value *laid_out_argument(Evaluator *ev, const Call *call, int index);
Object *tensor_in_layout(Evaluator *ev, Value *value, Object *named);
extern const BuiltinTable gluon_tensor_table;

// shared_memory.c

extern const RecordClass shared_memory_class;
Value *buffer_argument(Evaluator *ev, const Call *call, int index);
// A view of the same bytes, as a shared memory descriptor.
Object *slice_buffer(Evaluator *ev, Object *buffer, int dim, int start, int length);
extern const BuiltinTable shared_memory_table;

// tensor_memory.c

bool is_tensor_memory(const Object *object);
Value *tensor_memory_argument(Evaluator *ev, const Call *call, int index); // a matrix
extern const BuiltinTable tensor_memory_table;

// products.c

void check_product_shapes(Evaluator *ev, const Shape *a, const Shape *b, const Shape *acc);

// synchronization.c

// NULL for a predicate that always holds.
Value *predicate_argument(Evaluator *ev, const Call *call, int index);
Value *mbarrier_argument(Evaluator *ev, const Call *call, int index);
Value *own_mbarrier_argument(Evaluator *ev, const Call *call, int index); // that no blocks share
// The bits of a block's number for which the layout says that blocks share one mbarrier.
int sharing_blocks(Evaluator *ev, const Call *call, int index);
int count_argument(Evaluator *ev, const Call *call, int index); // not negative
extern const BuiltinTable role_table, ampere_mbarrier_table, hopper_mbarrier_table,
    hopper_fence_table, blackwell_fence_table, cluster_table;

// products.c: an op on `a`, `b` and the accumulator, which is argument 2.
Object *register_product(Evaluator *ev, const Call *call, Op op, Value *a, Value *b);

extern const BuiltinTable cdna_table, cdna_copy_table;                       // amd.c
extern const BuiltinTable async_copy_table, tma_table, tma_rows_table;       // copies.c
extern const BuiltinTable scalar_dot_table, warp_mma_table, warpgroup_table; // products.c
extern const BuiltinTable tensor_core_table, launch_control_table;           // tensor_cores.c

#endif
