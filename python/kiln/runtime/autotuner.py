"""`@autotune` and `@heuristics`, which supply some of a kernel's arguments."""

from __future__ import annotations

import os
import sys
from math import inf
from time import perf_counter
from types import FunctionType

from .. import _kiln, knobs
from ..backends.nvidia.compiler import WARP_ROLE_OPTIONS
from ..compiler.errors import CompileTimeAssertionFailure
from ._async_compile import AsyncCompileMode, FutureKernel, active_mode
from .driver import driver
from .errors import AutotunerError, OutOfResources, PTXASError
from .jit import JITFunction, KernelInterface

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    Named = dict[str, Any]

# These rule out one configuration. Any other error is the caller's.
_UNFIT = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
_QUANTILES = (0.5, 0.2, 0.8)
_HOPELESS_RATIO = 1.25  # to the best time so far
_NEVER = [inf, inf, inf]


class Config:
    """Values for a kernel's constexpr parameters, and options to compile it with.

    `pre_hook` is called with a dict of all arguments before each launch that uses this one.
    """

    def __init__(
        self,
        kwargs: Named,
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[Named], None] | None = None,
        ir_override: str | None = None,
        **warp_roles: int,
    ) -> None:
        for name in warp_roles.keys() - WARP_ROLE_OPTIONS:
            raise TypeError(f"Config got an unexpected keyword argument {name!r}")
        vars(self).update(warp_roles)
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_ctas = num_ctas
        self.num_stages = num_stages
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        self.ir_override = ir_override

    def all_kwargs(self) -> Named:
        merged = dict(self.kwargs)
        # Written out, since every launch of a tuned kernel comes here.
        if self.num_warps is not None:
            merged["num_warps"] = self.num_warps
        if self.num_ctas is not None:
            merged["num_ctas"] = self.num_ctas
        if self.num_stages is not None:
            merged["num_stages"] = self.num_stages
        if self.maxnreg is not None:
            merged["maxnreg"] = self.maxnreg
        if self.ir_override is not None:
            merged["ir_override"] = self.ir_override
        return merged

    def __str__(self) -> str:
        options = ("num_warps", "num_ctas", "num_stages", "maxnreg")
        shown = self.kwargs | {name: getattr(self, name) for name in options}
        return ", ".join(f"{name}: {value}" for name, value in shown.items())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Config):
            return NotImplemented
        return self.all_kwargs() == other.all_kwargs() and self.pre_hook == other.pre_hook

    def __hash__(self) -> int:
        hashable = (
            item for item in self.all_kwargs().items() if type(item[1]).__hash__ is not None
        )
        return hash(frozenset(hashable))


def _innermost(wrapper: Any, kind: type) -> Any:
    while not isinstance(wrapper, kind):
        wrapper = wrapper.fn
    return wrapper


def _overwrite(array: Any, contents: Any) -> None:
    """Fills a PyTorch tensor, or an array in NumPy's style, from a copy or with 0."""
    if not hasattr(array, "copy_"):
        array[...] = contents
    elif isinstance(contents, int):
        array.zero_()
    else:
        array.copy_(contents)


class _Progress:
    """A line on the terminal, if there is one, that is gone when the tuning is over."""

    def __init__(self, name: str, count: int) -> None:
        self.name = name
        self.count = count
        is_terminal = sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self.is_shown = is_terminal and not knobs.autotuning.print

    def _write(self, text: str) -> None:
        if self.is_shown:
            print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)

    def show(self, timings: dict[Config, Any]) -> None:
        best = min((timing[0] for timing in timings.values()), default=inf)
        standing = f", best {best:.4g} ms" if best < inf else ""
        self._write(f"tuning {self.name[:40]}: {len(timings)}/{self.count}{standing}")

    def erase(self) -> None:
        self._write("")


class Autotuner(KernelInterface):
    """A kernel that times its configurations once for each key, and then uses the fastest."""

    def __init__(
        self,
        fn: Any,
        arg_names: list[str],
        configs: list[Config],
        key: Sequence[str],
        reset_to_zero: Iterable[str] | None,
        restore_value: Iterable[str] | None,
        pre_hook: Callable[..., None] | None = None,
        post_hook: Callable[..., None] | None = None,
        prune_configs_by: Named | None = None,
        warmup: int | None = None,
        rep: int | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn = fn
        self.base_fn = _innermost(fn, FunctionType)
        self.arg_names = arg_names
        self._positions = {name: i for i, name in enumerate(arg_names)}
        self.configs = configs or [Config({})]
        self.keys = key
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.cache_results = cache_results or knobs.autotuning.cache
        self.nargs: Any = None

        self.reset_to_zero = list(reset_to_zero or ())
        self.restore_value = list(restore_value or ())
        self.restore_copies: Named = {}
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        self.pre_hook: Callable[..., None] = pre_hook or self._reset_and_save
        self.post_hook: Callable[..., None] = post_hook or self._restore

        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)

        self._do_bench = do_bench
        self.num_warmups = warmup
        self.num_reps = rep
        self.use_cuda_graph = use_cuda_graph
        self._hopeless = inf  # milliseconds beyond which a configuration is not timed closely

    def _reset_and_save(self, kwargs: Named, reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if kwargs[name] is not None:
                _overwrite(kwargs[name], 0)
        for name in () if reset_only else self.restore_value:
            if (array := kwargs[name]) is not None:
                self.restore_copies[name] = (
                    array.clone() if hasattr(array, "clone") else array.copy()
                )

    def _restore(self, kwargs: Named, exception: BaseException | None) -> None:
        while self.restore_copies:
            name, saved = self.restore_copies.popitem()
            _overwrite(kwargs[name], saved)

    def do_bench(self, kernel_call: Callable[[], None], quantiles: Sequence[float]) -> Any:
        from .. import testing

        if self._do_bench is not None:
            return self._do_bench(kernel_call, quantiles=quantiles)
        rep = self.num_reps or 25
        if self.use_cuda_graph:
            return testing.do_bench_cudagraph(kernel_call, rep=rep, quantiles=quantiles)
        times = testing._times(kernel_call, self.num_warmups or 5, rep, None, self._hopeless)
        return testing._summarize_statistics(times, quantiles, "median")

    def _keywords(self, config: Config, given: Named) -> Named:
        if not given.keys().isdisjoint(config.kwargs):
            conflicts = given.keys() & config.kwargs.keys()
            raise ValueError(
                f"Conflicting meta-parameters: {', '.join(sorted(conflicts))}. "
                "They are tuned, so the launch must not give them."
            )
        return given | config.all_kwargs()

    def _bench(self, *args: Any, config: Config, **meta: Any) -> Any:
        keywords = self._keywords(config, meta)
        named = self.nargs | keywords

        def kernel_call() -> None:
            if config.pre_hook:
                config.pre_hook(named)
            self.pre_hook(named)
            try:
                self.fn.run(*args, **keywords)
            except Exception as problem:
                self.post_hook(named, exception=problem)
                raise
            self.post_hook(named, exception=None)

        if knobs.autotuning.print:
            print(f"Autotuning kernel {self.base_fn.__name__} with config {config}")
        try:
            return self.do_bench(kernel_call, quantiles=_QUANTILES)
        except _UNFIT as problem:
            if knobs.autotuning.print:
                print(f"Autotuning failed with {problem}")
            return _NEVER

    def _compile(self, config: Config, args: tuple[Any, ...], kwargs: Named) -> Any:
        keywords = self._keywords(config, kwargs) | {"warmup": True}
        if config.pre_hook:  # it may set a descriptor's block shape
            config.pre_hook(self.nargs | keywords)
        return self.fn.run(*args, **keywords)

    def _time_all(
        self, configs: list[Config], args: tuple[Any, ...], kwargs: Named
    ) -> dict[Config, Any]:
        """Times each configuration once it is ready, while other threads compile the later ones."""
        from concurrent.futures import ThreadPoolExecutor

        timings: dict[Config, Any] = {}
        # One core is left for the launches that are being timed.
        pool = ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) - 1, 1), "kiln-compile")
        progress = _Progress(self.base_fn.__name__, len(configs))
        try:
            progress.show(timings)
            outer = active_mode.set(AsyncCompileMode(pool))
            try:
                kernels = [self._compile(config, args, kwargs) for config in configs]
            finally:
                active_mode.reset(outer)
            for config, kernel in zip(configs, kernels):
                if isinstance(kernel, FutureKernel):
                    kernel.result(ignore_errors=True)  # launching meets the error again
                timing = self._bench(*args, config=config, **kwargs)
                timings[config] = list(timing) if hasattr(timing, "__iter__") else [timing]
                self._hopeless = min(self._hopeless, _HOPELESS_RATIO * timings[config][0])
                progress.show(timings)
        finally:
            self._hopeless = inf
            progress.erase()
            pool.shutdown(cancel_futures=True)
        return timings

    def _first_that_fits(
        self, configs: list[Config], args: tuple[Any, ...], kwargs: Named
    ) -> Config:
        """The simulator's times say nothing of a GPU's, so it does not measure any."""
        for config in configs[:-1]:
            try:
                self._compile(config, args, kwargs)
                return config
            except _UNFIT:
                continue
        return configs[-1]

    def _tune(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: Named) -> Config:
        from ._tuning_results import TuningResults

        start = perf_counter()
        configs = list(self.prune_configs(kwargs))
        if len(configs) == 1:
            return configs[0]
        function = _innermost(self.fn, JITFunction)
        is_timed = self._do_bench is not None or not driver.active.is_simulated
        results = TuningResults(function, key, configs) if self.cache_results and is_timed else None
        saved = results.load() if results else None
        if is_timed:
            timings = saved or self._time_all(configs, args, kwargs)
        else:
            timings = {self._first_that_fits(configs, args, kwargs): [0.0, 0.0, 0.0]}
        self.configs_timings = timings
        best = min(timings, key=timings.__getitem__)
        if not saved:
            self.bench_time = perf_counter() - start
            self.pre_hook(self.nargs | kwargs | best.all_kwargs(), reset_only=True)
            if results:
                results.save(timings)
        self._report(function, key, best, from_disk=bool(saved))
        return best

    def _report(self, function: Any, key: tuple[Any, ...], best: Config, from_disk: bool) -> None:
        if knobs.autotuning.listener:
            knobs.autotuning.listener(
                fn=function,
                key=key,
                best_config=best,
                configs_timings=self.configs_timings,
                duration=None if from_disk else self.bench_time,
                cache_hit=from_disk,
            )
        if knobs.autotuning.print and not from_disk:
            print(
                f"Autotuning {self.base_fn.__name__} for key {key} took {self.bench_time:.2f}s; "
                f"best config selected: {best}"
            )

    def prune_configs(self, kwargs: Named) -> list[Config]:
        configs = self.configs
        if self.early_config_prune:
            configs = self.early_config_prune(configs, self.nargs, **kwargs)
            if not configs:
                raise AutotunerError(
                    "No valid autotuner configs after pruning. "
                    "`early_config_prune` should return at least one config."
                )
        if model := self.perf_model:
            top_k = self.configs_top_k
            if isinstance(top_k, float) and top_k <= 1:
                top_k = max(int(len(self.configs) * top_k), 1)
            if not isinstance(top_k, int):
                raise TypeError(f"top_k is an integer, or a fraction of at most 1.0, not {top_k!r}")
            if len(configs) > top_k:
                named = self.nargs | kwargs
                configs = sorted(configs, key=lambda it: model(**named | it.all_kwargs()))[:top_k]
        return configs

    def run(self, *args: Any, **kwargs: Any) -> Any:
        config: Config | None = self.configs[0]
        if len(self.configs) > 1:
            key = _kiln.tuning_key(self.keys, self._positions, args, kwargs)
            config = self.cache.get(key)
        if config is None:
            self.nargs = dict(zip(self.arg_names, args))
            try:
                config = self.cache[key] = self._tune(key, args, kwargs)
            finally:
                self.nargs = None
        self.best_config = config
        keywords = self._keywords(config, kwargs)
        if config.pre_hook:
            config.pre_hook(dict(zip(self.arg_names, args), **keywords))
        return self.fn.run(*args, **keywords)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles each configuration that pruning leaves."""
        self.nargs = dict(zip(self.arg_names, args))
        try:
            configs = self.prune_configs(kwargs)
        finally:
            self.nargs = None
        return [self.fn.warmup(*args, **self._keywords(config, kwargs)) for config in configs]


def autotune(
    configs: list[Config],
    key: Sequence[str],
    prune_configs_by: Named | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., None] | None = None,
    post_hook: Callable[..., None] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Chooses among `configs` by timing them, anew when an argument named in `key` changes.

    Timing runs the kernel many times. `reset_to_zero` and `restore_value` name the tensors to clear
    before each run, and to put back after it. `cache_results` keeps the timings on disk.
    """
    return lambda fn: Autotuner(
        fn, fn.arg_names, configs, key, reset_to_zero, restore_value, pre_hook, post_hook,
        prune_configs_by, warmup, rep, use_cuda_graph, do_bench, cache_results,
    )  # fmt: skip


class Heuristics(KernelInterface):
    """A kernel some of whose arguments are computed from the others."""

    def __init__(
        self, fn: Any, arg_names: list[str], values: dict[str, Callable[[Named], Any]]
    ) -> None:
        self.fn = fn
        self.arg_names = arg_names
        self.values = values

    def run(self, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(self.arg_names, args)) | kwargs
        for name, compute in self.values.items():
            named[name] = kwargs[name] = compute(named)
        return self.fn.run(*args, **kwargs)


def heuristics(values: dict[str, Callable[[Named], Any]]) -> Callable[[Any], Heuristics]:
    """Computes each named argument at launch, by a function of a dict of those before it."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)
