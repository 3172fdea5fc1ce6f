"""Sorting networks, and `flip`, which makes the same exchanges.

Every step pairs the elements whose positions differ in one bit. A layout puts that bit in a
register, a lane or a warp, so a step costs nothing, one shuffle or one trip through shared memory.

The network compares signed integer keys. Complementing a key reverses its order, so runs that
must descend are complemented and every step sorts upward. Floats have a total order, in which
-0.0 comes before 0.0 and NaNs come last.
"""

import kiln
import kiln.language as tl


@kiln.jit
def _to_keys(x):
    wide: tl.constexpr = x.dtype.primitive_bitwidth == 64
    key: tl.constexpr = tl.int64 if wide else tl.int32
    if x.dtype.is_floating():
        x = x if wide else x.to(tl.float32)
        bits = x.to(key, bitcast=True)
        return tl.where(
            (bits < 0) & (x == x), bits ^ key.get_int_max_value(), bits & key.get_int_max_value()
        )
    elif x.dtype == tl.uint32 or x.dtype == tl.uint64:
        return x.to(key) ^ key.get_int_min_value()
    else:
        return x.to(key)


@kiln.jit
def _from_keys(keys, dtype):
    if dtype.is_floating():
        bits = tl.where(keys < 0, keys ^ keys.dtype.get_int_max_value(), keys)
        return bits.to(tl.float64 if dtype == tl.float64 else tl.float32, bitcast=True).to(dtype)
    elif dtype == tl.uint32 or dtype == tl.uint64:
        return (keys ^ keys.dtype.get_int_min_value()).to(dtype)
    else:
        return keys.to(dtype)


@kiln.jit
def _xor(a, b):
    return a ^ b


@kiln.jit
def _smaller(a, b):
    return tl.minimum(a, b)


@kiln.jit
def _around_bit(x, dim, bit):
    """A view of `x` in which dimension `dim + 1` is bit `bit` of the position along `dim`."""
    parts: tl.constexpr = (x.shape[dim] >> (bit + 1), 2, 1 << bit)
    return tl.reshape(x, x.shape[:dim] + parts + x.shape[dim + 1 :])


@kiln.jit
def _partners(x, dim, bit):
    pairs = _around_bit(x, dim, bit)
    return tl.reshape(pairs ^ tl.reduce(pairs, dim + 1, _xor, keep_dims=True), x.shape)


@kiln.jit
def _merge_runs(keys, dim, run_bits):
    """Sorts each aligned run of `1 << run_bits` keys, which must be bitonic."""
    for bit in tl.static_range(run_bits - 1, -1, -1):
        others = _partners(keys, dim, bit)
        upper = tl._coordinate(keys, dim) & (1 << bit) != 0
        keys = tl.where(upper, tl.maximum(keys, others), tl.minimum(keys, others))
    return keys


@kiln.jit
def _merge_to_zigzag(keys, dim, run_bits):
    """Like `_merge_runs`, but every second run descends."""
    descends = -((tl._coordinate(keys, dim) >> run_bits) & 1).to(keys.dtype)
    return _merge_runs(keys ^ descends, dim, run_bits) ^ descends


@kiln.jit
def _smallest(keys, dim, kept_bits):
    """The `1 << kept_bits` smallest keys along `dim`, in rising order."""
    for run_bits in tl.static_range(1, kept_bits + 1):
        keys = _merge_to_zigzag(keys, dim, run_bits)
    # Of a rising and a falling run, the pairwise minima are the smaller half, ready to be merged.
    for _ in tl.static_range(kept_bits, tl._log2(keys.shape[dim])):
        lower = tl.reduce(_around_bit(keys, dim, kept_bits), dim + 1, _smaller)
        keys = tl.reshape(lower, keys.shape[:dim] + (keys.shape[dim] // 2,) + keys.shape[dim + 1 :])
        keys = _merge_to_zigzag(keys, dim, kept_bits)
    return keys


@kiln.jit
def _axis_of(x, dim):
    tl.static_assert(
        dim is None or (-len(x.shape) <= dim and dim < len(x.shape)), "dim is out of range"
    )
    return (-1 if dim is None else dim) % len(x.shape)


@kiln.jit
def topk(x, k: tl.constexpr, dim: tl.constexpr = None, descending: tl.constexpr = True):
    """As from `max`, the values have at least 32 bits if any are left out."""
    along: tl.constexpr = _axis_of(x, dim)
    count: tl.constexpr = x.shape[along]
    if k < count:
        x = tl.standard._at_least_32_bits(x)
    tl.static_assert(1 <= k and k <= count, "k must be between 1 and the extent of the dimension")
    keys = ~_to_keys(x) if descending else _to_keys(x)
    if count & (count - 1):
        keys = tl._resize(keys, along, 2 << tl._log2(count))
        keys = tl.where(tl._coordinate(keys, along) < count, keys, keys.dtype.get_int_max_value())
    keys = tl._resize(_smallest(keys, along, tl._log2(2 * k - 1)), along, k)
    return _from_keys(~keys if descending else keys, x.dtype)


@kiln.jit
def sort(x, dim: tl.constexpr = None, descending: tl.constexpr = False):
    return topk(x, x.shape[_axis_of(x, dim)], dim, descending)


@kiln.jit
def bitonic_merge(x, dim: tl.constexpr = None, descending: tl.constexpr = False):
    along: tl.constexpr = _axis_of(x, dim)
    count: tl.constexpr = x.shape[along]
    tl.static_assert(count & (count - 1) == 0, "bitonic_merge needs a power of two")
    keys = _merge_runs(~_to_keys(x) if descending else _to_keys(x), along, tl._log2(count))
    return _from_keys(~keys if descending else keys, x.dtype)


@kiln.jit
def flip(x, dim=None):
    along: tl.constexpr = _axis_of(x, dim)
    count: tl.constexpr = x.shape[along]
    if count & (count - 1):
        return tl.gather(x, count - 1 - tl._coordinate(x, along), along)
    else:
        bits = x.to(tl.get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True)
        for bit in tl.static_range(tl._log2(count)):
            bits = _partners(bits, along, bit)
        return bits.to(x.dtype, bitcast=True)
