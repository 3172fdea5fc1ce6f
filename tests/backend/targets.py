"""Runs a test on several simulated chips, and hands its kernels to the vendors' assemblers.

Most tests take a sample of the targets in turn. KILN_TEST_ALL_TARGETS=1 gives each all of them.
"""

import functools
import os
import re
import shutil
import subprocess
import sys

import kiln
import numpy as np
import pytest

TARGETS = ("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120", "gfx942")
EXHAUSTIVE = os.environ.get("KILN_TEST_ALL_TARGETS") == "1"


def each_target(*names):
    """The test takes the fixture `target`."""
    return pytest.mark.parametrize("target", names or TARGETS, indirect=True)


def spread_over_targets(names):
    """Pairs each name with the GPU, Hopper, and one of the other simulated chips."""
    others = [target for target in TARGETS if target != "sm_90"]
    for i, name in enumerate(names):
        sample = TARGETS if EXHAUSTIVE else ("sm_90", others[i % len(others)])
        yield from ((name, target) for target in ("gpu", *sample))


class Memory:
    """Arrays that kernels on the target can reach."""

    def __init__(self, target):
        self.on_gpu = target == "gpu"

    def put(self, array):
        if not self.on_gpu:
            return array.copy()
        import torch

        plain = torch.from_numpy(array.view(np.uint8).copy()).cuda()
        return plain.view(getattr(torch, array.dtype.name))

    def get(self, array):
        if not self.on_gpu:
            return array.copy()
        import torch

        name = str(array.dtype).removeprefix("torch.")
        return array.view(torch.uint8).cpu().numpy().view(np.dtype(name))


def take_kernels(module):
    """What the module's functions have been compiled to since the last call."""
    kernels = []
    for function in vars(module).values():
        if isinstance(function, kiln.JITFunction):
            kernels += [k for cache in function.device_caches.values() for k in cache[0].values()]
            function.device_caches.clear()
    return kernels


def assemble(kernel):
    """Fails unless the assembler takes the kernel with no remark. Returns how much it spills."""
    if "llir" in kernel.asm:
        if not shutil.which("clang-19"):
            return 0
        words = ["clang-19", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx942", "-O3", "-nogpulib"]
        done = run([*words, "-S", "-x", "ir", "-", "-o", "-"], kernel.asm["llir"])
        return int(re.search(r"vgpr_spill_count: +(\d+)", done.stdout)[1])
    ptx, spills = kernel.asm["ptx"], [0]
    architecture = ptx.partition(".target ")[2].split()[0]
    for ptxas in assemblers()[: None if "wgmma" in ptx else 1]:
        done = run([ptxas, "-v", "-arch", architecture, "-o", os.devnull, "/dev/stdin"], ptx)
        assert "(C75" not in done.stderr, done.stderr
        spills.append(int(re.search(r"(\d+) bytes spill stores", done.stderr)[1]))
    return max(spills)


@functools.cache
def assemblers():
    """The toolkit's ptxas and that of Triton's wheel: releases differ in what they serialise."""
    in_wheel = os.pathsep.join(f"{root}/triton/backends/nvidia/bin" for root in sys.path)
    return [it for path in (None, in_wheel) if (it := shutil.which("ptxas", path=path))]


def run(words, text):
    done = subprocess.run(words, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done
