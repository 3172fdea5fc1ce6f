"""Descriptor loads read zero outside the declared shape, even where the buffer goes on,
and descriptor stores leave everything outside the declared shape untouched."""

import kiln
import kiln.language as tl
import numpy as np
from kiln.tools.tensor_descriptor import TensorDescriptor


@kiln.jit
def shift(src, dst):
    r = tl.program_id(0) * 8
    c = tl.program_id(1) * 16
    dst.store([r, c], src.load([r - 3, c - 4]) + 1000)


def check(dev):
    x = np.random.default_rng(16).integers(1, 100, (24, 48)).astype(np.float32)
    out = dev.put(np.full((24, 48), -1, np.float32))
    # The source row ends inside a 16-byte unit. The target row does not, since
    # the hardware stores whole 16-byte units.
    src = TensorDescriptor(dev.put(x), [10, 21], [48, 1], [8, 16])
    dst = TensorDescriptor(out, [19, 36], [48, 1], [8, 16])
    shift[(3, 3)](src, dst)
    want = np.full((24, 48), -1, np.float32)
    want[:19, :36] = 1000
    want[3:13, 4:25] += x[:10, :21]
    np.testing.assert_array_equal(dev.get(out), want)
