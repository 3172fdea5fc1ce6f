// wgmma.c: the matrix product of a warpgroup, and setmaxnreg.
//
// The four warps meet at each product, and the last to come computes it for all. Meeting orders no
// memory, but the product is one operation: when any warp has waited for it, it is over.
#include "sim/check/flight.h"
#include "sim/check/undefined.h"
#include "sim/isa/matrix.h"

// The operands: B's descriptor, whether to add to the accumulator, then A and the accumulator.
enum { B_AT, ADDS_AT, A_AT, A_REGISTERS = 4 };

typedef struct {
  Factor a, b;
  int columns, accumulator_at;
  bool a_is_shared, a_is_transposed, b_is_transposed, negates, saturates;
} Wgmma;

static SharedMatrix read_descriptor(Warp *w, Operand operand, bool is_transposed) {
  static const int spans[] = {16, 128, 64, 32};
  uint64_t bits = sim_uniform(w, operand);
  SharedMatrix matrix = sim_shared_matrix(bits, w->block, is_transposed);
  matrix.span = spans[bits >> 62];
  return matrix;
}

static Access product_access(Warp *w, Warpgroup *group) {
  if (!group->agent) group->agent = sim_new_agent(w, AGENT_WGMMA);
  w->products.agent = group->agent;
  return sim_queued_access(w, &w->products, AGENT_WGMMA, ACCESS_READ);
}

static void multiply_rows(Warp *w, Warpgroup *group, const Instruction *in, const Strip *b) {
  const Wgmma *wgmma = in->detail;
  Access access = product_access(w, group);
  Strip a[2];
  if (wgmma->a_is_shared)
    sim_read_shared_matrix(&access, read_descriptor(w, in->operands[A_AT], wgmma->a_is_transposed),
                           wgmma->a, a, w->index % WARPGROUP_WARPS * 2, 2);
  else sim_read_fragment(w, in->operands + A_AT, wgmma->a, a, 2);
  for (int i = 0; i < 2 && wgmma->negates; i++) sim_negate_strip(&a[i], wgmma->a.depth);
  bool adds = sim_uniform(w, in->operands[ADDS_AT]);
  const Operand *registers = in->operands + wgmma->accumulator_at;
  for (int i = 0; i < 2 * wgmma->columns / TILE; i++, registers += in->type == PTX_F16 ? 1 : 2)
    sim_accumulate(w, (Accumulator){in->type, registers},
                   (Accumulator){in->type, adds ? registers : NULL}, &a[i % 2], &b[i / 2],
                   wgmma->a.depth, wgmma->saturates);
  if (w->clock)
    sim_start_flight(w, wgmma->a_is_shared ? wgmma->accumulator_at : A_AT, wgmma->accumulator_at,
                     access.time);
}

// Every warp reads all of B, so B must be ready for the one that knows least.
static void multiply(Warp *warps, Warpgroup *group, const Instruction *in) {
  const Wgmma *wgmma = in->detail;
  Access access = product_access(warps, group);
  if (access.clock) {
    sim_clear_clock(warps->cluster, group->clock);
    sim_join(warps->cluster, &group->clock, warps->clock);
    access.clock = group->clock;
  }
  for (int i = 1; i < WARPGROUP_WARPS; i++) {
    if (access.clock) sim_meet(warps->cluster, group->clock, warps[i].clock);
    if (read_lane(&warps[i], in->operands[B_AT], 0) != read_lane(warps, in->operands[B_AT], 0))
      sim_fault(&warps[i], SIM_INVALID, "the warps of a warpgroup differ in B's descriptor");
  }
  Strip b[MAX_SIDE / TILE];
  sim_read_shared_matrix(&access,
                         read_descriptor(warps, in->operands[B_AT], wgmma->b_is_transposed),
                         wgmma->b, b, 0, wgmma->columns / TILE);
  for (int i = 0; i < WARPGROUP_WARPS; i++) multiply_rows(&warps[i], group, in, b);
}

static void run_product(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  Warpgroup *group = &w->block->warpgroups[w->index / WARPGROUP_WARPS];
  unsigned own = 1u << w->index % WARPGROUP_WARPS;
  if (!((group->arrived | group->served) & own)) {
    if (group->arrived && group->at != in)
      sim_fault_with(w, group->at, SIM_INVALID,
                     "another warp of the warpgroup is at the wgmma at %s",
                     sim_where(group->at).text);
    group->at = in;
    group->arrived |= own;
    w->cluster->steps++;
  }
  if (group->arrived == low_bits(WARPGROUP_WARPS)) {
    multiply(w - w->index % WARPGROUP_WARPS, group, in);
    group->served = group->arrived;
    group->arrived = 0;
  }
  if (group->served & own) group->served &= ~own;
  else w->flow = FLOW_STALL;
}

static bool take_flag(Decoder *d, uint64_t no, uint64_t yes) {
  uint64_t value = sim_take_literal(d);
  sim_require(d, value == no || value == yes);
  return value == yes;
}

static void decode_product(Decoder *d) {
  Instruction *in = d->in;
  Wgmma wgmma = {.saturates = sim_take(d, "satfinite")};
  int m, k;
  sim_take_shape(d, &m, &wgmma.columns, &k);
  in->type = sim_take_type(d);
  wgmma.a = sim_take_factor(d, k);
  wgmma.b = sim_take_factor(d, k);
  sim_require(d, m == 64 && wgmma.columns % TILE == 0 && wgmma.columns <= MAX_SIDE && k <= 32 &&
                     k >= 8 && k * wgmma.a.bits == 256 && wgmma.a.bits == wgmma.b.bits);
  sim_require(d, in->type == PTX_F32 || in->type == PTX_F16 || in->type == PTX_S32);
  const Term *accumulator = sim_take_term(d), *a = sim_take_term(d);
  sim_steering_source(d, PTX_B64);
  sim_steering_source(d, PTX_PRED);
  wgmma.a_is_shared = a->kind != TERM_VECTOR;
  in->steering |= wgmma.a_is_shared << A_AT;
  sim_require(d, sim_add_sources(d, a, wgmma.a_is_shared ? PTX_B64 : PTX_B32, FIT_EXACT) ==
                     (wgmma.a_is_shared ? 1 : A_REGISTERS));
  wgmma.accumulator_at = in->count;
  sim_require(d, sim_add_results(d, accumulator, PTX_B32, FIT_EXACT) * 64 ==
                     wgmma.columns * bits_of(in->type));
  in->result_count = 0; // the accumulator is read as well
  for (int side = 0; side < 2 && is_float(wgmma.a.type); side++)
    wgmma.negates ^= take_flag(d, 1, -1);
  if (wgmma.a.bits == 16) {
    wgmma.a_is_transposed = wgmma.a_is_shared && take_flag(d, 0, 1);
    wgmma.b_is_transposed = take_flag(d, 0, 1);
  }
  in->detail = duplicate(&d->module->ctx, &wgmma, sizeof wgmma);
  in->spread = SPREAD_MATRIX;
  in->is_wgmma = true;
  in->run = run_product;
}

enum { PRODUCT, FENCE, COMMIT, WAIT };

static void run_ordering(Warp *w, const Instruction *in) {
  if (!sim_whole_warp(w)) return;
  if (in->mode == FENCE) w->register_fences++;
  else if (in->mode == COMMIT) sim_commit_group(&w->products);
  else sim_wait_groups(w, &w->products, in->flags);
}

static void decode_wgmma(Decoder *d) {
  Instruction *in = d->in;
  in->mode = sim_take_choice(d, "mma_async fence commit_group wait_group");
  sim_require(d, in->mode >= 0 && sim_take(d, "sync") && sim_take(d, "aligned") &&
                     d->module->architecture == 90);
  in->spread = SPREAD_NEVER;
  in->run = run_ordering;
  if (in->mode == PRODUCT) decode_product(d);
  if (in->mode == WAIT) in->flags = (unsigned)sim_take_literal(d);
}

// A block owns the registers that it started with. Without .maxnreg their number is ptxas's choice.
static void run_setmaxnreg(Warp *w, const Instruction *in) {
  int start = (int)w->cluster->launch->kernel->max_registers / 8 * 8;
  if (!sim_whole_warp(w) || !start) return;
  int growth = in->mode - start - w->extra_registers;
  if (w->cluster->launch->is_strict && (in->flags ? growth < 0 : growth > 0))
    sim_fault(w, SIM_INVALID, "the warp has %d registers, so it cannot %s to %d", in->mode - growth,
              in->flags ? "grow" : "shrink", in->mode);
  if (growth > w->block->spare_registers) {
    w->flow = FLOW_STALL;
    return;
  }
  w->block->spare_registers -= growth;
  w->extra_registers += growth;
}

static void decode_setmaxnreg(Decoder *d) {
  int direction = sim_take_choice(d, "dec inc");
  uint64_t count = sim_take_literal(d);
  sim_require(d, direction >= 0 && sim_take(d, "sync") && sim_take(d, "aligned") &&
                     sim_take(d, "u32"));
  sim_require(d, count >= 24 && count <= 256 && count % 8 == 0);
  d->in->flags = (unsigned)direction;
  d->in->mode = (int)count;
  d->in->spread = SPREAD_NEVER;
  d->in->run = run_setmaxnreg;
}

const Opcode sim_wgmma_opcodes[] = {
    {"wgmma", decode_wgmma, 0}, {"setmaxnreg", decode_setmaxnreg, 0}, {0}};
