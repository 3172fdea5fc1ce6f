"""One dot feeding another through transposes is exact on small integers,
also with N=8, K=16, and with more warps than the tile has work for."""

import kiln
import kiln.language as tl
import numpy as np


@kiln.jit
def tile(ptr, R: tl.constexpr, C: tl.constexpr):
    return ptr + tl.arange(0, R)[:, None] * C + tl.arange(0, C)[None, :]


@kiln.jit
def triple(a, b, c, seed, dst, M: tl.constexpr, P: tl.constexpr, N: tl.constexpr):
    # dst = (seed + (a^T b) c^T)^T, with a stored 16xM, b 16xP and c NxP.
    mid = tl.dot(tl.trans(tl.load(tile(a, 16, M))), tl.load(tile(b, 16, P)))
    res = tl.dot(mid.to(tl.float16), tl.trans(tl.load(tile(c, N, P))), tl.load(tile(seed, M, N)))
    tl.store(tile(dst, N, M), tl.trans(res))


def check(dev):
    rng = np.random.default_rng(3)
    for m, p, n, warps in ((16, 16, 16, 8), (16, 32, 8, 1), (64, 16, 8, 4), (64, 32, 16, 8)):
        a, b, c, seed = (rng.integers(-3, 4, s) for s in ((16, m), (16, p), (n, p), (m, n)))
        halves = [dev.put(t.astype(np.float16)) for t in (a, b, c)]
        dst = dev.put(np.full((n, m), np.nan, np.float32))
        triple[(1,)](*halves, dev.put(seed.astype(np.float32)), dst, m, p, n, num_warps=warps)
        np.testing.assert_array_equal(
            dev.get(dst), (seed + a.T @ b @ c.T).T, f"M={m} P={p} N={n} warps={warps}"
        )
