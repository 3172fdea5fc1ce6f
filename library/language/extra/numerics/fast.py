"""The hardware's approximations, with no care for accuracy at the edges of their range."""

import kiln
import kiln.language as tl

from .coefficients import LN2, LOG2_10, LOG2_E
from .support import div, from_bits, mul, real, reals, to_bits


@kiln.jit
def approximate(operation: tl.constexpr, x):
    value = x
    tl.static_assert(value.dtype == tl.float32, "the fast functions take fp32")
    return tl._primitive(operation, value, flush=True)


@kiln.jit
def fast_dividef(x, y):
    x, y = reals(x, y)
    tl.static_assert(x.dtype == tl.float32, "the fast functions take fp32")
    return tl._primitive("div", x, y, approximate=True, flush=True)


@kiln.jit
def fast_sinf(x):
    return approximate("sin", x)


@kiln.jit
def fast_cosf(x):
    return approximate("cos", x)


@kiln.jit
def fast_tanf(x):
    return fast_dividef(fast_sinf(x), fast_cosf(x))


@kiln.jit
def fast_tanhf(x):
    value = x
    tl.static_assert(value.dtype == tl.float32, "the fast functions take fp32")
    return tl._primitive("tanh", value)


@kiln.jit
def fast_log2f(x):
    return approximate("log2", x)


@kiln.jit
def fast_logf(x):
    return mul(fast_log2f(x), LN2[1][0])


@kiln.jit
def fast_log10f(x):
    return mul(fast_log2f(x), 1 / LOG2_10[1][0])


@kiln.jit
def fast_expf(x):
    return approximate("exp2", mul(real(x), LOG2_E[1][0]))


@kiln.jit
def fast_exp10f(x):
    return approximate("exp2", mul(real(x), LOG2_10[1][0]))


@kiln.jit
def fast_powf(x, y):
    x, y = reals(x, y)
    return approximate("exp2", mul(fast_log2f(x), y))


@kiln.jit
def rcp64h(x):
    """The upper half of an fp64 reciprocal."""
    return from_bits(to_bits(div(1.0, real(x).to(tl.float64))) & -(1 << 32))
