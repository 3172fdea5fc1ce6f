"""The offsets of a Gluon kernel's store hold no registers while an earlier load runs."""

import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from targets import Memory, each_target

ACROSS = gl.constexpr(gl.BlockedLayout([1, 1], [1, 32], [1, 4], [1, 0]))
DOWN = gl.constexpr(gl.BlockedLayout([1, 1], [32, 1], [4, 1], [0, 1]))


@gluon.jit
def place(rows, columns, row_step, column_step, layout: gl.constexpr):
    row = (gl.program_id(0) * 128 + gl.arange(0, 128, gl.SliceLayout(1, layout)))[:, None]
    column = (gl.program_id(1) * 128 + gl.arange(0, 128, gl.SliceLayout(0, layout)))[None, :]
    return row * row_step + column * column_step, (row < rows) & (column < columns)


@gluon.jit
def transpose(x, out, rows, columns, x_step, out_step, wanted, BRANCHES: gl.constexpr):
    source, is_read = place(rows, columns, x_step, 1, ACROSS)
    target, is_written = place(rows, columns, 1, out_step, DOWN)
    tile = gl.convert_layout(gl.load(x + source, is_read), DOWN)
    if BRANCHES and wanted < 0:
        gl.store(out + target, -tile, is_written)
    else:
        gl.store(out + target, tile, is_written)


@each_target("gpu", "sm_90")
@pytest.mark.parametrize("wanted, branches", [(2, False), (2, True), (-2, True)])
def test_a_transpose_of_large_tiles(target, wanted, branches):
    memory, x = Memory(target), np.arange(144 * 160, dtype=np.float32).reshape(144, 160)
    out = memory.put(np.zeros((160, 144), np.float32))
    kernel = transpose[2, 2](memory.put(x), out, 144, 160, 160, 144, wanted, branches)
    np.testing.assert_array_equal(memory.get(out), x.T * np.sign(wanted))
    before_loads = kernel.asm["ptx"].partition("ld.global")[0]
    assert before_loads.count("mul.lo") < 2 * 128  # one for each of a thread's elements
