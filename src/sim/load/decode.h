// decode.h: what each family of instructions uses to decode its statements.
//
// A decoder takes the modifiers that it understands, then its results, then its sources. A
// statement with anything left over is unsupported, so that nothing is ever silently ignored.
#ifndef KILN_SIM_LOAD_DECODE_H
#define KILN_SIM_LOAD_DECODE_H

#include "sim/load/syntax.h"

enum { MAX_MODIFIERS = 16, MAX_OPERANDS = 288 };

typedef struct {
  Context *ctx;
  PtxSyntax *syntax;
  SimModule *module;
  const Statement *statement;
  Instruction *in;
  Word modifiers[MAX_MODIFIERS]; // those taken have no length
  int modifier_count;
  int next_term, address_count;
  Operand operands[MAX_OPERANDS];
  Map presets, opcodes, spellings;
} Decoder;

typedef struct {
  const char *name;
  void (*decode)(Decoder *d);
  int mode; // goes to `Instruction.mode`
} Opcode;

// Each table ends in a zeroed row.
extern const Opcode sim_arithmetic_opcodes[], sim_compare_opcodes[], sim_convert_opcodes[],
    sim_move_opcodes[], sim_warp_opcodes[], sim_memory_opcodes[], sim_atomic_opcodes[],
    sim_control_opcodes[], sim_barrier_opcodes[], sim_mbarrier_opcodes[], sim_copy_opcodes[],
    sim_launch_control_opcodes[], sim_tensor_map_opcodes[], sim_matrix_move_opcodes[],
    sim_mma_opcodes[], sim_wgmma_opcodes[], sim_tcgen05_opcodes[], sim_wave_opcodes[];

_Noreturn void sim_unsupported(Decoder *d);
void sim_require(Decoder *d, bool is_supported);

bool sim_take(Decoder *d, const char *modifier);
// The position of the first modifier found among `choices`, which are split by spaces, or -1.
int sim_take_choice(Decoder *d, const char *choices);
// The number after `prefix` in a modifier such as `v4`, or `otherwise`.
int sim_take_number(Decoder *d, const char *prefix, int otherwise);
PtxType sim_take_type(Decoder *d);
PtxType sim_peek_type(const Decoder *d);
Space sim_take_space(Decoder *d);
Rounding sim_take_rounding(Decoder *d);
// Takes cache operators and hints, which change no result. Says whether a policy operand follows.
bool sim_take_cache_hints(Decoder *d);

int sim_terms_left(const Decoder *d);
const Term *sim_peek_term(Decoder *d);
const Term *sim_take_term(Decoder *d);
uint64_t sim_take_literal(Decoder *d);
const PtxSymbol *sim_symbol_of(Decoder *d, const Term *term);

// A register must be as wide as the type, or with FIT_WIDER at least as wide.
typedef enum { FIT_EXACT, FIT_WIDER } Fit;

void sim_add_operand(Decoder *d, Operand operand);
void sim_add_literal(Decoder *d, uint64_t value, int bits);
// Each adds a scalar or all of a vector, and returns how many that was.
int sim_add_results(Decoder *d, const Term *term, PtxType type, Fit fit);
int sim_add_sources(Decoder *d, const Term *term, PtxType type, Fit fit);
// 128 bits, as two operands of 64.
void sim_add_halves(Decoder *d, const Term *term, bool is_result);

// These take the next term.
void sim_result(Decoder *d, PtxType type);
void sim_source(Decoder *d, PtxType type);
// `d|p`, where a missing predicate is thrown away.
void sim_result_pair(Decoder *d, PtxType type);
// A source that decides where the other sources go.
void sim_steering_source(Decoder *d, PtxType type);
// Adds the base as a steering source, and the rest to `offsets`. Returns the term.
const Term *sim_address(Decoder *d);

#endif
