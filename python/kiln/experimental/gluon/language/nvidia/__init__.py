"""What only NVIDIA's chips have."""

from . import ampere, blackwell, hopper

__all__ = ["ampere", "blackwell", "hopper"]
