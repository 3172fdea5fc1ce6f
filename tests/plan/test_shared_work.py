"""Products stay exact when a producer prepares their operands, or warps divide their depth."""

import kiln
import kiln.language as tl
import ml_dtypes
import numpy as np
import pytest
from backend.targets import Memory, assemble, each_target

FP8 = ml_dtypes.float8_e4m3fn


@kiln.jit
def product(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, column, depth = (
        tl.program_id(0) * BM + tl.arange(0, BM),
        tl.arange(0, BN),
        tl.arange(0, BK),
    )
    inside = (row[:, None] < m) & (column < n)
    total = tl.load(c + row[:, None] * n + column, inside)
    for done in range(0, k, BK):
        at = done + depth
        left = tl.load(a + row[:, None] * k + at, (row[:, None] < m) & (at < k), 0.0)
        right = tl.load(b + at[:, None] * n + column, (at[:, None] < k) & (column < n), 0.0)
        total = tl.dot(left, right.to(left.dtype), total)
    tl.store(c + row[:, None] * n + column, total, inside)


def multiply(target, left, right, sizes, tile, **options):
    """Returns the kernel's remarks, having checked its result."""
    memory, rng, (m, n, k) = Memory(target), np.random.default_rng(2), sizes
    a, b, c = (rng.integers(-2, 3, shape) for shape in ((m, k), (k, n), (m, n)))
    arrays = [memory.put(x.astype(t)) for x, t in ((a, left), (b, right), (c, np.float32))]
    kernel = product[(kiln.cdiv(m, tile[0]),)](*arrays, m, n, k, *tile, **options)
    np.testing.assert_array_equal(memory.get(arrays[2]), a @ b + c)
    assemble(kernel)
    return " ".join(remark[-1] for remark in kernel.remarks)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("derived_maps", [True, False])
@pytest.mark.parametrize("k", [48, 720])
def test_a_producer_transposes_bytes(target, k, derived_maps, monkeypatch):
    monkeypatch.setenv("KILN_MULTIPROCESSORS", "1")
    options = {"num_warps": 8, "derived_maps": derived_maps}
    remarks = multiply(target, FP8, FP8, (300, 240, k), (128, 256, 64), **options)
    assert "and transposes or converts" in remarks


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("left, right", [(np.float32, np.float32), (np.float16, FP8)])
def test_operands_that_the_matrix_units_cannot_read_as_they_come(target, left, right):
    multiply(target, left, right, (200, 240, 208), (128, 256, 32), num_warps=8)


@each_target("gpu", "sm_80", "sm_90")
@pytest.mark.parametrize("right", [np.float16, np.int8])
@pytest.mark.parametrize("tile, k", [((16, 32, 128), 400), ((32, 64, 64), 16), ((12, 24, 64), 192)])
def test_warps_share_the_depth_of_a_few_rows(target, right, tile, k):
    remarks = multiply(target, np.float16, right, (2 * tile[0] - 3, 16, k), tile)
    assert "a share of the depth" in remarks
