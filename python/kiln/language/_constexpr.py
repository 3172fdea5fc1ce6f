"""Compile-time values as Python code sees them."""

from __future__ import annotations

import builtins
import operator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

BINARY_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul".split()
COMPARISONS = "eq ne lt le gt ge".split()
UNARY_OPERATORS = "neg pos invert".split()


class base_value:
    """A value that a kernel can hold. The attributes of a subclass's instance are its fields."""


class base_type:
    """The type of a `base_value`."""


class const:
    """Annotates a pointer parameter through which the kernel may not store."""

    _kiln_name = "language.const"


class constexpr_type(base_type):
    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, constexpr_type) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"constexpr_type[{self.value}]"


class constexpr(base_value):
    """A value that is known at compile time. Also annotates the parameters that take one."""

    _kiln_name = "language.constexpr"

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, constexpr) else value

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self.value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value)

    def __getitem__(self, index: Any) -> Any:
        return self.value[_unwrap_if_constexpr(index)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)

    def logical_and(self, other: Any) -> constexpr:
        return constexpr(self.value and _unwrap_if_constexpr(other))

    def logical_or(self, other: Any) -> constexpr:
        return constexpr(self.value or _unwrap_if_constexpr(other))


def _lifted(name: str, reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")

    def method(*operands: Any) -> Any:
        values = map(_unwrap_if_constexpr, operands[::-1] if reflected else operands)
        result = function(*values)
        return result if isinstance(result, base_value) else constexpr(result)

    return method


for _name in BINARY_OPERATORS + COMPARISONS + UNARY_OPERATORS:
    setattr(constexpr, f"__{_name}__", _lifted(_name))
for _name in BINARY_OPERATORS:
    setattr(constexpr, f"__r{_name}__", _lifted(_name, reflected=True))


class tuple(builtins.tuple, base_value):
    """A kernel's tuple. Kernels do not tell tuples from lists, so this mixes with both."""

    _kiln_name = "language.tuple"

    def __new__(cls, args: Iterable[Any], type: object = None) -> tuple:
        return super().__new__(cls, args)

    @property
    def values(self) -> list[Any]:
        return list(self)

    @property
    def type(self) -> base_type:
        from ._types import tuple_type

        types = [wrap_constant(item).type for item in self]
        if all(isinstance(it, constexpr_type) for it in types):
            return constexpr_type(_unwrap_if_constexpr(self))
        return tuple_type(types)

    def __add__(self, other: Any) -> tuple:
        return tuple([*self, *other])

    def __radd__(self, other: Any) -> tuple:
        return tuple([*other, *self])

    def __eq__(self, other: object) -> bool:
        other = _unwrap_if_constexpr(other)
        return isinstance(other, (list, builtins.tuple)) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = builtins.tuple.__hash__


def map_sequence(function: Callable[[Any], Any], sequence: Any) -> Any:
    """Applies a function to the items of a list or any kind of tuple, keeping its kind."""
    items = [function(item) for item in sequence]
    return sequence._make(items) if hasattr(sequence, "_fields") else type(sequence)(items)


def _unwrap_if_constexpr(o: Any) -> Any:
    if isinstance(o, (list, builtins.tuple)):
        return map_sequence(_unwrap_if_constexpr, o)
    return o.value if isinstance(o, constexpr) else o


def wrap_constant(value: Any) -> Any:
    """The inverse of `_unwrap_if_constexpr`: a value as code that takes `_semantic` expects it."""
    if isinstance(value, (list, builtins.tuple)):
        return map_sequence(wrap_constant, tuple(value) if isinstance(value, list) else value)
    return value if isinstance(value, base_value) else constexpr(value)
