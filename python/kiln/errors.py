"""The root of Kiln's exceptions, and the one that has no counterpart in Triton."""

from __future__ import annotations


class TritonError(Exception):
    """Something was wrong with a kernel, its compilation or its launch."""


class KernelFault(TritonError):
    """The simulator caught a kernel misbehaving. The message names the source lines.

    `kind` is "out-of-bounds", "misaligned", "race", "missing-fence", "uninitialized", "deadlock",
    "assert", "overflow", "invalid" or "unsupported".
    """

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message


class InvalidValue(ValueError, AssertionError):
    """An option or a descriptor breaks a rule. Code for Triton expects an assertion."""
