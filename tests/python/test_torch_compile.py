"""`torch.compile` under `python -m kiln`, with PyTorch unpatched."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import kiln
import pytest

EVERYWHERE = ["training", "reductions", "own_kernel"]
ONLY_FOR_GPUS = ["templates", "flex_attention"]  # PyTorch writes these for no other device


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize("device", ["sim", "gpu"])
def test_compiled_functions_match_eager(device, tmp_path):
    if device == "gpu" and not (kiln._kiln.gpu_count() and __import__("torch").cuda.is_available()):
        pytest.skip("PyTorch sees no GPU")
    environment = os.environ | {
        "KILN_DEVICE": device,
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(Path(kiln.__file__).parents[1]), *sys.path]),
    }
    session = Path(__file__).with_name("torch_compile_session.py")
    checks = EVERYWHERE + ONLY_FOR_GPUS * (device == "gpu")
    command = [sys.executable, "-m", "kiln", session, *checks]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
