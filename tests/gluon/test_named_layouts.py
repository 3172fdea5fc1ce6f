"""Every named layout means what it means in Triton 3.6, which is asked in another process."""

import importlib.util
import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl

CASES_OF_EACH = int(os.environ.get("KILN_TEST_CASES", 40))

ORACLE = """
import json, math, numpy, sys
from triton._C.libtriton import gluon_ir, ir
from triton.experimental.gluon import language as gl
context = ir.context()
ir.load_dialects(context)
builder = gluon_ir.GluonOpBuilder(context)
block = builder.new_block()
builder.set_insertion_point_to_start(block)
for text, shape in json.load(sys.stdin):
    layout = eval(text, vars(gl))
    if "Shared" in text:
        # Triton 3.6 spells a shared layout out only for a reshape that no named one describes.
        element = getattr(gl, f"int{getattr(layout, 'element_bitwidth', 16)}")
        kind = gl.shared_memory_descriptor_type(element, shape, layout, shape).to_ir(builder)
        flat = builder.create_memdesc_reshape(builder.create_local_alloc(kind), [math.prod(shape)])
        linear = builder.get_gluon_layout_from_memdesc(flat)
        spread = lambda bases: [[int(c) for c in numpy.unravel_index(b[0], shape)] for b in bases]
    else:
        linear, spread = builder.to_linear_layout(layout._to_ir(builder), shape), list
    print(json.dumps({k: spread(v) for k, v in vars(linear).items() if k.endswith("bases")}))
"""


def factors(chance, bits, rank):
    result = [1] * rank
    for _ in range(bits):
        result[chance.randrange(rank)] *= 2
    return result


def cluster(chance, shape):
    """Bases for the blocks of a cluster. The shape grows by the parts that they make."""
    bases, parts = [], [1] * len(shape)
    for _ in range(chance.choice([0, 0, 1, 2])):
        dim = chance.choice([None, *range(len(shape))])
        bases.append([parts[d] if d == dim else 0 for d in range(len(shape))])
        if dim is not None:
            parts[dim] *= 2
            shape[dim] *= 2
    return bases


def blocked(chance, rank=None):
    rank = rank or chance.randint(1, 3)
    shape = factors(chance, chance.randrange(13), rank)
    counts = [factors(chance, bits, rank) for bits in (chance.randrange(5), 5, chance.randrange(4))]
    order = chance.sample(range(rank), rank)
    return f"BlockedLayout(*{counts}, {order}, {cluster(chance, shape)})", shape


def accumulator(chance, version=None):
    version = version or chance.choice([2, 3])
    rank = 2 if version == 3 else chance.choice([2, 2, 3])
    shape = factors(chance, chance.randrange(4, 15), rank)
    warps = factors(chance, chance.randrange(3), rank)
    instruction = [1, 16, 8][-rank:]
    if version == 3:
        warps[0] *= 4
        instruction = [16, chance.choice([8, 16, 64, 256]), 16]
    blocks = cluster(chance, shape)
    return f"NVMMADistributedLayout([{version}, 0], {warps}, {instruction}, {blocks})", shape


def operand(chance):
    version = chance.choice([0, 2, 3])
    parent, shape = accumulator(chance, version) if version else blocked(chance, 2)
    index = 0 if version == 3 else chance.randrange(2)
    width = chance.choice([1, 2, 4, 8]) if version else 0
    return f"DotOperandLayout({index}, {parent}, {width})", shape


def mfma(chance):
    rank, side = chance.choice([2, 2, 3]), chance.choice([16, 32])
    shape = factors(chance, chance.randrange(4, 17), rank)
    warps = factors(chance, chance.randrange(4), rank)
    tiles = [1] * (rank - 2) + factors(chance, chance.choice([0, 0, 1, 2]), 2)
    transposed = chance.random() < 0.5
    return f"amd.AMDMFMALayout(3, [{side}, {side}, 8], {transposed}, {warps}, 32, {tiles})", shape


def mfma_operand(chance):
    parent, shape = mfma(chance)
    return f"DotOperandLayout({chance.randrange(2)}, {parent}, {chance.choice([1, 4, 8])})", shape


def sliced(chance):
    parent, shape = "", []
    while len(shape) < 2:
        parent, shape = chance.choice([blocked, accumulator, operand])(chance)
    dim = chance.randrange(len(shape))
    del shape[dim]
    return f"SliceLayout({dim}, {parent})", shape


def swizzled(chance):
    rank = chance.randint(1, 3)
    shape = factors(chance, chance.randrange(1, 13), rank)
    vector, per_phase, phases = (1 << chance.randrange(4) for _ in range(3))
    order = chance.sample(range(rank), rank)
    return f"SwizzledSharedLayout({vector}, {per_phase}, {phases}, {order})", shape


def matrix_shared(chance):
    rank, bits = chance.choice([2, 2, 3]), chance.choice([8, 16, 32])
    swizzle = chance.choice([0, 32, 64, 128])
    # Without a swizzle Triton ignores `transposed`, and Kiln does not.
    transposed = swizzle > 0 and rank == 2 and chance.random() < 0.4
    shape = factors(chance, chance.randrange(7), rank)
    shape[-1] *= 8 * max(swizzle, 16) // bits
    shape[-2] *= 8
    if transposed:
        shape.reverse()
    return f"NVMMASharedLayout({swizzle}, {bits}, {rank}, {transposed})", shape


KINDS = [blocked, accumulator, operand, sliced, swizzled, matrix_shared, mfma, mfma_operand]


@pytest.fixture(scope="module")
def answers():
    if not importlib.util.find_spec("triton"):
        pytest.skip("needs Triton")
    chance = random.Random(4)
    cases = [(kind, *kind(chance)) for kind in KINDS for _ in range(CASES_OF_EACH)]
    question = json.dumps([case[1:] for case in cases])
    output = subprocess.check_output([sys.executable, "-c", ORACLE], input=question, text=True)
    return list(zip(cases, map(json.loads, output.splitlines()), strict=True))


@gluon.constexpr_function
def report(linear, keep):
    keep(linear)


@gluon.jit
def linearize(layout: gl.constexpr, shape: gl.constexpr, keep: gl.constexpr):
    report(gl.to_linear_layout(layout, shape), keep)


@pytest.mark.parametrize("kind", KINDS)
def test_linear_form_is_tritons(answers, kind):
    for (made_by, text, shape), expected in answers:
        if made_by is not kind:
            continue
        found = []
        layout = eval(
            text, {name: getattr(gl, name) for name in dir(gl) if "Layout" in name or name == "amd"}
        )
        linearize[(1,)](layout, tuple(shape), lambda linear, found=found: found.append(linear))
        bases = {name: [list(b) for b in getattr(found[0], name)] for name in expected}
        if "reg_bases" in expected:  # Kiln keeps no element in two registers of a thread
            expected["reg_bases"] = [basis for basis in expected["reg_bases"] if any(basis)]
        assert bases == expected, (text, shape)


@gluon.jit
def first_extent(out, LAYOUT: gl.constexpr):
    gl.store(out, LAYOUT.size_per_thread[0])


def test_a_layout_that_is_changed_in_place_changes_no_other():
    def make():
        return gl.BlockedLayout([2, 1], [32, 1], [4, 1], [1, 0])

    def compiled_for(layout):
        out = np.zeros(1, np.int32)
        first_extent[(1,)](out, layout)
        return out[0]

    changed = make()
    assert compiled_for(changed) == 2 and gl.SliceLayout(0, changed).parent == make()
    changed.size_per_thread[0] = 4
    assert (compiled_for(changed), compiled_for(make())) == (4, 2)
    assert gl.SliceLayout(0, changed).parent.size_per_thread == [4, 1]
    assert gl.SliceLayout(0, make()).parent.size_per_thread == [2, 1]
