// ops.h: the op table. Builder, verifier, printer and every analysis read these rows.
//
// Operands are listed in order; `x?` may be NULL, `x...` repeats. Words in braces are the fields of
// Attributes that the op uses. Integer ops take their signedness from the operand's type.
#ifndef KILN_IR_OPS_H
#define KILN_IR_OPS_H

typedef enum {
  ELEMENTWISE = 1 << 0, // operands and results have one shape and layout
  // Every result element is an operand element. After `plan`, one that the same thread holds, in a
  // register that is the same for all threads.
  REARRANGES = 1 << 1,
  COMMUTES = 1 << 2,
  READS_GLOBAL = 1 << 3,
  WRITES_GLOBAL = 1 << 4,
  READS_BUFFER = 1 << 5,  // its buffer operands, barriers apart
  WRITES_BUFFER = 1 << 6, // likewise
  ASYNC_PROXY = 1 << 7,   // makes its buffer accesses through the async proxy
  IN_FLIGHT = 1 << 8,     // its accesses last until something waits for them
  ORDERED = 1 << 9,       // is never dropped, merged or moved, for a reason not given above
  VIEW = 1 << 10,         // its result aliases operand 0
  TERMINATOR = 1 << 11,
  OPEN = 1 << 12, // plain Triton only: `plan` replaces it
} Trait;

enum { VARIADIC = -1 };

// id, name, operand count, traits
// clang-format off
#define KILN_OPS(X) \
  /* {number}: the bits of the value, zero-extended; a tile holds it everywhere */ \
  X(CONST,        "const",        0, 0) \
  X(RANGE,        "range",        0, 0) /* {number}: the first value; rank 1, i32 */ \
  X(PROGRAM_ID,   "program_id",   0, 0) /* {axis} */ \
  X(NUM_PROGRAMS, "num_programs", 0, 0) /* {axis} */ \
  /* A resident block's first program, counted along x first; with {mode}, the step to its next. */ \
  X(SHARE,        "share",        0, 0) /* `plan` replaces it */ \
  \
  /* Float arithmetic takes {rounding} and FLAG_FLUSH; fp8 has none. Integers wrap. */ \
  X(ADD,    "add",    2, ELEMENTWISE | COMMUTES) \
  X(SUB,    "sub",    2, ELEMENTWISE) \
  X(MUL,    "mul",    2, ELEMENTWISE | COMMUTES) \
  X(MULHI,  "mulhi",  2, ELEMENTWISE | COMMUTES) \
  /* Integers truncate. fp32: div.full by default, else FLAG_APPROXIMATE or a {rounding}. */ \
  X(DIV,    "div",    2, ELEMENTWISE) \
  X(REM,    "rem",    2, ELEMENTWISE) /* integers only; the sign of the dividend */ \
  X(MIN,    "min",    2, ELEMENTWISE | COMMUTES) /* ignores NaN without FLAG_KEEPS_NAN */ \
  X(MAX,    "max",    2, ELEMENTWISE | COMMUTES) \
  X(AND,    "and",    2, ELEMENTWISE | COMMUTES) \
  X(OR,     "or",     2, ELEMENTWISE | COMMUTES) \
  X(XOR,    "xor",    2, ELEMENTWISE | COMMUTES) \
  X(SHL,    "shl",    2, ELEMENTWISE) \
  X(SHR,    "shr",    2, ELEMENTWISE) \
  X(FMA,    "fma",    3, ELEMENTWISE) \
  X(NEG,    "neg",    1, ELEMENTWISE) \
  X(ABS,    "abs",    1, ELEMENTWISE) \
  X(ROUND,  "round",  1, ELEMENTWISE) /* {rounding}: to a whole number, still a float */ \
  X(SQRT,   "sqrt",   1, ELEMENTWISE) /* FLAG_APPROXIMATE or a {rounding} */ \
  /* The hardware's approximations, on fp32; FLAG_FLUSH. */ \
  X(RCP,    "rcp",    1, ELEMENTWISE) \
  X(RSQRT,  "rsqrt",  1, ELEMENTWISE) \
  X(EXP2,   "exp2",   1, ELEMENTWISE) \
  X(LOG2,   "log2",   1, ELEMENTWISE) \
  X(SIN,    "sin",    1, ELEMENTWISE) \
  X(COS,    "cos",    1, ELEMENTWISE) \
  X(TANH,   "tanh",   1, ELEMENTWISE) \
  X(CLZ,    "clz",    1, ELEMENTWISE) /* these three keep their operand's type */ \
  X(POPC,   "popc",   1, ELEMENTWISE) \
  X(BREV,   "brev",   1, ELEMENTWISE) \
  X(EQ,     "eq",     2, ELEMENTWISE | COMMUTES) /* with a NaN, only NE is true */ \
  X(NE,     "ne",     2, ELEMENTWISE | COMMUTES) \
  X(LT,     "lt",     2, ELEMENTWISE) \
  X(LE,     "le",     2, ELEMENTWISE) \
  X(SELECT, "select", 3, ELEMENTWISE) /* condition, then, else */ \
  /* {rounding}: by value between any two numeric types; never to i1. fp8 saturates. */ \
  X(CAST,    "cast",    1, ELEMENTWISE) \
  X(BITCAST, "bitcast", 1, ELEMENTWISE) /* equal widths; a pointer has 64 bits */ \
  X(OFFSET,  "offset",  2, ELEMENTWISE) /* pointer, count of elements of any integer type */ \
  X(HINT,    "hint",    1, ELEMENTWISE) /* {mode: Hint, list: one per dimension}: the operand */ \
  /* x... {text, detail: constraints, number: pack}; ordered with FLAG_IMPURE; any results */ \
  X(ASM,     "asm",     VARIADIC, ELEMENTWISE) \
  /* x... {number: pack}; a region from scalars to scalars, which may hold control flow */ \
  X(MAP,     "map",     VARIADIC, ELEMENTWISE) \
  \
  X(BROADCAST, "broadcast", 1, REARRANGES) /* of a scalar, or of extents 1 at equal rank */ \
  /* Indices stay the same, so it also adds and drops extents of 1, down to a scalar. */ \
  X(RESHAPE,   "reshape",   1, REARRANGES) \
  X(PERMUTE,   "permute",   1, REARRANGES) /* {list: order} */ \
  X(JOIN,      "join",      2, REARRANGES) /* adds a last dimension of 2 */ \
  X(SPLIT,     "split",     1, REARRANGES) /* the reverse: two results */ \
  /* Another extent, with the same power of two above it; new elements are undefined. */ \
  X(RESIZE,    "resize",    1, REARRANGES) \
  X(CONVERT,   "convert",   1, 0) /* another layout; after `expand`, within a warp */ \
  /* x... {axis}: a result for each x, without the axis; the region combines (a..., b...). */ \
  /* Results have the operand's layout, squeezed. After `expand`, within a warp: if */ \
  /* warps share the axis, the results keep it, with one element for each of them. */ \
  X(REDUCE,    "reduce",    VARIADIC, 0) \
  X(SCAN,      "scan",      VARIADIC, 0) /* likewise, inclusive, in one layout; FLAG_REVERSE */ \
  X(GATHER,    "gather",    2, 0) /* source, indices {axis}: the layout of the indices */ \
  X(HISTOGRAM, "histogram", 2, 0) /* values, mask?: the result has any layout */ \
  /* a, b, acc {mode: Precision, number: imprecise depth}; then perhaps scales, as for TENSOR_MMA */ \
  X(DOT,       "dot",       VARIADIC, OPEN) \
  \
  /* Tiles of one shape and layout, or scalars; {access}. A masked load without `other` gives 0. */ \
  /* pointer, mask?, other?; then, for FLAG_STRADDLES, how many elements the mask lets through */ \
  X(LOAD,   "load",   VARIADIC, READS_GLOBAL) \
  X(STORE,  "store",  3, WRITES_GLOBAL) /* pointer, mask?, value */ \
  /* pointer, mask?, value, expected? {mode: Atomic}. Only an element's owner gets its old value: */ \
  /* `expand` hands it on to the threads that repeat it. */ \
  X(ATOMIC, "atomic", 4, READS_GLOBAL | WRITES_GLOBAL) \
  \
  /* base, extents (i32)..., strides (i64)...; FLAG_PADS_NAN; {number: offset in global scratch} */ \
  /* `memory` appends a buffer in which the map is filled in. */ \
  X(MAKE_DESCRIPTOR,  "make_descriptor",  VARIADIC, WRITES_GLOBAL) \
  X(AS_DESCRIPTOR,    "as_descriptor",    1, ORDERED) /* the address of a tensor map */ \
  /* descriptor, i32...; the coordinates of several blocks stack them by rows, in TMA_LOAD too */ \
  X(DESCRIPTOR_LOAD,  "descriptor_load",  VARIADIC, OPEN | READS_GLOBAL) \
  /* descriptor, value, i32... {mode: Atomic}; FLAG_COMPLETE: lands after the earlier ones */ \
  X(DESCRIPTOR_STORE, "descriptor_store", VARIADIC, OPEN | WRITES_GLOBAL) \
  \
  /* start, stop, step, initial...; the region takes (index, carried...). The bounds have one */ \
  /* integer type. {number: stages or 0, mode: unroll factor or 0}; FLAG_DESCENDS, FLAG_FLATTEN */ \
  X(FOR,   "for",   VARIADIC, 0) \
  /* initial...; region 0 takes them and yields (condition, passed...); region 1 takes what was */ \
  /* passed and yields the next round's. The results are the last values passed. */ \
  X(WHILE, "while", VARIADIC, 0) \
  X(IF,    "if",    1, 0) /* a scalar; two regions; FLAG_PLANNED: mostly true */ \
  X(YIELD, "yield", VARIADIC, TERMINATOR) /* ends every region */ \
  /* One region for each role, which may use outer scalars, buffers and descriptors. Region 0 */ \
  /* runs on the kernel's own warps, may use outer tiles too, and yields the results. */ \
  X(ROLES, "roles", 0, ORDERED) /* `memory` sets {number: offset of the mailbox}: see roles.h */ \
  \
  X(PRINT,  "print",  VARIADIC, ORDERED) /* x... {text}; FLAG_HEX */ \
  X(ASSERT, "assert", 1, ORDERED)        /* {text}; silent if FLAG_PLANNED */ \
  X(ASSUME, "assume", 1, ORDERED) \
  \
  /* FLAG_PLANNED counts for all of the buffer's accesses, but those that begin and end mbarriers. */ \
  X(ALLOCATE,       "allocate",       0, ORDERED) /* `memory` sets {number: byte offset} */ \
  X(DEALLOCATE,     "deallocate",     1, ORDERED) \
  X(BUFFER_INDEX,   "buffer_index",   2, VIEW) /* buffer, i32: one slot of the first dimension */ \
  X(BUFFER_VIEW,    "buffer_view",    1, VIEW) /* the same address under the result's type */ \
  X(BUFFER_LOAD,    "buffer_load",    1, READS_BUFFER) /* FLAG_CLUSTER: from the owning block */ \
  X(BUFFER_STORE,   "buffer_store",   2, WRITES_BUFFER) /* buffer, value */ \
  /* buffer, indices {axis}: like GATHER; and buffer, indices, mask?, value {axis, mode: Atomic} */ \
  /* A gather with FLAG_STRADDLES takes shifts, and undoes those of such a COPY_ASYNC. */ \
  X(BUFFER_GATHER,  "buffer_gather",  2, READS_BUFFER) \
  X(BUFFER_SCATTER, "buffer_scatter", 4, WRITES_BUFFER) \
  /* With FLAG_CLUSTER it is for all blocks, and takes {mode: BarrierPart} and FLAG_RELAXED. */ \
  X(BARRIER,        "barrier",        0, ORDERED) /* the role; FLAG_EACH_WARP: each warp alone */ \
  X(PROXY_FENCE,    "proxy_fence",    0, ORDERED) /* FLAG_CLUSTER */ \
  \
  /* pointer, mask?, buffer {access}: masked elements become zero */ \
  /* With FLAG_STRADDLES {axis} it has no mask, and then: the rows that exist and the bytes of */ \
  /* each (scalars); and shifts?, the bytes by which each starts after its pointers. */ \
  X(COPY_ASYNC,  "copy_async",  VARIADIC, READS_GLOBAL | WRITES_BUFFER | IN_FLIGHT) \
  X(COPY_COMMIT, "copy_commit", 0, ORDERED) \
  X(COPY_WAIT,   "copy_wait",   0, ORDERED) /* {number: groups that may stay pending} */ \
  X(COPY_ARRIVE, "copy_arrive", 1, ORDERED) /* barrier; FLAG_COUNTED: takes one of its arrivals */ \
  \
  /* One thread acts for the whole role, and all of them wait. Blocks whose numbers differ only */ \
  /* in the bits of {axis} share the first one's mbarrier: all arrive there, and it alone waits. */ \
  X(MBARRIER_INIT,       "mbarrier_init",       1, ORDERED) /* {number: arrivals} */ \
  X(MBARRIER_INVALIDATE, "mbarrier_invalidate", 1, ORDERED) \
  /* With FLAG_COMPLETE it does not arrive, and says that the bytes have come. */ \
  X(MBARRIER_EXPECT,     "mbarrier_expect",     2, ORDERED) /* barrier, when? {number: bytes} */ \
  /* barrier, when? {number: count}; with FLAG_EACH_WARP every warp arrives, for itself alone */ \
  X(MBARRIER_ARRIVE,     "mbarrier_arrive",     2, ORDERED) \
  /* With FLAG_COMPLETE, every copy or product that was to signal the barrier has then ended. */ \
  X(MBARRIER_WAIT,       "mbarrier_wait",       3, ORDERED) /* barrier, when?, parity */ \
  /* descriptor, buffer, barrier, when?, i32...; FLAG_CLUSTER: blocks that repeat it share a copy */ \
  /* With {mode: rank} it is im2col: that many coordinates, then i16 offsets for the inner ones. */ \
  /* Where the first coordinate is a tile, a load gathers those rows and a store scatters them. */ \
  X(TMA_LOAD,  "tma_load",  VARIADIC, READS_GLOBAL | WRITES_BUFFER | ASYNC_PROXY | IN_FLIGHT) \
  /* descriptor, buffer, i32... {mode: Atomic}; commits a group. FLAG_EACH_WARP: any may issue it */ \
  X(TMA_STORE, "tma_store", VARIADIC, WRITES_GLOBAL | READS_BUFFER | ASYNC_PROXY | IN_FLIGHT) \
  /* {number: groups that may still read}; FLAG_COMPLETE: that may still write, too */ \
  X(TMA_WAIT,  "tma_wait",  0, ORDERED) \
  /* buffer, barrier: takes over a program that has not started; every block gets the response */ \
  X(TRY_CANCEL, "try_cancel", 2, WRITES_BUFFER | ASYNC_PROXY | IN_FLIGHT | ORDERED) \
  \
  /* a, b, acc, in the layouts of layout/matrix.h; fp32 operands count as tf32 */ \
  X(WARP_MMA,   "warp_mma",   3, 0) \
  /* a, b, acc, each thread holding the whole rows and columns that its results need */ \
  X(SCALAR_DOT, "scalar_dot", 3, 0) \
  /* a (M x K tile or buffer), b (K x N buffer), acc, use_acc?; commits a group. The result may */ \
  /* only go to another GROUP_MMA, through control flow, or to the wait. */ \
  /* Within `plan` it also stands for a TENSOR_MMA, and may then have two tiles of scales. */ \
  X(GROUP_MMA,  "group_mma",  VARIADIC, READS_BUFFER | ASYNC_PROXY | IN_FLIGHT | ORDERED) \
  /* {mode: TurnPart}: the role's warpgroups run the code from TAKE to PASS one after the other */ \
  X(TURN,       "turn",       0, ORDERED) \
  /* x... {number: groups that may stay pending}: each x again, safe to use if its group is done */ \
  X(GROUP_WAIT, "group_wait", VARIADIC, ORDERED) \
  \
  /* `memory` adds these two, and gives each ALLOCATE in tensor memory the first one's result. */ \
  X(TENSOR_RESERVE, "tensor_reserve", 1, WRITES_BUFFER) /* a word of scratch {number: columns} */ \
  X(TENSOR_RELEASE, "tensor_release", 1, ORDERED) \
  /* In a layout that layout/tensor_memory.h can move. */ \
  X(TENSOR_LOAD,  "tensor_load",  1, READS_BUFFER) \
  X(TENSOR_STORE, "tensor_store", 2, WRITES_BUFFER) /* buffer, value */ \
  /* One thread starts these, for two blocks with FLAG_PAIRED. A commit tells of their end. */ \
  X(TENSOR_COPY, "tensor_copy", 2, READS_BUFFER | WRITES_BUFFER | ASYNC_PROXY | IN_FLIGHT) \
  /* a, b, acc, use_acc?, when?, a's scales?, b's scales? With scales, a u8 is two e2m1. */ \
  X(TENSOR_MMA,  "tensor_mma",  7, READS_BUFFER | WRITES_BUFFER | ASYNC_PROXY | IN_FLIGHT) \
  /* barrier, when? {number: bit n if it also arrives in the block whose number differs by n} */ \
  X(TENSOR_COMMIT, "tensor_commit", 2, ORDERED)
// clang-format on

#define AS_OP_ENUM(id, name, arity, traits) OP_##id,
typedef enum { KILN_OPS(AS_OP_ENUM) OP_COUNT } Op;

typedef struct {
  const char *name;
  int arity;
  unsigned traits;
} OpInfo;

extern const OpInfo op_info[OP_COUNT];

typedef enum {
  FLAG_FLUSH = 1 << 0, // subnormals count as zero
  FLAG_APPROXIMATE = 1 << 1,
  FLAG_KEEPS_NAN = 1 << 2,
  FLAG_IMPURE = 1 << 3,
  FLAG_REVERSE = 1 << 4,
  FLAG_PADS_NAN = 1 << 5,
  FLAG_DESCENDS = 1 << 6, // the step is negative: the loop runs while index > stop
  FLAG_FLATTEN = 1 << 7,
  FLAG_HEX = 1 << 8,
  FLAG_CLUSTER = 1 << 9,
  FLAG_COUNTED = 1 << 10,
  FLAG_EACH_WARP = 1 << 11,
  FLAG_COMPLETE = 1 << 12,
  FLAG_VOLATILE = 1 << 13,
  FLAG_PLANNED = 1 << 14,      // made by `plan`, which has ordered it against the rest of its ring
  FLAG_NOT_NEGATIVE = 1 << 15, // `plan` has made sure of a DIV or REM's dividend
  FLAG_UNDEFINED = 1 << 16,    // a CONST whose value nothing reads
  FLAG_EXCLUSIVE = 1 << 17, // a scan within a warp leaves each element out; the first is undefined
  FLAG_TRIVIAL = 1 << 18,   // it is an error for a conversion to move data between threads
  FLAG_RELAXED = 1 << 19,   // a cluster barrier that orders no accesses
  FLAG_PAIRED = 1 << 20,
  FLAG_NEAR_BASE = 1 << 21, // a load or store is less than 2 GiB above its scalar pointer
  FLAG_SHIFTED = 1 << 22, // a store whose elements have moved along the row by a run-time distance
  FLAG_STRADDLES = 1 << 23, // an access to rows whose wide runs need no alignment
} Flag;

typedef enum { BARRIER_WHOLE, BARRIER_ARRIVE, BARRIER_WAIT } BarrierPart;
typedef enum { TURNS_OPEN, TURN_TAKE, TURN_PASS, TURNS_CLOSE } TurnPart;
typedef enum { HINT_MULTIPLE_OF, HINT_CONTIGUOUS, HINT_CONSTANT, HINT_LIKELY } Hint;
typedef enum { PRECISION_IEEE, PRECISION_TF32 } Precision;

// MIN and MAX are for integers; descriptors take them for halves too.
typedef enum {
  ATOMIC_NONE,
  ATOMIC_ADD,
  ATOMIC_MIN,
  ATOMIC_MAX,
  ATOMIC_AND,
  ATOMIC_OR,
  ATOMIC_XOR,
  ATOMIC_EXCHANGE,
  ATOMIC_COMPARE_EXCHANGE,
} Atomic;

extern const char *const atomic_names[];

typedef enum { CACHE_DEFAULT, CACHE_CA, CACHE_CG, CACHE_CS, CACHE_CV, CACHE_WB, CACHE_WT } Cache;
typedef enum { EVICT_NORMAL, EVICT_FIRST, EVICT_LAST } Eviction;
typedef enum { ORDER_RELAXED, ORDER_ACQUIRE, ORDER_RELEASE, ORDER_ACQUIRE_RELEASE } MemoryOrder;
typedef enum { SCOPE_GPU, SCOPE_BLOCK, SCOPE_SYSTEM } MemoryScope;

typedef struct {
  Cache cache;
  Eviction eviction;
  MemoryOrder order;
  MemoryScope scope;
  // Set by `analysis`: each aligned run of this many registers has consecutive addresses, aligned
  // to their total size, and one mask.
  int vector;
  int whole_vector; // likewise, but a row's mask may end inside a run; see FLAG_STRADDLES
} Access;

#endif
