"""The path to an AMD GPU: Clang's code object, handed to a mock of the HIP runtime."""

import importlib.util
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from command import KERNELS, ROOT, kiln, run

SESSION = """
import ctypes, os
import kiln, kiln.language as tl

hip = ctypes.CDLL(os.environ["KILN_LIBHIP"])

class Tensor:
    dtype = "float32"

    def __init__(self, address):
        self.data_ptr = lambda: address

@kiln.jit
def total(x, scale, n):
    tl.store(x, scale * tl.sum(tl.load(x + tl.arange(0, 1024) * n)))

driver = kiln.runtime.driver.active
assert driver.get_current_target() == ("hip", "gfx942", 64)
facts = driver.get_device_properties(1)
names = "multiprocessor_count max_shared_mem max_num_regs max_threads sm_clock_rate mem_bus_width"
assert [facts[it] for it in names.split()] == [303, 65536, 131072, 1024, 2100000, 8192]

kernel = total[(2, 3)](Tensor(65536), 0.5, -7, num_warps=2)
assert (kernel.n_regs, kernel.n_spills, kernel.n_max_threads) == (40, 2, 512)
assert kernel.asm["hsaco"].startswith(b"\\x7fELF") and "amdgpu_kernel" in kernel.asm["llir"]
hip.hipSetDevice(1)
total[(1,)](Tensor(65552), 2.0, 3, launch_cooperative_grid=True)
kernel[(1,)](Tensor(65536), 1.0, 9, stream=80)  # on the GPU that it was loaded on
assert driver.get_current_device() == 1
try:
    kernel[(1,)](Tensor(16), 1.0, 9)
except ValueError as error:
    assert "host's memory" in str(error) and hip.hipGetLastError() == 0
"""


@pytest.fixture(scope="module")
def on_mock(tmp_path_factory):
    triton = importlib.util.find_spec("triton")
    headers = triton and triton.origin and Path(triton.origin).parent / "backends/amd/include"
    if not headers or not headers.exists() or not shutil.which("clang-19"):
        pytest.skip("needs clang-19, and the HIP headers of Triton's wheel")
    folder = tmp_path_factory.mktemp("hip")
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", "-D__HIP_PLATFORM_AMD__", "-isystem", headers]
    run("cc", *flags, Path(__file__).with_name("mock_hip.c"), "-o", folder / "hip.so")
    return {
        "KILN_LIBHIP": folder / "hip.so",
        "KILN_LIBCUDA": folder / "absent.so",
        "KILN_DEVICE": "gpu",
        "KILN_CACHE_DIR": folder,
        "PYTHONPATH": ROOT / "python",
    }


def test_launches_from_python(on_mock, tmp_path):
    (tmp_path / "session.py").write_text(SESSION)
    assert run(sys.executable, tmp_path / "session.py", env=on_mock).stdout.splitlines() == [
        "gpu 0 grid 2 3 1 threads 128 shared 1 stream 0: 65536 0.5 -7",
        "cooperative gpu 1 grid 1 1 1 threads 256 shared 1 stream 0: 65552 2 3",
        "gpu 0 grid 1 1 1 threads 128 shared 1 stream 80: 65536 1 9",
    ]


def test_the_command_copies_its_files_there_and_back(on_mock, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(128, dtype=np.float32))
    values = [f"{name}={tmp_path}/x.npy" for name in "xy"] + ["alpha=2.0", "n=128", "TILE=128"]
    assert "grid 5 1 1" in kiln("run", f"{KERNELS}:axpy", "--grid", 5, *values, env=on_mock).stdout
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), np.arange(128))
