#include "chip/chip.h"

#include <string.h>

#include "base/context.h"

enum {
  AMPERE = FEATURE_DIRECTED_ROUNDING | FEATURE_ASYNC_COPY | FEATURE_MBARRIER | FEATURE_WARP_MMA |
           FEATURE_LOAD_MATRIX,
  ADA = AMPERE | FEATURE_FP8,
  SINCE_HOPPER = ADA | FEATURE_TMA | FEATURE_STORE_MATRIX | FEATURE_CLUSTERS |
                 FEATURE_REGISTER_SPLIT | FEATURE_VECTOR_ATOMICS | FEATURE_BF16_ARITHMETIC |
                 FEATURE_DEPENDENT_LAUNCH,
  HOPPER = SINCE_HOPPER | FEATURE_WARPGROUP_MMA,
  BLACKWELL = SINCE_HOPPER | FEATURE_TENSOR_MEMORY | FEATURE_TMA_GATHER,
  CDNA3 = FEATURE_MFMA | FEATURE_NEAR_ACCESS | FEATURE_BF16_ARITHMETIC,
};

const Chip chips[] = {
    {"sm_80", "sm_80", VENDOR_NVIDIA, 80, 32, 1024, 166912, 65536, 108, AMPERE},
    {"sm_86", "sm_86", VENDOR_NVIDIA, 86, 32, 1024, 101376, 65536, 84, AMPERE},
    {"sm_89", "sm_89", VENDOR_NVIDIA, 89, 32, 1024, 101376, 65536, 128, ADA},
    {"sm_90", "sm_90a", VENDOR_NVIDIA, 90, 32, 1024, 232448, 65536, 132, HOPPER},
    {"sm_100", "sm_100a", VENDOR_NVIDIA, 100, 32, 1024, 232448, 65536, 148, BLACKWELL},
    {"sm_120", "sm_120a", VENDOR_NVIDIA, 120, 32, 1024, 101376, 65536, 170, SINCE_HOPPER},
    {"gfx942", "gfx942", VENDOR_AMD, 942, 64, 1024, 65536, 131072, 304, CDNA3},
};
const int chip_count = COUNT_OF(chips);

const Chip *find_chip(const char *name) {
  for (int i = 0; i < chip_count; i++)
    if (strcmp(chips[i].name, name) == 0) return &chips[i];
  return NULL;
}
