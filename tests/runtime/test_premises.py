"""A launch that breaks what a kernel was compiled to rely on still gets the right answer."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.backends.compiler import GPUTarget

HOPPER = GPUTarget("cuda", 90, 32)
on_hopper = pytest.mark.skipif(
    kiln.runtime.driver.active.get_current_target() != HOPPER, reason="needs a copy engine"
)


@kiln.jit
def repeat(out, table, first, period):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + at, tl.load(table + (first + at) % period))


@kiln.jit
def product(a, b, c, m, k, a_step, b_step, first_row):
    row, column, depth = first_row + tl.arange(0, 64), tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for done in range(0, k, 64):
        inner = done + depth
        mask = (row[:, None] < m) & (inner[None, :] < k)
        left = tl.load(a + row[:, None] * a_step + inner[None, :], mask, 0.0)
        right = tl.load(b + inner[:, None] * b_step + column[None, :], inner[:, None] < k, 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + tl.arange(0, 64)[:, None] * 64 + column[None, :], total)


def test_each_launch_decides_whether_its_indices_may_be_negative():
    out, table = np.zeros(1024, np.int32), np.arange(-48, 48, dtype=np.int32)[48:]
    for first in (0, -304, 80, 2**31 - 1024, 2**31 - 1008, -16):
        kernel = repeat[(2,)](out, table, first, 48)
        np.testing.assert_array_equal(out, np.fmod((first + np.arange(1024)).astype(np.int32), 48))
    assert "ld.global.v4" in kernel.asm["ptx"]
    assert kernel.fallback_launches == kiln.testing.fallback_launches()["repeat"] == 3
    assert "trap" not in kernel.asm["ptx"]
    assert "trap" in repeat[(2,)](out, table, 0, 48, checked_launch=False).asm["ptx"]


@on_hopper
@pytest.mark.parametrize(
    "changes",
    [{}, {"m": 48}, {"k": 80}, {"k": 0}, {"m": 0}, {"first_row": -16}, {"a_step": 0},
     {"a_step": 16}, {"a_step": -256}, {"b_step": 0}],
    ids=str,
)  # fmt: skip
def test_loads_that_became_tensor_copies(changes):
    sizes = {"m": 64, "k": 192, "a_step": 256, "b_step": 64, "first_row": 0} | changes
    m, k, a_step, b_step, first_row = sizes.values()
    rng = np.random.default_rng(0)
    storage, b = (rng.integers(-3, 4, n).astype(np.float16) for n in (2**16, 2**14))
    c = np.full((64, 64), np.nan, np.float32)
    kernel = product[(1,)](storage[2**15 :], b, c, **sizes)
    assert "cp.async.bulk.tensor" in kernel.asm["ptx"]
    rows, inner = first_row + np.arange(64)[:, None], np.arange(k)
    left = np.where(rows < m, storage[2**15 + rows * a_step + inner], 0).astype(np.float32)
    np.testing.assert_array_equal(c, left @ b[inner[:, None] * b_step + np.arange(64)])


@kiln.jit
def wrapped_product(a, b, c, m, n, k, EDGE: tl.constexpr, USE: tl.constexpr):
    row, column = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64)
    depth = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for done in range(0, k, 64):
        left = tl.load(a + EDGE(row, m)[:, None] * k + done + depth[None, :])
        right = tl.load(b + (done + depth[:, None]) * n + EDGE(column, n)[None, :])
        total = tl.dot(left, right, total)
    inside = (row[:, None] < m + (USE == "one more row")) & (column[None, :] < n)
    if USE == "less its largest":
        total -= tl.max(total, 1)[:, None] + tl.sum(total, 0)[None, :]
    if USE == "transposed":
        total = total.T
    tl.store(c + row[:, None] * 64 + column[None, :], total * 2, inside)


@kiln.jit
def wrap(index, size):
    return index % size


@kiln.jit
def clamp(index, size):
    return tl.minimum(index, size - 1)


@kiln.jit
def restart(index, size):
    return tl.where(index < size, index, 0)


EDGES = {
    wrap: lambda index, size: index % size,
    clamp: lambda index, size: np.minimum(index, size - 1),
    restart: lambda index, size: np.where(index < size, index, 0),
}


@on_hopper
@pytest.mark.parametrize("edge", EDGES, ids=lambda it: it.__name__)
@pytest.mark.parametrize("use", ["masked", "one more row", "less its largest", "transposed"])
def test_wrapped_indices_need_no_fallback_unless_their_rows_are_seen(edge, use):
    m, n, k = 75, 48, 128
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c, expected = np.zeros((2, 128, 64), np.float32)
    kernel = wrapped_product[(2,)](a, b, c, m, n, k, edge, use)
    rows, columns = EDGES[edge](np.arange(128), m), EDGES[edge](np.arange(64), n)
    tiles = (a[rows].astype(np.float32) @ b[:, columns]).reshape(2, 64, 64)
    if use == "less its largest":
        tiles -= tiles.max(2, keepdims=True) + tiles.sum(1, keepdims=True)
    if use == "transposed":
        tiles = tiles.swapaxes(1, 2)
    stored = np.s_[: m + (use == "one more row"), :n]
    expected[stored] = 2 * tiles.reshape(128, 64)[stored]
    np.testing.assert_array_equal(c, expected)
    assert "cp.async.bulk.tensor" in kernel.asm["ptx"]
    assert kernel.fallback_launches == (use != "masked")


def test_a_kernel_from_compile_keeps_its_parameters():
    signature = dict(zip(product.arg_names, ["*fp16", "*fp16", "*fp32", *["i32"] * 5]))
    promises = {(i,): [["tt.divisibility", 16]] for i in range(8)}
    kernel = kiln.compile(kiln.compiler.ASTSource(product, signature, {}, promises), HOPPER)
    assert "cp.async.bulk.tensor" not in kernel.asm["ptx"]
