"""Modules of Gluon that Python adds nothing to."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from kiln.language._native import library_names


def add_front_end_modules(package: str, *paths: str) -> None:
    """Gives `package` submodules that hold just the names of their namesakes in C."""
    for path in paths:
        name = f"{package}.{path}"
        module = sys.modules[name] = ModuleType(name)
        spec = ModuleSpec(name, None, is_package=True)
        vars(module).update(__spec__=spec, __path__=[], __getattr__=library_names(name))
        parent, _, last = name.rpartition(".")
        setattr(sys.modules[parent], last, module)
