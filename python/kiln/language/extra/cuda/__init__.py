"""Special registers and instructions of NVIDIA's chips."""

from ..._native import library_names
from . import libdevice

__all__ = ["libdevice"]
__getattr__ = library_names(__name__)
