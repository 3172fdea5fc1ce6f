"""The functions of Gluon that are written in Gluon."""

from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl


@gluon.jit
def zeros(shape, dtype, layout=None):
    """A tensor of zeros."""
    return gl.full(shape, 0, dtype, layout)


@gluon.jit
def full_like(input, value, shape=None, dtype=None, layout=None):
    """A tensor that holds `value` everywhere, and is like `input` in whatever is not given."""
    return gl.full(
        input.shape if shape is None else shape,
        value,
        input.dtype if dtype is None else dtype,
        input.type.layout if layout is None else layout,
    )


@gluon.jit
def zeros_like(input, shape=None, dtype=None, layout=None):
    """Zeros, like `input` in whatever is not given."""
    return full_like(input, 0, shape, dtype, layout)


@gluon.jit
def _decode_e2m1(code, dtype):
    # In the low exponent bits of an fp16, subnormals included, the value is 2**-14 of itself.
    half = (code & 8) << 12 | (code & 7) << 9
    return (half.to(gl.uint16).to(gl.float16, bitcast=True) * 16384.0).to(dtype)


@gluon.jit
def fp4_to_fp(src, elem_type, axis):
    """Widens bytes that hold two e2m1 numbers each, the low one first, along `axis`."""
    rank: gl.constexpr = len(src.shape)
    dim: gl.constexpr = axis % rank
    codes = src.to(gl.uint8, bitcast=True).to(gl.uint32)
    pairs = gl.join(_decode_e2m1(codes, elem_type), _decode_e2m1(codes >> 4, elem_type))
    order: gl.constexpr = [
        d if d <= dim else rank if d == dim + 1 else d - 1 for d in range(rank + 1)
    ]
    shape: gl.constexpr = [src.shape[d] * (2 if d == dim else 1) for d in range(rank)]
    return gl.reshape(gl.permute(pairs, order), shape)
