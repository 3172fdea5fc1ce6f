// shared_matrix.c: reads factors from shared memory, through their descriptors.
#include "sim/isa/matrix.h"
#include "sim/isa/tensor_map.h"

// Every instruction reads 32 bytes of depth.
enum { ROW_CHUNKS = 2, CHUNK_WORDS = CHUNK_BYTES / 4, MAX_STRIP_CHUNKS = 32 };

SharedMatrix sim_shared_matrix(uint64_t descriptor, Block *block, bool is_transposed) {
  return (SharedMatrix){.block = block,
                        .start = (descriptor & 0x3FFF) << 4,
                        .leading = (descriptor >> 16 & 0x3FFF) << 4,
                        .stride = (descriptor >> 32 & 0x3FFF) << 4,
                        .base_offset = descriptor >> 49 & 7,
                        .unit = CHUNK_BYTES,
                        .is_transposed = is_transposed};
}

SPECIALIZED uint32_t find_chunk(Warp *w, const SharedMatrix *m, uint32_t line, uint32_t chunk) {
  int span_shift = __builtin_ctz(m->span / CHUNK_BYTES), line_shift = m->unit > CHUNK_BYTES ? 2 : 3;
  bool swaps_strides = m->is_transposed && !span_shift;
  uint32_t address = m->start + (line & ((1u << line_shift) - 1)) * m->span +
                     (chunk * CHUNK_BYTES & (m->span - 1)) +
                     (line >> line_shift) * (swaps_strides ? m->leading : m->stride) +
                     (chunk >> span_shift) * (swaps_strides ? m->stride : m->leading);
  uint32_t shift = m->base_offset << 7;
  uint32_t offset = swizzled(address - shift, m->span, m->unit) + shift - SHARED_START;
  if ((uint64_t)offset + CHUNK_BYTES > w->cluster->launch->shared_bytes)
    sim_fault(w, SIM_OUT_OF_BOUNDS,
              "a matrix reaches offset %d of shared memory, which has %u bytes", (int)offset,
              w->cluster->launch->shared_bytes);
  return offset;
}

uint32_t sim_find_chunk(Warp *w, const SharedMatrix *matrix, int line, int chunk) {
  return find_chunk(w, matrix, line, chunk);
}

// In shared memory, sixteen padded elements lie together at the start of their chunk.
static void spread_padded(PtxType type, const uint8_t *chunk, uint8_t *bytes) {
  int bits = type == PTX_E2M1 ? 4 : 6;
  for (int i = 0; i < CHUNK_BYTES; i++) {
    uint64_t code = load_bytes(chunk + i * bits / 8, 2) >> i * bits % 8 & low_bits(bits);
    bytes[i] = (uint8_t)(code << (6 - bits));
  }
}

// The chunks that a strip is made from, as registers would hold them.
typedef struct {
  uint32_t offsets[MAX_STRIP_CHUNKS];
  int count;
  uint8_t bytes[MAX_STRIP_CHUNKS][CHUNK_BYTES], undefined[MAX_STRIP_CHUNKS][CHUNK_BYTES];
} Chunks;

static void copy_chunks(const Chunks *chunks, Factor factor, const uint8_t *from,
                        uint8_t (*to)[CHUNK_BYTES]) {
  if (factor.bits == 8 && factor.type >= PTX_E2M1 && factor.type <= PTX_E3M2)
    for (int i = 0; i < chunks->count; i++)
      spread_padded(factor.type, from + chunks->offsets[i], to[i]);
  else
    for (int i = 0; i < chunks->count; i++) memcpy(to[i], from + chunks->offsets[i], CHUNK_BYTES);
}

// Says whether any of them is undefined.
static bool read_chunks(const Access *access, Block *block, Factor factor, Chunks *chunks) {
  copy_chunks(chunks, factor, block->shared, chunks->bytes);
  if (!access->clock) return false;
  sim_check_chunks(access, block, chunks->offsets, chunks->count);
  uint64_t undefined = 0;
  for (int i = 0; i < chunks->count; i++) {
    const uint8_t *bits = block->shared_undefined + chunks->offsets[i];
    undefined |= load_bytes(bits, 8) | load_bytes(bits + 8, 8);
  }
  if (!undefined) return false;
  copy_chunks(chunks, factor, block->shared_undefined, chunks->undefined);
  access->warp->undefined_origin = access->warp->at;
  return true;
}

static void read_strip(const Access *access, SharedMatrix m, Factor factor, int index,
                       Strip *strip) {
  Chunks chunks;
  chunks.count = TILE * ROW_CHUNKS;
  for (int i = 0; i < TILE * ROW_CHUNKS; i++)
    chunks.offsets[i] = find_chunk(access->warp, &m, index * TILE + i / ROW_CHUNKS, i % ROW_CHUNKS);
  if (read_chunks(access, m.block, factor, &chunks))
    for (int i = 0; i < chunks.count; i++)
      strip->undefined |= any_set(chunks.undefined[i], CHUNK_BYTES) << i / ROW_CHUNKS;
  WordColumn columns[ROW_CHUNKS * CHUNK_WORDS];
  const uint8_t *bytes = (const uint8_t *)chunks.bytes;
#pragma GCC unroll 8
  for (int i = 0; i < ROW_CHUNKS * CHUNK_WORDS; i++)
#pragma GCC unroll 8
    for (int row = 0; row < TILE; row++)
      columns[i].rows[row] =
          (uint32_t)load_bytes(bytes + row * ROW_CHUNKS * CHUNK_BYTES + 4 * i, 4);
  sim_widen(factor, columns, 32 / factor.bits, strip);
}

SPECIALIZED void read_transposed_strip(const Access *access, SharedMatrix m, Factor factor,
                                       int size, int index, Strip *strip) {
  int start = index * TILE * size, per_line = divide_up(TILE * size, CHUNK_BYTES);
  Chunks chunks;
  chunks.count = factor.depth * per_line;
  for (int i = 0; i < chunks.count; i++)
    chunks.offsets[i] =
        find_chunk(access->warp, &m, i / per_line, start / CHUNK_BYTES + i % per_line);
  bool has_undefined = read_chunks(access, m.block, factor, &chunks);
  WordColumn columns[MAX_STRIP_CHUNKS];
  for (int k = 0; k < factor.depth; k++) {
    int at = k * per_line * CHUNK_BYTES + start % CHUNK_BYTES;
    for (int row = 0; row < TILE; row++)
      columns[k].rows[row] = (uint32_t)load_bytes((uint8_t *)chunks.bytes + at + row * size, size);
    for (int row = 0; row < TILE && has_undefined; row++)
      strip->undefined |= any_set((uint8_t *)chunks.undefined + at + row * size, size) << row;
  }
  sim_widen(factor, columns, 1, strip);
}

void sim_read_shared_matrix(const Access *access, SharedMatrix matrix, Factor factor, Strip *strips,
                            int first, int strip_count) {
  for (int i = 0; i < strip_count; i++) {
    Strip *strip = &strips[i];
    strip->undefined = 0;
    if (!matrix.is_transposed) read_strip(access, matrix, factor, first + i, strip);
    else if (factor.bits == 8) read_transposed_strip(access, matrix, factor, 1, first + i, strip);
    else if (factor.bits == 16) read_transposed_strip(access, matrix, factor, 2, first + i, strip);
    else read_transposed_strip(access, matrix, factor, 4, first + i, strip);
  }
}
