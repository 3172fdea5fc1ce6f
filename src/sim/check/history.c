// history.c: remembers who last touched each byte, and reports accesses that nothing orders.
//
// Memory is cut into cells of 16 bytes, each with the accesses that a later one could still race
// with. A write drops what happened before it. So when several writes to one byte are on record,
// they stored the same value, and a reader need only be ordered after one of them.
#include "sim/check/order.h"

enum { CELL_BYTES = 16 };

typedef struct {
  uint32_t time, lanes;
  uint32_t pc;
  uint16_t agent, bytes;
  uint8_t kind, warp, rank;
} Record;

struct Cell {
  Record *records;
  uint32_t count, capacity;
};

typedef enum { ORDERED, UNORDERED, UNFENCED } Verdict;

static AgentKind kind_of(const Access *access, int agent) {
  return access->warp->cluster->agents[agent].kind;
}

static bool is_async(AgentKind kind) { return kind >= AGENT_BULK_READ; }
static bool is_write(int kind) { return kind == ACCESS_WRITE || kind == ACCESS_ATOMIC; }
static bool is_atomic(int kind) { return kind == ACCESS_ATOMIC || kind == ACCESS_ATOMIC_READ; }

// Hardware runs the converged lanes of a warp in step, though the ISA does not promise it.
static bool is_in_program_order(const Access *access, const Record *record) {
  if (record->agent != access->warp->agent) return false;
  return !access->warp->cluster->launch->is_strict ||
         (record->lanes == access->lanes && is_power_of_two(record->lanes));
}

static Verdict judge(const Access *access, const Record *record) {
  Stamp known = access->clock[record->agent];
  if (known.seen < record->time && !is_in_program_order(access, record)) return UNORDERED;
  if (known.fenced >= record->time || !is_async(kind_of(access, access->agent))) return ORDERED;
  AgentKind earlier = kind_of(access, record->agent);
  if (earlier == AGENT_CP_ASYNC)
    return access->warp->cluster->launch->is_strict ? UNFENCED : ORDERED;
  return is_async(earlier) ? ORDERED : UNFENCED;
}

static const char *remedy(const Access *access, const Record *record, Verdict verdict) {
  if (verdict == UNFENCED) return "put a proxy fence (fence.proxy.async) between them";
  switch (kind_of(access, record->agent)) {
  case AGENT_CP_ASYNC: return "wait for the copy's group, then pass a barrier";
  case AGENT_BULK_READ:
    return "wait for the store in the thread that issued it, then pass a barrier";
  case AGENT_BULK_WRITE: return "wait until the store is complete, not only until it has read";
  case AGENT_MBARRIER: return "wait for the phase of the mbarrier that the copy signals";
  case AGENT_WGMMA: return "wait for the wgmma's group, then pass a barrier or an mbarrier";
  case AGENT_TENSOR_CORE: return "commit the operation to an mbarrier, and wait for that";
  default:
    if (record->agent == access->warp->agent) return "put a bar.warp.sync between them";
    return record->rank == access->warp->block->rank
               ? "put a barrier between them, or an arrival at an mbarrier and its wait"
               : "put a cluster barrier between them, or an arrival at an mbarrier and its wait";
  }
}

static _Noreturn void report(const Access *access, const Record *record, Verdict verdict,
                             uint32_t offset) {
  Warp *w = access->warp;
  const Instruction *other = &w->cluster->launch->module->code.items[record->pc];
  const unsigned *id = w->cluster->blocks[record->rank].id;
  sim_fault_with(w, other, verdict == UNFENCED ? SIM_MISSING_FENCE : SIM_RACE,
                 "this %s of shared memory at offset %u by warp %d is not %s after the %s at %s by "
                 "warp %d of block (%u, %u, %u) (%s on line %d of the PTX)\n  hint: %s",
                 is_write(access->kind) ? "write" : "read", offset, w->index,
                 verdict == UNFENCED ? "fenced" : "ordered",
                 is_write(record->kind) ? "write" : "read", sim_where(other).text, record->warp,
                 id[0], id[1], id[2], other->opcode, other->ptx_line,
                 remedy(access, record, verdict));
}

static Record *append(Cluster *cluster, Cell *cell) {
  if (cell->count == cell->capacity) {
    cell->capacity = cell->capacity ? 2 * cell->capacity : 4;
    Record *records = sim_allocate(cluster, &cluster->scratch, cell->capacity, sizeof *records);
    if (cell->count) memcpy(records, cell->records, cell->count * sizeof *records);
    cell->records = records;
  }
  return &cell->records[cell->count++];
}

// Lanes of one instruction share a record where that loses nothing that is checked.
static bool can_merge(const Record *old, const Record *new, bool is_strict) {
  return old->pc == new->pc && old->agent == new->agent && old->time == new->time &&
         old->kind == new->kind &&
         (!is_strict || old->bytes == new->bytes || old->lanes == new->lanes);
}

static bool conflicts(const Record *old, const Record *new) {
  return (is_write(old->kind) || is_write(new->kind)) &&
         !(is_atomic(old->kind) && is_atomic(new->kind));
}

// Whether all that could race with `old` would race with `new` as well.
static bool supersedes(const Access *access, const Record *old, const Record *new) {
  if (old->agent != new->agent || old->kind != new->kind) return false;
  return !access->warp->cluster->launch->is_strict || old->lanes == new->lanes ||
         old->agent != access->warp->agent || access->clock[old->agent].seen >= old->time;
}

// `changed` are the bytes to which a write gives a new value.
static void visit(const Access *access, Cell *cell, Record new, unsigned changed, uint32_t offset) {
  Cluster *cluster = access->warp->cluster;
  unsigned unordered = 0, covered = 0;
  Record culprit = {0};
  Verdict culprit_verdict = ORDERED;
  bool is_merged = false;
  for (uint32_t i = 0; i < cell->count; i++) {
    Record *old = &cell->records[i];
    unsigned common = old->bytes & new.bytes;
    if (common && conflicts(old, &new)) {
      Verdict verdict = judge(access, old);
      if (verdict == ORDERED) {
        if (old->kind == ACCESS_WRITE) covered |= common;
        if (new.kind == ACCESS_WRITE) old->bytes &= ~common;
      } else if (!is_write(new.kind) && old->kind == ACCESS_WRITE) {
        if (!unordered || common & ~covered) culprit = *old, culprit_verdict = verdict;
        unordered |= common;
      } else if (common & changed || (!is_write(old->kind) && new.agent != access->warp->agent)) {
        report(access, old, verdict, offset + trailing_zeros(common));
      }
    }
    if (!is_merged && old->bytes && can_merge(old, &new, cluster->launch->is_strict)) {
      old->bytes |= new.bytes;
      old->lanes |= new.lanes;
      is_merged = true;
    } else if (common && supersedes(access, old, &new)) {
      old->bytes &= ~common;
    }
    if (!old->bytes) cell->records[i--] = cell->records[--cell->count];
  }
  if (unordered & ~covered)
    report(access, &culprit, culprit_verdict, offset + trailing_zeros(unordered & ~covered));
  if (!is_merged) *append(cluster, cell) = new;
}

static unsigned changed_bytes(Target target, uint32_t at, uint32_t size, const uint8_t *stored) {
  unsigned changed = 0;
  for (uint32_t i = 0; i < size; i++)
    changed |= (unsigned)(target.bytes[at + i] != stored[at + i]) << i;
  return changed;
}

void sim_check_access(const Access *access, Target target, uint32_t size, const uint8_t *stored) {
  const Warp *w = access->warp;
  Cluster *cluster = w->cluster;
  Block *block = target.block;
  if (!block->cells)
    block->cells = sim_allocate(cluster, &cluster->scratch,
                                cluster->launch->shared_bytes / CELL_BYTES + 1, sizeof(Cell));
  Record record = {.time = access->time,
                   .lanes = access->lanes,
                   .pc = (uint32_t)(w->at - cluster->launch->module->code.items),
                   .agent = access->agent,
                   .kind = access->kind,
                   .warp = w->index,
                   .rank = w->block->rank};
  uint32_t start = (uint32_t)(target.bytes - block->shared);
  for (uint32_t done = 0, step; done < size; done += step) {
    uint32_t within = (start + done) % CELL_BYTES;
    step = min_int((int)(size - done), (int)(CELL_BYTES - within));
    record.bytes = (uint16_t)(low_bits((int)step) << within);
    Cell *cell = &block->cells[(start + done) / CELL_BYTES];
    unsigned changed =
        stored && cell->count ? changed_bytes(target, done, step, stored) << within : record.bytes;
    visit(access, cell, record, changed, start + done - within);
  }
}
