// cluster.c: reaching the shared memory of the other blocks of a cluster.
#include "target/nvidia/nvidia.h"

// A block's window is contiguous, so one mapped address serves with any constant added.
static Term *remote_address(Lowering *l, Term *address, Term *block) {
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
