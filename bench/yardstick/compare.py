"""Kiln beside Triton on one GPU in one run.

    python bench/yardstick/compare.py [--models] [WORD...]

takes the workloads whose names hold a WORD, of workloads.py or else of model_workloads.py.
Each side runs twice, in turns, from empty caches, and the better figure counts. A ratio above 1
favours Kiln.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

SIDES = {"triton": [sys.executable], "kiln": [sys.executable, "-m", "kiln"]}


def run(side):
    with tempfile.TemporaryDirectory() as cache:
        env = dict(os.environ, TRITON_CACHE_DIR=cache, KILN_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1")
        command = [*SIDES[side], str(Path(__file__).with_name("measure.py")), *sys.argv[1:]]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        print(f"{side} stopped: {done.stderr[-600:]}")
        return {"workloads": {}, "launch_us": float("nan")}
    return json.loads(done.stdout.splitlines()[-1])


def best(runs, name, field):
    values = [r["workloads"].get(name, {}).get(field) for r in runs]
    return min(values) if all(values) else float("nan")


def main():
    runs = {side: [] for side in SIDES}
    for side in [*SIDES] * 2:
        runs[side].append(run(side))
    print(f"{'':26}{'first launch, ms':^24}{'on the GPU, us':^42}")
    print(
        f"{'':26}{'triton':>8}{'kiln':>8}{'ratio':>8}"
        f"{'triton':>9}{'kiln':>9}{'ratio':>7}{'vendor':>9}{'ratio':>7}"
    )
    first_ratios, run_ratios = [], []
    for name in runs["triton"][0]["workloads"]:
        tf, kf, tr, kr = (best(runs[s], name, f) for f in ("first_ms", "run_us") for s in SIDES)
        vendor = best(runs["triton"], name, "vendor_us")
        if not tf < 20:  # else an earlier workload has compiled the same kernel
            first_ratios.append(tf / kf)
        run_ratios.append(tr / kr)
        print(
            f"{name:26}{tf:8.0f}{kf:8.0f}{tf / kf:8.1f}"
            f"{tr:9.1f}{kr:9.1f}{tr / kr:7.2f}{vendor:9.1f}{vendor / kr:7.2f}"
        )
        for side in SIDES:
            for failure in {r["workloads"].get(name, {}).get("failed") for r in runs[side]} - {
                None
            }:
                print(f"    {side} failed: {failure}")
    if counts := runs["kiln"][0].get("fallback_launches"):
        print(f"warning: launches that broke a premise and ran slower code: {counts}")
    triton_us, kiln_us = (min(r["launch_us"] for r in runs[side]) for side in SIDES)
    print(
        f"host time per launch: triton {triton_us:.1f} us, kiln {kiln_us:.1f} us, "
        f"ratio {triton_us / kiln_us:.1f}"
    )
    print(
        f"geometric mean of ratios: first launch {geometric_mean(first_ratios):.2f}, "
        f"on the GPU {geometric_mean(run_ratios):.2f} (nan: a workload failed)"
    )


if __name__ == "__main__":
    main()
