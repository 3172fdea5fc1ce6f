// modules.c: Gluon's modules. Each chip's module has the names of the one before it too.
#include "lang/gl/gluon.h"

#define MODULE(name, includes)                                                                     \
  &(const BuiltinTable) { name, NULL, 0, includes }

const BuiltinTable *const gl_tables[] = {
    &named_layout_table,
    &amd_layout_table,
    &gluon_tensor_table,
    &shared_memory_table,
    &role_table,
    &scalar_dot_table,
    &warp_mma_table,
    &async_copy_table,
    &ampere_mbarrier_table,
    &warpgroup_table,
    &hopper_fence_table,
    &hopper_mbarrier_table,
    &cluster_table,
    &tma_table,
    &tma_rows_table,
    &tensor_memory_table,
    &tensor_core_table,
    &launch_control_table,
    &cdna_table,
    &cdna_copy_table,
    MODULE(GLUON ".amd.cdna3.async_copy", GLUON ".amd.cdna4.async_copy"),
    MODULE(GLUON, GLUON "._standard language.syntax language.tensors language.standard"),
    MODULE(GLUON "._core", GLUON),
    MODULE(GLUON "._layouts", GLUON),
    MODULE(GLUON "._math", GLUON),
    MODULE(GLUON ".amd._layouts", GLUON ".amd"),
    MODULE(GLUON ".extra", "language.extra"),
    MODULE(GLUON ".extra.libdevice", "language.extra.libdevice"),
    MODULE(GLUON ".nvidia", NULL),
    MODULE(GLUON ".nvidia.hopper.async_copy", GLUON ".nvidia.ampere.async_copy"),
    MODULE(GLUON ".nvidia.blackwell.mbarrier", GLUON ".nvidia.hopper.mbarrier"),
    &blackwell_fence_table,
    NULL,
};
