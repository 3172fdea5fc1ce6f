// control.c: jumps, calls and exits.
//
// No function recurses, so each has one frame in local memory and one register for the address that
// it returns to. A call copies its arguments into that frame, and the return copies results out.
#include "sim/check/lifetime.h"
#include "sim/isa/system.h"
#include "sim/load/decode.h"

static void run_jump(Warp *w, const Instruction *in) {
  w->flow = FLOW_JUMP;
  w->target = in->target;
}

static int label_target(Decoder *d, const Term *term) {
  const PtxSymbol *label = sim_symbol_of(d, term);
  if (!label || label->kind != SYMBOL_LABEL)
    sim_malformed(d->ctx, d->in->ptx_line, "'%.*s' is no label", term->name.length,
                  term->name.length ? term->name.bytes : "");
  d->module->code.items[label->first].is_label = true;
  return label->first;
}

static void decode_jump(Decoder *d) {
  sim_take(d, "uni");
  d->in->target = label_target(d, sim_take_term(d));
  d->in->spread = SPREAD_NEVER;
  d->in->run = run_jump;
}

static void run_table_jump(Warp *w, const Instruction *in) {
  const int *targets = in->detail;
  uint32_t apart = 0;
  EACH_LANE (lane, w->lanes) {
    uint64_t index = read_lane(w, in->operands[0], lane);
    if (index >= (uint64_t)in->mode)
      sim_fault(w, SIM_OUT_OF_BOUNDS, "lane %u takes entry %u of a jump table that has %d", lane,
                (unsigned)index, in->mode);
    if ((int)lane == first_lane(w)) w->target = targets[index];
    apart |= targets[index] != w->target;
  }
  w->flow = apart ? FLOW_MOVED : FLOW_JUMP;
  if (apart)
    EACH_LANE (lane, w->lanes)
      sim_add_strand(w, targets[read_lane(w, in->operands[0], lane)], 1u << lane);
}

static void decode_table_jump(Decoder *d) {
  sim_take(d, "idx");
  sim_take(d, "uni");
  sim_source(d, PTX_U32);
  const PtxSymbol *table = sim_symbol_of(d, sim_take_term(d));
  if (!table) sim_unsupported(d);
  int *targets = NEW_ARRAY(&d->module->ctx, int, table->targets.count);
  for (int i = 0; i < table->targets.count; i++)
    targets[i] = label_target(d, &table->targets.items[i]);
  d->in->mode = table->targets.count;
  d->in->detail = targets;
  d->in->spread = SPREAD_NEVER;
  d->in->run = run_table_jump;
}

static void run_exit(Warp *w, const Instruction *in) {
  (void)in;
  w->flow = FLOW_MOVED;
  w->live &= ~w->lanes;
  w->cluster->progressed = true;
  if (w->live) return;
  if (!--w->block->live_warps) sim_check_block_end(w);
  w->cluster->live_warps--;
  sim_leave_barriers(w);
}

static void copy_slots(Warp *w, unsigned lane, const SlotCopy *copies, int count) {
  size_t size = w->cluster->launch->module->local_bytes;
  for (int i = 0; i < count; i++)
    for (int plane = 0; plane < 2; plane++) {
      uint8_t *frame = w->local + (plane * LANES + lane) * size;
      memmove(frame + copies[i].to, frame + copies[i].from, copies[i].size);
    }
}

static void run_call(Warp *w, const Instruction *in) {
  const Call *call = in->detail;
  if (++w->call_depth[first_lane(w)] > w->cluster->launch->module->function_count)
    sim_fault(w, SIM_UNSUPPORTED, "the simulator lacks recursive calls");
  EACH_LANE (lane, w->lanes) {
    w->call_depth[lane] = w->call_depth[first_lane(w)];
    copy_slots(w, lane, call->arguments, call->argument_count);
    write_lane(w, in->operands[0], lane, in - w->cluster->launch->module->code.items);
  }
  run_jump(w, in);
}

static void run_return(Warp *w, const Instruction *in) {
  w->flow = FLOW_MOVED;
  EACH_LANE (lane, w->lanes) {
    int caller = (int)read_lane(w, in->operands[0], lane);
    const Call *call = w->cluster->launch->module->code.items[caller].detail;
    copy_slots(w, lane, call->results, call->result_count);
    w->call_depth[lane]--;
    sim_add_strand(w, caller + 1, 1u << lane);
  }
}

static Operand link_of(const PtxSymbol *function) {
  return (Operand){FIRST_FREE_ROW + function->link, 32, false};
}

static void decode_exit(Decoder *d) {
  sim_take(d, "uni");
  bool returns = d->in->mode && d->statement->function;
  if (returns) sim_add_operand(d, link_of(d->statement->function));
  d->in->spread = SPREAD_NEVER;
  d->in->run = returns ? run_return : run_exit;
}

static SlotCopy *match_slots(Decoder *d, const Term *actuals, SymbolList formals, bool inward) {
  sim_require(d, (actuals ? actuals->count : 0) == formals.count);
  SlotCopy *copies = NEW_ARRAY(&d->module->ctx, SlotCopy, formals.count);
  for (int i = 0; i < formals.count; i++) {
    const PtxSymbol *actual = sim_symbol_of(d, &actuals->items[i]), *formal = formals.items[i];
    if (!actual) sim_unsupported(d);
    sim_require(d, actual->space == SPACE_LOCAL && formal->space == SPACE_LOCAL &&
                       actual->size == formal->size);
    copies[i] = inward ? (SlotCopy){actual->address, formal->address, actual->size}
                       : (SlotCopy){formal->address, actual->address, actual->size};
  }
  return copies;
}

static void decode_call(Decoder *d) {
  Instruction *in = d->in;
  sim_take(d, "uni");
  const Term *results = sim_peek_term(d)->kind == TERM_VECTOR ? sim_take_term(d) : NULL;
  const Term *name = sim_take_term(d), *arguments = sim_terms_left(d) ? sim_take_term(d) : NULL;
  const PtxSymbol *function = sim_symbol_of(d, name);
  if (!function || function->kind != SYMBOL_FUNCTION) sim_unsupported(d);
  Call call = {match_slots(d, arguments, function->parameters, true),
               match_slots(d, results, function->results, false), function->parameters.count,
               function->results.count};
  in->detail = duplicate(&d->module->ctx, &call, sizeof call);
  in->spread = SPREAD_NEVER;
  if (!function->is_defined) {
    sim_decode_system_call(d, name->name, &call);
    return;
  }
  sim_add_operand(d, link_of(function));
  in->result_count = 1;
  in->target = function->first;
  d->module->code.items[in->target].is_label = in[1].is_label = true;
  in->run = run_call;
}

static void run_trap(Warp *w, const Instruction *in) {
  (void)in;
  sim_fault(w, SIM_ASSERT, "lane %d traps", first_lane(w));
}

static void decode_trap(Decoder *d) {
  d->in->spread = SPREAD_NEVER;
  d->in->run = run_trap;
}

const Opcode sim_control_opcodes[] = {
    {"bra", decode_jump, 0},
    {"brx", decode_table_jump, 0},
    {"call", decode_call, 0},
    {"ret", decode_exit, true},
    {"exit", decode_exit, false},
    {"trap", decode_trap, 0},
    {0},
};
