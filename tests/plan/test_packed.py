"""Packed weights are read a word at a time and unpacked in registers, with the same result."""

import random

import kiln
import kiln.language as tl
import numpy as np
import pytest


@kiln.jit
def unpacked_product(
    a,
    packed,
    scales,
    c,
    n,
    k,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    FORM: tl.constexpr,
):
    row, col, depth = tl.arange(0, M), tl.program_id(0) * N + tl.arange(0, N), tl.arange(0, K)
    acc = tl.zeros((M, N), tl.float32)
    for start in range(0, k, K):
        at = (start + depth)[:, None]
        if FORM == "along k":
            weights = (tl.load(packed + at // 8 * n + col, at < k, 0) >> at % 8 * 4) & 15
        elif FORM == "along n":
            weights = (tl.load(packed + at * (n // 8) + col // 8, at < k, 0) >> col % 8 * 4) & 15
        else:
            weights = tl.load(packed + at * n + col, at < k, 0)
        weights = (weights.to(tl.float16) - 8) * tl.load(scales + at // 16 * n + col, at < k, 0)
        acc = tl.dot(tl.load(a + row[:, None] * k + at.T, at.T < k, 0), weights, acc)
    tl.store(c + row[:, None] * n + col, acc)


def pack(nibbles, axis):
    runs = np.moveaxis(nibbles, axis, -1).astype(np.uint32)
    words = (runs.reshape(len(runs), -1, 8) << np.arange(0, 32, 4, dtype=np.uint32)).sum(-1)
    return np.ascontiguousarray(np.moveaxis(words, -1, axis)).astype(np.uint32).view(np.int32)


@pytest.mark.parametrize("seed", range(24))
def test_a_product_with_packed_weights(seed, monkeypatch):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    monkeypatch.setenv("KILN_CHECK", "strict")
    monkeypatch.setenv("KILN_TARGET", rng.choice(["sm_90", "sm_90", "sm_80"]))
    m, bn, bk = rng.choice([16, 64, 128]), rng.choice([32, 64, 128]), rng.choice([16, 32, 64, 96])
    n, k, form = 2 * bn, 16 * rng.randint(1, 24), ["along k", "along n", "bytes"][seed % 3]
    a = values.integers(-2, 3, (m, k)).astype(np.float16)
    nibbles, scales = values.integers(0, 16, (k, n)), values.integers(1, 4, (k // 16, n))
    packed = nibbles.astype(np.int8) if form == "bytes" else pack(nibbles, int(form == "along n"))
    c = np.full((m, n), np.nan, np.float32)
    unpacked_product[(2,)](
        a, packed, scales.astype(np.float16), c, n, k, m, bn, bk, form, num_warps=rng.choice([4, 8])
    )
    np.testing.assert_array_equal(c, a @ ((nibbles - 8) * scales.repeat(16, 0)))
