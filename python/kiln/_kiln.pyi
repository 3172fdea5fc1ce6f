"""The extension module. `bytes` stands for a kernel as `kiln_serialize` writes it."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

_T = TypeVar("_T")
# The assembler, folders to look for one in, the cache's folder, more options for the assembler.
Toolchain = tuple[str | None, str | None, str | None, str | None]

version: str

class Scope:
    """The front end's values, as integer handles. See include/kiln_host.h."""

    def make(
        self,
        kind: int,
        integer: int = ...,
        real: float = ...,
        text: str | None = ...,
        path: str | None = ...,
        host: object = ...,
        items: tuple[int, ...] = ...,
        names: tuple[str, ...] = ...,
    ) -> int: ...
    def view(self, handle: int) -> tuple[Any, ...] | None:
        """Returns (kind, integer, real, text, host, items, names)."""
    def call(self, callee: int, values: tuple[int, ...], keywords: tuple[str, ...]) -> int: ...
    def error(self) -> str: ...

class Device:
    def properties(self) -> tuple[dict[str, Any], dict[str, int]]:
        """Returns the facts of its target, and its clocks."""
    def synchronize(self, stream: int) -> None: ...
    def allocate(self, size: int) -> int: ...
    def release(self, address: int) -> None: ...
    def copy(self, target: int, source: int, size: int) -> None: ...
    def encode_map(
        self, base: int, dims: list[tuple[int, int, int]], element_bytes: int, swizzle_bytes: int
    ) -> bytes:
        """Returns a tensor map. Each dimension is an extent, a stride and the box's extent."""

class Function:
    def run(self, *arguments: Any) -> None:
        """Takes the grid's three extents, the stream, two ignored values, the hooks' argument, the
        entry and exit hooks, and then the kernel's arguments."""
    def fallback_launches(self) -> int: ...
    def properties(self) -> tuple[int, int, int, int]:
        """Returns the driver's handle, registers, local bytes and the most threads in a block."""

def connect(bridge: object, run: object) -> None: ...
def forget() -> None:
    """Has launches read their attributes again."""

def compile(
    host: object,
    name: str,
    target: str,
    warps: int,
    stages: int,
    cluster_blocks: int,
    max_registers: int,
    flags: int,
    dot_precision: str | None,
) -> bytes: ...
def within_scope(host: Any, target: str, warps: int, action: Callable[[Any], _T]) -> _T:
    """Returns `action(host)`, called with a scope that belongs to no kernel."""

def describe(kernel: bytes) -> dict[str, Any]: ...
def inspect(kernel: bytes, toolchain: Toolchain) -> str: ...
def assemble(kernel: bytes, toolchain: Toolchain) -> tuple[bytes, int, int]:
    """Returns the cubin, and the registers and spilled bytes of a thread."""

def target(name: str | None) -> dict[str, Any]: ...
def gpu_count() -> int: ...
def current_gpu() -> int: ...
def open_device(ordinal: int) -> Device: ...
def load(
    device: Device,
    kernel: bytes,
    toolchain: Toolchain,
    parameters: tuple[tuple[str, Any, bool], ...],
    cooperative: bool,
    dependent: bool,
) -> Function: ...
def launcher(function: Any, grid: Any, warmup: bool, /) -> Callable[..., Any]:
    """Returns what takes the kernel's arguments."""

class Launchable:
    def __getitem__(self, grid: Any) -> Callable[..., Any]: ...

def specialize(value: object, rules: int, name: str) -> bytes:
    """Returns what one argument adds to a launch's key."""

def tuning_key(
    names: Iterable[str], positions: dict[str, int], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """Returns the named arguments that are given, and then the name of every tensor's dtype."""

def read_dlpack(capsule: object) -> tuple[int, tuple[int, int, int], Any, Any, bool]:
    """Returns the address, (type code, bits, lanes), shape, strides and whether it is read-only."""
