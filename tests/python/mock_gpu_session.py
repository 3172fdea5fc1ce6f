"""Launches on three mock GPUs. test_mock_gpu.py runs this with the mock as libcuda.so.1."""

import copy
import ctypes
import gc
import os
import shutil
import sys
import tempfile
import types
from pathlib import Path

import kiln
import kiln.language as tl
import numpy as np
from kiln.backends.nvidia.compiler import wheel_folders
from kiln.runtime import driver
from kiln.tools.tensor_descriptor import TensorDescriptor


class Observed(ctypes.Structure):  # MockCuda, of tests/runtime/mock_cuda.h
    _fields_ = [
        ("capturing", ctypes.c_bool),
        ("live_objects", ctypes.c_int),
        ("loaded_cubin", ctypes.c_bool),
        ("stream", ctypes.c_void_p),
        ("cluster_blocks", ctypes.c_uint),
        ("cooperative", ctypes.c_bool),
        ("dependent", ctypes.c_bool),
    ]


cuda = ctypes.CDLL("libcuda.so.1")
observed = Observed.in_dll(cuda, "mock_cuda")


class GpuArray:
    """The mock's device memory is the host's, so `host` sees it."""

    def __init__(self, values, stream=None):
        address = ctypes.c_uint64()
        assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(values.nbytes)) == 0
        memory = (ctypes.c_char * values.nbytes).from_address(address.value)
        self.host = np.frombuffer(memory, values.dtype).reshape(values.shape)
        self.host[:] = values
        self.__cuda_array_interface__ = self.host.__array_interface__ | {"stream": stream}


class TorchLike:
    is_cuda = True

    def __init__(self, values):
        self.host = GpuArray(values).host
        self.dtype = values.dtype

    def data_ptr(self):
        return self.host.ctypes.data


@kiln.jit
def increment(x, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(x + i, tl.load(x + i) + 1)


@kiln.jit
def transpose(source, target):
    target.store([0, 0], source.load([0, 0]).T)


def enter_context():
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0


def check_array_interface():
    x = GpuArray(np.zeros(64, np.float32), stream=0x50)
    kernel = increment[(1,)](x, 64)
    increment[(1,)](x, 64)
    assert (x.host == 2).all() and observed.stream == 0x50 and observed.loaded_cubin
    assert kernel.function and kernel.n_regs > 0 and not driver.active.is_simulated
    increment[(1,)](x, 64, launch_pdl=True, launch_cooperative_grid=True)
    assert observed.dependent and observed.cooperative
    kernel[(1,)](x, 64, stream=0x60)
    assert (x.host == 4).all() and observed.stream == 0x60 and not observed.dependent


def check_host_memory_is_refused():
    try:
        increment[(1,)](np.zeros(64, np.float32), 64)
    except ValueError as error:
        assert "'x'" in str(error) and "KILN_DEVICE=sim" in str(error)
    else:
        raise AssertionError("the launch was accepted")


def check_the_device_follows_its_setting():
    on_host, on_gpu = np.zeros(64, np.float32), GpuArray(np.zeros(64, np.float32))
    with kiln.knobs.runtime.scope():
        kiln.knobs.runtime.device = "sim"
        assert not increment[(1,)](on_host, 64).function and driver.active.is_simulated
    assert increment[(1,)](on_gpu, 64).function and not driver.active.is_simulated
    assert (on_host == 1).all() and (on_gpu.host == 1).all()


def check_the_simulator_takes_arrays_from_the_gpu():
    @kiln.jit
    def relay(x, y):
        tl.store(x + 8, 5.0)
        tl.store(y + 1, tl.load(y) + 1)

    values = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)
    source, target, whole = GpuArray(values), GpuArray(0 * values), GpuArray(0 * values[0])
    tail = types.SimpleNamespace(__cuda_array_interface__=whole.host[8:].__array_interface__)
    with kiln.knobs.runtime.scope():
        kiln.knobs.runtime.device = "sim"
        transpose[(1,)](*(TensorDescriptor.from_tensor(it, [32, 32]) for it in (source, target)))
        relay[(1,)](whole, tail, num_warps=1)
        try:
            increment[(1,)](whole, 64)
        except kiln.KernelFault as fault:
            assert fault.kind == "out-of-bounds"
        else:
            raise AssertionError("the launch was accepted")
    assert (target.host == values.T).all() and list(whole.host[7:11]) == [0, 5, 6, 0]


def check_descriptors():
    values = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)
    source, target = GpuArray(values), GpuArray(0 * values)
    transpose[(1,)](*(TensorDescriptor.from_tensor(it, [32, 32]) for it in (source, target)))
    assert (target.host == values.T).all()


def check_autotuning():
    configs = [kiln.Config({"N": 64}, num_warps=warps) for warps in (1, 2, 64)]
    tuned = kiln.autotune(configs, [], rep=1)(increment)
    tuned[(1,)](GpuArray(np.zeros(64, np.int32)))
    assert [time[0] < np.inf for time in tuned.configs_timings.values()] == [True, True, False]


def check_a_worker_does_the_assembling():
    """PyTorch gives its workers a cache and a ptxas that their parent does not know."""
    source = kiln.compiler.ASTSource(increment, {"x": "*fp32"}, {"N": 16})
    real = shutil.which("ptxas", path=f"{wheel_folders()}:{os.environ['PATH']}")
    for ptxas_stays in (True, False):  # a pickle may travel to another machine
        with tempfile.TemporaryDirectory() as folder:
            ptxas, workers, parents = (Path(folder, it) for it in ("ptxas", "workers", "parents"))
            ptxas.write_text(f'#!/bin/sh\necho another build\nexec "{real}" "$@"\n')
            ptxas.chmod(0o755)
            with kiln.knobs.cache.scope(), kiln.knobs.nvidia.scope():
                kiln.knobs.cache.dir, kiln.knobs.nvidia.ptxas_path = str(workers), str(ptxas)
                kernel = copy.deepcopy(kiln.compile(source), {id(increment): increment})
            entries = set(workers.rglob("*"))
            if not ptxas_stays:
                ptxas.unlink()
            with kiln.knobs.cache.scope():
                kiln.knobs.cache.dir = str(parents)
                kernel[(1,)](x := GpuArray(np.zeros(16, np.float32)), 16)
            assert (x.host == 1).all() and entries == set(workers.rglob("*")) != set()
            assert parents.exists() != ptxas_stays


def check_code_outlives_its_function():
    kiln.jit(increment.fn)[(1,)](GpuArray(np.zeros(64, np.float32)), 64)
    loaded = observed.live_objects
    gc.collect()
    assert observed.live_objects == loaded


def check_torchs_device_and_stream():
    current = {"device": 0}
    sys.modules["torch"] = types.SimpleNamespace(
        cuda=types.SimpleNamespace(is_initialized=lambda: True),
        _C=types.SimpleNamespace(
            _cuda_getDevice=lambda: current["device"],
            _cuda_getCurrentRawStream=lambda device: 0x70 + device,
        ),
    )
    x = TorchLike(np.zeros(64, np.float32))
    for current["device"], target in ((0, "sm_90"), (1, "sm_80"), (2, "sm_89"), (0, "sm_90")):
        assert f".target {target}" in increment[(1,)](x, 64).asm["ptx"]
        assert observed.stream == 0x70 + current["device"]
    observed.capturing = True
    increment[(1,)](x, 64)
    increment[(1,)](x, 32)  # compiles and loads during the capture
    observed.capturing = False
    assert list(x.host[[0, 63]]) == [6, 5]


if __name__ == "__main__":
    enter_context()
    check_array_interface()
    check_host_memory_is_refused()
    check_the_device_follows_its_setting()
    check_the_simulator_takes_arrays_from_the_gpu()
    check_descriptors()
    check_autotuning()
    check_a_worker_does_the_assembling()
    check_code_outlives_its_function()
    check_torchs_device_and_stream()
