"""Arithmetic that rounds as its name says: to nearest, toward zero, down or up."""

import kiln
import kiln.language as tl

from .support import real, reals


@kiln.jit
def binary(operation: tl.constexpr, x, y, rounding: tl.constexpr):
    x, y = reals(x, y)
    return tl._primitive(operation, x, y, rounding=rounding)


@kiln.jit
def fused(x, y, z, rounding: tl.constexpr):
    x, y = reals(x, y)
    x, z = reals(x, z)
    return tl._primitive("fma", x, reals(y, z)[0], z, rounding=rounding)


@kiln.jit
def add_rn(x, y):
    return binary("add", x, y, "rn")


@kiln.jit
def add_rz(x, y):
    return binary("add", x, y, "rz")


@kiln.jit
def add_rd(x, y):
    return binary("add", x, y, "rd")


@kiln.jit
def add_ru(x, y):
    return binary("add", x, y, "ru")


@kiln.jit
def sub_rn(x, y):
    return binary("sub", x, y, "rn")


@kiln.jit
def sub_rz(x, y):
    return binary("sub", x, y, "rz")


@kiln.jit
def sub_rd(x, y):
    return binary("sub", x, y, "rd")


@kiln.jit
def sub_ru(x, y):
    return binary("sub", x, y, "ru")


@kiln.jit
def mul_rn(x, y):
    return binary("mul", x, y, "rn")


@kiln.jit
def mul_rz(x, y):
    return binary("mul", x, y, "rz")


@kiln.jit
def mul_rd(x, y):
    return binary("mul", x, y, "rd")


@kiln.jit
def mul_ru(x, y):
    return binary("mul", x, y, "ru")


@kiln.jit
def div_rn(x, y):
    return binary("div", x, y, "rn")


@kiln.jit
def div_rz(x, y):
    return binary("div", x, y, "rz")


@kiln.jit
def div_rd(x, y):
    return binary("div", x, y, "rd")


@kiln.jit
def div_ru(x, y):
    return binary("div", x, y, "ru")


@kiln.jit
def fma_rn(x, y, z):
    return fused(x, y, z, "rn")


@kiln.jit
def fma_rz(x, y, z):
    return fused(x, y, z, "rz")


@kiln.jit
def fma_rd(x, y, z):
    return fused(x, y, z, "rd")


@kiln.jit
def fma_ru(x, y, z):
    return fused(x, y, z, "ru")


@kiln.jit
def rcp_rn(x):
    return binary("div", 1.0, x, "rn")


@kiln.jit
def rcp_rz(x):
    return binary("div", 1.0, x, "rz")


@kiln.jit
def rcp_rd(x):
    return binary("div", 1.0, x, "rd")


@kiln.jit
def rcp_ru(x):
    return binary("div", 1.0, x, "ru")


@kiln.jit
def sqrt_rn(x):
    return tl._primitive("sqrt", real(x), rounding="rn")


@kiln.jit
def sqrt_rz(x):
    return tl._primitive("sqrt", real(x), rounding="rz")


@kiln.jit
def sqrt_rd(x):
    return tl._primitive("sqrt", real(x), rounding="rd")


@kiln.jit
def sqrt_ru(x):
    return tl._primitive("sqrt", real(x), rounding="ru")
