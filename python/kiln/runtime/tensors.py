"""Arrays of any framework as kernel arguments.

A tensor is anything with `data_ptr()` and `dtype`. Other arrays are seen through an `ArrayView`.
"""

from __future__ import annotations

from .. import _kiln
from ..language._types import dtype as Dtype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# The names that frameworks and annotations give to types, and those of signatures.
type_canonicalisation_dict = {
    **dict.fromkeys(["bool", "int1", "uint1", "i1", "u1"], "u1"),
    **dict.fromkeys(["float8e4nv", "float8_e4m3fn", "fp8e4nv"], "fp8e4nv"),
    **dict.fromkeys(["float8e4b8", "float8_e4m3fnuz", "fp8e4b8"], "fp8e4b8"),
    **dict.fromkeys(["float8e4b15", "fp8e4b15"], "fp8e4b15"),
    **dict.fromkeys(["float8e5", "float8_e5m2", "fp8e5"], "fp8e5"),
    **dict.fromkeys(["float8e5b16", "float8_e5m2fnuz", "fp8e5b16"], "fp8e5b16"),
    **dict.fromkeys(["half", "float16", "fp16"], "fp16"),
    **dict.fromkeys(["bfloat16", "bf16"], "bf16"),
    **dict.fromkeys(["float", "float32", "fp32"], "fp32"),
    **dict.fromkeys(["double", "float64", "fp64"], "fp64"),
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    "int": "i32",
}

_TYPESTR_KINDS = {"b": "bool", "i": "int{}", "u": "uint{}", "f": "float{}"}
_DLPACK_CODES = {
    0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 6: "bool",
    10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz",
}  # fmt: skip
_DLPACK_GPU_DEVICES = (2, 13)  # CUDA memory, and managed memory
_LEGACY_DEFAULT_STREAM = 1


def element_name(dtype: Any, argument: str = "tensor") -> str:
    """Returns a signature's name for the dtype of any framework."""
    name = type_canonicalisation_dict.get(str(dtype).rpartition(".")[2])
    if name is None:
        raise TypeError(f"argument '{argument}' has elements of {dtype}, which kernels cannot use")
    return name


def element_bytes(dtype: Any) -> int:
    if size := getattr(dtype, "itemsize", None):
        return size
    name = element_name(dtype)
    return 1 if name == "u1" or name.startswith("fp8") else int(name.lstrip("iufpb")) // 8


def _row_major(shape: Sequence[int], unit: int) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(unit)
        unit *= max(extent, 1)
    return tuple(reversed(strides))


class ArrayView:
    """A tensor's face on an array that offers DLPack or an array interface. It copies nothing."""

    dtype: Any
    on_gpu = False
    stream: int | None = None  # on which the array is being produced

    def __init__(self, array: Any) -> None:
        self.array = array
        # Asking a GPU's array for `__array_interface__` may copy it.
        if interface := getattr(array, "__cuda_array_interface__", None):
            self.on_gpu, self.stream = True, interface.get("stream")
            self._read_interface(interface)
        elif hasattr(type(array), "__array_interface__") or not hasattr(array, "__dlpack__"):
            self._read_interface(array.__array_interface__)
        else:
            self._read_dlpack()

    def _read_interface(self, interface: dict[str, Any]) -> None:
        typestr = interface["typestr"]
        self.itemsize = int("".join(filter(str.isdigit, typestr)) or 0)
        # The interface has no code for bfloat16 or 8-bit floats, so the array's own dtype leads.
        self.dtype = getattr(self.array, "dtype", None)
        if self.dtype is None:
            kind = _TYPESTR_KINDS.get(typestr[1], typestr) if typestr[0] != ">" else typestr
            self.dtype = kind.format(8 * self.itemsize)
        self.address, self.read_only = interface["data"]
        self.shape = tuple(interface["shape"])
        self.byte_strides = interface.get("strides") or _row_major(self.shape, self.itemsize)

    def _read_dlpack(self) -> None:
        from .driver import driver

        self.on_gpu = self.array.__dlpack_device__()[0] in _DLPACK_GPU_DEVICES
        request = {}
        if self.on_gpu:
            stream = driver.active.get_current_stream(driver.active.get_current_device())
            request["stream"] = self.stream = stream or _LEGACY_DEFAULT_STREAM
        try:
            self.capsule = self.array.__dlpack__(max_version=(1, 1), **request)
        except TypeError:  # a producer from before DLPack had versions
            self.capsule = self.array.__dlpack__(**request)
        self.address, element, self.shape, strides, self.read_only = _kiln.read_dlpack(self.capsule)
        code, bits, lanes = element
        name = _DLPACK_CODES.get(code) if lanes == 1 else None
        self.dtype = name.format(bits) if name else f"DLPack type {element}"
        self.itemsize = bits // 8
        self.byte_strides = [self.itemsize * it for it in strides or _row_major(self.shape, 1)]

    def data_ptr(self) -> int:
        return self.address or 0

    def stride(self) -> tuple[int, ...]:
        if any(stride % self.itemsize for stride in self.byte_strides):
            raise ValueError("the array's strides are not whole numbers of elements")
        return tuple(stride // self.itemsize for stride in self.byte_strides)

    def extent(self) -> tuple[int, int]:
        """Returns the start and size of the bytes between the first element and the last."""
        if 0 in self.shape:
            return self.data_ptr(), 0
        reaches = [(count - 1) * stride for count, stride in zip(self.shape, self.byte_strides)]
        start = self.address + sum(reach for reach in reaches if reach < 0)
        return start, sum(map(abs, reaches)) + self.itemsize


def is_foreign_array(value: object) -> bool:
    protocols = ("__cuda_array_interface__", "__dlpack__", "__array_interface__")
    return any(hasattr(value, protocol) for protocol in protocols)


def as_tensor(value: Any) -> Any:
    return value if hasattr(value, "data_ptr") else ArrayView(value)


class MockTensor:
    """Stands for an aligned tensor in `kernel.warmup`."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(arg: Any) -> Any:
        cls = type(arg)
        is_torch_dtype = cls.__name__ == "dtype" and cls.__module__ == "torch"
        return MockTensor(arg) if is_torch_dtype or cls.__module__ == "numpy.dtypes" else arg

    def stride(self) -> tuple[int, ...]:
        return _row_major(self.shape, 1)

    @staticmethod
    def data_ptr() -> int:
        return 0


class TensorWrapper:
    """A tensor whose bytes a kernel is to read as another type."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base = base
        self.dtype = dtype
        self.shape = base.shape
        self.data = getattr(base, "data", None)

    @property
    def device(self) -> Any:
        return self.base.device

    def data_ptr(self) -> int:
        return as_tensor(self.base).data_ptr()

    def stride(self, *args: int) -> Any:
        return as_tensor(self.base).stride(*args)

    def element_size(self) -> int:
        return self.base.dtype.itemsize

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)

    def cpu(self) -> TensorWrapper:
        return TensorWrapper(self.base.cpu(), self.dtype)

    def clone(self) -> TensorWrapper:
        return TensorWrapper(self.base.clone(), self.dtype)

    def to(self, device: Any) -> TensorWrapper:
        return TensorWrapper(self.base.to(device), self.dtype)

    def new_empty(self, sizes: Sequence[int]) -> TensorWrapper:
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)

    def __str__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"


def reinterpret(tensor: Any, dtype: Dtype | Any) -> Any:
    """Returns a tensor that kernels see with another element type."""
    if isinstance(tensor, TensorWrapper):
        return tensor.base if dtype == tensor.base.dtype else TensorWrapper(tensor.base, dtype)
    if not hasattr(tensor, "data_ptr") and not is_foreign_array(tensor):
        raise TypeError(f"Cannot reinterpret a {type(tensor)}.")
    return TensorWrapper(tensor, dtype)
