// matrix_move.c: ldmatrix, stmatrix and movmatrix.
//
// Each lane gives the address of one row of 16 bytes. Eight rows fill one register of every lane.
#include "sim/check/undefined.h"
#include "sim/isa/access.h"

enum { ROW_BYTES = 16, ROWS_PER_REGISTER = 8, MAX_ROWS = 32 };

typedef enum { PLAIN, TRANSPOSED, TRANSPOSED_16X16_BYTES, TRANSPOSED_16X8_BYTES } Arrangement;

typedef struct {
  uint8_t bytes[MAX_ROWS * ROW_BYTES];
} Rows;

// Where byte `byte` of a lane's register `index` lies among the rows.
SPECIALIZED int place_of(Arrangement how, int index, int lane, int byte) {
  int group = lane / 4, member = lane % 4, first = index * ROWS_PER_REGISTER;
  switch (how) {
  case PLAIN: return first * ROW_BYTES + 4 * lane + byte;
  case TRANSPOSED: return (first + 2 * member + byte / 2) * ROW_BYTES + 2 * group + byte % 2;
  case TRANSPOSED_16X16_BYTES:
    return (index / 2 * 16 + 4 * member + byte) * ROW_BYTES + group + index % 2 * 8;
  default: return (first + 2 * member + byte % 2) * ROW_BYTES + group + byte / 2 * 8;
  }
}

SPECIALIZED uint32_t gather_word(const Rows *rows, Arrangement how, int index, int lane) {
  uint32_t word = 0;
  for (int byte = 0; byte < 4; byte += how == TRANSPOSED ? 2 : 1)
    word |= (uint32_t)load_bytes(rows->bytes + place_of(how, index, lane, byte),
                                 how == TRANSPOSED ? 2 : 1)
            << 8 * byte;
  return word;
}

SPECIALIZED void scatter_word(Rows *rows, Arrangement how, int index, int lane, uint32_t word) {
  for (int byte = 0; byte < 4; byte += how == TRANSPOSED ? 2 : 1)
    store_bytes(rows->bytes + place_of(how, index, lane, byte), how == TRANSPOSED ? 2 : 1,
                word >> 8 * byte);
}

// Finds the offset of each row in the block's shared memory.
static void locate_rows(Warp *w, int count, bool writes, uint32_t offsets[MAX_ROWS]) {
  Operand address = sources_of(w->at)[0];
  for (int row = 0; row < count && w->marks[address.row]; row++)
    if (undefined_bits(w, address, row)) sim_report_undefined(w, row, "an address");
  Footprint print;
  for (uint32_t left = (uint32_t)low_bits(count); left; left &= ~print.lanes) {
    sim_locate_lanes(w, left, 0, 0, (Reach){w->at->space, ROW_BYTES, ROW_BYTES, writes}, &print);
    if (print.first.block != w->block)
      sim_fault(w, SIM_OUT_OF_BOUNDS, "a matrix's rows must be in the block's shared memory");
    EACH_LANE (row, print.lanes)
      offsets[row] = (uint32_t)(print.first.bytes - w->block->shared + print.offsets[row]);
  }
}

static void run_load(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  Access access = ordinary_access(w, ACCESS_READ);
  Rows rows, undefined;
  uint32_t offsets[MAX_ROWS];
  int row_count = in->result_count * ROWS_PER_REGISTER;
  locate_rows(w, row_count, false, offsets);
  if (access.clock) sim_check_chunks(&access, w->block, offsets, row_count);
  for (int row = 0; row < row_count; row++) {
    memcpy(rows.bytes + row * ROW_BYTES, w->block->shared + offsets[row], ROW_BYTES);
    memcpy(undefined.bytes + row * ROW_BYTES, w->block->shared_undefined + offsets[row], ROW_BYTES);
  }
  for (int i = 0; i < in->result_count; i++) {
    Narrow *row = narrow_row(w, in->operands[i]);
    if (in->mode == PLAIN) memcpy(row, rows.bytes + i * sizeof(Row), sizeof(Row));
    else if (in->mode == TRANSPOSED)
#pragma GCC unroll 32
      for (int lane = 0; lane < LANES; lane++) row[lane] = gather_word(&rows, TRANSPOSED, i, lane);
    else
      for (int lane = 0; lane < LANES; lane++) row[lane] = gather_word(&rows, in->mode, i, lane);
  }
  if (!access.clock || !any_set(undefined.bytes, row_count * ROW_BYTES)) return;
  w->undefined_origin = in;
  for (int i = 0; i < in->result_count; i++)
    EACH_LANE (lane, ALL_LANES)
      sim_set_undefined(w, in->operands[i], lane, gather_word(&undefined, in->mode, i, (int)lane));
}

static void run_store(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  Rows rows, undefined = {0};
  for (int i = 0; i < in->count - 1; i++) {
    Operand value = in->operands[1 + i];
    if (in->mode == PLAIN) memcpy(rows.bytes + i * sizeof(Row), narrow_row(w, value), sizeof(Row));
    else if (in->mode == TRANSPOSED)
#pragma GCC unroll 32
      for (int lane = 0; lane < LANES; lane++)
        scatter_word(&rows, TRANSPOSED, i, lane, narrow_row(w, value)[lane]);
    else
      for (int lane = 0; lane < LANES; lane++)
        scatter_word(&rows, in->mode, i, lane, narrow_row(w, value)[lane]);
    for (int lane = 0; lane < LANES && w->marks[value.row]; lane++)
      scatter_word(&undefined, in->mode, i, lane, (uint32_t)undefined_bits(w, value, lane));
  }
  Access access = ordinary_access(w, ACCESS_WRITE);
  uint32_t offsets[MAX_ROWS];
  int row_count = (in->count - 1) * ROWS_PER_REGISTER;
  locate_rows(w, row_count, true, offsets);
  for (int row = 0; row < row_count; row++)
    sim_store(&access, shared_target(w->block, offsets[row]), ROW_BYTES,
              rows.bytes + row * ROW_BYTES, undefined.bytes + row * ROW_BYTES);
}

static void decode_transfer(Decoder *d) {
  Instruction *in = d->in;
  bool stores = in->mode, transposes = sim_take(d, "trans");
  sim_require(d, sim_take(d, "sync") && sim_take(d, "aligned"));
  int count = sim_take_number(d, "x", 0);
  sim_require(d, count == 1 || count == 2 || count == 4);
  if (sim_take(d, "m8n8")) {
    sim_require(d, sim_take(d, "b16"));
    in->mode = transposes ? TRANSPOSED : PLAIN;
  } else {
    sim_require(d, transposes && sim_take(d, "b8") && sim_take(d, stores ? "m16n8" : "m16n16"));
    in->mode = stores ? TRANSPOSED_16X8_BYTES : TRANSPOSED_16X16_BYTES;
    sim_require(d, stores || (count *= 2) <= 4);
  }
  in->space = sim_take_space(d);
  if (!stores) sim_require(d, sim_add_results(d, sim_take_term(d), PTX_B32, FIT_EXACT) == count);
  sim_address(d);
  if (stores) sim_require(d, sim_add_sources(d, sim_take_term(d), PTX_B32, FIT_EXACT) == count);
  in->steering = 0; // only some lanes' addresses are used
  in->spread = SPREAD_OWN;
  in->run = stores ? run_store : run_load;
}

static void run_transpose(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  Rows rows;
  memcpy(rows.bytes, narrow_row(w, in->operands[1]), sizeof(Row));
  WRITE_EACH_LANE(w, in->operands[0], 32, lane, gather_word(&rows, TRANSPOSED, 0, lane));
}

static void decode_transpose(Decoder *d) {
  while (sim_take_choice(d, "sync aligned m8n8 trans b16") >= 0) continue;
  sim_result(d, PTX_B32);
  sim_source(d, PTX_B32);
  d->in->spread = SPREAD_MOVE;
  d->in->run = run_transpose;
}

const Opcode sim_matrix_move_opcodes[] = {{"ldmatrix", decode_transfer, false},
                                          {"stmatrix", decode_transfer, true},
                                          {"movmatrix", decode_transpose, 0},
                                          {0}};
