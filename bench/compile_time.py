"""Kiln beside Triton at compiling: time from source to PTX, peak memory, and time to import.

    python bench/compile_time.py [WORD...]

takes the yardstick's kernels whose names hold a WORD. It needs Triton, and no GPU. Times are of the
CPU, the best of several runs in a warm process; Triton's call of ptxas is left out.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

YARDSTICK = Path(__file__).with_name("yardstick")
BUILD = Path(os.environ.get("KILN_BUILD_DIR", Path(__file__).parent.parent / "build/release"))
SIDES = {"triton": [sys.executable], "kiln": [sys.executable, "-m", "kiln"]}
RUNS = {"triton": 2, "kiln": 10}

F16, BF16, F32, N = "*fp16:16", "*bf16:16", "*fp32:16", "i32:16"
TILES = [f"tensordesc<fp16[{block}]>" for block in ("128,64", "256,64", "128,256")]
# name: the signature's items, and the warps
KERNELS = {
    "axpy": ([F32, F32, F32, "fp32", N, 1024], 4),
    "softmax": ([F16, F16, N, 4096], 4),
    "rms_norm": ([BF16, BF16, BF16, N, "fp32", 8192], 8),
    "log_sum_exp": ([BF16, F32, "i32", 4096], 8),
    "running_sum": ([F32, F32, 4096], 4),
    "sort_rows": ([F32, F32, 8, 256], 4),
    "transpose": ([F16, F16, N, 64], 4),
    "gelu_dropout": ([F16, F16, "i32", "fp32", 1024], 4),
    "matmul_pointers": ([F16, F16, F16, N, N, N, N, 1, 128, 256, 64], 8),
    "matmul_descriptors": ([*TILES, N, N, N, 128, 256, 64], 8),
    "matmul_int4": ([F16, "*i32:16", F16, F16, N, N, 16, 32, 128], 4),
    "attention": ([F16, F16, F16, F16, N, "fp32", 128, 128, 128, True], 8),
    "linear_attention": ([BF16, BF16, BF16, BF16, N, 64, 64], 4),
}


def milliseconds_to_ptx(name, runs):
    """Under whichever compiler `import triton` gives."""
    import kernels
    import triton
    from triton.backends.compiler import GPUTarget

    function, (items, warps) = getattr(kernels, name), KERNELS[name]
    signature, constants, promises = {}, {}, {}
    for index, (parameter, item) in enumerate(zip(function.arg_names, items, strict=True)):
        if isinstance(item, str):
            signature[parameter], _, divisor = item.partition(":")
            promises[index,] = [["tt.divisibility", 16]] if divisor else []
        else:
            signature[parameter], constants[parameter] = "constexpr", item
    source = triton.compiler.ASTSource(function, signature, constants, promises)
    times = []
    for _ in range(runs):
        start = time.process_time()
        triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps}).asm["ptx"]
        times.append(time.process_time() - start)
    return min(times) * 1e3


def run(command, **env):
    """Returns the output, the CPU time in milliseconds and the peak memory in MB."""
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return output, (usage.ru_utime + usage.ru_stime) * 1e3, usage.ru_maxrss / 1024


def measure_side(side, names):
    with tempfile.TemporaryDirectory() as cache:
        command = [*SIDES[side], __file__, "--as", side, *names]
        output, _, peak = run(command, TRITON_CACHE_DIR=cache, TRITON_ALWAYS_COMPILE="1")
    return json.loads(output), peak


def command_peak(name):
    """A child's peak counts its parent's memory at the fork, so GNU time starts it."""
    items, warps = KERNELS[name]
    kernel, signature = f"{YARDSTICK}/kernels.py:{name}", ", ".join(map(str, items))
    words = ["compile", kernel, "--signature", signature, "--num-warps", str(warps)]
    timed = ["/usr/bin/time", "--format=%M", "--output=/dev/stdout", BUILD / "kiln", *words]
    return int(run([*timed, "-o", os.devnull])[0]) / 1024


def import_time(package):
    def best(code):
        return min(run([sys.executable, "-c", code])[1] for _ in range(5))

    return best(f"import {package}, {package}.language") - best("pass")


def main(words):
    names = [name for name in KERNELS if not words or any(word in name for word in words)]
    (triton, triton_peak), (kiln, kiln_peak) = (measure_side(side, names) for side in SIDES)
    print("| kernel | Triton, ms | Kiln, ms | ratio | `kiln compile`, peak MB |")
    print("|---|---|---|---|---|")
    for name in names:
        times = f"{triton[name]:.0f} | {kiln[name]:.2f} | {triton[name] / kiln[name]:.0f}"
        print(f"| {name} | {times} | {command_peak(name):.1f} |")
    print(
        f"\ngeometric mean of the ratios: {geometric_mean(triton[n] / kiln[n] for n in names):.0f}"
    )
    print(f"peak of the Python process: Triton {triton_peak:.0f} MB, Kiln {kiln_peak:.0f} MB")
    print(f"import: Triton {import_time('triton'):.0f} ms, Kiln {import_time('kiln'):.0f} ms")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as"]:
        sys.path.insert(0, str(YARDSTICK))
        print(json.dumps({n: milliseconds_to_ptx(n, RUNS[sys.argv[2]]) for n in sys.argv[3:]}))
    else:
        main(sys.argv[1:])
