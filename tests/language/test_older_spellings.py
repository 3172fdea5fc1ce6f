"""Triton 3.3's descriptors: made by the host, encoded in memory by it, or encoded by the kernel."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.runtime import driver
from kiln.tools.experimental_descriptor import TmaDescKernelParam
from snippets import aligned, random

pytestmark = pytest.mark.skipif(
    not driver.active.is_simulated or driver.active.get_current_target().arch != 90,
    reason="passes the addresses of NumPy arrays to a copy engine",
)

CASES = [
    (np.float16, (40, 96), (16, 64)),
    (np.float32, (40, 72), (32, 64)),
    (np.int8, (24, 48), (8, 32)),
    (np.float64, (12, 10), (4, 8)),
    (np.float32, (200,), (128,)),
]
DTYPES = {np.float16: tl.float16, np.float32: tl.float32, np.int8: tl.int8, np.float64: tl.float64}


@kiln.jit
def add_one(source, target, BLOCK: tl.constexpr, DTYPE: tl.constexpr):
    offsets = [tl.program_id(d) * BLOCK[d] for d in tl.static_range(len(BLOCK))]
    x = tl._experimental_descriptor_load(source, offsets, BLOCK, DTYPE)
    tl._experimental_descriptor_store(target, x + 1, offsets)


@kiln.jit
def encode_then_add_one(maps, x, y, shape, BLOCK: tl.constexpr):
    mine = maps + 256 * (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0))
    dtype: tl.constexpr = x.dtype.element_ty
    for i in tl.static_range(2):
        if len(BLOCK) == 1:
            tl.extra.cuda.experimental_device_tensormap_create1d(
                mine + 128 * i, (x, y)[i], BLOCK[0], shape[0], dtype
            )
        else:
            tl.extra.cuda.experimental_device_tensormap_create2d(
                mine + 128 * i, (x, y)[i], BLOCK, shape, dtype
            )
        tl.extra.cuda.experimental_tensormap_fenceproxy_acquire(mine + 128 * i)
    add_one(mine, mine + 128, BLOCK, dtype)


def in_memory(array, block):
    room = aligned(np.zeros(128, np.uint8))
    utils = driver.active.utils
    fill = utils.fill_2d_tma_descriptor if array.ndim == 2 else utils.fill_1d_tma_descriptor
    fill(array.ctypes.data, *array.shape, *block, array.itemsize, room.ctypes.data)
    return room


def by_value(array, block):
    return TmaDescKernelParam(array.ctypes.data, array.shape, block, array.itemsize)


@pytest.mark.parametrize("describe", [by_value, in_memory, None])
@pytest.mark.parametrize("dtype, shape, block", CASES)
def test_blocks_go_through_each_kind_of_map(describe, dtype, shape, block, monkeypatch):
    monkeypatch.setenv("KILN_CHECK", "strict")
    x, y = aligned(random(shape, dtype)), aligned(np.zeros(shape, dtype))
    grid = tuple(map(kiln.cdiv, shape, block))
    if describe:
        kiln.register_buffer(x, y)
        add_one[grid](describe(x, block), describe(y, block), block, DTYPES[dtype])
    else:
        maps = aligned(np.ones(256 * np.prod(grid), np.uint8))
        encode_then_add_one[grid](maps, x, y, shape, block)
    np.testing.assert_array_equal(y, x + dtype(1))


def test_a_block_other_than_the_descriptors_is_refused():
    x = aligned(np.zeros((32, 32), np.float32))
    with pytest.raises(kiln.CompilationError, match=r"made for blocks of \(16, 16\)"):
        add_one[(1, 1)](*[by_value(x, (16, 16))] * 2, (8, 16), tl.float32)


def test_a_config_takes_the_options_for_warp_roles():
    assert kiln.Config({}, num_consumer_groups=2).num_consumer_groups == 2
    with pytest.raises(TypeError, match="num_wraps"):
        kiln.Config({}, num_wraps=2)
