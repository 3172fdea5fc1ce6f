"""`get_tmem_reg_layout` gives what Triton 3.6's does, which is asked in another process."""

import importlib.util
import itertools
import json
import subprocess
import sys

import pytest
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import blackwell

ORACLE = """
import json, sys
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.blackwell import *
from triton.experimental.gluon.language.nvidia.blackwell import TensorMemoryScalesLayout
for text in json.load(sys.stdin):
    print(json.dumps({k: v for k, v in vars(eval(text)).items() if k.endswith("bases")}))
"""
VARIANTS = "32x32b", "32x32b_splitn", "16x64b", "16x128b", "16x256b"
ELEMENTS = ("float32", 1), ("float16", 1), ("float16", 2)
TILINGS = [
    ((128, 64), (128, 64)),
    ((64, 64), (64, 64)),
    ((64, 128), (64, 32)),
    ((256, 64), (128, 32)),
    ((256, 64), (64, 32)),
]


def questions():
    for (shape, block), (dtype, stride), warps, variant in itertools.product(
        TILINGS, ELEMENTS, (4, 8), VARIANTS
    ):
        yield f"gl.{dtype}, {shape}, TensorMemoryLayout({block}, {stride}), {warps}, '{variant}'"
    for shape, warps in itertools.product([(128, 4), (256, 8), (64, 16), (128, 2)], (4, 8, 16)):
        yield f"gl.int8, {shape}, TensorMemoryScalesLayout(), {warps}"
    for rows, warps in itertools.product((64, 128), (4, 8)):
        pair = f"TensorMemoryLayout(({rows}, 64), 1, (2, 1), True)"
        yield f"gl.float32, ({2 * rows}, 64), {pair}, {warps}, cga_layout=[[1, 0]]"


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_layouts_agree_with_triton():
    texts = [f"get_tmem_reg_layout({arguments})" for arguments in questions()]
    command = [sys.executable, "-c", ORACLE]
    answers = subprocess.check_output(command, input=json.dumps(texts), text=True).splitlines()
    names = "get_tmem_reg_layout", "TensorMemoryLayout", "TensorMemoryScalesLayout"
    scope = {name: getattr(blackwell, name) for name in names} | {"gl": gl}
    for text, answer in zip(texts, map(json.loads, answers), strict=True):
        layout = eval(text, scope)
        assert {field: getattr(layout, field) for field in answer} == answer, text
