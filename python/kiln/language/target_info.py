"""Questions about the chip that a kernel is compiled for."""

from __future__ import annotations

from ._native import constant_native, library_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__ = library_names(__name__)


def current_target() -> Any:
    from ..runtime.driver import driver

    return driver.active.get_current_target()


current_target.__triton_builtin__ = True  # type: ignore[attr-defined]


@constant_native
def is_cuda() -> Any:
    """Whether the chip is NVIDIA's."""


@constant_native
def is_hip() -> Any:
    """Whether the chip is AMD's."""


@constant_native
def cuda_capability_geq(major: int, minor: int = 0) -> Any:
    """Whether the chip is NVIDIA's, and of at least this compute capability."""
