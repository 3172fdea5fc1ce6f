"""Gluon's own builtins. These are declarations: src/lang/gl implements them."""

from __future__ import annotations

from kiln.language._native import Handle, Record, constant_native, library_names, native
from kiln.language.core import aggregate_replace, builtin, tuple_type  # noqa: F401

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = library_names(__name__)


class shared_memory_descriptor(Handle):
    """A buffer in shared memory, or a view of one."""


class shared_memory_descriptor_type(Record):
    """`(element_ty, shape, layout, alloc_shape)`"""


@native
def arange(start: Any, end: Any, layout: Any = None) -> Any:
    """The integers from `start` up to `end`."""


@native
def full(shape: Any, value: Any, dtype: Any, layout: Any = None) -> Any:
    """A tensor that holds `value` everywhere."""


@native
def convert_layout(value: Any, layout: Any, assert_trivial: Any = False) -> Any:
    """The tensor in another layout. `assert_trivial` refuses to move data between threads."""


@native
def set_auto_layout(value: Any, layout: Any) -> Any:
    """Settles the layout of a tensor that has an `AutoLayout`."""


@native
def allocate_shared_memory(
    element_ty: Any, shape: Any, layout: Any, value: Any = None, *, auto_sync: Any = True
) -> Any:
    """A buffer. Dimensions before those of the layout count slots, which `index` picks.

    Without `auto_sync`, ordering the buffer's accesses against each other is left to the author.
    """


@native
def warp_specialize(
    functions_and_args: Any, worker_num_warps: Any, worker_num_regs: Any = None
) -> Any:
    """Runs the first function on the kernel's warps, and each other on warps of its own."""


@native
def num_warps() -> Any:
    """How many warps run this code."""


@native
def set_options(
    *,
    num_warps: Any = None,
    maxnreg: Any = None,
    shared_budget: Any = None,
    resident_blocks: Any = None,
) -> Any:
    """As a kernel's first statement, overrides these options of every launch.

    Conversions go in more rounds rather than take shared memory beyond `shared_budget` bytes.
    With `resident_blocks`, a launch may start only that many blocks on each multiprocessor.
    """


@native
def first_program() -> Any:
    """The number of a resident block's first program. Programs count along axis 0 first."""


@native
def program_step() -> Any:
    """What takes a resident block from the number of one of its programs to that of the next."""


@native
def likely(condition: Any) -> Any:
    """As the test of an `if` in a loop, has the branch's invariant work done before the loop."""


@native
def num_ctas() -> Any:
    """How many blocks make one program."""


@native
def thread_barrier() -> Any:
    """Waits for all the warps that run this code."""


@native
def barrier(*, cluster: Any = False) -> Any:
    """Waits for all the warps that run this code, or for the whole cluster."""


@native
def dot_fma(a: Any, b: Any, acc: Any) -> Any:
    """`a @ b + acc` without the tensor cores."""


@native
def distributed_type(element_ty: Any, shape: Any, layout: Any) -> Any:
    """The type of a tensor with a layout."""


@constant_native
def to_linear_layout(layout: Any, shape: Any) -> Any:
    """What a layout means for a shape, as bases."""


@native
def bank_conflicts(distr_ty: Any, shared_ty: Any) -> Any:
    """How many passes beyond the first a warp's access to such a buffer takes."""
