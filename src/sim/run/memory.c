// memory.c: the general case of finding an address, and the reports for a wrong one.
#include "sim/run/memory.h"

#include <inttypes.h>

#include "sim/check/overflow.h"

static const char *verb(Reach reach) { return reach.writes ? "writes" : "reads"; }

static uint64_t distance(const SimRange *range, uint64_t address) {
  uint64_t base = (uintptr_t)range->base;
  return address < base                 ? base - address
         : address - base < range->size ? 0
                                        : address - base - range->size;
}

static _Noreturn void report_stray(Warp *w, unsigned lane, uint64_t address, Reach reach,
                                   const SimRange *nearest) {
  const Instruction *overflow = sim_overflow_behind(w, lane);
  if (overflow)
    sim_fault_with(w, overflow, SIM_OUT_OF_BOUNDS,
                   "lane %u %s outside every buffer, because a signed 32-bit offset overflows at "
                   "%s\n  hint: make the offset in 64 bits",
                   lane, verb(reach), sim_where(overflow).text);
  if (!nearest || distance(nearest, address) >> 36)
    sim_fault(w, SIM_OUT_OF_BOUNDS,
              "lane %u %s %u bytes at 0x%" PRIx64 ", which is in no argument or registered buffer",
              lane, verb(reach), reach.size, address);
  sim_fault(w, SIM_OUT_OF_BOUNDS,
            "lane %u %s %u bytes at offset %" PRId64 " of %s, which has %zu%s", lane, verb(reach),
            reach.size, (int64_t)(address - (uintptr_t)nearest->base),
            nearest->name ? nearest->name : "the nearest buffer", nearest->size,
            reach.writes && nearest->read_only ? " bytes and is read-only" : " bytes");
}

static Target locate_global(Warp *w, unsigned lane, uint64_t address, Reach reach) {
  const Launch *launch = w->cluster->launch;
  int given = launch->request->range_count;
  const SimRange *nearest = NULL;
  for (int i = 0; i < given + launch->module->variables.count; i++) {
    const SimRange *range =
        i < given ? &launch->request->ranges[i] : &launch->module->variables.items[i - given];
    uint64_t offset = address - (uintptr_t)range->base;
    if (offset < range->size && reach.size <= range->size - offset &&
        !(reach.writes && range->read_only)) {
      w->cluster->worker->last_range = *range;
      return (Target){.bytes = (uint8_t *)address};
    }
    if (!nearest || distance(range, address) < distance(nearest, address)) nearest = range;
  }
  report_stray(w, lane, address, reach, nearest);
}

static void check_within(Warp *w, unsigned lane, int64_t offset, Reach reach, const char *memory,
                         size_t size) {
  if (offset < 0 || (uint64_t)offset + reach.size > size)
    sim_fault(w, SIM_OUT_OF_BOUNDS,
              "lane %u %s %u bytes at offset %" PRId64 " of %s, which has %zu bytes", lane,
              verb(reach), reach.size, offset, memory, size);
}

static Target locate_shared(Warp *w, unsigned lane, uint32_t address, Reach reach) {
  const Launch *launch = w->cluster->launch;
  int rank = (int)(address >> RANK_SHIFT);
  if (reach.space == SPACE_SHARED ? rank && rank != w->block->rank : rank >= launch->block_count)
    sim_fault(w, SIM_OUT_OF_BOUNDS, "lane %u %s at 0x%x, which is outside the %s's shared memory",
              lane, verb(reach), address, reach.space == SPACE_SHARED ? "block" : "cluster");
  Block *block = reach.space == SPACE_SHARED ? w->block : &w->cluster->blocks[rank];
  int64_t index = (int64_t)(address & low_bits(RANK_SHIFT)) - SHARED_START;
  check_within(w, lane, index, reach, "shared memory", launch->shared_bytes);
  return shared_target(block, index);
}

static Target locate_in_space(Warp *w, unsigned lane, uint64_t address, Reach reach) {
  const Launch *launch = w->cluster->launch;
  if (reach.space == SPACE_GLOBAL) return locate_global(w, lane, address, reach);
  if (reach.space == SPACE_PARAM) {
    if (reach.writes) sim_fault(w, SIM_OUT_OF_BOUNDS, "lane %u writes a kernel parameter", lane);
    check_within(w, lane, (int64_t)address, reach, "the parameters",
                 launch->request->parameter_bytes);
    return (Target){.bytes = (uint8_t *)launch->request->parameters + address};
  }
  if (reach.space != SPACE_LOCAL) return locate_shared(w, lane, (uint32_t)address, reach);
  size_t size = launch->module->local_bytes;
  check_within(w, lane, (int64_t)address, reach, "local memory", size);
  uint8_t *bytes = w->local + lane * size + address;
  return (Target){bytes, bytes + LANES * size, NULL};
}

Target sim_locate_slowly(Warp *w, unsigned lane, uint64_t address, Reach reach) {
  if (reach.space == SPACE_GENERIC) {
    reach.space = space_of(address);
    address -= window_of(reach.space);
  }
  Target target = locate_in_space(w, lane, address, reach);
  if (address & (reach.alignment - 1))
    sim_fault(w, SIM_MISALIGNED, "lane %u %s at 0x%" PRIx64 ", which is no multiple of %u", lane,
              verb(reach), address, reach.alignment);
  return target;
}

// The lanes whose address is aligned, and at most `before` below `origin` or `after` above it.
VECTORIZED static void measure_lanes(const Warp *w, Operand base, uint64_t added, uint64_t origin,
                                     uint64_t before, uint64_t after, Reach reach,
                                     Footprint *print) {
  uint64_t offsets[LANES + 1], inside = 0, joined = 0;
  const Row *row = w->rows + base.row;
  offsets[0] = 0;
  if (base.bits == 64)
    for (int i = 0; i < LANES; i++) offsets[i + 1] = read_as(row, 64, i) + added - origin;
  else
    for (int i = 0; i < LANES; i++) offsets[i + 1] = (uint32_t)(row->lane[i] + added) - origin;
  for (uint64_t i = 0; i < LANES; i++) {
    uint64_t offset = offsets[i + 1];
    inside |= (uint64_t)((offset + before <= before + after) & !(offset & (reach.alignment - 1)))
              << i;
    joined |= (uint64_t)(offset == offsets[i] + reach.size) << i;
  }
  memcpy(print->offsets, offsets + 1, sizeof print->offsets);
  print->lanes &= (uint32_t)inside;
  print->joined = (uint32_t)joined & print->lanes & print->lanes << 1;
}

void sim_locate_lanes(Warp *w, uint32_t lanes, int source, int nth, Reach reach, Footprint *print) {
  unsigned first = (unsigned)trailing_zeros(lanes);
  uint64_t origin = address_in(w, source, nth, first);
  Target target = print->first = locate(w, first, origin, reach);
  const SimRange *range = &w->cluster->worker->last_range;
  uint64_t before = (uintptr_t)target.bytes - (uintptr_t)range->base, size = range->size;
  if (target.block)
    before = target.bytes - target.block->shared, size = w->cluster->launch->shared_bytes;
  print->size = reach.size;
  bool is_known = before < size && reach.size <= size - before;
  print->lanes = is_known ? lanes : 1u << first;
  print->joined = print->offsets[first] = 0;
  if (!is_power_of_two(print->lanes))
    measure_lanes(w, sources_of(w->at)[source], w->at->offsets[nth], origin, before,
                  size - before - reach.size, reach, print);
}
