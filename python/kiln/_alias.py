"""Makes `import triton` give Kiln: the same modules, under a second name."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The release of Triton whose interface Kiln follows.
TRITON_VERSION = "3.8.0"

# Holds a `sitecustomize` that calls `install`.
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")


def _renamed(module: str, package: str) -> str:
    _, dot, rest = module.partition(".")
    return package + dot + rest


class _Alias:
    """A finder and loader of `triton`'s modules, and the source of its package metadata."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "triton":
            return None
        from importlib.util import find_spec, spec_from_loader

        return find_spec(_renamed(name, "kiln")) and spec_from_loader(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        from importlib import import_module

        sys.modules[placeholder.__name__] = import_module(_renamed(placeholder.__name__, "kiln"))

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        if (getattr(context, "name", None) or "triton").lower() != "triton":
            return
        from importlib.metadata import Distribution
        from pathlib import Path

        texts = {
            "METADATA": f"Metadata-Version: 2.1\nName: triton\nVersion: {TRITON_VERSION}\n"
            "Summary: Kiln, standing in for Triton\n",
            "top_level.txt": "triton\n",
        }

        class Triton(Distribution):
            def read_text(self, filename: str) -> str | None:
                return texts.get(filename)

            def locate_file(self, path: Any) -> Any:
                return Path(_STARTUP).parents[1] / path

        yield Triton()


def install() -> None:
    """From now on `import triton` gives Kiln, in this process and in those that it starts."""
    if sys.modules.get("triton", sys.modules["kiln"]) is not sys.modules["kiln"]:
        raise RuntimeError("kiln.install() must be called before anything imports triton")
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())
    # Importing a module sets an attribute of its package, which would replace `runtime.driver`.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "kiln":
            sys.modules[_renamed(name, "triton")] = module

    # PyTorch names these classes in the code that it generates, where only `triton` is imported.
    core = sys.modules["kiln.language.core"]
    for cls in (core.constexpr, core.dtype, core.pointer_type, core.tensor):
        cls.__module__ = "triton.language.core"

    # Some programs pass on their environment to children, and others their `sys.path`.
    folders = [it for it in os.environ.get("PYTHONPATH", "").split(os.pathsep) if it]
    if _STARTUP not in folders:
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *folders])
    if _STARTUP not in sys.path:
        sys.path.insert(1, _STARTUP)
