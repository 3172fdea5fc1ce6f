"""What the host makes for Hopper."""

from __future__ import annotations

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
    ) -> None:
        if not isinstance(layout, NVMMASharedLayout):
            raise tensor_descriptor.InvalidDescriptor("the layout must be an NVMMASharedLayout")
        self.layout = layout
        super().__init__(base, shape, strides, block_shape, padding)

    @staticmethod
    def from_tensor(  # type: ignore[override]
        tensor: Any, block_shape: Sequence[int], layout: NVMMASharedLayout, padding: str = "zero"
    ) -> TensorDescriptor:
        view = as_tensor(tensor)
        return TensorDescriptor(tensor, view.shape, view.stride(), block_shape, layout, padding)
