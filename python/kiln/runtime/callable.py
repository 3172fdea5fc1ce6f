"""Python functions that kernels may call: their source, their scope, and a hash of both."""

from __future__ import annotations

from types import MethodType, ModuleType

from ..language._constexpr import _unwrap_if_constexpr, constexpr
from ..language._native import Constant

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any


def _from_def_line(lines: list[str]) -> tuple[int, str]:
    """Returns how many lines of decorators a definition has, and the rest without its indent."""
    skipped = next((i for i, line in enumerate(lines) if line.split()[:1] == ["def"]), None)
    if skipped is None:
        raise ValueError("@jit needs a function that is written with `def`")
    first = lines[skipped]
    indent = first[: len(first) - len(first.lstrip())]
    return skipped, "".join(line.removeprefix(indent) for line in lines[skipped:])


class JITCallable:
    """A function with its source text. Kernels are compiled from `src`, never from the file."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        self.__doc__ = fn.__doc__
        self.__name__ = fn.__name__
        self.__qualname__ = fn.__qualname__
        self.__module__ = fn.__module__
        self.__globals__ = fn.__globals__
        self._fn_name = f"{fn.__module__}.{fn.__qualname__}"
        self.hash: str | None = None
        # What compiling has read: (name, id of its home) -> (value, its module's dict or its cell).
        self.used_global_vals: dict[tuple[str, int], tuple[Any, Any]] = {}

    def _read_source(self) -> None:
        import inspect

        function = inspect.unwrap(self.fn)
        try:
            self.raw_src, self.starting_line_number = inspect.getsourcelines(function)
        except OSError as problem:
            raise ValueError("@jit functions should be defined in a Python file") from problem
        decorator_lines, self._src = _from_def_line(self.raw_src)
        self.file_name = function.__code__.co_filename
        self.def_file_line_number = self.starting_line_number + decorator_lines
        self.signature = inspect.signature(function)
        self.defaults = {
            name: parameter.default
            for name, parameter in self.signature.parameters.items()
            if parameter.default is not parameter.empty
        }

    @property
    def src(self) -> str:
        return self._src

    @src.setter
    def src(self, text: str) -> None:
        raise AttributeError("Cannot set attribute 'src' directly. Use '_unsafe_update_src()'")

    def _unsafe_update_src(self, new_src: str) -> None:
        """Replaces the source. Kernels that call this function keep what they have compiled."""
        self.hash = None
        self._src = new_src

    def parse(self) -> Any:
        import ast

        return ast.parse(self.src)

    def cells(self) -> dict[str, Any]:
        cells = getattr(self.fn, "__closure__", None)
        return dict(zip(self.fn.__code__.co_freevars, cells)) if cells else {}

    def captured_variables(self) -> dict[str, Any]:
        captured = {}
        for name, cell in self.cells().items():
            try:
                captured[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                pass
        return captured

    def get_capture_scope(self) -> dict[str, Any]:
        captured = self.captured_variables()
        return self.__globals__ | captured if captured else self.__globals__

    @property
    def cache_key(self) -> str:
        """A hash of the source, and of the functions and constants that it names, at any depth."""
        if self.hash is None:
            from hashlib import sha256

            parts = "\0".join(_fingerprint(self, set()))
            self.hash = sha256(parts.encode(errors="replace")).hexdigest()
        return self.hash


_FROM_SOURCE = {
    "raw_src", "starting_line_number", "_src", "file_name", "def_file_line_number", "signature",
    "defaults",
}  # fmt: skip


def _named_objects(function: JITCallable) -> Iterator[Any]:
    """What the dotted names in the source may stand for. A local that hides one does no harm."""
    import re

    scope = function.get_capture_scope()
    for dotted in dict.fromkeys(re.findall(r"(?<![\w.])[^\W\d][\w.]*", function.src)):
        first, *rest = dotted.split(".")
        value = scope.get(first)
        while rest and isinstance(value, ModuleType):
            value = vars(value).get(rest.pop(0))
        yield value


def _fingerprint(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, constexpr) and callable(value.value):
        value = value.value
    if isinstance(value, (constexpr, Constant, int, float, str)):
        yield repr(value)
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, JITCallable):
        yield f"{value.src}{getattr(value, 'noinline', None)}"
        for named in (*value.defaults.values(), *_named_objects(value)):
            yield from _fingerprint(named, seen)
    elif isinstance(value, type) and getattr(value, "__triton_aggregate__", False):
        for cls in value.__mro__:
            for member in vars(cls).values():
                yield from _fingerprint(getattr(member, "__func__", member), seen)


class ConstexprFunction(JITCallable):
    """A plain Python function that a kernel may call on compile-time values."""

    def __getattr__(self, name: str) -> Any:
        # The source is read only if it is asked for, since reading it slows an import down.
        if name not in _FROM_SOURCE or "_src" in vars(self) or "fn" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._read_source()
        return vars(self)[name]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, _semantic: object = None, **kwargs: Any) -> Any:
        unwrapped = {name: _unwrap_if_constexpr(value) for name, value in kwargs.items()}
        return self.fn(*map(_unwrap_if_constexpr, args), **unwrapped)


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Lets kernels call a Python function while they are compiled. Other code may call it too."""
    return ConstexprFunction(fn)
