"""The loaders and the loop of fused attention, for kernels to call: see library/attention."""

from ..language._native import Native

__all__ = ["Grouped", "Interleaved", "Mapped", "Paged", "Scores", "Strided", "Tiles", "attend"]

Tiles = Native("attention.tiles.Tiles")
Strided = Native("attention.tiles.Strided")
Grouped = Native("attention.tiles.Grouped")
Paged = Native("attention.tiles.Paged")
Interleaved = Native("attention.tiles.Interleaved")
Mapped = Native("attention.tiles.Mapped")
Scores = Native("attention.tiles.Scores")
attend = Native("attention.tiles.attend")
