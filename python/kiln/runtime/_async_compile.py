"""Compiling on other threads. Only the front end holds the interpreter's lock."""

from __future__ import annotations

from _contextvars import ContextVar

from .driver import driver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from concurrent.futures import Executor, Future
    from typing import Any

active_mode: ContextVar[AsyncCompileMode | None] = ContextVar("async_compile", default=None)


class FutureKernel:
    """A kernel that is being compiled. Using it waits."""

    def __init__(self, keep: Callable[[Any], Any], future: Future[Any]) -> None:
        self.keep = keep
        self.future = future
        self.kernel: Any = None

    def result(self, ignore_errors: bool = False) -> Any:
        if self.kernel is None and not (ignore_errors and self.future.exception()):
            self.kernel = self.keep(self.future.result())
        return self.kernel

    def __getattr__(self, name: str) -> Any:
        return getattr(self.result(), name)


class AsyncCompileMode:
    """Within `with`, `kernel.warmup` hands its work to an executor. Leaving waits for it all."""

    def __init__(self, executor: Executor, *, ignore_errors: bool = False) -> None:
        self.executor = executor
        self.ignore_errors = ignore_errors
        self.future_kernels: dict[object, FutureKernel] = {}

    def submit(
        self, key: object, build: Callable[[], Any], keep: Callable[[Any], Any]
    ) -> FutureKernel:
        def build_and_assemble() -> Any:
            kernel = build()
            if not driver.active.is_simulated:
                kernel._assembly.finish()
            return kernel

        if key not in self.future_kernels:
            self.future_kernels[key] = FutureKernel(keep, self.executor.submit(build_and_assemble))
        return self.future_kernels[key]

    def __enter__(self) -> AsyncCompileMode:
        if active_mode.get() is not None:
            raise RuntimeError("Another AsyncCompileMode is already active")
        active_mode.set(self)
        return self

    def __exit__(self, exception_type: type | None, *exception: object) -> None:
        active_mode.set(None)
        if exception_type is None:
            for kernel in self.future_kernels.values():
                kernel.result(self.ignore_errors)
