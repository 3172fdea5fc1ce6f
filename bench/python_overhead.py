"""Measures the host's time for an import and a launch, under Kiln and under Triton.

    python bench/python_overhead.py

With a GPU and PyTorch the launches are real. Otherwise set LD_LIBRARY_PATH to the build's mock/
folder and MOCK_CUDA_DRY=1: that leaves out the driver's own time, and measures Kiln alone.
"""

import importlib
import importlib.util
import os
import subprocess
import sys
import time
import timeit


def import_milliseconds(package):
    code = (
        f"import time; start = time.process_time(); import {package}, {package}.language;"
        "print(time.process_time() - start)"
    )
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has it
    command = [sys.executable, "-c", code]
    return min(float(subprocess.check_output(command, env=environment)) for _ in range(9)) * 1e3


class StandIn:
    """A tensor for the mock driver, which never touches its memory."""

    is_cuda = True
    dtype = "float32"
    data_ptr = (1 << 20).__int__


def launches(name, x):
    package = importlib.import_module(name)
    tl = importlib.import_module(f"{name}.language")
    descriptors = importlib.import_module(f"{name}.tools.tensor_descriptor")

    @package.jit
    def axpy(x, y, out, a, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

    @package.jit
    def add(x, y, out):
        out.store([0, 0], x.load([0, 0]) + y.load([0, 0]))

    configs = [package.Config({"BLOCK": 1024}, num_warps=warps) for warps in (2, 4)]
    tuned = package.autotune(configs, ["n"])(axpy)
    block = descriptors.TensorDescriptor(x, [32, 32], [32, 1], [32, 32])
    return {
        "pointers": lambda: axpy[(1,)](x, x, x, 2.0, 1024, 1024),
        "autotuned": lambda: tuned[lambda named: (1024 // named["BLOCK"],)](x, x, x, 2.0, 1024),
        "descriptors": lambda: add[(1,)](block, block, block),
    }


def report_launches(name, tensor, wait):
    for case, launch in launches(name, tensor).items():
        launch()
        seconds = min(timeit.repeat(launch, wait, time.perf_counter, repeat=60, number=200)) / 200
        print(f"launch with {name}, {case}: {seconds * 1e6:.2f} us")


def main():
    packages = [name for name in ("kiln", "triton") if importlib.util.find_spec(name)]
    for name in packages:
        print(f"import {name}: {import_milliseconds(name):.1f} ms")

    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    if torch and torch.cuda.is_available():
        for name in packages:
            report_launches(name, torch.zeros(1024, device="cuda"), torch.cuda.synchronize)
    elif not importlib.import_module("kiln").runtime.driver.active.is_simulated:
        report_launches("kiln", StandIn(), "pass")


if __name__ == "__main__":
    main()
