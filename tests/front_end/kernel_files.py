"""Kernels whose source is a string in a test, saved to a file as a user's would be."""

import os
import runpy
import subprocess
import textwrap
from pathlib import Path

import numpy as np

PRELUDE = "import math\nimport kiln\nimport kiln.language as tl\n"
BUILD = Path(os.environ.get("KILN_BUILD_DIR", Path(__file__).parents[2] / "build" / "release"))


def save(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(source if isinstance(source, bytes) else source.encode())
    return path


def load(folder, source, name="kernel"):
    return runpy.run_path(str(save(folder / "kernels.py", source)))[name]


def source_with(body, outside=""):
    """A file with `kernel(out, n)`, where `out` is an int32 pointer and `n` an int32."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{PRELUDE}{textwrap.dedent(outside)}\n@kiln.jit\ndef kernel(out, n):\n{body}\n"


def run(folder, body, outside="", n=5):
    out = np.zeros(64, np.int32)
    load(folder, source_with(body, outside))[(1,)](out, n)
    return out


def command(*arguments):
    return subprocess.run([BUILD / "kiln", *map(str, arguments)], capture_output=True, text=True)


def run_without_python(path, *arguments):
    """Runs the file's `kernel(out, n)` by the command, and returns `out` and what was printed."""
    out = path.with_suffix(".npy")
    np.save(out, np.zeros(64, np.int32))
    done = command("run", f"{path}:kernel", "--grid", 1, f"out={out}", "n=5", *arguments)
    return (None if done.returncode else np.load(out)), done.stdout + done.stderr
