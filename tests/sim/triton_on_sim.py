"""A driver for real Triton that runs its code in the simulator.

That code is known to be right on hardware, so it shows whether the simulator reads the ISA rightly.
"""

import contextlib
import re
from types import SimpleNamespace
from unittest import mock

import numpy as np
import triton
from raw_ptx import Module, aligned, encode_map
from triton.backends.amd.compiler import HIPBackend
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import compiler, driver


class Dtype(str):
    """Triton tells types apart by their hashes, which some of NumPy's share."""

    @property
    def itemsize(self):
        return np.dtype(str(self)).itemsize


class Tensor:
    """What Triton asks of a tensor, over a NumPy array."""

    def __init__(self, values):
        self.array = aligned(values)
        self.shape = self.array.shape
        self.dtype = Dtype(self.array.dtype.name)

    def data_ptr(self):
        return self.array.ctypes.data

    def stride(self):
        return [step // self.array.itemsize for step in self.array.strides]

    def untyped_storage(self):
        return SimpleNamespace(data_ptr=self.data_ptr, nbytes=lambda: self.array.nbytes)


def flatten(kind, value, maps):
    if isinstance(kind, tuple):
        for item in zip(kind, value, strict=True):
            yield from flatten(*item, maps)
    elif kind.startswith("tensordesc"):
        yield from driver.make_tensordesc_arg(value, next(maps, None))
    elif kind != "constexpr":
        yield float(value) if kind.startswith("fp") else value


def storages(value):
    if isinstance(value, tuple):
        for item in value:
            yield from storages(item)
    elif hasattr(value, "untyped_storage"):
        yield value.untyped_storage().data_ptr(), value.untyped_storage().nbytes()
    elif hasattr(value, "base"):
        yield from storages(value.base)


class Driver:
    def __init__(self, architecture):
        is_amd = isinstance(architecture, str)
        self.target = GPUTarget("hip" if is_amd else "cuda", architecture, 64 if is_amd else 32)
        self.architecture, self.utils = architecture, self

    def get_current_device(self):
        return self.architecture

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return self.target

    def get_device_properties(self, device):
        return {
            "max_shared_mem": (64 if self.target.backend == "hip" else 227) * 1024,
            "multiprocessor_count": 4,
        }

    def load_binary(self, name, text, shared, device):
        module = Module(text.decode())
        return module, module, 0, 0, 1024

    def fill_tma_descriptor(self, address, swizzle, size, kind, box, shape, strides, padding):
        return encode_map(
            data_type=kind,
            address=address,
            extents=tuple(shape[::-1]),
            strides=tuple(step * size for step in strides[-2::-1]),
            box=tuple(box[::-1]),
            swizzle=swizzle,
            oob_fill=padding,
        )

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, module, _packed, _metadata, _enter, _exit, *values):
            maps = iter(getattr(metadata, "tensordesc_meta", None) or ())
            leaves = flatten(tuple(source.signature.values()), values, maps)
            arguments = [v.data_ptr() if hasattr(v, "data_ptr") else v for v in leaves]
            blocks = x * metadata.num_ctas
            scratch_bytes = blocks * y * z * getattr(metadata, "global_scratch_size", 0)
            scratch = aligned(np.zeros(scratch_bytes, np.uint8))
            module.run(
                *arguments,
                scratch,
                0,
                grid=(blocks, y, z),
                block=self.target.warp_size * metadata.num_warps,
                cluster=(metadata.num_ctas, 1, 1),
                shared=metadata.shared,
                reach=list(storages(values)),
            )

        return launch


def keep_llvm(source, metadata, _options):
    metadata["name"] = re.search(r"amdgpu_kernel void @(\w+)", source)[1]
    return source


@contextlib.contextmanager
def simulated(architecture):
    """Triton launches in the simulator. The PTX or the LLVM IR stands in for the binary."""
    with (
        mock.patch.object(compiler.CUDABackend, "make_cubin", lambda _, ptx, *__: ptx.encode()),
        mock.patch.object(compiler.CUDABackend, "hash", lambda _: f"simulated-{architecture}"),
        mock.patch.object(HIPBackend, "make_amdgcn", staticmethod(keep_llvm)),
        mock.patch.object(HIPBackend, "make_hsaco", lambda _, text, *__: text.encode()),
        mock.patch.object(HIPBackend, "is_within_2gb", staticmethod(lambda _: True)),
        mock.patch.object(HIPBackend, "hash", lambda _: f"simulated-{architecture}"),
        mock.patch.object(triton.runtime.driver, "_active", Driver(architecture)),
    ):
        yield
