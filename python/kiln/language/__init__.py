"""The tile language. Its functions can only be called in a kernel."""

# ruff: noqa: F401, I001

from . import core, extra, math, random, standard, target_info
from ._native import library_names as _library_names
from ._types import type_from_signature as _type_from_signature
from .core import (
    PropagateNan, TRITON_MAX_TENSOR_NUMEL, add, advance, aggregate_replace, arange,
    associative_scan, assume, atomic_add, atomic_and, atomic_cas, atomic_max, atomic_min, atomic_or,
    atomic_xchg, atomic_xor, bfloat16, block_type, broadcast, broadcast_to, cast, cat, clamp,
    condition, const, constexpr, constexpr_type, debug_barrier, device_assert, device_print, dot,
    dot_scaled, dtype, expand_dims, expect_zero, float16, float32, float64, float8e4b15, float8e4b8,
    float8e4nv, float8e5, float8e5b16, full, gather, histogram, inline_asm_elementwise, int1, int16,
    int32, int64, int8, item, join, load, load_tensor_descriptor, make_block_ptr,
    make_tensor_descriptor, map_elementwise, max_constancy, max_contiguous, maximum, minimum, mul,
    multiple_of, num_programs, permute, pi32_t, pointer_type, program_id, range, reduce, reshape,
    slice, split, static_assert, static_print, static_range, store, store_tensor_descriptor, sub,
    tensor, tensor_descriptor, tensor_descriptor_type, to_tensor, trans, tuple, tuple_type, uint16,
    uint32, uint64, uint8, view, void, where,
)  # fmt: skip
from .math import (
    abs, ceil, cos, div_rn, erf, exp, exp2, fdiv, floor, fma, log, log2, rsqrt, sin, sqrt, sqrt_rn,
    umulhi,
)  # fmt: skip
from .random import (
    pair_uniform_to_normal, philox, philox_impl, rand, rand4x, randint, randint4x, randn, randn4x,
    uint_to_uniform_float,
)  # fmt: skip
from .standard import (
    argmax, argmin, bitonic_merge, cdiv, cumprod, cumsum, flip, interleave, max, min, ravel,
    reduce_or, sigmoid, softmax, sort, squeeze, sum, swizzle2d, topk, unsqueeze, xor_sum, zeros,
    zeros_like,
)  # fmt: skip

_experimental_tensor_descriptor = tensor_descriptor

__all__ = [name for name in dir() if not name.startswith("_")]
__getattr__ = _library_names(__name__)


def str_to_ty(name: str, c: object = None) -> object:
    """The type that a signature's text stands for."""
    return constexpr_type(c) if name == "constexpr" else _type_from_signature(name)
