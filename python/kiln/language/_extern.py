"""Calls of libdevice by symbol, which Kiln's own math serves."""

from __future__ import annotations

from ._constexpr import _unwrap_if_constexpr

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Any

# Symbols in which more than a mark for the operands' type differs from the function's name.
_IRREGULAR = {
    "powi": "pow", "llabs": "abs", "mul64hi": "mulhi", "finite": "finitef",
    "isnand": "isnan", "isinfd": "isinf", "signbitd": "signbit", "fast_fdividef": "fast_dividef",
}  # fmt: skip


def _candidates(symbol: str) -> Iterator[str]:
    """C marks a type with a letter before the name, after it, or before its rounding mode."""
    name = symbol.removeprefix("__nv_")
    for stem in (name, name.removesuffix("f"), name.removesuffix("ll"), name.replace("f_", "_")):
        for candidate in (stem, stem[1:]) if stem.startswith(("f", "d", "u")) else (stem,):
            yield _IRREGULAR.get(candidate, candidate)


def extern_elementwise(
    lib_name: str,
    lib_path: str,
    args: Sequence[Any],
    arg_type_symbol_dict: Mapping[tuple[Any, ...], tuple[str, Any]],
    is_pure: bool,
    _semantic: Any = None,
) -> Any:
    """Applies the `__nv_` symbol that the table gives for the types of the arguments."""
    from .core import cast, to_tensor
    from .extra import libdevice

    operands = [to_tensor(it) for it in args]
    types = tuple(it.dtype for it in operands)
    if types not in arg_type_symbol_dict:
        raise ValueError(f"expected arguments of {list(arg_type_symbol_dict)}, not {types}")
    symbol, result_type = _unwrap_if_constexpr(arg_type_symbol_dict[types])
    for name in _candidates(symbol) if symbol.startswith("__nv_") else ():
        if hasattr(libdevice, name):
            return cast(getattr(libdevice, name)(*operands), result_type)
    raise ValueError(f"Kiln has no function for the symbol {symbol}, and cannot link LLVM bitcode")


extern_elementwise.__triton_builtin__ = True  # type: ignore[attr-defined]
