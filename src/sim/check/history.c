// history.c: remembers who last touched each byte, and reports accesses that nothing orders.
//
// Memory is cut into cells of 16 units, each with the accesses that a later one could still race
// with. A write drops what happened before it. So when several writes to one byte are on record,
// they stored the same value, and a reader need only be ordered after one of them.
#include <stdio.h>

#include "sim/check/order.h"

enum { CELL_UNITS = 16, PAGE_CELLS = 256, PAGE_BUCKETS = 1 << 14 };

typedef struct {
  uint32_t time;
  uint32_t lanes; // that each made the whole access; none if the warp made it together
  uint32_t pc;
  uint32_t era; // in global memory
  uint16_t agent, units;
  uint8_t kind, agent_kind, warp, rank;
} Record;

struct Cell {
  Record *records;
  uint32_t count, capacity;
};

typedef struct Page {
  uintptr_t number;
  struct Page *next;
  Cell cells[PAGE_CELLS];
} Page;

typedef enum { IN_SHARED, IN_GLOBAL, IN_TENSOR_MEMORY } Memory;

// One access, as it goes through its cells.
typedef struct {
  const Access *access;
  Cluster *cluster;
  Memory memory;
  Record record;
  uint64_t position; // of the cell's first unit
  bool is_strict;
  bool is_doomed; // it read what a race left
} Visit;

typedef enum { ORDERED, UNORDERED, UNFENCED } Verdict;

static bool is_async(int agent_kind) { return agent_kind >= AGENT_BULK_READ; }
static bool is_write(int kind) { return kind == ACCESS_WRITE || kind == ACCESS_ATOMIC; }
static bool is_atomic(int kind) { return kind == ACCESS_ATOMIC || kind == ACCESS_ATOMIC_READ; }

static bool is_foreign(const Visit *v, const Record *old) {
  return v->memory == IN_GLOBAL && v->cluster->launch->eras[old->era].cluster != v->cluster->index;
}

// Hardware runs the converged lanes of a warp in step, though the ISA does not promise it.
static bool is_in_program_order(const Visit *v, const Record *old) {
  if (v->memory == IN_TENSOR_MEMORY) return old->agent == v->record.agent;
  if (old->agent != v->access->warp->agent) return false;
  if (!v->is_strict || v->memory == IN_GLOBAL) return true;
  return is_write(v->record.kind) ? old->lanes && old->lanes == v->record.lanes
                                  : old->lanes & v->record.lanes;
}

static Verdict judge(const Visit *v, const Record *old) {
  const Stamp *clock = v->access->clock;
  if (is_foreign(v, old)) {
    uint32_t ticket = v->cluster->launch->eras[old->era].ticket;
    return ticket && ticket <= clock[OTHER_CLUSTERS].seen ? ORDERED : UNORDERED;
  }
  if (clock[old->agent].seen < old->time && !is_in_program_order(v, old))
    return v->memory == IN_TENSOR_MEMORY && v->access->warp->clock[old->agent].seen >= old->time
               ? UNFENCED
               : UNORDERED;
  if (!is_async(v->record.agent_kind) || is_async(old->agent_kind) || v->memory != IN_SHARED ||
      clock[old->agent].fenced >= old->time)
    return ORDERED;
  return old->agent_kind == AGENT_CP_ASYNC && !v->is_strict ? ORDERED : UNFENCED;
}

static const char *remedy(const Visit *v, const Record *old, Verdict verdict) {
  if (verdict == UNFENCED)
    return v->memory == IN_SHARED ? "put a proxy fence (fence.proxy.async) between them"
                                  : "put tcgen05.fence::after_thread_sync after the wait";
  if (is_foreign(v, old))
    return "blocks are ordered only by an atomic that releases and one that acquires";
  switch (old->agent_kind) {
  case AGENT_CP_ASYNC: return "wait for the copy's group, then pass a barrier";
  case AGENT_BULK_READ:
    return "wait for the store in the thread that issued it, then pass a barrier";
  case AGENT_BULK_WRITE: return "wait until the store is complete, not only until it has read";
  case AGENT_MBARRIER: return "wait for the phase of the mbarrier that the copy signals";
  case AGENT_WGMMA: return "wait for the wgmma's group, then pass a barrier or an mbarrier";
  case AGENT_TENSOR_CORE: return "commit the operation to an mbarrier, and wait for that";
  case AGENT_TENSOR_LOAD:
  case AGENT_TENSOR_STORE:
    return "put tcgen05.wait and tcgen05.fence::before_thread_sync after it, then a barrier";
  default:
    if (old->agent == v->access->warp->agent) return "put a bar.warp.sync between them";
    return old->rank == v->record.rank
               ? "put a barrier between them, or an arrival at an mbarrier and its wait"
               : "put a cluster barrier between them, or an arrival at an mbarrier and its wait";
  }
}

static void describe_race(const Visit *v, const Record *old, Verdict verdict, unsigned units,
                          Race *race) {
  static const char *const places[] = {"shared memory at offset %llu", "global memory at 0x%llx",
                                       "tensor memory at column %llu"};
  const Launch *launch = v->cluster->launch;
  char place[64];
  snprintf(place, sizeof place, places[v->memory],
           (unsigned long long)v->position + trailing_zeros(units));
  unsigned id[3];
  sim_block_id(launch, is_foreign(v, old) ? launch->eras[old->era].cluster : v->cluster->index,
               old->rank, id);
  race->at = v->access->warp->at;
  race->other = &launch->module->code.items[old->pc];
  snprintf(race->text, sizeof race->text,
           "this %s of %s by warp %d is not %s after the %s at %s by warp %d of block (%u, %u, %u) "
           "(%s on line %d of the PTX)\n  hint: %s",
           is_write(v->record.kind) ? "write" : "read", place, v->record.warp,
           verdict == UNFENCED ? "fenced" : "ordered", is_write(old->kind) ? "write" : "read",
           sim_where(race->other).text, old->warp, id[0], id[1], id[2], race->other->opcode,
           race->other->ptx_line, remedy(v, old, verdict));
}

static _Noreturn void report(const Visit *v, const Record *old, Verdict verdict, unsigned units) {
  Race race;
  describe_race(v, old, verdict, units, &race);
  sim_fault_with(v->access->warp, race.other, verdict == UNFENCED ? SIM_MISSING_FENCE : SIM_RACE,
                 "%s", race.text);
}

// Several warps of a block may load one element of a tile that only the first goes on to store. So
// what such a load gives is undefined, and the race is reported if that is ever used.
static void report_read(Visit *v, const Record *old, Verdict verdict, unsigned units) {
  Warp *w = v->access->warp;
  if (!v->access->may_be_unused || v->memory != IN_GLOBAL || is_foreign(v, old))
    report(v, old, verdict, units);
  if (!w->race) w->race = sim_allocate(v->cluster, &v->cluster->scratch, 1, sizeof(Race));
  if (w->race->at != w->at) describe_race(v, old, verdict, units, w->race);
  v->is_doomed = true;
}

static Record *append(const Visit *v, Cell *cell) {
  if (cell->count == cell->capacity) {
    Arena *arena = v->memory == IN_GLOBAL ? &v->cluster->launch->storage : &v->cluster->scratch;
    cell->capacity = cell->capacity ? 2 * cell->capacity : 2;
    Record *records = sim_allocate(v->cluster, arena, cell->capacity, sizeof *records);
    if (cell->count) memcpy(records, cell->records, cell->count * sizeof *records);
    cell->records = records;
  }
  return &cell->records[cell->count++];
}

// Lanes of one instruction share a record where that loses nothing that is checked.
static bool can_merge(const Visit *v, const Record *old) {
  const Record *new = &v->record;
  return old->pc == new->pc && old->agent == new->agent && old->time == new->time &&
         old->kind == new->kind && old->era == new->era &&
         (!v->is_strict || v->memory != IN_SHARED || old->units == new->units ||
          old->lanes == new->lanes);
}

// Whether all that could race with `old` would race with the new access as well.
static bool supersedes(const Visit *v, const Record *old) {
  if (old->agent != v->record.agent || old->kind != v->record.kind) return false;
  return !v->is_strict || v->memory != IN_SHARED || old->lanes == v->record.lanes ||
         old->agent != v->access->warp->agent || v->access->clock[old->agent].seen >= old->time;
}

static bool conflicts(const Record *old, const Record *new) {
  return (is_write(old->kind) || is_write(new->kind)) &&
         !(is_atomic(old->kind) && is_atomic(new->kind));
}

// `changed` are the units to which a write gives a new value.
static void check_cell(Visit *v, Cell *cell, unsigned changed) {
  const Record *new = &v->record, *culprit = NULL;
  unsigned unordered = 0, covered = 0;
  for (Record *old = cell->records; old < cell->records + cell->count; old++) {
    unsigned common = old->units & new->units;
    if (!common || !conflicts(old, new)) continue;
    Verdict verdict = judge(v, old);
    if (verdict == ORDERED) {
      if (old->kind == ACCESS_WRITE) covered |= common;
      if (new->kind == ACCESS_WRITE) old->units &= ~common;
    } else if (new->kind != ACCESS_WRITE && old->kind == ACCESS_WRITE) {
      if (!culprit || common & ~covered) culprit = old;
      unordered |= common;
    } else if (common & changed || (!is_write(old->kind) && new->agent_kind != AGENT_WARP)) {
      report(v, old, verdict, common);
    }
  }
  if (culprit && unordered & ~covered)
    report_read(v, culprit, judge(v, culprit), unordered & ~covered);
}

// Of other clusters' accesses of one kind, one is enough to show most races, and keeps cells short.
static void record_in_cell(const Visit *v, Cell *cell) {
  bool is_merged = false;
  unsigned witnessed = 0;
  for (uint32_t i = 0; i < cell->count; i++) {
    Record *old = &cell->records[i];
    if (!is_merged && old->units && can_merge(v, old)) {
      old->units |= v->record.units;
      old->lanes |= v->record.lanes;
      is_merged = true;
    } else if (is_foreign(v, old)) {
      if (old->kind == v->record.kind) witnessed |= old->units &= ~witnessed;
    } else if (supersedes(v, old)) {
      old->units &= ~v->record.units;
    }
    if (!old->units) cell->records[i--] = cell->records[--cell->count];
  }
  if (!is_merged) *append(v, cell) = v->record;
}

static Visit begin_visit(const Access *access, Memory memory) {
  const Warp *w = access->warp;
  Cluster *cluster = w->cluster;
  return (Visit){access, cluster, memory,
                 .record = {.time = access->time,
                            .lanes = is_power_of_two(access->lanes) ? access->lanes : 0,
                            .pc = (uint32_t)(w->at - cluster->launch->module->code.items),
                            .era = memory == IN_GLOBAL ? sim_current_era(cluster) : 0,
                            .agent = access->agent,
                            .kind = access->kind,
                            .agent_kind = cluster->agent_kinds[access->agent],
                            .warp = w->index,
                            .rank = w->block->rank},
                 .is_strict = cluster->launch->is_strict};
}

static Cell *global_cell(Cluster *cluster, uintptr_t index) {
  Launch *launch = cluster->launch;
  if (!launch->pages)
    launch->pages = sim_allocate(cluster, &launch->storage, PAGE_BUCKETS, sizeof(Page *));
  uintptr_t number = index / PAGE_CELLS;
  Page **link = &launch->pages[number % PAGE_BUCKETS];
  while (*link && (*link)->number != number) link = &(*link)->next;
  if (!*link) {
    *link = sim_allocate(cluster, &launch->storage, 1, sizeof(Page));
    (*link)->number = number;
  }
  return &(*link)->cells[index % PAGE_CELLS];
}

static Cell *shared_cell(Block *block, uintptr_t index) {
  Cluster *cluster = block->cluster;
  if (!block->cells)
    block->cells = sim_allocate(cluster, &cluster->scratch,
                                cluster->launch->shared_bytes / CELL_UNITS + 1, sizeof(Cell));
  return &block->cells[index];
}

// A bit for each of eight bytes that is not zero.
static unsigned nonzero_bytes(uint64_t word) {
  const uint64_t low_seven = 0x7F7F7F7F7F7F7F7F;
  return (unsigned)(((((word & low_seven) + low_seven) | word) & ~low_seven) * 0x2040810204081 >>
                    56);
}

static unsigned changed_bytes(const uint8_t *old, const uint8_t *new, uint32_t size) {
  unsigned changed = 0;
  uint32_t at = 0;
  for (; at + 8 <= size; at += 8)
    changed |= nonzero_bytes(load_bytes(old + at, 8) ^ load_bytes(new + at, 8)) << at;
  for (; at < size; at++) changed |= (unsigned)(old[at] != new[at]) << at;
  return changed;
}

bool sim_check_access(const Access *access, Target target, uint32_t size, const uint8_t *stored) {
  Visit v = begin_visit(access, target.block ? IN_SHARED : IN_GLOBAL);
  uintptr_t start =
      (uintptr_t)target.bytes - (uintptr_t)(target.block ? target.block->shared : NULL);
  for (uint32_t done = 0, step; done < size; done += step) {
    uint32_t within = (start + done) % CELL_UNITS;
    step = min_int((int)(size - done), (int)(CELL_UNITS - within));
    v.record.units = (uint16_t)(((1u << step) - 1) << within);
    v.position = start + done - within;
    Cell *cell = target.block ? shared_cell(target.block, v.position / CELL_UNITS)
                              : global_cell(v.cluster, v.position / CELL_UNITS);
    if (cell->count)
      check_cell(&v, cell,
                 stored ? changed_bytes(target.bytes + done, stored + done, step) << within
                        : UINT16_MAX);
    record_in_cell(&v, cell);
  }
  return !v.is_doomed;
}

void sim_check_tensor_access(const Access *access, Block *block, int lane, int column,
                             int columns) {
  enum { ROW_CELLS = TENSOR_COLUMNS / CELL_UNITS };
  Visit v = begin_visit(access, IN_TENSOR_MEMORY);
  if (!block->tensor_cells)
    block->tensor_cells = sim_allocate(v.cluster, &v.cluster->scratch,
                                       TENSOR_LANES / TENSOR_BAND * ROW_CELLS, sizeof(Cell));
  for (int step; columns > 0; column += step, columns -= step) {
    step = min_int(columns, CELL_UNITS - column % CELL_UNITS);
    v.record.units = (uint16_t)(((1u << step) - 1) << column % CELL_UNITS);
    v.position = column - column % CELL_UNITS;
    Cell *cell = &block->tensor_cells[lane / TENSOR_BAND * ROW_CELLS + column / CELL_UNITS];
    if (cell->count) check_cell(&v, cell, UINT16_MAX);
    record_in_cell(&v, cell);
  }
}
