"""The decorator for Gluon's functions."""

from __future__ import annotations

from kiln import constexpr_function
from kiln.compiler import ASTSource as GluonASTSource
from kiln.runtime.jit import JITFunction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__all__ = ["GluonASTSource", "GluonJITFunction", "constexpr_function", "jit"]


class GluonJITFunction(JITFunction):
    """A function in Gluon: a kernel to launch, or a helper for kernels to call."""

    def is_gluon(self) -> bool:
        return True


def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Marks a function as written in Gluon. The options are those of `kiln.jit`."""
    if fn is None:
        return lambda fn: GluonJITFunction(fn, **options)
    return GluonJITFunction(fn, **options)
