// cluster.c: makes a cluster's blocks and warps, and resets them for each cluster that it runs.
#include <stdlib.h>

#include "sim/check/order.h"

// Memory that nothing has written reads as NaN in every float format.
enum { GARBAGE = 0xFF };

void *sim_allocate(Cluster *cluster, Arena *arena, size_t count, size_t size) {
  void *memory = arena_push(arena, count * size + 1);
  if (!memory) sim_abandon(cluster->worker, SIM_NO_MEMORY, "the simulator is out of memory");
  return memory;
}

static void *keep(Cluster *cluster, size_t count, size_t size) {
  return sim_allocate(cluster, &cluster->storage, count, size);
}

static void split_index(uint64_t index, const unsigned extents[3], unsigned id[3]) {
  for (int axis = 0; axis < 3; index /= extents[axis++]) id[axis] = index % extents[axis];
}

void sim_block_id(const Launch *launch, uint64_t cluster, int rank, unsigned id[3]) {
  unsigned within[3];
  split_index(cluster, launch->clusters, id);
  split_index(rank, launch->cluster, within);
  for (int axis = 0; axis < 3; axis++) id[axis] = id[axis] * launch->cluster[axis] + within[axis];
}

static uint64_t lane_value(const Warp *w, const Preset *preset, unsigned lane) {
  uint32_t own = 1u << lane;
  unsigned thread[3];
  switch (preset->kind) {
  case PRESET_TID:
    split_index(w->index * LANES + lane, w->cluster->launch->threads, thread);
    return thread[preset->value];
  case PRESET_LANEMASK_EQ: return own;
  case PRESET_LANEMASK_LT: return own - 1;
  case PRESET_LANEMASK_LE: return own | (own - 1);
  case PRESET_LANEMASK_GT: return ~(own | (own - 1));
  case PRESET_LANEMASK_GE: return ~(own - 1);
  default: return lane;
  }
}

// False if the value differs from lane to lane.
static bool warp_value(const Warp *w, const Preset *preset, uint64_t *value) {
  const Launch *launch = w->cluster->launch;
  const Block *block = w->block;
  uint64_t given = preset->value, shared = (uint64_t)block->rank << RANK_SHIFT | SHARED_START;
  switch (preset->kind) {
  case PRESET_NTID: *value = launch->threads[given]; break;
  case PRESET_CTAID: *value = block->id[given]; break;
  case PRESET_NCTAID: *value = launch->request->grid[given]; break;
  case PRESET_CLUSTERID: *value = w->cluster->id[given]; break;
  case PRESET_NCLUSTERID: *value = launch->clusters[given]; break;
  case PRESET_CLUSTER_CTAID: *value = block->id_in_cluster[given]; break;
  case PRESET_CLUSTER_NCTAID: *value = launch->cluster[given]; break;
  case PRESET_CLUSTER_CTARANK: *value = block->rank; break;
  case PRESET_CLUSTER_NCTARANK: *value = launch->block_count; break;
  case PRESET_WARPID: *value = w->index; break;
  case PRESET_SMID:
    *value = (w->cluster->index * launch->block_count + block->rank) % launch->multiprocessors;
    break;
  case PRESET_NSMID: *value = launch->multiprocessors; break;
  case PRESET_DYNAMIC_SMEM_SIZE: *value = launch->request->shared_bytes; break;
  case PRESET_LITERAL: *value = given; break;
  case PRESET_SHARED: *value = shared + given; break;
  case PRESET_DYNAMIC_SHARED: *value = shared + launch->dynamic_start + given; break;
  default: return false;
  }
  return true;
}

static void fill_presets(Warp *w, bool is_new) {
  const SimModule *module = w->cluster->launch->module;
  w->lanes = ALL_LANES;
  for (int i = 0; i < module->presets.count; i++) {
    const Preset *preset = &module->presets.items[i];
    PresetKind kind = preset->kind;
    if (!is_new && kind != PRESET_CTAID && kind != PRESET_CLUSTERID && kind != PRESET_SMID)
      continue;
    Operand o = preset->operand;
    uint64_t value;
    if (!warp_value(w, preset, &value))
      WRITE_EACH_LANE(w, o, o.bits, lane, lane_value(w, preset, lane));
    else if (o.bits == 1) write_predicate(w, o, (uint32_t)value);
    else WRITE_EACH_LANE(w, o, o.bits, lane, value);
  }
}

static void start_warp(Block *block, int index) {
  Cluster *cluster = block->cluster;
  const Launch *launch = cluster->launch;
  const SimModule *module = launch->module;
  Warp *w = &block->warps[index];
  bool is_new = !w->rows;
  size_t local_bytes = LANES * module->local_bytes;
  if (is_new) {
    uintptr_t unaligned = (uintptr_t)keep(cluster, module->row_count + 1, sizeof(Row));
    w->rows = (Row *)((unaligned + 63) & ~(uintptr_t)63);
    w->marks = keep(cluster, module->row_count, 1);
    w->local = keep(cluster, 2, local_bytes);
  }
  *w = (Warp){.rows = w->rows,
              .marks = w->marks,
              .undefined = w->undefined,
              .local = w->local,
              .block = block,
              .cluster = cluster,
              .index = index,
              .live = (uint32_t)low_bits(min_int(LANES, launch->thread_count - index * LANES))};
  sim_add_strand(w, launch->kernel->start, w->live);
  if (launch->is_checked)
    memset(w->marks + FIRST_FREE_ROW, MARK_UNWRITTEN, module->first_preset_row - FIRST_FREE_ROW);
  for (int i = 0; i < module->wgmma_rows.count && launch->is_strict; i++)
    w->marks[module->wgmma_rows.items[i]] |= MARK_WATCHED;
  memset(w->local, GARBAGE, 2 * local_bytes);
  fill_presets(w, is_new);
}

static void start_block(Cluster *cluster, int rank) {
  const Launch *launch = cluster->launch;
  Block *block = &cluster->blocks[rank];
  if (!block->warps) {
    block->warps = keep(cluster, launch->warp_count, sizeof(Warp));
    block->shared = keep(cluster, 2, launch->shared_bytes);
  }
  *block = (Block){.cluster = cluster,
                   .rank = rank,
                   .warps = block->warps,
                   .live_warps = launch->warp_count,
                   .shared = block->shared,
                   .tensor_memory = block->tensor_memory,
                   .shared_undefined = block->shared + launch->shared_bytes};
  memset(block->shared, GARBAGE, (size_t)launch->shared_bytes * (1 + launch->is_checked));
  split_index(rank, launch->cluster, block->id_in_cluster);
  sim_block_id(launch, cluster->index, rank, block->id);
  for (int i = 0; i < launch->warp_count; i++) start_warp(block, i);
}

void sim_start_cluster(Cluster *cluster, uint64_t index) {
  Launch *launch = cluster->worker->launch;
  arena_release(&cluster->scratch);
  *cluster = (Cluster){.launch = launch,
                       .worker = cluster->worker,
                       .index = index,
                       .storage = cluster->storage,
                       .blocks = cluster->blocks,
                       .live_warps = launch->block_count * launch->warp_count,
                       .next = cluster->next};
  if (!cluster->blocks) cluster->blocks = keep(cluster, launch->block_count, sizeof(Block));
  split_index(index, launch->clusters, cluster->id);
  for (int rank = 0; rank < launch->block_count; rank++) start_block(cluster, rank);
  if (launch->is_checked) sim_start_clocks(cluster);
}

void sim_free_cluster(Cluster *cluster) {
  arena_release(&cluster->scratch);
  arena_release(&cluster->storage);
  free(cluster);
}
