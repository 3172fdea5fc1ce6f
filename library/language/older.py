"""Triton 3.3's spellings of the descriptor functions.

They take a descriptor, or the address of a tensor map. Either knows only an element's size.
"""

import kiln
import kiln.language as tl

_experimental_make_tensor_descriptor = tl.make_tensor_descriptor


@kiln.jit
def _as_descriptor(desc, block_shape, dtype):
    if isinstance(desc, tl.tensor):
        return tl._experimental_reinterpret_tensor_descriptor(desc, block_shape, dtype)
    else:
        tl.static_assert(
            desc.block_shape == tuple(block_shape),
            f"the descriptor was made for blocks of {desc.block_shape}, not {block_shape}",
        )
        return desc


@kiln.jit
def _experimental_descriptor_load(desc_pointer, offsets, shape, dtype):
    return _as_descriptor(desc_pointer, shape, dtype).load(offsets).to(dtype, bitcast=True)


@kiln.jit
def _experimental_descriptor_store(desc_pointer, value, offsets):
    desc = _as_descriptor(desc_pointer, value.shape, value.dtype)
    desc.store(offsets, value.to(desc.dtype, bitcast=True))
