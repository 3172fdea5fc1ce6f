"""Kernels such as torch.compile writes, whose accesses each want another layout."""

import kiln
import kiln.language as tl
import ml_dtypes
import numpy as np
from backend.targets import Memory, assemble, each_target

rng = np.random.default_rng(0)


@kiln.jit
def narrow_sum(a, b, c, out):
    at = tl.arange(0, 1024)
    tl.store(out + at, tl.load(a + at) + tl.load(b + at) + tl.load(c + at))


@each_target("gpu", "sm_90")
def test_wide_elements_are_not_shuffled_for_a_narrow_store(target):
    memory, terms = Memory(target), rng.integers(-99, 99, (3, 1024)).astype(np.float32)
    out = memory.put(np.zeros(1024, np.float16))
    kernel = narrow_sum[(1,)](*map(memory.put, terms), out)
    np.testing.assert_array_equal(memory.get(out), terms.sum(0))
    assert "shfl" not in kernel.asm["ptx"]


@kiln.jit
def pool(x, out, WINDOW: tl.constexpr):
    at = tl.arange(0, 1024)
    total = tl.zeros([1024], tl.float32)
    for i in tl.static_range(WINDOW):
        total += tl.load(x + 3 * at + i)
    tl.store(out + at, total)


@each_target("gpu", "sm_90")
def test_many_strided_loads_outvote_one_store(target):
    memory, x = Memory(target), rng.integers(-99, 99, 3 * 1024 + 6).astype(np.float16)
    out = memory.put(np.zeros(1024, np.float16))
    kernel = pool[(1,)](memory.put(x), out, 9)
    np.testing.assert_array_equal(memory.get(out), sum(x[i::3][:1024] for i in range(9)))
    assert kernel.asm["ptx"].count("shfl") <= 8


@kiln.jit
def dropout(x, kept, seed, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    keeps = tl.randint(seed, at) % 4 != 0
    tl.store(kept + at, keeps)
    tl.store(x + at, tl.where(keeps, tl.load(x + at), 0))


def philox(key, counter):
    words = [counter.astype(np.uint64), *np.zeros((3, len(counter)), np.uint64)]
    for turn in range(10):
        first, second = 0xD2511F53 * words[0], 0xCD9E8D57 * words[2]
        keys = key + 0x9E3779B9 * turn, 0xBB67AE85 * turn
        mixed = second >> 32 ^ words[1] ^ keys[0], second, first >> 32 ^ words[3] ^ keys[1], first
        words = [word & 0xFFFFFFFF for word in mixed]
    return words[0]


@each_target("gpu", "sm_90")
def test_random_numbers_are_drawn_once_and_do_not_spill(target):
    memory, size, warps = Memory(target), 4096, 2
    x, kept = memory.put(np.ones(size, np.float32)), memory.put(np.zeros(size, np.int8))
    kernel = dropout[(1,)](x, kept, 7, size, num_warps=warps)
    expected = philox(7, np.arange(size)) % 4 != 0
    np.testing.assert_array_equal(memory.get(kept), expected)
    np.testing.assert_array_equal(memory.get(x), expected)
    products = kernel.asm["ptx"].count("mul.wide.u32") + kernel.asm["ptx"].count("mul.hi.u32")
    assert products <= 20 * size // (32 * warps)
    assert not assemble(kernel)


@kiln.jit
def copy_through(x, out, WIDE: tl.constexpr):
    at = tl.arange(0, 65536 // 16) + tl.program_id(0) * (65536 // 16)
    tl.store(out + at, tl.load(x + at).to(WIDE))


@each_target("gpu", "sm_90")
def test_a_float_that_is_widened_and_narrowed_keeps_its_bits(target):
    memory, x = Memory(target), np.arange(65536, dtype=np.uint16).view(ml_dtypes.bfloat16)
    out = memory.put(np.zeros_like(x))
    copy_through[(16,)](memory.put(x), out, tl.float32)
    np.testing.assert_array_equal(memory.get(out).view(np.uint16), x.view(np.uint16))
    copy_through[(16,)](memory.put(x), out, tl.float16)
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = x.astype(np.float32).astype(np.float16).astype(x.dtype)
    np.testing.assert_array_equal(memory.get(out).astype(np.float32), rounded.astype(np.float32))
