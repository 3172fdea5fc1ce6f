// chip.h: what each chip can do. Passes above `target` read this record, never a version number.
#ifndef KILN_CHIP_CHIP_H
#define KILN_CHIP_CHIP_H

#include <stdbool.h>

typedef enum { VENDOR_NVIDIA, VENDOR_AMD } Vendor;

typedef enum {
  FEATURE_ASYNC_COPY = 1 << 0,      // threads copy global to shared memory in the background
  FEATURE_MBARRIER = 1 << 1,        // barrier objects in shared memory
  FEATURE_TMA = 1 << 2,             // a copy engine, and with it an async proxy
  FEATURE_TMA_GATHER = 1 << 3,      // ... that also gathers and scatters rows
  FEATURE_WARP_MMA = 1 << 4,        // mma.sync
  FEATURE_WARPGROUP_MMA = 1 << 5,   // wgmma
  FEATURE_TENSOR_MEMORY = 1 << 6,   // tcgen05
  FEATURE_MFMA = 1 << 7,            // AMD's matrix cores
  FEATURE_LOAD_MATRIX = 1 << 8,     // ldmatrix
  FEATURE_STORE_MATRIX = 1 << 9,    // stmatrix
  FEATURE_FP8 = 1 << 10,            // conversions and products of e4m3 and e5m2
  FEATURE_CLUSTERS = 1 << 11,       // blocks that share their shared memory
  FEATURE_REGISTER_SPLIT = 1 << 12, // roles trade registers
  FEATURE_VECTOR_ATOMICS = 1 << 13,
  FEATURE_BF16_ARITHMETIC = 1 << 14,
  FEATURE_DEPENDENT_LAUNCH = 1 << 15,
  FEATURE_DIRECTED_ROUNDING = 1 << 16, // an instruction may round otherwise than to nearest
  FEATURE_NEAR_ACCESS = 1 << 17,       // addresses of a scalar base and 32 bits, masked by range
} Feature;

typedef struct {
  const char *name;         // as in KILN_TARGET
  const char *architecture; // as the assembler wants it
  Vendor vendor;
  int version; // compute capability, or the gfx number
  int warp_size;
  int max_threads;
  int shared_bytes;    // that one block may use
  int registers;       // of 32 bits, for one block
  int multiprocessors; // of the flagship card, which the simulator reports
  unsigned features;
} Chip;

extern const Chip chips[];
extern const int chip_count;

// NULL for an unknown name.
const Chip *find_chip(const char *name);

static inline bool chip_has(const Chip *chip, unsigned features) {
  return (chip->features & features) == features;
}

#endif
