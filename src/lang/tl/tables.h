// tables.h: the builtins that each file of this folder defines.
//
// The module `language.tensors` holds those that Triton and Gluon share.
#ifndef KILN_LANG_TL_TABLES_H
#define KILN_LANG_TL_TABLES_H

#include "lang/builtin.h"

extern const BuiltinTable access_table, atomic_table, block_pointer_table, broadcast_table,
    cast_table, creation_table, cuda_table, debug_table, descriptor_table, dot_table, dtype_table,
    index_table, map_table, math_table, operator_table, program_table, reduce_table, shape_table,
    target_info_table;

#endif
