"""Triton's own tutorials under Kiln and under Triton, on one GPU in one run.

    python bench/tutorials.py CHECKOUT [-j N] [NAME...]     # such as 03 or gluon/07
    python bench/tutorials.py CHECKOUT --first-call

CHECKOUT is a copy of Triton 3.6's repository. Each call that a tutorial benchmarks is timed a few
times from a cold L2 cache, and counts if it launches a kernel. With -j the tutorials compile side
by side and take turns on the GPU. --first-call times the attention tutorial's first call, with its
autotuning, from empty caches. A ratio above 1 favours Kiln.
"""

import argparse
import fcntl
import json
import os
import subprocess
import sys
import tempfile
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from statistics import geometric_mean

SIDES = {"triton": [sys.executable], "kiln": [sys.executable, "-m", "kiln"]}
NAMES = "06 09 03 05 08 02 01 11 gluon/05 gluon/07 gluon/02 gluon/01 gluon/03 gluon/04 gluon/08"
DENSE_CALLS, STRIDE = 24, 8  # after so many calls from one line, only every eighth is timed
REST = 4  # times a call's length, so that the card's power limit slows neither side


class Timer:
    """Stands in for `do_bench`. Its process has the GPU to itself, except while it compiles."""

    def __init__(self, lock):
        import torch
        import triton

        self.torch = torch
        self.cache = torch.empty(96 << 20, dtype=torch.int8, device="cuda")
        self.times, self.compiles_only, self.has_launched = {}, False, False
        launch = triton.JITFunction.run

        def run(function, *args, warmup, **options):
            self.has_launched = True
            if warmup or not self.compiles_only:
                return launch(function, *args, warmup=warmup, **options)
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
            fcntl.flock(lock, fcntl.LOCK_UN)
            try:
                return launch(function, *args, warmup=True, **options)
            finally:
                fcntl.flock(lock, fcntl.LOCK_EX)

        triton.JITFunction.run = run
        fcntl.flock(lock, fcntl.LOCK_EX)

    def once(self, call, gradients):
        for tensor in gradients:
            tensor.grad = None
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.cache.zero_()
        self.torch.cuda._sleep(2_000_000)  # hides the host's time
        start.record()
        call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    def least(self, call, gradients, rounds):
        outer, self.compiles_only = self.compiles_only, True
        call()
        self.compiles_only = False
        call()  # loads the code
        times = []
        while len(times) < rounds and not (len(times) > 2 and sum(times) > 8):
            times.append(self.once(call, gradients))
            time.sleep(REST * min(times) / 1000)
        self.compiles_only = outer
        return min(times)

    def __call__(self, call, *_, grad_to_none=None, quantiles=None, label=None, **options):
        caller = sys._getframe(1)
        if "tutorials" not in Path(caller.f_code.co_filename).parts:  # an autotuner
            milliseconds = self.least(call, (), 2)
        else:
            times = self.times.setdefault(label or f"line {caller.f_lineno}", [])
            is_due = len(times) < DENSE_CALLS or len(times) % STRIDE == 0
            self.has_launched = False
            milliseconds = self.least(call, grad_to_none or (), 5) if is_due else 1.0
            times.append(milliseconds if self.has_launched else None)
        return [milliseconds] * len(quantiles) if quantiles else milliseconds


def without_profiler(root):
    import triton

    if triton.__name__ == "kiln":
        sys.path.insert(0, str(Path(__file__).parents[1] / "tools/triton_suite"))
        import stand_ins

        return stand_ins.provide(root)
    profiler = triton.profiler = sys.modules["triton.profiler"] = types.ModuleType("profiler")
    viewer = profiler.viewer = sys.modules["triton.profiler.viewer"] = types.ModuleType("viewer")
    for name in ("start", "activate", "deactivate", "finalize", "scope"):
        setattr(profiler, name, lambda *args, **options: nullcontext())
    viewer.parse = viewer.print_tree = lambda *args: (None, None)


def execute(path, name):
    """The persistent matmul's tutorial times by its profiler, so it is told to use the timer."""
    source = path.read_text().replace(
        'print(f"Benchmarking {label}: ...", end="")',
        "return triton.testing.do_bench(lambda: fn(*args), label=label)",
    )
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__, sys.argv = str(path), [str(path)]
    sys.path.insert(0, str(path.parent))
    exec(compile(source, path, "exec"), vars(module))
    return module


def time_calls(root, path, lock):
    import triton.testing

    without_profiler(root)
    with open(lock, "w") as file:
        timer = triton.testing.do_bench = triton.testing.do_bench_cudagraph = Timer(file)
        triton.testing._times = lambda call, *_: [timer.least(call, (), 2)]  # Kiln's autotuner
        execute(path, "__main__")
    return timer.times


def time_first_call(path):
    import torch

    attention = execute(path, "tutorial").attention
    q, k, v = torch.randn(3, 4, 32, 4096, 128, device="cuda", dtype=torch.float16)
    torch.cuda.synchronize()
    start = time.perf_counter()
    attention(q, k, v, True, 0.5, False)
    torch.cuda.synchronize()
    return time.perf_counter() - start


def under(side, name, options, lock):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"TRITON_CACHE_DIR": folder, "KILN_CACHE_DIR": folder, "MPLBACKEND": "Agg"}
        words = [options.checkout, name, "--lock", lock, *["--first-call"] * options.first_call]
        command = [*SIDES[side], Path(__file__).resolve(), *words]
        done = subprocess.run(
            command, env=os.environ | caches, cwd=folder, capture_output=True, text=True
        )
    if done.returncode:
        print(f"{name} stopped under {side}: {done.stderr[-400:]}", flush=True)
        return {}
    return json.loads(done.stdout.splitlines()[-1])


def report(name, triton, kiln):
    for place, times in triton.items():
        ratios = [t / k for t, k in zip(times, kiln.get(place, ())) if t and k]
        if ratios:
            figures = f"{geometric_mean(ratios):.2f} | {min(ratios):.2f} | {max(ratios):.2f}"
            print(f"| {name} | {place} | {len(ratios)} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkout", type=lambda it: Path(it).resolve())
    parser.add_argument("names", nargs="*", default=NAMES.split())
    parser.add_argument("-j", type=int, default=1)
    parser.add_argument("--first-call", action="store_true")
    parser.add_argument("--lock", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.lock:
        root = options.checkout / "python"
        (path,) = root.glob(f"tutorials/{options.names[0]}*.py")
        found = (
            time_first_call(path) if options.first_call else time_calls(root, path, options.lock)
        )
        return print(f"\n{json.dumps(found)}")

    with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(options.j) as pool:
        runs = {
            name: [pool.submit(under, side, name, options, lock.name) for side in SIDES]
            for name in (["06"] if options.first_call else options.names)
        }
        if options.first_call:
            triton, kiln = (it.result() for it in runs["06"])
            return print(f"Triton {triton:.1f} s, Kiln {kiln:.1f} s, ratio {triton / kiln:.1f}")
        print("| Tutorial | Calls at | Timed | Geometric mean | Least | Most |")
        print("|---|---|--:|--:|--:|--:|")
        for name, sides in runs.items():
            report(name, *(it.result() for it in sides))


if __name__ == "__main__":
    main()
