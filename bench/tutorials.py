"""Triton's own tutorials under Kiln and under Triton, on one GPU in one run.

    python bench/tutorials.py CHECKOUT [-j N] [--every N] [NAME...]     # such as 03 or gluon/07
    python bench/tutorials.py CHECKOUT --first-call

CHECKOUT is a copy of Triton 3.6's repository. Each call that a tutorial benchmarks is timed a few
times from a cold L2 cache, and counts if it launches a kernel. With -j the tutorials compile side
by side and take turns on the GPU. --every thins the calls from each line. --first-call times the
attention tutorial's first call, with its autotuning, from empty caches.

A ratio above 1 favours Kiln.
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
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import geometric_mean

SIDES = {"triton": [sys.executable], "kiln": [sys.executable, "-m", "kiln"]}
NAMES = "06 09 03 05 08 02 01 11 gluon/05 gluon/07 gluon/02 gluon/01 gluon/03 gluon/04 gluon/08"
REST = 4  # times a call's length, so that the card's power limit slows neither side
LONGEST_PAUSE = 32_000_000  # in cycles


class Timer:
    """Stands in for `do_bench`. Its process has the GPU to itself, except while it compiles."""

    def __init__(self, lock, every):
        import torch
        import triton

        self.torch, self.lock, self.every = torch, lock, every
        self.cache = torch.empty(96 << 20, dtype=torch.int8, device="cuda")
        self.times, self.compiles_only, self.has_launched = {}, False, False
        launch = triton.JITFunction.run

        def run(function, *args, warmup, **options):
            self.has_launched = True
            if warmup or not self.compiles_only:
                return launch(function, *args, warmup=warmup, **options)
            with self.off_the_gpu():
                return launch(function, *args, warmup=True, **options)

        triton.JITFunction.run = run
        fcntl.flock(lock, fcntl.LOCK_EX)

    @contextmanager
    def off_the_gpu(self):
        self.torch.cuda.synchronize()
        self.torch.cuda.empty_cache()
        fcntl.flock(self.lock, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(self.lock, fcntl.LOCK_EX)

    def once(self, call, gradients, pause=2_000_000):
        """The GPU pauses while the host queues the call; if that was too short, it is repeated."""
        for tensor in gradients:
            tensor.grad = None
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.cache.zero_()
        self.torch.cuda._sleep(pause)
        start.record()
        call()
        end.record()
        has_waited = start.query()
        end.synchronize()
        if has_waited and pause < LONGEST_PAUSE:
            return self.once(call, gradients, 4 * pause)
        return start.elapsed_time(end)

    def least(self, call, gradients=(), rounds=2, rest=0):
        outer, self.compiles_only = self.compiles_only, True
        call()
        self.compiles_only = False
        times = []  # the first includes loading the code
        while len(times) < rounds and not (len(times) > 2 and sum(times[1:]) > 8):
            times.append(self.once(call, gradients))
            time.sleep(rest * min(times) / 1000)
        self.compiles_only = outer
        return min(times)

    def __call__(self, call, *_, grad_to_none=None, quantiles=None, label=None, **options):
        caller = sys._getframe(1)
        if "tutorials" not in Path(caller.f_code.co_filename).parts:  # an autotuner
            milliseconds = self.least(call)
        else:
            times = self.times.setdefault(label or f"line {caller.f_lineno}", [])
            is_due, self.has_launched = len(times) % self.every == 0, False
            milliseconds = self.least(call, grad_to_none or (), 20, REST) if is_due else 1.0
            times.append(milliseconds if self.has_launched else None)
        return [milliseconds] * len(quantiles) if quantiles else milliseconds


def compile_candidates_together(timer):
    """Triton's autotuner compiles one at a time, which would be most of the run."""
    import triton

    prune = triton.runtime.Autotuner.prune_configs

    def prune_and_compile(tuner, options):
        configs = prune(tuner, options)
        pool = ThreadPoolExecutor(8, initializer=os.nice, initargs=[19])  # others are timing
        with timer.off_the_gpu(), pool, triton.AsyncCompileMode(pool, ignore_errors=True):
            for config in configs:
                given = options | config.all_kwargs()
                if config.pre_hook:
                    config.pre_hook(tuner.nargs | given)
                tuner.fn.run(*tuner.nargs.values(), **given | {"warmup": True})
        return configs

    triton.runtime.Autotuner.prune_configs = prune_and_compile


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


def time_calls(root, path, options):
    import triton.testing

    without_profiler(root)
    with open(options.lock, "w") as lock:
        timer = Timer(lock, options.every)
        triton.testing.do_bench = triton.testing.do_bench_cudagraph = timer
        if triton.__name__ == "kiln":
            triton.testing._times = lambda call, *_: [timer.least(call)]  # for its autotuner
        else:
            compile_candidates_together(timer)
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
        words = [options.checkout, name, "--lock", lock, f"--every={options.every}"]
        words += ["--first-call"] * options.first_call
        command = [*SIDES[side], Path(__file__).resolve(), *words]
        done = subprocess.run(
            command, env=os.environ | caches, cwd=folder, capture_output=True, text=True
        )
    if done.returncode:
        print(f"{name} stopped under {side}: {done.stderr[-400:]}", flush=True)
        return {}
    *lines, figures = done.stdout.splitlines()
    for line in lines:
        if "\N{CROSS MARK}" in line:  # a tutorial's own check
            print(f"{name} under {side}: {line.strip()}", flush=True)
    return json.loads(figures)


def report(name, triton, kiln):
    for place, times in triton.items():
        ratios = [t / k for t, k in zip(times, kiln.get(place, ())) if t and k]
        if ratios:
            each = " ".join(f"{it:.2f}" for it in ratios)
            print(f"| {name} | {place} | {geometric_mean(ratios):.2f} | {each} |", flush=True)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkout", type=lambda it: Path(it).resolve())
    parser.add_argument("names", nargs="*", default=NAMES.split())
    parser.add_argument("-j", type=int, default=1)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--first-call", action="store_true")
    parser.add_argument("--lock", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.lock:
        root = options.checkout / "python"
        (path,) = root.glob(f"tutorials/{options.names[0]}*.py")
        found = time_first_call(path) if options.first_call else time_calls(root, path, options)
        return print(f"\n{json.dumps(found)}")

    with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(options.j) as pool:
        runs = {
            name: [pool.submit(under, side, name, options, lock.name) for side in SIDES]
            for name in (["06"] if options.first_call else options.names)
        }
        if options.first_call:
            triton, kiln = (it.result() for it in runs["06"])
            return print(f"Triton {triton:.1f} s, Kiln {kiln:.1f} s, ratio {triton / kiln:.1f}")
        print("| Tutorial | Calls at | Geometric mean | Each |")
        print("|---|---|--:|---|")
        for name, sides in runs.items():
            report(name, *(it.result() for it in sides))


if __name__ == "__main__":
    main()
