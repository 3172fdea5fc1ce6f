"""Kiln compiles tile kernels for GPUs. This package has the interface of `triton`."""

# ruff: noqa: I001
# `runtime` must come before `compiler`, which imports a part of it. What is imported here keeps to
# the standard library's built-in modules, such as `_collections`: the others take longer than Kiln.

from __future__ import annotations

from . import _kiln, knobs, language, runtime, compiler, backends, tools, _bridge
from ._alias import TRITON_VERSION, install
from .compiler import CompilationError, compile
from .errors import KernelFault, TritonError
from .language.core import _aggregate as aggregate, must_use_result
from .runtime import (
    Config, InterpreterError, JITFunction, KernelInterface, MockTensor, OutOfResources,
    TensorWrapper, autotune, heuristics, reinterpret,
)  # fmt: skip
from .runtime._allocation import set_allocator
from .runtime._async_compile import AsyncCompileMode, FutureKernel
from .runtime.device_array import to_device
from .runtime.jit import constexpr_function, jit
from .runtime.storage import register_buffer

__all__ = [
    "AsyncCompileMode", "CompilationError", "Config", "FutureKernel", "InterpreterError",
    "JITFunction", "KernelFault", "KernelInterface", "MockTensor", "OutOfResources",
    "TensorWrapper", "TritonError", "aggregate", "autotune", "backends", "cdiv", "compile",
    "compiler", "constexpr_function", "heuristics", "install", "jit", "knobs", "language",
    "must_use_result", "next_power_of_2", "register_buffer", "reinterpret", "runtime",
    "set_allocator", "to_device", "tools",
]  # fmt: skip

# Libraries read `__version__` to learn which of Triton's features they may use.
__version__ = TRITON_VERSION
kiln_version = _kiln.version

_kiln.connect(_bridge, JITFunction.run)


def cdiv(x: int, y: int) -> int:
    """The quotient, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: int) -> int:
    """The smallest power of 2 that is at least `n`, or 0 for 0."""
    return 1 << int(n - 1).bit_length() if n > 0 else 0


# Kernels may call both. They stay plain functions, since grids are computed with them.
language.core.builtin(cdiv)
language.core.builtin(next_power_of_2)


def __getattr__(name: str) -> object:
    """Imports the modules that most programs do without."""
    if name not in ("testing", "experimental", "mosaic", "attention", "_C"):
        raise AttributeError(f"module 'kiln' has no attribute {name!r}")
    from importlib import import_module

    return import_module(f"kiln.{name}")
