"""flatten=True is only a hint: an inner loop whose end is at or before its start
runs no trips, and the code around it still runs once per outer trip."""

import kiln
import kiln.language as tl
import numpy as np


@kiln.jit(do_not_specialize=["rows", "first", "stop"])
def window_sums(src, dst, rows, first, stop, FLAT: tl.constexpr):
    lane = tl.arange(0, 32)
    for r in tl.range(0, rows, flatten=FLAT):
        acc = tl.zeros((32,), tl.int32) + r
        for j in tl.range(first, stop):
            acc += tl.load(src + (r * 8 + j) * 32 + lane)
        tl.store(dst + r * 32 + lane, acc)


def check(dev):
    x = np.random.default_rng(6).integers(1, 100, (3, 8, 32)).astype(np.int32)
    for flat in (False, True):
        for rows, first, stop in ((3, 2, 7), (3, 4, 5), (0, 2, 7), (3, 4, 4), (3, 6, 2)):
            want = np.full((3, 32), -1, np.int32)
            want[:rows] = x[:rows, first:stop].sum(1) + np.arange(rows)[:, None]
            dst = dev.put(np.full_like(want, -1))
            window_sums[(1,)](dev.put(x), dst, rows, first, stop, flat)
            np.testing.assert_array_equal(
                dev.get(dst), want, f"flatten={flat} rows={rows} range({first}, {stop})"
            )
