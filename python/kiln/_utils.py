"""Paths into nested tuples, by which PyTorch and Triton's hooks name arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Path = tuple[int, ...]


def get_iterable_path(iterable: Any, path: Path) -> Any:
    for index in path:
        iterable = iterable[index]
    return iterable


def find_paths_if(iterable: Any, pred: Callable[[Path, Any], bool], at: Path = ()) -> list[Path]:
    """Returns the paths of the leaves for which `pred(path, leaf)` holds."""
    if not isinstance(iterable, (list, tuple)):
        return [at] if pred(at, iterable) else []
    return [path for i, item in enumerate(iterable) for path in find_paths_if(item, pred, (*at, i))]
