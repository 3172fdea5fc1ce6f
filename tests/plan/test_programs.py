"""Every program runs once, with its own numbers, whichever block runs it and whenever."""

import kiln
import kiln.language as tl
import numpy as np
import pytest

rng = np.random.default_rng(3)


@pytest.fixture(autouse=True)
def small_hopper(monkeypatch, strict_hopper):
    monkeypatch.setenv("KILN_MULTIPROCESSORS", "3")


def says(kernel, words):
    return any(words in remark[-1] for remark in kernel.remarks)


@kiln.jit(do_not_specialize=["k"])
def batched(a, b, c, visits, m, n, k, GROWS: tl.constexpr):
    i, j, batch = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    row, col, depth = i * 128 + tl.arange(0, 128), j * 256 + tl.arange(0, 256), tl.arange(0, 32)
    a += batch * m * 128 + (row % m)[:, None] * 128 + depth
    b += depth[:, None] * n + col % n
    acc = tl.zeros((128, 256), tl.float32)
    for _ in range(i + 1 if GROWS else k):
        acc = tl.dot(tl.load(a), tl.load(b), acc)
        a += 32
        b += 32 * n
    tl.store(c + (batch * m + row[:, None]) * n + col, acc, (row[:, None] < m) & (col // n == 0))
    number = (batch * tl.num_programs(1) + j) * tl.num_programs(0) + i
    tl.atomic_add(visits + number, tl.num_programs(2), sem="relaxed")


@pytest.mark.parametrize(
    "batches, m, n, k, grows",
    [
        (2, 256, 512, 3, False),
        (1, 128, 256, 4, False),
        (4, 128, 256, 0, False),
        (1, 208, 272, 2, False),
        (2, 384, 256, 0, True),
    ],
)
def test_a_grid_of_products(batches, m, n, k, grows):
    a = rng.integers(-2, 3, (batches, m, 128)).astype(np.float16)
    b = rng.integers(-2, 3, (128, n)).astype(np.float16)
    c = np.full((batches, m, n), np.nan, np.float32)
    grid = (kiln.cdiv(m, 128), kiln.cdiv(n, 256), batches)
    visits = np.zeros(np.prod(grid), np.int32)
    kernel = batched.warmup(a, b, c, visits, m, n, k, grows, num_warps=8, grid=grid)
    earlier = kernel.fallback_launches
    batched[grid](a, b, c, visits, m, n, k, grows, num_warps=8)
    assert kernel.fallback_launches - earlier == (n % 256 != 0)
    assert says(kernel, "copy engine")
    assert says(kernel, "each block stays") != grows
    assert says(kernel, "the longest") == grows
    depths = 32 * (np.arange(m) // 128 + 1 if grows else np.full(m, k))
    used = np.where(np.arange(128) < depths[:, None], a, 0).astype(np.float32)
    np.testing.assert_array_equal(c, used @ b)
    np.testing.assert_array_equal(visits, batches)


@pytest.mark.parametrize("top", [64, -16])
def test_block_pointers_are_loaded_by_the_copy_engine_unless_they_start_outside(top):
    @kiln.jit
    def blocks(a, b, c, m, k, top):
        left = tl.make_block_ptr(a, (m, k), (k, 1), (top, 0), (64, 32), (1, 0))
        right = tl.make_block_ptr(b, (k, 64), (64, 1), (0, 0), (32, 64), (1, 0))
        acc = tl.zeros((64, 64), tl.float32)
        for _ in range(0, k, 32):
            x, y = tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0,))
            acc = tl.dot(x, y, acc)
            left, right = left.advance((0, 32)), right.advance((32, 0))
        tl.store(c + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64), acc)

    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in [(112, 80), (80, 64)])
    c = np.ones((64, 64), np.float32)
    kernel = blocks[(1,)](a, b, c, 112, 80, top)
    assert says(kernel, "copy engine") and kernel.fallback_launches == (top < 0)
    np.testing.assert_array_equal(c, np.pad(a, [(16, 16), (0, 0)])[16 + top : 80 + top] @ b)
