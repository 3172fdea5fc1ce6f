"""The Gluon GEMMs of examples/ beside cuBLAS, in one process.

    python bench/gemm.py [--sweep] [--dtype bfloat16] [SIZE...]

It needs a Hopper GPU and PyTorch. Under this load the card lowers its clock as it warms, so all
candidates take turns, and each one's figure is the median of its rounds.
"""

import argparse
import itertools
import sys
from pathlib import Path
from statistics import median

import kiln
import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

import gemm  # noqa: E402
import gemm_mosaic  # noqa: E402

ROUNDS = 5


def candidates(a, b, c, sweep):
    yield "cuBLAS", lambda: torch.matmul(a, b, out=c)
    yield "gemm.py", gemm.launcher(a, b, c)
    yield "gemm_mosaic.py", gemm.launcher(a, b, c, gemm_mosaic.gemm)
    for num_ctas, band in itertools.product((1, 2), (512, 1024, 2048, 4096)) if sweep else ():
        run = gemm.launcher(a, b, c, num_ctas=num_ctas, band=band)
        yield f"gemm.py, num_ctas={num_ctas}, band={band}", run


def measure(size, dtype, sweep):
    """Returns each candidate's milliseconds, having checked its result."""
    a, b, c = (torch.randn(size, size, device="cuda").to(dtype) for _ in range(3))
    expected = a.float() @ b.float()
    runs = dict(candidates(a, b, c, sweep))
    for name, run in runs.items():
        c.fill_(torch.nan)
        run()
        if not torch.allclose(c.float(), expected, rtol=torch.finfo(dtype).eps, atol=0.1):
            sys.exit(f"{name} is wrong at size {size}")
    times = {name: [] for name in runs}
    for _, (name, run) in itertools.product(range(ROUNDS), runs.items()):
        times[name].append(kiln.testing.do_bench(run, warmup=10, rep=40, return_mode="median"))
    return {name: median(rounds) for name, rounds in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", type=int, default=[4096, 8192])
    parser.add_argument("--dtype", choices=["float16", "bfloat16"], default="float16")
    parser.add_argument("--sweep", action="store_true", help="try other clusters and tile orders")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a GPU")
    print(f"{torch.cuda.get_device_name()}, {options.dtype}\n")
    print("| size | kernel | us | TFLOP/s | against cuBLAS |\n|---|---|--:|--:|--:|")
    for size in options.sizes:
        times = measure(size, getattr(torch, options.dtype), options.sweep)
        for name, time in times.items():
            figures = f"{time * 1e3:.1f} | {2e-9 * size**3 / time:.0f}"
            print(f"| {size}^3 | {name} | {figures} | {times['cuBLAS'] / time:.2f} |", flush=True)


if __name__ == "__main__":
    main()
