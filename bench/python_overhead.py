"""Measures the host's time for an import and a launch, under Kiln and under Triton.

    python bench/python_overhead.py

With a GPU and PyTorch the launches are real. Otherwise set LD_LIBRARY_PATH to the build's mock/
folder and MOCK_CUDA_DRY=1: that leaves out the driver's own time, and measures Kiln alone.
"""

import importlib
import importlib.util
import subprocess
import sys
import time
import timeit


def import_milliseconds(package):
    code = (
        f"import time; start = time.perf_counter(); import {package}, {package}.language;"
        "print(time.perf_counter() - start)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code]) for _ in range(7)]
    return min(map(float, runs)) * 1e3


class StandIn:
    """A tensor for the mock driver, which never touches its memory."""

    is_cuda = True
    dtype = "float32"
    data_ptr = (1 << 20).__int__


def launch_microseconds(package, tensor, wait):
    tl = importlib.import_module(f"{package}.language")

    @importlib.import_module(package).jit
    def axpy(x, y, out, a, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

    def launch():
        axpy[(1,)](tensor, tensor, tensor, 2.0, 1024, 1024)

    launch()
    return min(timeit.repeat(launch, wait, time.perf_counter, repeat=30, number=500)) / 500 * 1e6


def main():
    packages = [name for name in ("kiln", "triton") if importlib.util.find_spec(name)]
    for package in packages:
        print(f"import {package}: {import_milliseconds(package):.1f} ms")

    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    if torch and torch.cuda.is_available():
        tensor = torch.zeros(1024, device="cuda")
        for package in packages:
            microseconds = launch_microseconds(package, tensor, torch.cuda.synchronize)
            print(f"launch with {package}: {microseconds:.2f} us")
    elif not importlib.import_module("kiln").runtime.driver.active.is_simulated:
        microseconds = launch_microseconds("kiln", StandIn(), "pass")
        print(f"launch with kiln, mock driver: {microseconds:.2f} us")


if __name__ == "__main__":
    main()
