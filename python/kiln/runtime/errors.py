"""Errors that come after a kernel's source has been accepted."""

from __future__ import annotations

from ..errors import TritonError


class _Explained(TritonError):
    def __init__(self, error_message: str | None = None) -> None:
        super().__init__(error_message)
        self.error_message = error_message

    def __str__(self) -> str:
        return self.error_message or ""


class InterpreterError(_Explained):
    """Never raised: the simulator, which stands in for an interpreter, raises `KernelFault`."""


class PTXASError(_Explained):
    """The assembler is missing, or refused the kernel."""


class AutotunerError(_Explained):
    """No configuration is left to choose from."""

    def __str__(self) -> str:
        return f"Autotuner error: {super().__str__()}"


class OutOfResources(TritonError):
    """The kernel needs more of something, such as shared memory, than the chip has."""

    def __init__(self, required: int, limit: int, name: str, message: str = "") -> None:
        super().__init__(required, limit, name, message)
        self.required = required
        self.limit = limit
        self.name = name
        self.message = message

    def __str__(self) -> str:
        summary = (
            f"out of resource: {self.name}, Required: {self.required}, Hardware limit: {self.limit}"
        )
        return f"{summary}\n{self.message}" if self.message else summary
