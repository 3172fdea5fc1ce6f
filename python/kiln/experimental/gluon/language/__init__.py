"""Gluon's language. Whatever is not declared here is the front end's, under the same name."""

# ruff: noqa: F401, I001

from kiln.language._native import library_names as _library_names
from kiln.language.core import (
    _unwrap_if_constexpr, aggregate_replace, base_type, base_value, bfloat16, block_type, const,
    constexpr, dtype,
    float16, float32, float64, float8e4b15, float8e4b8, float8e4nv, float8e5, float8e5b16, int1,
    int16, int32, int64, int8, pointer_type, static_assert, static_print, static_range, tensor,
    tuple, tuple_type, uint16, uint32, uint64, uint8, void,
)  # fmt: skip

from .._modules import add_front_end_modules as _add_front_end_modules
from . import amd, extra, nvidia
from ._core import (
    allocate_shared_memory, arange, bank_conflicts, barrier, convert_layout, distributed_type,
    dot_fma, first_program, full, likely, num_ctas, num_warps, program_step, set_auto_layout,
    set_options, shared_memory_descriptor, shared_memory_descriptor_type, thread_barrier,
    to_linear_layout, warp_specialize,
)  # fmt: skip
from ._layouts import (
    AutoLayout, BlockedLayout, CoalescedLayout, DistributedLayout, DistributedLinearLayout,
    DotOperandLayout, NVMMADistributedLayout, NVMMASharedLayout, PaddedSharedLayout, SharedLayout,
    SharedLinearLayout, SliceLayout, SwizzledSharedLayout,
)  # fmt: skip

__getattr__ = _library_names(__name__)

_add_front_end_modules(__name__, "_math", "_standard")
