#include "plan/plan.h"

#include "analysis/access.h"
#include "plan/steps.h"

static void drop_assumptions(Kernel *kernel) {
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_ASSUME) remove_node(node);
}

typedef struct {
  const char *name;
  void (*run)(Kernel *kernel);
  bool for_gluon; // whose author has decided everything else
} Step;

static const Step steps[] = {
    {"assumptions", drop_assumptions, true},
    {"descriptors", assume_plain_descriptors, false},
    {"flights", check_flights, true},
    {"widening", widen_addresses, true},
    {"host maps", leave_maps_to_launcher, true},
    {"shares", settle_shares, true},   // after the last of a Gluon kernel's premises
    {"offsets", carry_offsets, false}, // leaves addresses free of any layout
    {"accumulators", fuse_accumulators, false},
    {"zero points", subtract_zero_points_late, false},
    {"clean-up", clean_up, false},
    {"warps", choose_warps, false},
    {"stages", choose_stages, false},
    {"guesses", assume_likely_divisors, false},
    {"windows", derive_windows, false},
    {"signs", assume_signs, false},
    {"bases", assume_near_bases, false},
    {"programs", start_longest_programs_first, false}, // premises are about the programs as written
    {"repeats", thin_loads, false},
    {"stacking", stack_loads, false},
    {"row sums", defer_row_sums, false},
    {"staging", stage_accesses, false},
    {"dots", select_dots, false}, // reads staged operands in place
    {"dead code", drop_dead_code, true},
    {"layouts", assign_layouts, true},
    {"clean-up", clean_up, true}, // the conversions that turned out to change nothing
    {"sinking", sink_indices, true},
    {"reloads", reload_conversions, false},
    {"order", order_global_accesses, false},
    {"accesses", measure_accesses, true}, // facts do not pass through buffers and roles
    {"strips", cut_stores_into_strips, false},
    {"issuers", spread_stores, true},
    {"early loads", load_a_trip_early, false},
    {"waits", delay_waits, false},
    {"producer", split_producer, false}, // releases buffers at the waits
    {"prefetching", prefetch_copies, false},
    {"streams", finish_streams, false},
    {"dead code", drop_dead_code, false},
    {"tensor memory", use_tensor_memory, false},
    {"zeroing", skip_zeroing, false},
};

void plan_kernel(Kernel *kernel) {
  for (int i = 0; i < COUNT_OF(steps); i++) {
    if (kernel->is_gluon && !steps[i].for_gluon) continue;
    steps[i].run(kernel);
    if (kernel->options.verify) verify_kernel(kernel, steps[i].name);
  }
}
