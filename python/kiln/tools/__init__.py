"""Helpers for the code that launches kernels."""

from . import tensor_descriptor

__all__ = ["tensor_descriptor"]
