"""Runs the `kiln` command of the build under test."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("KILN_BUILD_DIR", ROOT / "build/release"))
KERNELS = Path(__file__).with_name("sample_kernels.py")
AXPY = [f"{KERNELS}:axpy", "--signature", "*fp32:16, *fp32:16, fp32, i32, 128"]

needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
needs_mock_driver = pytest.mark.skipif(not (BUILD / "mock").exists(), reason="needs cuda.h")


def run(*command, status=0, env=None, **options):
    """Returns the finished process, which must have ended with `status`."""
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    done = subprocess.run(
        list(map(str, command)),
        env=environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        **options,
    )
    assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]
    return done


def kiln(*words, env=None, **options):
    settings = {"KILN_DEVICE": "sim", "KILN_TARGET": "sm_90", **(env or {})}
    return run(BUILD / "kiln", *words, env=settings, **options)


def on_mock_gpu(capability=90):
    return {
        "LD_LIBRARY_PATH": BUILD / "mock",
        "MOCK_CUDA_GPUS": capability,
        "KILN_DEVICE": "gpu",
    }


def cuda_headers():
    return Path(shutil.which("ptxas")).parent.parent / "include"


def compile_against_driver(*arguments):
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-isystem", cuda_headers()]
    run("cc", *flags, *arguments, "-L", BUILD / "mock", "-lcuda")
