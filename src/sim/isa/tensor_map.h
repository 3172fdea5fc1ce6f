// tensor_map.h: the simulator's own form of a tensor map. All zeros is a map that is yet to be
// filled by tensormap.replace.
#ifndef KILN_SIM_ISA_TENSOR_MAP_H
#define KILN_SIM_ISA_TENSOR_MAP_H

#include "sim/isa/access.h"

enum { MAX_RANK = 5, CHUNK_BYTES = 16 };

// Dimensions are innermost first, and enumerations are those of tensormap.replace.
typedef struct {
  uint64_t address;
  uint64_t strides[MAX_RANK - 1], extents[MAX_RANK];
  uint16_t box[MAX_RANK]; // for im2col: channels and pixels
  int16_t lower[3], upper[3];
  uint8_t steps[MAX_RANK];
  uint8_t last_dimension, element, interleave, swizzle, atomicity, fills_nan, is_im2col;
} TensorMap;

typedef struct {
  PtxType type;
  int bits;
  int chunk_elements; // in 16 bytes of shared memory, which may have gaps
  bool flushes;
} MapElement;

MapElement sim_map_element(const TensorMap *map);
static inline int swizzle_span(const TensorMap *map) { return CHUNK_BYTES << map->swizzle; }

// Reads the map that a lane's copy names, and faults if it breaks a rule.
TensorMap sim_read_tensor_map(Warp *w, unsigned lane, uint64_t address);

// Where the 16 bytes that would be at `address` go, when rows of `span` bytes are swizzled in units
// of `unit` bytes.
static inline uint32_t swizzled(uint32_t address, int span, int unit) {
  return address ^ ((address >> 7) * unit & (span - 1));
}

#endif
