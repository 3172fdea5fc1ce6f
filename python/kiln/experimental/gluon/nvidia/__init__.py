"""What the host makes for NVIDIA's chips."""

from . import blackwell, hopper

__all__ = ["blackwell", "hopper"]
