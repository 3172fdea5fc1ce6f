#include "layout/tensor_memory.h"

#include "base/bits.h"

enum { BAND_STEP = 16 * LANE_STEP, WARP_LANE_BITS = 5, MAX_WORD_BITS = 5 };

// Hands out the bytes along a lane, lowest first, to one index bit after another.
typedef struct {
  SharedLayout layout;
  uint32_t along_lane;
  int placed[2];
} Filler;

static Filler start_filling(const Dims *dims, int element_bytes, int spacing) {
  SharedLayout layout = {.dims = *dims,
                         .offsets.count = index_bits(dims),
                         .column_elements = COLUMN_STEP / element_bytes};
  return (Filler){.layout = layout, .along_lane = (uint32_t)(element_bytes * spacing)};
}

static bool place_bit(Filler *f, int dim, uint32_t byte) {
  if (f->placed[dim] == f->layout.dims.bits[dim]) return false;
  f->layout.offsets.basis[dim_shift(&f->layout.dims, dim) + f->placed[dim]++] =
      byte / (uint32_t)tensor_element_bytes(&f->layout);
  return true;
}

static void fill_along_lane(Filler *f, int dim, int bits) {
  while (f->placed[dim] < bits &&
         place_bit(f, dim, f->along_lane % LANE_STEP + f->along_lane / LANE_STEP * COLUMN_STEP))
    f->along_lane *= 2;
}

// A product of 64 rows uses half of each quarter, and leaves the other half to the next tile. In a
// pair it has the right half of its result in the upper lanes instead.
SharedLayout tensor_matrix_layout(const Dims *dims, int element_bytes, TensorTile tile) {
  Filler f = start_filling(dims, element_bytes, tile.spacing);
  bool folds = tile.row_bits == 6 && tile.is_paired, interleaves = tile.row_bits == 6 && !folds;
  for (int bit = 0; bit < tile.row_bits; bit++)
    place_bit(&f, 0, (uint32_t)LANE_STEP << (bit + (interleaves && bit >= 4)));
  fill_along_lane(&f, 1, folds ? dims->bits[1] - 1 : tile.column_bits);
  if (folds) place_bit(&f, 1, HALF_STEP);
  if (interleaves && !place_bit(&f, 0, BAND_STEP)) place_bit(&f, 1, BAND_STEP);
  fill_along_lane(&f, 0, MAX_INDEX_BITS);
  fill_along_lane(&f, 1, MAX_INDEX_BITS);
  return f.layout;
}

SharedLayout tensor_scales_layout(const Dims *dims, bool repeats_k_first) {
  Filler f = start_filling(dims, 1, 1);
  for (int bit = 0; bit < WARP_LANE_BITS; bit++) place_bit(&f, 0, (uint32_t)LANE_STEP << bit);
  fill_along_lane(&f, 1, 2);
  f.along_lane = LANE_STEP;
  fill_along_lane(&f, 0, repeats_k_first ? 7 : MAX_INDEX_BITS);
  if (f.along_lane == LANE_STEP) f.along_lane *= 2; // there is room for 64 rows at least
  fill_along_lane(&f, 1, MAX_INDEX_BITS);
  fill_along_lane(&f, 0, MAX_INDEX_BITS);
  return f.layout;
}

uint32_t tensor_byte(const SharedLayout *layout, uint32_t index) {
  return apply_bases(&layout->offsets, index) * (uint32_t)tensor_element_bytes(layout);
}

uint32_t tensor_index(const SharedLayout *layout, uint32_t byte) {
  for (int bit = 0; bit < layout->offsets.count; bit++)
    if (tensor_byte(layout, UINT32_C(1) << bit) == byte) return UINT32_C(1) << bit;
  return 0;
}

#define LANE(n) ((n)*LANE_STEP)
#define COLUMN(n) ((n)*COLUMN_STEP)

// The byte that each bit of a thread's lane, and of its word's number, stands for.
static const struct {
  uint32_t lanes[WARP_LANE_BITS], words[2];
  uint32_t width;
} atoms[] = {
    [ATOM_32X32] = {{LANE(1), LANE(2), LANE(4), LANE(8), LANE(16)}, {0}, COLUMN(1)},
    [ATOM_16X32_TWICE] = {{LANE(1), LANE(2), LANE(4), LANE(8), 0}, {0}, COLUMN(1)},
    [ATOM_16X64] = {{LANE(8), COLUMN(1), LANE(1), LANE(2), LANE(4)}, {0}, COLUMN(2)},
    [ATOM_16X128] = {{COLUMN(1), COLUMN(2), LANE(1), LANE(2), LANE(4)}, {LANE(8)}, COLUMN(4)},
    [ATOM_16X256] = {{COLUMN(2), COLUMN(4), LANE(1), LANE(2), LANE(4)},
                     {COLUMN(1), LANE(8)},
                     COLUMN(8)},
};

// Where an instruction finds what it would find at `byte` without packing.
static uint32_t spread(uint32_t byte, bool packs) {
  if (!packs) return byte;
  return byte >= COLUMN_STEP ? 2 * byte : byte == 2 ? COLUMN_STEP : byte;
}

static bool can_pack(const SharedLayout *buffer) {
  return tensor_element_bytes(buffer) == 2 && !tensor_index(buffer, 2) &&
         tensor_index(buffer, COLUMN_STEP);
}

static Bases block_bases(const SharedLayout *buffer, int block_bits) {
  Bases blocks = {.count = block_bits};
  for (int bit = 0; bit < buffer->blocks.count; bit++)
    if (buffer->blocks.basis[bit])
      blocks.basis[log2_floor(buffer->blocks.basis[bit])] = UINT32_C(1) << bit;
  return blocks;
}

static void add_element_at(Bases *bases, const SharedLayout *buffer, uint32_t byte) {
  uint32_t index = byte ? tensor_index(buffer, byte) : 0;
  if (index) add_basis(bases, index);
}

// Moves up to `count` of the last bases to `to`, which gets zeros for the rest.
static void take_last(Bases *from, int count, Bases *to) {
  int taken = min_int(count, from->count);
  from->count -= taken;
  for (int i = 0; i < count; i++) add_basis(to, i < taken ? from->basis[from->count + i] : 0);
}

bool tensor_register_layout(const SharedLayout *buffer, TensorAtom atom, int warp_bits,
                            int block_bits, Layout *layout) {
  if (atom == ATOM_32X32 && !tensor_index(buffer, BAND_STEP)) atom = ATOM_16X32_TWICE;
  bool packs = can_pack(buffer);
  *layout = (Layout){.dims = buffer->dims};
  Bases *registers = &layout->level[LEVEL_REGISTER], *lanes = &layout->level[LEVEL_LANE];
  Bases *warps = &layout->level[LEVEL_WARP], repeats = {0};
  for (uint32_t byte = 1; byte < LANE_STEP; byte *= 2)
    add_element_at(registers, buffer, spread(byte, packs));
  for (int i = 0; i < 2; i++)
    add_element_at(registers, buffer, spread(atoms[atom].words[i], packs));
  for (int i = 0; i < WARP_LANE_BITS; i++)
    add_element_at(lanes, buffer, spread(atoms[atom].lanes[i], packs));
  for (uint32_t byte = spread(atoms[atom].width, packs); byte < COLUMN(TENSOR_COLUMNS); byte *= 2)
    add_element_at(&repeats, buffer, byte);
  if (atom != ATOM_32X32) add_element_at(&repeats, buffer, BAND_STEP);
  add_basis(warps, tensor_index(buffer, QUARTER_STEP));
  add_basis(warps, tensor_index(buffer, HALF_STEP));
  take_last(&repeats, warp_bits - 2, warps);
  if (atom == ATOM_16X32_TWICE) take_last(&repeats, 1, lanes);
  for (int i = 0; i < repeats.count; i++) add_basis(registers, repeats.basis[i]);
  layout->level[LEVEL_BLOCK] = block_bases(buffer, block_bits);
  return lanes->count == WARP_LANE_BITS && layout_covers_tile(layout) &&
         plan_tensor_transfer(layout, buffer, &(TensorTransfer){0});
}

// The register that holds this byte, in a plain layout; or 0.
static uint32_t register_at(const Layout *layout, const SharedLayout *buffer, uint32_t byte) {
  const Bases *registers = &layout->level[LEVEL_REGISTER];
  for (int i = 0; i < registers->count; i++)
    if (tensor_byte(buffer, registers->basis[i]) == byte) return UINT32_C(1) << i;
  return 0;
}

static bool match_atom(const Layout *layout, const SharedLayout *buffer, TensorTransfer *plan) {
  TensorAtom atom = plan->atom;
  for (int i = 0; i < WARP_LANE_BITS; i++) {
    uint32_t byte = tensor_byte(buffer, layout->level[LEVEL_LANE].basis[i]);
    uint32_t wanted = spread(atoms[atom].lanes[i], plan->packs);
    if (wanted ? byte != wanted : byte % COLUMN_STEP != 0) return false;
  }
  for (uint32_t byte = (uint32_t)tensor_element_bytes(buffer); byte < LANE_STEP; byte *= 2) {
    uint32_t reg = register_at(layout, buffer, spread(byte, plan->packs));
    if (!reg && tensor_index(buffer, spread(byte, plan->packs))) return false;
    add_basis(&plan->in_word, reg);
    plan->covered |= reg;
  }
  for (int i = 0; i < 2 && atoms[atom].words[i]; i++) {
    uint32_t reg = register_at(layout, buffer, spread(atoms[atom].words[i], plan->packs));
    if (!reg) return false;
    add_basis(&plan->words, reg);
  }
  for (plan->repeats = 1; plan->words.count < MAX_WORD_BITS; plan->repeats *= 2) {
    uint32_t byte = spread(atoms[atom].width * (uint32_t)plan->repeats, plan->packs);
    if (!register_at(layout, buffer, byte)) break;
    add_basis(&plan->words, register_at(layout, buffer, byte));
  }
  for (int i = 0; i < plan->words.count; i++) plan->covered |= plan->words.basis[i];
  return true;
}

// What an atom leaves is whole columns or bands of 16 lanes, which addresses can select.
bool plan_tensor_transfer(const Layout *layout, const SharedLayout *buffer, TensorTransfer *plan) {
  const Bases *warps = &layout->level[LEVEL_WARP], *blocks = &layout->level[LEVEL_BLOCK];
  if (!layout_is_plain(layout) || warps->count < 2 ||
      warps->basis[0] != tensor_index(buffer, QUARTER_STEP) ||
      warps->basis[1] != tensor_index(buffer, HALF_STEP))
    return false;
  Bases dividing = block_bases(buffer, blocks->count);
  for (int i = 0; i < blocks->count; i++)
    if (blocks->basis[i] != dividing.basis[i]) return false;
  for (int packs = can_pack(buffer); packs >= 0; packs--)
    for (int atom = 0; atom < COUNT_OF(atoms); atom++) {
      *plan = (TensorTransfer){.atom = (TensorAtom)atom, .packs = packs};
      if (match_atom(layout, buffer, plan)) return true;
    }
  return false;
}
