// cluster.c: reaching the shared memory of the other blocks of a cluster.
#include "target/nvidia/nvidia.h"

// A block's window is contiguous, so one mapped address serves with any constant added.
Term *remote_address(Lowering *l, Term *address, Term *block) {
  int64_t offset;
  Term *base = split_constant(l->thread, address, &offset);
  Term *mapped =
      term_vendor(l->thread, "mapa.shared::cluster.u32 $0, $1, $2", 32, TERMS(base, block));
  return term_with(l->thread, T_ADD, mapped, offset);
}

void ptx_load_remote(Lowering *l, Term *address, Term *block, int bytes, Term **words) {
  int count = divide_up(bytes, 4);
  VendorInstr instr = {
      .text = count > 1 ? format_string(l->ctx, "ld.shared::cluster.v%d.b32 ${0-%d}, $[%d]", count,
                                        count - 1, count)
                        : format_string(l->ctx, "ld.shared::cluster.u%d $0, $[1]", 8 * bytes),
      .effect = EFFECT_READS,
      WITH_TERMS(remote_address(l, address, block)),
      .result_count = count,
      .result_bits = 32};
  Term **loaded = add_vendor(l->thread, &instr);
  for (int i = 0; i < count; i++) words[i] = loaded[i];
}

static Term *block_number(Lowering *l) { return l->target->special(l, SPECIAL_BLOCK, 0); }

Term *leads_blocks(Lowering *l, uint32_t group) {
  return term_with(l->thread, T_EQ, term_with(l->thread, T_AND, block_number(l), group), 0);
}

Term *multicast_mask(Lowering *l, uint32_t group) {
  uint32_t members = 0;
  for (uint32_t block = 0; block <= group; block++)
    members |= (uint32_t) !(block & ~group) << block;
  Term *mask = term_unsigned(l->thread, T_SHL, term_i32(l->thread, members), block_number(l));
  return term_resize(l->thread, mask, 16, false);
}

// Flipping a bit of the block's number swaps neighbouring runs of the mask.
Term *neighbours_mask(Lowering *l, uint32_t set) {
  static const uint32_t lower_runs[] = {0x5555, 0x3333, 0x0F0F, 0x00FF};
  Thread *t = l->thread;
  Term *mask = term_i32(t, set);
  for (int bit = 0; 1 << bit < l->kernel->record.cluster_blocks; bit++) {
    Term *up = term_with(t, T_SHL, term_with(t, T_AND, mask, lower_runs[bit]), 1 << bit);
    Term *down = term_with(t, T_AND, term_with(t, T_SHR, mask, 1 << bit), lower_runs[bit]);
    mask = term_select(t, thread_bit(l, LEVEL_BLOCK, bit), term_unsigned(t, T_OR, up, down), mask);
  }
  return term_resize(t, mask, 16, false);
}

Term *leader_address(Lowering *l, Term *address, uint32_t group) {
  if (!group) return address;
  return remote_address(l, address, term_with(l->thread, T_AND, block_number(l), ~group));
}

// A relaxed arrival orders nothing but the initialisation of mbarriers, which the fence adds.
void ptx_cluster_barrier(Lowering *l, const Node *node) {
  BarrierPart part = node->attributes.mode;
  bool is_relaxed = node->attributes.flags & FLAG_RELAXED;
  if (part != BARRIER_WAIT && is_relaxed)
    add_vendor(l->thread,
               &(VendorInstr){.text = "fence.mbarrier_init.release.cluster", .version = 80});
  if (part != BARRIER_WAIT)
    add_vendor(l->thread,
               &(VendorInstr){.text = is_relaxed ? "barrier.cluster.arrive.relaxed.aligned"
                                                 : "barrier.cluster.arrive.aligned",
                              .version = 80});
  if (part != BARRIER_ARRIVE) ptx_effect(l, NULL, "barrier.cluster.wait.aligned", 0, NULL);
}
