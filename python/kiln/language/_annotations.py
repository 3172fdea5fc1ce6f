"""Names for the annotations of the language's functions. Only type checkers import this."""

from collections.abc import Sequence
from typing import Any

from ._types import dtype

Value = Any  # a tensor, or a constant that stands for one
Shape = Sequence[int]
Dtype = dtype
