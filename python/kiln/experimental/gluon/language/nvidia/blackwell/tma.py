"""Hopper's copies by the copy engine, and those of single rows."""

# ruff: noqa: F401

from kiln.language._native import library_names

from ..hopper.tma import (
    tensor_descriptor,
    tensor_descriptor_im2col,
    tensor_descriptor_im2col_type,
    tensor_descriptor_type,
)  # fmt: skip

__getattr__ = library_names(__name__)
