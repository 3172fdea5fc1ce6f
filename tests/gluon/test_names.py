"""Gluon's less travelled names: other chips', and Triton 3.8's spellings."""

import kiln
import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.amd.rdna4 import wmma
from kiln.experimental.gluon.language.nvidia.blackwell import clc


@gluon.jit
def for_several_chips(out, CHIP: gl.constexpr):
    if CHIP == "rdna4":
        wmma(out, out, out)
    elif CHIP == "blackwell":
        clc.try_cancel(out, out)
    gl.store(out, 1)


def test_another_chips_name_is_an_error_only_where_it_is_compiled():
    out = np.zeros(1, np.int32)
    for_several_chips[(1,)](out, "hopper")
    assert out[0] == 1
    for chip, name in (("rdna4", "wmma"), ("blackwell", "try_cancel")):
        with pytest.raises(kiln.CompilationError, match=name):
            for_several_chips[(1,)](out, chip)


def test_a_distributed_layout_is_shown_by_element_and_by_register():
    layout = gl.BlockedLayout([1, 2], [2, 2], [1, 1], [1, 0])
    assert layout.format_tensor_view([2, 4]) == (
        "[[T0:0, T0:1, T1:0, T1:1]\n[ T2:0, T2:1, T3:0, T3:1]]\n"
    )
    assert layout.format_tensor_view([1, 2]) == "[[T0:0|T1:0|T2:0|T3:0, T0:1|T1:1|T2:1|T3:1]]\n"
    assert layout.format_hardware_view([2, 4]) == (
        "Warp0:\n(0,0), (0,2), (1,0), (1,2)\n(0,1), (0,3), (1,1), (1,3)\n"
    )


def test_a_shared_layout_is_shown_in_the_order_of_its_offsets():
    layout = gl.SwizzledSharedLayout(1, 1, 2, [1, 0])
    assert layout.format_tensor_view([2, 2]) == "[[(0:0), (0:1)]\n[ (1:1), (1:0)]]\n"
    assert "Offset: 2 -> (1,1)\n" in layout.format_hardware_view([2, 2])


def test_a_padded_layout_takes_its_cluster_part_in_either_spelling():
    whole = gl.PaddedSharedLayout.with_identity_for([[4, 1]], [4, 4], [1, 0], [[1, 0]])
    offsets = [[0, 1], [0, 2], [1, 0]]
    by_element = gl.PaddedSharedLayout([[4, 1]], offsets, [[2, 0]], [4, 4])
    by_part = gl.PaddedSharedLayout([[4, 1]], offsets, cga_layout=[[1, 0]], shape=[4, 4])
    meanings = [gl.to_linear_layout(layout, [4, 4]) for layout in (whole, by_element, by_part)]
    assert whole.cga_layout == by_element.cga_layout == by_part.cga_layout == [[1, 0]]
    assert meanings == [gl.SharedLinearLayout(offsets, [[2, 0]])] * 3


@gluon.jit
def rearranged_layouts():
    row = gl.full([256], 1, gl.int32, gl.BlockedLayout([2], [32], [4], [0]))
    pairs = gl.join(row, row)
    gl.static_assert(pairs.type.layout == gl.BlockedLayout([2, 2], [32, 1], [4, 1], [1, 0]))
    gl.static_assert(pairs.T.type.layout == gl.BlockedLayout([2, 2], [1, 32], [1, 4], [0, 1]))
    folded = row.reshape([8, 32]).type.layout
    gl.static_assert(folded == gl.BlockedLayout([1, 2], [2, 16], [4, 1], [1, 0]))
    padded = gl.PaddedSharedLayout.with_identity_for([[32, 4]], [8, 32], [1, 0])
    turned = gl.allocate_shared_memory(gl.int32, [8, 32], padded).permute([1, 0]).layout
    gl.static_assert(turned == gl.PaddedSharedLayout.with_identity_for([[32, 4]], [32, 8], [0, 1]))


def test_a_rearranged_tensor_or_buffer_keeps_its_kind_of_layout():
    assert rearranged_layouts[(1,)]().name == "rearranged_layouts"
