"""nvcc's PTX gives known results in the simulator."""

import math
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from raw_ptx import Module, SimError, aligned


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    source = Path(__file__).with_name("kernels.cu")
    ptx = tmp_path_factory.mktemp("nvcc") / "kernels.ptx"
    subprocess.run(["nvcc", "--ptx", "-lineinfo", "-arch=sm_90", "-o", ptx, source], check=True)
    return Module(ptx.read_text())


def collatz_steps(n):
    return 0 if n == 1 else 1 + collatz_steps(3 * n + 1 if n % 2 else n // 2)


def check_divergence(cuda):
    out = aligned(np.zeros(64, np.int32))
    cuda.run(out, name="diverge", block=(16, 4, 1), check="strict")
    steps = [collatz_steps(i + 1) if i % 3 else -collatz_steps(i + 7) for i in range(64)]
    assert out.tolist() == [steps[i] + 1000 * steps[i + (i % 8 < 7)] for i in range(64)]


def check_local_memory(cuda):
    rows = aligned(np.random.default_rng(0).integers(99, size=(40, 13), dtype=np.int32))
    want = np.sort(rows)
    cuda.run(rows, 13, name="sort_locally", block=40, check="strict")
    np.testing.assert_array_equal(rows, want)


def check_math(cuda):
    x = aligned(np.random.default_rng(1).normal(0, 3, 64).astype(np.float32).astype(np.float64))
    out = aligned(np.zeros((10, 64)))
    cuda.run(x, out, name="math", block=64)
    doubles = [np.sin(x * 1e12), np.exp(x), np.log(abs(x)), abs(x) ** x, np.vectorize(math.erf)(x)]
    floats = [np.sin(x * 2**22), np.exp(x), np.log(abs(x)), np.arctan(x), np.cbrt(x)]
    np.testing.assert_allclose(out[:5], doubles, rtol=1e-15)
    np.testing.assert_allclose(out[5:], floats, rtol=3e-7)


def check_votes(cuda):
    x = aligned(np.random.default_rng(2).integers(6, size=(2, 32), dtype=np.int32))
    out, lanes = aligned(np.zeros((4, 2, 32), np.uint32)), 1 << np.arange(32)
    cuda.run(x, out, name="vote", block=64)
    assert (out[0] == ((x > 2) @ lanes)[:, None]).all()
    assert (out[1] == (x[:, :, None] == x[:, None]) @ lanes).all()
    assert (out[2] == x.sum(1)[:, None]).all()
    assert (out[3] == (x > 2).sum()).all()


def check_lock(cuda):
    lock, count = aligned(np.zeros(1, np.int32)), aligned(np.zeros(1, np.int32))
    cuda.run(lock, count, name="count_under_lock", grid=3, block=64, check="strict")
    assert count[0] == 192


def check_cluster(cuda):
    out = aligned(np.zeros((8, 64), np.int32))
    cuda.run(out, name="rotate_in_cluster", grid=8, block=64, check="strict")
    assert (out == np.array([1, 2, 3, 0, 5, 6, 7, 4])[:, None] * 100 + np.arange(64)[::-1]).all()


def check_printing(cuda):
    printed = cuda.run(2, name="speak", block=2)
    assert printed == "lane   0 0x10000000000 0.50 k%\nlane  -1 0x10000000000 0.50 k%\n"
    with pytest.raises(SimError, match=r"kernels.cu:\d+: assert: .*threadIdx.x < limit .in lane 2"):
        cuda.run(2, name="speak", block=3)


def test_kernels_from_nvcc(cuda):
    """One test, so that parallel workers do not each run nvcc."""
    for check in (
        check_divergence,
        check_local_memory,
        check_math,
        check_votes,
        check_lock,
        check_cluster,
        check_printing,
    ):
        check(cuda)
