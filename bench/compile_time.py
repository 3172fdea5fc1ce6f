"""Kiln beside Triton at compiling: time from source to PTX and to a cubin, and peak memory.

    python bench/compile_time.py [WORD...]

takes the yardstick's kernels whose names hold a WORD. It needs Triton, and no GPU. Times are of the
CPU, the best of several runs in a warm process. ptxas runs once for each kernel.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from signatures import KERNELS, YARDSTICK, function_name, source_of

BUILD = Path(os.environ.get("KILN_BUILD_DIR", Path(__file__).parent.parent / "build/release"))
SIDES = {"triton": [sys.executable], "kiln": [sys.executable, "-m", "kiln"]}
RUNS = {"triton": 2, "kiln": 10}


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def milliseconds(name, runs):
    """To PTX and to a cubin, under whichever compiler `import triton` gives."""
    import triton
    from triton.backends.compiler import GPUTarget

    source, warps = source_of(name), KERNELS[name][1]
    times, assembling = [], children_seconds()
    for run in range(runs):
        start = time.process_time()
        kernel = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps})
        times.append(time.process_time() - start)
        if not run:
            assert kernel.asm["cubin"]
            assembling = children_seconds() - assembling
    return min(times) * 1e3, (min(times) + assembling) * 1e3


def run(command, **env):
    """Returns the output and the peak memory in MB."""
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return output, usage.ru_maxrss / 1024


def measure_side(side, names):
    with tempfile.TemporaryDirectory() as cache:
        command = [*SIDES[side], __file__, "--as", side, *names]
        output, peak = run(
            command, TRITON_CACHE_DIR=cache, KILN_CACHE_DIR=cache, TRITON_ALWAYS_COMPILE="1"
        )
    return json.loads(output), peak


def command_peak(name):
    """A child's peak counts its parent's memory at the fork, so GNU time starts it."""
    items, warps = KERNELS[name]
    kernel, signature = (
        f"{YARDSTICK}/everyday_kernels.py:{function_name(name)}",
        ", ".join(map(str, items)),
    )
    words = ["compile", kernel, "--signature", signature, "--num-warps", str(warps)]
    timed = ["/usr/bin/time", "--format=%M", "--output=/dev/stdout", BUILD / "kiln", *words]
    return int(run([*timed, "-o", os.devnull])[0]) / 1024


def main(words):
    names = [name for name in KERNELS if not words or any(word in name for word in words)]
    if not names:
        sys.exit(__doc__)
    (triton, triton_peak), (kiln, kiln_peak) = (measure_side(side, names) for side in SIDES)
    print("| Kernel | PTX: Triton, ms | Kiln | Ratio | Cubin: Triton | Kiln | Ratio | Peak MB |")
    print("|---" + "|--:" * 7 + "|")
    for name in names:
        cells = [f"{t:.0f} | {k:.1f} | {t / k:.1f}" for t, k in zip(triton[name], kiln[name])]
        print(f"| {name} | {' | '.join(cells)} | {command_peak(name):.1f} |")
    means = [geometric_mean(triton[n][i] / kiln[n][i] for n in names) for i in range(2)]
    print("| Geometric mean | | | {:.1f} | | | {:.1f} | |".format(*means))
    print(f"peak of the Python process: Triton {triton_peak:.0f} MB, Kiln {kiln_peak:.0f} MB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as"]:
        print(json.dumps({n: milliseconds(n, RUNS[sys.argv[2]]) for n in sys.argv[3:]}))
    else:
        main(sys.argv[1:])
