// nvidia.h: what the files of the NVIDIA target share. The table of lowerings is in nvidia.c.
//
// Vendor instructions are PTX, and their `version` is the ISA's times ten. Predicates live in .pred
// registers, 16-bit terms in .b16, 64-bit terms in .b64 and the others in .b32.
#ifndef KILN_TARGET_NVIDIA_NVIDIA_H
#define KILN_TARGET_NVIDIA_NVIDIA_H

#include "lower/lower.h"

typedef LIST(Term *) TermList;

// A word of a wgmma's left operand.
typedef struct {
  Term *word;
  const Block *reader;
} Fragment;

// What the module holds beside the kernel's instructions.
typedef struct {
  Text declarations;
  int max_registers;       // for .maxnreg; 0 for none
  int resting_registers;   // for each thread outside ROLES, if roles trade registers; else 0
  const Node *first_roles; // or NULL
  TermList in_flight;      // registers that a wgmma may still be reading
  LIST(Fragment) fragments;
  TermList sums; // registers that a wgmma adds to as fp32
  Map strings;   // their names, by content
  int local_bytes;
  bool pairs_blocks; // the tensor cores work for two blocks at once
  bool uses_shared, uses_tensor_memory, declares_assert;
} PtxModule;

static inline PtxModule *ptx_module(const Lowering *l) { return l->target_state; }

// An instruction that has an effect and no result; `when` may be NULL.
void ptx_effect(Lowering *l, Term *when, const char *text, int count, Term *const *operands);

void emit_ptx(Text *out, Kernel *kernel);
void print_ptx(Text *out, const Kernel *kernel, const PtxModule *module, Thread *thread);

// cluster.c. A group is the blocks whose numbers differ only in the bits of `group`.
Term *leads_blocks(Lowering *l, uint32_t group);   // is this block the first of its group?
Term *multicast_mask(Lowering *l, uint32_t group); // in that block: one bit for each of the group
// One bit for each block whose number differs from this one's by n, for each bit n of the set.
Term *neighbours_mask(Lowering *l, uint32_t set);
Term *leader_address(Lowering *l, Term *address, uint32_t group); // the same place in that block
void ptx_cluster_barrier(Lowering *l, const Node *node);
Term *remote_address(Lowering *l, Term *address, Term *block);
void ptx_load_remote(Lowering *l, Term *address, Term *block, int bytes, Term **words);

// warp.c
void ptx_load_matrices(Lowering *l, Term *address, bool transposed, int count, Term **words);
void ptx_store_matrices(Lowering *l, Term *address, Term *when, bool transposed, int count,
                        Term *const *words);
Term *ptx_reduce_warp(Lowering *l, Op op, const Type *type, Term *x);
Term *ptx_any_lane(Lowering *l, Term *predicate);

// fragments.c
void ptx_after_loop(Lowering *l, const Instr *loop);

// memory.c
void ptx_load(Lowering *l, Transfer *transfer);
void ptx_store(Lowering *l, const Transfer *transfer);
int ptx_atomic_width(Lowering *l, Atomic kind, Scalar element);
void ptx_atomic(Lowering *l, Transfer *transfer, Atomic kind, Scalar element, Term *expected,
                bool returns);

LowerOp ptx_lower_asm;                     // inline_asm.c
LowerOp ptx_lower_print, ptx_lower_assert; // debug.c

#endif
