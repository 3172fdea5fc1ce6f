"""Errors in a kernel's source."""

from __future__ import annotations

from ..errors import TritonError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self


class CompilationError(TritonError):
    """The kernel is wrong, or asks for what Kiln cannot do.

    `str` gives the whole report, `error_message` the cause alone, and `path`, `line` and `column`
    the place (None and zeros if there is none).
    """

    path: str | None = None
    line = column = 0

    def __init__(self, src: str | None, node: Any, error_message: str | None = None) -> None:
        super().__init__(src, node, error_message)
        self.src = src
        self.node = node
        self.error_message = error_message
        self.message = error_message or ""

    @classmethod
    def at(cls, place: tuple[str | None, int, int], cause: str, report: str) -> Self:
        error = cls(None, None, cause)
        error.path, error.line, error.column = place
        error.message = report
        return error

    def __str__(self) -> str:
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    """A `static_assert` does not hold."""


class UnsupportedLanguageConstruct(CompilationError):
    """The kernel uses a part of Python that the language lacks."""
