"""Installs the alias in a child process: `kiln.install()` puts this folder on PYTHONPATH."""

import os
import sys
from importlib.machinery import PathFinder

_HERE = os.path.dirname(os.path.abspath(__file__))


def _run_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def _install() -> None:
    """Imports the parent's own Kiln, which need not be on this process's path."""
    sys.path.insert(0, os.path.dirname(os.path.dirname(_HERE)))
    try:
        import kiln
    finally:
        del sys.path[0]
    kiln.install()


if sys.version_info >= (3, 11):  # a child may be any Python
    _install()
_run_hidden_sitecustomize()
