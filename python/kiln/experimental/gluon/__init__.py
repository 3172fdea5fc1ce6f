"""Gluon: the tile language with every layout, buffer and barrier written out."""

from kiln import aggregate, constexpr_function, must_use_result

from . import amd, language, nvidia
from ._runtime import GluonJITFunction, jit

__all__ = [
    "GluonJITFunction", "aggregate", "amd", "constexpr_function", "jit", "language",
    "must_use_result", "nvidia",
]  # fmt: skip
