"""The language's builtins. These are declarations: src/lang implements them."""

# ruff: noqa: F401, F811

from __future__ import annotations

from ._aggregate import _aggregate, aggregate_replace
from ._constexpr import (
    _unwrap_if_constexpr,
    base_type,
    base_value,
    const,
    constexpr,
    constexpr_type,
    tuple,
)
from ._extern import extern_elementwise
from ._native import Handle, constant_native, library_names, native
from ._types import (
    bfloat16,
    block_type,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e4nv,
    float8e5,
    float8e5b16,
    float16,
    float32,
    float64,
    int1,
    int8,
    int16,
    int32,
    int64,
    pi32_t,
    pointer_type,
    tuple_type,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._annotations import Dtype, Shape, Value

__getattr__ = library_names(__name__)


TRITON_MAX_TENSOR_NUMEL = 1 << 20


class PropagateNan:
    """Whether `minimum`, `maximum` and `clamp` give NaN when an operand is NaN."""

    NONE = 0
    ALL = 0xFFFF


class tensor(Handle):
    """A tile or a scalar that exists at run time."""


class tensor_descriptor_base(Handle):
    """Moves whole blocks of a tensor, with `load`, `store` and their kin."""


class tensor_descriptor(tensor_descriptor_base):
    """A descriptor that also knows its tensor's `shape` and `strides`."""


class tensor_descriptor_type(Handle):
    """The `type` of a descriptor."""


def builtin(fn: Any) -> Any:
    """Lets kernels call a Python function. It gets `_semantic`, and constants as `constexpr`."""
    fn.__triton_builtin__ = True
    return fn


extern = builtin
_constexpr_to_value = _unwrap_if_constexpr


def is_builtin(fn: object) -> bool:
    return getattr(fn, "__triton_builtin__", False)


def must_use_result(x: Any, s: object = True) -> Any:
    """Marks a function whose result it is a mistake to drop. A string is the advice to give."""
    if isinstance(x, str):
        return lambda fn: must_use_result(fn, x)
    x._must_use_result = s
    return x


@constant_native
def get_int_dtype(bitwidth: int, signed: bool) -> Any:
    """The integer type of a width."""


@native
def range(
    arg1: Value,
    arg2: Value = None,
    step: Value = None,
    num_stages: int | None = None,
    loop_unroll_factor: int | None = None,
    disallow_acc_multi_buffer: bool = False,
    flatten: bool = False,
    warp_specialize: bool = False,
    disable_licm: bool = False,
) -> Any:
    """A run-time loop's range, with advice on how to compile the loop."""


@native
def static_range(arg1: int, arg2: int | None = None, step: int | None = None) -> Any:
    """A range whose loop is unrolled, so that its index is a constant."""


@native
def condition(arg1: Value, disable_licm: bool = False) -> Any:
    """A `while` loop's condition, with advice on how to compile the loop."""


@native
def slice(start: int | None, stop: int | None, step: int | None) -> Any:
    """A slice as a value."""


@native
def to_tensor(x: Value) -> Value:
    """Makes a run-time scalar of a constant."""


@native
def program_id(axis: Any) -> Value:
    """The index of this program along an axis of the grid."""


@native
def num_programs(axis: Any) -> Value:
    """The grid's extent along an axis."""


@native
def arange(start: int, end: int) -> Value:
    """The integers from `start` up to `end`, as int32."""


@native
def full(shape: Shape, value: Value, dtype: Dtype) -> Value:
    """A tile with one value everywhere."""


@native
def broadcast(input: Value, other: Value) -> Value:
    """Both tiles, stretched to their common shape."""


@native
def broadcast_to(input: Value, *shape: Any) -> Value:
    """Stretches dimensions of extent 1."""


@native
def trans(input: Value, *dims: Any) -> Value:
    """Permutes dimensions; by default it swaps the last two."""


@native
def permute(input: Value, *dims: Any) -> Value:
    """Reorders dimensions."""


@native
def cat(input: Value, other: Value, can_reorder: bool = False, dim: int = 0) -> Value:
    """Concatenates two tiles."""


@native
def join(a: Value, b: Value) -> Value:
    """Stacks two tiles along a new last dimension."""


@native
def split(a: Value) -> Value:
    """The two halves along a last dimension of extent 2."""


@native
def view(input: Value, *shape: Any) -> Value:
    """Reshapes, in any order of elements."""


@native
def item(input: Value) -> Value:
    """The only element of a tile, as a scalar."""


@native
def reshape(input: Value, *shape: Any, can_reorder: bool = False) -> Value:
    """The same elements in row-major order, in another shape."""


@native
def expand_dims(input: Value, axis: Any) -> Value:
    """Inserts dimensions of extent 1."""


@native
def cast(
    input: Value, dtype: Dtype, fp_downcast_rounding: str | None = None, bitcast: bool = False
) -> Value:
    """Converts to another type, or with `bitcast` keeps the bits."""


@native
def dot(
    input: Value,
    other: Value,
    acc: Value = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: Dtype | None = None,
) -> Value:
    """The matrix product, plus `acc`. Three-dimensional operands are batches."""


@native
def dot_scaled(
    lhs: Value,
    lhs_scale: Value,
    lhs_format: str,
    rhs: Value,
    rhs_scale: Value,
    rhs_format: str,
    acc: Value = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: Dtype = float32,
) -> Value:
    """The matrix product of operands in a microscaling format."""


@native
def load(
    pointer: Value,
    mask: Value = None,
    other: Value = None,
    boundary_check: Shape = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> Value:
    """Reads memory. Where `mask` is false it gives `other`, by default zero."""


@native
def load_tensor_descriptor(desc: Value, offsets: Any) -> Value:
    """Reads a descriptor's block at `offsets`."""


@native
def store_tensor_descriptor(desc: Value, offsets: Any, value: Value) -> None:
    """Writes a descriptor's block at `offsets`."""


@native
def store(
    pointer: Value,
    value: Value,
    mask: Value = None,
    boundary_check: Shape = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Writes memory where `mask` is true."""


@native
def make_block_ptr(
    base: Value, shape: Any, strides: Any, offsets: Any, block_shape: Shape, order: Shape
) -> Value:
    """A pointer to one block of a strided tensor."""


@native
def advance(base: Value, offsets: Any) -> Value:
    """Returns a block pointer moved by `offsets`."""


@native
def make_tensor_descriptor(
    base: Value, shape: Any, strides: Any, block_shape: Shape, padding_option: str = "zero"
) -> Value:
    """A descriptor through which whole blocks are loaded and stored."""


@native
def atomic_cas(
    pointer: Value, cmp: Value, val: Value, sem: str | None = None, scope: str | None = None
) -> Value:
    """Stores `val` where memory equals `cmp`; returns the old values."""


@native
def atomic_xchg(
    pointer: Value, val: Value, mask: Value = None, sem: str | None = None, scope: str | None = None
) -> Value:
    """Stores atomically; returns the old values."""


@native
def atomic_add(
    pointer: Value, val: Value, mask: Value = None, sem: str | None = None, scope: str | None = None
) -> Value:
    """Adds atomically; returns the old values."""


@native
def atomic_max(
    pointer: Value, val: Value, mask: Value = None, sem: str | None = None, scope: str | None = None
) -> Value:
    """Keeps the larger, atomically; returns the old values."""


@native
def atomic_min(
    pointer: Value, val: Value, mask: Value = None, sem: str | None = None, scope: str | None = None
) -> Value:
    """Keeps the smaller, atomically; returns the old values."""


@native
def atomic_and(
    pointer: Value, val: Value, mask: Value = None, sem: str | None = None, scope: str | None = None
) -> Value:
    """An atomic bitwise and; returns the old values."""


@native
def atomic_or(
    pointer: Value, val: Value, mask: Value = None, sem: str | None = None, scope: str | None = None
) -> Value:
    """An atomic bitwise or; returns the old values."""


@native
def atomic_xor(
    pointer: Value, val: Value, mask: Value = None, sem: str | None = None, scope: str | None = None
) -> Value:
    """An atomic exclusive or; returns the old values."""


@native
def where(condition: Value, x: Value, y: Value) -> Value:
    """`x` where the condition holds, else `y`. Both are evaluated."""


@native
def expect_zero(x: Value, mask: Value) -> Value:
    """Promises that `x` is zero where `mask` is true."""


@native
def add(x: Value, y: Value, sanitize_overflow: bool = True) -> Value:
    """`x + y`."""


@native
def sub(x: Value, y: Value, sanitize_overflow: bool = True) -> Value:
    """`x - y`."""


@native
def mul(x: Value, y: Value, sanitize_overflow: bool = True) -> Value:
    """`x * y`."""


@native
def minimum(x: Value, y: Value, propagate_nan: int = PropagateNan.NONE) -> Value:
    """The smaller of each pair. By default a NaN loses to a number."""


@native
def maximum(x: Value, y: Value, propagate_nan: int = PropagateNan.NONE) -> Value:
    """The larger of each pair. By default a NaN loses to a number."""


@native
def clamp(x: Value, min: Value, max: Value, propagate_nan: int = PropagateNan.NONE) -> Value:
    """Limits each element to a range."""


@native
def reduce(input: Value, axis: Any, combine_fn: Any, keep_dims: bool = False) -> Value:
    """Folds an axis, or all with None, by an associative and commutative jit function."""


@native
def associative_scan(input: Value, axis: Any, combine_fn: Any, reverse: bool = False) -> Value:
    """The inclusive prefixes along an axis, by an associative jit function."""


@native
def histogram(input: Value, num_bins: int, mask: Value = None) -> Value:
    """Counts the elements that equal each of 0 to `num_bins - 1`."""


@native
def gather(src: Value, index: Value, axis: Any) -> Value:
    """Picks elements along an axis by index."""


@native
def map_elementwise(scalar_fn: Any, *args: Any, pack: int = 1) -> Value:
    """Applies a jit function of scalars to each element."""


@native
def debug_barrier() -> None:
    """Waits for all the program's threads."""


@native
def multiple_of(input: Value, values: Any) -> Value:
    """Promises that each contiguous run starts at a multiple of `values`."""


@native
def max_contiguous(input: Value, values: Any) -> Value:
    """Promises runs of `values` consecutive integers."""


@native
def max_constancy(input: Value, values: Any) -> Value:
    """Promises runs of `values` equal elements."""


@native
def assume(cond: Value) -> None:
    """Promises that a condition holds."""


@native
def static_print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    """Prints while the kernel is compiled."""


@native
def static_assert(cond: Value, msg: str = "") -> None:
    """Fails the compilation unless a constant is true."""


@native
def device_print(prefix: str, *args: Any, hex: bool = False) -> None:
    """Prints each element while the kernel runs."""


@native
def device_assert(cond: Value, msg: str = "", mask: Value = None) -> None:
    """Stops the kernel if the condition is false. It needs the `debug` option."""


@native
def inline_asm_elementwise(
    asm: str, constraints: str, args: Value, dtype: Any, is_pure: bool, pack: int
) -> Value:
    """Applies PTX text to `pack` elements at a time."""
