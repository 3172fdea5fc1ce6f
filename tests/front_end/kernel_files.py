"""Kernels whose source is a string in a test, saved to a file as a user's would be."""

import runpy
import textwrap

import numpy as np

PRELUDE = "import math\nimport kiln\nimport kiln.language as tl\n"


def load(folder, source, name="kernel"):
    path = folder / "kernels.py"
    path.write_bytes(source if isinstance(source, bytes) else source.encode())
    return runpy.run_path(str(path))[name]


def source_with(body, outside=""):
    """A file with `kernel(out, n)`, where `out` is an int32 pointer and `n` an int32."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{PRELUDE}{textwrap.dedent(outside)}\n@kiln.jit\ndef kernel(out, n):\n{body}\n"


def run(folder, body, outside="", n=5):
    out = np.zeros(64, np.int32)
    load(folder, source_with(body, outside))[(1,)](out, n)
    return out
