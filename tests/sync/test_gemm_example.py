import subprocess
import sys
from pathlib import Path

import kiln
import ml_dtypes
import numpy as np
import pytest
from backend.targets import assemble, assemblers

EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.insert(0, str(EXAMPLES))

import gemm  # noqa: E402
import gemm_mosaic  # noqa: E402

each_kernel = pytest.mark.parametrize(
    "kernel", [gemm.gemm, gemm_mosaic.gemm], ids=["plain", "mosaic"]
)


def multiply(kernel, m, n, k, dtype=np.float16, num_ctas=2):
    random = np.random.default_rng(m)
    a, b = (random.integers(-2, 3, shape).astype(dtype) for shape in ((m, k), (k, n)))
    c = np.full((m, n), np.nan, dtype)
    compiled = gemm.launcher(a, b, c, kernel, num_ctas, programs=2)()
    expected = (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype)
    np.testing.assert_array_equal(c.astype(np.float32), expected.astype(np.float32))
    return compiled


@each_kernel
@pytest.mark.parametrize("dtype, num_ctas", [(np.float16, 2), (ml_dtypes.bfloat16, 1)])
@pytest.mark.parametrize("sizes", [(2, 8, 8), (300, 264, 328)])
def test_ragged_sizes(kernel, dtype, num_ctas, sizes):
    multiply(kernel, *sizes, dtype, num_ctas)


@each_kernel
def test_ptxas_neither_serializes_nor_spills(kernel):
    if not assemblers():
        pytest.skip("needs ptxas")
    assert assemble(multiply(kernel, 2, 8, 8)) == 0


@pytest.mark.parametrize("script", ["gemm.py", "gemm_mosaic.py"])
def test_the_demo_runs_on_the_default_device(script, monkeypatch):
    monkeypatch.delenv("KILN_DEVICE")  # a GPU, if there is one
    monkeypatch.setenv("PYTHONPATH", str(Path(kiln.__file__).parents[1]))
    command = [sys.executable, EXAMPLES / script, "300", "264", "328"]
    assert "the result matches NumPy's" in subprocess.check_output(command, text=True)
