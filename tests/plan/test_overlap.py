"""Products that run beside the next trip's work give what they would give in order."""

import itertools

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.tools.tensor_descriptor import TensorDescriptor

rng = np.random.default_rng(11)


@pytest.fixture(autouse=True)
def strict_hopper(monkeypatch):
    monkeypatch.setenv("KILN_CHECK", "strict")
    monkeypatch.setenv("KILN_TARGET", "sm_90")


def says(kernel, words):
    return any(words in remark[-1] for remark in kernel.remarks)


def small_integers(*shape):
    return rng.integers(-1, 2, shape).astype(np.float16)


@kiln.jit
def attend(q, k, v, out, trips, tiles, STYLE: tl.constexpr):
    """Attention's data flow, in arithmetic that is exact."""
    M: tl.constexpr = q.block_shape[0]
    N: tl.constexpr = k.block_shape[0]
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        count = tl.load(trips + tile)
        if count >= 0:
            query = q.load([tile * M, 0])
            acc = tl.full((M, v.block_shape[1]), 1, tl.float32)
            for trip in range(count):
                if STYLE == "values first":
                    value = v.load([trip * N, 0])
                score = tl.dot(query, k.load([trip * N, 0]).T)
                if trip % 2 == 1:
                    score = -score
                weight = tl.clamp(score, -2, 2)
                if STYLE != "values first":
                    value = v.load([trip * N, 0])
                if STYLE != "unscaled":
                    acc *= tl.where(tl.sum(weight, 1) > 0, 1.0, -1.0)[:, None]
                acc = tl.dot(weight.to(tl.float16), value, acc)
            out.store([tile * M, 0], acc.to(tl.float16))


@pytest.mark.parametrize("style", ["scaled", "unscaled", "values first"])
@pytest.mark.parametrize(
    "m, n, d, warps", [(64, 32, 32, 4), (128, 64, 128, 8), (128, 32, 16, 4), (64, 32, 32, 8)]
)
def test_a_last_product_moves_to_the_next_trip(m, n, d, warps, style):
    trips = np.array([3, 0, 1, -1, 7, 2], np.int32)
    q, k, v = small_integers(len(trips) * m, d), small_integers(7 * n, d), small_integers(7 * n, d)
    out = np.full_like(q, 99)
    blocks = (q, [m, d]), (k, [n, d]), (v, [n, d]), (out, [m, d])
    descriptors = itertools.starmap(TensorDescriptor.from_tensor, blocks)
    kernel = attend[(2,)](*descriptors, trips, len(trips), style, num_warps=warps, num_stages=2)
    assert says(kernel, "beside the next trip")
    assert says(kernel, "take turns") == (warps == 8 and d == 128)
    for tile, count in enumerate(trips):
        want = np.full((m, d), 1.0 if count >= 0 else 99.0)
        for trip in range(count):
            keys = slice(trip * n, trip * n + n)
            score = q[tile * m : tile * m + m].astype(np.float64) @ k[keys].T * (-1) ** trip
            weight = np.clip(score, -2, 2)
            if style != "unscaled":
                want *= np.where(weight.sum(1) > 0, 1, -1)[:, None]
            want += weight @ v[keys]
        np.testing.assert_array_equal(out[tile * m : tile * m + m], want, f"tile {tile}")


def test_an_operand_from_outside_is_held_until_the_loops_products_end():
    @kiln.jit
    def repeated(a, b, out, tiles):
        for tile in range(tiles):
            left = a.load([tile * 64, 0])
            acc = tl.zeros((64, 32), tl.float32)
            for k in range(0, 96, 32):
                acc = tl.dot(left, b.load([k, 0]), acc)
            out.store([tile * 64, 0], acc)

    a, b, out = small_integers(320, 32), small_integers(96, 32), np.zeros((320, 32), np.float32)
    blocks = (a, [64, 32]), (b, [32, 32]), (out, [64, 32])
    kernel = repeated[(1,)](*itertools.starmap(TensorDescriptor.from_tensor, blocks), 5)
    assert says(kernel, "producer")
    np.testing.assert_array_equal(out, a @ b.reshape(3, 32, 32).sum(0))
