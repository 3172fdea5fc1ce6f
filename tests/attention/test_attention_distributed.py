import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")


@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
def test_two_ranks_give_the_whole_sequences_output_and_gradients(tmp_path, ranks=2):
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": os.pathsep.join(sys.path)}
    if torch.cuda.device_count() < ranks:
        env["KILN_DEVICE"] = env["ATTENTION_DEVICE"] = "sim"
    script = Path(__file__).with_name("ring_rank.py")
    processes = [
        subprocess.Popen(
            [sys.executable, script, str(rank), str(ranks), tmp_path],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in range(ranks)
    ]
    try:
        outputs = [process.communicate(timeout=600)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert all(output.endswith("right\n") for output in outputs), "\n".join(outputs)
