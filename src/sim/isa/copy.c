// copy.c: cp.async and bulk copies, with their groups.
#include "sim/check/undefined.h"
#include "sim/isa/bulk.h"

enum { BULK_UNIT = 16 };

// Reads `limit` bytes in each of `lanes`, into slots of the copy's size.
static void read_source(Access *access, uint32_t lanes, uint32_t limit, uint8_t *bytes) {
  uint32_t size = (uint32_t)access->warp->at->mode;
  Footprint from;
  for (; lanes; lanes &= ~from.lanes) {
    sim_locate_lanes(access->warp, lanes, 1, 1, (Reach){SPACE_GLOBAL, limit, size, false}, &from);
    sim_observe_lanes(access, &from);
    EACH_LANE (lane, from.lanes)
      copy_bytes(bytes + lane * size, from.first.bytes + from.offsets[lane], limit);
  }
}

// `mode` is the size. The last source is how much of it to read, or a predicate for reading none.
static void run_copy(Warp *w, const Instruction *in) {
  uint32_t size = (uint32_t)in->mode, whole = 0;
  Access access = sim_queued_access(w, &w->copies, AGENT_CP_ASYNC, ACCESS_READ);
  uint8_t bytes[LANES * BULK_UNIT];
  Operand limits = in->operands[2];
  if (limits.bits == 1) whole = ~read_predicate(w, limits);
  else
    for (int lane = 0; lane < LANES; lane++)
      whole |= (uint32_t)(narrow_row(w, limits)[lane] == size) << lane;
  if (w->lanes & ~whole) memset(bytes, 0, sizeof bytes);
  read_source(&access, w->lanes & whole, size, bytes);
  EACH_LANE (lane, limits.bits == 1 ? 0 : w->lanes & ~whole) {
    uint32_t limit = narrow_row(w, limits)[lane];
    if (limit > size)
      sim_fault(w, SIM_INVALID, "lane %u reads %u bytes for a copy of %u", lane, limit, size);
    if (limit) read_source(&access, 1u << lane, limit, bytes);
  }
  access.kind = ACCESS_WRITE;
  Footprint to;
  for (uint32_t left = w->lanes; left; left &= ~to.lanes) {
    sim_locate_lanes(w, left, 0, 0, (Reach){SPACE_SHARED, size, size, true}, &to);
    sim_store_lanes(&access, &to, bytes, NULL);
  }
}

static void decode_copy(Decoder *d) {
  Instruction *in = d->in;
  bool has_policy = sim_take_cache_hints(d);
  in->space = sim_take_space(d);
  sim_require(d, in->space == SPACE_SHARED && sim_take_space(d) == SPACE_GLOBAL);
  sim_address(d);
  sim_address(d);
  uint64_t size = sim_take_literal(d);
  sim_require(d, size == 4 || size == 8 || size == 16);
  if (sim_terms_left(d) > has_policy) {
    const PtxSymbol *limit = sim_symbol_of(d, sim_peek_term(d));
    sim_source(d, limit && limit->type == PTX_PRED ? PTX_PRED : PTX_U32);
  } else {
    sim_add_literal(d, size, 32);
  }
  if (has_policy) sim_take_term(d);
  in->mode = (int)size;
  in->is_self_fenced = true;
  in->run = run_copy;
}

enum { OF_BULK = 1, ONLY_READS = 2, COMMITS = 4, WAITS = 8 };

static void run_groups(Warp *w, const Instruction *in) {
  AsyncQueue *queues[] = {in->flags & OF_BULK ? &w->bulk_reads : &w->copies, &w->bulk_writes};
  for (int i = 0; i < (in->flags & OF_BULK && !(in->flags & ONLY_READS) ? 2 : 1); i++) {
    if (in->flags & COMMITS) sim_commit_group(queues[i]);
    if (in->flags & WAITS) sim_wait_groups(w, queues[i], (uint64_t)in->mode);
  }
}

static bool decode_groups(Decoder *d, bool is_bulk) {
  static const unsigned actions[] = {COMMITS, WAITS, COMMITS | WAITS};
  int action = sim_take_choice(d, "commit_group wait_group wait_all");
  if (action < 0) return false;
  d->in->flags = actions[action] | is_bulk * OF_BULK | sim_take(d, "read") * ONLY_READS;
  if (actions[action] == WAITS) d->in->mode = (int)sim_take_literal(d);
  d->in->run = run_groups;
  return true;
}

static unsigned rank_of(const Warp *w, uint64_t address, Space space) {
  return space == SPACE_SHARED ? (unsigned)w->block->rank : (uint32_t)address >> RANK_SHIFT;
}

int sim_plan_deliveries(Warp *w, unsigned lane, Delivery deliveries[MAX_CLUSTER_BLOCKS]) {
  const BulkCopy *copy = w->at->detail;
  uint64_t to = address_in(w, copy->to_source, 0, lane);
  uint64_t barrier = address_in(w, copy->barrier_source, 2, lane);
  unsigned home = rank_of(w, to, copy->to), partner = rank_of(w, barrier, copy->to);
  uint32_t ranks = copy->is_multicast ? read_lane(w, sources_of(w->at)[copy->mask_source], lane)
                                      : 1u << min_int((int)home, MAX_CLUSTER_BLOCKS);
  if (ranks >> w->cluster->launch->block_count)
    sim_fault(w, SIM_OUT_OF_BOUNDS, "the copy goes to a block that is not in the cluster");
  if (!copy->is_multicast && (home ^ partner) > copy->pairs_blocks)
    sim_fault(w, SIM_INVALID, "the copy's mbarrier is not in the block that it writes to");
  int count = 0;
  EACH_LANE (rank, ranks) {
    unsigned signalled = copy->pairs_blocks ? (rank & ~1u) | (partner & 1) : rank;
    Mbarrier *m = sim_find_mbarrier(w, lane, in_block(barrier, signalled), SPACE_CLUSTER);
    deliveries[count++] = (Delivery){in_block(to, rank), m, sim_signalling_access(w, lane, m)};
  }
  return count;
}

void sim_finish_delivery(Warp *w, const Delivery *delivery, uint32_t bytes) {
  sim_signal_later(w, delivery->barrier,
                   (Completion){bytes, 0, delivery->access.agent, delivery->access.time});
}

Access sim_bulk_read(Warp *w, unsigned lane) {
  Access access = sim_queued_access(w, &w->bulk_reads, AGENT_BULK_READ, ACCESS_READ);
  access.lanes = 1u << lane;
  return access;
}

static AccessKind kind_of_write(const Warp *w) {
  return ((const BulkCopy *)w->at->detail)->reduces ? ACCESS_ATOMIC : ACCESS_WRITE;
}

Access sim_bulk_write(Warp *w, unsigned lane) {
  Access access = sim_queued_access(w, &w->bulk_writes, AGENT_BULK_WRITE, kind_of_write(w));
  access.lanes = 1u << lane;
  return access;
}

void sim_bulk_store(const Access *write, Target to, Target from, uint32_t size, PtxType type,
                    bool flushes) {
  if (write->kind == ACCESS_WRITE) {
    sim_store(write, to, size, from.bytes, from.undefined);
    return;
  }
  if (write->clock && any_set(from.undefined, size))
    sim_report_undefined(write->warp, trailing_zeros(write->lanes), "a reduction");
  observe(write, to, size, NULL);
  const BulkCopy *copy = write->warp->at->detail;
  int unit = bits_of(type) / 8;
  for (uint32_t at = 0; at < size; at += unit)
    store_bytes(to.bytes + at, unit,
                sim_reduce(copy->op, type, load_bytes(to.bytes + at, unit),
                           load_bytes(from.bytes + at, unit), flushes));
}

static Target locate_bulk(Warp *w, unsigned lane, uint64_t address, Space space, bool writes) {
  uint32_t size = (uint32_t)read_lane(w, sources_of(w->at)[2], lane);
  if (size % BULK_UNIT)
    sim_fault(w, SIM_MISALIGNED, "a bulk copy of %u bytes is no multiple of 16", size);
  return locate(w, lane, address, (Reach){space, size, BULK_UNIT, writes});
}

static void run_bulk_store(Warp *w, const Instruction *in) {
  EACH_LANE (lane, w->lanes) {
    uint32_t size = (uint32_t)read_lane(w, in->operands[2], lane);
    if (!size) continue;
    Target to = locate_bulk(w, lane, address_in(w, 0, 0, lane), SPACE_GLOBAL, true);
    Target from = locate_bulk(w, lane, address_in(w, 1, 1, lane), SPACE_SHARED, false);
    Access read = sim_bulk_read(w, lane), write = sim_bulk_write(w, lane);
    observe(&read, from, size, NULL);
    sim_bulk_store(&write, to, from, size, in->type, in->type == PTX_F32);
  }
}

static void run_bulk_load(Warp *w, const Instruction *in) {
  const BulkCopy *copy = in->detail;
  EACH_LANE (lane, w->lanes) {
    uint32_t size = (uint32_t)read_lane(w, in->operands[2], lane);
    if (!size) continue;
    Target from = locate_bulk(w, lane, address_in(w, 1, 1, lane), copy->from, false);
    Delivery deliveries[MAX_CLUSTER_BLOCKS];
    for (int i = 0, count = sim_plan_deliveries(w, lane, deliveries); i < count; i++) {
      Target to = locate_bulk(w, lane, deliveries[i].address, SPACE_CLUSTER, true);
      Access access = deliveries[i].access;
      access.kind = ACCESS_READ;
      observe(&access, from, size, NULL);
      access.kind = kind_of_write(w);
      sim_bulk_store(&access, to, from, size, in->type, false);
      sim_finish_delivery(w, &deliveries[i], size);
    }
  }
}

// Adds an address, with the coordinates of a tensor if it has them. Returns which source it is.
static int add_end(Decoder *d, const BulkCopy *copy, Space space) {
  int source = d->in->count;
  const Term *term = sim_address(d);
  bool is_tensor = copy->rank && space == SPACE_GLOBAL;
  sim_require(d, term->count == 1 + is_tensor);
  if (is_tensor)
    sim_require(d, sim_add_sources(d, &term->items[1], PTX_S32, FIT_EXACT) ==
                       (copy->walk == TENSOR_ROWS ? 5 : copy->rank));
  return source;
}

static void take_tensor_form(Decoder *d, BulkCopy *copy) {
  copy->rank = 1 + sim_take_choice(d, "1d 2d 3d 4d 5d");
  int walk = sim_take_choice(d, "tile tile::gather4 tile::scatter4 im2col im2col_no_offs");
  copy->walk = walk <= 0 ? TENSOR_TILE : walk <= 2 ? TENSOR_ROWS : TENSOR_IM2COL;
  copy->pairs_blocks = sim_take_choice(d, "cta_group::1 cta_group::2") == 1;
  sim_require(d, copy->rank && (copy->walk != TENSOR_ROWS || copy->rank == 2));
}

static void decode_bulk(Decoder *d, bool reduces) {
  Instruction *in = d->in;
  BulkCopy copy = {.reduces = reduces, .is_multicast = sim_take(d, "multicast::cluster")};
  bool has_policy = sim_take(d, "L2::cache_hint");
  if (sim_take(d, "tensor")) take_tensor_form(d, &copy);
  in->space = copy.to = sim_take_space(d);
  copy.from = sim_take_space(d);
  bool stores = copy.to == SPACE_GLOBAL;
  sim_require(d, sim_take(d, stores ? "bulk_group" : "mbarrier::complete_tx::bytes"));
  sim_require(d, !copy.rank || stores != (copy.from == SPACE_GLOBAL));
  if (reduces) {
    copy.op = sim_take_atomic_op(d);
    sim_take(d, "noftz");
    if (!copy.rank) sim_require(d, bits_of(in->type = sim_take_type(d)) >= 16);
    sim_require(d, copy.rank || copy.from == SPACE_SHARED);
    d->module->runs_in_order |= stores;
  }
  copy.to_source = add_end(d, &copy, copy.to);
  copy.from_source = add_end(d, &copy, copy.from);
  if (!copy.rank) sim_source(d, PTX_U32);
  if (!stores) copy.barrier_source = add_end(d, &copy, SPACE_SHARED);
  if (!stores && copy.walk == TENSOR_IM2COL) {
    copy.offsets_source = in->count;
    sim_require(d, sim_add_sources(d, sim_take_term(d), PTX_U16, FIT_EXACT) == copy.rank - 2);
  }
  copy.mask_source = in->count;
  if (copy.is_multicast) sim_source(d, PTX_U16);
  if (has_policy) sim_take_term(d);
  in->detail = duplicate(&d->module->ctx, &copy, sizeof copy);
  if (copy.rank) in->run = stores ? sim_run_tensor_store : sim_run_tensor_load;
  else in->run = stores ? run_bulk_store : run_bulk_load;
}

static void decode_cp(Decoder *d) {
  d->in->spread = SPREAD_NEVER;
  sim_require(d, sim_take(d, "async"));
  bool is_bulk = sim_take(d, "bulk");
  if (decode_groups(d, is_bulk)) return;
  if (sim_take(d, "prefetch")) sim_decode_hint(d);
  else if (is_bulk) decode_bulk(d, sim_take(d, "reduce"));
  else if (sim_take(d, "mbarrier")) sim_decode_copy_arrive(d);
  else decode_copy(d);
}

const Opcode sim_copy_opcodes[] = {{"cp", decode_cp, 0}, {0}};
