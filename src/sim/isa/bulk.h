// bulk.h: what plain bulk copies and tensor copies share.
#ifndef KILN_SIM_ISA_BULK_H
#define KILN_SIM_ISA_BULK_H

#include "sim/isa/mbarrier.h"

typedef struct {
  Space to, from;
  bool reduces;
  AtomicOp op;
  bool is_multicast, pairs_blocks;
  enum { TENSOR_TILE, TENSOR_ROWS, TENSOR_IM2COL } walk;
  int rank;
  // Which source each of these is. A tensor's coordinates follow its map.
  int to_source, from_source, barrier_source, offsets_source, mask_source;
} BulkCopy;

// One block's share of a copy into shared memory.
typedef struct {
  uint64_t address; // in the cluster's shared memory
  Mbarrier *barrier;
  Access access;
} Delivery;

static inline uint64_t in_block(uint64_t address, unsigned rank) {
  return (address & low_bits(RANK_SHIFT)) | rank << RANK_SHIFT;
}

// Returns how many blocks a lane's copy goes to.
int sim_plan_deliveries(Warp *w, unsigned lane, Delivery deliveries[MAX_CLUSTER_BLOCKS]);
void sim_finish_delivery(Warp *w, const Delivery *delivery, uint32_t bytes);

// The two ends of a copy to global memory.
Access sim_bulk_read(Warp *w, unsigned lane);
Access sim_bulk_write(Warp *w, unsigned lane);
// Stores or reduces, as the instruction says.
void sim_bulk_store(const Access *write, Target to, Target from, uint32_t size, PtxType type,
                    bool flushes);

void sim_run_tensor_load(Warp *w, const Instruction *in);
void sim_run_tensor_store(Warp *w, const Instruction *in);

#endif
