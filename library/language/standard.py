"""The functions of `kiln.language` that are best written in the language itself.

Arguments named `axis`, `dim` or `keep_dims` are known at compile time.
"""

import kiln
import kiln.language as tl

# Small helpers.


@kiln.jit
def cdiv(x, div):
    return (x + (div - 1)) // div


@kiln.jit
def _is_power_of_two(i):
    return i > 0 and i & (i - 1) == 0


@kiln.jit
def sigmoid(x):
    return 1 / (1 + tl.exp(-x))


@kiln.jit
def softmax(x, dim=None, keep_dims=False, ieee_rounding=False):
    """The result has the shape of `x` whatever `keep_dims` says."""
    along: tl.constexpr = 0 if dim is None else dim
    weights = tl.exp(x - max(x, along, keep_dims=True))
    return tl.fdiv(weights, sum(weights, along, keep_dims=True), ieee_rounding)


@kiln.jit
def swizzle2d(i, j, size_i, size_j, size_g):
    """Where the (i, j)th step of a row-major walk lands if bands of `size_g` rows go by column."""
    step = i * size_j + j
    band_steps = size_g * size_j
    top = step // band_steps * size_g
    height = tl.minimum(size_i - top, size_g)
    inside = step % band_steps
    return top + inside % height, inside // height


@kiln.jit
def _square_and_multiply(base, exponent):
    power = tl.full((), 1, base.dtype)
    if exponent < 0:
        return tl.where(tl.abs(base) == 1, tl.where(exponent & 1 == 1, base, power), 0)
    while exponent != 0:
        power = tl.where(exponent & 1 == 1, power * base, power)
        exponent = exponent >> 1
        base = base * tl.where(exponent != 0, base, 1)
    return power


@kiln.jit
def _integer_power(base, exponent):
    """With a negative exponent, the result is rounded toward zero."""
    return tl.map_elementwise(_square_and_multiply, base, exponent)


# Shapes.


@kiln.jit
def zeros(shape, dtype):
    return tl.full(shape, 0, dtype)


@kiln.jit
def zeros_like(input):
    return tl.full(input.shape, 0, input.dtype)


@kiln.jit
def ravel(x, can_reorder=False):
    return tl.reshape(x, [x.numel], can_reorder=can_reorder)


@kiln.jit
def interleave(a, b):
    pairs = tl.join(a, b)
    if len(pairs.shape) > 1:
        pairs = tl.reshape(pairs, pairs.shape[:-2] + (2 * pairs.shape[-2],))
    return pairs


@kiln.jit
def squeeze(x, dim: tl.constexpr):
    tl.static_assert(x.shape[dim] == 1, "squeeze needs a dimension of extent 1")
    at: tl.constexpr = dim % len(x.shape)
    return tl.reshape(x, x.shape[:at] + x.shape[at + 1 :])


@kiln.jit
def unsqueeze(x, dim: tl.constexpr):
    return tl.reshape(x, x.shape[:dim] + (1,) + x.shape[dim:])


# Reductions and scans.


@kiln.jit
def _sum_combine(a, b):
    return a + b


@kiln.jit
def _prod_combine(a, b):
    return a * b


@kiln.jit
def _xor_combine(a, b):
    return a ^ b


@kiln.jit
def _or_combine(a, b):
    return a | b


@kiln.jit
def _elementwise_max(a, b):
    return tl.maximum(a, b)


@kiln.jit
def _elementwise_min(a, b):
    return tl.minimum(a, b)


@kiln.jit
def _larger_then_earlier(a, a_at, b, b_at):
    wins = (a > b) | ((a == b) & (a_at < b_at))
    return tl.where(wins, a, b), tl.where(wins, a_at, b_at)


@kiln.jit
def _smaller_then_earlier(a, a_at, b, b_at):
    wins = (a < b) | ((a == b) & (a_at < b_at))
    return tl.where(wins, a, b), tl.where(wins, a_at, b_at)


@kiln.jit
def _as_summand(x, dtype):
    if dtype is not None:
        x = x.to(dtype)
    elif x.dtype.is_int() and x.dtype.primitive_bitwidth < 32:
        x = x.to(tl.int32 if x.dtype.is_int_signed() else tl.uint32)
    return x


@kiln.jit
def _at_least_32_bits(x):
    if x.dtype.primitive_bitwidth < 32:
        x = x.to(tl.float32 if x.dtype.is_floating() else tl.int32)
    return x


@kiln.jit
def sum(input, axis=None, keep_dims=False, dtype: tl.constexpr = None):
    return tl.reduce(_as_summand(input, dtype), axis, _sum_combine, keep_dims)


@kiln.jit
def xor_sum(input, axis=None, keep_dims=False):
    tl.static_assert(input.dtype.is_int(), "xor_sum needs integers")
    return tl.reduce(input, axis, _xor_combine, keep_dims)


@kiln.jit
def reduce_or(input, axis=None, keep_dims=False):
    tl.static_assert(input.dtype.is_int(), "reduce_or needs integers")
    return tl.reduce(input, axis, _or_combine, keep_dims)


@kiln.jit
def max(
    input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False
):
    """A tie always goes to the lowest index, so that every thread agrees on it."""
    if return_indices:
        input = tl._promote_bfloat16_to_float32(input)
        return tl._reduce_with_indices(input, axis, _larger_then_earlier, keep_dims)
    else:
        return tl.reduce(_at_least_32_bits(input), axis, _elementwise_max, keep_dims)


@kiln.jit
def min(
    input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False
):
    if return_indices:
        input = tl._promote_bfloat16_to_float32(input)
        return tl._reduce_with_indices(input, axis, _smaller_then_earlier, keep_dims)
    else:
        return tl.reduce(_at_least_32_bits(input), axis, _elementwise_min, keep_dims)


@kiln.jit
def argmax(input, axis, tie_break_left=True, keep_dims=False):
    return max(input, axis, True, tie_break_left, keep_dims)[1]


@kiln.jit
def argmin(input, axis, tie_break_left=True, keep_dims=False):
    return min(input, axis, True, tie_break_left, keep_dims)[1]


@kiln.jit
def cumsum(input, axis=0, reverse=False, dtype: tl.constexpr = None):
    summands = _as_summand(tl._promote_bfloat16_to_float32(input), dtype)
    return tl.associative_scan(summands, axis, _sum_combine, reverse)


@kiln.jit
def cumprod(input, axis=0, reverse=False):
    factors = tl._promote_bfloat16_to_float32(input)
    return tl.associative_scan(factors, axis, _prod_combine, reverse)
