"""The kernel of the C examples. Kiln reads this file itself: no Python runs."""

import kiln
import kiln.language as tl


@kiln.jit
def transpose(source, target, factor):
    """Writes the source, transposed and scaled. The descriptors see to the ragged edges."""
    row = tl.program_id(0) * source.block_shape[0]
    column = tl.program_id(1) * source.block_shape[1]
    target.store([column, row], source.load([row, column]).T * factor)
