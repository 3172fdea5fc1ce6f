"""The `_semantic` and `_generator` that a builtin written in Python is given."""

from __future__ import annotations

from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from .._host import Host

# Methods that are not named like the function of the language that does their work.
_OPERATORS = {
    "truediv": "truediv", "floordiv": "floordiv", "mod": "mod",
    "and_": "and_", "or_": "or_", "xor_": "xor", "logical_and": "and_", "logical_or": "or_",
    "shl": "lshift", "lshr": "rshift", "ashr": "rshift",
    "plus": "pos", "minus": "neg", "invert": "invert", "not_": "not_",
    "equal": "eq", "not_equal": "ne", "less_than": "lt", "less_equal": "le",
    "greater_than": "gt", "greater_equal": "ge",
}  # fmt: skip
_RENAMED = {"broadcast_impl_shape": "broadcast_to", "broadcast_impl_value": "broadcast"}


class TritonSemantic:
    """Builds operations in the kernel under compilation. It has the language's functions."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.builder = SimpleNamespace(options=host.options)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in _OPERATORS:
            return lambda *args: self._host.call_named(f"operator.{_OPERATORS[name]}", *args)
        found = self._host.find_named(f"{self._host.language}.{_RENAMED.get(name, name)}")
        if found is None:
            raise AttributeError(f"Kiln's _semantic has no method {name!r}")
        return found

    def to_tensor(self, x: Any, check_type: bool = True) -> Any:
        return self._host.call_named("language.to_tensor", x)

    def bitcast(self, input: Any, dst_ty: Any) -> Any:
        return self._host.call_named("language.cast", input, dst_ty, bitcast=True)

    def call_JitFunction(self, fn: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return self._host.call(fn, *args, **kwargs)
