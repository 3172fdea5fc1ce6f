"""Launches remember the attributes that they have read: see python/ext/remembered.h."""

from __future__ import annotations

from . import _kiln


class Watched:
    """Has them read again after a change. Code that writes to `vars` calls `forget` itself."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        _kiln.forget()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        _kiln.forget()
