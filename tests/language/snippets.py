"""Runs a few lines of the tile language on NumPy arrays, and compares the outcome with NumPy's."""

import itertools
import linecache
import textwrap

import kiln
import kiln.language as tl
import ml_dtypes
import numpy as np
import pytest

bfloat16, e4m3, e5m2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, bfloat16, np.float32, np.float64]

_RENAMED = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
_serial = itertools.count()


def random(shape, dtype=np.float32, seed=0):
    """Integers cover their whole range, and floats are normal."""
    generator = np.random.default_rng(seed)
    if dtype == np.bool_:
        return generator.random(shape) < 0.5
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return generator.standard_normal(shape).astype(dtype)


def aligned(array):
    room = np.zeros(array.nbytes + 128, np.uint8)
    start = -room.ctypes.data % 128
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _dtype_source(dtype):
    return "tl." + _RENAMED.get(dtype.name, dtype.name)


def _addresses(name, array):
    pointer = f"{name}.to(tl.pointer_type({_dtype_source(array.dtype)}))"
    for axis, extent in enumerate(array.shape):
        index = ", ".join(":" if d == axis else "None" for d in range(array.ndim))
        pointer += f" + tl.arange(0, {extent})[{index}] * {int(np.prod(array.shape[axis + 1 :]))}"
    return pointer


def _define(parameters, lines, names):
    source = f"def kernel({', '.join(parameters)}):\n" + textwrap.indent("\n".join(lines), "    ")
    path = f"<snippet {next(_serial)}>"
    linecache.cache[path] = (len(source), None, (source + "\n").splitlines(True), path)
    scope = {"tl": tl, "__name__": __name__, **names}
    exec(compile(source, path, "exec"), scope)
    return kiln.jit(scope["kernel"])


def evaluate(code, like, warps=4, **names):
    """The value of the last line, which must have the shape and dtype of the array `like`.

    Arrays among the names become tiles, and the rest globals. A tuple of arrays takes a tuple.
    """
    tiles = {k: np.array(v, order="C") for k, v in names.items() if hasattr(v, "dtype")}
    results = [np.zeros_like(v, order="C") for v in (like if isinstance(like, tuple) else [like])]
    *statements, last = textwrap.dedent(code).strip().splitlines()
    lines = [f"{name} = tl.load({_addresses(name, tile)})" for name, tile in tiles.items()]
    lines += [*statements, f"results = {last}" + ("" if isinstance(like, tuple) else ",")]
    for i, result in enumerate(results):
        lines += [
            f"tl.static_assert(results[{i}].dtype == {_dtype_source(result.dtype)}, 'dtype')",
            f"tl.static_assert(results[{i}].shape == {result.shape}, 'shape')",
            f"tl.store({_addresses(f'out{i}', result)}, results[{i}])",
        ]
    others = {k: v for k, v in names.items() if k not in tiles}
    kernel = _define([*tiles, *(f"out{i}" for i in range(len(results)))], lines, others)
    buffers = [array.reshape(-1).view(np.uint8) for array in [*tiles.values(), *results]]
    kernel[(1,)](*buffers, num_warps=warps)
    return tuple(results) if isinstance(like, tuple) else results[0]


def check(code, expected, tolerance=0.0, **names):
    actual = evaluate(code, expected, **names)
    pairs = zip(actual, expected) if isinstance(expected, tuple) else [(actual, expected)]
    for got, wanted in pairs:
        if got.dtype.kind in "iub":
            np.testing.assert_array_equal(got, wanted)
        else:
            with np.errstate(invalid="ignore"):
                got, wanted = got.astype(np.float64), np.asarray(wanted).astype(np.float64)
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def rejects(code, cause, **names):
    with pytest.raises(kiln.CompilationError, match=cause):
        evaluate(code, (), **names)
