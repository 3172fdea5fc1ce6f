"""`@jit`. A launch runs in C (python/ext/dispatch.c), which comes back here only to compile."""

from __future__ import annotations

from _collections import defaultdict
from _functools import partial
from types import CellType

from .. import _kiln, knobs
from .._watched import Watched
from ..backends.nvidia.compiler import OPTION_DEFAULTS
from ..compiler.compiler import ASTSource, compile, make_backend
from ..language._constexpr import _unwrap_if_constexpr
from . import _async_compile, _jit_hooks
from .callable import ConstexprFunction, JITCallable, constexpr_function
from .driver import driver
from .parameters import OPTION, KernelParam, Specialization, mangle_type, native_specialize_impl
from .tensors import MockTensor, TensorWrapper, reinterpret, type_canonicalisation_dict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

__all__ = [
    "ConstexprFunction", "JITCallable", "JITFunction", "KernelInterface", "KernelParam",
    "MockTensor", "TensorWrapper", "constexpr_function", "jit", "mangle_type", "reinterpret",
    "native_specialize_impl", "type_canonicalisation_dict",
]  # fmt: skip


class KernelInterface:
    """Anything that is launched as `kernel[grid](*args)`. Subclasses define `run`."""

    def __class_getitem__(cls, signature: object) -> type:
        return cls

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compiles without launching. A dtype may stand for a tensor."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return partial(self.run, grid=grid, warmup=False)


class JITFunction(_kiln.Launchable, JITCallable, KernelInterface, Watched):
    """A function in the tile language: a kernel to launch, or a helper for kernels to call."""

    ASTSource = ASTSource

    def __init__(
        self,
        fn: Callable[..., Any],
        version: object = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(fn)
        self._read_source()
        self.module = fn.__module__
        self.version = version
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self.debug = debug
        self.noinline = noinline
        self._repr = repr
        self.launch_metadata = launch_metadata
        self.pre_run_hooks: list[Callable[..., Any]] = []

        any_value, any_alignment = self.do_not_specialize, self.do_not_specialize_on_alignment
        self.params = [
            KernelParam(
                i,
                it,
                i in any_value or name in any_value,
                i in any_alignment or name in any_alignment,
            )
            for i, (name, it) in enumerate(self.signature.parameters.items())
        ]
        self.arg_names = [parameter.name for parameter in self.params]
        self.constexprs = [parameter.num for parameter in self.params if parameter.is_constexpr]
        self._binding = (
            tuple(self.arg_names),
            {name: i for i, name in enumerate(self.arg_names)},
            self.defaults,
            bytes(it.rules() | OPTION * (it.name in OPTION_DEFAULTS) for it in self.params),
        )
        self.device_caches: dict[int, tuple[Any, ...]] = defaultdict(self.create_binder)

    def is_gluon(self) -> bool:
        return False

    @property
    def _is_gluon(self) -> bool:
        return self.is_gluon()

    def create_binder(self) -> tuple[Any, ...]:
        """Returns a new entry of `device_caches`, whose first item maps keys to kernels."""
        target = driver.active.get_current_target()
        return {}, {}, target, make_backend(target), None

    def _gather(self) -> tuple[object, ...]:
        """What a launch reads of this function: `Binding` in python/ext/remembered.h."""
        interceptors = "run" in vars(self) or self.pre_run_hooks
        return _kiln, self._binding, self.device_caches, self.used_global_vals, interceptors

    def __getstate__(self) -> dict[str, Any]:
        """A copy gathers for itself."""
        return vars(self)

    # What `kernel[grid]` falls back on if a library intercepts launches.
    _through_run = KernelInterface.__getitem__

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        return _kiln.launcher(self, grid, bool(warmup))(*args, **kwargs)

    def add_pre_run_hook(self, hook: Callable[..., Any]) -> None:
        """Has `hook` called with the arguments of each launch, before it."""
        self.pre_run_hooks.append(hook)

    def _compile_for(
        self,
        key: object,
        values: tuple[Any, ...],
        kwargs: dict[str, Any],
        device: int,
        warmup: bool,
    ) -> Any:
        for name in kwargs:
            if name not in OPTION_DEFAULTS and name not in self.arg_names:
                raise KeyError(f"Keyword argument {name} was specified but unrecognised")
        options = {name: _unwrap_if_constexpr(value) for name, value in kwargs.items()}
        options["debug"] = bool(options.get("debug", self.debug) or knobs.runtime.debug)
        call = Specialization(self.params, values)
        source = self.ASTSource(self, call.signature, call.constants, call.attrs)
        source._likely_divisors = call.likely_divisors
        return self._compile_source(key, source, options, device, warmup)

    def _compile_source(
        self, key: object, source: Any, given: dict[str, Any], device: int, warmup: bool
    ) -> Any:
        kernels = self.device_caches[device][0]
        target = driver.active.get_current_target()
        options = make_backend(target).parse_options({"checked_launch": True} | given)
        event = (key, source, options, target, device, warmup)
        if _jit_hooks.announce(knobs.runtime.jit_cache_hook, *event):
            return None

        def build() -> Any:
            return compile(source, target, vars(options))

        def keep(kernel: Any) -> Any:
            kernels[key] = kernel
            _jit_hooks.announce(knobs.runtime.jit_post_compile_hook, *event)
            return kernel

        mode = _async_compile.active_mode.get()
        return keep(build()) if mode is None else mode.submit((self, device, key), build, keep)

    def preload(self, specialization_data: str) -> Any:
        """Compiles what a `jit_cache_hook` was told of, perhaps in another process."""
        key, source, options = _jit_hooks.restore(self, specialization_data)
        return self._compile_source(key, source, options, driver.active.get_current_device(), True)

    def _check_globals(self) -> None:
        for place, (old, scope) in list(self.used_global_vals.items()):
            if isinstance(scope, dict):
                new = scope.get(place[0])
            else:
                new = None if scope == CellType() else scope.cell_contents
            if type(new) is not type(old) or repr(new) != repr(old) or new != old:
                raise RuntimeError(
                    f"Global variable {place[0]} has changed since we compiled this kernel, "
                    f"from {old} to {new}"
                )
            self.used_global_vals[place] = (new, scope)

    def _unsafe_update_src(self, new_src: str) -> None:
        super()._unsafe_update_src(new_src)
        self.device_caches.clear()
        self.used_global_vals = {}

    def repr(self, specialization: Any) -> str:
        """Returns the name of the compiled kernel, perhaps with a dotted prefix."""
        return self._fn_name if self._repr is None else self._repr(specialization)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from .._host import ask, is_compiling

        if not is_compiling():
            raise RuntimeError("Cannot call @triton.jit'd outside of the scope of a kernel")
        return ask(lambda host: host.call(self, *args, **kwargs))

    def __repr__(self) -> str:
        return f"JITFunction({self.module}:{self.__qualname__})"


def jit(
    fn: Callable[..., Any] | None = None,
    *,
    version: object = None,
    repr: Callable[[Any], str] | None = None,
    launch_metadata: Callable[..., dict[str, Any]] | None = None,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
) -> Any:
    """Marks a function as written in the tile language.

    A kernel is compiled when it is first launched, and again for each new combination of argument
    types, constexpr values, integers that equal 1, and integers or addresses that 16 divides.
    `do_not_specialize` names the parameters whose values are not to count, and
    `do_not_specialize_on_alignment` those whose divisibility is not. `debug` keeps `device_assert`.
    """

    def decorate(fn: Callable[..., Any]) -> JITFunction:
        return JITFunction(
            fn, version, do_not_specialize, do_not_specialize_on_alignment, debug, noinline, repr,
            launch_metadata,
        )  # fmt: skip

    return decorate if fn is None else decorate(fn)
