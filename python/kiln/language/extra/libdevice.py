"""CUDA's mathematical functions, from Kiln's own library."""

from .._native import library_names

__getattr__ = library_names(__name__)
