"""What users' own kernels may take from this package."""

from .loaders import Grouped, Interleaved, Mapped, Paged, Strided, Tiles
from .scores import Scores
from .softmax import attend

__all__ = ["Grouped", "Interleaved", "Mapped", "Paged", "Scores", "Strided", "Tiles", "attend"]
