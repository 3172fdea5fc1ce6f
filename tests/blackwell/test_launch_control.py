"""Programs that take over the work of those which have not started."""

import kiln
import numpy as np
import pytest
from backend.targets import assemble
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia.blackwell import clc, mbarrier


@gluon.jit
def steal(visits, starts, WORDS: gl.constexpr):
    copies: gl.constexpr = [[0]] * (gl.num_ctas() // 2)
    layout: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0], cga_layout=copies)
    response = gl.allocate_shared_memory(gl.int64, [WORDS], layout)
    answered = mbarrier.allocate_mbarrier()
    mbarrier.init(answered, count=1)
    gl.atomic_add(starts, 1)
    x, y, phase, has_work = gl.program_id(0), gl.program_id(1), 0, True
    while has_work:
        mbarrier.expect(answered, 16)
        clc.try_cancel(response, answered)
        gl.atomic_add(visits + y * gl.num_programs(0) + x, 1)
        mbarrier.wait(answered, phase)
        answer = clc.load_result(response)
        x, y, has_work = answer.program_id(0), answer.program_id(1), answer.is_canceled()
        phase ^= 1


@pytest.mark.parametrize("blocks", [1, 2])
def test_every_program_is_run_or_taken_over_once(blocks):
    visits, starts = np.zeros((3, 5), np.int32), np.zeros(1, np.int32)
    compiled = steal[(5, 3)](visits, starts, 2, num_ctas=blocks)
    assert (visits == 1).all() and starts < visits.size
    assert assemble(compiled) == 0


def test_the_response_needs_sixteen_bytes():
    with pytest.raises(kiln.CompilationError, match="two int64"):
        steal[(1,)](np.zeros(1, np.int32), np.zeros(1, np.int32), 1)
