"""What the extension module leaves to Python: each name here is called from python/ext."""

from __future__ import annotations

import os
import sys

from . import knobs
from .compiler.errors import CompilationError, CompileTimeAssertionFailure
from .errors import KernelFault
from .language._constexpr import constexpr
from .language._native import Native
from .runtime._allocation import allocate_scratch
from .runtime._constant_keys import key_of
from .runtime.callable import JITCallable
from .runtime.driver import driver
from .runtime.errors import OutOfResources, PTXASError
from .runtime.storage import storages, write_back
from .runtime.tensors import ArrayView as adapt
from .runtime.tensors import element_name as element_of
from .runtime.tensors import is_foreign_array
from .tools.tensor_descriptor import TensorDescriptor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

__all__ = [
    "adapt", "allocate_scratch", "element_of", "key_of", "print_output",
    "raise_error", "sort_of", "storages", "surroundings", "write_back",
]  # fmt: skip

# Mirror python/ext/arguments.h and KilnErrorKind.
(UNSUPPORTED, CONSTANT, BOOLEAN, INTEGER, REAL, TUPLE, TORCH, TENSOR, FOREIGN, DESCRIPTOR) = range(
    10
)
(PROGRAM, ASSERTION, RESOURCES, HOST, USAGE, SYSTEM, INTERNAL, ASSEMBLER, FAULT, STOPPED) = range(
    10
)

_PLAIN_SORTS: list[tuple[Any, int]] = [
    ((type(None), constexpr, JITCallable, Native), CONSTANT),
    (bool, BOOLEAN),
    (int, INTEGER),
    (float, REAL),
    (tuple, TUPLE),
    (TensorDescriptor, DESCRIPTOR),
]
_TORCH_CLASSES = {("torch", "Tensor"), ("torch.nn.parameter", "Parameter")}
_NUMPY_SORTS = {"b": BOOLEAN, "i": INTEGER, "u": INTEGER, "f": REAL}


def sort_of(value: Any) -> tuple[int, int]:
    """The answer is kept for all values of this one's type.

    It comes with the address of the tensor's implementation for PyTorch's own two classes, and
    else with 0: subclasses may redefine `data_ptr`.
    """
    if (type(value).__module__, type(value).__name__) in _TORCH_CLASSES:
        return TENSOR, getattr(value, "_cdata", 0)
    return _sort_of(value), 0


def _sort_of(value: Any) -> int:
    for classes, sort in _PLAIN_SORTS:
        if isinstance(value, classes):
            return sort
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        return TENSOR
    if "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].generic):
        return _NUMPY_SORTS.get(value.dtype.kind, UNSUPPORTED)
    return FOREIGN if is_foreign_array(value) else UNSUPPORTED


def surroundings() -> tuple[object, ...]:
    """What a launch reads apart from its function: `Surroundings` in python/ext/module.h."""
    # Nothing tells of changes to these two, so each launch looks them up.
    environment = getattr(os.environ, "_data", {})
    entries = _entry(vars(knobs), "runtime"), _entry(environment, b"KILN_DEVICE")
    active, settings = driver.active, knobs.runtime
    get_settings = (lambda: active.settings_key) if active.is_simulated else None
    return (
        *entries, active, active.get_current_device, active.get_current_stream, get_settings,
        settings.debug, _calls_of(settings.launch_enter_hook), _calls_of(settings.launch_exit_hook),
    )  # fmt: skip


def _entry(home: dict[Any, Any], key: object) -> tuple[object, ...]:
    return home, key, home.get(key)


def _calls_of(hook: object) -> list[Any]:
    if isinstance(hook, knobs.HookChain):
        return hook.calls
    return [] if hook is None else [hook]


def print_output(text: bytes) -> None:
    sys.stdout.write(text.decode(errors="replace"))


def raise_error(
    kind: int,
    message: str,
    cause: str,
    place: tuple[str | None, int, int],
    fault: str,
    shortage: tuple[str, int, int],
    pending: BaseException | None,
) -> NoReturn:
    """Raises a KilnError's exception. `pending` was raised by Python during the failed call."""
    if pending is not None:
        raise pending
    if kind in (PROGRAM, HOST, INTERNAL, ASSERTION):
        cls = CompileTimeAssertionFailure if kind == ASSERTION else CompilationError
        raise cls.at(place, cause, message)
    if kind == RESOURCES:
        resource, required, limit = shortage
        raise OutOfResources(required, limit, resource, message)
    if kind == FAULT:
        raise KernelFault(fault, message)
    raise {USAGE: ValueError, ASSEMBLER: PTXASError}.get(kind, RuntimeError)(message)
