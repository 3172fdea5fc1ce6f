"""Kernels for the tests of the command, which reads this file without Python."""

import triton
import triton.language as tl


@triton.jit
def axpy(x, y, alpha, n, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(y + i, alpha * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def scalars(out, flag, small, large, real):
    tl.store(out, flag.to(tl.float64))
    tl.store(out + 1, small.to(tl.float64))
    tl.store(out + 2, large.to(tl.float64))
    tl.store(out + 3, real.to(tl.float64))


@triton.jit
def doubled(source, target):
    rows = tl.program_id(0) * 32
    target.store([rows, 0], source.load([rows, 0]) * 2)


@triton.jit
def gram(x, out, depth):
    # </div><script>document.title = "broken"</script> & <b>
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros([64, 64], tl.float32)
    for start in range(0, depth, 64):
        block = tl.load(x + rows * depth + start + columns)
        total += tl.dot(block, block.T)
    tl.store(out + rows * 64 + columns, total / tl.sum(total, 0)[None, :])
