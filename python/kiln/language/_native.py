"""Python's names for what the C front end implements. Nothing here knows what any of them does."""

from __future__ import annotations

import sys

from ._constexpr import BINARY_OPERATORS, COMPARISONS, UNARY_OPERATORS, base_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from .._host import Host


def _ask(action: Callable[[Host], Any]) -> Any:
    from .._host import ask

    return ask(action)


def _is_plain(value: Any) -> bool:
    """Does its repr say all about it?"""
    if isinstance(value, (tuple, list)):
        return all(map(_is_plain, value))
    return value is None or type(value) in (int, bool, str) or isinstance(value, Constant)


def _copied(value: Any) -> Any:
    """Shares no list with the value, since programs change the lists of a layout in place."""
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {name: _copied(it) for name, it in value.items()}
    if not isinstance(value, Record):
        return value
    twin, fields = object.__new__(type(value)), _copied(value._fields_)
    vars(twin).update(vars(value), **fields, _fields_=fields)
    return twin


_MOST_RECORDS = 4096
_records: dict[tuple[Any, ...], Record] = {}


def _call_constant(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Programs make the same layouts again for each launch, so those are remembered."""
    from .._host import is_compiling
    from ..runtime.driver import driver

    key = None
    if not is_compiling() and _is_plain((args, *kwargs.values())):
        key = callee, repr((args, kwargs)), driver.active, driver.active.settings_key
    made = _records.get(key) if key else None
    if made is None:
        made = _ask(lambda host: host.call(callee, *args, **kwargs))
        if key and isinstance(made, Record):
            if len(_records) == _MOST_RECORDS:
                _records.clear()
            _records[key] = made
    return _copied(made) if key else made


def front_end_name(module: str, name: str) -> str:
    """`kiln.a._private.b` and `f` give `a.b.f`."""
    return ".".join([*(part for part in module.split(".")[1:] if part[0] != "_"), name])


class Native:
    """A builtin or library function. `declaration` lends it a signature and a docstring."""

    __triton_builtin__ = True

    def __init__(
        self, name: str, declaration: Callable[..., Any] | None = None, needs_kernel: bool = True
    ) -> None:
        self._kiln_name = name
        self._declaration = declaration
        self._needs_kernel = needs_kernel
        module, _, self.__name__ = name.rpartition(".")
        self.__qualname__ = self.__name__
        # PyTorch copies a kernel's imports into generated code only if they are from `triton`.
        self.__module__ = f"triton.{module}"
        self.__doc__ = declaration.__doc__ if declaration else None

    @property
    def __signature__(self) -> Any:
        from inspect import Parameter, signature

        if self._declaration is None:
            return None
        declared = signature(self._declaration)
        parameters = list(declared.parameters.values())
        parameters.append(Parameter("_semantic", Parameter.KEYWORD_ONLY, default=None))
        return declared.replace(parameters=sorted(parameters, key=lambda it: it.kind))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._needs_kernel:
            return _call_constant(self, args, kwargs)

        def call(host: Host) -> Any:
            if not host.has_kernel:
                raise ValueError(
                    f"{self.__name__} can only be called in a kernel. "
                    "Did you forget to add @triton.jit?"
                )
            return host.call(self, *args, **kwargs)

        return _ask(call)

    def __repr__(self) -> str:
        return f"<builtin {self._kiln_name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Native, (self._kiln_name, None, self._needs_kernel)


def native(declaration: Callable[..., Any]) -> Any:
    """Declares a function of the language, which only a kernel may call."""
    return Native(front_end_name(declaration.__module__, declaration.__name__), declaration)


def constant_native(declaration: Callable[..., Any]) -> Any:
    """Declares a function of compile-time values, which any code may call."""
    name = front_end_name(declaration.__module__, declaration.__name__)
    return Native(name, declaration, needs_kernel=False)


def library_names(module: str) -> Callable[[str], Any]:
    """Returns a `__getattr__` that gives a module all else that its namesake in C has."""
    missing: set[str] = set()  # pickle asks every module for the same names, again and again

    def look_up(host: Host, name: str) -> Any:
        found = host.find_named(front_end_name(module, name))
        if found is None and not host.has_kernel:  # in a kernel, a limit may have been the cause
            missing.add(name)
        return found

    def find(name: str) -> Any:
        found = None
        if not name.startswith(("__", "_kiln")) and name not in missing:
            found = _ask(lambda host: look_up(host, name))
        if found is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if isinstance(found, Handle):  # a class of the library, which each compilation makes anew
            found = Native(front_end_name(module, name))
        setattr(sys.modules[module], name, found)
        return found

    return find


# The Python class for each of the front end's classes, by name.
record_classes: dict[str, type[Record]] = {}
handle_classes: dict[str, type[Handle]] = {}


class Constant:
    """A compile-time value that outlives compilations. The front end supplies its attributes."""

    def __getattr__(self, name: str) -> Any:
        missing = vars(self).setdefault("_missing", set())
        if not name.startswith("_") and name not in missing:
            try:
                return _ask(lambda host: host.attribute_of_constant(self, name))
            except AttributeError:
                missing.add(name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class Record(Constant):
    """A constant with fields, such as a layout. Its fields are its constructor's parameters."""

    _kiln_name: str
    _fields_: dict[str, Any]

    def __init_subclass__(cls) -> None:
        if "_kiln_name" not in vars(cls):
            cls._kiln_name = front_end_name(cls.__module__, cls.__name__)
        if cls.__module__.startswith("kiln."):
            record_classes[cls.__name__] = cls

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        made = _call_constant(type(self), args, kwargs)
        vars(self).update(vars(made), _kiln_name=made._kiln_name)  # it may be of a base class

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Record:
        record = cls.__new__(cls)
        vars(record).update(fields, _fields_=fields, _class_name=cls.__name__, _spelled=None)
        repr(record)  # so that copies need not
        return record

    def __repr__(self) -> str:
        if self._spelled != self._fields_:
            shown = ", ".join(f"{name}={value!r}" for name, value in self._fields_.items())
            vars(self).update(_text=f"{self._class_name}({shown})", _spelled=_copied(self._fields_))
        return self._text

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other) if isinstance(other, Record) else NotImplemented

    def __hash__(self) -> int:
        return hash(repr(self))


class Handle(base_value):
    """A value inside one compilation, such as a tensor. Using it calls the front end."""

    _kiln_name: str
    _host: Host
    _handle: int

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("kiln."):
            cls._kiln_name = front_end_name(cls.__module__, cls.__name__)
            handle_classes[cls.__name__] = cls

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_kiln", "_host", "_fields")):
            raise AttributeError(name)
        return self._host.attribute(self, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._host.call(self, *args, **kwargs)

    def __getitem__(self, index: Any, _semantic: object = None) -> Any:
        return self._host.call_named("operator.getitem", self, index)

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(f"{type(self).__name__!r} object is not iterable")

    def __repr__(self) -> str:
        return self._host.call_named("builtins.repr", self)

    def __hash__(self) -> int:
        return self._handle


def _forwarded(name: str, reflected: bool = False) -> Callable[..., Any]:
    function = f"operator.{name}_" if name in ("and", "or") else f"operator.{name}"

    def method(self: Handle, *others: Any, _semantic: object = None) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        return self._host.call_named(function, *operands)

    return method


for _name in BINARY_OPERATORS + COMPARISONS + UNARY_OPERATORS:
    setattr(Handle, f"__{_name}__", _forwarded(_name))
for _name in BINARY_OPERATORS:
    setattr(Handle, f"__r{_name}__", _forwarded(_name, reflected=True))
