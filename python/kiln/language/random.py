"""Counter-based random numbers (Philox 4x32)."""

from __future__ import annotations

from ._native import library_names, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._annotations import Value

__getattr__ = library_names(__name__)


@native
def philox_impl(
    c0: Value, c1: Value, c2: Value, c3: Value, k0: Value, k1: Value, n_rounds: int = 10
) -> Value:
    """Philox's rounds on four counters and two keys."""


@native
def philox(seed: Value, c0: Value, c1: Value, c2: Value, c3: Value, n_rounds: int = 10) -> Value:
    """Four random words for a seed and four counters."""


@native
def randint(seed: Value, offset: Value, n_rounds: int = 10) -> Value:
    """A random 32-bit word for each offset."""


@native
def randint4x(seed: Value, offset: Value, n_rounds: int = 10) -> Value:
    """Four random 32-bit words for each offset."""


@native
def uint_to_uniform_float(x: Value) -> Value:
    """Maps random words to floats in [0, 1)."""


@native
def rand(seed: Value, offset: Value, n_rounds: int = 10) -> Value:
    """A uniform float in [0, 1) for each offset."""


@native
def rand4x(seed: Value, offsets: Any, n_rounds: int = 10) -> Value:
    """Four uniform floats in [0, 1) for each offset."""


@native
def pair_uniform_to_normal(u1: Value, u2: Value) -> Value:
    """Two normal floats from two uniform ones."""


@native
def randn(seed: Value, offset: Value, n_rounds: int = 10) -> Value:
    """A standard normal float for each offset."""


@native
def randn4x(seed: Value, offset: Value, n_rounds: int = 10) -> Value:
    """Four standard normal floats for each offset."""
