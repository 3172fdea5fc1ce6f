"""Kiln's simulator, with its checks on, beside Triton's interpreter; and how its cost grows.

    python bench/simulator.py [WORD...]

takes the yardstick's small workloads whose names hold a WORD. It needs Triton and PyTorch, and no
GPU. Times are of the CPU, summed over threads: the best of several launches, after one that
compiles. Growth is the ratio of the times at ten times the work, so 10 is linear.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

KILN = [sys.executable, "-m", "kiln"]
# name: the command, its settings, and the size of the work
SIDES = {
    "interpreter": ([sys.executable], {"TRITON_INTERPRET": "1"}, 1),
    "default": (KILN, {"KILN_CHECK": "default"}, 1),
    "default, larger": (KILN, {"KILN_CHECK": "default"}, 10),
    "strict": (KILN, {"KILN_CHECK": "strict"}, 1),
    "strict, larger": (KILN, {"KILN_CHECK": "strict"}, 10),
}


def milliseconds(launch):
    start = time.process_time()
    launch()
    return (time.process_time() - start) * 1e3


def mend_interpreter():
    """Triton 3.6's calls `int` on an array of one element, which newer NumPy refuses."""
    from triton.runtime import interpreter

    original = interpreter._patch_lang_tensor

    def patch(tensor, scope):
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = patch


def measure(size, words):
    """Under whichever compiler `import triton` gives."""
    sys.path.insert(0, str(Path(__file__).with_name("yardstick")))
    import small

    interprets = "TRITON_INTERPRET" in os.environ
    if interprets:
        mend_interpreter()
    on = __import__("torch").from_numpy if interprets else np.asarray
    times = {}
    for name, workload in small.WORKLOADS.items():
        if not words or any(word in name for word in words):
            launch, out, want = workload(on, size)
            launch()
            small.check(np.asarray(out), want)
            times[name] = min(milliseconds(launch) for _ in range(2 if interprets else 3))
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run(command, settings, size, words):
    command = [*command, __file__, "--size", str(size), *words]
    env = os.environ | settings | {"KILN_DEVICE": "sim", "OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)


def main(words):
    results = {side: run(*how, words) for side, how in SIDES.items()}
    peer, default, default_10, strict, strict_10 = (times for times, _ in results.values())
    print("| workload | interpreter, ms | Kiln, ms | ratio | growth | strict, ms | growth |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, ms in default.items():
        print(
            f"| {name} | {peer[name]:.1f} | {ms:.2f} | {peer[name] / ms:.1f} "
            f"| {default_10[name] / ms:.1f} | {strict[name]:.2f} "
            f"| {strict_10[name] / strict[name]:.1f} |"
        )
    means = [geometric_mean(peer[n] / ours[n] for n in peer) for ours in (default, strict)]
    print(
        "\ngeometric mean of the ratios: {:.1f}, and under the strict check {:.1f}".format(*means)
    )
    print("peak MB of the process:", "; ".join(f"{s} {mb:.0f}" for s, (_, mb) in results.items()))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--size"]:
        print(json.dumps(measure(int(sys.argv[2]), sys.argv[3:])))
    else:
        main(sys.argv[1:])
