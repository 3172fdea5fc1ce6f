"""The GPU's launch path, against the mock driver that the C tests build."""

import os
import subprocess
import sys
from pathlib import Path

import kiln
import pytest

MOCK = Path(os.environ.get("KILN_BUILD_DIR", "build/release"), "mock").absolute()


@pytest.mark.skipif(not (MOCK / "libcuda.so.1").exists(), reason="needs the mock driver")
def test_launches_on_mock_gpus(tmp_path):
    environment = os.environ | {
        "LD_LIBRARY_PATH": str(MOCK),
        "MOCK_CUDA_GPUS": "90,80,103",
        "KILN_DEVICE": "gpu",
        "KILN_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": str(Path(kiln.__file__).parents[1]),
    }
    session = Path(__file__).with_name("mock_gpu_session.py")
    done = subprocess.run(
        [sys.executable, session], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
