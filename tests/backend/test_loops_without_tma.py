"""Loads that run ahead through registers or rings must see what they would have seen in place."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from backend.targets import each_target
from kiln.tools.tensor_descriptor import TensorDescriptor


def small_integers(*shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


@kiln.jit
def scaled_products(a, b, scales, out, start, stop, STEP: tl.constexpr, CHAINED: tl.constexpr):
    i = tl.arange(0, 32)
    at, acc = i[:, None] * 32 + i[None, :], tl.zeros((32, 32), tl.float32)
    b += at
    for k in range(start, stop, STEP):
        scale = tl.load(scales + k * 32 + i, i != 5, other=2.0)
        acc += tl.dot(tl.load(a + k * 1024 + at).T, tl.load(b)) * scale[None, :]
        b += 1024
        if CHAINED:
            tl.store(scales + (k + STEP) * 32 + i, -scale, k + STEP < stop)
            tl.debug_barrier()
    tl.store(out + at, acc)


@each_target("sm_80", "sm_90", "gfx942")
@pytest.mark.parametrize(
    ("trips", "chained"),
    [(range(5), 0), (range(4, -1, -2), 0), (range(4, 5), 0), (range(9, 9), 0), (range(5), 1)],
)
def test_every_trip_gets_its_own_tiles(target, trips, chained):
    a, b = small_integers(5, 32, 32), small_integers(max(len(trips), 1), 32, 32)
    scales, out = small_integers(5, 32, dtype=np.float32), np.ones((32, 32), np.float32)
    used = scales.copy()
    scaled_products[(1,)](a, b, scales, out, trips.start, trips.stop, trips.step, chained)
    if chained:
        used = used[0] * (-1) ** np.arange(5)[:, None]
    used[:, 5] = 2
    products = (a[k].T.astype(np.float32) @ b[trip] * used[k] for trip, k in enumerate(trips))
    np.testing.assert_array_equal(out, sum(products, np.zeros((32, 32))))


@kiln.jit
def gram(x, out):
    acc = tl.zeros((32, 32), tl.float32)
    for k in range(0, x.shape[1], 32):
        tile = x.load([0, k])
        acc = tl.dot(tile, tile.T, acc)
    i = tl.arange(0, 32)
    tl.store(out + i[:, None] * 32 + i[None, :], acc)


@each_target("sm_80", "gfx942")
def test_one_kernel_serves_descriptors_of_any_width_and_padding(target):
    x = small_integers(32, 128)
    for width, padding in (104, "zero"), (101, "zero"), (96, "nan"), (104, "nan"):
        out = np.ones((32, 32), np.float32)
        gram[(1,)](TensorDescriptor(x, [30, width], [128, 1], [32, 32], padding), out)
        padded = np.full((32, kiln.cdiv(width, 32) * 32), np.nan if padding == "nan" else 0.0)
        padded[:30, :width] = x[:30, :width]
        wanted = (padded[:, None] * padded).sum(2)
        np.testing.assert_array_equal(out, wanted)
