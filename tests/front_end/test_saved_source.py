"""Source as people save it gives the same kernel."""

import kiln
import numpy as np
import pytest
from kernel_files import load, run_without_python, save

PLAIN = """\
import kiln
import kiln.language as tl

@kiln.jit
def kernel(out, n):
    total = n  # a comment
    for i in range(n):
        total += i * 2
    tl.store(out, total + len("é"))
"""


def nested(header, footer):
    imports, definition = PLAIN.split("\n\n")
    indented = "".join(f"    {line}\n" for line in definition.splitlines())
    return f"{imports}\n{header}\n{indented}{footer}\n"


FORMS = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "bom": "\ufeff" + PLAIN,
    "tabs": PLAIN.replace("    ", "\t"),
    "form feed": PLAIN.replace("\n\n", "\n\f\n").replace("    for", "\f    for"),
    "non-ascii": PLAIN.replace("total", "größe_π").replace("a comment", "合計"),
    "encoding line": ("# -*- coding: latin-1 -*-\n" + PLAIN).encode("latin-1"),
    "windows code page": ("# coding=cp1252\n" + PLAIN.replace("é", "€")).encode("cp1252"),
    "shift jis": ("# coding: shift_jis\n" + PLAIN.replace("é", "表")).encode("shift_jis"),
    "continuation": PLAIN.replace("+= i", "+= \\\ni").replace("(out, total", "(out,\n total"),
    "no final newline": PLAIN.rstrip(),
    "semicolons": PLAIN.replace("total = n", "total = 0; total += n;"),
    "comment at the margin": PLAIN.replace("    for", "# here\n    for"),
    "decorator over lines": PLAIN.replace("jit\n", "jit(\n    debug=False,\n)\n"),
    "in a function": nested("def make():", "    return kernel\nkernel = make()"),
    "in a class": nested("class Kernels:", "kernel = Kernels.kernel"),
    "in a branch": nested("if True:", ""),
}


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "my kernels (ü)"
    path.mkdir()
    return path


@pytest.mark.parametrize("form", FORMS)
def test_gives_the_same_result(folder, form):
    out = np.zeros(1, np.int32)
    load(folder, FORMS[form])[(1,)](out, 5)
    assert out[0] == 26


@pytest.mark.parametrize("form", FORMS)
def test_an_error_is_on_the_line_of_the_file(folder, form):
    source = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    with pytest.raises(kiln.CompilationError) as caught:
        load(folder, source.replace(b"tl.store", b"tl.stroe"))[(1,)](np.zeros(1, np.int32), 5)
    assert caught.value.line == source[: source.index(b"tl.store")].count(b"\n") + 1


@pytest.mark.parametrize("form", FORMS)
def test_gives_the_same_result_without_python(folder, form):
    out, report = run_without_python(save(folder / "kernels.py", FORMS[form]))
    assert out is not None, report
    assert out[0] == 26


def test_a_kernel_may_have_any_name(folder):
    out = np.zeros(1, np.int32)
    load(folder, PLAIN.replace("kernel(", "ядро("), "ядро")[(1,)](out, 5)
    assert out[0] == 26
