"""Compiling a kernel without launching it."""

from .compiler import ASTSource, CompiledKernel, LazyDict, compile, make_backend, max_shared_mem
from .errors import CompilationError

__all__ = [
    "ASTSource",
    "CompilationError",
    "CompiledKernel",
    "LazyDict",
    "compile",
    "make_backend",
    "max_shared_mem",
]
