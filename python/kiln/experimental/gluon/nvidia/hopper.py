"""What the host makes for Hopper."""

from __future__ import annotations

from kiln.errors import InvalidValue
from kiln.runtime.tensors import as_tensor
from kiln.tools import tensor_descriptor

from ..language import NVMMASharedLayout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


class TensorDescriptor(tensor_descriptor.TensorDescriptor):
    """A descriptor that also says how its block is laid out in shared memory."""

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        layout: NVMMASharedLayout,
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> None:
        if not isinstance(layout, NVMMASharedLayout):
            raise InvalidValue("the layout must be an NVMMASharedLayout")
        self.layout = layout
        super().__init__(base, shape, strides, block_shape, padding, round_f32_to_tf32)

    @staticmethod
    def from_tensor(  # type: ignore[override]
        tensor: Any,
        block_shape: Sequence[int],
        layout: NVMMASharedLayout,
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> TensorDescriptor:
        view = as_tensor(tensor)
        return TensorDescriptor(
            tensor, view.shape, view.stride(), block_shape, layout, padding, round_f32_to_tf32
        )


class TensorDescriptorIm2Col(TensorDescriptor):
    """A batch of images, channels last, from which a load takes a run of pixels as rows.

    `block_shape` is pixels by channels. The walk covers each image from `pixel_box_lower_corner` to
    its last pixel plus `pixel_box_upper_corner`, in steps of `element_strides`.
    """

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        layout: NVMMASharedLayout,
        padding: str = "zero",
        *,
        element_strides: Sequence[int] | None = None,
        pixel_box_lower_corner: Sequence[int] = (),
        pixel_box_upper_corner: Sequence[int] = (),
    ) -> None:
        self.element_strides = element_strides or [1] * len(shape)
        self.pixel_box_lower_corner = pixel_box_lower_corner
        self.pixel_box_upper_corner = pixel_box_upper_corner
        spatial = len(shape) - 2
        corners = {len(pixel_box_lower_corner), len(pixel_box_upper_corner)}
        if spatial < 1 or corners != {spatial} or len(self.element_strides) != len(shape):
            raise InvalidValue(
                "im2col needs 3 to 5 dimensions, an element stride for each, "
                "and both corners for all but the first and the last"
            )
        super().__init__(base, shape, strides, block_shape, layout, padding)

    @staticmethod
    def from_tensor(  # type: ignore[override]
        tensor: Any,
        block_shape: Sequence[int],
        layout: NVMMASharedLayout,
        padding: str = "zero",
        **walk: Any,
    ) -> TensorDescriptorIm2Col:
        view = as_tensor(tensor)
        return TensorDescriptorIm2Col(
            tensor, view.shape, view.stride(), block_shape, layout, padding, **walk
        )
