"""A long static_range with a run-time guard and a reduction in every copy compiles,
and runs exactly the copies whose guard holds."""

import kiln
import kiln.language as tl
import numpy as np


@kiln.jit
def tally(events, lengths, dst, DEPTH: tl.constexpr):
    pid = tl.program_id(0)
    bins = tl.arange(0, 128)
    length = tl.load(lengths + pid)
    score = tl.zeros((128,), tl.int32)
    for step in tl.static_range(DEPTH):
        if step < length:
            hit = bins == tl.load(events + step)
            score += tl.where(hit, tl.max(score, axis=0) + step + 1, 0)
    tl.store(dst + pid * 128 + bins, score)


def check(dev):
    events = np.random.default_rng(15).integers(0, 128, 48).astype(np.int32)
    lengths = np.array([0, 17, 48], np.int32)
    want = np.zeros((3, 128), np.int64)
    for row, length in zip(want, lengths):
        for step in range(length):
            row[events[step]] += row.max() + step + 1
    dst = dev.put(np.full((3, 128), -1, np.int32))
    tally[(3,)](dev.put(events), dev.put(lengths), dst, 48)
    np.testing.assert_array_equal(dev.get(dst), want)
