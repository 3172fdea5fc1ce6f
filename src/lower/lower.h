// lower.h: turns explicit tile IR into what one thread runs. Nothing here knows a vendor.
//
// A tile becomes one term for each register of its layout (a pointer has 64 bits, a bool one), a
// scalar one term, a buffer its 32-bit shared address, and a descriptor the 64-bit address of its
// tensor map. A register that lies outside the true shape in every thread is an undefined term.
#ifndef KILN_LOWER_LOWER_H
#define KILN_LOWER_LOWER_H

#include "analysis/facts.h"
#include "thread/thread.h"

typedef struct Lowering Lowering;
// Gives each of the node's results its terms. `l->thread->at` is the node's place already.
typedef void LowerOp(Lowering *l, const Node *node);

typedef enum { SHUFFLE_XOR, SHUFFLE_FROM, SHUFFLE_UP, SHUFFLE_DOWN } Shuffle;
typedef enum { SPECIAL_THREAD, SPECIAL_PROGRAM, SPECIAL_PROGRAMS, SPECIAL_BLOCK } Special;

// An access by one thread to consecutive bytes that are aligned to their number.
typedef struct {
  bool shared; // else global
  Term *address;
  Term *base;  // if not NULL, the same in all threads; `address` is then 32 bits of offset from it
  Term *block; // for a store or an atomic: whose shared memory it is, if not this block's
  Term *when;  // NULL: always
  int count;   // of parts: one of 8 or 16 bits, or up to four of 32, or up to two of 64
  Term **parts;
  Access access;
  bool is_volatile;
} Transfer;

// What a vendor provides.
typedef struct {
  LowerOp *const *ops;          // by Op; where it holds NULL the common lowering serves
  void (*prepare)(Lowering *l); // may be NULL; settles the size of the block
  // Lowers the kernel's body, once its arguments have their terms.
  void (*body)(Lowering *l);
  Term *(*parameter)(Lowering *l, int index);
  Term *(*shared_base)(Lowering *l);
  Term *(*special)(Lowering *l, Special which, int axis); // SPECIAL_BLOCK: within the cluster
  // Of 32 bits. A lane with no source keeps its own.
  Term *(*shuffle)(Lowering *l, Shuffle kind, Term *x, Term *lane);
  Term *(*uniform)(Lowering *l, Term *x); // the same, known to be equal in all lanes
  void (*barrier)(Lowering *l);           // of the current role
  // Replaces the parts, which hold what to give where `when` is false.
  void (*load)(Lowering *l, Transfer *transfer);
  void (*store)(Lowering *l, const Transfer *transfer);
  // The most elements that one atomic instruction takes.
  int (*atomic_width)(Lowering *l, Atomic kind, Scalar element);
  // Here the parts are elements. Replaces them by the old values if `returns`.
  void (*atomic)(Lowering *l, Transfer *transfer, Atomic kind, Scalar element, Term *expected,
                 bool returns);
  // `count` words in the matrix forms of layout/transfer.h, on chips that have them.
  void (*load_matrices)(Lowering *l, Term *address, bool transposed, int count, Term **words);
  void (*store_matrices)(Lowering *l, Term *address, Term *when, bool transposed, int count,
                         Term *const *words);
  // Up to 16 aligned bytes from the shared memory of a block of the cluster, as 32-bit words.
  void (*load_remote)(Lowering *l, Term *address, Term *block, int bytes, Term **words);
  // May be NULL. Combines `x` over all lanes, or returns NULL if no instruction does.
  Term *(*reduce_warp)(Lowering *l, Op op, const Type *type, Term *x);
  Term *(*any_lane)(Lowering *l, Term *predicate);    // may be NULL
  void (*after_loop)(Lowering *l, const Instr *loop); // may be NULL
} Target;

// The warps that run the code being lowered.
typedef struct {
  int first_warp, warps;
  int barrier; // the number of its hardware barrier
} Role;

struct Lowering {
  Context *ctx;
  Kernel *kernel;
  const Chip *chip;
  const Target *target;
  void *target_state;
  Thread *thread;
  Role role;     // assign it to enter a role, and again to leave
  Term ***terms; // by value id
  int *uses;     // likewise
  Term *block_warp;
  Map placements;
  const Facts *facts; // NULL until something needs them
};

Thread *lower_kernel(Kernel *kernel, const Target *target, void *target_state);

// Values.

static inline int term_count(const Type *type) {
  return type->kind == TYPE_TILE && type->layout ? register_count(type->layout) : 1;
}
static inline Term **terms_of(const Lowering *l, const Value *v) { return l->terms[v->id]; }
// Of a scalar, buffer or descriptor; NULL for an absent operand.
static inline Term *term_of(const Lowering *l, const Value *v) {
  return v ? l->terms[v->id][0] : NULL;
}
int term_bits(const Type *type);
// Gives the value a fresh array of undefined terms, for the caller to fill.
Term **define_terms(Lowering *l, const Value *value);
void define_term(Lowering *l, const Value *value, Term *term);

// Regions.

// Lowers all but the last node, and returns that YIELD. The arguments must have their terms.
const Node *lower_region(Lowering *l, const Region *body);
void lower_node(Lowering *l, const Node *node);
// Runs a region of scalars, such as a combiner, here. `results` may overlap `arguments`.
void apply_region(Lowering *l, const Region *body, Term *const *arguments, Term **results);

// Who this thread is. All have 32 bits.

Term *lane_number(Lowering *l);
Term *thread_number(Lowering *l); // in the role
Term *warp_number(Lowering *l);   // in the role; the assembler knows it to be uniform in the warp
// Is a bit of the lane, warp or block number set? A predicate.
Term *thread_bit(Lowering *l, Level level, int bit);
// `apply_bases` at run time.
Term *apply_bases_to(Lowering *l, const Bases *bases, Term *input);
// The XOR of the lane, warp and block bases of this thread's set bits. The bases may be anything
// linear in an index, such as offsets: map a layout's bases first, and never the term afterwards.
Term *thread_part(Lowering *l, const Layout *layout);
// The coordinate along `dim` of the element in a register.
Term *coordinate_term(Lowering *l, const Layout *layout, int reg, int dim);
// Is this thread the one owner of its elements? For a scalar (NULL), the role's first thread is.
Term *owner_predicate(Lowering *l, const Layout *layout);
// Is the register's element inside the true shape? A constant where all threads agree.
Term *inside_predicate(Lowering *l, const Type *type, int reg);
// Is it, for any thread?
bool register_exists(Lowering *l, const Type *type, int reg);

#define EACH_REGISTER(reg, l, type)                                                                \
  for (int reg = 0, reg##_count = term_count(type); reg < reg##_count; reg++)                      \
    if (register_exists(l, type, reg))

// An op that takes several elements at once, and must not see padding (see `needs_real_operands`).
typedef struct {
  const Type *type;
  int count;
  const int *registers;
  bool is_guarded;
  Instr *branch; // round the op, unless every thread has a real element
} Pack;

// What follows, up to `end_pack`, runs in the threads that may run it.
Pack begin_pack(Lowering *l, const Node *node, const Type *type, int count, const int *registers);
// The operand's element in one of the registers. In place of padding it may be a real neighbour.
Term *pack_element(Lowering *l, const Pack *pack, const Value *x, int i);
// Returns the op's outputs as they are known afterwards.
Term **end_pack(Lowering *l, const Pack *pack, int count, Term **outputs);

// Between threads. Terms may have any width.

// `lane` is a mask to XOR, a lane's number, or a distance.
Term *shuffle_term(Lowering *l, Shuffle kind, Term *x, Term *lane);
// A power of two of neighbouring elements, aligned to their total size or to 16 bytes if that is
// less; a bool takes a byte. Where `when` (NULL: always) is false, a load gives undefined values.
void load_shared(Lowering *l, Term *address, Term *when, int bits, int count, Term **elements);
void store_shared(Lowering *l, Term *address, Term *when, int count, Term *const *elements);

// Does some element inside the shape fail to hold?
Term *assertion_fails(Lowering *l, const Value *condition);

// Scalar arithmetic with the meaning of the tile IR's ops.

Term *cast_term(Lowering *l, Term *x, Scalar from, Scalar to, Rounding rounding);
// An elementwise op from ADD to LE with default attributes; operands that it lacks are NULL.
Term *arithmetic_term(Lowering *l, Op op, Scalar element, Term *x, Term *y, Term *z);

#endif
