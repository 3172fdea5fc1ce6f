"""Conversions that round as their names say. The operand's own type is the source's.

Unsigned results come in signed types, as in Triton.
"""

import kiln
import kiln.language as tl


@kiln.jit
def convert(x, dtype: tl.constexpr, rounding: tl.constexpr):
    value = x
    return tl._convert(value, dtype, rounding=rounding)


@kiln.jit
def float2int_rn(x):
    return convert(x, tl.int32, "rn")


@kiln.jit
def float2uint_rn(x):
    return convert(x, tl.uint32, "rn").to(tl.int32)


@kiln.jit
def float2ll_rn(x):
    return convert(x, tl.int64, "rn")


@kiln.jit
def float2ull_rn(x):
    return convert(x, tl.uint64, "rn").to(tl.int64)


@kiln.jit
def int2float_rn(x):
    return convert(x, tl.float32, "rn")


@kiln.jit
def ll2double_rn(x):
    return convert(x, tl.float64, "rn")


@kiln.jit
def float2int_rz(x):
    return convert(x, tl.int32, "rz")


@kiln.jit
def float2uint_rz(x):
    return convert(x, tl.uint32, "rz").to(tl.int32)


@kiln.jit
def float2ll_rz(x):
    return convert(x, tl.int64, "rz")


@kiln.jit
def float2ull_rz(x):
    return convert(x, tl.uint64, "rz").to(tl.int64)


@kiln.jit
def int2float_rz(x):
    return convert(x, tl.float32, "rz")


@kiln.jit
def ll2double_rz(x):
    return convert(x, tl.float64, "rz")


@kiln.jit
def float2int_rd(x):
    return convert(x, tl.int32, "rd")


@kiln.jit
def float2uint_rd(x):
    return convert(x, tl.uint32, "rd").to(tl.int32)


@kiln.jit
def float2ll_rd(x):
    return convert(x, tl.int64, "rd")


@kiln.jit
def float2ull_rd(x):
    return convert(x, tl.uint64, "rd").to(tl.int64)


@kiln.jit
def int2float_rd(x):
    return convert(x, tl.float32, "rd")


@kiln.jit
def ll2double_rd(x):
    return convert(x, tl.float64, "rd")


@kiln.jit
def float2int_ru(x):
    return convert(x, tl.int32, "ru")


@kiln.jit
def float2uint_ru(x):
    return convert(x, tl.uint32, "ru").to(tl.int32)


@kiln.jit
def float2ll_ru(x):
    return convert(x, tl.int64, "ru")


@kiln.jit
def float2ull_ru(x):
    return convert(x, tl.uint64, "ru").to(tl.int64)


@kiln.jit
def int2float_ru(x):
    return convert(x, tl.float32, "ru")


@kiln.jit
def ll2double_ru(x):
    return convert(x, tl.float64, "ru")
