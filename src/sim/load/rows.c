// rows.c: gives each register its rows.
//
// Compilers write PTX with a new register for every value. A register that is written whole and
// dies before the next label hands its rows on, which keeps a warp's file within the host's cache.
#include "sim/load/syntax.h"

typedef struct {
  int row;
  int stretch; // between which labels it was first seen, from 1
  int last_use;
  bool is_lasting, feeds_wgmma;
} Life;

typedef struct {
  Context *ctx;
  SimModule *module;
  Life *lives;
  LIST(int) free_rows[3]; // see `kind_of`
} RowPlan;

// Lanes that have parted may use one row for two registers at once, so a row is handed on only to a
// register whose lanes lie in the same places.
static int kind_of(Operand operand) { return operand.bits == 1 ? 2 : operand.bits == 64; }

static void note_use(RowPlan *plan, Operand operand, int at, int stretch, bool defines) {
  if (operand.row < FIRST_FREE_ROW) return;
  Life *life = &plan->lives[operand.row];
  if (life->stretch ? life->stretch != stretch : !defines) life->is_lasting = true;
  if (plan->module->code.items[at].is_wgmma) life->is_lasting = life->feeds_wgmma = true;
  life->stretch = stretch;
  life->last_use = at;
}

static void find_lives(RowPlan *plan) {
  for (int at = 0, stretch = 1; at < plan->module->code.count; at++) {
    const Instruction *in = &plan->module->code.items[at];
    stretch += in->is_label;
    note_use(plan, in->guard, at, stretch, false);
    for (int i = in->count - 1; i >= 0; i--)
      note_use(plan, in->operands[i], at, stretch, i < in->result_count && !in->guard.bits);
  }
}

static int new_rows(SimModule *module, Operand operand) {
  int row = module->row_count;
  module->row_count += 1 + (operand.bits == 64);
  return row;
}

static void give_rows(RowPlan *plan, Operand operand) {
  if (operand.row < FIRST_FREE_ROW || plan->lives[operand.row].row) return;
  Life *life = &plan->lives[operand.row];
  __typeof__(*plan->free_rows) *spare = &plan->free_rows[kind_of(operand)];
  life->row = !life->is_lasting && spare->count ? spare->items[--spare->count]
                                                : new_rows(plan->module, operand);
  if (life->feeds_wgmma && operand.bits == 32)
    PUSH(&plan->module->ctx, plan->module->wgmma_rows, life->row);
}

static void take_rows_back(RowPlan *plan, Operand operand, int at) {
  if (operand.row < FIRST_FREE_ROW) return;
  Life *life = &plan->lives[operand.row];
  if (life->is_lasting || life->last_use != at) return;
  life->last_use = -1;
  PUSH(plan->ctx, plan->free_rows[kind_of(operand)], life->row);
}

static void rename_operand(const RowPlan *plan, Operand *operand) {
  if (operand->row < 0) operand->row = plan->module->presets.items[-1 - operand->row].operand.row;
  else if (operand->row != SINK_ROW) operand->row = plan->lives[operand->row].row;
}

void sim_assign_rows(PtxSyntax *syntax) {
  SimModule *module = syntax->module;
  RowPlan plan = {.ctx = syntax->ctx, .module = module};
  plan.lives = NEW_ARRAY(plan.ctx, Life, FIRST_FREE_ROW + syntax->register_count);
  find_lives(&plan);
  module->row_count = FIRST_FREE_ROW;
  for (int at = 0; at < module->code.count; at++) {
    const Instruction *in = &module->code.items[at];
    give_rows(&plan, in->guard);
    for (int i = 0; i < in->count; i++) give_rows(&plan, in->operands[i]);
    take_rows_back(&plan, in->guard, at);
    for (int i = 0; i < in->count; i++) take_rows_back(&plan, in->operands[i], at);
  }
  module->first_preset_row = module->row_count;
  for (int i = 0; i < module->presets.count; i++)
    module->presets.items[i].operand.row = new_rows(module, module->presets.items[i].operand);
  for (int at = 0; at < module->code.count; at++) {
    Instruction *in = &module->code.items[at];
    rename_operand(&plan, &in->guard);
    for (int i = 0; i < in->count; i++) rename_operand(&plan, &in->operands[i]);
  }
}
