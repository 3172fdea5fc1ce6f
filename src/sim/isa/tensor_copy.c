// tensor_copy.c: copies between a tensor and a box in shared memory.
//
// Every mode moves a sequence of rows, which lie densely in shared memory before swizzling. The
// modes differ only in how they step from one row's coordinates to the next.
#include "sim/isa/bulk.h"
#include "sim/isa/number.h"
#include "sim/isa/tensor_map.h"

enum { BOX_ALIGNMENT = 128, OUTSIDE_NAN = 0x7FF7, GATHERED_ROWS = 4, MAX_ROW_BYTES = 256 * 8 };

typedef struct {
  const BulkCopy *copy;
  TensorMap map;
  MapElement element;
  int64_t given[MAX_RANK], at[MAX_RANK], offsets[MAX_RANK];
  int row, row_count, row_chunks;
  int chunk_bytes; // of the tensor in each chunk of shared memory
} Walk;

// The bytes of the current row that lie inside the tensor.
typedef struct {
  int first, end;
  Target target; // of the first
} RowPart;

static void check_start(Warp *w, const Walk *walk, bool stores) {
  const BulkCopy *copy = walk->copy;
  if (walk->map.last_dimension + 1 != copy->rank ||
      walk->map.is_im2col != (copy->walk == TENSOR_IM2COL) ||
      (copy->walk == TENSOR_ROWS && walk->map.box[1] != 1))
    sim_fault(w, SIM_INVALID, "the tensor map has another rank or mode than the copy");
  if (walk->given[0] * walk->element.bits % (8 * CHUNK_BYTES))
    sim_fault(w, SIM_MISALIGNED, "the box starts at column %d, which is no multiple of 16 bytes",
              (int)walk->given[0]);
  for (int i = 0; i < MAX_RANK && stores; i++)
    if (walk->given[i] < 0)
      sim_fault(w, SIM_OUT_OF_BOUNDS, "a box that is stored cannot start at coordinate %d",
                (int)walk->given[i]);
}

static Walk start_walk(Warp *w, unsigned lane, bool stores) {
  const BulkCopy *copy = w->at->detail;
  int source = stores ? copy->to_source : copy->from_source;
  Walk walk = {copy, .map = sim_read_tensor_map(w, lane, address_in(w, source, !stores, lane))};
  walk.element = sim_map_element(&walk.map);
  for (int i = 0; i < (copy->walk == TENSOR_ROWS ? 1 + GATHERED_ROWS : copy->rank); i++)
    walk.at[i] = walk.given[i] = (int32_t)read_lane(w, sources_of(w->at)[source + 1 + i], lane);
  for (int i = 0; copy->offsets_source && i < copy->rank - 2; i++)
    walk.offsets[i + 1] = (int64_t)read_lane(w, sources_of(w->at)[copy->offsets_source + i], lane);
  check_start(w, &walk, stores);
  walk.row_chunks = walk.map.box[0] / walk.element.chunk_elements;
  walk.chunk_bytes = walk.element.chunk_elements * walk.element.bits / 8;
  int64_t rows = copy->walk == TENSOR_ROWS     ? GATHERED_ROWS
                 : copy->walk == TENSOR_IM2COL ? walk.map.box[1]
                                               : 1;
  for (int i = 1; i < copy->rank && copy->walk == TENSOR_TILE; i++)
    rows *= divide_up(walk.map.box[i], walk.map.steps[i]);
  if (rows * walk.row_chunks * CHUNK_BYTES > w->cluster->launch->shared_bytes)
    sim_fault(w, SIM_OUT_OF_BOUNDS, "the box is larger than the block's shared memory");
  walk.row_count = (int)rows;
  return walk;
}

static void next_row(Walk *walk) {
  const TensorMap *map = &walk->map;
  walk->row++;
  if (walk->copy->walk == TENSOR_ROWS) {
    walk->at[1] = walk->given[1 + walk->row % GATHERED_ROWS];
    return;
  }
  for (int i = 1; i <= map->last_dimension; i++) {
    if (map->is_im2col && i == map->last_dimension) {
      walk->at[i]++;
      return;
    }
    int64_t end = map->is_im2col ? (int64_t)map->extents[i] + map->upper[i - 1]
                                 : walk->given[i] + map->box[i];
    if ((walk->at[i] += map->steps[i]) < end) return;
    walk->at[i] = map->is_im2col ? map->lower[i - 1] : walk->given[i];
  }
}

static RowPart find_row(Warp *w, unsigned lane, const Walk *walk, bool writes) {
  const TensorMap *map = &walk->map;
  uint64_t address = map->address;
  for (int i = 1; i <= map->last_dimension; i++) {
    uint64_t coordinate = (uint64_t)(walk->at[i] + walk->offsets[i]);
    if (coordinate >= map->extents[i]) return (RowPart){0};
    address += coordinate * map->strides[i - 1];
  }
  int64_t start = walk->at[0], first = start < 0 ? 0 : start, end = start + map->box[0];
  if (end > (int64_t)map->extents[0]) end = (int64_t)map->extents[0];
  if (first >= end) return (RowPart){0};
  int bits = walk->element.bits;
  RowPart part = {.first = (int)(first - start) * bits / 8, .end = (int)(end - start) * bits / 8};
  Reach reach = {SPACE_GLOBAL, part.end - part.first, 1, writes};
  part.target = locate(w, lane, address + first * bits / 8, reach);
  return part;
}

// Swizzling keeps a row's chunks within the row.
static Target locate_row(Warp *w, unsigned lane, const Walk *walk, uint64_t box, Space space,
                         bool writes) {
  if (box % BOX_ALIGNMENT)
    sim_fault(w, SIM_MISALIGNED, "the box is at 0x%x in shared memory, which is no multiple of 128",
              (unsigned)box);
  uint32_t size = walk->row_chunks * CHUNK_BYTES;
  return locate(w, lane, (uint32_t)box + walk->row * size,
                (Reach){space, size, CHUNK_BYTES, writes});
}

// What to xor with an offset in that row, to find where its bytes are.
static uint32_t swizzle_of(const Walk *walk, Target row) {
  int unit = CHUNK_BYTES * (1 + walk->map.atomicity);
  return swizzled(shared_address(row), swizzle_span(&walk->map), unit) ^ shared_address(row);
}

static void round_to_tf32(uint8_t *bytes, int size) {
  for (int at = 0; at < size; at += 4) {
    uint32_t bits = (uint32_t)load_bytes(bytes + at, 4);
    if (isfinite(as_float(bits)))
      store_bytes(bytes + at, 4, (bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFFu);
  }
}

// The row as the tensor has it, with the filling for what is outside.
static const uint8_t *read_row(const Walk *walk, RowPart part, uint8_t room[MAX_ROW_BYTES]) {
  int size = walk->row_chunks * walk->chunk_bytes;
  if (part.end - part.first == size && walk->element.type != PTX_TF32) return part.target.bytes;
  for (int at = 0; at < size; at += 2) store_bytes(room + at, 2, walk->map.fills_nan * OUTSIDE_NAN);
  if (part.end) memcpy(room + part.first, part.target.bytes, part.end - part.first);
  if (walk->element.type == PTX_TF32) round_to_tf32(room + part.first, part.end - part.first);
  return room;
}

static void load_box(Warp *w, unsigned lane, Walk walk, const Delivery *delivery) {
  Access read = delivery->access;
  read.kind = ACCESS_READ;
  uint8_t room[MAX_ROW_BYTES], bytes[MAX_ROW_BYTES];
  if (walk.chunk_bytes < CHUNK_BYTES) memset(bytes, 0, sizeof bytes);
  for (; walk.row < walk.row_count; next_row(&walk)) {
    RowPart part = find_row(w, lane, &walk, false);
    if (part.end) observe(&read, part.target, part.end - part.first, NULL);
    const uint8_t *from = read_row(&walk, part, room);
    Target to = locate_row(w, lane, &walk, delivery->address, SPACE_CLUSTER, true);
    for (uint32_t i = 0, swizzle = swizzle_of(&walk, to); i < (uint32_t)walk.row_chunks; i++)
      copy_bytes(bytes + (i * CHUNK_BYTES ^ swizzle), from + i * walk.chunk_bytes,
                 walk.chunk_bytes);
    sim_store(&delivery->access, to, walk.row_chunks * CHUNK_BYTES, bytes, NULL);
  }
  sim_finish_delivery(w, delivery, walk.row_count * walk.row_chunks * walk.chunk_bytes);
}

void sim_run_tensor_load(Warp *w, const Instruction *in) {
  (void)in;
  EACH_LANE (lane, w->lanes) {
    Walk walk = start_walk(w, lane, false);
    Delivery deliveries[MAX_CLUSTER_BLOCKS];
    for (int i = 0, count = sim_plan_deliveries(w, lane, deliveries); i < count; i++)
      load_box(w, lane, walk, &deliveries[i]);
  }
}

// The engine stores whole chunks, and so overruns a row that ends within one. Buffers on a GPU end
// on a chunk's end, so what overruns the buffer too is dropped.
static int stored_bytes(const Warp *w, RowPart part) {
  const SimRange *buffer = &w->cluster->worker->last_range;
  size_t room = buffer->size - (size_t)(part.target.bytes - (const uint8_t *)buffer->base);
  int whole = round_up(part.end, CHUNK_BYTES);
  return room < (size_t)whole ? part.end : whole;
}

static void store_box(Warp *w, unsigned lane, Walk walk) {
  uint64_t box = address_in(w, walk.copy->from_source, 1, lane);
  Access read = sim_bulk_read(w, lane), write = sim_bulk_write(w, lane);
  PtxType type = walk.element.type == PTX_TF32 ? PTX_F32 : walk.element.type;
  if (walk.copy->reduces && bits_of(type) < 16)
    sim_fault(w, SIM_INVALID, "a tensor of bytes cannot be reduced into");
  uint8_t bytes[MAX_ROW_BYTES], undefined[MAX_ROW_BYTES];
  for (; walk.row < walk.row_count; next_row(&walk)) {
    RowPart part = find_row(w, lane, &walk, true);
    Target from = locate_row(w, lane, &walk, box, SPACE_SHARED, false);
    observe(&read, from, walk.row_chunks * CHUNK_BYTES, NULL);
    if (!part.end) continue;
    for (uint32_t i = 0, swizzle = swizzle_of(&walk, from); i < (uint32_t)walk.row_chunks; i++) {
      Target chunk = target_at(from, i * CHUNK_BYTES ^ swizzle);
      copy_bytes(bytes + i * walk.chunk_bytes, chunk.bytes, walk.chunk_bytes);
      copy_bytes(undefined + i * walk.chunk_bytes, chunk.undefined, walk.chunk_bytes);
    }
    sim_bulk_store(&write, part.target, (Target){bytes, undefined, NULL}, stored_bytes(w, part),
                   type, walk.element.flushes);
  }
}

void sim_run_tensor_store(Warp *w, const Instruction *in) {
  (void)in;
  EACH_LANE (lane, w->lanes) store_box(w, lane, start_walk(w, lane, true));
}
