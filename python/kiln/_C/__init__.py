"""The little of Triton's native module that PyTorch uses."""

from . import libtriton

__all__ = ["libtriton"]
