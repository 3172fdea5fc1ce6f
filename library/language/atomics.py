"""Atomic updates that no instruction makes."""

import kiln
import kiln.language as tl


@kiln.jit
def update_extreme(pointer, value, mask, is_maximum):
    """Keeps the larger or the smaller of 16-bit floats, as the copy engine would."""
    seen = tl.zeros_like(value)
    pending = tl.broadcast_to(mask, value.shape)
    while tl.reduce_or(pending):
        wanted = tl.maximum(seen, value) if is_maximum else tl.minimum(seen, value)
        found = tl._masked_atomic_cas(pointer, seen, wanted.to(value.dtype), pending, "relaxed")
        pending &= found.to(tl.int16, bitcast=True) != seen.to(tl.int16, bitcast=True)
        seen = found
