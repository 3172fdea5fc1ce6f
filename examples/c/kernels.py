"""The kernels of the C examples. Kiln reads this file itself: no Python runs."""

import kiln
import kiln.language as tl
from kiln.attention import tiles


@kiln.jit
def transpose(source, target, factor):
    """Writes the source, transposed and scaled. The descriptors see to the ragged edges."""
    row = tl.program_id(0) * source.block_shape[0]
    column = tl.program_id(1) * source.block_shape[1]
    target.store([column, row], source.load([row, column]).T * factor)


@kiln.jit
def paged_attention(
    q, k, v, out, table, lengths, table_stride, scale,
    GROUP: tl.constexpr, WIDTH: tl.constexpr, PAGE_SIZE: tl.constexpr,
):  # fmt: skip
    """One step of decoding. A program takes one sequence, and the heads that share one of keys.

    q and out are [sequences, heads, WIDTH], and k and v are [pages, PAGE_SIZE, key heads, WIDTH].
    """
    sequence, key_head, key_heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    length, pages = tl.load(lengths + sequence), table + sequence * table_stride
    stride = key_heads * WIDTH
    keys, values = [
        tiles.Tiles(
            tiles.Paged(cache + key_head * WIDTH, stride, pages, PAGE_SIZE * stride, PAGE_SIZE),
            length, WIDTH, (64, WIDTH),
        )
        for cache in (k, v)
    ]  # fmt: skip
    first = (sequence * key_heads + key_head) * GROUP * WIDTH
    queries = tiles.Tiles(tiles.Strided(q + first, WIDTH), GROUP, WIDTH, (16, WIDTH))
    result, _ = tiles.attend(queries, keys, values, tiles.Scores(scale), heads=GROUP)
    tiles.Tiles(tiles.Strided(out + first, WIDTH), GROUP, WIDTH, (16, WIDTH)).store(result)
