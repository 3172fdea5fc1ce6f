"""A kernel's parameters, and the signature that a call's arguments give them."""

from __future__ import annotations

from .. import _kiln
from ..language._constexpr import _unwrap_if_constexpr, map_sequence
from ..language._types import dtype
from .tensors import as_tensor, element_name, type_canonicalisation_dict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from inspect import Parameter
    from typing import Any

    Path = tuple[int, ...]  # of an argument, or of an item in nested tuples

# Mirrors python/ext/key.h.
CONSTEXPR, ANY_VALUE, ANY_ALIGNMENT, TYPED, OPTION, VARIADIC = (1 << bit for bit in range(6))


def _annotation_text(annotation: Any) -> str:
    """Spells an annotation, which may be a string, as a signature does where it can."""
    if isinstance(annotation, dtype):
        return "u1" if annotation.name == "int1" else annotation.signature
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation).strip(" '\"")
    if text.startswith("const "):
        return "*k" + _annotation_text(text.removeprefix("const ")).removeprefix("*")
    if text.startswith("*") or text.endswith("*"):
        return "*" + _annotation_text(text.strip("*"))
    return type_canonicalisation_dict.get(text.rpartition(".")[2].removesuffix("_t"), text)


class KernelParam:
    """One parameter of a jit function."""

    def __init__(
        self,
        num: int,
        param: Parameter,
        do_not_specialize: bool,
        do_not_specialize_on_alignment: bool,
    ) -> None:
        self.num = num
        self._param = param
        self.name = param.name
        self.default = param.default
        self.has_default = param.default is not param.empty
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment
        unannotated = param.annotation is param.empty or param.annotation is None
        self.annotation = "" if unannotated else _annotation_text(param.annotation)
        element = self.annotation.removeprefix("*k").removeprefix("*")
        is_type = element in type_canonicalisation_dict.values()
        self.annotation_type = self.annotation if is_type else ""
        self.is_constexpr = "constexpr" in self.annotation
        self.is_const = self.annotation.startswith("*k") or self.annotation.endswith("const")

    def rules(self) -> int:
        is_whole = self.annotation_type[:1] in ("", "*", "i", "u") and self.annotation_type != "u1"
        return (
            CONSTEXPR * self.is_constexpr
            | ANY_VALUE * (self.do_not_specialize or not is_whole)
            | ANY_ALIGNMENT * self.do_not_specialize_on_alignment
            | TYPED * bool(self.annotation_type)
            | VARIADIC * (self._param.kind is self._param.VAR_POSITIONAL)
        )


class Specialization:
    """What a compilation is told of a call. The rules themselves are in python/ext/key.c."""

    def __init__(self, parameters: list[KernelParam], values: tuple[Any, ...]) -> None:
        self.constants: dict[Path, Any] = {}
        self.attrs: dict[Path, list[list[Any]]] = {}
        self.likely_divisors: dict[Path, int] = {}
        self.signature = {
            parameter.name: self._describe(parameter, value, (parameter.num,))
            for parameter, value in zip(parameters, values)
        }

    def _describe(self, parameter: KernelParam, value: Any, path: Path) -> Any:
        if isinstance(value, tuple) and not parameter.is_constexpr:
            items = [self._describe(parameter, it, (*path, i)) for i, it in enumerate(value)]
            return value._make(items) if hasattr(value, "_make") else tuple(items)
        text = _leaf_type(value, parameter.rules(), parameter.name)
        if text == "constexpr":
            self.constants[path] = _unwrap_if_constexpr(value)
            return text
        if text.endswith(":16"):
            text = text.removesuffix(":16")
            self.attrs[path] = [["tt.divisibility", 16]]
        elif isinstance(value, int) and not parameter.rules() & (ANY_VALUE | ANY_ALIGNMENT):
            self.likely_divisors[path] = value & -value
        if parameter.is_const and text.startswith("*"):
            text = "*k" + text[1:]
        return parameter.annotation_type or text


def _leaf_type(value: Any, rules: int, name: str) -> str:
    key = b"=" if rules & CONSTEXPR else _kiln.specialize(value, rules, name)
    if key.startswith(b"="):
        return "constexpr"
    if not key.startswith(b"tensordesc"):
        return key.decode().removesuffix(",")
    extents = ", ".join(str(int(extent)) for extent in value.block_shape)
    layout = "" if value.layout is None else f",{value.layout!r}"
    block = f"{element_name(as_tensor(value.base).dtype, name)}[{extents}]"
    if value.element_strides is None:
        return f"tensordesc<{block}{layout}>"
    return f"tensordesc_im2col<{block},input_rank={len(value.shape)}{layout}>"


def mangle_type(arg: Any, specialize: bool = False) -> Any:
    """Returns an argument's type as a signature spells it."""
    if isinstance(arg, tuple):
        return map_sequence(lambda item: mangle_type(item, specialize), arg)
    return _leaf_type(arg, ANY_ALIGNMENT if specialize else ANY_VALUE, "arg")


def native_specialize_impl(
    backend: object, arg: Any, is_const: bool, specialize_value: bool, align: bool
) -> tuple[str, Any]:
    """Returns an argument's type, with its value if constant, or "D" if 16 divides it."""
    text = _leaf_type(arg, ANY_VALUE * (not specialize_value) | ANY_ALIGNMENT * (not align), "arg")
    if text == "constexpr":
        return text, arg
    if is_const and text.startswith("*"):
        text = "*k" + text[1:]
    return text.removesuffix(":16"), "D" if text.endswith(":16") else ""
