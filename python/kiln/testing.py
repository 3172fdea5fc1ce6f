"""Timing kernels, and reporting the times."""

from __future__ import annotations

import csv
import gc
import os
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import Any

from .compiler import CompiledKernel
from .runtime.driver import driver
from .runtime.tensors import element_bytes

_FIRST_TRIALS = 5
_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.mean,
    "median": statistics.median,
    "all": list,
}


def _quantile(ordered: list[float], fraction: float) -> float:
    if not 0 <= fraction <= 1:
        raise ValueError("quantiles must be between 0 and 1")
    index, weight = divmod(fraction * (len(ordered) - 1), 1)
    below, above = ordered[int(index)], ordered[min(int(index) + 1, len(ordered) - 1)]
    return below + weight * (above - below)


def _summarize_statistics(
    times: list[float], quantiles: Sequence[float] | None, return_mode: str
) -> Any:
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode is one of {', '.join(_SUMMARIES)}, not {return_mode!r}")
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    values = [_quantile(sorted(times), fraction) for fraction in quantiles]
    return values[0] if len(values) == 1 else values


def _drop_gradients(tensors: Iterable[Any] | None) -> None:
    for tensor in tensors or ():
        tensor.grad = None


def _simulated_times(fn: Callable[[], Any]) -> list[float]:
    start = perf_counter()
    fn()
    return [(perf_counter() - start) * 1e3]


def _has_torch_on_gpu() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.cuda.is_available()


def _host_times(fn: Callable[[], Any], rep: float) -> list[float]:
    """Without PyTorch's events: times ten batches of calls by the host's clock."""
    device = driver.active.get_current_device()

    def time_each_of(calls: int) -> float:
        start = perf_counter()
        for _ in range(calls):
            fn()
        driver.active.open(device).synchronize(driver.active.get_current_stream(device))
        return (perf_counter() - start) * 1e3 / calls

    time_each_of(1)
    calls = max(1, int(rep / 10 / time_each_of(1)))
    return [time_each_of(calls) for _ in range(10)]


def _event_times(fn: Callable[[], Any], count: int, prepare: Callable[[], None]) -> list[float]:
    """Returns the milliseconds that each of `count` calls takes on the GPU."""
    gpu = driver.active.get_device_interface()
    events = [[gpu.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    for start, end in events:
        prepare()
        start.record()
        fn()
        end.record()
    gpu.synchronize()
    return [start.elapsed_time(end) for start, end in events]


def _estimate(fn: Callable[[], Any]) -> float:
    """Returns roughly how many milliseconds a call takes, and never zero."""
    return max(statistics.mean(_event_times(fn, _FIRST_TRIALS, lambda: None)), 1e-3)


def _times(
    fn: Callable[[], Any],
    warmup: float,
    rep: float,
    grad_to_none: Iterable[Any] | None,
    hopeless: float = inf,
) -> list[float]:
    """Stops after a few calls if all of them take more than `hopeless` milliseconds."""
    if driver.active.is_simulated:
        return _simulated_times(fn)
    if not _has_torch_on_gpu():
        return _host_times(fn, rep)
    fn()
    cache = driver.active.get_empty_cache_for_benchmark()

    def prepare() -> None:
        _drop_gradients(grad_to_none)
        driver.active.clear_cache(cache)

    prepare()
    driver.active.get_device_interface().synchronize()
    start = perf_counter()
    first = _event_times(fn, _FIRST_TRIALS, prepare)
    trial = (perf_counter() - start) * 1e3 / _FIRST_TRIALS
    if min(first) > hopeless or rep / trial <= _FIRST_TRIALS:
        return first
    for _ in range(int(warmup / trial)):
        fn()
    return _event_times(fn, int(rep / trial), prepare)


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Returns the milliseconds that `fn` takes on the GPU, starting from a cold L2 cache.

    It warms up for `warmup` milliseconds and measures for `rep`. Without PyTorch it uses the
    host's clock and leaves the cache warm. In the simulator it calls `fn` once and returns the
    host's time, which says nothing of a GPU.
    """
    return _summarize_statistics(_times(fn, warmup, rep, grad_to_none), quantiles, return_mode)


def do_bench_cudagraph(
    fn: Callable[[], Any],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but replays a CUDA graph of many calls, which leaves out the host's time."""
    if driver.active.is_simulated:
        return _summarize_statistics(_simulated_times(fn), quantiles, return_mode)
    gpu = driver.active.get_device_interface()
    stream = gpu.Stream()
    stream.wait_stream(gpu.current_stream())
    with gpu.stream(stream):
        fn()
        calls = max(1, int(rep / _estimate(fn)))
        graph = gpu.CUDAGraph()
        with gpu.graph(graph):
            for _ in range(calls):
                _drop_gradients(grad_to_none)
                fn()
        times = [time / calls for time in _event_times(graph.replay, 10, lambda: None)]
    return _summarize_statistics(times, quantiles, return_mode)


def fallback_launches() -> Counter[str]:
    """Sums `fallback_launches` by name over all living kernels. A benchmark should find none."""
    counts: Counter[str] = Counter()
    for it in gc.get_objects():
        if type(it) is CompiledKernel:
            counts[it.name] += it.fallback_launches
    return +counts


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Compares two arrays or tensors. A tolerance may be a function of the dtype."""
    import numpy

    def as_array(value: Any) -> Any:
        return value.detach().cpu().double().numpy() if hasattr(value, "detach") else value

    def tolerance(given: Any, default: float) -> float:
        return default if given is None else given(x.dtype) if callable(given) else given

    numpy.testing.assert_allclose(
        as_array(x), as_array(y), tolerance(rtol, 0), tolerance(atol, 1e-2), err_msg=err_msg
    )


def get_dram_gbps(device: int | None = None) -> float:
    """The peak bandwidth of a GPU's memory, in GB/s."""
    device = driver.active.get_current_device() if device is None else device
    facts = driver.active.get_device_properties(device)
    return 2 * facts["mem_clock_rate"] * facts["mem_bus_width"] / 8e6


def nvsmi(attrs: Iterable[str]) -> list[int]:
    """Asks `nvidia-smi` for numbers about the first GPU, such as "clocks.max.sm"."""
    query = [
        "nvidia-smi",
        "-i",
        "0",
        f"--query-gpu={','.join(attrs)}",
        "--format=csv,noheader,nounits",
    ]
    return [int(field) for field in subprocess.check_output(query, text=True).split(",")]


def _tflops(products_per_clock: float, clock_rate: float, device: int | None) -> float:
    device = driver.active.get_current_device() if device is None else device
    multiprocessors = driver.active.get_device_properties(device)["multiprocessor_count"]
    return 2 * products_per_clock * multiprocessors * clock_rate * 1e-9


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """An A100's dense rate, scaled to this GPU's multiprocessors and a clock in kHz."""
    return _tflops(2048 / element_bytes(dtype), clock_rate, device)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """Likewise, without the tensor cores."""
    return _tflops(256 / element_bytes(dtype), clock_rate, device)


@dataclass
class Benchmark:
    """A table for `perf_report`: a row for each of `x_vals`, a column for each of `line_vals`."""

    x_names: list[str]
    x_vals: list[Any]
    line_arg: str
    line_vals: list[Any]
    line_names: list[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: list[tuple[str, str]] | None = None

    def columns(self) -> list[str]:
        unit = f" ({self.ylabel})" if self.ylabel else ""
        return [*self.x_names, *(name + unit for name in self.line_names)]

    def measure(self, fn: Callable[..., Any], more: dict[str, Any]) -> list[list[Any]]:
        rows = []
        for x in self.x_vals:
            row = list(x) if isinstance(x, (list, tuple)) else [x] * len(self.x_names)
            named = dict(zip(self.x_names, row, strict=True)) | self.args | more
            for line in self.line_vals:
                result = fn(**named, **{self.line_arg: line})
                row.append(result[0] if isinstance(result, (list, tuple)) else result)
            rows.append(row)
        return rows

    def plot(self, rows: list[list[Any]], path: str | None, show: bool) -> None:
        from matplotlib import pyplot

        _, axes = pyplot.subplots()
        for i, name in enumerate(self.line_names):
            color, style = self.styles[i] if self.styles else (None, None)
            ys = [row[len(self.x_names) + i] for row in rows]
            axes.plot([row[0] for row in rows], ys, label=name, color=color, linestyle=style)
        axes.set(xlabel=self.xlabel or self.x_names[0], xscale="log" if self.x_log else "linear")
        axes.set(ylabel=self.ylabel, yscale="log" if self.y_log else "linear")
        axes.legend()
        if path:
            pyplot.savefig(path)
        if show:
            pyplot.show()


def _formatted(rows: list[list[Any]], digits: int) -> list[list[str]]:
    return [
        [f"{it:.{digits}f}" if isinstance(it, float) else str(it) for it in row] for row in rows
    ]


def _print_table(table: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*table)]
    for row in table:
        print("  ".join(cell.rjust(width) for cell, width in zip(row, widths)))


class Mark:
    """A function with the benchmarks to run it on."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | list[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Plots are drawn if Matplotlib is installed. `return_df` needs pandas."""
        from importlib.util import find_spec

        frames = []
        for bench in (
            [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        ):
            columns, rows = bench.columns(), bench.measure(self.fn, kwargs)
            if diff_col and len(bench.line_vals) == 2:
                columns, rows = [*columns, "Diff"], [[*row, row[-1] - row[-2]] for row in rows]
            table = _formatted([columns, *rows], save_precision)
            stem = save_path and os.path.join(save_path, bench.plot_name)
            if print_data:
                print(f"{bench.plot_name}:")
                _print_table(table)
            if stem:
                os.makedirs(save_path, exist_ok=True)
                with open(f"{stem}.csv", "w", newline="") as file:
                    csv.writer(file).writerows(table)
            if (stem or show_plots) and find_spec("matplotlib"):
                bench.plot(rows, stem and f"{stem}.png", show_plots)
            if return_df:
                import pandas

                frames.append(pandas.DataFrame(rows, columns=columns))
        if not return_df:
            return None
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames


def perf_report(benchmarks: Benchmark | list[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Decorates a function that returns one measurement; `.run()` then fills the tables."""
    return lambda fn: Mark(fn, benchmarks)
