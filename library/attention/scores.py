"""What happens to a product q·k on its way into the softmax, and to the weight that comes out.

Everything here is elementwise on positions that broadcast, so it serves a tile of scores and its
transpose alike.
"""

import kiln
import kiln.language as tl
from kiln.language.extra import libdevice

LOG2_E = tl.constexpr(1.4426950408889634)
LN_2 = tl.constexpr(0.6931471805599453)
INFINITY = tl.constexpr(float("inf"))


@kiln.aggregate
class Scores:
    """A query at position p sees the keys from `p - left` to `p + right`. None leaves a side open.

    The score is `scale * q·k` with a positive scale, then capped, then less `slope * distance`.
    """

    scale: tl.tensor
    left: tl.tensor = None
    right: tl.tensor = None
    softcap: tl.tensor = None
    slope: tl.tensor = None

    def is_linear(self):
        return self.softcap is None and self.slope is None

    def unit(self):
        """A weight is `exp2(adjusted * unit)`: a plain scale costs nothing inside that product."""
        return self.scale * LOG2_E if self.is_linear() else LOG2_E

    def saturation(self, products):
        return libdevice.fast_tanhf(products * (self.scale / self.softcap))

    def adjust(self, products, positions, keys):
        if self.is_linear():
            return products
        if self.softcap is None:
            adjusted = products * self.scale
        else:
            adjusted = self.saturation(products) * self.softcap
        if self.slope is None:
            return adjusted
        return adjusted - self.slope * tl.abs(positions.to(tl.float32) - keys.to(tl.float32))

    def keys_seen(self, first, last, length):
        """The start and end of the keys that some position from `first` to `last` sees."""
        start = 0 if self.left is None else tl.maximum(first - self.left, 0)
        end = length if self.right is None else tl.minimum(last + self.right + 1, length)
        return start, end

    def hides_any(self, first, last, start, end, length):
        """Does some position from `first` to `last` miss a key from `start` up to `end`?"""
        common_start, common_end = self.keys_seen(last, first, length)
        return (
            end > common_end if self.left is None else (end > common_end) | (start < common_start)
        )

    def mask(self, adjusted, positions, start, offsets, length):
        """Hides the keys `start + offsets` that a position does not see."""
        own_start, own_end = self.keys_seen(positions, positions, length)
        visible = offsets < own_end - start
        if self.left is not None:
            visible = visible & (offsets >= own_start - start)
        return tl.where(visible, adjusted, -INFINITY)


@kiln.aggregate
class Dropout:
    """Drops a weight if 16 random bits are below `threshold`. The rest grow by `gain`.

    The bits depend on the seed, the stream, the query and the key, and on nothing about tiles.
    """

    seed: tl.tensor
    stream: tl.tensor
    threshold: tl.tensor
    gain: tl.tensor

    def keeps(self, query_start, queries, key_start, keys):
        """Takes offsets from two starts that 16 divides.

        Eight weights share one counter. They are those that one thread holds of a matrix product,
        so the compiler finds the repeats and draws each counter once.
        """
        row, column = tl.broadcast(query_start + (queries & ~8), key_start + (keys & ~9))
        zero = tl.zeros_like(row)
        words = tl.philox(self.seed, row, column, zero + self.stream, zero, 7)
        is_upper, is_right = (queries & 8) != 0, (keys & 8) != 0
        word = tl.where(
            is_upper, tl.where(is_right, words[3], words[2]), tl.where(is_right, words[1], words[0])
        )
        return tl.where((keys & 1) != 0, word >> 16, word & 0xFFFF).to(tl.int32) >= self.threshold
