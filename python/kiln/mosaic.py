"""Conveniences over Gluon, for kernels to call. They are written in the tile language."""

from .language._native import library_names

_kiln_name = "mosaic"
__getattr__ = library_names(__name__)
