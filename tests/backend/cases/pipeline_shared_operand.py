"""num_stages never changes a result: not when a prefetched tile feeds both a dot and
a reduction, not with fewer trips than stages, not when a prefetched index is used under an if."""

import kiln
import kiln.language as tl
import numpy as np


@kiln.jit
def gram(x, y, prod, peak, depth):
    k = tl.arange(0, 16)
    m = tl.arange(0, 64)
    n = tl.arange(0, 16)
    acc = tl.zeros((64, 16), tl.float32)
    top = tl.zeros((64,), tl.float32)
    for k0 in range(0, tl.load(depth + tl.program_id(0)), 16):
        xs = tl.load(x + (k0 + k)[:, None] * 64 + m[None, :])
        ys = tl.load(y + (k0 + k)[:, None] * 16 + n[None, :])
        acc = tl.dot(tl.trans(xs), ys, acc)
        top += tl.max(xs.to(tl.float32), axis=0)
    row = tl.program_id(0) * 64 + m
    tl.store(prod + row[:, None] * 16 + n[None, :], acc)
    tl.store(peak + row, top)


@kiln.jit
def route(slots, keep, dst, steps, STAGES: tl.constexpr):
    lane = tl.arange(0, 2)
    for s in tl.range(steps, num_stages=STAGES):
        slot = tl.load(slots + 2 * s + lane)
        if tl.load(keep + s) != 0:
            tl.store(dst + slot, 10 * s + lane)


def check(dev):
    rng = np.random.default_rng(4)
    x, y = rng.integers(-9, 10, (80, 64)), rng.integers(-9, 10, (80, 16))
    depth = np.array([0, 16, 80], np.int32)
    slots = rng.permutation(22).astype(np.int32)
    keep = (np.arange(11) % 4 != 2).astype(np.int32)
    routed = np.full(22, -1, np.int32)
    for s in np.flatnonzero(keep):
        routed[slots[2 * s : 2 * s + 2]] = 10 * s, 10 * s + 1
    for stages in (1, 2, 4):
        prod = dev.put(np.full((3, 64, 16), np.nan, np.float32))
        peak = dev.put(np.full((3, 64), np.nan, np.float32))
        gram[(3,)](
            dev.put(x.astype(np.float16)),
            dev.put(y.astype(np.float16)),
            prod,
            peak,
            dev.put(depth),
            num_stages=stages,
        )
        note = f"{stages} stages"
        np.testing.assert_array_equal(
            dev.get(prod), [x[:d].T @ y[:d] for d in depth], "dot, " + note
        )
        np.testing.assert_array_equal(
            dev.get(peak),
            [x[:d].reshape(d // 16, 16, 64).max(1).sum(0) for d in depth],
            "reduction, " + note,
        )
        dst = dev.put(np.full(22, -1, np.int32))
        route[(1,)](dev.put(slots), dev.put(keep), dst, 11, stages)
        np.testing.assert_array_equal(dev.get(dst), routed, "scatter, " + note)
