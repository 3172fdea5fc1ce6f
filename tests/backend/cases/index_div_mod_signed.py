"""Tensor // and % round toward zero, so indices built from negative, descending or
unevenly wrapped ranges gather the right elements and are not merged into wrong vector loads."""

import kiln
import kiln.language as tl
import numpy as np


@kiln.jit
def gather(src, dst, MODE: tl.constexpr):
    at = tl.arange(0, 256)
    if MODE == "descending":
        got = tl.load(src + (255 - at))
    elif MODE == "uneven":
        row = tl.arange(0, 16)
        start = row % (4 << (row // 8))
        got = tl.reshape(tl.load(src + (start[:, None] + tl.arange(0, 16)[None, :])), (256,))
    elif MODE == "quotient":
        got = tl.load(src + at, mask=(at - 128) // 16 >= -3, other=-1)
    else:
        got = tl.load(src + ((at - 128) % 16 + 16))
    tl.store(dst + at, got)


def check(dev):
    x = np.random.default_rng(14).permutation(256).astype(np.int32)
    signed, row = np.arange(256) - 128, np.arange(16)
    wants = {
        "descending": x[::-1],
        "quotient": np.where(np.trunc(signed / 16) >= -3, x, -1),
        "remainder": x[np.fmod(signed, 16) + 16],
        # Last, because a wrong vector load here is a misaligned access that stops the device.
        "uneven": x[(row % (4 << (row // 8)))[:, None] + np.arange(16)].ravel(),
    }
    for mode, want in wants.items():
        dst = dev.put(np.full(256, -7, np.int32))
        gather[(1,)](dev.put(x), dst, mode, num_warps=1)
        np.testing.assert_array_equal(dev.get(dst), want, mode)
