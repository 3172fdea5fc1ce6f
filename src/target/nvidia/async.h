// async.h: the instructions that run beside a thread (copies and matrix products), the objects
// that they synchronise through, and the roles that issue them.
#ifndef KILN_TARGET_NVIDIA_ASYNC_H
#define KILN_TARGET_NVIDIA_ASYNC_H

#include "target/nvidia/nvidia.h"

enum { WARPGROUP_WARPS = 4 };

// mbarrier.c
// Holds in the one thread that acts for the role, always the same one, if `when` (NULL) does too.
Term *leader_predicate(Lowering *l, Term *when);
// Opens a branch that the role's first `count` warps take, on the same terms.
Instr *begin_first_warps(Lowering *l, int count, Term *when);
Term *elect_lane(Lowering *l); // holds in one lane of each warp
void sync_warp(Lowering *l);
LowerOp ptx_lower_barrier, ptx_lower_proxy_fence;
LowerOp ptx_lower_mbarrier_init, ptx_lower_mbarrier_invalidate, ptx_lower_mbarrier_expect;
LowerOp ptx_lower_mbarrier_arrive, ptx_lower_mbarrier_wait, ptx_lower_try_cancel;

// copy.c
LowerOp ptx_lower_copy_async, ptx_lower_copy_commit, ptx_lower_copy_wait, ptx_lower_copy_arrive;

// tma.c
LowerOp ptx_lower_tma_load, ptx_lower_tma_store, ptx_lower_tma_wait;

// tensor_map.c
TensorMapForm form_of_descriptor(Lowering *l, const Type *descriptor, Span at);
// Lets this thread's copies see a tensor map that was written to global memory.
void acquire_tensor_map(Lowering *l, Term *address);
LowerOp ptx_lower_make_descriptor, ptx_lower_as_descriptor;

// warp_mma.c
// The name of an operand's type in a matrix instruction, or NULL if none takes it.
const char *matrix_type_name(Scalar element);
// "f32", "f16", "s32" or "f64". Fails unless the instructions can multiply and add these types.
const char *accumulator_type_name(Lowering *l, const Node *product);
LowerOp ptx_lower_warp_mma;

// group_mma.c
LowerOp ptx_lower_group_mma, ptx_lower_group_wait;

// turns.c
LowerOp ptx_lower_turn;

// tensor_memory.c
enum { TENSOR_CORE_VERSION = 86, TENSOR_CORE_DESCRIPTOR = 1 << 14 }; // in the high word
int tensor_core_blocks(const Lowering *l);
// Opens a branch for the warp that speaks to the tensor cores, if `when` (NULL) holds.
Instr *begin_tensor_core_work(Lowering *l, Term *when);
uint32_t tensor_origin(const Type *buffer); // in bytes
Term *tensor_address(Lowering *l, const Value *buffer, uint32_t index);
LowerOp ptx_lower_tensor_reserve, ptx_lower_tensor_release, ptx_lower_tensor_load;
LowerOp ptx_lower_tensor_store, ptx_lower_tensor_copy, ptx_lower_tensor_commit;

// tensor_mma.c
LowerOp ptx_lower_tensor_mma;

// roles.c
void ptx_size_block(Lowering *l);
void ptx_lower_body(Lowering *l);
void call_workers(Lowering *l, const Node *barrier); // to take part in a cluster barrier
LowerOp ptx_lower_roles;

// Undoes, and so also does, the hardware's swizzle of a byte offset.
static inline uint32_t unswizzle(uint32_t offset, int swizzle_bytes) {
  uint32_t phases = swizzle_bytes ? (uint32_t)swizzle_bytes / 16 - 1 : 0;
  return offset ^ (offset >> 7 & phases) << 4;
}

// The index with only this bit of a coordinate set; 0 if the dimension is too short to have it.
static inline uint32_t coordinate_bit(const Dims *dims, int dim, int bit) {
  return bit < dims->bits[dim] ? UINT32_C(1) << (dim_shift(dims, dim) + bit) : 0;
}

#endif
