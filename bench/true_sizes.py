"""Attention with tiles of the head's true size, beside the same kernel padded to a power of two.

    python bench/true_sizes.py [--length N] [--heads N] [--count] [HEAD_SIZE...]

It needs a GPU and PyTorch. Each figure is that of the best of a few tilings. `--count` needs
neither, and shows what each kernel is made of.
"""

import argparse
import itertools
import math
import re
import sys
from statistics import median

import kiln
import kiln.language as tl
from kiln.runtime import MockTensor

TILINGS = [(128, 128, 8), (128, 64, 8), (64, 64, 4)]  # queries, keys, warps
ROUNDS = 3


@kiln.jit
def attention(
    q, k, v, out, length, scale,
    D: tl.constexpr, WIDTH: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    """Heads have D columns, and tiles WIDTH."""
    head = tl.program_id(1).to(tl.int64) * length * D
    columns = tl.arange(0, WIDTH)[None, :]
    inside, other = (None, None) if WIDTH == D else (columns < D, 0.0)
    at = head + (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * D + columns
    queries = tl.load(q + at, inside, other)
    acc = tl.zeros((BM, WIDTH), tl.float32)
    top, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    for first in range(0, length, BN):
        block = head + (first + tl.arange(0, BN))[:, None] * D + columns
        scores = tl.dot(queries, tl.load(k + block, inside, other).T) * scale
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        total, top = total * decay + tl.sum(weights, 1), new_top
        values = tl.load(v + block, inside, other)
        acc = tl.dot(weights.to(values.dtype), values, acc * decay[:, None])
    tl.store(out + at, acc / total[:, None], inside)


def variants(tensors, length, d):
    """Yields the width of the tiles, the rows of a program, and the arguments of a launch."""
    widths = (kiln.next_power_of_2(d), d)
    for width, (rows, keys, warps) in itertools.product(widths, TILINGS):
        arguments = (*tensors, length, math.log2(math.e) / math.sqrt(d), d, width, rows, keys)
        yield width, rows, arguments, {"num_warps": warps, "num_stages": 2}


def count(length, d):
    for width, rows, arguments, options in variants([MockTensor(tl.float16)] * 4, length, d):
        try:
            kernel = attention.warmup(*arguments, grid=(1,), **options)
        except kiln.OutOfResources:
            continue
        ptx = kernel.asm["ptx"]
        work = sum(map(int, re.findall(r"wgmma\.mma_async\S*m64n(\d+)", ptx)))
        figures = [work, ptx.count("cp.async.bulk.tensor"), kernel.n_regs, kernel.n_spills]
        cells = [d, width, f"{rows} x {arguments[-1]}", *figures, kernel.metadata.shared]
        print("|", " | ".join(map(str, cells)), "|")


def measure(heads, length, d):
    """Returns the best time in milliseconds for each width, having checked every result."""
    import torch

    q, k, v, out = (torch.randn(1, heads, length, d, device="cuda").half() for _ in range(4))
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    runs = []
    for width, rows, arguments, options in variants((q, k, v, out), length, d):

        def run(grid=(length // rows, heads), arguments=arguments, options=options):
            attention[grid](*arguments, **options)

        out.fill_(torch.nan)
        try:
            run()
        except kiln.OutOfResources:
            continue
        if not torch.allclose(out, expected, rtol=1e-2, atol=2e-3):
            sys.exit(f"wrong for d = {d} with tiles of {arguments[-3:]}")
        runs.append((width, run, []))
    for _, (_, run, times) in itertools.product(range(ROUNDS), runs):
        times.append(kiln.testing.do_bench(run, warmup=5, rep=20, return_mode="median"))
    return {w: min(median(it) for width, _, it in runs if width == w) for w, _, _ in runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", type=int, default=[80, 96, 192])
    parser.add_argument("--length", type=int, default=8192, help="a multiple of 128")
    parser.add_argument("--heads", type=int, default=32)
    parser.add_argument("--count", action="store_true", help="compile only")
    options = parser.parse_args()
    if options.count:
        print("| d | width | tile | wgmma columns | TMA copies | registers | spills | shared |")
        print("|--:" * 8 + "|")
        for d in options.sizes:
            count(options.length, d)
        return
    print("| d | padded, us | true size, us | gain |\n|--:|--:|--:|--:|")
    for d in options.sizes:
        times = measure(options.heads, options.length, d)
        padded, exact = times[kiln.next_power_of_2(d)], times[d]
        print(
            f"| {d} | {padded * 1e3:.1f} | {exact * 1e3:.1f} | {padded / exact:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
