// race.c: reports accesses to one cell that nothing orders.
//
// A cell keeps the accesses that a later one could still race with. A write drops what happened
// before it. So when several writes to one byte are on record, they stored the same value, and a
// reader need only be ordered after one of them.
#include <stdio.h>

#include "sim/check/history.h"

// A visit, with what judging it keeps asking for.
typedef struct {
  Visit *visit;
  const Access *access;
  Cluster *cluster;
  Memory memory;
  Record record;
  bool is_strict;
} Trial;

typedef enum { ORDERED, UNORDERED, UNFENCED } Verdict;

static bool is_async(int agent_kind) { return agent_kind >= AGENT_BULK_READ; }
static bool is_write(int kind) { return kind == ACCESS_WRITE || kind == ACCESS_ATOMIC; }
static bool is_atomic(int kind) { return kind == ACCESS_ATOMIC || kind == ACCESS_ATOMIC_READ; }

static const Instruction *instruction_of(const Trial *t, const Record *old) {
  return &t->cluster->launch->module->code.items[old->pc];
}

static bool is_foreign(const Trial *t, const Record *old) {
  return t->memory == IN_GLOBAL && t->cluster->launch->eras[old->era].cluster != t->cluster->index;
}

static bool is_same_warp(const Trial *t, const Record *old) {
  const Warp *w = t->access->warp;
  return old->agent == w->agent ||
         (t->cluster->launch->module->has_waves && old->warp / 2 == w->index / 2);
}

// Hardware runs the converged lanes of a warp in step, though the ISA does not promise it.
static bool is_in_program_order(const Trial *t, const Record *old) {
  if (t->memory == IN_TENSOR_MEMORY) return old->agent == t->record.agent;
  if (!is_same_warp(t, old)) return false;
  if (!t->is_strict || t->memory == IN_GLOBAL) return true;
  if (old->agent != t->access->warp->agent) return false;
  return is_write(t->record.kind) ? old->lanes && old->lanes == t->record.lanes
                                  : old->lanes & t->record.lanes;
}

static Verdict judge(const Trial *t, const Record *old) {
  const Stamp *clock = t->access->clock;
  if (is_foreign(t, old)) {
    uint32_t ticket = t->cluster->launch->eras[old->era].ticket;
    return ticket && ticket <= clock[OTHER_CLUSTERS].seen ? ORDERED : UNORDERED;
  }
  if (clock[old->agent].seen < old->time && !is_in_program_order(t, old))
    return t->memory == IN_TENSOR_MEMORY && t->access->warp->clock[old->agent].seen >= old->time
               ? UNFENCED
               : UNORDERED;
  if (!is_async(t->record.agent_kind) || is_async(old->agent_kind) || t->memory != IN_SHARED ||
      clock[old->agent].fenced >= old->time)
    return ORDERED;
  return instruction_of(t, old)->is_self_fenced && !t->is_strict ? ORDERED : UNFENCED;
}

static const char *remedy(const Trial *t, const Record *old, Verdict verdict) {
  if (verdict == UNFENCED)
    return t->memory == IN_SHARED ? "put a proxy fence (fence.proxy.async) between them"
                                  : "put tcgen05.fence::after_thread_sync after the wait";
  if (is_foreign(t, old))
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
    if (is_same_warp(t, old)) return "put a barrier for the warp's lanes between them";
    return old->rank == t->record.rank
               ? "put a barrier between them, or an arrival at an mbarrier and its wait"
               : "put a cluster barrier between them, or an arrival at an mbarrier and its wait";
  }
}

static void describe_race(const Trial *t, const Record *old, Verdict verdict, unsigned units,
                          Race *race) {
  static const char *const places[] = {[IN_SHARED] = "shared memory at offset %llu",
                                       [IN_TENSOR_MEMORY] = "tensor memory at column %llu",
                                       [IN_GLOBAL] = "global memory at 0x%llx"};
  const Launch *launch = t->cluster->launch;
  char place[64];
  snprintf(place, sizeof place, places[t->memory],
           (unsigned long long)t->visit->position + trailing_zeros(units));
  unsigned id[3];
  sim_block_id(launch, is_foreign(t, old) ? launch->eras[old->era].cluster : t->cluster->index,
               old->rank, id);
  race->at = t->access->warp->at;
  race->other = instruction_of(t, old);
  snprintf(race->text, sizeof race->text,
           "this %s of %s by warp %d is not %s after the %s at %s by warp %d of block (%u, %u, %u) "
           "(%s on line %d of the %s)\n  hint: %s",
           is_write(t->record.kind) ? "write" : "read", place, t->record.warp,
           verdict == UNFENCED ? "fenced" : "ordered", is_write(old->kind) ? "write" : "read",
           sim_where(race->other).text, old->warp, id[0], id[1], id[2], race->other->opcode,
           race->other->ptx_line, language_of(launch->module), remedy(t, old, verdict));
}

static _Noreturn void report(const Trial *t, const Record *old, Verdict verdict, unsigned units) {
  Race race;
  describe_race(t, old, verdict, units, &race);
  sim_fault_with(t->access->warp, race.other, verdict == UNFENCED ? SIM_MISSING_FENCE : SIM_RACE,
                 "%s", race.text);
}

// Several warps of a block may load one element of a tile that only the first goes on to store. So
// what such a load gives is undefined, and the race is reported if that is ever used.
static void report_read(Trial *t, const Record *old, Verdict verdict, unsigned units) {
  Warp *w = t->access->warp;
  if (!t->access->may_be_unused || t->memory != IN_GLOBAL || is_foreign(t, old))
    report(t, old, verdict, units);
  if (!w->race) w->race = sim_allocate(t->cluster, &t->cluster->scratch, 1, sizeof(Race));
  if (w->race->at != w->at) describe_race(t, old, verdict, units, w->race);
  t->visit->is_doomed = true;
}

// Lanes of one instruction share a record where that loses nothing that is checked.
static bool can_merge(const Trial *t, const Record *old) {
  const Record *new = &t->record;
  return old->pc == new->pc && old->agent == new->agent && old->time == new->time &&
         old->kind == new->kind && old->era == new->era &&
         (old->units == new->units || old->lanes == new->lanes);
}

// Whether all that could race with `old` would race with the new access as well.
static bool supersedes(const Trial *t, const Record *old) {
  if (old->agent != t->record.agent || old->kind != t->record.kind) return false;
  return old->lanes == t->record.lanes || old->agent != t->access->warp->agent ||
         t->access->clock[old->agent].seen >= old->time;
}

static bool conflicts(const Record *old, const Record *new) {
  return (is_write(old->kind) || is_write(new->kind)) &&
         !(is_atomic(old->kind) && is_atomic(new->kind));
}

static bool changes(const Visit *visit, unsigned units) {
  if (!visit->stored) return true;
  EACH_LANE (at, units >> trailing_zeros(visit->units))
    if (visit->held[at] != visit->stored[at]) return true;
  return false;
}

// Several warps may load one element for an update in place that only one of them stores. Returns
// the load, if this is such a store. Should another warp's load come later, `report_read` sees it.
static Record load_being_updated(const Trial *t, const Record *records, uint32_t count) {
  if (t->memory != IN_GLOBAL || t->record.kind != ACCESS_WRITE) return (Record){0};
  for (const Record *old = records; old < records + count; old++)
    if (old->kind == ACCESS_READ && old->agent == t->record.agent && !is_foreign(t, old) &&
        old->units & t->record.units)
      return *old;
  return (Record){0};
}

static bool check_records(Trial *t, Record *records, uint32_t count) {
  const Record *new = &t->record, *culprit = NULL;
  unsigned unordered = 0, covered = 0;
  bool is_ordered = true;
  Record own = load_being_updated(t, records, count);
  for (Record *old = records; old < records + count; old++) {
    unsigned common = old->units & new->units;
    if (!common || !conflicts(old, new)) continue;
    bool is_repeat = old->pc == own.pc && !(common & ~own.units) && !is_foreign(t, old);
    Verdict verdict = is_repeat ? ORDERED : judge(t, old);
    is_ordered &= verdict == ORDERED;
    if (verdict == ORDERED) {
      if (old->kind == ACCESS_WRITE) covered |= common;
      if (new->kind == ACCESS_WRITE) old->units &= ~common;
    } else if (new->kind != ACCESS_WRITE && old->kind == ACCESS_WRITE) {
      if (!culprit || common & ~covered) culprit = old;
      unordered |= common;
    } else if (changes(t->visit, common) ||
               (!is_write(old->kind) && new->agent_kind != AGENT_WARP)) {
      report(t, old, verdict, common);
    }
  }
  if (culprit && unordered & ~covered)
    report_read(t, culprit, judge(t, culprit), unordered & ~covered);
  return is_ordered;
}

// Of other clusters' accesses of one kind, one is enough to show most races, and keeps cells short.
static uint32_t add_record(const Trial *t, Record *records, uint32_t count) {
  bool is_merged = false;
  unsigned witnessed = 0;
  for (uint32_t i = 0; i < count; i++) {
    Record *old = &records[i];
    if (!is_merged && old->units && can_merge(t, old)) {
      old->units |= t->record.units;
      old->lanes |= t->record.lanes;
      is_merged = true;
    } else if (is_foreign(t, old)) {
      if (old->kind == t->record.kind) witnessed |= old->units &= ~witnessed;
    } else if (supersedes(t, old)) {
      old->units &= ~t->record.units;
    }
    if (!old->units) records[i--] = records[--count];
  }
  if (!is_merged) records[count++] = t->record;
  return count;
}

bool sim_judge_visit(Visit *visit, Record *records, uint32_t *count) {
  const Access *access = visit->access;
  const Warp *w = access->warp;
  Cluster *cluster = w->cluster;
  Trial t = {visit,
             access,
             cluster,
             visit->memory,
             .record = {.time = access->time,
                        .lanes = visit->memory == IN_SHARED ? followed_lane(access) : 0,
                        .pc = (uint32_t)(w->at - cluster->launch->module->code.items),
                        .era = visit->memory == IN_GLOBAL ? sim_current_era(cluster) : 0,
                        .agent = access->agent,
                        .units = visit->units,
                        .kind = access->kind,
                        .agent_kind = cluster->agent_kinds[access->agent],
                        .warp = w->index,
                        .rank = w->block->rank},
             .is_strict = cluster->launch->is_strict};
  bool is_ordered = check_records(&t, records, *count);
  *count = add_record(&t, records, *count);
  return is_ordered;
}
