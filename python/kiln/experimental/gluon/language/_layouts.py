"""Layouts. Each class's docstring opens with its fields; src/lang/gl gives them their meaning."""

from __future__ import annotations

from kiln.language._native import Native, Record, front_end_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def _constructor(name: str) -> Native:
    return Native(front_end_name(__name__, name), needs_kernel=False)


class _Layout(Record):
    def format_tensor_view(self, shape: Sequence[int]) -> str:
        """A table of a tensor of this shape that says where each element is."""
        return self._view("format_tensor_view", shape)

    def format_hardware_view(self, shape: Sequence[int]) -> str:
        """The elements of a tensor of this shape, listed by warp and register, or by offset."""
        return self._view("format_hardware_view", shape)

    def _view(self, method: str, shape: Sequence[int]) -> str:
        return _constructor(f"DistributedLayout.{method}")(self, shape)


class DistributedLayout(_Layout):
    """Says which register of which thread holds each element of a tensor."""


class SharedLayout(_Layout):
    """Says where each element of a buffer lies in shared memory."""


class AutoLayout(DistributedLayout):
    """`()`

    Follows from how the tensor is used.
    """


class CoalescedLayout(DistributedLayout):
    """`()`

    Follows from the addresses of the tensor's loads and stores.
    """


class BlockedLayout(DistributedLayout):
    """`(size_per_thread, threads_per_warp, warps_per_cta, order, cga_layout=None)`

    A block for each thread, tiled over lanes and then warps. `order` starts with the fastest.
    """


class SliceLayout(DistributedLayout):
    """`(dim, parent)`

    The parent's layout once dimension `dim` is reduced away.
    """


class DistributedLinearLayout(DistributedLayout):
    """`(reg_bases, lane_bases, warp_bases, block_bases, shape)`

    The coordinates that each bit of a register, lane, warp and block number stands for.
    """


class DotOperandLayout(DistributedLayout):
    """`(operand_index, parent, k_width)`

    An operand of a product whose accumulator has the layout `parent`.
    """


class NVMMADistributedLayout(DistributedLayout):
    """`(version, warps_per_cta, instr_shape, cga_layout=None)`

    The accumulator of `mma_v2` (version [2, 0]) or of `warpgroup_mma` ([3, 0]).
    """


class NVMMASharedLayout(SharedLayout):
    """`(swizzle_byte_width, element_bitwidth, rank=2, transposed=False, fp4_padded=False,
    cga_layout=None)`

    What the copy engine writes and the tensor cores read.
    """

    get_default_for = _constructor("NVMMASharedLayout.get_default_for")


class SwizzledSharedLayout(SharedLayout):
    """`(vec, per_phase, max_phase, order, cga_layout=None)`

    Units of `vec` elements, XORed with `row // per_phase % max_phase`.
    """


class PaddedSharedLayout(SharedLayout):
    """`(interval_padding_pairs, offset_bases, block_bases, shape)`

    A linear layout with a gap after each interval. A `cga_layout` may stand for `block_bases`.
    """

    with_identity_for = _constructor("PaddedSharedLayout.with_identity_for")


class SharedLinearLayout(SharedLayout):
    """`(offset_bases, block_bases=(), alignment=16)`

    The coordinates that each bit of an offset and of a block number stands for.
    """


def warps_per_cta(layout: DistributedLayout, shape: Sequence[int]) -> list[int]:
    """How many warps share each dimension."""
    if isinstance(layout, (SliceLayout, DotOperandLayout)):
        return warps_per_cta(layout.parent, shape)
    if not isinstance(layout, DistributedLinearLayout):
        return list(layout.warps_per_cta)
    dims = [next((d for d, step in enumerate(basis) if step), 0) for basis in layout.warp_bases]
    return [1 << dims.count(d) for d in range(len(shape))]
