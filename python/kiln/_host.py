"""Python as the front end's host: converts values both ways, and answers questions about them.

Handles are integers that mean nothing outside their scope, and never leave this module except
inside a `Handle`. The constants mirror include/kiln_host.h.
"""

from __future__ import annotations

import sys
from _thread import _local
from types import FunctionType, MethodType, ModuleType

from . import _kiln, knobs
from .compiler.source import Argument
from .language import _constexpr
from .language._constexpr import base_value, constexpr, wrap_constant
from .language._native import Constant, Handle, Native, Record, handle_classes, record_classes
from .language._types import block_type, dtype, type_from_signature
from .language.semantic import TritonSemantic
from .runtime.callable import ConstexprFunction, JITCallable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

(NONE, BOOL, INTEGER, FLOAT, STRING, TUPLE, LIST, SLICE, DICT, TYPE, TENSOR) = range(11)
(NAMED, FUNCTION, METHOD, RECORD, HOST, ARGUMENT, OTHER) = range(11, 18)
FIND_GLOBAL, FIND_DEFAULT, FIND_ATTRIBUTE, FIND_STANDARD = range(4)

_LANGUAGE_MODULES = ("kiln.language.", "kiln.experimental.gluon.language.")
_CONTEXT_NAMES = ("_semantic", "_generator", "_builder")
_ABSENT: Any = object()
_current = _local()


class Refusal(ValueError):
    """The front end would not do what Python asked of it."""


def ask(action: Callable[[Host], Any]) -> Any:
    """Calls `action` with the host of this thread's compilation, or else with a passing one."""
    if host := getattr(_current, "host", None):
        return action(host)
    from .runtime.driver import driver

    chip = _kiln.target(driver.active.get_current_target().name)["name"]
    with Host() as host:
        return _kiln.within_scope(host, chip, 4, action)


def is_compiling() -> bool:
    return getattr(_current, "host", None) is not None and _current.host.has_kernel


def _is_record(value: object) -> bool:
    """Whether a value is of a class that users wrote, and crosses field by field."""
    return isinstance(value, base_value) and not isinstance(value, (Handle, constexpr, tuple))


def _kernels_may_read(value: Any) -> bool:
    """Plain variables are refused: a compiled kernel would not notice their changing."""
    return (
        isinstance(value, (ModuleType, JITCallable, base_value, Constant, type))
        or getattr(value, "__triton_builtin__", False)
        or knobs.compilation.allow_non_constexpr_globals
    )


def _context_parameters(callee: Any) -> Iterable[str]:
    """Which of the compiler's own parameters a callable takes."""
    function = callee.__init__ if isinstance(callee, type) else callee  # type: ignore[misc]
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    code = getattr(function, "__code__", None)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
    return [name for name in _CONTEXT_NAMES if name in names]


class Host:
    """Serves one scope. Within `with`, it is the host that the language's functions call."""

    scope: _kiln.Scope

    def __init__(self, kernel: Any = None, arguments: Iterable[Any] = (), options: Any = None):
        self.kernel = kernel
        self.arguments = arguments
        self.options = options
        self.has_kernel = kernel is not None
        is_gluon = self.has_kernel and kernel.is_gluon()
        self.language = "experimental.gluon.language" if is_gluon else "language"
        self.functions: dict[JITCallable, int] = {}
        self.globals_read: dict[tuple[str, int], tuple[Any, Any]] = {}
        self.exception: BaseException | None = None

    def __enter__(self) -> Host:
        self.outer = getattr(_current, "host", None)
        _current.host = self
        return self

    def __exit__(self, *exception: object) -> None:
        _current.host = self.outer

    # From Python to the front end.

    def _checked(self, handle: int) -> int:
        if not handle:
            raise Refusal(self.scope.error())
        return handle

    def _make(self, kind: int, **view: Any) -> int:
        return self._checked(self.scope.make(kind, **view))

    def _handles(self, values: Iterable[Any]) -> tuple[int, ...]:
        return tuple([self.handle_of(value) for value in values])

    def handle_of(self, value: Any) -> int:
        if isinstance(value, constexpr):
            value = value.value
        if value is None:
            return self._make(NONE)
        if isinstance(value, int):
            if not -(1 << 63) <= value < 1 << 63:
                return self._make(INTEGER, text=hex(value))
            return self._make(BOOL if isinstance(value, bool) else INTEGER, integer=value)
        if isinstance(value, float):
            return self._make(FLOAT, real=value)
        if isinstance(value, str):
            return self._make(STRING, text=value)
        return self._kiln_handle(value) or self._container_handle(value) or self._host_handle(value)

    def _kiln_handle(self, value: Any) -> int | None:
        if isinstance(value, Argument):
            layout = self._handles([value.layout] if value.layout is not None else [])
            return self._make(ARGUMENT, text=value.text, integer=value.divisor, items=layout)
        if isinstance(value, Handle):
            if value._host is not self:
                raise RuntimeError("this value belongs to another compilation")
            return value._handle
        if isinstance(value, dtype):
            extents = value.shape if isinstance(value, block_type) else ()
            return self._make(TYPE, text=value.signature, items=self._handles(extents))
        if isinstance(value, Record):
            return self._call_handle(self._make(NAMED, text=value._kiln_name), (), value._fields_)
        if isinstance(value, ModuleType) and f"{value.__name__}.".startswith(_LANGUAGE_MODULES):
            return self.scope.make(NAMED, text=value.__name__.removeprefix("kiln."))
        if isinstance(value, (Native, ModuleType, type)) and "_kiln_name" in vars(value):
            return self.scope.make(NAMED, text=value._kiln_name)  # type: ignore[union-attr]
        if isinstance(value, JITCallable) and not isinstance(value, ConstexprFunction):
            return self._function_handle(value)
        return None

    def _function_handle(self, function: JITCallable) -> int:
        if function not in self.functions:
            self.functions[function] = self._make(
                FUNCTION,
                host=function,
                text=function.src,
                path=function.file_name.encode(errors="replace").decode(),
                integer=function.def_file_line_number,
            )
        return self.functions[function]

    def _container_handle(self, value: Any) -> int | None:
        cls = type(value)
        if isinstance(value, tuple) and hasattr(cls, "_fields"):
            items = self._handles(value)
            return self._make(TUPLE, items=items, names=cls._fields, text=cls.__name__, host=cls)
        if isinstance(value, (tuple, list)):
            return self._make(
                LIST if isinstance(value, list) else TUPLE, items=self._handles(value)
            )
        if isinstance(value, slice):
            return self._make(SLICE, items=self._handles((value.start, value.stop, value.step)))
        if isinstance(value, dict) and all(isinstance(name, str) for name in value):
            return self._make(DICT, names=tuple(value), items=self._handles(value.values()))
        if isinstance(value, MethodType) and isinstance(value.__self__, (base_value, tuple)):
            return self._make(METHOD, items=self._handles((value.__func__, value.__self__)))
        if _is_record(value):
            names = getattr(cls, "__aggregate_fields__", None) or tuple(vars(value))
            if unset := [name for name in names if name not in vars(value)]:
                raise AttributeError(
                    f"constructor for {cls.__name__} did not initialize attribute '{unset[0]}'"
                )
            items = self._handles(vars(value)[name] for name in names)
            return self._make(RECORD, text=cls.__name__, host=cls, names=names, items=items)
        return None

    def _host_handle(self, value: Any) -> int:
        numpy = sys.modules.get("numpy")
        if numpy and isinstance(value, (numpy.integer, numpy.floating, numpy.bool_)):
            return self.handle_of(float(value) if value.dtype.kind == "f" else value.item())
        return self._make(HOST, host=value, text=type(value).__name__)

    # From the front end to Python.

    def value_of(self, handle: int) -> Any:
        view = self.scope.view(handle)
        if view is None:
            raise Refusal(self.scope.error())
        kind, integer, real, text, host, items, names = view
        if kind in (HOST, FUNCTION):
            return host
        if kind <= STRING:
            whole = int(text, 16) if kind == INTEGER and text else integer
            return (None, bool(integer), whole, real, text)[kind]
        if kind == NAMED:
            return sys.modules.get(f"kiln.{text}") or Native(text, needs_kernel=False)
        if kind == TYPE:
            element = type_from_signature(text)
            return block_type(element, [self.value_of(it) for it in items]) if items else element
        if kind in (TUPLE, LIST, SLICE, DICT) or (
            kind == RECORD and (host is not None or text in record_classes)
        ):
            return _assemble(kind, text, host, names, [self.value_of(item) for item in items])
        cls = handle_classes.get("tensor" if kind == TENSOR else text, Handle)
        proxy = object.__new__(cls)
        proxy._host, proxy._handle = self, handle
        return proxy

    # Python's requests.

    def _call_handle(self, callee: int, args: Iterable[Any], kwargs: dict[str, Any]) -> int:
        keywords = tuple(name for name in kwargs if name not in _CONTEXT_NAMES)
        values = self._handles([*args, *(kwargs[name] for name in keywords)])
        return self._checked(self.scope.call(callee, values, keywords))

    def call(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = getattr(callee, "_kiln_name", None) if isinstance(callee, (Native, type)) else None
        handle = self._make(NAMED, text=name) if name else self.handle_of(callee)
        return self.value_of(self._call_handle(handle, args, kwargs))

    def call_named(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self.value_of(self._call_handle(self._make(NAMED, text=name), args, kwargs))

    def find_named(self, name: str) -> Any:
        handle = self.scope.make(NAMED, text=name)
        return self.value_of(handle) if handle else None

    def attribute(self, owner: Any, name: str) -> Any:
        try:
            return self.call_named("builtins.getattr", owner, name)
        except Refusal as refusal:
            raise AttributeError(str(refusal)) from None

    def attribute_of_constant(self, owner: Constant, name: str) -> Any:
        """Returns something that outlives this scope. A value is kept on its owner."""
        value = self.attribute(owner, name)
        if type(value) is not Handle:
            vars(owner)[name] = value
            return value
        return lambda *args, **kwargs: ask(lambda it: it.attribute(owner, name)(*args, **kwargs))

    # The front end's requests.

    def start(self) -> int:
        return self.handle_of((self.kernel, *self.arguments))

    def find(self, what: int, owner: int, name: str) -> int:
        if what == FIND_STANDARD:
            module, _, attribute = name.partition(".")
            found = getattr(__import__(module), attribute, _ABSENT)
        elif what == FIND_GLOBAL:
            found = self._find_global(self.value_of(owner), name)
        elif what == FIND_DEFAULT:
            found = self.value_of(owner).defaults.get(name, _ABSENT)
        else:
            found = _find_attribute(self.value_of(owner), name)
        return 0 if found is _ABSENT else self.handle_of(found)

    def _find_global(self, function: JITCallable, name: str) -> Any:
        scope = function.captured_variables()
        if name not in scope:
            scope = function.__globals__
        value = scope.get(name, _ABSENT)
        if value is _ABSENT:
            return value
        if not _kernels_may_read(value):
            if name in vars(sys.modules["builtins"]):
                return _ABSENT if value is getattr(sys.modules["builtins"], name) else value
            remedy = (
                "Decorate it with @jit, or with @constexpr_function to run it while compiling"
                if isinstance(value, FunctionType)
                else f"Make it a constant with `{name} = tl.constexpr(...)`: "
                "an annotation is not enough"
            )
            raise NameError(f"Cannot access global variable {name} from within a kernel. {remedy}")
        if not isinstance(value, (ModuleType, JITCallable, type)):
            home = function.cells().get(name, scope)
            self.globals_read[name, id(home)] = (value, home)
        return value

    def serve_call(
        self, callee: int, handles: tuple[int, ...], keywords: tuple[str, ...] | None
    ) -> tuple[int, int]:
        """Returns the result, and the first argument anew if the call may have changed it."""
        function = self.value_of(callee)
        values = [self.value_of(handle) for handle in handles]
        context = _context_parameters(function)
        if context or getattr(function, "__triton_builtin__", False):
            values = [wrap_constant(value) for value in values]
        count = len(values) - len(keywords or ())
        kwargs = dict(zip(keywords or (), values[count:]))
        kwargs.update({name: TritonSemantic(self) for name in context})
        result = self.handle_of(function(*values[:count], **kwargs))
        return result, self.handle_of(values[0]) if count and _is_record(values[0]) else 0

    def describe_place(self, path: str, line: int, column: int) -> str | None:
        """Names the jit function that holds a place, and gives the place within its `src`."""
        for function in self.functions:
            offset = line - function.def_file_line_number
            if function.file_name == path and 0 <= offset <= function.src.count("\n"):
                return f"in {function.__name__}, at {offset + 1}:{column - 1}"
        return None

    def explain(self, exception: BaseException) -> str | None:
        """Keeps an exception that ended a callback, and returns the cause to report."""
        if isinstance(exception, Refusal):
            return None if str(exception) == self.scope.error() else str(exception)
        self.exception = exception
        return f"{type(exception).__name__}: {exception}"


def _assemble(kind: int, text: str, cls: Any, names: tuple[str, ...], items: list[Any]) -> Any:
    if kind == LIST:
        return items
    if kind == SLICE:
        return slice(*items)
    if kind == TUPLE:
        return _constexpr.tuple(items) if cls is None else cls._make(items)
    fields = dict(zip(names or (), items))
    if kind == DICT:
        return fields
    if cls is None:
        return record_classes[text].from_fields(fields)
    instance = object.__new__(cls)
    vars(instance).update({name: wrap_constant(value) for name, value in fields.items()})
    return instance


def _find_attribute(owner: Any, name: str) -> Any:
    """As `getattr`, but a jit function in the class of a value is a method."""
    if isinstance(owner, (base_value, tuple)):
        member = next((vars(it)[name] for it in type(owner).__mro__ if name in vars(it)), None)
        if isinstance(member, JITCallable) and callable(member):
            return MethodType(member, owner)
    if name == "type" and not hasattr(owner, name):
        return wrap_constant(owner).type
    return getattr(owner, name, _ABSENT)
