"""Tile loaders: cursors over a matrix, whichever way its elements lie in memory.

`Tiles` knows the matrix's bounds and where the cursor stands. Its `memory` knows where an element
is, so a new layout is one small class with the method `pointers(rows, columns, exists)`. That takes
a vector of rows, a vector of columns, and which of those rows the matrix has. Memory that the copy
engine serves moves whole tiles instead.

Rows and columns past the matrix's end read as zero and are never touched; nor is the table entry of
a page that holds no row of it. Offsets between rows have 64 bits.
"""

import kiln
import kiln.language as tl


@kiln.aggregate
class Tiles:
    """A tile of `shape`, at `row` and `column` of a matrix of `length` rows by `width` columns."""

    memory: tl.base_value
    length: tl.tensor
    width: tl.constexpr
    shape: tl.constexpr
    row: tl.tensor
    column: tl.tensor

    def __init__(self, memory, length, width, shape, row=0, column=0):
        self.memory, self.length, self.width, self.shape = memory, length, width, tuple(shape)
        # As tensors, so that a loop can carry a cursor that starts at a constant.
        self.row, self.column = tl.to_tensor(row), tl.to_tensor(column)

    def at(self, row, column=0):
        """The cursor whose tile starts at this element."""
        return Tiles(self.memory, self.length, self.width, self.shape, row, column)

    def step(self, rows=0, columns=0):
        """The cursor this many tiles down and to the right."""
        return self.at(self.row + rows * self.shape[0], self.column + columns * self.shape[1])

    def rewind(self):
        return self.at(0, 0)

    def load(self):
        if not hasattr(self.memory, "pointers"):
            return self.memory.load(self)
        pointers, inside = self._access()
        return tl.load(pointers, inside, 0.0)

    def store(self, tile):
        if hasattr(self.memory, "pointers"):
            pointers, inside = self._access()
            tl.store(pointers, tile, inside)
        else:
            self.memory.store(self, tile)

    def add(self, tile):
        """Adds to each element atomically."""
        if hasattr(self.memory, "pointers"):
            pointers, inside = self._access()
            tl.atomic_add(pointers, tile, inside, sem="relaxed")
        else:
            self.memory.add(self, tile)

    def _access(self):
        rows = self.row + tl.arange(0, self.shape[0])
        columns = self.column + tl.arange(0, self.shape[1])
        exists = rows < self.length
        inside = exists[:, None] & (columns < self.width)[None, :]
        return self.memory.pointers(rows, columns, exists), inside


@kiln.aggregate
class Strided:
    """Rows that lie `stride` elements apart: packed or separate Q, K and V, and plain caches."""

    base: tl.tensor
    stride: tl.tensor

    def pointers(self, rows, columns, exists):
        return self.base + (rows.to(tl.int64) * self.stride)[:, None] + columns[None, :]


@kiln.aggregate
class Grouped:
    """Row r is head `r % heads` of token `r // heads`, so that heads share a tile."""

    base: tl.tensor
    stride: tl.tensor
    head_stride: tl.tensor
    heads: tl.constexpr

    def pointers(self, rows, columns, exists):
        tokens, heads = (rows // self.heads).to(tl.int64), (rows % self.heads).to(tl.int64)
        starts = tokens * self.stride + heads * self.head_stride
        return self.base + starts[:, None] + columns[None, :]


@kiln.aggregate
class Paged:
    """Row r is in page `table[r // page_size]`, which may be negative. A tile may span pages."""

    base: tl.tensor
    stride: tl.tensor
    table: tl.tensor
    page_stride: tl.tensor
    page_size: tl.constexpr

    def pointers(self, rows, columns, exists):
        rows = rows.to(tl.uint32)
        pages = tl.load(self.table + rows // self.page_size, exists, 0).to(tl.int64)
        starts = pages * self.page_stride + (rows % self.page_size).to(tl.int64) * self.stride
        return self.base + starts[:, None] + columns[None, :]


@kiln.aggregate
class Interleaved:
    """NC/32HW32: panels of 32 columns, each with its rows end to end, `panel_stride` apart."""

    base: tl.tensor
    panel_stride: tl.tensor

    def pointers(self, rows, columns, exists):
        across = (columns >> 5).to(tl.int64) * self.panel_stride + (columns & 31)
        return self.base + (rows.to(tl.int64) * 32)[:, None] + across[None, :]


@kiln.aggregate
class Mapped:
    """Strided rows behind a descriptor of `kiln.tools.ragged_tma`, for the copy engine to move.

    The descriptor's window is slid until it ends where the matrix does, so the engine checks the
    bounds. Row r is at coordinate `first + r * stride` of the dimension that slides it.
    """

    descriptor: tl.base_value
    first: tl.tensor
    stride: tl.tensor = 1

    def corner(self, length, row, column):
        window = 1 << 30
        return window, self.first + length * self.stride, window - length + row, column

    def load(self, tiles):
        corner = self.corner(tiles.length, tiles.row, tiles.column)
        return self.descriptor.load(corner).reshape(tiles.shape)

    def _block(self, tile):
        return tile.to(self.descriptor.dtype).reshape(self.descriptor.block_shape)

    def store(self, tiles, tile):
        self.descriptor.store(self.corner(tiles.length, tiles.row, tiles.column), self._block(tile))

    def add(self, tiles, tile):
        corner = self.corner(tiles.length, tiles.row, tiles.column)
        self.descriptor.atomic_add(corner, self._block(tile))


@kiln.aggregate
class MappedPages:
    """Pages that are each `Mapped`, `page_stride` apart, for loading.

    A tile is one block of the descriptor or several, and no block may span pages.
    """

    page: Mapped
    table: tl.tensor
    page_stride: tl.tensor
    page_size: tl.constexpr

    def _load_block(self, tiles, row, shape):
        index = (row.to(tl.uint32) // self.page_size).to(tl.int32)
        length = tl.minimum(tl.maximum(tiles.length - index * self.page_size, 0), self.page_size)
        first = self.page.first + tl.load(self.table + index, length > 0, 0) * self.page_stride
        page = Mapped(self.page.descriptor, first, self.page.stride)
        row = row - index * self.page_size
        return Tiles(page, length, tiles.width, shape, row, tiles.column).load()

    def load(self, tiles):
        shape = self.page.descriptor.block_shape[-2:]
        starts = [tl.to_tensor(tiles.row + at) for at in range(0, tiles.shape[0], shape[0])]
        blocks = [self._load_block(tiles, row, shape) for row in starts]
        while len(blocks) > 1:
            blocks = [tl.cat(blocks[i], blocks[i + 1]) for i in range(0, len(blocks), 2)]
        return blocks[0]
