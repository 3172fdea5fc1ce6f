"""Loads, stores, atomics, block pointers and descriptors."""

import kiln
import kiln.language as tl
import numpy as np
import pytest
from kiln.tools.tensor_descriptor import TensorDescriptor
from snippets import aligned, random


@pytest.fixture(params=["sm_80", "sm_90"])
def chip(request, monkeypatch):
    """With and without a copy engine."""
    monkeypatch.setenv("KILN_TARGET", request.param)
    kiln.set_allocator(lambda size, alignment, stream: aligned(np.zeros(size, np.uint8)))


def window(array, top, left, shape, fill=0):
    """The block at (top, left), which may stick out of the array."""
    margin = max(shape) + max(abs(top), abs(left))
    padded = np.pad(array, margin, constant_values=fill)
    return padded[margin + top :, margin + left :][: shape[0], : shape[1]]


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.uint64])
def test_masked_elements_are_neither_read_nor_written(dtype):
    @kiln.jit
    def kernel(x, out, n):
        i = tl.arange(0, 100)
        tl.store(out + i, tl.load(x + i, i < n), i < 90)
        tl.store(out + 100 + i, tl.load(x + i, i < n, other=1))

    x, out = random(70, dtype), np.ones(200, dtype)
    kernel[(1,)](x, out, 70)
    np.testing.assert_array_equal(
        out, np.concatenate([x, np.zeros(20, dtype), np.ones(10, dtype), x, np.ones(30, dtype)])
    )


def test_pointer_arithmetic_and_pointers_in_memory():
    @kiln.jit
    def kernel(x, table, out):
        i = tl.arange(0, 16)
        tl.store(table + i, (x + 15 - i.to(tl.uint32)).to(tl.int64))
        tl.debug_barrier()
        pointers = tl.load(table.to(tl.pointer_type(x.dtype)) + i)
        tl.store(out + i, tl.load(tl.where(i < 8, pointers, x)))

    x, out = random(16), np.zeros(16, np.float32)
    kernel[(1,)](x, np.zeros(16, np.int64), out)
    np.testing.assert_array_equal(out, np.where(np.arange(16) < 8, x[::-1], x[0]))


def test_a_constant_pointer_cannot_be_stored_through():
    @kiln.jit
    def kernel(x: tl.const):
        tl.store(x + tl.arange(0, 4), 0)

    with pytest.raises(kiln.CompilationError, match="constant pointer"):
        kernel[(1,)](np.zeros(4, np.int32))


@pytest.mark.parametrize(
    "name, ufunc, dtype",
    [
        ("add", np.add, np.int64),
        ("add", np.add, np.float16),
        ("max", np.maximum, np.uint32),
        ("max", np.maximum, np.float32),
        ("min", np.minimum, np.float64),
        ("and", np.bitwise_and, np.int32),
        ("or", np.bitwise_or, np.uint64),
        ("xor", np.bitwise_xor, np.int32),
        ("xchg", lambda old, new: new, np.float32),
    ],
)
def test_atomics_update_and_return_the_old_value(name, ufunc, dtype):
    @kiln.jit
    def kernel(cells, x, old, update: tl.constexpr):
        i = tl.arange(0, 48)
        tl.store(old + i, update(cells + i, tl.load(x + i), i < 40), i < 40)

    before, x = random(48, dtype), random(48, dtype, seed=1)
    cells, old = before.copy(), before.copy()
    old[:40] = 0
    kernel[(1,)](cells, x, old, getattr(tl, "atomic_" + name))
    np.testing.assert_array_equal(old, before)
    np.testing.assert_array_equal(cells, np.where(np.arange(48) < 40, ufunc(before, x), before))


def test_a_lock_made_of_compare_and_swap():
    @kiln.jit
    def kernel(lock, total):
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        i = tl.arange(0, 64)
        tl.store(total + i, tl.load(total + i) + i)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)

    total = np.zeros(64, np.int32)
    kernel[(10,)](np.zeros(1, np.int32), total)
    np.testing.assert_array_equal(total, 10 * np.arange(64))


def test_block_pointers_check_their_boundaries():
    @kiln.jit
    def kernel(x, out, rows, cols):
        source = tl.make_block_ptr(x, (rows, cols), (cols, 1), (-2, 0), (8, 16), (1, 0))
        target = tl.make_block_ptr(out, (8, 40), (40, 1), (0, 0), (8, 16), (1, 0))
        for _ in range(3):
            tile = tl.load(source, boundary_check=(0, 1), padding_option="nan")
            tl.store(target, tile.to(target.dtype.element_ty), boundary_check=(1,))
            source, target = tl.advance(source, (0, 16)), target.advance((0, 16))

    x, out = random((5, 35)), np.zeros((8, 40), np.float32)
    kernel[(1,)](x, out, 5, 35)
    np.testing.assert_array_equal(out, window(x, -2, 0, (8, 40), np.nan))


@kiln.jit
def copy_block(source, target, top, left):
    target.store([0, 0], source.load([top, left]))


@pytest.mark.parametrize("block", [(16, 64), (2, 8), (24, 48), (1, 32), (8, 20)])
@pytest.mark.parametrize("padding, fill", [("zero", 0), ("nan", np.nan)])
def test_descriptors_from_the_host(chip, block, padding, fill):
    x, out = aligned(random((20, 72), np.float16)), aligned(np.ones((32, 64), np.float16))
    source = TensorDescriptor.from_tensor(x, list(block), padding=padding)
    copy_block[(1,)](source, TensorDescriptor.from_tensor(out, list(block)), 19, 56)
    expected = np.ones_like(out)
    expected[: block[0], : block[1]] = window(x, 19, 56, block, fill)
    np.testing.assert_array_equal(out, expected)


def test_descriptors_made_in_the_kernel(chip):
    @kiln.jit
    def kernel(x, total, depth, rows, cols):
        source = tl.make_tensor_descriptor(
            x, [depth, rows, cols], [rows * cols, cols, 1], [1, 16, 32]
        )
        target = tl.make_tensor_descriptor(total, [rows, cols], [cols, 1], [16, 32])
        target.atomic_add([0, 0], source.load([tl.program_id(0), 0, 0]).reshape(16, 32))

    x, total = aligned(random((3, 10, 24), np.int32)), aligned(np.zeros((10, 24), np.int32))
    kernel[(3,)](x, total, *x.shape)
    np.testing.assert_array_equal(total, x.sum(0, np.int32))


def test_descriptors_gather_and_scatter_rows(chip):
    @kiln.jit
    def kernel(source, target, rows):
        i = tl.arange(0, 8)
        target.scatter(source.gather(tl.load(rows + i), 16), 7 - i, 0)

    x, out = aligned(random((12, 40))), aligned(np.zeros((8, 32), np.float32))
    rows = np.int32([3, 11, 0, 12, 5, 5, -1, 8])
    kernel[(1,)](*(TensorDescriptor.from_tensor(a, [1, 32]) for a in (x, out)), rows)
    np.testing.assert_array_equal(
        out[::-1], np.concatenate([window(x, r, 16, (1, 32)) for r in rows])
    )


def test_assertions_and_overflow_checks_need_debug():
    @kiln.jit
    def kernel(x, limit):
        value = tl.load(x)
        tl.device_assert(value < limit, "too large")
        tl.store(x + 1, value * 65536)

    kernel[(1,)](np.int32([70000, 0]), 5)
    kernel[(1,)](np.int32([3, 0]), 5, debug=True)
    with pytest.raises(kiln.KernelFault, match="too large"):
        kernel[(1,)](np.int32([7, 0]), 5, debug=True)
    with pytest.raises(kiln.KernelFault, match="overflow"):
        kernel[(1,)](np.int32([70000, 0]), 80000, debug=True)


def test_device_print_shows_every_element(capfd):
    @kiln.jit
    def kernel():
        tl.device_print("square", tl.arange(0, 4) * tl.arange(0, 4))

    kernel[(1,)]()
    lines = capfd.readouterr().out.splitlines()
    assert sorted({line.split("square: ")[1] for line in lines}) == ["0", "1", "4", "9"]


@pytest.mark.parametrize("rows", [1, 8])
@pytest.mark.parametrize("name, ufunc", [("atomic_min", np.minimum), ("atomic_max", np.maximum)])
def test_descriptors_keep_the_extremes_of_halves(chip, rows, name, ufunc):
    @kiln.jit
    def kernel(target, source, NAME: tl.constexpr):
        top = tl.program_id(0) * target.block_shape[0]
        getattr(target, NAME)([top, 0], source.load([top, 64 * tl.program_id(1)]))

    target, source = aligned(random((8, 40), np.float16)), aligned(random((8, 192), np.float16, 1))
    expected = ufunc(target, ufunc.reduce(source.reshape(8, 3, 64), axis=1)[:, :40])
    descriptors = [TensorDescriptor.from_tensor(it, [rows, 64]) for it in (target, source)]
    kernel[(8 // rows, 3)](*descriptors, name)
    np.testing.assert_array_equal(target, expected)


def test_the_copy_engine_rounds_to_tf32(monkeypatch):
    @kiln.jit
    def copy(source, target):
        target.store([0, 0], source.load([0, 0]))

    def launch(rows):
        source = TensorDescriptor.from_tensor(x, [rows, 16], round_f32_to_tf32=True)
        copy[(1,)](source, TensorDescriptor.from_tensor(y, [rows, 16]))

    monkeypatch.setenv("KILN_TARGET", "sm_90")
    x, y = aligned(1 + np.abs(random((8, 16)))), aligned(np.zeros((8, 16), np.float32))
    launch(8)
    np.testing.assert_array_equal(y, x.astype(np.float16))  # as many bits of fraction
    with pytest.raises(ValueError, match="cannot round to tf32"):
        launch(1)


def test_atomic_logic_works_on_the_bits_of_floats():
    @kiln.jit
    def flip_signs(x):
        tl.atomic_xor(x + tl.arange(0, 8), tl.full([8], -0.0, tl.float32))

    x = random(8)
    expected = -x
    flip_signs[(1,)](x)
    np.testing.assert_array_equal(x, expected)
