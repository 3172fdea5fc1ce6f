"""A program's accesses to one array stay in order, whichever warps make them."""

import kiln
import kiln.language as tl
import numpy as np
import pytest

SIZES = pytest.mark.parametrize("rows, columns, warps", [(4, 512, 4), (8, 256, 8), (16, 256, 4)])


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("KILN_CHECK", "strict")


@kiln.jit
def mark_largest(x, y, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    starts = tl.arange(0, ROWS) * COLUMNS
    at = starts[:, None] + tl.arange(0, COLUMNS)
    tl.store(y + tl.arange(0, ROWS * COLUMNS), 0.0)
    tl.store(y + starts + tl.argmax(tl.load(x + at), 1), 1.0)


@kiln.jit
def overwrite_with_sums(x, trips, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    starts = tl.arange(0, ROWS) * COLUMNS
    for trip in range(trips):
        sums = tl.sum(tl.load(x + starts[:, None] + tl.arange(0, COLUMNS)), 1)
        tl.store(x + starts + trip, sums)


@SIZES
def test_single_elements_are_stored_after_their_tile(rows, columns, warps):
    x = np.random.default_rng(0).random((rows, columns), np.float32)
    y = np.full_like(x, 7)
    mark_largest[(1,)](x, y, rows, columns, num_warps=warps)
    np.testing.assert_array_equal(y, x == x.max(1, keepdims=True))


@SIZES
def test_a_tile_is_read_before_its_sums_overwrite_it(rows, columns, warps):
    x = np.random.default_rng(0).integers(0, 9, (rows, columns), np.int32)
    expected = x.copy()
    for trip in range(3):
        expected[:, trip] = expected.sum(1)
    overwrite_with_sums[(1,)](x, 3, rows, columns, num_warps=warps)
    np.testing.assert_array_equal(x, expected)


@kiln.jit
def add_own_first_column(z, a, N: tl.constexpr):
    i = tl.arange(0, N)
    at = i[:, None] * N + i
    x = tl.load(a + at)
    tl.store(z + at, tl.dot(x, x) + tl.load(z + i * N)[:, None])


@pytest.mark.parametrize("size", [16, 32])
def test_a_product_overwrites_what_was_added_to_it(size):
    a = np.random.default_rng(0).integers(0, 3, (size, size)).astype(np.float16)
    z = np.arange(size * size, dtype=np.float32).reshape(size, size)
    expected = a @ a + z[:, :1]
    add_own_first_column[(1,)](z, a, size)
    np.testing.assert_array_equal(z, expected)


@kiln.jit
def relay(x, trips, odd):
    i = tl.arange(0, 256)
    trip = 0
    while trip < trips:
        for _ in range(trip):
            tl.store(x + i, tl.load(x + i) + tl.load(x + 255))
        if trip % 2 == odd:
            tl.store(x + 255, trip)
        else:
            tl.store(x + 128 + tl.arange(0, 128), 1)
        trip += 1
    tl.store(x, tl.load(x + 200))


@pytest.mark.parametrize("odd", [0, 1])
def test_the_order_holds_through_loops_and_branches(odd):
    x = np.arange(256, dtype=np.int32)
    expected = x.copy()
    for trip in range(4):
        for _ in range(trip):
            expected += expected[255]
        if trip % 2 == odd:
            expected[255] = trip
        else:
            expected[128:] = 1
    expected[0] = expected[200]
    relay[(1,)](x, 4, odd)
    np.testing.assert_array_equal(x, expected)


def test_an_update_in_place_needs_no_barrier():
    @kiln.jit
    def double(x, n):
        for start in range(0, n, 512):
            at = x + start + tl.arange(0, 512)
            tl.store(at, 2 * tl.load(at))

    assert "bar" not in double.warmup(np.zeros(1, np.float32), 1024, grid=(1,)).asm["ptx"]


@pytest.mark.parametrize("modifier", [".cg", ".cv"])
def test_a_load_past_the_cache_is_not_served_by_a_cached_one(modifier, strict_hopper):
    @kiln.jit
    def reread(x, out, MODIFIER: tl.constexpr):
        at = tl.arange(0, 128)
        cached = tl.load(x + at, cache_modifier=".ca")
        tl.store(out + at, cached + tl.load(x + at, cache_modifier=MODIFIER))

    x, out = np.arange(128, dtype=np.int32), np.zeros(128, np.int32)
    ptx = reread[(1,)](x, out, modifier).asm["ptx"]
    np.testing.assert_array_equal(out, 2 * x)
    assert f"ld.global{modifier}" in ptx


@kiln.jit
def update_twice(x, seen, FIRST: tl.constexpr, SECOND: tl.constexpr):
    at = tl.arange(0, 1024)
    columns = tl.arange(0, 32)[:, None] + 32 * tl.arange(0, 32)[None, :]
    getattr(tl, FIRST)(x + at, at)
    old = getattr(tl, SECOND)(x + 1023 - columns, 5)
    if seen is not None:
        tl.store(seen + 1023 - columns, old)


@pytest.mark.parametrize(
    "first, second, reads, expected",
    [
        ("atomic_xchg", "atomic_xchg", False, lambda at: 0 * at + 5),
        ("atomic_add", "atomic_max", False, lambda at: np.maximum(at, 5)),
        ("atomic_add", "atomic_add", True, lambda at: at + 5),
    ],
)
def test_atomics_that_do_not_commute_stay_in_order(first, second, reads, expected):
    x, seen = np.zeros((2, 1024), np.int32)
    update_twice[(1,)](x, seen if reads else None, first, second)
    np.testing.assert_array_equal(x, expected(np.arange(1024)))
    np.testing.assert_array_equal(seen, np.arange(1024) * reads)
