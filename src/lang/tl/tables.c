// tables.c: how the modules of `kiln.language` are put together.
#include "lang/tl/tables.h"

#define ALIAS(module, includes) (&(const BuiltinTable){module, NULL, 0, includes})

const BuiltinTable *const tl_tables[] = {
    &access_table,
    &atomic_table,
    &block_pointer_table,
    &broadcast_table,
    &cast_table,
    &creation_table,
    &cuda_table,
    &debug_table,
    &descriptor_table,
    &dot_table,
    &dtype_table,
    &index_table,
    &map_table,
    &math_table,
    &operator_table,
    &program_table,
    &reduce_table,
    &shape_table,
    &target_info_table,
    ALIAS("language", "language.tensors language.syntax language.standard language.random "
                      "language.scaled language.older"),
    ALIAS("language.standard", "language.tensors language.sorting"),
    ALIAS("language.core", "language"),
    ALIAS("language.math", "language.tensors"),
    ALIAS("language.extra.cuda.libdevice", "language.extra.libdevice"),
    ALIAS("language.extra.cuda.gdc", "language.extra.cuda"),
    ALIAS("language.extra.cuda.utils", "language.extra.cuda"),
    NULL,
};
