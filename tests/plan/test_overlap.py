"""Products that run beside the next trip's work give what they would give in order."""

import itertools

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import assemble
from kiln.tools.tensor_descriptor import TensorDescriptor

rng = np.random.default_rng(11)

pytestmark = pytest.mark.usefixtures("strict_hopper")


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
                key = k.load([trip * N, 0]).T
                score = tl.dot(query, key)
                if STYLE == "two parts":
                    score = tl.dot(query, key, score)
                if trip % 2 == 1:
                    score = -score
                weight = tl.clamp(score, -2, 2)
                if STYLE != "values first":
                    value = v.load([trip * N, 0])
                if STYLE != "unscaled":
                    acc *= tl.where(tl.sum(weight, 1) > 0, 1.0, -1.0)[:, None]
                acc = tl.dot(weight.to(tl.float16), value, acc)
            out.store([tile * M, 0], acc.to(tl.float16))


@pytest.mark.parametrize("style", ["scaled", "unscaled", "values first", "two parts"])
@pytest.mark.parametrize(
    "m, n, d, warps",
    [(64, 32, 32, 4), (128, 64, 128, 8), (128, 128, 128, 8), (256, 32, 64, 8), (64, 32, 32, 8)],
)
def test_a_last_product_moves_to_the_next_trip(m, n, d, warps, style):
    trips = np.array([3, 0, 1, -1, 7, 2], np.int32)
    q, k, v = small_integers(len(trips) * m, d), small_integers(7 * n, d), small_integers(7 * n, d)
    out = np.full_like(q, 99)
    blocks = (q, [m, d]), (k, [n, d]), (v, [n, d]), (out, [m, d])
    descriptors = itertools.starmap(TensorDescriptor.from_tensor, blocks)
    kernel = attend[(2,)](*descriptors, trips, len(trips), style, num_warps=warps, num_stages=2)
    assert says(kernel, "beside the next trip") or m < 16 * warps
    assert says(kernel, "take turns") == (n == 128)
    assert d != 128 or assemble(kernel) == 0
    for tile, count in enumerate(trips):
        want = np.full((m, d), 1.0 if count >= 0 else 99.0)
        for trip in range(count):
            keys = slice(trip * n, trip * n + n)
            score = q[tile * m : tile * m + m].astype(np.float64) @ k[keys].T * (-1) ** trip
            weight = np.clip(score * (1 + (style == "two parts")), -2, 2)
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


def test_no_turns_are_taken_round_a_barrier():
    @kiln.jit
    def converted(q, k, out, trips):
        query, acc = q.load([0, 0]), tl.zeros((128, 128), tl.float32)
        for trip in range(trips):
            key = k.load([trip * 128, 0])
            score = tl.clamp(tl.dot(query, (key * 2).T), -2, 2)
            acc = tl.dot(score.to(tl.float16), key, acc)
        out.store([0, 0], acc)

    q, k, out = small_integers(128, 128), small_integers(384, 128), np.zeros((128, 128), np.float32)
    descriptors = [TensorDescriptor.from_tensor(x, [128, 128]) for x in (q, k, out)]
    assert says(converted[(1,)](*descriptors, 3, num_warps=8), "beside the next trip")
    np.testing.assert_array_equal(out, np.clip(q @ (2 * k).T, -2, 2) @ k)


@pytest.mark.parametrize("live", [0, 1])
def test_what_follows_a_loop_in_a_branch_keeps_its_values(live):
    @kiln.jit(do_not_specialize=["live"])
    def guarded(a, b, out, offsets, live):
        if live == 0:
            return
        at = tl.load(offsets) * 64 + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        acc = tl.load(out + at)
        for k in range(0, 128, 32):
            acc = tl.dot(a.load([0, k]), b.load([k, 0]), acc)
        tl.store(out + at, acc)

    a, b, out = small_integers(64, 128), small_integers(128, 64), np.ones((72, 64), np.float32)
    descriptors = (
        TensorDescriptor.from_tensor(a, [64, 32]),
        TensorDescriptor.from_tensor(b, [32, 64]),
    )
    kernel = guarded[(1,)](*descriptors, out, np.array([8], np.int32), live)
    assert says(kernel, "producer")
    assert "st.global.b32" not in kernel.asm["ptx"]
    np.testing.assert_array_equal(out[8:], 1 + live * (a @ b))
    np.testing.assert_array_equal(out[:8], 1)


@pytest.mark.parametrize("trips", [(0, 3), (5, 1), (2, 0)])
def test_a_producers_threads_gather_rows_for_loops_that_take_turns(trips):
    @kiln.jit(do_not_specialize=["first", "second"])
    def gathered(q, k, rows, bias, out, first, second):
        m, n, d = tl.arange(0, 128), tl.arange(0, 64), tl.arange(0, 256)
        query = tl.load(q + tl.load(rows + m)[:, None] * 256 + d)
        acc = tl.zeros((128, 256), tl.float32)
        for part in tl.static_range(2):
            for trip in range(first * part, first + second * part):
                key = tl.load(k + tl.load(rows + trip * 64 + n)[:, None] * 256 + d)
                score = tl.dot(query, key.T) + tl.load(bias + trip * 64 + n)
                acc = tl.dot(tl.clamp(score, -2, 2).to(tl.float16), key, acc)
        tl.store(out + m[:, None] * 256 + d, acc)

    q, k, bias = small_integers(384, 256), small_integers(384, 256), small_integers(384)
    rows, out = rng.permutation(384).astype(np.int32), np.zeros((128, 256), np.float32)
    kernel = gathered[(1,)](q, k, rows, bias, out, *trips, num_warps=8)
    assert says(kernel, "producer warpgroup") and says(kernel, "take turns")
    keys = k[rows[: 64 * sum(trips)]].astype(np.float32)
    score = q[rows[:128]] @ keys.T + bias[: len(keys)]
    np.testing.assert_array_equal(out, np.clip(score, -2, 2) @ keys)


def test_a_producer_follows_a_while_loop():
    @kiln.jit
    def uneven(a, b, out, ends):
        tile, start = 0, 0
        while start < 256:
            end = tl.load(ends + tile)
            acc = tl.zeros((64, 32), tl.float32)
            for k in range(start, end, 32):
                acc = tl.dot(a.load([0, k]), b.load([k, 0]), acc)
            out.store([tile * 64, 0], acc)
            tile, start = tile + 1, end

    a, b, out = small_integers(64, 256), small_integers(256, 32), np.ones((256, 32), np.float32)
    blocks, ends = ((a, [64, 32]), (b, [32, 32]), (out, [64, 32])), [0, 96, 96, 128, 256]
    descriptors = itertools.starmap(TensorDescriptor.from_tensor, blocks)
    assert says(uneven[(1,)](*descriptors, np.array(ends[1:], np.int32)), "producer")
    want = [a[:, start:end] @ b[start:end] for start, end in itertools.pairwise(ends)]
    np.testing.assert_array_equal(out, np.concatenate(want))
