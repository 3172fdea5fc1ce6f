"""Types. Each holds only its name: widths, predicates and the rest come from the front end."""

from __future__ import annotations

from ._constexpr import _unwrap_if_constexpr, base_type
from ._native import Constant

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence


class dtype(Constant, base_type):
    """A scalar type, by its name: "int1", "uint8", "fp16", "bf16", "fp8e4nv" and so on."""

    _kiln_name = "language.dtype"

    SINT_TYPES = ["int8", "int16", "int32", "int64"]
    UINT_TYPES = ["int1", "uint8", "uint16", "uint32", "uint64"]
    STANDARD_FP_TYPES = ["fp16", "bf16", "fp32", "fp64"]
    FP_TYPES = ["fp8e4b15", "fp8e4nv", "fp8e4b8", "fp8e5", "fp8e5b16", *STANDARD_FP_TYPES]
    OTHER_TYPES = ["void"]

    class SIGNEDNESS:
        SIGNED, UNSIGNED = range(2)

    class KIND:
        BOOLEAN, INTEGRAL, FLOATING = range(3)

    def __init__(self, name: str) -> None:
        self.name: str = _unwrap_if_constexpr(name)
        if not dtype.is_dtype(self.name):
            raise ValueError(f"there is no type named {self.name!r}")
        # As a signature spells it.
        self.signature = self.name.replace("uint", "u").replace("int", "i")

    @staticmethod
    def is_dtype(type_str: object) -> bool:
        return type_str in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES

    def codegen_name(self) -> str:
        return self.name.replace("bf", "bfloat").replace("fp", "float")

    def __eq__(self, other: object) -> bool:
        other = _unwrap_if_constexpr(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"triton.language.{self.codegen_name()}" if type(self) is dtype else self.name


class pointer_type(dtype):
    _kiln_name = "language.pointer_type"

    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        self.element_ty = _unwrap_if_constexpr(element_ty)
        if not isinstance(self.element_ty, dtype):
            raise TypeError(f"a pointer's element must be a dtype, not {element_ty!r}")
        self.address_space = address_space
        self.const = const
        self.name = f"{'const_' if const else ''}pointer<{self.element_ty}>"
        self.signature = f"*{'k' if const else ''}{self.element_ty.signature}"


class block_type(dtype):
    _kiln_name = "language.block_type"

    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty = _unwrap_if_constexpr(element_ty)
        self.shape = tuple(_unwrap_if_constexpr(shape))
        self.name = f"<{self.shape}, {self.element_ty}>"
        self.signature = self.element_ty.signature


class tuple_type(base_type):
    def __init__(self, types: Sequence[base_type], fields: Sequence[str] | None = None) -> None:
        self.types = types
        self.fields = fields

    def __iter__(self) -> Iterator[base_type]:
        return iter(self.types)

    def __getitem__(self, index: int) -> base_type:
        return self.types[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple_type) and vars(self) == vars(other)


void = dtype("void")
int1, uint8, uint16, uint32, uint64 = map(dtype, dtype.UINT_TYPES)
int8, int16, int32, int64 = map(dtype, dtype.SINT_TYPES)
float8e4b15, float8e4nv, float8e4b8, float8e5, float8e5b16 = map(dtype, dtype.FP_TYPES[:5])
float16, bfloat16, float32, float64 = map(dtype, dtype.STANDARD_FP_TYPES)
pi32_t = pointer_type(int32)

_SCALARS = {it.signature: it for it in list(globals().values()) if type(it) is dtype} | {"u1": int1}


def type_from_signature(text: str) -> dtype:
    """Scalar types come back as the very objects above, so that `is` can compare them."""
    if text.startswith("*"):
        is_const = text.startswith("*k")
        return pointer_type(type_from_signature(text[1 + is_const :]), const=is_const)
    return _SCALARS[text]
