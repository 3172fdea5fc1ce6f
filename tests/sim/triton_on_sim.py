"""A driver for real Triton that runs its PTX in the simulator.

That PTX is known to be right on hardware, so it shows whether the simulator reads the ISA rightly.
"""

import contextlib
import os
from types import SimpleNamespace
from unittest import mock

import numpy as np
import triton
from raw_ptx import Module, aligned, encode_map
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import compiler, driver


class Tensor:
    """What Triton asks of a tensor, over a NumPy array."""

    def __init__(self, values):
        self.array = aligned(values)
        self.shape = self.array.shape
        self.dtype = self.array.dtype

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
        self.architecture, self.utils = architecture, self

    def get_current_device(self):
        return self.architecture

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.architecture, 32)

    def get_device_properties(self, device):
        return {"max_shared_mem": 227 * 1024, "multiprocessor_count": 4}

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
            scratch = aligned(np.zeros(blocks * y * z * metadata.global_scratch_size, np.uint8))
            module.run(
                *arguments,
                scratch,
                0,
                grid=(blocks, y, z),
                block=32 * metadata.num_warps,
                cluster=(metadata.num_ctas, 1, 1),
                shared=metadata.shared,
                reach=list(storages(values)),
                check=os.environ.get("KILN_CHECK_TRITON", "default"),
            )

        return launch


@contextlib.contextmanager
def simulated(architecture):
    """Triton launches in the simulator. The PTX stands in for the cubin."""
    with (
        mock.patch.object(compiler.CUDABackend, "make_cubin", lambda _, ptx, *__: ptx.encode()),
        mock.patch.object(compiler.CUDABackend, "hash", lambda _: f"simulated-{architecture}"),
        mock.patch.object(triton.runtime.driver, "_active", Driver(architecture)),
    ):
        yield
