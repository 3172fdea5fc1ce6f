// history.c: takes an access through the cells that it covers.
//
// A copy or a product covers thousands of cells with the same past. So cells share their histories,
// and a history notes what the last access made of it: the access is judged once for each history,
// and every other cell only takes the result.
#include "sim/check/history.h"

#include "sim/check/lifetime.h"

enum { PAGE_CELLS = 256, PAGE_BUCKETS = 1 << 14, SIZE_CLASSES = 32 };

struct History {
  size_t users;
  uint64_t version;           // new whenever the records change; 0 while it is spare
  uint64_t step;              // the last access, by `step_of`, that found nothing to report...
  History *next;              // ... made this of it...
  uint64_t next_version;      // ... unless that has changed since
  uint32_t count, size_class; // there is room for 1 << size_class records
  Record records[];
};

// The histories of one kind of memory.
struct Archive {
  Arena *arena;
  History *blank; // stands for a cell that is NULL
  History *newest;
  History *spare[SIZE_CLASSES];
  uint64_t versions;
};

typedef struct Page {
  uintptr_t number;
  struct Page *next;
  History *cells[PAGE_CELLS];
} Page;

static Archive *new_archive(Cluster *cluster, Arena *arena) {
  Archive *archive = sim_allocate(cluster, arena, 1, sizeof *archive);
  archive->arena = arena;
  archive->newest = archive->blank = sim_allocate(cluster, arena, 1, sizeof(History));
  archive->blank->users = SIZE_MAX / 2;
  return archive;
}

static void discard(Archive *archive, History *history) {
  history->version = history->step = 0;
  history->next = archive->spare[history->size_class];
  archive->spare[history->size_class] = history;
}

// A history that no other cell sees, with room for one more record.
static History *make_private(Cluster *cluster, Archive *archive, History *old) {
  if (old->users == 1 && old->count < 1u << old->size_class) return old;
  uint32_t size_class = 1 + log2_floor(old->count | 1);
  History *copy = archive->spare[size_class];
  if (copy) archive->spare[size_class] = copy->next;
  else
    copy = sim_allocate(cluster, archive->arena, 1, sizeof *copy + (sizeof(Record) << size_class));
  copy->count = old->count;
  copy->size_class = size_class;
  for (uint32_t i = 0; i < old->count; i++) copy->records[i] = old->records[i];
  return copy;
}

static bool are_alike(const History *a, const History *b) {
  if (a->count != b->count) return false;
  for (uint32_t i = a->count; i-- > 0;)
    if (memcmp(&a->records[i], &b->records[i], sizeof(Record)) != 0) return false;
  return true;
}

static __attribute__((noinline)) History *judge_history(Archive *archive, History *old,
                                                        Visit *visit, uint64_t step) {
  History *new = make_private(visit->access->warp->cluster, archive, old);
  bool is_ordered = sim_judge_visit(visit, new->records, &new->count);
  new->version = ++archive->versions;
  new->step = 0;
  if (new != archive->newest && archive->newest->version &&are_alike(new, archive->newest)) {
    if (new != old) discard(archive, new);
    new = archive->newest;
  }
  if (is_ordered && old->users > 1) {
    old->step = step;
    old->next = new;
    old->next_version = new->version;
  }
  return archive->newest = new;
}

// All that a record of this access depends on, but for its units.
SPECIALIZED uint64_t step_of(const Access *access, Memory memory) {
  uint32_t lane = memory == IN_SHARED ? followed_lane(access) : 0;
  return (access->number << 8 | (lane ? 1 + trailing_zeros(lane) : 0) << 2 | access->kind)
         << CELL_UNITS;
}

SPECIALIZED bool knows_next(const History *old, uint64_t step) {
  return old->step == step && old->next->version == old->next_version;
}

SPECIALIZED void replace(Archive *archive, History **cell, History *old, History *new) {
  *cell = new;
  new->users++;
  if (!--old->users) discard(archive, old);
}

static History **global_cell(Cluster *cluster, uintptr_t index) {
  Launch *launch = cluster->launch;
  uintptr_t number = index / PAGE_CELLS;
  Page **link = &launch->pages[number % PAGE_BUCKETS];
  while (*link && (*link)->number != number) link = &(*link)->next;
  if (!*link) {
    *link = sim_allocate(cluster, &launch->storage, 1, sizeof(Page));
    (*link)->number = number;
  }
  return &(*link)->cells[index % PAGE_CELLS];
}

// `cells` are those from position 0, or NULL for global memory.
SPECIALIZED bool visit_cells(Visit visit, Archive *archive, History **cells, uint32_t size) {
  uint64_t step = step_of(visit.access, visit.memory), start = visit.position;
  bool is_sound = true;
  History **cell = NULL;
  for (uint32_t done = 0, length; done < size; done += length) {
    uint64_t index = (start + done) / CELL_UNITS;
    uint32_t within = (start + done) % CELL_UNITS;
    length = min_int((int)(size - done), (int)(CELL_UNITS - within));
    unsigned units = ((1u << length) - 1) << within;
    if (visit.memory != IN_GLOBAL) cell = cells + index;
    else if (cell && index % PAGE_CELLS) cell++;
    else cell = global_cell(visit.access->warp->cluster, index);
    History *old = *cell ? *cell : archive->blank;
    if (knows_next(old, step | units)) {
      replace(archive, cell, old, old->next);
      continue;
    }
    Visit here = {visit.access, visit.memory, index * CELL_UNITS, .units = units};
    if (visit.stored) here.held = visit.held + done, here.stored = visit.stored + done;
    replace(archive, cell, old, judge_history(archive, old, &here, step | units));
    is_sound &= !here.is_doomed;
  }
  return is_sound;
}

static History **new_shared_cells(Block *block) {
  Cluster *cluster = block->cluster;
  if (!cluster->shared_archive) cluster->shared_archive = new_archive(cluster, &cluster->scratch);
  return block->cells =
             sim_allocate(cluster, &cluster->scratch,
                          cluster->launch->shared_bytes / CELL_UNITS + 1, sizeof(History *));
}

bool sim_check_global(const Access *access, Target target, uint32_t size, const uint8_t *stored) {
  Cluster *cluster = access->warp->cluster;
  Launch *launch = cluster->launch;
  if (!launch->archive) {
    launch->pages = sim_allocate(cluster, &launch->storage, PAGE_BUCKETS, sizeof(Page *));
    launch->archive = new_archive(cluster, &launch->storage);
  }
  Visit visit = {access, IN_GLOBAL, (uintptr_t)target.bytes, .held = target.bytes,
                 .stored = stored};
  return visit_cells(visit, launch->archive, NULL, size);
}

static History **reach_shared_cells(const Access *access, Block *block) {
  if (block != access->warp->block || block->cluster->agent_kinds[access->agent] == AGENT_MBARRIER)
    sim_note_guest(access, block);
  return block->cells ? block->cells : new_shared_cells(block);
}

void sim_check_shared(const Access *access, Block *block, uint32_t offset, uint32_t size,
                      const uint8_t *stored) {
  History **cells = reach_shared_cells(access, block);
  Visit visit = {access, IN_SHARED, offset, .held = block->shared + offset, .stored = stored};
  visit_cells(visit, block->cluster->shared_archive, cells, size);
}

void sim_check_chunks(const Access *access, Block *block, const uint32_t *offsets, int count) {
  History **cells = reach_shared_cells(access, block);
  Archive *archive = block->cluster->shared_archive;
  uint64_t step = step_of(access, IN_SHARED) | UINT16_MAX;
  for (int i = 0; i < count; i++) {
    History **cell = cells + offsets[i] / CELL_UNITS, *old = *cell;
    if (old && knows_next(old, step)) replace(archive, cell, old, old->next);
    else sim_check_shared(access, block, offsets[i], CELL_UNITS, NULL);
  }
}

void sim_check_tensor_memory(const Access *access, Block *block, int lane, int column,
                             int columns) {
  enum { ROW_CELLS = TENSOR_COLUMNS / CELL_UNITS };
  Cluster *cluster = block->cluster;
  if (!cluster->tensor_archive) cluster->tensor_archive = new_archive(cluster, &cluster->scratch);
  if (!block->tensor_cells)
    block->tensor_cells = sim_allocate(cluster, &cluster->scratch,
                                       TENSOR_LANES / TENSOR_BAND * ROW_CELLS, sizeof(History *));
  visit_cells((Visit){access, IN_TENSOR_MEMORY, .position = column}, cluster->tensor_archive,
              block->tensor_cells + lane / TENSOR_BAND * ROW_CELLS, columns);
}
