// mbarrier.c: barriers of every kind, and the proxy fence.
#include "target/nvidia/async.h"

static bool has_async_proxy(const Lowering *l) { return chip_has(l->chip, FEATURE_TMA); }

// Behind `elect`, and behind no other test for one lane, ptxas issues a copy without a vote.
Term *elect_lane(Lowering *l) {
  if (!has_async_proxy(l)) return term_with(l->thread, T_EQ, lane_number(l), 0);
  VendorInstr elect = {.text = "elect.sync _|$0, -1",
                       .effect = EFFECT_READS,
                       .result_count = 1,
                       .result_bits = 1,
                       .version = 80};
  return add_vendor(l->thread, &elect)[0];
}

Term *leader_predicate(Lowering *l, Term *when) {
  Thread *t = l->thread;
  return term_and(t, term_and(t, when, term_with(t, T_EQ, warp_number(l), 0)), elect_lane(l));
}

Instr *begin_first_warps(Lowering *l, int count, Term *when) {
  Thread *t = l->thread;
  Term *warp = warp_number(l);
  Term *is_in = count == 1 ? term_with(t, T_EQ, warp, 0) : term_with(t, T_LT, warp, count);
  Instr *branch = begin_if(t, term_and(t, when, is_in));
  branch->uniform = true;
  return branch;
}

void sync_warp(Lowering *l) { ptx_effect(l, NULL, "bar.warp.sync -1", 0, NULL); }

void ptx_lower_barrier(Lowering *l, const Node *node) {
  unsigned flags = node->attributes.flags;
  if (flags & FLAG_CLUSTER && l->kernel->record.cluster_blocks > 1) {
    call_workers(l, node);
    ptx_cluster_barrier(l, node);
  } else if (flags & FLAG_EACH_WARP || l->role.warps == 1) {
    sync_warp(l);
  } else {
    l->target->barrier(l);
  }
}

void ptx_lower_proxy_fence(Lowering *l, const Node *node) {
  if (!has_async_proxy(l)) return;
  ptx_effect(l, NULL,
             node->attributes.flags & FLAG_CLUSTER ? "fence.proxy.async.shared::cluster"
                                                   : "fence.proxy.async.shared::cta",
             0, NULL);
}

static int checked_count(Lowering *l, const Node *node, const char *what, int lowest) {
  enum { MAX_COUNT = (1 << 20) - 1 };
  int64_t count = node->attributes.number;
  if (node->op == OP_MBARRIER_INIT) count *= 1 << __builtin_popcount(node->attributes.axis);
  if (count < lowest || count > MAX_COUNT)
    fail(l->ctx, node->at, "an mbarrier's %s must be from %d to %d, got %lld", what, lowest,
         MAX_COUNT, (long long)count);
  return (int)count;
}

static bool continues_inits(const Node *node) {
  return node && (node->op == OP_MBARRIER_INIT || node->op == OP_CONST || node->op == OP_ALLOCATE ||
                  has_trait(node, VIEW));
}

// The last of a run of these sets all the mbarriers up, behind one branch.
void ptx_lower_mbarrier_init(Lowering *l, const Node *node) {
  for (const Node *later = node->next; continues_inits(later); later = later->next)
    if (later->op == OP_MBARRIER_INIT) return;
  const Node *first = node;
  while (continues_inits(first->previous)) first = first->previous;
  Instr *branch = begin_first_warps(l, 1, NULL);
  Term *elected = elect_lane(l);
  for (const Node *init = first; init != node->next; init = init->next) {
    if (init->op != OP_MBARRIER_INIT) continue;
    if (init->at) l->thread->at = init->at;
    const char *text = format_string(l->ctx, "mbarrier.init.shared.b64 $[0], %d",
                                     checked_count(l, init, "count", 1));
    ptx_effect(l, elected, text, TERMS(term_of(l, operand(init, 0))));
  }
  end_if(l->thread, branch, NULL);
}

void ptx_lower_mbarrier_invalidate(Lowering *l, const Node *node) {
  ptx_effect(l, leader_predicate(l, NULL), "mbarrier.inval.shared.b64 $[0]",
             TERMS(term_of(l, operand(node, 0))));
}

void ptx_lower_mbarrier_expect(Lowering *l, const Node *node) {
  bool completes = node->attributes.flags & FLAG_COMPLETE;
  Term *leader = leader_predicate(l, term_of(l, operand(node, 1)));
  if (completes) ptx_effect(l, leader, "fence.acq_rel.cta", 0, NULL);
  uint32_t sharing = (uint32_t)node->attributes.axis;
  const char *text = format_string(
      l->ctx, "mbarrier.%s.shared%s.b64 %s$[0], %d", completes ? "complete_tx" : "arrive.expect_tx",
      sharing ? "::cluster" : "", completes ? "" : "_, ", checked_count(l, node, "byte count", 0));
  ptx_effect(l, leader, text, TERMS(leader_address(l, term_of(l, operand(node, 0)), sharing)));
}

void ptx_lower_mbarrier_arrive(Lowering *l, const Node *node) {
  Term *address = term_of(l, operand(node, 0)), *when = term_of(l, operand(node, 1));
  int count = checked_count(l, node, "arrival count", 1);
  if (node->attributes.flags & FLAG_EACH_WARP) {
    if (!(node->attributes.flags & FLAG_PLANNED)) sync_warp(l); // else `memory` has seen to it
    when = term_and(l->thread, when, elect_lane(l));
  } else {
    when = leader_predicate(l, when);
  }
  if (node->attributes.flags & FLAG_CLUSTER) { // at every block's
    for (int block = 0; block < l->kernel->record.cluster_blocks; block++)
      ptx_effect(l, when, "mbarrier.arrive.release.cluster.shared::cluster.b64 _, $[0]",
                 TERMS(remote_address(l, address, term_i32(l->thread, block))));
    return;
  }
  // The scope stays the block's, which covers the accesses to its shared memory. With the
  // cluster's, ptxas puts a fence for the whole GPU before each arrival.
  if (node->attributes.axis) {
    ptx_effect(l, when,
               format_string(l->ctx, "mbarrier.arrive.shared::cluster.b64 _, $[0], %d", count),
               TERMS(leader_address(l, address, (uint32_t)node->attributes.axis)));
    return;
  }
  if (count > 1) {
    // Before Hopper only an arrival that cannot end the phase takes a count.
    const char *text =
        has_async_proxy(l)
            ? format_string(l->ctx, "mbarrier.arrive.shared.b64 _, $[0], %d", count)
            : format_string(l->ctx, "mbarrier.arrive.noComplete.shared.b64 _, $[0], %d", count - 1);
    ptx_effect(l, when, text, TERMS(address));
    if (has_async_proxy(l)) return;
  }
  ptx_effect(l, when, "mbarrier.arrive.shared.b64 _, $[0]", TERMS(address));
}

void ptx_lower_mbarrier_wait(Lowering *l, const Node *node) {
  Thread *t = l->thread;
  Term *when = term_of(l, operand(node, 1));
  if (node->attributes.axis)
    when = term_and(t, when, leads_blocks(l, (uint32_t)node->attributes.axis));
  if (when && term_equals(when, 0)) return;
  Instr *branch = when && !is_constant(when) ? begin_if(t, when) : NULL;
  Term *parity = term_with(t, T_AND, term_resize(t, term_of(l, operand(node, 2)), 32, false), 1);
  VendorInstr spin = {
      .text = format_string(l->ctx,
                            "wait_$=:\n"
                            "\tmbarrier.%s_wait.parity%s.shared.b64 $0, $[1], $2;\n"
                            "\t@!$0 bra.uni wait_$=",
                            has_async_proxy(l) ? "try" : "test",
                            node->attributes.flags & FLAG_CLUSTER ? ".acquire.cluster" : ""),
      WITH_TERMS(term_of(l, operand(node, 0)), parity),
      .result_count = 1,
      .result_bits = 1};
  add_vendor(t, &spin);
  if (!branch) return;
  branch->uniform = true;
  end_if(t, branch, NULL);
}

void ptx_lower_try_cancel(Lowering *l, const Node *node) {
  uint32_t others = (uint32_t)l->kernel->record.cluster_blocks - 1;
  const char *text = format_string(l->ctx,
                                   "clusterlaunchcontrol.try_cancel.async.shared::cta"
                                   ".mbarrier::complete_tx::bytes%s.b128 $[0], $[1]",
                                   others ? ".multicast::cluster::all" : "");
  ptx_effect(l, leader_predicate(l, others ? leads_blocks(l, others) : NULL), text,
             TERMS(term_of(l, operand(node, 0)), term_of(l, operand(node, 1))));
}
