"""Applies a function of libdevice to arrays in the simulator."""

import kiln
import kiln.language as tl
import numpy as np

TILE = 32


@kiln.jit
def apply_kernel(out, inputs, FUNCTION: tl.constexpr, TILE: tl.constexpr):
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + at, FUNCTION(*[tl.load(pointer + at) for pointer in inputs]))


def apply(function, *arrays, dtype=None):
    """The result has the type of the last array, unless another is given."""
    count = len(arrays[0])
    padded = tuple(np.resize(array, kiln.cdiv(count, TILE) * TILE) for array in arrays)
    out = np.zeros(len(padded[0]), dtype or arrays[-1].dtype)
    apply_kernel[(len(out) // TILE,)](out, padded, function, TILE, num_warps=1)
    return out[:count]


def edge_values(dtype):
    info = np.finfo(dtype)
    magnitudes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        1e9,
        info.max,
        np.inf,
    ]
    return np.array([*magnitudes, *(-np.float64(m) for m in magnitudes), np.nan], dtype)


def any_floats(rng, dtype, count):
    """Finite, and spread evenly over signs and exponents."""
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).copy()
    values[~np.isfinite(values)] = 1
    return values


def assert_same_bits(found, expected, *inputs):
    same = (found == expected) & (np.signbit(found) == np.signbit(expected))
    wrong = np.flatnonzero(~(same | (np.isnan(found) & np.isnan(expected))))[:5]
    assert not len(wrong), (
        f"{[x[wrong] for x in inputs]} gave {found[wrong]}, not {expected[wrong]}"
    )
