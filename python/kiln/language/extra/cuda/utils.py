"""Another name for `extra.cuda`."""

from ..._native import library_names

__getattr__ = library_names(__name__)
