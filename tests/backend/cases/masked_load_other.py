"""Masked-off lanes take `other`, scalar or per-lane, for packed 8- and 16-bit types
and inside a pipelined loop, and their addresses are never read."""

import kiln
import kiln.language as tl
import numpy as np


@kiln.jit
def pad(src, fallback, dst, n, FILL: tl.constexpr):
    at = tl.arange(0, 512)
    tl.store(dst + at, tl.load(src + at, mask=at < n, other=FILL))
    holes = (at < n) & (at % 3 != 1)
    tl.store(dst + 512 + at, tl.load(src + at, mask=holes, other=tl.load(fallback + at)))


@kiln.jit
def padded_sum(src, dst, n):
    lane = tl.arange(0, 128)
    acc = tl.zeros((128,), tl.float32)
    for base in tl.range(0, 512, 128, num_stages=3):
        acc += tl.load(src + base + lane, mask=base + lane < n, other=-2.5)
    tl.store(dst + lane, acc)


def check(dev):
    rng = np.random.default_rng(8)
    at = np.arange(512)
    for n in (304, 301):  # a multiple of 16 allows vector loads; 301 does not
        for dtype, fill in ((np.int8, -3), (np.float16, float("-inf"))):
            x, fallback = rng.integers(-128, 128, (2, 512)).astype(dtype)
            dst = dev.put(np.full((2, 512), 77, dtype))
            pad[(1,)](dev.put(x[:n].copy()), dev.put(fallback), dst, n, fill, num_warps=1)
            want = [np.where(at < n, x, fill), np.where((at < n) & (at % 3 != 1), x, fallback)]
            np.testing.assert_array_equal(dev.get(dst), want, f"{dtype.__name__}, n={n}")
        x = rng.integers(1, 100, 512).astype(np.float32)
        dst = dev.put(np.full(128, np.nan, np.float32))
        padded_sum[(1,)](dev.put(x[:n].copy()), dst, n, num_warps=1)
        np.testing.assert_array_equal(
            dev.get(dst), np.where(at < n, x, -2.5).reshape(4, 128).sum(0), f"loop, n={n}"
        )
