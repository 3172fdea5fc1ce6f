"""Errors in a kernel's source."""

from __future__ import annotations

from ..errors import TritonError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

_CALL = r"^(called from (.*):(\d+):(\d+))(?: in \S+)?$"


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

    def retell(self, describe: Callable[[str, int, int], str | None]) -> Exception | None:
        """Adds each place's position within its jit function, and returns a `__cause__`.

        `describe` gives that position for a path, line and column. Code written for Triton looks
        for these positions, and for the bare cause further down the chain of exceptions.
        """
        import re

        cause = self.error_message or ""
        bare = cause.partition("\nhint: ")[0]
        head = f"{self.path}:{self.line}:{self.column}: error: {bare}"
        if self.path is None or not self.message.startswith(head):
            return None

        def placed(call: re.Match[str]) -> str:
            position = describe(call[2], int(call[3]), int(call[4]))
            return f"{call[1]} {position}:" if position else call[0]

        inside = describe(self.path, self.line, self.column)
        rest, calls = re.subn(_CALL, placed, self.message.removeprefix(head), flags=re.MULTILINE)
        self.message = f"{head}\n{inside}:{rest}" if inside else head + rest
        if inside and calls:
            innermost = self.message.partition("\ncalled from ")[0]
            return self.at((self.path, self.line, self.column), cause, innermost)
        is_own_assertion = inside and isinstance(self, CompileTimeAssertionFailure)
        return None if is_own_assertion else ValueError(bare)

    def __str__(self) -> str:
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    """A `static_assert` does not hold."""


class UnsupportedLanguageConstruct(CompilationError):
    """The kernel uses a part of Python that the language lacks."""
