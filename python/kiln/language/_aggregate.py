"""Classes whose instances a kernel can build, pass around and carry through loops."""

from __future__ import annotations

from ._constexpr import base_value, wrap_constant
from ._native import Handle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _initialize_fields(self: Any, *args: Any, **kwargs: Any) -> None:
    cls = type(self)
    names = cls.__aggregate_fields__
    if len(args) > len(names):
        raise TypeError(f"{cls.__name__}() takes {len(names)} arguments but {len(args)} were given")
    given = dict(zip(names, args))
    for name in kwargs:
        if name in given:
            raise TypeError(f"{cls.__name__}() got multiple values for argument '{name}'")
        if name not in names:
            raise TypeError(f"{cls.__name__}() got an unexpected keyword argument '{name}'")
    given = cls.__aggregate_defaults__ | given | kwargs
    for name in names:
        if name not in given:
            raise TypeError(f"{cls.__name__}() missing required argument: '{name}'")
        setattr(self, name, given[name])


def _set_field(self: Any, name: str, value: Any) -> None:
    cls = type(self)
    if name not in cls.__aggregate_fields__:
        raise AttributeError(f"{cls.__name__} has no attribute '{name}'")
    value = wrap_constant(value)
    wanted = cls.__aggregate_types__[name]
    if isinstance(wanted, type) and issubclass(wanted, Handle) and not isinstance(value, Handle):
        raise TypeError(f"Expected {wanted.__name__} for attribute '{name}', got {value!r}")
    vars(self)[name] = value


def _aggregate(cls: type) -> type:
    """Makes a class with annotated fields a value type. Its methods may be jit functions."""
    types: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    for base in reversed(cls.__bases__):
        if base not in (object, base_value) and not getattr(base, "__triton_aggregate__", False):
            raise TypeError(f"Aggregates can only inherit from other aggregates, not from {base}")
        types |= getattr(base, "__aggregate_types__", {})
        defaults |= getattr(base, "__aggregate_defaults__", {})
    types |= cls.__annotations__
    defaults |= {name: value for name, value in vars(cls).items() if name in cls.__annotations__}

    members = {
        "__triton_aggregate__": True,
        "__triton_builtin__": True,
        "__aggregate_fields__": tuple(types),
        "__aggregate_types__": types,
        "__aggregate_defaults__": defaults,
        "__annotations__": types,
        "__init__": vars(cls).get("__init__", _initialize_fields),
        "__setattr__": _set_field,
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__doc__": cls.__doc__,
    }
    bases = (cls,) if issubclass(cls, base_value) else (cls, base_value)
    return type(cls.__name__, bases, members)


def aggregate_replace(instance: Any, **changes: Any) -> Any:
    """Returns a copy of an aggregate with some fields changed."""
    cls = type(instance)
    if not getattr(cls, "__triton_aggregate__", False):
        raise TypeError(f"aggregate_replace() expects an aggregate instance, got {cls}")
    if unknown := changes.keys() - cls.__aggregate_fields__:
        raise TypeError(f"{cls.__name__} has no field '{min(unknown)}'")
    copy = object.__new__(cls)
    for name, value in (vars(instance) | changes).items():
        setattr(copy, name, value)
    return copy


aggregate_replace.__triton_builtin__ = True  # type: ignore[attr-defined]
