"""A small atomic runs once per element and every thread sees its old value; masked lanes
change nothing; colliding fp16 adds all land; float max ranks -0.0 above negative numbers."""

import kiln
import kiln.language as tl
import numpy as np


@kiln.jit
def claim(cursor, dst):
    pair = tl.arange(0, 2)
    row = tl.atomic_add(cursor + pair, 1)
    col = tl.arange(0, 128)
    stamp = tl.program_id(0) * 1000 + col
    tl.store(dst + (pair * 3 + row)[:, None] * 128 + col[None, :], stamp[None, :])


@kiln.jit
def bucket(keys, vals, live, sums, tops):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    key, val, on = tl.load(keys + at), tl.load(vals + at), tl.load(live + at) != 0
    tl.atomic_add(sums + key, val.to(tl.float16), mask=on)
    tl.atomic_max(tops + key, val, mask=on)


def check(dev):
    cursor, dst = dev.put(np.zeros(2, np.int32)), dev.put(np.full((2, 3, 128), -1, np.int32))
    claim[(3,)](cursor, dst)
    np.testing.assert_array_equal(dev.get(cursor), [3, 3], "one increment per program")
    for rows in dev.get(dst):  # programs may claim rows in any order
        np.testing.assert_array_equal(
            rows[np.argsort(rows[:, 0])], np.arange(3)[:, None] * 1000 + np.arange(128)
        )

    rng = np.random.default_rng(9)
    keys = rng.integers(0, 7, 128).astype(np.int32)
    vals = rng.integers(-9, 0, 128).astype(np.float32)
    live = rng.integers(0, 2, 128).astype(np.int32)
    keys[:2], vals[:2], live[:2] = (3, 4), (-0.0, 6.0), 1
    vals[live == 0] = 50
    want_sums, want_tops = np.zeros(8, np.float32), np.full(8, -np.inf, np.float32)
    sums, tops = dev.put(want_sums.astype(np.float16)), dev.put(want_tops.copy())
    np.add.at(want_sums, keys[live == 1], vals[live == 1])
    np.maximum.at(want_tops, keys[live == 1], vals[live == 1])
    bucket[(2,)](dev.put(keys), dev.put(vals), dev.put(live), sums, tops)
    np.testing.assert_array_equal(dev.get(sums), want_sums, "add")
    np.testing.assert_array_equal(dev.get(tops), want_tops, "max")
