"""Arithmetic on two fp32 at once, which lie side by side in an int64."""

from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl


def _paired(instruction, *operands):
    registers = ", ".join([f"${i}" for i in range(len(operands) + 1)])
    text, constraints = f"{instruction}.f32x2 {registers};", "=l" + ",l" * len(operands)
    return gl.inline_asm_elementwise(text, constraints, operands, gl.int64, True, 1)


@gluon.jit
def _sum_of(x, y):
    return _paired("add", x, y)


@gluon.aggregate
class Float2Tensor:
    value: gl.tensor

    def __add__(self, rhs):
        return Float2Tensor(_paired("add", self.value, rhs.value))

    def __sub__(self, rhs):
        return Float2Tensor(_paired("sub", self.value, rhs.value))

    def __mul__(self, rhs):
        return Float2Tensor(_paired("mul", self.value, rhs.value))

    def sum(self, axis):
        return Float2Tensor(gl.reduce(self.value, axis, _sum_of))


def fma(a, b, c):
    return Float2Tensor(_paired("fma.rn", a.value, b.value, c.value))


def pack2(x0, x1):
    text = "mov.b64 $0, {$1, $2};"
    return Float2Tensor(gl.inline_asm_elementwise(text, "=l,r,r", [x0, x1], gl.int64, True, 1))


def unpack2(x):
    text, halves = "mov.b64 {$0, $1}, $2;", [gl.float32, gl.float32]
    return gl.inline_asm_elementwise(text, "=r,=r,l", [x.value], halves, True, 1)


def pack(x, axis):
    """Pairs neighbours along an axis."""
    shape, axis = list(x.shape), axis % len(x.shape)
    gl.static_assert(shape[axis] % 2 == 0, f"axis {axis} has no whole number of pairs")
    pairs = x.reshape(shape[:axis] + [shape[axis] // 2, 2] + shape[axis + 1 :])
    order = [d for d in range(len(shape) + 1) if d != axis + 1] + [axis + 1]
    return pack2(*pairs.permute(order).split())


def unpack(x, axis):
    """Undoes `pack`."""
    shape, rank = list(x.value.shape), len(x.value.shape)
    axis = axis % rank
    order = list(range(axis + 1)) + [rank] + list(range(axis + 1, rank))
    pairs = gl.join(*unpack2(x)).permute(order)
    return pairs.reshape(shape[:axis] + [shape[axis] * 2] + shape[axis + 1 :])


def full_like(x, fill_value):
    filled = gl.full_like(x.value, fill_value, dtype=gl.float32)
    return pack2(filled, filled)
