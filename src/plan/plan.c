#include "plan/plan.h"

#include "analysis/access.h"
#include "plan/steps.h"

static void drop_assumptions(Kernel *kernel) {
  for (Node *node = kernel->body->first; node; node = next_nested(node, kernel->body))
    if (node->op == OP_ASSUME) remove_node(node);
}

// A Gluon author has decided most things already.
typedef enum { TRITON = 1, GLUON = 2, BOTH = TRITON | GLUON } Languages;

typedef struct {
  const char *name;
  void (*run)(Kernel *kernel);
  Languages languages;
} Step;

static const Step steps[] = {
    {"assumptions", drop_assumptions, BOTH},
    {"descriptors", assume_plain_descriptors, TRITON},
    {"flights", check_flights, GLUON},
    {"widening", widen_addresses, BOTH},
    {"host maps", leave_maps_to_launcher, BOTH},
    {"shares", settle_shares, BOTH},    // after the last of a Gluon kernel's premises
    {"offsets", carry_offsets, TRITON}, // leaves addresses free of any layout
    {"accumulators", fuse_accumulators, TRITON},
    {"zero points", subtract_zero_points_late, TRITON},
    {"clean-up", clean_up, TRITON},
    {"warps", choose_warps, TRITON},
    {"stages", choose_stages, TRITON},
    {"guesses", assume_likely_divisors, TRITON},
    {"windows", derive_windows, TRITON},
    {"signs", assume_signs, TRITON},
    {"odd boxes", stage_odd_boxes, TRITON},
    {"bases", assume_near_bases, TRITON},
    {"programs", start_longest_programs_first,
     TRITON}, // premises are about the programs as written
    {"repeats", thin_loads, TRITON},
    {"stacking", stack_loads, TRITON},
    {"row sums", defer_row_sums, TRITON},
    {"staging", stage_accesses, TRITON},
    {"straddling", favour_straddling_loads, TRITON},
    {"dots", select_dots, TRITON}, // reads staged operands in place
    {"dead code", drop_dead_code, BOTH},
    {"layouts", assign_layouts, BOTH},
    {"clean-up", clean_up, BOTH}, // the conversions that turned out to change nothing
    {"sinking", sink_indices, GLUON},
    {"reloads", reload_conversions, TRITON},
    {"columns", share_row_addresses, TRITON},
    {"odd loads", straddle_odd_loads, BOTH},
    {"odd stores", shift_odd_stores, TRITON},
    {"order", order_global_accesses, TRITON},
    {"accesses", measure_accesses, BOTH}, // facts do not pass through buffers and roles
    {"strips", cut_stores_into_strips, TRITON},
    {"issuers", spread_stores, GLUON},
    {"early loads", load_a_trip_early, TRITON},
    {"waits", delay_waits, TRITON},
    {"producer", split_producer, TRITON}, // releases buffers at the waits
    {"prefetching", prefetch_copies, TRITON},
    {"streams", finish_streams, TRITON},
    {"dead code", drop_dead_code, TRITON},
    {"tensor memory", use_tensor_memory, TRITON},
    {"zeroing", skip_zeroing, TRITON},
};

void plan_kernel(Kernel *kernel) {
  for (int i = 0; i < COUNT_OF(steps); i++) {
    if (!(steps[i].languages & (kernel->is_gluon ? GLUON : TRITON))) continue;
    steps[i].run(kernel);
    if (kernel->options.verify) verify_kernel(kernel, steps[i].name);
  }
}
