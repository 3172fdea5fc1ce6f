"""Machine code as text."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile

from ..backends.nvidia.compiler import wheel_folders


def get_sass(cubin_asm: bytes, fun: str | None = None) -> str:
    """Returns what nvdisasm makes of a cubin. Kiln's hold one function, so `fun` has no effect."""
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    folders = (wheel_folders(), os.environ.get("PATH"), f"{toolkit}/bin")
    program = shutil.which("nvdisasm", path=":".join(filter(None, folders)))
    if program is None:
        raise FileNotFoundError(
            "no nvdisasm was found on PATH or in a CUDA toolkit\n"
            "hint: `pip install nvidia-cuda-nvdisasm` has one"
        )
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin_asm)
        file.flush()
        done = subprocess.run([program, "-c", file.name], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{program} failed: {done.stderr.strip()}")
    return done.stdout
