"""A return leaves only its own function: from the kernel it skips all later stores, and from
a function called in a loop, inlined or not, the loop goes on whether or not the value is used."""

import kiln
import kiln.language as tl
import numpy as np


@kiln.jit(noinline=True)
def ordered(a, b):
    if a > b:
        return b, a
    return a, b


@kiln.jit
def record(slot, value):
    if value % 2 == 0:
        return value
    tl.store(slot, value)
    return value + 100


@kiln.jit
def walk(counts, src, odd, total):
    pid = tl.program_id(0)
    count = tl.load(counts + pid)
    if count < 0:
        return
    acc = 0
    for i in range(count):
        lo, hi = ordered(tl.load(src + i), tl.load(src + i + 1))
        if i < 3:
            record(odd + pid * 8 + i, lo)
        else:
            acc += record(odd + pid * 8 + i, hi)
    if count == 2:
        return
    lane = tl.arange(0, 256)
    tl.store(total + pid, tl.sum(lane * acc + 1))  # a cross-warp sum behind both returns


def check(dev):
    counts = np.array([8, -1, 0, 2, 5], np.int32)
    x = np.array([7, 3, 12, 4, 9, 20, 15, 2, 11], np.int32)
    want_odd, want_total = np.full((5, 8), -1, np.int32), np.full(5, -1, np.int32)
    odd, total = dev.put(want_odd.copy()), dev.put(want_total.copy())
    for p, count in enumerate(counts):
        acc = 0
        for i in range(count):
            v = int(x[i : i + 2].min() if i < 3 else x[i : i + 2].max())
            if v % 2:
                want_odd[p, i] = v
            if i >= 3:
                acc += v + 100 * (v % 2)
        if count >= 0 and count != 2:
            want_total[p] = (np.arange(256) * acc + 1).sum()
    walk[(5,)](dev.put(counts), dev.put(x), odd, total)
    np.testing.assert_array_equal(dev.get(odd), want_odd, "stores in the callee")
    np.testing.assert_array_equal(dev.get(total), want_total, "stores after the returns")
