// other_chips.c: the names of Gluon that Kiln does not implement. A file that serves several chips
// imports them all, so they exist; calling one is an error.
#include "lang/gl/gluon.h"

static Object *refuse(Evaluator *ev, const Call *call) {
  REJECT(ev, "Kiln cannot compile %s for %s", call->name, ev->kernel->chip->name);
}

#define ABSENT(name)                                                                               \
  { #name "(*args, **kwargs)", refuse, 0 }
#define MODULE(name, includes, ...)                                                                \
  &(const BuiltinTable) { GLUON name, BUILTINS(((const Builtin[]){__VA_ARGS__})), includes }

const BuiltinTable *const other_chip_tables[] = {
    MODULE(".amd", NULL, ABSENT(slice), ABSENT(warp_pipeline_stage)),
    MODULE(".amd.cdna3", NULL, ABSENT(scaled_upcast)),
    MODULE(".amd.cdna4", GLUON ".amd.cdna3", ABSENT(mfma_scaled), ABSENT(get_mfma_scale_layout),
           ABSENT(compute_efficient_padded_shared_layout)),
    MODULE(".amd.rdna3", NULL, ABSENT(wmma)),
    MODULE(".amd.rdna4", NULL, ABSENT(wmma)),
    MODULE(".amd.gfx1250", NULL, ABSENT(wmma), ABSENT(wmma_scaled), ABSENT(scaled_upcast),
           ABSENT(get_wmma_scale_layout), ABSENT(buffer_load), ABSENT(buffer_store),
           ABSENT(PartitionedSharedLayout), ABSENT(make_partitioned_dot_layouts)),
    MODULE(".amd.gfx1250.async_copy", NULL, ABSENT(global_to_shared), ABSENT(shared_to_global),
           ABSENT(commit_group), ABSENT(wait_group), ABSENT(mbarrier_arrive)),
    MODULE(".amd.gfx1250.cluster", NULL, ABSENT(arrive), ABSENT(wait)),
    MODULE(".amd.gfx1250.mbarrier", NULL, ABSENT(MBarrierLayout), ABSENT(init), ABSENT(wait),
           ABSENT(arrive)),
    MODULE(".amd.gfx1250.tdm", NULL, ABSENT(tensor_descriptor), ABSENT(tensor_descriptor_type),
           ABSENT(make_tensor_descriptor), ABSENT(update_tensor_descriptor), ABSENT(async_load),
           ABSENT(async_store), ABSENT(async_wait), ABSENT(async_gather), ABSENT(async_scatter),
           ABSENT(prefetch)),
    NULL,
};
