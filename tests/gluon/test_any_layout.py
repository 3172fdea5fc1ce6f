"""Ops that move data between threads, in random linear layouts, against NumPy."""

import os
import random

import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl

SEEDS = range(int(os.environ.get("KILN_TEST_CASES", 32)))
DTYPES = [np.int8, np.float16, np.int32, np.float32, np.int64, np.bool_]


def bits(extent):
    return (extent - 1).bit_length()


class Case:
    """A tile's shape and launch, from which any number of layouts can be drawn."""

    def __init__(self, seed, true_sizes=True):
        self.chance = chance = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        row_bits = chance.randrange(7)
        shape = [1 << row_bits, 1 << chance.randrange(min(8, 12 - row_bits))]
        if true_sizes and seed % 3 == 2:
            shape = [chance.randint(extent // 2 + 1, extent) for extent in shape]
        self.shape = tuple(shape)
        self.axis = chance.randrange(2)
        self.launch = {"num_warps": chance.choice([1, 2, 4, 8]), "num_ctas": 1}
        if seed % 4 == 3:
            self.launch["num_ctas"] = chance.choice([2, 4])

    def layout(self, shape=None):
        shape, chance = shape or self.shape, self.chance
        rank = len(shape)
        bases = [
            [1 << bit if d == dim else 0 for d in range(rank)]
            for dim in reversed(range(rank))
            for bit in range(bits(shape[dim]))
        ]
        counts = [5, bits(self.launch["num_warps"]), bits(self.launch["num_ctas"])]
        repeats = max(sum(counts) - len(bases), 0) + chance.choice([0, 0, 1, 2])
        kept = chance.randrange(4)
        moved = bases[kept:] + [[0] * rank] * repeats
        chance.shuffle(moved)
        bases = bases[:kept] + moved
        lanes, warps, blocks = ([bases.pop() for _ in range(count)] for count in counts)
        whole = [1 << bits(extent) for extent in shape]
        return gl.DistributedLinearLayout(bases, lanes, warps, blocks, whole)

    def data(self, dtype, shape=None):
        values = self.numbers.integers(-100, 100, shape or self.shape)
        return values > 0 if dtype == np.bool_ else values.astype(dtype)


@gluon.jit
def places(shape: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, shape[0], gl.SliceLayout(1, layout))
    columns = gl.arange(0, shape[1], gl.SliceLayout(0, layout))
    return rows[:, None] * shape[1] + columns[None, :]


@gluon.jit
def convert(x, y, shape: gl.constexpr, source: gl.constexpr, target: gl.constexpr):
    tile = gl.load(x + places(shape, source))
    gl.store(y + places(shape, target), gl.convert_layout(tile, target))


@pytest.mark.parametrize("seed", SEEDS)
def test_convert(seed):
    case = Case(seed)
    x = case.data(case.chance.choice(DTYPES))
    y = np.zeros_like(x)
    convert[(1,)](x, y, case.shape, case.layout(), case.layout(), **case.launch)
    np.testing.assert_array_equal(y, x)


def test_a_huge_tile_converts_in_rounds():
    x = np.arange(256 * 256, dtype=np.int32).reshape(256, 256)
    y = np.zeros_like(x)
    by_rows = gl.BlockedLayout([1, 4], [2, 16], [16, 1], [1, 0])
    by_columns = gl.BlockedLayout([4, 1], [16, 2], [1, 16], [0, 1])
    kernel = convert[(1,)](x, y, x.shape, by_rows, by_columns, num_warps=16)
    np.testing.assert_array_equal(y, x)
    assert kernel.metadata.shared < x.nbytes


@gluon.jit
def through_shared(
    x, y, shape: gl.constexpr, source: gl.constexpr, shared: gl.constexpr, target: gl.constexpr
):
    tile = gl.load(x + places(shape, source))
    buffer = gl.allocate_shared_memory(tile.dtype, shape, shared, tile)
    gl.store(y + places(shape, target), buffer.load(target))


@pytest.mark.parametrize("seed", SEEDS)
def test_shared_memory(seed):
    case = Case(seed, true_sizes=False)
    choice, order = case.chance.choice, case.chance.sample([0, 1], 2)
    blocks = [[0, 0] for _ in range(bits(case.launch["num_ctas"]))]
    if blocks and case.shape[0] > 1:
        blocks[0] = [1, 0]
    shared = gl.SwizzledSharedLayout(
        choice([1, 2, 8]), choice([1, 2]), choice([1, 4, 8]), order, cga_layout=blocks
    )
    if not blocks and seed % 2:
        gaps = [[choice([8, 32]), choice([1, 4])], [128, 8]]
        shared = gl.PaddedSharedLayout.with_identity_for(gaps, list(case.shape), order)
    x = case.data(choice(DTYPES[:-1]))
    y = np.zeros_like(x)
    through_shared[(1,)](x, y, case.shape, case.layout(), shared, case.layout(), **case.launch)
    np.testing.assert_array_equal(y, x)


@gluon.jit
def add(a, b):
    return a + b


@gluon.jit
def first_largest(a, at_a, b, at_b):
    keeps = (a > b) | ((a == b) & (at_a < at_b))
    return gl.where(keeps, a, b), gl.where(keeps, at_a, at_b)


@gluon.jit
def reductions(
    x, sums, where, total, shape: gl.constexpr, axis: gl.constexpr, layout: gl.constexpr
):
    at = places(shape, layout)
    tile = gl.load(x + at)
    line = gl.arange(0, shape[1 - axis], gl.SliceLayout(axis, layout))
    partial = gl.reduce(tile.to(sums.dtype.element_ty), axis, add)
    gl.store(sums + line, partial)
    gl.store(where + line, gl.reduce((tile, at), axis, first_largest)[1])
    gl.store(total, gl.reduce(partial, 0, add))


@pytest.mark.parametrize("seed", SEEDS)
def test_reduce(seed):
    case = Case(seed)
    x = case.data(case.chance.choice(DTYPES[:-1]))
    wide = case.chance.choice([np.int32, np.float32, np.int64])
    length = case.shape[1 - case.axis]
    sums, where, total = np.zeros(length, wide), np.zeros(length, np.int32), np.zeros(1, wide)
    reductions[(1,)](x, sums, where, total, case.shape, case.axis, case.layout(), **case.launch)
    np.testing.assert_array_equal(sums, x.astype(wide).sum(case.axis))
    np.testing.assert_array_equal(np.unravel_index(where, x.shape)[case.axis], x.argmax(case.axis))
    assert total[0] == x.astype(wide).sum()


@gluon.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@gluon.jit
def recurrence(
    a, b, y, shape: gl.constexpr, axis: gl.constexpr, reverse: gl.constexpr, layout: gl.constexpr
):
    at = places(shape, layout)
    scanned = gl.associative_scan((gl.load(a + at), gl.load(b + at)), axis, compose, reverse)
    gl.store(y + at, scanned[1])


@pytest.mark.parametrize("seed", SEEDS)
def test_scan_keeps_the_order_of_its_operands(seed):
    case = Case(seed)
    reverse = case.chance.random() < 0.5
    a, b = case.data(np.int32) | 1, case.data(np.int32)
    y = np.zeros_like(b)
    recurrence[(1,)](a, b, y, case.shape, case.axis, reverse, case.layout(), **case.launch)
    a, b, y = (np.moveaxis(v, case.axis, 0)[:: -1 if reverse else 1] for v in (a, b, y))
    np.testing.assert_array_equal(y[0], b[0])
    np.testing.assert_array_equal(y[1:], y[:-1] * a[1:] + b[1:])


@gluon.jit
def gather(
    x,
    indices,
    y,
    axis: gl.constexpr,
    shape: gl.constexpr,
    layout: gl.constexpr,
    index_shape: gl.constexpr,
    index_layout: gl.constexpr,
):
    at = places(index_shape, index_layout)
    gl.store(y + at, gl.gather(gl.load(x + places(shape, layout)), gl.load(indices + at), axis))


@pytest.mark.parametrize("seed", SEEDS)
def test_gather(seed):
    case = Case(seed)
    shape, layout = list(case.shape), case.layout()
    if seed % 2:
        shape[case.axis] = case.chance.choice([1, 4, 16])
    index_layout = case.layout(shape) if seed % 2 else layout
    x = case.data(case.chance.choice(DTYPES))
    indices = case.numbers.integers(0, case.shape[case.axis], shape).astype(np.int32)
    y = np.zeros(shape, x.dtype)
    gather[(1,)](
        x, indices, y, case.axis, case.shape, layout, tuple(shape), index_layout, **case.launch
    )
    np.testing.assert_array_equal(y, np.take_along_axis(x, indices, case.axis))


@gluon.jit
def histogram(x, y, n: gl.constexpr, bins: gl.constexpr, layout: gl.constexpr, out: gl.constexpr):
    values = gl.load(x + gl.arange(0, n, layout))
    gl.store(y + gl.arange(0, bins, out), gl.histogram(values, bins, values != 1, out))


@pytest.mark.parametrize("seed", SEEDS)
def test_histogram_counts_only_unmasked_values_within_its_bins(seed):
    case = Case(seed)
    n, bins = case.shape[0] * case.shape[1], case.chance.choice([2, 32, 256])
    x, y = case.data(np.int32, (n,)), np.zeros(bins, np.int32)
    histogram[(1,)](x, y, n, bins, case.layout((n,)), case.layout((bins,)), **case.launch)
    counted = x[(x >= 0) & (x < bins) & (x != 1)]
    np.testing.assert_array_equal(y, np.bincount(counted, minlength=bins))


@gluon.jit
def atomics(x, counter, y, shape: gl.constexpr, layout: gl.constexpr, other: gl.constexpr):
    old = gl.atomic_add(x + places(shape, layout), 1)
    ticket = gl.atomic_add(counter, 1)
    gl.store(y + places(shape, other), gl.convert_layout(old, other) + ticket)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_thread_learns_an_atomics_old_value(seed):
    case = Case(seed)
    before = case.data(np.int32)
    x, counter, y = before.copy(), np.array([1000], np.int32), np.zeros_like(before)
    atomics[(1,)](x, counter, y, case.shape, case.layout(), case.layout(), **case.launch)
    np.testing.assert_array_equal(x, before + 1)
    np.testing.assert_array_equal(y, before + 1000)
    assert counter[0] == 1001
