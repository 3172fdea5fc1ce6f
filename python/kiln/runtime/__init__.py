"""Launching and tuning kernels."""

# ruff: noqa: I001
# The compiler needs the driver, and `jit` needs the compiler.

from .driver import driver
from .errors import InterpreterError, OutOfResources
from .jit import JITFunction, KernelInterface, MockTensor, TensorWrapper, reinterpret
from .autotuner import Autotuner, Config, Heuristics, autotune, heuristics

__all__ = [
    "Autotuner", "Config", "Heuristics", "InterpreterError", "JITFunction", "KernelInterface",
    "MockTensor", "OutOfResources", "TensorWrapper", "autotune", "driver", "heuristics",
    "reinterpret",
]  # fmt: skip
