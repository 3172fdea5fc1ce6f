// program.h: a PTX module, decoded.
//
// Every operand is a row of the warp's register file, one 32-bit word for each lane. A 64-bit value
// takes two rows, a predicate is a lane mask in its row's first word, and a narrower value has
// zeros above it. Literals, symbols and special registers are rows too, filled when a block starts,
// so that no instruction asks what kind of operand it has.
#ifndef KILN_SIM_PROGRAM_H
#define KILN_SIM_PROGRAM_H

#include "base/list.h"
#include "base/scalar.h"
#include "sim/sim.h"

enum { LANES = 32 };
#define ALL_LANES UINT32_MAX

// id, name, class, bits, the type of each element
#define PTX_TYPES(X)                                                                               \
  X(NONE, "", BITS, 0, NONE)                                                                       \
  X(PRED, "pred", BITS, 1, PRED)                                                                   \
  X(B8, "b8", BITS, 8, B8)                                                                         \
  X(B16, "b16", BITS, 16, B16)                                                                     \
  X(B32, "b32", BITS, 32, B32)                                                                     \
  X(B64, "b64", BITS, 64, B64)                                                                     \
  X(B128, "b128", BITS, 128, B128)                                                                 \
  X(U4, "u4", UNSIGNED, 4, U4)                                                                     \
  X(U8, "u8", UNSIGNED, 8, U8)                                                                     \
  X(U16, "u16", UNSIGNED, 16, U16)                                                                 \
  X(U32, "u32", UNSIGNED, 32, U32)                                                                 \
  X(U64, "u64", UNSIGNED, 64, U64)                                                                 \
  X(U16X2, "u16x2", UNSIGNED, 32, U16)                                                             \
  X(S4, "s4", SIGNED, 4, S4)                                                                       \
  X(S8, "s8", SIGNED, 8, S8)                                                                       \
  X(S16, "s16", SIGNED, 16, S16)                                                                   \
  X(S32, "s32", SIGNED, 32, S32)                                                                   \
  X(S64, "s64", SIGNED, 64, S64)                                                                   \
  X(S16X2, "s16x2", SIGNED, 32, S16)                                                               \
  X(E2M1, "e2m1", FLOAT, 4, E2M1)                                                                  \
  X(E2M3, "e2m3", FLOAT, 8, E2M3)                                                                  \
  X(E3M2, "e3m2", FLOAT, 8, E3M2)                                                                  \
  X(E4M3, "e4m3", FLOAT, 8, E4M3)                                                                  \
  X(E5M2, "e5m2", FLOAT, 8, E5M2)                                                                  \
  X(E4M3FNUZ, "e4m3fnuz", FLOAT, 8, E4M3FNUZ)                                                      \
  X(E5M2FNUZ, "e5m2fnuz", FLOAT, 8, E5M2FNUZ)                                                      \
  X(UE4M3, "ue4m3", FLOAT, 8, UE4M3)                                                               \
  X(UE8M0, "ue8m0", FLOAT, 8, UE8M0)                                                               \
  X(F16, "f16", FLOAT, 16, F16)                                                                    \
  X(BF16, "bf16", FLOAT, 16, BF16)                                                                 \
  X(TF32, "tf32", FLOAT, 32, TF32)                                                                 \
  X(F32, "f32", FLOAT, 32, F32)                                                                    \
  X(F64, "f64", FLOAT, 64, F64)                                                                    \
  X(E2M1X2, "e2m1x2", FLOAT, 8, E2M1)                                                              \
  X(E2M3X2, "e2m3x2", FLOAT, 16, E2M3)                                                             \
  X(E3M2X2, "e3m2x2", FLOAT, 16, E3M2)                                                             \
  X(E4M3X2, "e4m3x2", FLOAT, 16, E4M3)                                                             \
  X(E5M2X2, "e5m2x2", FLOAT, 16, E5M2)                                                             \
  X(UE8M0X2, "ue8m0x2", FLOAT, 16, UE8M0)                                                          \
  X(F16X2, "f16x2", FLOAT, 32, F16)                                                                \
  X(BF16X2, "bf16x2", FLOAT, 32, BF16)                                                             \
  X(F32X2, "f32x2", FLOAT, 64, F32)

#define AS_PTX_TYPE(id, ...) PTX_##id,
typedef enum { PTX_TYPES(AS_PTX_TYPE) PTX_TYPE_COUNT } PtxType;

typedef enum { PTX_CLASS_BITS, PTX_CLASS_UNSIGNED, PTX_CLASS_SIGNED, PTX_CLASS_FLOAT } PtxClass;

typedef struct {
  const char *name;
  PtxClass class;
  int bits;
  PtxType element;
} PtxTypeInfo;

#define AS_PTX_TYPE_INFO(id, name, class, bits, element)                                           \
  {name, PTX_CLASS_##class, bits, PTX_##element},
static const PtxTypeInfo ptx_types[] = {PTX_TYPES(AS_PTX_TYPE_INFO)};

static inline int bits_of(PtxType type) { return ptx_types[type].bits; }
static inline PtxType element_of(PtxType type) { return ptx_types[type].element; }
static inline bool is_packed(PtxType type) { return element_of(type) != type; }
static inline bool is_float(PtxType type) { return ptx_types[type].class == PTX_CLASS_FLOAT; }
static inline bool is_signed(PtxType type) { return ptx_types[type].class == PTX_CLASS_SIGNED; }

typedef enum {
  SPACE_GENERIC,
  SPACE_GLOBAL,
  SPACE_SHARED,  // this block's
  SPACE_CLUSTER, // any block's shared memory
  SPACE_LOCAL,
  SPACE_PARAM,
} Space;

// As on the hardware, a shared address holds its block's rank above the offset, and the first
// kilobyte belongs to the system.
enum { RANK_SHIFT = 24, SHARED_START = 1024 };

typedef struct {
  int32_t row;
  uint8_t bits;
  bool negated; // a predicate written `!p`
} Operand;

// Row 0 takes results that are thrown away.
enum { SINK_ROW = 0, FIRST_FREE_ROW = 2 };

// How undefined bits pass through an instruction.
typedef enum {
  SPREAD_LANE,   // any undefined source makes the lane's results undefined
  SPREAD_WARP,   // ... makes every lane's results undefined
  SPREAD_HALVES, // ... the same half of a packed result
  SPREAD_MOVE,   // bits only move, as the `steering` operands say
  SPREAD_BITS,   // each bit by itself, by the truth table in `target` or in a fourth source
  SPREAD_OWN,    // the handler sees to it; `steering` operands must be defined
  SPREAD_MATRIX, // ... and it may read what it writes, so it sets all of its results
  SPREAD_NEVER,  // every source must be defined
} Spread;

// What an instruction does to exact integers, where it is one that offsets are made with.
typedef enum {
  EXACT_NONE,
  EXACT_COPY,
  EXACT_SELECT,
  EXACT_OR,
  EXACT_XOR,
  EXACT_MIN,
  EXACT_MAX,
  EXACT_ADD, // those from here on can wrap
  EXACT_SUB,
  EXACT_MUL,
  EXACT_MAD,
  EXACT_SHL
} Exact;

typedef struct Warp Warp;
typedef struct Instruction Instruction;
typedef void Handler(Warp *w, const Instruction *in);

struct Instruction {
  Handler *run;
  Operand *operands; // results, then sources
  uint16_t count, result_count;
  Operand guard; // no bits: always
  Spread spread;
  uint32_t steering; // a mask of sources: addresses, selectors, shift counts
  PtxType type, source_type;
  Space space;
  Rounding rounding;
  int mode;           // which of its handler's operations
  unsigned flags;     // the handler's own
  int target;         // of a jump; otherwise the instruction's own business
  int64_t offsets[4]; // added to each address operand, in order
  const void *detail; // whatever else the handler needs
  bool is_label;      // a jump may land here
  bool is_wgmma;      // its registers stay in use after it
  bool is_mov, addresses_memory, spans_wave;
  int next_joint;      // where the halves of a wave must next be in step
  bool is_self_fenced; // hardware orders it before the async proxy, though the ISA does not
  bool may_wrap;       // it makes a signed 32-bit offset
  Exact exact;
  const char *opcode, *path;
  int line, column, ptx_line;
};

// id, name
#define PTX_SPECIALS(X)                                                                            \
  X(TID, "%tid")                                                                                   \
  X(NTID, "%ntid")                                                                                 \
  X(CTAID, "%ctaid")                                                                               \
  X(NCTAID, "%nctaid")                                                                             \
  X(CLUSTERID, "%clusterid")                                                                       \
  X(NCLUSTERID, "%nclusterid")                                                                     \
  X(CLUSTER_CTAID, "%cluster_ctaid")                                                               \
  X(CLUSTER_NCTAID, "%cluster_nctaid")                                                             \
  X(CLUSTER_CTARANK, "%cluster_ctarank")                                                           \
  X(CLUSTER_NCTARANK, "%cluster_nctarank")                                                         \
  X(LANEID, "%laneid")                                                                             \
  X(WARPID, "%warpid")                                                                             \
  X(SMID, "%smid")                                                                                 \
  X(NSMID, "%nsmid")                                                                               \
  X(LANEMASK_EQ, "%lanemask_eq")                                                                   \
  X(LANEMASK_LT, "%lanemask_lt")                                                                   \
  X(LANEMASK_LE, "%lanemask_le")                                                                   \
  X(LANEMASK_GT, "%lanemask_gt")                                                                   \
  X(LANEMASK_GE, "%lanemask_ge")                                                                   \
  X(DYNAMIC_SMEM_SIZE, "%dynamic_smem_size")

#define AS_PRESET_KIND(id, name) PRESET_##id,
typedef enum {
  PTX_SPECIALS(AS_PRESET_KIND) PRESET_LITERAL,
  PRESET_SHARED,         // the address of offset `value` in this block's shared memory
  PRESET_DYNAMIC_SHARED, // ... from the start of its dynamic part
} PresetKind;

// A row that is filled when a block starts.
typedef struct {
  PresetKind kind;
  uint64_t value; // for a special register, the axis
  Operand operand;
} Preset;

typedef struct {
  SimEntry entry; // first, so that a kernel is found from its entry
  int start;
  unsigned required_threads[3], max_threads, cluster[3];
  unsigned max_registers;
  size_t static_shared_bytes; // its own and the module's
} PtxKernel;

struct SimModule {
  Context ctx;
  int architecture; // 90 for sm_90a, 942 for gfx942
  bool has_waves;   // it was LLVM IR: see llvm/llvm.h
  LIST(Instruction) code;
  LIST(PtxKernel *) kernels;
  LIST(Preset) presets;
  LIST(SimRange) variables;
  int function_count;
  int row_count;
  int first_preset_row;
  LIST(int) wgmma_rows;
  size_t local_bytes; // for each thread; no function recurses, so each has a fixed frame
  size_t dynamic_alignment;
  bool runs_in_order; // blocks communicate or print, so they share one host thread
};

static inline const char *language_of(const SimModule *module) {
  return module->has_waves ? "LLVM IR" : "PTX";
}

#endif
