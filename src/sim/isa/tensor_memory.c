// tensor_memory.c: tcgen05, apart from the product: allocation, loads, stores, copies and ordering.
//
// Under the strict check, tensor memory goes by a second clock in each warp, which only tcgen05's
// own fences connect with the first.
#include "sim/isa/tensor_memory.h"

#include "sim/check/undefined.h"
#include "sim/isa/mbarrier.h"

enum { ALLOCATION_UNIT = 32 };

static uint32_t units_of(int column, int columns) {
  int first = column / ALLOCATION_UNIT;
  return (uint32_t)low_bits(divide_up(column + columns, ALLOCATION_UNIT) - first) << first;
}

TensorMemory *sim_touch_tensor_memory(const Access *access, Block *block, TensorAddress at,
                                      int lanes, int columns) {
  if (at.lane + lanes > TENSOR_LANES || at.column + columns > TENSOR_COLUMNS ||
      units_of(at.column, columns) & ~block->tensor_units)
    sim_fault(access->warp, SIM_OUT_OF_BOUNDS,
              "lanes %d to %d and columns %d to %d of tensor memory are not allocated", at.lane,
              at.lane + lanes - 1, at.column, at.column + columns - 1);
  if (at.lane % TENSOR_BAND)
    sim_fault(access->warp, SIM_MISALIGNED, "lane %d of tensor memory is no multiple of 16",
              at.lane);
  for (int lane = 0; lane < lanes && access->clock; lane += TENSOR_BAND)
    sim_check_tensor_memory(access, block, at.lane + lane, at.column, columns);
  return block->tensor_memory;
}

static Stamp *tensor_clock(Warp *w) {
  if (!w->cluster->launch->is_strict) return w->clock;
  if (!w->tensor_clock) w->tensor_clock = sim_new_clock(w->cluster);
  return w->tensor_clock;
}

Access sim_tensor_core_access(Warp *w, unsigned lane) {
  Access access = sim_queued_access(w, &w->products, AGENT_TENSOR_CORE, ACCESS_READ);
  access.lanes = 1u << lane;
  return access;
}

Access sim_in_tensor_memory(Access access, AccessKind kind) {
  access.clock = tensor_clock(access.warp);
  access.kind = kind;
  return access;
}

SharedMatrix sim_tensor_core_matrix(Warp *w, uint64_t descriptor, Block *block,
                                    bool is_transposed) {
  static const int spans[] = {16, 128, 128, 0, 64, 0, 32, 0};
  SharedMatrix matrix = sim_shared_matrix(descriptor, block, is_transposed);
  matrix.span = spans[descriptor >> 61];
  if (descriptor >> 61 == 1) matrix.unit = 32;
  if (!matrix.span || (descriptor >> 46 & 7) != 1)
    sim_fault(w, SIM_INVALID, "0x%016llx is no shared memory descriptor",
              (unsigned long long)descriptor);
  if (descriptor >> 52 & 1)
    sim_fault(w, SIM_UNSUPPORTED, "the simulator lacks absolute leading strides");
  return matrix;
}

Block *sim_first_of_group(Warp *w, int block_count) {
  if (w->cluster->launch->block_count % block_count)
    sim_fault(w, SIM_INVALID, "cta_group::2 needs a cluster with an even number of blocks");
  return w->block - w->block->rank % block_count;
}

int sim_take_block_count(Decoder *d) {
  int count = 1 + sim_take_choice(d, "cta_group::1 cta_group::2");
  sim_require(d, count);
  return count;
}

static int column_count(Warp *w, Operand operand) {
  uint64_t columns = sim_uniform(w, operand);
  if (!is_power_of_two(columns) || columns < ALLOCATION_UNIT || columns > TENSOR_COLUMNS)
    sim_fault(w, SIM_INVALID, "%u columns is no power of two from 32 to 512", (unsigned)columns);
  return (int)columns;
}

static void run_allocate(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  Block *block = w->block;
  if (block->has_relinquished)
    sim_fault(w, SIM_INVALID, "the block has given up its right to allocate");
  int columns = column_count(w, in->operands[1]);
  uint32_t column = 0;
  while (column < TENSOR_COLUMNS && units_of((int)column, columns) & block->tensor_units)
    column += columns;
  if (column == TENSOR_COLUMNS) {
    w->flow = FLOW_STALL;
    return;
  }
  if (!block->tensor_memory)
    block->tensor_memory = sim_allocate(w->cluster, &w->cluster->storage, 1, sizeof(TensorMemory));
  memset(block->tensor_memory->words[column], 0xFF, columns * sizeof *block->tensor_memory->words);
  memset(block->tensor_memory->defined[column], 0, columns * sizeof *block->tensor_memory->defined);
  block->tensor_units |= units_of((int)column, columns);
  Access access = ordinary_access(w, ACCESS_WRITE);
  Target slot = locate(w, 0, address_in(w, 0, 0, 0), (Reach){in->space, 4, 4, true});
  sim_store(&access, slot, sizeof column, (const uint8_t *)&column, NULL);
}

static void run_deallocate(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  TensorAddress at = tensor_address(sim_uniform(w, in->operands[0]));
  int columns = column_count(w, in->operands[1]);
  Access access = ordinary_access(w, ACCESS_WRITE);
  if (!w->cluster->launch->is_strict) access.clock = NULL;
  sim_touch_tensor_memory(&access, w->block, at, TENSOR_LANES, columns);
  w->block->tensor_units &= ~units_of(at.column, columns);
}

static void run_relinquish(Warp *w, const Instruction *in) {
  (void)in;
  w->block->has_relinquished = true;
  // Vendors' code hands the bytes that held the address to the async proxy with no other fence.
  if (!w->cluster->launch->is_strict) sim_fence_proxy(w);
}

typedef enum { SHAPE_32X32, SHAPE_16X32_TWICE, SHAPE_16X64, SHAPE_16X128, SHAPE_16X256 } Shape;

// Where a thread's register lies, from the instruction's address and before any packing.
static TensorAddress place_of(Shape shape, int thread, int index) {
  switch (shape) {
  case SHAPE_32X32: return (TensorAddress){thread, index};
  case SHAPE_16X32_TWICE: return (TensorAddress){thread % 16, index};
  case SHAPE_16X64: return (TensorAddress){thread / 4 + thread % 2 * 8, thread / 2 % 2 + 2 * index};
  case SHAPE_16X128: return (TensorAddress){thread / 4 + index % 2 * 8, thread % 4 + index / 2 * 4};
  default:
    return (TensorAddress){thread / 4 + index / 2 % 2 * 8,
                           thread % 4 * 2 + index % 2 + index / 4 * 8};
  }
}

static void load_word(Warp *w, Operand o, int thread, const uint32_t *word, const uint8_t *defined,
                      bool packs) {
  narrow_row(w, o)[thread] = packs ? (word[0] & 0xFFFF) | word[TENSOR_LANES] << 16 : *word;
  int bytes = packs ? (defined[0] & LOW_HALF) | (defined[TENSOR_LANES] & LOW_HALF) << 2 : *defined;
  if (bytes == WHOLE_WORD || !w->clock) return;
  uint32_t undefined = 0;
  for (int i = 0; i < 4; i++) undefined |= bytes >> i & 1 ? 0 : 0xFFu << 8 * i;
  w->undefined_origin = w->at;
  sim_set_undefined(w, o, thread, undefined);
}

static uint8_t defined_bytes(uint64_t undefined) {
  uint8_t bytes = WHOLE_WORD;
  for (int i = 0; undefined; i++, undefined >>= 8) bytes &= ~(((uint8_t)undefined != 0) << i);
  return bytes;
}

static void store_word(Warp *w, Operand o, int thread, uint32_t *word, uint8_t *defined,
                       bool unpacks) {
  uint32_t value = narrow_row(w, o)[thread], undefined = (uint32_t)undefined_bits(w, o, thread);
  word[0] = unpacks ? value & 0xFFFF : value;
  defined[0] = defined_bytes(unpacks ? undefined | 0xFFFF0000 : undefined);
  if (!unpacks) return;
  word[TENSOR_LANES] = value >> 16;
  defined[TENSOR_LANES] = defined_bytes(undefined >> 16) & LOW_HALF;
}

// `flags` is how many columns a register takes, and `target` where the second half-warp starts.
static void run_transfer(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  bool stores = !in->result_count;
  Shape shape = in->mode;
  TensorAddress base = tensor_address(sim_uniform(w, *sources_of(in)) + in->offsets[0]);
  int count = in->count - 1, width = (int)in->flags, lanes = shape == SHAPE_32X32 ? 32 : 16;
  int quarter = w->index % WARPGROUP_WARPS * LANES;
  if (base.lane < quarter || base.lane + lanes > quarter + LANES)
    sim_fault(w, SIM_OUT_OF_BOUNDS,
              "warp %d reaches only lanes %d to %d of tensor memory, not %d to %d", w->index,
              quarter, quarter + LANES - 1, base.lane, base.lane + lanes - 1);
  Access access = sim_in_tensor_memory(
      sim_queued_access(w, &w->tensor_moves[stores],
                        stores ? AGENT_TENSOR_STORE : AGENT_TENSOR_LOAD, ACCESS_READ),
      stores ? ACCESS_WRITE : ACCESS_READ);
  int columns = count * width * (shape >= SHAPE_16X64 ? 2 : 1);
  TensorMemory *memory = sim_touch_tensor_memory(&access, w->block, base, lanes, columns);
  if (shape == SHAPE_16X32_TWICE)
    sim_touch_tensor_memory(&access, w->block, (TensorAddress){base.lane, base.column + in->target},
                            lanes, columns);
  for (int i = 0; i < count; i++)
    for (int thread = 0; thread < LANES; thread++) {
      TensorAddress at = place_of(shape, thread, i);
      int word = (base.column + at.column * width + thread / 16 * in->target) * TENSOR_LANES +
                 base.lane + at.lane;
      uint32_t *words = (uint32_t *)memory->words + word;
      uint8_t *defined = (uint8_t *)memory->defined + word;
      if (stores) store_word(w, in->operands[1 + i], thread, words, defined, width == 2);
      else load_word(w, in->operands[i], thread, words, defined, width == 2);
    }
}

static void decode_transfer(Decoder *d, bool stores) {
  Instruction *in = d->in;
  in->mode = sim_take_choice(d, "32x32b 16x32bx2 16x64b 16x128b 16x256b");
  in->flags = 1 + sim_take(d, stores ? "unpack::16b" : "pack::16b");
  int count = sim_take_number(d, "x", 0) << max_int(0, in->mode - SHAPE_16X64);
  sim_require(d, in->mode >= 0 && count && sim_take(d, "b32"));
  if (!stores) sim_require(d, sim_add_results(d, sim_take_term(d), PTX_B32, FIT_EXACT) == count);
  sim_address(d);
  if (in->mode == SHAPE_16X32_TWICE) in->target = (uint16_t)sim_take_literal(d);
  if (stores) sim_require(d, sim_add_sources(d, sim_take_term(d), PTX_B32, FIT_EXACT) == count);
  in->spread = SPREAD_OWN;
  in->run = run_transfer;
}

typedef enum { ONCE, TO_WARPS_02_13, TO_WARPS_01_23, TO_ALL_WARPS } Fanout;

static int copied_row(Fanout fanout, int lane) {
  return fanout == ONCE             ? lane
         : fanout == TO_WARPS_02_13 ? lane % 64
         : fanout == TO_WARPS_01_23 ? lane / 64 * 32 + lane % 32
                                    : lane % 32;
}

static void copy_in_block(Warp *w, const Instruction *in, unsigned thread, Block *block) {
  Access read = sim_tensor_core_access(w, thread), write = sim_in_tensor_memory(read, ACCESS_WRITE);
  TensorAddress at = tensor_address(address_in(w, 0, 0, thread));
  SharedMatrix matrix =
      sim_tensor_core_matrix(w, read_lane(w, in->operands[1], thread), block, false);
  TensorMemory *memory = sim_touch_tensor_memory(&write, block, at, TENSOR_LANES, in->target);
  for (int lane = 0; lane < TENSOR_LANES; lane++)
    for (int column = 0; column < in->target; column += 4) {
      uint32_t offset = sim_find_chunk(w, &matrix, copied_row(in->mode, lane), column / 4);
      Target chunk = shared_target(block, offset);
      observe(&read, chunk, 16, NULL);
      for (int i = 0; i < 4; i++) {
        memory->words[at.column + column + i][lane] = (uint32_t)load_bytes(chunk.bytes + 4 * i, 4);
        memory->defined[at.column + column + i][lane] =
            defined_bytes(load_bytes(chunk.undefined + 4 * i, 4));
      }
    }
}

// `flags` is the number of blocks, and `target` of columns.
static void run_copy(Warp *w, const Instruction *in) {
  EACH_LANE (thread, w->lanes)
    for (unsigned i = 0; i < in->flags; i++)
      copy_in_block(w, in, thread, sim_first_of_group(w, (int)in->flags) + i);
}

static void decode_copy(Decoder *d) {
  Instruction *in = d->in;
  in->flags = (unsigned)sim_take_block_count(d);
  in->mode = 1 + sim_take_choice(d, "warpx2::02_13 warpx2::01_23 warpx4");
  in->target = in->mode == ONCE && sim_take(d, "128x256b") ? 8 : 4;
  sim_require(d, in->target == 8 || sim_take(d, in->mode == ONCE           ? "128x128b"
                                                : in->mode == TO_ALL_WARPS ? "32x128b"
                                                                           : "64x128b"));
  sim_address(d);
  sim_source(d, PTX_B64);
  in->run = run_copy;
}

static void run_commit(Warp *w, const Instruction *in) {
  uint32_t time = ++w->products.time;
  EACH_LANE (lane, w->lanes) {
    Completion completion = {0, 1, w->products.lanes >> lane & 1 ? w->products.agent : 0, time};
    uint64_t address = address_in(w, 0, 0, lane), rank_bits = (uint64_t)UINT8_MAX << RANK_SHIFT;
    if (in->count == 1)
      sim_signal_later(w, sim_find_mbarrier(w, lane, address, in->space), completion);
    else
      EACH_LANE (rank, (uint32_t)read_lane(w, in->operands[1], lane))
        sim_signal_later(
            w, sim_find_mbarrier(w, lane, (address & ~rank_bits) | rank << RANK_SHIFT, in->space),
            completion);
  }
}

static void decode_commit(Decoder *d) {
  sim_take_block_count(d);
  sim_require(d, sim_take(d, "mbarrier::arrive::one") && sim_take(d, "b64"));
  // Only the low half of a generic address counts, and compilers leave the rest out.
  sim_take(d, "shared::cluster");
  d->in->space = SPACE_CLUSTER;
  sim_address(d);
  if (sim_take(d, "multicast::cluster")) sim_source(d, PTX_B16);
  d->in->run = run_commit;
}

enum {
  WAIT_LOADS,
  WAIT_STORES,
  FENCE_BEFORE,
  FENCE_AFTER,
  ALLOCATE,
  DEALLOCATE,
  RELINQUISH,
  LOAD,
  STORE,
  COPY,
  COMMIT,
  PRODUCT
};

static void run_ordering(Warp *w, const Instruction *in) {
  Stamp *clock = tensor_clock(w);
  if (in->mode <= WAIT_STORES && sim_whole_warp(w) && w->tensor_moves[in->mode].agent) {
    AsyncQueue *queue = &w->tensor_moves[in->mode];
    clock[queue->agent].seen = queue->finished = ++queue->time;
  }
  for (int i = 0; i < 2 && in->mode == FENCE_BEFORE; i++)
    if (w->tensor_moves[i].agent)
      w->clock[w->tensor_moves[i].agent].seen = w->tensor_moves[i].finished;
  if (in->mode == FENCE_AFTER) sim_join(w->cluster, &clock, w->clock);
}

static void decode_management(Decoder *d, int action) {
  sim_take_block_count(d);
  d->in->run = action == ALLOCATE     ? run_allocate
               : action == DEALLOCATE ? run_deallocate
                                      : run_relinquish;
  if (action == RELINQUISH) return;
  sim_require(d, sim_take(d, "b32"));
  d->in->space = sim_take_space(d);
  if (action == ALLOCATE) sim_address(d);
  else sim_source(d, PTX_B32);
  sim_source(d, PTX_U32);
}

static void decode_tcgen05(Decoder *d) {
  int action = d->in->mode =
      sim_take_choice(d, "wait::ld wait::st fence::before_thread_sync fence::after_thread_sync "
                         "alloc dealloc relinquish_alloc_permit ld st cp commit mma");
  sim_require(d, action >= 0 && d->module->architecture >= 100 && d->module->architecture < 120);
  sim_take(d, "sync");
  sim_take(d, "aligned");
  d->in->spread = SPREAD_NEVER;
  if (action <= FENCE_AFTER) d->in->run = run_ordering;
  else if (action <= RELINQUISH) decode_management(d, action);
  else if (action <= STORE) decode_transfer(d, action == STORE);
  else if (action == COPY) decode_copy(d);
  else if (action == COMMIT) decode_commit(d);
  else sim_decode_tensor_product(d);
}

const Opcode sim_tcgen05_opcodes[] = {{"tcgen05", decode_tcgen05, 0}, {0}};
