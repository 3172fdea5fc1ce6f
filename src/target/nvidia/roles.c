// roles.c: warp specialisation.
//
// The kernel's own warps run its body. The others, the workers, sleep at a barrier until the body
// reaches a ROLES, run their part of it, and meet the body's warps at the same barrier again.
// Registers are traded just after each of these meetings, which is the synchronisation that
// setmaxnreg wants between one change and the next. A cluster barrier counts every thread of a
// block, so the workers take part in those too.
#include "ir/roles.h"

#include "target/nvidia/async.h"

enum {
  MEETING_BARRIER = 1, // 0 is the body's
  MAX_WORKERS = 14,
  MAX_WARPGROUPS = 8,
  MIN_REGISTERS = 24,
  MAX_REGISTERS = 256,
  REGISTER_UNIT = 8,
  NO_MORE_ROLES = -1, // in the mailbox, where the id of a node would be
};

typedef struct {
  Role roles[1 + MAX_WORKERS];
  int end_warp;
  int registers[MAX_WARPGROUPS]; // for each thread
} Arrangement;

typedef LIST(const Node *) Nodes;

// Larger roles come first, so that each starts at a multiple of its size or of a warpgroup.
static Arrangement arrange_warps(Lowering *l, const Node *node) {
  int count = node->regions.count, next = l->kernel->options.warps;
  if (count - 1 > MAX_WORKERS)
    fail_resources(l->ctx, node->at, "partitions", count - 1, MAX_WORKERS);
  Arrangement a = {.roles = {{.warps = next}}};
  for (int placed = 1; placed < count; placed++) {
    int largest = 0;
    for (int r = 1; r < count; r++)
      if (!a.roles[r].warps && (!largest || region(node, r)->warps > region(node, largest)->warps))
        largest = r;
    int warps = region(node, largest)->warps;
    next = round_up(next, min_int(warps, WARPGROUP_WARPS));
    a.roles[largest] = (Role){next, warps, MEETING_BARRIER + largest};
    next += warps;
  }
  a.end_warp = next;
  return a;
}

static int warpgroup_count(const Lowering *l) {
  return divide_up(l->kernel->record.threads / l->chip->warp_size, WARPGROUP_WARPS);
}

static int whole_units(int registers) { return registers / REGISTER_UNIT * REGISTER_UNIT; }

// The workers get what they ask for, and the body's warps what is left.
static void share_registers(Lowering *l, const Node *node, Arrangement *a) {
  int at_rest = ptx_module(l)->resting_registers;
  int own = l->kernel->options.warps / WARPGROUP_WARPS, groups = warpgroup_count(l);
  if (!at_rest) return;
  for (int r = 1; r < node->regions.count; r++) {
    int wanted = region(node, r)->registers ? region(node, r)->registers : at_rest;
    wanted = min_int(round_up(wanted, REGISTER_UNIT), MAX_REGISTERS);
    for (int warp = 0; warp < a->roles[r].warps; warp++) {
      int *group = &a->registers[(a->roles[r].first_warp + warp) / WARPGROUP_WARPS];
      *group = max_int(*group, wanted);
    }
  }
  int left = at_rest * groups, threads = WARPGROUP_WARPS * l->chip->warp_size;
  for (int group = own; group < groups; group++) {
    a->registers[group] = max_int(a->registers[group], MIN_REGISTERS);
    left -= a->registers[group];
  }
  if (left < own * MIN_REGISTERS)
    fail_resources(l->ctx, node->at, "registers",
                   (at_rest * groups - left + own * MIN_REGISTERS) * threads,
                   at_rest * groups * threads);
  for (int group = 0; group < own; group++)
    a->registers[group] = min_int(whole_units(left / own), MAX_REGISTERS);
}

static Arrangement arrange(Lowering *l, const Node *node) {
  Arrangement a = arrange_warps(l, node);
  share_registers(l, node, &a);
  return a;
}

static void change_registers(Lowering *l, int from, int to) {
  if (from == to) return;
  const char *text =
      format_string(l->ctx, "setmaxnreg.%s.sync.aligned.u32 %d", to > from ? "inc" : "dec", to);
  add_vendor(l->thread, &(VendorInstr){.text = text, .version = 80});
}

// After the kernel's only roles, the body keeps registers that it has gained.
static bool gives_registers_back(Lowering *l, const Node *node, const Arrangement *a) {
  return !roles_run_once(l->kernel, node) || a->registers[0] < ptx_module(l)->resting_registers;
}

static void meet(Lowering *l) {
  ptx_effect(l, NULL, format_string(l->ctx, "barrier.sync %d", MEETING_BARRIER), 0, NULL);
}

// The roles part without meeting if the kernel ends with them.
static void meet_again(Lowering *l, const Node *node, const Arrangement *a) {
  const Node *next = node->next;
  while (next->op == OP_DEALLOCATE || next->op == OP_TMA_WAIT) next = next->next;
  if (next->op != OP_YIELD || gives_registers_back(l, node, a)) meet(l);
}

static Term *mailbox_word(Lowering *l, const Node *node, int word) {
  return term_with(l->thread, T_ADD, l->target->shared_base(l),
                   node->attributes.number + word * MAILBOX_WORD_BYTES);
}

static void post(Lowering *l, const Node *node, int word, Term *term) {
  store_shared(l, mailbox_word(l, node, word), term_with(l->thread, T_EQ, thread_number(l), 0), 1,
               &term);
}

static Term *fetch(Lowering *l, const Node *node, int word, int bits) {
  Term *term;
  load_shared(l, mailbox_word(l, node, word), NULL, bits, 1, &term);
  return term;
}

void ptx_lower_roles(Lowering *l, const Node *node) {
  Arrangement a = arrange(l, node);
  Captures captures = find_captures(l->kernel, node);
  int word = 0, at_rest = ptx_module(l)->resting_registers;
  if (!roles_run_once(l->kernel, node)) post(l, node, word++, term_i32(l->thread, node->id));
  for (int i = 0; i < captures.mailed.count; i++)
    post(l, node, word++, term_of(l, captures.mailed.items[i]));
  meet(l);
  change_registers(l, at_rest, a.registers[0]);
  const Node *yield = lower_region(l, region(node, 0));
  meet_again(l, node, &a);
  if (gives_registers_back(l, node, &a)) change_registers(l, a.registers[0], at_rest);
  for (int i = 0; i < node->results.count; i++)
    l->terms[result(node, i)->id] = terms_of(l, operand(yield, i));
}

void call_workers(Lowering *l, const Node *barrier) {
  const Node *roles = ptx_module(l)->first_roles;
  if (!roles || roles_run_once(l->kernel, roles)) return;
  post(l, roles, 0, term_i32(l->thread, barrier->id));
  meet(l);
  meet(l); // they have read it
}

static Instr *begin_uniform_if(Lowering *l, Term *condition) {
  Instr *branch = begin_if(l->thread, condition);
  branch->uniform = true;
  return branch;
}

static Instr *begin_warps_below(Lowering *l, int end_warp) {
  return begin_uniform_if(l, term_with(l->thread, T_LT, warp_number(l), end_warp));
}

static void lower_worker(Lowering *l, const Node *node, const Arrangement *a, int r) {
  Role whole_block = l->role;
  l->role = a->roles[r];
  Captures captures = find_captures(l->kernel, node);
  int word = !roles_run_once(l->kernel, node);
  for (int i = 0; i < captures.mailed.count; i++) {
    const Value *value = captures.mailed.items[i];
    Term *term = fetch(l, node, word++, term_bits(value->type));
    define_term(l, value, term->bits == 32 ? l->target->uniform(l, term) : term);
    if (value->type->kind == TYPE_DESCRIPTOR) acquire_tensor_map(l, term_of(l, value));
  }
  for (int i = 0; i < captures.recomputed.count; i++) lower_node(l, captures.recomputed.items[i]);
  lower_region(l, region(node, r));
  l->role = whole_block;
}

// Where the run of warps that do as `first` does ends: they have one role, or none, and one count
// of registers. `*role` is 0 for none.
static int run_end(const Lowering *l, const Node *node, const Arrangement *a, int first,
                   int *role) {
  int end = l->role.warps;
  *role = 0;
  for (int r = 1; r < node->regions.count; r++) {
    if (a->roles[r].first_warp == first) *role = r;
    if (a->roles[r].first_warp > first) end = min_int(end, a->roles[r].first_warp);
  }
  return *role ? first + a->roles[*role].warps : end;
}

// Warps that share a warpgroup share its setmaxnreg, so they part only after it.
static void lower_runs(Lowering *l, const Node *node, const Arrangement *a, int first, int limit) {
  int role, end = run_end(l, node, a, first, &role);
  Instr *branch = end < limit ? begin_warps_below(l, end) : NULL;
  if (role) lower_worker(l, node, a, role);
  if (!branch) return;
  begin_else(l->thread, branch, 0, NULL);
  lower_runs(l, node, a, end, limit);
  end_if(l->thread, branch, NULL);
}

static void lower_warpgroups(Lowering *l, const Node *node, const Arrangement *a, int first) {
  int role, end = run_end(l, node, a, first, &role);
  end = min_int(round_up(role ? end : first + 1, WARPGROUP_WARPS), l->role.warps);
  int at_rest = ptx_module(l)->resting_registers, own = a->registers[first / WARPGROUP_WARPS];
  Instr *branch = end < l->role.warps ? begin_warps_below(l, end) : NULL;
  change_registers(l, at_rest, own);
  lower_runs(l, node, a, first, end);
  meet_again(l, node, a);
  if (gives_registers_back(l, node, a)) change_registers(l, own, at_rest);
  if (!branch) return;
  begin_else(l->thread, branch, 0, NULL);
  lower_warpgroups(l, node, a, end);
  end_if(l->thread, branch, NULL);
}

static void lower_workers(Lowering *l, const Node *node) {
  if (node->op == OP_BARRIER) {
    ptx_cluster_barrier(l, node);
    return;
  }
  Arrangement a = arrange(l, node);
  lower_warpgroups(l, node, &a, l->kernel->options.warps);
}

static void serve_mailbox(Lowering *l, const Nodes *all) {
  Thread *t = l->thread;
  Instr *loop = begin_loop(t, NULL, 0, NULL);
  loop->uniform = true;
  meet(l);
  Term *next = l->target->uniform(l, fetch(l, ptx_module(l)->first_roles, 0, 32));
  for (int i = 0; i < all->count; i++) {
    Instr *branch = begin_uniform_if(l, term_with(t, T_EQ, next, all->items[i]->id));
    if (all->items[i]->op == OP_BARRIER) meet(l);
    lower_workers(l, all->items[i]);
    end_if(t, branch, NULL);
  }
  end_loop(t, loop, term_unsigned(t, T_NE, next, term_i32(t, NO_MORE_ROLES)), NULL);
}

// Trading is worth it only where threads would otherwise be short of registers.
static void size_block(Lowering *l, const Nodes *all) {
  const Chip *chip = l->chip;
  int warps = 0, asked_limit = l->kernel->options.max_registers;
  bool is_asked = false;
  for (int i = 0; i < all->count; i++) {
    warps = max_int(warps, arrange_warps(l, all->items[i]).end_warp);
    for (int r = 1; r < all->items[i]->regions.count; r++)
      is_asked |= region(all->items[i], r)->registers > 0;
  }
  int whole_threads = round_up(warps, WARPGROUP_WARPS) * chip->warp_size;
  if (whole_threads > chip->max_threads)
    fail_resources(l->ctx, all->items[0]->at, "threads", warps * chip->warp_size,
                   chip->max_threads);
  int at_rest = chip->registers / whole_threads;
  if (asked_limit) at_rest = min_int(at_rest, max_int(asked_limit, MIN_REGISTERS));
  bool trades = is_asked && at_rest < MAX_REGISTERS && chip_has(chip, FEATURE_REGISTER_SPLIT) &&
                l->kernel->options.warps % WARPGROUP_WARPS == 0;
  l->kernel->record.threads = trades ? whole_threads : warps * chip->warp_size;
  if (trades)
    ptx_module(l)->max_registers = ptx_module(l)->resting_registers = whole_units(at_rest);
}

static Nodes find_calls(Lowering *l, bool with_barriers) {
  const Region *body = l->kernel->body;
  Nodes all = {0};
  for (const Node *node = body->first; node; node = next_nested(node, body))
    if (with_barriers ? needs_every_warp(l->kernel, node) : node->op == OP_ROLES)
      PUSH(l->ctx, all, node);
  return all;
}

void ptx_size_block(Lowering *l) {
  Nodes all = find_calls(l, false);
  if (!all.count) return;
  ptx_module(l)->first_roles = all.items[0];
  size_block(l, &all);
}

void ptx_lower_body(Lowering *l) {
  const Region *body = l->kernel->body;
  const Node *roles = ptx_module(l)->first_roles;
  if (!roles) {
    lower_region(l, body);
    return;
  }
  Nodes all = find_calls(l, true);
  bool runs_once = roles_run_once(l->kernel, roles);
  Role own = l->role, whole_block = {.warps = l->kernel->record.threads / l->chip->warp_size};
  l->role = whole_block;
  Instr *branch = begin_warps_below(l, own.warps);
  l->role = own;
  lower_region(l, body);
  if (!runs_once) {
    post(l, roles, 0, term_i32(l->thread, NO_MORE_ROLES));
    meet(l);
  }
  begin_else(l->thread, branch, 0, NULL);
  l->role = whole_block;
  if (!runs_once) serve_mailbox(l, &all);
  for (int i = 0; runs_once && i < all.count; i++) {
    if (all.items[i] == roles) meet(l);
    lower_workers(l, all.items[i]);
  }
  end_if(l->thread, branch, NULL);
}
