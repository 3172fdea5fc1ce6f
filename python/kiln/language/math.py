"""Elementwise functions. `extra.libdevice` has many more."""

from __future__ import annotations

from ._native import library_names, native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._annotations import Value

__getattr__ = library_names(__name__)


@native
def umulhi(x: Value, y: Value) -> Value:
    """The high half of the unsigned product."""


@native
def exp(x: Value) -> Value:
    """e to the power of `x`, approximately."""


@native
def exp2(x: Value) -> Value:
    """2 to the power of `x`, approximately."""


@native
def log(x: Value) -> Value:
    """The natural logarithm."""


@native
def log2(x: Value) -> Value:
    """The logarithm to base 2."""


@native
def cos(x: Value) -> Value:
    """The cosine."""


@native
def sin(x: Value) -> Value:
    """The sine."""


@native
def sqrt(x: Value) -> Value:
    """The square root, approximately."""


@native
def sqrt_rn(x: Value) -> Value:
    """The square root, correctly rounded."""


@native
def rsqrt(x: Value) -> Value:
    """The square root's reciprocal, approximately."""


@native
def abs(x: Value) -> Value:
    """The magnitude."""


@native
def fdiv(x: Value, y: Value, ieee_rounding: bool = False) -> Value:
    """The quotient: approximate, or with `ieee_rounding` correctly rounded."""


@native
def div_rn(x: Value, y: Value) -> Value:
    """The quotient, correctly rounded."""


@native
def erf(x: Value) -> Value:
    """The error function."""


@native
def floor(x: Value) -> Value:
    """Rounds down."""


@native
def ceil(x: Value) -> Value:
    """Rounds up."""


@native
def fma(x: Value, y: Value, z: Value) -> Value:
    """`x * y + z`, rounded once."""
