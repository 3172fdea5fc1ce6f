"""Another name for `extra.libdevice`."""

from ..._native import library_names

__getattr__ = library_names(__name__)
