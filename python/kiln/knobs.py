"""Settings. Each reads its environment variable until a value is assigned to it.

`del` goes back to the environment, and `with group.scope():` undoes assignments on leaving.
Assignments are copied to the environment, so that child processes and the C library see them.
"""

from __future__ import annotations

import os

from . import _kiln
from ._watched import Watched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

propagate_env = True


def _truth(text: str) -> bool:
    return text.lower() in ("1", "true", "on", "yes", "y")


def _imported(text: str) -> Any:
    """Resolves `package.module:Name`."""
    import importlib

    module, colon, name = text.partition(":")
    if not colon:
        raise RuntimeError(f"expected MODULE:CLASS, got {text!r}")
    return getattr(importlib.import_module(module), name)


class _Knob:
    """A setting that falls back on the first of its variables that is set, then on a default."""

    def __init__(self, *variables: str, parse: Callable[[str], Any] = str, default: Any = None):
        self.variables = variables
        self.key = variables[0]
        self.parse = parse
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, group: _Group | None, owner: type) -> Any:
        if group is None:
            return self
        if self.name in group.__dict__:
            return group.__dict__[self.name]
        for variable in self.variables:
            if text := os.environ.get(variable):
                return self.parse(text)
        return self.default() if callable(self.default) else self.default

    def __set__(self, group: _Group, value: Any) -> None:
        group.__dict__[self.name] = value
        if not propagate_env:
            return
        if value is None:
            os.environ.pop(self.key, None)
        elif isinstance(value, (str, int)):
            os.environ[self.key] = str(int(value) if isinstance(value, bool) else value)

    def __delete__(self, group: _Group) -> None:
        group.__dict__.pop(self.name, None)


def _flag(*variables: str, default: bool = False) -> _Knob:
    return _Knob(*variables, parse=_truth, default=default)


class _Scope:
    def __init__(self, group: _Group) -> None:
        self.group = group

    def __enter__(self) -> None:
        self.assigned = dict(self.group.__dict__)
        self.environment = {
            variable: os.environ.get(variable)
            for knob in self.group.knob_descriptors.values()
            for variable in knob.variables
        }

    def __exit__(self, *exception: object) -> None:
        self.group.__dict__.clear()
        self.group.__dict__.update(self.assigned)
        _kiln.forget()
        for variable, text in self.environment.items():
            if text is None:
                os.environ.pop(variable, None)
            else:
                os.environ[variable] = text


class _Group(Watched):
    @property
    def knob_descriptors(self) -> dict[str, _Knob]:
        return {name: it for name, it in vars(type(self)).items() if isinstance(it, _Knob)}

    @property
    def knobs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.knob_descriptors}

    def copy(self) -> Self:
        twin = type(self)()
        twin.__dict__.update(self.__dict__)
        return twin

    def reset(self) -> Self:
        for name in self.knob_descriptors:
            delattr(self, name)
        return self

    def scope(self) -> _Scope:
        return _Scope(self)


base_knobs = _Group


class HookChain(Watched):
    """Hooks that are called in the order they were added, or in the reverse."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[Callable[..., Any]] = []
        self.reversed = reversed

    def add(self, func: Callable[..., Any]) -> None:
        if func not in self.calls:
            self.calls.append(func)

    def remove(self, func: Callable[..., Any]) -> None:
        if func in self.calls:
            self.calls.remove(func)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for call in self.calls[:: -1 if self.reversed else 1]:
            call(*args, **kwargs)


class CompileTimes:
    """What `compilation.listener` is told, in microseconds. To Kiln it is all one stage."""

    ir_initialization = store_results = 0

    def __init__(self, total: int) -> None:
        self.total = self.total_lowering = total
        self.lowering_stages = [("code", total)]


def _default_cache_dir() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kiln")


class cache_knobs(_Group):
    dir = _Knob("KILN_CACHE_DIR", "TRITON_CACHE_DIR", default=_default_cache_dir)
    manager_class = _Knob("TRITON_CACHE_MANAGER", parse=_imported)


class compilation_knobs(_Group):
    always_compile = _flag("TRITON_ALWAYS_COMPILE")
    disable_line_info = _flag("TRITON_DISABLE_LINE_INFO")
    allow_non_constexpr_globals = _flag("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS")
    auto_sync = _flag("KILN_AUTO_SYNC", default=True)
    verify = _flag("KILN_VERIFY")
    listener: Callable[..., None] | None = None


class autotuning_knobs(_Group):
    cache = _flag("TRITON_CACHE_AUTOTUNING")
    print = _flag("TRITON_PRINT_AUTOTUNING")
    listener: Callable[..., None] | None = None


class runtime_knobs(_Group):
    device = _Knob("KILN_DEVICE")
    target = _Knob("KILN_TARGET", default="sm_90")
    override_arch = _Knob("TRITON_OVERRIDE_ARCH")
    interpret = _flag("TRITON_INTERPRET")

    kernel_load_start_hook: Any = HookChain()
    kernel_load_end_hook: Any = HookChain(reversed=True)
    jit_cache_hook: Callable[..., Any] | None = None
    jit_post_compile_hook: Callable[..., Any] | None = None

    def __init__(self) -> None:
        # Every launch reads these, so they are plain attributes. See `refresh_knobs`.
        self.debug = _truth(os.environ.get("TRITON_DEBUG", ""))
        self.launch_enter_hook: Any = HookChain()
        self.launch_exit_hook: Any = HookChain(reversed=True)


class language_knobs(_Group):
    fp32_default = _Knob("TRITON_F32_DEFAULT")
    default_fp_fusion = _flag("TRITON_DEFAULT_FP_FUSION", default=True)


class nvidia_knobs(_Group):
    ptxas_path = _Knob("KILN_PTXAS", "TRITON_PTXAS_PATH")
    ptxas_options = _Knob("PTXAS_OPTIONS")
    libdevice_path = _Knob("TRITON_LIBDEVICE_PATH")


cache = cache_knobs()
compilation = compilation_knobs()
autotuning = autotuning_knobs()
runtime = runtime_knobs()
language = language_knobs()
nvidia = nvidia_knobs()


def refresh_knobs() -> None:
    """Reads again the variables that are otherwise read once, on import."""
    runtime.debug = _truth(os.environ.get("TRITON_DEBUG", ""))
