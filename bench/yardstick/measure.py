"""Checks and times each workload under the compiler that `import triton` gives, and prints JSON."""

import json
import statistics
import sys
import time

import model_workloads
import torch
import workloads


def device_us(launch):
    """Median of five replays of a ten-launch graph, after a pause that lets the clocks recover."""
    graph = torch.cuda.CUDAGraph()
    launch()
    with torch.cuda.graph(graph):
        for _ in range(10):
            launch()
    time.sleep(0.2)
    times = []
    for _ in range(5):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 100)
    return statistics.median(times)


def measure(make):
    launch, out, want, vendor = make()
    torch.cuda.synchronize()
    start = time.perf_counter()
    launch()
    first_ms = (time.perf_counter() - start) * 1e3
    error = ((out.float() - want.float()).norm() / want.float().norm()).item()
    limit = 1e-5 if out.dtype == torch.float32 else 6e-3
    if not error < limit:
        raise AssertionError(f"relative error {error:.2g}, limit {limit}")
    return {
        "first_ms": first_ms,
        "run_us": device_us(launch),
        "vendor_us": vendor and device_us(vendor),
    }


def launch_us():
    launch = workloads.axpy(1024)[0]
    launch()
    times = []
    for _ in range(9):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(500):
            launch()
        times.append((time.perf_counter() - start) / 500 * 1e6)
    return statistics.median(times)


if __name__ == "__main__":
    torch.manual_seed(0)
    results = {}
    words = [word for word in sys.argv[1:] if word != "--models"]
    for name, make in (model_workloads if "--models" in sys.argv else workloads).WORKLOADS.items():
        if words and not any(word in name for word in words):
            continue
        try:
            results[name] = measure(make)
        except Exception as problem:
            results[name] = {"failed": f"{type(problem).__name__}: {str(problem)[-160:]}"}
    figures = {"workloads": results, "launch_us": launch_us()}
    if "kiln" in sys.modules:
        figures["fallback_launches"] = sys.modules["kiln"].testing.fallback_launches()
    print(json.dumps(figures))
