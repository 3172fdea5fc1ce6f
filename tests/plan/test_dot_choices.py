"""Whatever instruction, layout and buffer a product gets, it is exact on small integers."""

import os
import random

import kiln
import kiln.language as tl
import ml_dtypes
import numpy as np
import pytest

TYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.int8, ml_dtypes.float8_e4m3fn, np.float64]
SEEDS = range(int(os.environ.get("KILN_TEST_SEEDS", 40)))


@kiln.jit
def product(
    a,
    b,
    c,
    m,
    n,
    k,
    a_m,
    a_k,
    b_k,
    b_n,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    STYLE: tl.constexpr,
):
    row = tl.program_id(0) * BM + tl.arange(0, BM)
    col = tl.program_id(1) * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    inside = (row[:, None] < m) & (col[None, :] < n)
    c += row[:, None] * n + col[None, :]
    if STYLE == "wrapped":
        row, col = row % m, col % n
    if STYLE == "clamped":
        row, col = tl.where(row < m, row, 0), tl.minimum(col, n - 1)
    a += row[:, None] * a_m + depth[None, :] * a_k
    b += depth[:, None] * b_k + col[None, :] * b_n
    acc = tl.zeros((BM, BN), c.dtype.element_ty)
    for step in range(tl.cdiv(k, BK)):
        left = k - step * BK
        x = tl.load(a, (row[:, None] < m) & (depth[None, :] < left))
        y = tl.load(b, (depth[:, None] < left) & (col[None, :] < n), other=0)
        if STYLE == "computed":
            x = tl.where(depth[None, :] >= 0, x, tl.zeros_like(x))
        if STYLE == "added":
            acc += tl.dot(x, y, out_dtype=acc.dtype)
        else:
            acc = tl.dot(x, y, acc, out_dtype=acc.dtype)
        a += BK * a_k
        b += BK * b_k
    tl.store(c, acc, inside)


def small_integers(rng, shape, dtype, transposed=False):
    values = np.random.default_rng(rng.getrandbits(32)).integers(-2, 3, shape).astype(dtype)
    return np.asfortranarray(values) if transposed else values


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tiled_product(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setenv("KILN_CHECK", "strict")
    monkeypatch.setenv("KILN_TARGET", rng.choice(["sm_90"] * 4 + ["sm_80", "sm_100", "sm_120"]))
    dtype = rng.choice(TYPES[:2] + TYPES)
    sizes = [4, 16, 32, 48, 64, 64, 128, 128] if dtype != np.float64 else [8, 16, 24]
    bm, bn = rng.choice(sizes), rng.choice(sizes)
    bk = rng.choice([8, 16, 32, 32, 40, 64] if dtype != np.float64 else [8, 12])
    unit = rng.choice([1, 16, 16, 16])
    m, n = (unit * rng.randint(1, max(2 * tile // unit, 1)) for tile in (bm, bn))
    k = unit * rng.randint(1, max(6 * bk // unit, 1))
    a = small_integers(rng, (m, k), dtype, rng.random() < 0.3)
    b = small_integers(rng, (k, n), dtype, rng.random() < 0.5)
    c = np.full((m, n), 99, {np.int8: np.int32, np.float64: np.float64}.get(dtype, np.float32))
    strides = [stride // x.itemsize for x in (a, b) for stride in x.strides]
    style = rng.choice(["plain", "plain", "added", "computed", "wrapped", "clamped"])
    options = {"num_warps": rng.choice([1, 2, 4, 4, 4, 8, 8]), "num_stages": rng.randint(1, 4)}
    grid = (kiln.cdiv(m, bm), kiln.cdiv(n, bn))
    product[grid](a, b, c, m, n, k, *strides, bm, bn, bk, style, **options)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))


@kiln.jit
def gradients(q, k, v, dk, dq, steps, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    """The data flow of attention's backward pass: operands used twice, and transposed results."""
    d = tl.arange(0, D)[None, :]
    keys = tl.arange(0, N)[:, None] * D + d
    key, value = tl.load(k + keys), tl.load(v + keys)
    total = tl.zeros((N, D), tl.float32)
    for step in range(steps):
        rows = (step * M + tl.arange(0, M))[:, None] * D + d
        query = tl.load(q + rows)
        score = tl.clamp(tl.dot(key, query.T) - tl.dot(value, query.T), -2, 2).to(tl.float16)
        total += tl.dot(score, query)
        tl.atomic_add(dq + rows, tl.dot(score.T, key), sem="relaxed")
    tl.store(dk + keys, total)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_chained_products(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setenv("KILN_CHECK", "strict")
    monkeypatch.setenv("KILN_TARGET", rng.choice(["sm_90", "sm_90", "sm_80"]))
    m, n, d = rng.choice([16, 32, 64]), rng.choice([32, 64, 128]), rng.choice([16, 48, 64, 128])
    steps = rng.randint(0, 5)
    q = small_integers(rng, (5 * m, d), np.float16)
    k, v = (small_integers(rng, (n, d), np.float16) for _ in range(2))
    dk, dq = np.full((n, d), 99, np.float32), np.zeros((5 * m, d), np.float32)
    options = {"num_warps": rng.choice([4, 8]), "num_stages": rng.randint(1, 3)}
    gradients[(1,)](q, k, v, dk, dq, steps, m, n, d, **options)
    seen = q[: steps * m].astype(np.float64)
    score = np.clip((k - v) @ seen.T, -2, 2)
    np.testing.assert_array_equal(dk, score @ seen)
    np.testing.assert_array_equal(dq[: steps * m], score.T @ k)


@kiln.jit
def chain_in_a_loop(q, k, v, out, count, M: tl.constexpr, D: tl.constexpr, N: tl.constexpr):
    rows, columns, keys = tl.arange(0, M)[:, None], tl.arange(0, D)[None, :], tl.arange(0, N)
    query = tl.load(q + rows * D + columns)
    total = tl.zeros((M, D), tl.float32 if query.dtype.is_floating() else tl.int32)
    for i in range(count):
        at = (i * N + keys[:, None]) * D + columns
        scores = tl.dot(query, tl.load(k + at).T)
        if i == 1:
            scores = -scores
        total = tl.dot(
            tl.minimum(tl.maximum(scores, -2), 3).to(query.dtype), tl.load(v + at), total
        )
    tl.store(out + rows * D + columns, total)


@pytest.mark.parametrize(
    "dtype, m, d, n, warps",
    [
        *[("float16", m, 64, 64, 4) for m in (8, 12, 24, 32)],
        ("float16", 16, 96, 80, 4),
        ("float16", 16, 256, 128, 8),
        ("float8_e4m3fn", 64, 32, 32, 4),
        ("float8_e4m3fn", 128, 96, 96, 8),
        ("float8_e4m3fn", 16, 64, 64, 4),
        ("int8", 64, 64, 128, 8),
    ],
)
def test_chains_of_few_rows_or_of_bytes(dtype, m, d, n, warps, monkeypatch):
    monkeypatch.setenv("KILN_CHECK", "strict")
    random = np.random.default_rng(m)
    q, k, v = (random.integers(-1, 2, (rows, d)) for rows in (m, 3 * n, 3 * n))
    out = np.zeros((m, d), np.float32)
    typed = [it.astype(getattr(ml_dtypes, dtype, dtype)) for it in (q, k, v)]
    chain_in_a_loop[(1,)](*typed, out, 3, m, d, n, num_warps=warps)
    np.testing.assert_array_equal(out, (q @ k.T * np.repeat([1, -1, 1], n)).clip(-2, 3) @ v)


@kiln.jit
def narrow_product(a, b, c):
    i, j = tl.arange(0, 64), tl.arange(0, 5)
    right = tl.load(b + i[:, None] + 64 * j)
    tl.store(c + i[:, None] * 5 + j, tl.dot(tl.load(a + i[:, None] * 64 + i), right))


@pytest.mark.parametrize("target", ["sm_80", "sm_90"], indirect=True)
def test_doubles_use_the_tensor_cores_and_their_padding_stays_apart(target):
    rng = random.Random(0)
    a, b = small_integers(rng, (64, 64), np.float64), small_integers(rng, (5, 64), np.float64)
    c = np.zeros((64, 5))
    assert "mma.sync" in narrow_product[(1,)](a, b, c, num_warps=8).asm["ptx"]
    np.testing.assert_array_equal(c, a @ b.T)
