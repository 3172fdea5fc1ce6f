"""Which constant arguments compile alike."""

from __future__ import annotations

from types import CellType, FunctionType

from ..language._constexpr import constexpr
from ..language._native import Record
from .callable import JITCallable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def key_of(value: Any, enclosing: tuple[int, ...] = ()) -> object:
    """Returns something hashable that is equal for constants that compile alike."""
    if id(value) in enclosing:
        return "cycle", enclosing.index(id(value))
    if isinstance(value, constexpr):
        return key_of(value.value, enclosing)
    if parts := _parts_of(value):
        enclosing = (*enclosing, id(value))
        return parts[0], *[key_of(it, enclosing) for it in parts[1:]]
    if isinstance(value, JITCallable):
        return value, value.src
    if isinstance(value, (float, Record)) or type(value).__hash__ is None:
        return type(value), repr(value)
    return type(value), value


def _parts_of(value: Any) -> tuple[Any, ...] | None:
    """A tag and the values that this one is made of, or None if it stands for itself."""
    if isinstance(value, (tuple, list)):
        return type(value), *value
    if isinstance(value, dict):
        return dict, *value.items()
    if getattr(type(value), "__triton_aggregate__", False):
        return object, type(value), vars(value)
    if isinstance(value, (staticmethod, classmethod)):
        return type(value), value.__func__
    is_definition = isinstance(value, (JITCallable, FunctionType, type))
    if not is_definition or "<locals>" not in value.__qualname__:
        return None
    # A factory makes a new function or class for each launch, from one piece of code.
    if isinstance(value, JITCallable):
        return type(value), value.src, getattr(value, "noinline", None), value.fn
    if isinstance(value, FunctionType):
        held = [it.cell_contents for it in value.__closure__ or () if it != CellType()]
        held += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        if any(type(it).__hash__ is None for it in held):  # it may change what it holds
            return None
        return (value.__code__, id(value.__globals__)), held, value.__annotations__
    members = {k: v for k, v in vars(value).items() if k not in ("__dict__", "__weakref__")}
    return (type(value), value.__qualname__), value.__bases__, members
