"""Functions beyond the portable language."""

from .._native import library_names
from . import cuda, libdevice

__all__ = ["cuda", "libdevice"]
__getattr__ = library_names(__name__)
