"""What the host makes for Blackwell."""

from .hopper import TensorDescriptor

__all__ = ["TensorDescriptor"]
